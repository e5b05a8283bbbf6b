"""XGBoost's `XGBClassifier` and `Booster`."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from fairness_shap_adapters.booster_files import check_xgboost
from fairness_shap_adapters.errors import not_a_classifier, not_fitted
from fairness_shap_adapters.frames import (
    as_floats,
    as_pandas,
    categorical_positions,
    restore_numbers,
)
from fairness_shap_adapters.sklearn_calls import answers_for_itself
from fairness_shap_adapters.xgboost_trees import read_categories, read_trees, read_weights
from fairness_shap_ext.models import Model, adapt, hookimpl, is_instance

_LOGISTIC = ("binary:logistic", "reg:logistic", "multi:softprob")
_MARGINS_ONLY = ("binary:logitraw", "multi:softmax")


@hookimpl
def adapt_model(model: Any) -> Model | None:
    if answers_for_itself(model, "xgboost"):
        return None
    if is_instance(model, "xgboost", "XGBClassifier"):
        if not model.__sklearn_is_fitted__():
            raise not_fitted(model)
        return _adapt(model.get_booster(), model)
    if is_instance(model, "xgboost", "Booster"):
        return _adapt(model, None)
    return None


@hookimpl
def load_model(path: Path) -> Any:
    if path.suffix.lower() not in (".json", ".ubj"):
        return None
    import xgboost

    content = bytearray(path.read_bytes())  # XGBoost would take a name for a URI
    check_xgboost(bytes(content))
    try:
        booster = xgboost.Booster(model_file=content)
    except xgboost.core.XGBoostError as error:
        raise ValueError(
            "XGBoost cannot read it. Pass a whole file that the model's save_model wrote."
        ) from error
    if json.loads(booster.attr("scikit_learn") or "{}").get("_estimator_type") != "classifier":
        return booster
    classifier = xgboost.XGBClassifier()  # which, unlike a Booster, stops at its best round
    classifier.load_model(content)
    return classifier


@hookimpl
def column_dtypes(model: Any) -> list[Any] | None:
    if is_instance(model, "xgboost", "XGBClassifier"):
        model = model.get_booster()
    if not is_instance(model, "xgboost", "Booster"):
        return None
    dtypes: list[Any] = [float] * model.num_features()  # codes too, where no categories were kept
    for position, trained in read_categories(model).items():
        is_whole = "".join(map(str, trained)).isascii()  # see _cut_short
        if trained:
            dtypes[position] = pd.CategoricalDtype(trained if is_whole else None)
    return dtypes


def _adapt(booster: Any, classifier: Any) -> Model:
    import xgboost

    try:
        learner = json.loads(booster.save_config())["learner"]
    except xgboost.core.XGBoostError:
        raise not_fitted(booster) from None
    objective = learner["objective"]["name"]
    if objective not in (*_LOGISTIC, *_MARGINS_ONLY, "binary:hinge"):
        raise not_a_classifier("XGBoost", objective)
    if int(learner["learner_model_param"]["num_target"]) > 1:
        raise ValueError(
            "The XGBoost model predicts several targets; expected one. "
            "Pass a function that returns the probabilities of one target."
        )
    missing = np.nan if classifier is None or classifier.missing is None else classifier.missing
    coded = {position for position, kind in enumerate(booster.feature_types or ()) if kind == "c"}
    columns = _Columns(booster.feature_names, coded, read_categories(booster), missing)
    is_linear = learner["gradient_booster"]["name"] == "gblinear"

    def predict(rows: Any, margin: bool) -> Any:
        rows = columns.prepare(rows)
        if classifier is not None:  # the columns were matched by name, and may have lost them
            if margin:
                return classifier.predict(rows, output_margin=True, validate_features=False)
            return classifier.predict_proba(rows, validate_features=False)
        if is_linear:
            matrix = xgboost.DMatrix(rows, feature_names=booster.feature_names)
            return booster.predict(matrix, output_margin=margin)
        return booster.inplace_predict(rows, predict_type="margin" if margin else "value")

    def decide(rows: Any) -> Any:
        return classifier.predict(columns.prepare(rows), validate_features=False)

    margin = partial(predict, margin=True)
    probability: Callable[[Any], Any] | None = None
    if objective in _LOGISTIC:
        probability = partial(predict, margin=False)
    elif objective in _MARGINS_ONLY:
        probability = adapt(margin, returns="logits").probability
    # A classifier stops at its best round; a Booster's own predict uses every round.
    best = booster.attr("best_iteration") if classifier is not None else None
    rounds = booster.num_boosted_rounds() if best is None else int(best) + 1
    # Without a link, XGBClassifier cuts the raw margin at 0.5.
    decides = classifier is not None and objective == "binary:logitraw"
    return Model(
        probability=probability,
        margin=margin,
        decision=decide if decides else None,
        classes=None if classifier is None else classifier.classes_.tolist(),
        feature_names=booster.feature_names,
        n_features=booster.num_features(),
        trees=None if is_linear else partial(read_trees, booster, learner, rounds, columns.encode),
        linear=partial(read_weights, booster, learner, columns.encode) if is_linear else None,
    )


@dataclass(frozen=True)
class _Columns:
    """How the booster reads its input."""

    names: Sequence[str] | None
    coded: set[int]  # the categorical columns
    categories: dict[int, list[Any]]  # as they were in training, where the booster kept them
    missing: float

    def prepare(self, rows: Any) -> Any:
        """Give a frame the training names and category lists, which XGBoost may insist on."""
        rows = as_pandas(rows)
        if not isinstance(rows, pd.DataFrame):
            return rows
        restore_numbers(rows, set(categorical_positions(rows)) - self.coded)
        if not self.categories and all(
            isinstance(t, np.dtype) and t.kind in "biuf" for t in rows.dtypes
        ):
            return rows.to_numpy(np.float32)  # XGBoost spends milliseconds on any frame
        rows = rows.set_axis(self.names or rows.columns, axis=1)
        for position, trained in self.categories.items():
            rows.isetitem(position, _relisted(rows.iloc[:, position].astype("category"), trained))
        return rows

    def encode(self, rows: Any) -> NDArray[np.floating]:
        if sparse.issparse(rows):  # absent entries are missing, not zero
            entries, rows = rows.tocoo(), np.full(rows.shape, np.nan, np.float32)
            rows[entries.row, entries.col] = entries.data
        rows = self.prepare(rows)
        positions = categorical_positions(rows) if isinstance(rows, pd.DataFrame) else []
        listed = {position: rows.dtypes.iloc[position].categories for position in positions}
        encoded = as_floats(rows, np.float32, listed)
        if np.isnan(self.missing):
            return encoded
        return np.where(encoded == np.float32(self.missing), np.float32("nan"), encoded)


def _relisted(column: Any, trained: list[Any]) -> Any:
    listed = list(column.cat.categories)
    if trained in (listed, _cut_short(listed)) and column.cat.categories.dtype.kind != "f":
        return column
    # XGBoost 3.2 would read an unseen name as its neighbour in the alphabet.
    unseen = column[column.notna() & ~column.isin(trained)]
    if len(unseen):
        raise ValueError(
            f"Column {column.name!r} holds {unseen.iloc[0]!r}, which is not among the categories "
            "that XGBoost stored in training. Set such values to missing, and give the column "
            "its list of categories from training."
        )
    return column.cat.set_categories(trained)


def _cut_short(names: list[Any]) -> list[str]:
    """Names as XGBoost 3.2 stores them: it cuts their bytes where their characters end."""
    text = "".join(map(str, names)).encode()
    ends = accumulate((len(str(name)) for name in names), initial=0)
    cut = [text[start:stop].decode(errors="replace") for start, stop in pairwise(ends)]
    return [] if text.isascii() else cut
