"""AIF360's fitted mitigators, of both its interfaces."""

import inspect
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from fairness_shap_adapters.errors import not_fitted
from fairness_shap_adapters.frames import as_floats
from fairness_shap_ext.models import Model, adapt, hookimpl, is_instance

_REDUCTIONS = ("ExponentiatedGradientReduction", "GridSearchReduction")
_GIVE_SCORES = ("AdversarialDebiasing", "PrejudiceRemover")
# These answer 1 for the favourable label and 0 for the other, whatever the dataset's labels are.
_GIVE_FLAGS = ("MetaFairClassifier", "PrejudiceRemover")
_POSTPROCESSORS = (
    "CalibratedEqualizedOdds",
    "PostProcessingMeta",
    "RejectOptionClassifier",
    "RejectOptionClassifierCV",
)


@hookimpl
def adapt_model(model: Any) -> Model | None:
    classic = _is(model, "Transformer")
    _refuse_draws(model)
    if _is(model, *_REDUCTIONS):  # the classic ones hold the others, which hold fairlearn's
        reduction = model.model if classic else model
        inner = adapt(_fitted(reduction, "model_"))
        return adapt(inner, classes=getattr(reduction, "classes_", None))
    if inspect.ismethod(model) and model.__name__ == "predict":
        owner = model.__self__
        if _is(owner, "GridSearchReduction") and not _is(owner, "Transformer"):
            # Its own predict wants the column that it drops, and answers in codes.
            return adapt(_fitted(owner, "model_").predict, classes=getattr(owner, "classes_", None))
    if classic:
        raise TypeError(
            f"The {type(model).__name__} predicts on AIF360 datasets, which hold more than rows. "
            "Pass fairness_shap_adapters.aif360.with_dataset(model, dataset)."
        )
    if _is(model, *_POSTPROCESSORS):
        raise TypeError(
            f"The {type(model).__name__} reads another model's scores, with the groups as their "
            "index. Put the group in X, and pass a function such as lambda rows: postprocessor."
            "predict_proba(pd.DataFrame(model.predict_proba(rows), index=rows['sex']))."
        )
    if _is(model, "ReweighingMeta"):
        return adapt(_fitted(model, "estimator_"))
    if _is(model, "AdversarialDebiasing"):
        _fitted(model, "classifier_logits_")
        return adapt(
            lambda rows: model.decision_function(pd.DataFrame(as_floats(rows))),
            returns="logits",
            classes=model.classes_,
        )
    return None


def with_dataset(
    transformer: Any, dataset: Any, *, scores: Callable[[Any], Any] | None = None
) -> Model:
    """Describe a fitted classic ``Transformer``, whose `predict` takes and returns a dataset.

    The rows to explain are ``dataset.features``, or a frame with its columns. The classes are the
    unfavourable label and then the favourable one.

    Parameters
    ----------
    transformer : aif360.algorithms.Transformer
    dataset : aif360.datasets.BinaryLabelDataset
        Supplies the names and the labels. It is not changed.
    scores : callable, optional
        For a post-processor: from a frame of rows to the favourable label's probability under the
        model that it corrects.

    Examples
    --------
    >>> from aif360.datasets import BinaryLabelDataset
    >>> class Cut:
    ...     def predict(self, dataset):
    ...         dataset.labels = 1.0 * (dataset.features[:, :1] > 2)
    ...         return dataset
    >>> frame = pd.DataFrame({"pay": [1, 3], "sex": [0, 1], "y": [1, 0]})
    >>> data = BinaryLabelDataset(df=frame, label_names=["y"], protected_attribute_names=["sex"])
    >>> with_dataset(Cut(), data).decision(data.features)
    array([0., 1.])
    """
    _refuse_draws(transformer)
    if _is(transformer, *_REDUCTIONS):  # one draws at random; the other's labels are only codes
        raise TypeError(
            f"The {type(transformer).__name__} needs no dataset. Pass it as it is, with "
            "positive_label=dataset.favorable_label."
        )
    names = list(dataset.feature_names)
    if absent := [name for name in dataset.protected_attribute_names if name not in names]:
        raise ValueError(f"The protected attribute {absent[0]!r} must be a feature of the dataset.")
    if scores is None and ".postprocessing." in type(transformer).__module__:
        raise ValueError(
            f"The {type(transformer).__name__} corrects another model. Pass scores=, a function "
            "from rows to that model's probability of the favourable label."
        )
    protected = [names.index(name) for name in dataset.protected_attribute_names]
    classes = [dataset.unfavorable_label, dataset.favorable_label]

    def predict(rows: Any, field: str) -> Any:
        batch = dataset.copy()
        batch.features = np.array(as_floats(rows))
        n_rows = len(batch.features)
        batch.protected_attributes = batch.features[:, protected]
        given = scores(pd.DataFrame(batch.features, columns=names)) if scores else np.zeros(n_rows)
        batch.scores = np.reshape(np.asarray(given, float), (n_rows, 1))
        batch.labels = np.where(batch.scores > 0.5, classes[1], classes[0])
        batch.instance_weights = np.ones(n_rows)
        batch.instance_names = np.arange(n_rows).astype(str).tolist()
        state = np.random.get_state()  # noqa: NPY002
        try:
            answers = np.ravel(getattr(transformer.predict(batch), field))
        finally:  # AdversarialDebiasing seeds the global generator on every call
            np.random.set_state(state)  # noqa: NPY002
        is_flag = field == "labels" and _is(transformer, *_GIVE_FLAGS)
        return np.take(classes, answers.astype(np.intp)) if is_flag else answers

    model = Model(decision=partial(predict, field="labels"), classes=classes, feature_names=names)
    if _is(transformer, *_GIVE_SCORES):  # the others leave the scores alone, or on another scale
        return replace(model, probability=partial(predict, field="scores"))
    return model


def _refuse_draws(model: Any) -> None:
    """These may change too few rows for a check of a few rows to notice."""
    if _is(model, "EqOddsPostprocessing", "CalibratedEqOddsPostprocessing"):
        raise TypeError(
            f"The {type(model).__name__} changes a random share of each batch, so a row has no "
            "answer of its own. Pass a function from rows to their expected decisions."
        )


def _is(model: Any, *names: str) -> bool:
    return any(is_instance(model, "aif360", name) for name in names)


def _fitted(model: Any, attribute: str) -> Any:
    if not hasattr(model, attribute):
        raise not_fitted(model)
    return getattr(model, attribute)
