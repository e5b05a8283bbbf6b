"""Boost a perturbation with the parameters of an XGBoost model, whose own trees are not used."""

import json
import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fairness_shap_ext.models import Learner, hookimpl, is_instance, projected

_DEFAULT_ROUNDS = 100
_CURVATURE = 0.25  # of the logistic loss, at its greatest
# What the template says of its own task. The gradients come from the core.
_OF_THE_TASK = ("objective", "num_class", "eval_metric", "scale_pos_weight", "random_state")


@hookimpl
def make_learner(perturbation: Any, n_inputs: int, n_outputs: int, seed: int) -> Learner | None:
    if is_instance(perturbation, "xgboost", "XGBModel"):
        parameters, rounds = perturbation.get_xgb_params(), perturbation.get_num_boosting_rounds()
    elif is_instance(perturbation, "xgboost", "Booster"):
        parameters, rounds = _read_booster(perturbation)
    else:
        return None
    if parameters.get("booster") not in (None, "gbtree"):
        raise TypeError(
            f"The perturbation has booster={parameters['booster']!r}; only plain trees are "
            "trained. Pass booster='gbtree'."
        )
    if rounds < 1:
        raise TypeError(f"The perturbation has n_estimators={rounds}. Pass at least 1.")
    kept = {k: v for k, v in parameters.items() if v is not None and k not in _OF_THE_TASK}
    own = {
        "num_feature": n_inputs,
        "num_target": n_outputs,
        "base_score": str([0] * n_outputs),
        "multi_strategy": "one_output_per_tree",
        "seed": seed,
        "seed_per_iteration": True,  # before 3.4, all boosters share one generator
    }
    return BoosterLearner(kept | own, rounds)


def _read_booster(booster: Any) -> tuple[dict[str, Any], int]:
    import xgboost

    try:
        learner = json.loads(booster.save_config())["learner"]
    except xgboost.core.XGBoostError:
        raise TypeError(
            "A Booster shows its parameters only once it has seen data. Pass them as "
            "XGBRegressor(**parameters)."
        ) from None
    trees, context = learner["gradient_booster"], learner["generic_param"]
    parameters = {"booster": trees["name"], "device": context["device"]}
    if trees["name"] == "gbtree":
        parameters |= trees["tree_train_param"] | {
            "tree_method": trees["gbtree_train_param"]["tree_method"],
            "num_parallel_tree": trees["gbtree_model_param"]["num_parallel_tree"],
            "nthread": context["nthread"],
        }
    return parameters, booster.num_boosted_rounds() or _DEFAULT_ROUNDS


class BoosterLearner:
    """Each step adds one round of trees to `booster`, which starts as the function 0."""

    batch_size: int | None = None
    scales_inputs = False

    def __init__(self, parameters: dict[str, Any], n_steps: int) -> None:
        import xgboost

        self.n_steps, self._parameters = n_steps, parameters
        self.booster = xgboost.Booster(parameters)
        self._trained_on: NDArray[np.float32] | None = None

    def predict(self, inputs: NDArray[np.float32]) -> NDArray[np.floating]:
        self._inputs = inputs
        if inputs is self._trained_on:  # XGBoost then adds only the new trees to its last answer
            outputs = self.booster.predict(self._matrix)
        else:
            outputs = self.booster.inplace_predict(inputs)
        return np.asarray(outputs).reshape(len(inputs), -1)

    def step(
        self, task_gradient: NDArray[np.float64], adversary_gradient: NDArray[np.float64] | None
    ) -> None:
        import xgboost

        if self._inputs is not self._trained_on:
            self._trained_on = self._inputs
            self._matrix = xgboost.DMatrix(
                self._inputs, np.zeros_like(task_gradient), nthread=self._parameters.get("n_jobs")
            )
        direction = projected(task_gradient, adversary_gradient)
        # XGBoost's penalties and min_child_weight assume a summed loss, not a mean.
        gradient = len(direction) * direction
        # A heavy adversary would make the steps overshoot; they are kept to the task's own size.
        excess = np.linalg.norm(direction) / (np.linalg.norm(task_gradient) + 1e-30)
        curvature = np.full_like(gradient, _CURVATURE * max(excess, 1))
        self.booster.boost(
            self._matrix, self.booster.num_boosted_rounds(), grad=gradient, hess=curvature
        )

    def get_weights(self) -> list[NDArray[Any]]:
        return [np.frombuffer(zlib.compress(self.booster.save_raw("ubj"), 1), np.uint8)]

    def set_weights(self, weights: Sequence[NDArray[Any]]) -> None:
        (packed,) = weights
        try:
            self.booster.load_model(bytearray(zlib.decompress(packed.astype(np.uint8).tobytes())))
        except zlib.error as error:
            raise ValueError("The stored trees are damaged.") from error
        self._trained_on = None
