"""`FairAdversarialClassifier`: Louppe's network, the adversarial solver with no base model."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import assert_all_finite
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted

from fairness_shap_ext.inputs.classes import Classes, read_classes
from fairness_shap_ext.inputs.features import model_columns
from fairness_shap_ext.inputs.messages import listing, require_number, warn
from fairness_shap_ext.inputs.people import People
from fairness_shap_ext.inputs.table import Table
from fairness_shap_ext.mitigation.arguments import read_rows, read_targets
from fairness_shap_ext.mitigation.fair_network_attributes import Attribute, read_attributes
from fairness_shap_ext.mitigation.fair_network_history import PHASES, History
from fairness_shap_ext.mitigation.network import Network
from fairness_shap_ext.mitigation.rule import probabilities
from fairness_shap_ext.mitigation.solvers.adversary import Adversary, usual_network
from fairness_shap_ext.mitigation.solvers.learned import Encoder, predict_all
from fairness_shap_ext.mitigation.solvers.loop import Loop, Task

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_RECORDS = 60  # in the history, about
_WHOLE_NUMBERS = {
    "n_hidden": (1, 4_096),
    "depth": (0, 16),
    "batch_size": (1, 2**20),
    "n_steps": (1, 10**8),
    "classifier_pretraining": (0, 10**8),
    "adversary_pretraining": (0, 10**8),
    "adversary_steps": (1, 1_000),
}


class FairAdversarialClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A network trained from scratch so that adversaries cannot tell groups from its scores.

    It minimises ``Loss_Y - sum_a strength_a * Loss_a``, where ``Loss_a`` is the cross-entropy of
    an adversary that guesses attribute `a`. No bound is promised: see `history_`.

    Parameters
    ----------
    constraints : str or Game
        The fairness game. Adversaries see each row's stratum, such as its label for
        ``"equalized_odds"``, so only differences within a stratum are penalised.
    strength : float, sequence or dict
        The weight of each sensitive attribute: one for all, one each in order, or by name.
        0 gives the classical network, with an adversary that only watches.
    n_hidden, depth : int
        The classifier's units in each hidden layer, and its number of hidden layers.
    learning_rate : float
        The classifier's, for Adam. It falls to 0 over the second half of its steps.
    batch_size : int
    classifier_pretraining, adversary_pretraining : int
        The batches on which first the classifier and then the adversaries learn alone.
    n_steps : int
        The batches on which they then play against each other.
    adversary_steps : int
        An adversary's steps for each batch.
    projection : bool
        Also remove the part of the classifier's gradient that would help the adversaries, as
        Zhang et al. do.
    reads_sensitive : bool
        Whether the sensitive columns of X, and any that give them away, are features.
    positive_label : optional
        The favourable class, for the p%-rule and equal opportunity; default the last.
    random_state : int or None

    Attributes
    ----------
    history_ : pandas.DataFrame
        By step, on the fitting rows: ``phase``, ``accuracy``, ``loss``, and for each attribute
        ``p_rule[name]`` and ``adversary_loss[name]``.
    strengths_ : dict
        Each attribute's name and weight.
    features_read_ : list
        The columns of X that the network reads.

    Examples
    --------
    >>> from fairness_shap_ext.datasets import make_lending
    >>> data = make_lending(3_000)
    >>> fair = FairAdversarialClassifier(n_steps=600).fit(data.X, data.y, sensitive_features="sex")
    >>> p_rule = fair.history_.groupby("phase")["p_rule[sex]"].last()
    >>> bool(p_rule["classifier"] < 0.8 < p_rule["both"])
    True
    """

    __metadata_request__fit: ClassVar = dict.fromkeys(
        ("sensitive_features", "control_features", "sample_weight"), True
    )
    __metadata_request__score: ClassVar = {"sample_weight": True}

    def __init__(
        self,
        constraints: Any = "demographic_parity",
        *,
        strength: float | Sequence[float] | Mapping[Any, float] = 8.0,
        n_hidden: int = 32,
        depth: int = 1,
        learning_rate: float = 1e-3,
        batch_size: int = 512,
        classifier_pretraining: int = 500,
        adversary_pretraining: int = 200,
        n_steps: int = 2_000,
        adversary_steps: int = 1,
        projection: bool = False,
        reads_sensitive: bool = False,
        positive_label: Any = None,
        random_state: int | None = 0,
    ) -> None:
        self.constraints = constraints
        self.strength = strength
        self.n_hidden = n_hidden
        self.depth = depth
        self.learning_rate = learning_rate
        self.batch_size = batch_size
        self.classifier_pretraining = classifier_pretraining
        self.adversary_pretraining = adversary_pretraining
        self.n_steps = n_steps
        self.adversary_steps = adversary_steps
        self.projection = projection
        self.reads_sensitive = reads_sensitive
        self.positive_label = positive_label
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
        """Train the network. The arguments are given as to `explain`, with one difference.

        Each column of `sensitive_features` is an attribute with its own adversary. For their
        intersections, pass one column of tuples.
        """
        seed = self._checked_seed()
        table = read_rows(X)
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None. "
                "Pass the true labels."
            )
        people = read_targets(table, y, None, control_features, sample_weight)
        classes = _read_classes(people, self.positive_label)
        assert classes.of_row is not None
        attributes = read_attributes(
            sensitive_features, self.strength, self.constraints, table, people, classes
        )
        with np.errstate(over="ignore"):  # `_encoded` names the column
            encoder = Encoder.fitted(table, self._columns(table, people, attributes, sample_weight))
        if not encoder.design.width:
            raise ValueError(
                "X has no feature to learn from, besides sensitive columns and text whose values "
                "are all rare. Pass more columns."
            )
        weights = np.ones(table.n_rows) if people.weights is None else people.weights
        start = np.zeros((table.n_rows, len(classes.values) - 1))
        matrix = _encoded(encoder, table, [feature.column for feature in encoder.features])
        task = Task(matrix, classes.of_row, weights, start)
        layers, history = self._train(task, attributes, classes, seed)

        # Nothing is stored before this point, so that a failure leaves the last fit whole.
        self._encoder, self._layers, self.history_ = encoder, layers, history
        self.classes_, self.n_features_in_ = np.array(classes.values), table.n_columns
        self.strengths_ = {attribute.name: attribute.strength for attribute in attributes}
        # pandas' default column labels name nothing.
        names = None if table.names in (None, [*range(table.n_columns)]) else table.labels
        self.features_read_ = [names[f.column] if names else f.column for f in encoder.features]
        self.__dict__.pop("feature_names_in_", None)
        if names is not None:
            self.feature_names_in_ = np.array(names, object)
        return self

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        """Return the scores, (rows, classes). A frame needs only the columns `features_read_`."""
        check_is_fitted(self)
        table = read_rows(X)
        # In double precision, so that a row's score does not depend on the rows beside it.
        network = Network.with_weights(self._layers)
        return probabilities(
            predict_all(network, _encoded(self._encoder, table, self._locate(table)))
        )

    def predict(self, X: Any) -> NDArray[Any]:
        """Return each row's likeliest class. No group is needed."""
        likeliest = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[likeliest])

    def plot_history(self, measure: str | None = None, *, ax: Any = None) -> Axes | list[Axes]:
        """Draw `history_`, with pre-training shaded.

        Parameters
        ----------
        measure : {"accuracy", "p_rule", "loss"}, optional
            The one panel to draw; default all three, which returns three axes.
        ax : matplotlib.axes.Axes, or three of them, optional
            Where to draw; default a new figure.
        """
        from fairness_shap_ext.mitigation.fair_network_plot import plot_history

        check_is_fitted(self)
        return plot_history(self.history_, list(self.strengths_), measure, ax)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def _checked_seed(self) -> int:
        for name, limits in _WHOLE_NUMBERS.items():
            require_number(name, getattr(self, name), *limits, whole=True)
        require_number("learning_rate", self.learning_rate, 1e-9, 1)
        for name in ("projection", "reads_sensitive"):
            if not isinstance(value := getattr(self, name), bool | np.bool_):
                raise TypeError(f"{name}={value!r} is not True or False. Pass one of them.")
        if self.random_state is None:
            return int(np.random.default_rng().integers(2**31))
        require_number("random_state", self.random_state, 0, 2**32 - 1, whole=True)
        return int(self.random_state)

    def _columns(
        self, table: Table, people: People, attributes: list[Attribute], sample_weight: Any
    ) -> list[int]:
        assert people.labels is not None
        unread = {*people.labels.columns}
        if isinstance(sample_weight, str):
            unread.add(table.position(sample_weight, "sample_weight"))
        if not self.reads_sensitive:
            unread.update(*(attribute.columns for attribute in attributes))
        return [column for column in range(table.n_columns) if column not in unread]

    def _train(
        self, task: Task, attributes: list[Attribute], classes: Classes, seed: int
    ) -> tuple[list[NDArray[Any]], pd.DataFrame]:
        n_logits = task.start.shape[1]
        network = Network(
            task.matrix.shape[1],
            n_logits,
            seed,
            n_hidden=self.n_hidden,
            depth=self.depth,
            rate=float(self.learning_rate),
            n_steps=self.classifier_pretraining + self.n_steps,
            batch_size=self.batch_size,
            dtype=np.float32,
        )
        hire = partial(
            Adversary,
            n_steps=self.adversary_steps,
            architect=partial(usual_network, dtype=np.float32),
        )
        adversaries = [
            hire(attribute.game, n_logits, attribute.strength, seed + position)
            for position, attribute in enumerate(attributes)
        ]
        loop = Loop(network, task, seed, adversaries, projects=self.projection)
        history = History(network, task, classes, attributes, adversaries)
        lengths = (self.classifier_pretraining, self.adversary_pretraining, self.n_steps)
        stride = -(-sum(lengths) // _RECORDS)
        for phase, length in zip(PHASES, lengths, strict=True):
            for taken in range(0, length, stride):
                n_steps = min(stride, length - taken)
                loop.run(n_steps, learner=phase != "adversary", adversaries=phase != "classifier")
                history.record(phase, n_steps)
        if history.has_collapsed() and any(attribute.strength for attribute in attributes):
            warn(
                "The network gives nearly everyone the same decision, which is fair but tells "
                "nothing. Lower strength, and see plot_history."
            )
        return network.get_weights(), history.to_frame()

    def _locate(self, table: Table) -> list[int]:
        """Where the features stand in `table`."""
        read = [feature.column for feature in self._encoder.features]
        is_named = table.names not in (None, [*range(table.n_columns)])
        if is_named and hasattr(self, "feature_names_in_"):
            return model_columns(table, self.features_read_, len(read))
        if table.n_columns != self.n_features_in_:
            raise ValueError(
                f"X has {table.n_columns:,} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_:,} features as input. Pass the columns of fitting."
            )
        return read


def _encoded(encoder: Encoder, table: Table, positions: list[int]) -> NDArray[np.float32]:
    """The network's inputs. One that overflows single precision would make scores NaN."""
    with np.errstate(over="ignore"):
        matrix = encoder.matrix(table, positions)
    if (overflows := np.isinf(matrix).any(axis=0)).any():
        widths = [1 if count is None else count for count in encoder.design.n_categories]
        names = [table.labels[column] for column in np.repeat(positions, widths)[overflows]]
        raise ValueError(
            f"X has numbers too large for single precision in {listing(names)}. "
            "Rescale them, or pass NaN where they stand for a missing value."
        )
    return matrix


def _read_classes(people: People, positive_label: Any) -> Classes:
    assert people.labels is not None
    values = people.labels.values
    labels = np.array(values)[people.labels.codes]
    assert_all_finite(labels, input_name="y")
    check_classification_targets(labels)
    if len(values) < 2:
        raise ValueError(f"y has only one class, {listing(values)}. Pass rows of two or more.")
    return read_classes(values, len(values), people.labels, positive_label)
