"""`PerturbationMitigator`: the scikit-learn face of a repair."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from os import PathLike
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.utils import get_tags
from sklearn.utils.validation import check_is_fitted

from fairness_shap_ext.conversions.from_aif360 import default_prot_attr, groups_in_index
from fairness_shap_ext.explanation.api import compare
from fairness_shap_ext.explanation.comparison import Comparison
from fairness_shap_ext.games import Game
from fairness_shap_ext.inputs.classes import read_classes
from fairness_shap_ext.inputs.dask_collections import is_dask, on_dask
from fairness_shap_ext.inputs.messages import listing
from fairness_shap_ext.inputs.people import read_levels
from fairness_shap_ext.mitigation import native, saving
from fairness_shap_ext.mitigation.arguments import read_grouped_rows, read_rows, read_targets
from fairness_shap_ext.mitigation.base import is_unfitted
from fairness_shap_ext.mitigation.bounds import Bound
from fairness_shap_ext.mitigation.fingerprint import Fingerprint
from fairness_shap_ext.mitigation.fitting import Fitting, Outcome, fit_rows
from fairness_shap_ext.mitigation.frontier import Frontier, require_traceable, trace_frontier
from fairness_shap_ext.mitigation.options import read_options, with_bound
from fairness_shap_ext.mitigation.repair import Corrected
from fairness_shap_ext.mitigation.rule import Bounded
from fairness_shap_ext.models import Model

_ROUTED = {"sensitive_features": True, "sample_weight": True}


class PerturbationMitigator(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Close a model's fairness gap without retraining it: ``softmax(log f(x) + delta(x))``.

    Decisions are deterministic and by default need no group. `fit` meets the bound or raises.

    Parameters
    ----------
    estimator : object or callable
        Anything that `explain` takes. A fitted model is never refitted or changed. An unfitted
        one is cloned and fitted, and the correction learns from its cross-fitted scores.
    constraints : str, Game or fairlearn Moment
        The fairness game. A Moment keeps its own bound, of each group against the overall rate.
    bound : float, optional
        The largest gap between two groups in any stratum, on the fitting rows; default 0.02.
    min_ratio : float, optional
        In place of `bound`: the lowest selection rate over the highest, such as 0.8.
    output : {"decision", "probability"}
        What is bounded.
    threshold : float, optional
        Decide for the second class above this probability; default the model's own cut-off.
    positive_label : optional
        The favourable class; default the last.
    keep_rate : bool
        Keep each class's overall rate, to within 0.001.
    confidence : float, optional
        Tighten the bound by its sampling error, so that it tends to hold in the population.
    inputs : sequence of {"score", "features", "group"}, optional
        What the correction reads; default the first two. Features leave out the sensitive
        columns and any that give the group away.
    solver : {"direct", "adversarial", "reductions", "quantile"}
        The quantile solver always reads the score and the group.
    perturbation : torch module, Keras model or XGBoost model, optional
        What the adversarial and reductions solvers train a copy of; default a small network.
    strength : float, optional
        Fixes the one knob of the last three solvers. No bound is then promised.
    prot_attr : label or list of labels, optional
        Levels of X's index that hold the groups, as in ``aif360.sklearn``. With no
        `sensitive_features`, default all of them, if they are named and their values recur.
    allow_memorized : bool
        Accept a fitted model that is near perfect on the fitting rows.
    random_state : int or None

    Attributes
    ----------
    gap_, ratio_ : float
        The largest gap and the lowest ratio between two groups, on the fitting rows.
    strength_ : float or None
        The knob's setting, where a solver has one and a correction was needed.
    estimator_ : object
        The base model: `estimator` itself, or its fitted clone.
    features_read_ : list
        The columns of X that the correction may read.
    reads_group_ : bool
        Whether `predict` needs `sensitive_features`.
    soft_groups_ : bool
        Whether it was fitted on `SoftGroups`, so that `gap_` and `ratio_` are estimates.

    Examples
    --------
    >>> from sklearn.linear_model import LogisticRegression
    >>> from fairness_shap_ext.datasets import make_lending
    >>> data = make_lending()
    >>> X = data.X[["part_time_years", "debt_ratio", "late_payments"]]
    >>> model = LogisticRegression().fit(X, data.y)
    >>> m = PerturbationMitigator(model).fit(X, data.y, sensitive_features=data.X["sex"])
    >>> m.gap_ <= 0.02, m.predict(X).shape
    (True, (10000,))
    """

    __metadata_request__fit: ClassVar = _ROUTED | {"control_features": True}
    __metadata_request__score: ClassVar = _ROUTED
    __metadata_request__predict: ClassVar = {"sensitive_features": True}
    __metadata_request__predict_proba: ClassVar = {"sensitive_features": True}

    def __init__(
        self,
        estimator: Any,
        constraints: Any = "demographic_parity",
        *,
        bound: float | None = None,
        min_ratio: float | None = None,
        output: Bounded = "decision",
        threshold: float | None = None,
        positive_label: Any = None,
        keep_rate: bool = False,
        confidence: float | None = None,
        inputs: Sequence[str] | None = None,
        solver: str = "direct",
        perturbation: Any = None,
        strength: float | None = None,
        prot_attr: Any = None,
        allow_memorized: bool = False,
        random_state: int | None = 0,
    ) -> None:
        self.estimator = estimator
        self.constraints = constraints
        self.bound = bound
        self.min_ratio = min_ratio
        self.output = output
        self.threshold = threshold
        self.positive_label = positive_label
        self.keep_rate = keep_rate
        self.confidence = confidence
        self.inputs = inputs
        self.solver = solver
        self.perturbation = perturbation
        self.strength = strength
        self.prot_attr = prot_attr
        self.allow_memorized = allow_memorized
        self.random_state = random_state

    def fit(
        self,
        X: Any,
        y: Any,
        *,
        sensitive_features: Any = None,
        control_features: Any = None,
        sample_weight: Any = None,
    ) -> Self:
        """Learn the correction. The arguments are given as to `explain`, on Dask too."""
        parameters = self.get_params(deep=False)
        options, estimator = read_options(parameters), self.estimator
        if sensitive_features is None and self.prot_attr is None:
            parameters["prot_attr"] = default_prot_attr(X)
        if sensitive_features is None and not is_dask(X):
            sensitive_features = groups_in_index(X, parameters["prot_attr"])
        rows = X, y, sensitive_features, control_features, sample_weight
        if is_dask(X):
            fitting, outcome = on_dask("repairing").fit(options, estimator, *rows)
        else:
            table, people = read_grouped_rows(*rows)
            fitting, outcome = fit_rows(options, estimator, table, people, sample_weight)
        # Nothing is stored before this point, so that a failure leaves the last fit whole.
        self._adopt(outcome, fitting.estimator, parameters)
        self._fitting: Fitting | None = fitting
        self._fingerprint: Fingerprint | None = None
        return self

    def predict(self, X: Any, *, sensitive_features: Any = None, random_state: Any = None) -> Any:
        """Return the corrected decisions: an array, or a lazy Series for a Dask DataFrame.

        fairlearn's `random_state` is accepted, and unused.
        """
        check_is_fitted(self)
        if is_dask(X):
            return on_dask("predicting").predict(self._corrected, X, sensitive_features, False)
        given = self._inputs(X, sensitive_features)
        return np.asarray(self.classes_[self._corrected.decisions(*given)])

    def predict_proba(self, X: Any, *, sensitive_features: Any = None) -> Any:
        """Return the corrected scores, (rows, classes). They are no longer calibrated by group."""
        check_is_fitted(self)
        if is_dask(X):
            return on_dask("predicting").predict(self._corrected, X, sensitive_features, True)
        return self._corrected.probabilities(*self._inputs(X, sensitive_features))

    def score(
        self, X: Any, y: Any, sample_weight: Any = None, *, sensitive_features: Any = None
    ) -> float:
        """Return the accuracy of `predict`."""
        check_is_fitted(self)
        given = self._inputs(X, sensitive_features)
        people = read_targets(read_rows(X), y, None, None, sample_weight)
        classes = self._corrected.repair.classes
        truth = read_classes(classes, len(classes), people.labels, None).of_row
        return float(np.average(self._corrected.decisions(*given) == truth, weights=people.weights))

    def explain(self, X: Any, y: Any = None, **options: Any) -> Comparison:
        """Explain the original model, the perturbation and the corrected model.

        Takes the options of `fairness_shap_ext.explain`; the game, output and positive label
        default to the mitigator's. With `y`, accuracy is explained too.
        """
        corrected, fitted = self.as_model(), self._fitted_with
        defaults = {"game": fitted["constraints"], "positive_label": fitted["positive_label"]}
        if options.get("threshold") is None:
            defaults["output"] = fitted["output"]
        options["sensitive_features"] = self._groups(X, options.get("sensitive_features"))
        return compare(self._corrected.original, corrected, X, y, **(defaults | options))

    def frontier(
        self,
        X: Any,
        y: Any,
        *,
        sensitive_features: Any = None,
        control_features: Any = None,
        sample_weight: Any = None,
        bounds: Sequence[float] | None = None,
        confidence: float | None = None,
    ) -> Frontier:
        """Solve again for a range of bounds, and measure each repair on these held-out rows.

        `bounds` are ratios where the mitigator's own is one. Default: twenty, from near parity
        to the original model. `confidence` is the level of the intervals; default the mitigator's
        own, or else 0.95.
        """
        check_is_fitted(self)
        fitting = require_traceable(self._fitting, control_features)
        groups = self._groups(X, sensitive_features)
        table, people = read_grouped_rows(X, y, groups, control_features, sample_weight)
        as_now = self._copy()  # a later fit must not change the frontier's mitigators
        return trace_frontier(fitting, table, people, bounds, confidence, as_now._at_bound)

    def as_model(self) -> Model:
        """Describe the corrected model to the library, as an adapter would."""
        check_is_fitted(self)
        return self._corrected.as_model()

    def to_native(self) -> Any:
        """Return one torch module, Keras model or XGBoost Booster, to serve without this library.

        It takes the base model's own input and gives the corrected probabilities. The repair must
        have trained a `perturbation` of the base model's framework.
        """
        check_is_fitted(self)
        return native.export(self._corrected, self._fitted_with["solver"])

    def save(self, path: str | PathLike[str]) -> None:
        """Write the correction as JSON, without the base model or any row of the data."""
        check_is_fitted(self)
        saving.write(path, self._fitted_with, self._outcome, self._corrected, self._fingerprinted())

    @classmethod
    def load(
        cls,
        path: str | PathLike[str],
        *,
        estimator: Any,
        perturbation: Any = None,
        constraints: Game | None = None,
    ) -> Self:
        """Read a file that `save` wrote, and check that `estimator` is the model it repairs.

        A file holds no code. A repair that trained your own `perturbation` needs that architecture
        again. One fitted for your own Game needs it as `constraints`, though not to predict.
        """
        parameters, saved = saving.read(path, estimator, perturbation, constraints)
        loaded = cls(**parameters)
        loaded._fitting, loaded._fingerprint = None, saved.fingerprint
        return loaded._adopt(saved.outcome, estimator, parameters)

    def set_params(self, **params: Any) -> Self:
        """Set options. Those of a fitted estimator are refused, as it is never refitted."""
        estimator = params.get("estimator", self.estimator)
        own = estimator.get_params() if isinstance(estimator, BaseEstimator) else {}
        held = {f"estimator__{name}": value for name, value in own.items()}
        nested = [n for n in params if n.startswith("estimator__") and held.get(n) is not params[n]]
        if nested and not is_unfitted(estimator):
            raise ValueError(
                f"{listing(nested)} would change a fitted estimator, which stays frozen. "
                "Pass an unfitted estimator to tune it."
            )
        super().set_params(**params)
        return self

    def __sklearn_clone__(self) -> Self:
        """As scikit-learn clones, but a fitted estimator stays as it is."""
        bare = self._copy(estimator=None, perturbation=None)
        cloned: Self = BaseEstimator.__sklearn_clone__(bare)
        cloned.estimator = clone(self.estimator) if is_unfitted(self.estimator) else self.estimator
        cloned.perturbation = self.perturbation  # only ever a pattern for copies
        if isinstance(self.perturbation, BaseEstimator):  # whose options a search may set
            cloned.perturbation = clone(self.perturbation)
        return cloned

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        is_sklearn = isinstance(self.estimator, BaseEstimator)
        tags.input_tags.allow_nan = not is_sklearn or get_tags(self.estimator).input_tags.allow_nan
        tags.classifier_tags.multi_class = (
            self.solver not in ("quantile", "reductions") and self.threshold is None
        )
        return tags

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        if state.get("_fitting") is not None:
            state["_fitting"] = None
            with suppress(Exception):  # only `save` needs it, and will say what is missing
                state["_fingerprint"] = self._fingerprinted()
        return state

    def _groups(self, X: Any, given: Any) -> Any:
        return groups_in_index(X, self._fitted_with["prot_attr"]) if given is None else given

    def _inputs(self, X: Any, sensitive_features: Any) -> tuple[Any, Any]:
        table, groups = read_rows(X), None
        if self.reads_group_:
            given = self._groups(X, sensitive_features)
            groups = None if given is None else read_levels(given, table, "sensitive_features")
        return self._corrected.read(table, groups)

    def _adopt(self, outcome: Outcome, estimator: Any, parameters: dict[str, Any]) -> Self:
        layout = outcome.repair.layout
        self._outcome, self._fitted_with = outcome, parameters
        self._corrected = Corrected(outcome.repair, estimator, parameters["perturbation"])
        self.estimator_ = estimator
        self.gap_, self.ratio_, self.strength_ = outcome.gap, outcome.ratio, outcome.strength
        self.soft_groups_ = outcome.soft_groups
        self.classes_ = np.array(outcome.repair.classes)
        self.n_features_in_, self.reads_group_ = layout.width, layout.groups is not None
        # pandas' default column labels name nothing.
        names = None if layout.names == [*map(str, range(layout.width))] else layout.names
        self.features_read_ = [names[f.column] if names else f.column for f in layout.features]
        self.__dict__.pop("feature_names_in_", None)
        if names is not None:
            self.feature_names_in_ = np.array(names, object)
        return self

    def _copy(self, **changed: Any) -> Self:
        """Unlike `copy.copy`, it keeps the fitting rows."""
        other = object.__new__(type(self))
        other.__dict__ = self.__dict__ | changed
        return other

    def _at_bound(self, bound: Bound, outcome: Outcome) -> Self:
        parameters = with_bound(self._fitted_with, bound)
        return self._copy(**parameters)._adopt(outcome, self.estimator_, parameters)

    def _fingerprinted(self) -> Fingerprint:
        if self._fingerprint is not None:
            return self._fingerprint
        if self._fitting is None:
            raise ValueError(
                "This copy cannot be saved, as the estimator could not be fingerprinted when it "
                "was made. Call save on the original, which says why."
            )
        return self._fitting.fingerprint()
