"""`PerturbationDebiasing`: the mitigator as one of AIF360's in-processing algorithms."""

from typing import Any, Self

import pandas as pd
from sklearn.base import clone

from fairness_shap_ext.conversions.from_aif360 import Conditions, groups_in_dataset
from fairness_shap_ext.inputs.features import model_columns
from fairness_shap_ext.inputs.messages import listing
from fairness_shap_ext.inputs.table import as_table
from fairness_shap_ext.mitigation.base import is_unfitted
from fairness_shap_ext.mitigation.mitigator import PerturbationMitigator
from fairness_shap_ext.models import adapt

try:
    from aif360.algorithms.transformer import NotFittedError, Transformer
    from aif360.datasets import BinaryLabelDataset
except ImportError as error:
    raise ImportError(
        "PerturbationDebiasing needs AIF360. Install it with: "
        "pip install 'fairness-shap-ext[aif360]'"
    ) from error

__all__ = ["PerturbationDebiasing"]


class PerturbationDebiasing(Transformer):  # type: ignore[misc]
    """Repair a model on a ``BinaryLabelDataset``, with `PerturbationMitigator`.

    The correction reads no protected attribute, unless ``inputs`` includes ``"group"``.

    Parameters
    ----------
    model : object or callable
        Anything that the mitigator takes. A fitted model is given its own columns, by name; one
        that has no names is given every feature, or all but the protected ones if it was fitted
        on that many. A function is given a frame of every feature, and scores the larger label.
    unprivileged_groups, privileged_groups : list of dict
        As in AIF360's metrics: each list is one side, the union of its dicts. Rows on neither
        side get predictions, but do not count towards the bound.
    drop_prot_attr : bool
        Fit an unfitted model without the protected attributes.
    **options
        Those of `PerturbationMitigator`, such as ``constraints``, ``bound`` (default 0.02) and
        ``min_ratio``. The positive label is the dataset's favourable one.

    Attributes
    ----------
    mitigator_ : PerturbationMitigator
        The fitted repair, which takes frames of the dataset's features.

    Examples
    --------
    >>> from sklearn.naive_bayes import GaussianNB
    >>> from fairness_shap_ext.datasets import make_lending
    >>> data = make_lending(2_000)
    >>> frame = data.X.select_dtypes("number").assign(male=data.X["sex"] == "Male", y=data.y)
    >>> train = BinaryLabelDataset(df=frame, label_names=["y"], protected_attribute_names=["male"])
    >>> debiasing = PerturbationDebiasing(GaussianNB(), [{"male": 0}], [{"male": 1}], bound=0.02)
    >>> debiasing.fit(train).predict(train).labels.shape
    (2000, 1)
    """

    def __init__(
        self,
        model: Any,
        unprivileged_groups: Conditions,
        privileged_groups: Conditions,
        *,
        drop_prot_attr: bool = True,
        **options: Any,
    ) -> None:
        if taken := [name for name in ("positive_label", "prot_attr") if name in options]:
            raise TypeError(
                f"{listing(taken)} cannot be set: the dataset gives the favourable label and the "
                "protected attributes. Set them there."
            )
        super().__init__(
            unprivileged_groups=unprivileged_groups,
            privileged_groups=privileged_groups,
            drop_prot_attr=drop_prot_attr,
            **options,
        )
        self.unprivileged_groups = unprivileged_groups
        self.privileged_groups = privileged_groups
        self.drop_prot_attr = drop_prot_attr
        self._template = PerturbationMitigator(model, **options)

    def fit(self, dataset: Any) -> Self:
        """Learn the correction from the dataset's labels and instance weights."""
        rows, groups = _features(dataset), self._groups(dataset)
        for side, count in groups.value_counts().items():
            if not count:
                raise ValueError(
                    f"No row is in {side}_groups={getattr(self, f'{side}_groups')!r}. Give the "
                    "numbers that dataset.protected_attributes holds."
                )
        mitigator = clone(self._template).set_params(positive_label=dataset.favorable_label)
        mitigator.fit(
            rows.iloc[:, self._columns(rows, dataset.protected_attribute_names)],
            dataset.labels.ravel(),
            sensitive_features=groups,
            sample_weight=dataset.instance_weights,
        )
        self.mitigator_, self._labels = mitigator, _labels(dataset)
        return self

    def predict(self, dataset: Any) -> Any:
        """Return a copy with the corrected `labels`, and `scores` of the favourable label."""
        if not hasattr(self, "mitigator_"):
            raise NotFittedError("The PerturbationDebiasing is not fitted. Call fit first.")
        rows, mitigator = _features(dataset), self.mitigator_
        if _labels(dataset) != self._labels:
            raise ValueError(
                f"The dataset's favourable and unfavourable labels are {_labels(dataset)}, but "
                f"were {self._labels} in fitting. Build both datasets in the same way."
            )
        groups = self._groups(dataset) if mitigator.reads_group_ else None
        favourable = mitigator.classes_ == dataset.favorable_label
        predicted = dataset.copy(deepcopy=True)
        predicted.labels = mitigator.predict(rows, sensitive_features=groups)[:, None].astype(float)
        predicted.scores = mitigator.predict_proba(rows, sensitive_features=groups)[:, favourable]
        return predicted

    def _groups(self, dataset: Any) -> Any:
        return groups_in_dataset(dataset, self.unprivileged_groups, self.privileged_groups)

    def _columns(self, rows: Any, protected: list[str]) -> list[int]:
        held = {position for position, name in enumerate(rows.columns) if name in protected}
        if is_unfitted(self._template.estimator):
            return [c for c in range(rows.shape[1]) if not (self.drop_prot_attr and c in held)]
        model = adapt(self._template.estimator)
        return model_columns(as_table(rows), model.feature_names, model.n_features, [held])


def _features(dataset: Any) -> Any:
    if not isinstance(dataset, BinaryLabelDataset):
        raise TypeError(
            f"dataset is a {type(dataset).__name__}. Pass a BinaryLabelDataset, or use "
            "PerturbationMitigator, which takes frames and arrays."
        )
    return pd.DataFrame(dataset.features, columns=dataset.feature_names)


def _labels(dataset: Any) -> tuple[float, float]:
    return float(dataset.favorable_label), float(dataset.unfavorable_label)
