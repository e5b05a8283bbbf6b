"""Read the columns that the flags and the model ask for."""

from argparse import Namespace
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

import fairness_shap_ext as fse
from fairness_shap_ext.cli.cells import MISSING, Column, Known, Spelling
from fairness_shap_ext.cli.errors import InputError, say
from fairness_shap_ext.cli.model_files import Loaded
from fairness_shap_ext.cli.tables import open_table
from fairness_shap_ext.inputs.messages import listing

# A model without names reads all other columns; where it reads more, the last of these come first.
_ROLES = ("target", "weight", "scores", "keep", "group_probabilities", "sensitive", "control")
_DECIMALS = {"point": ".", "comma": ",", None: None}


class Rows:
    """The data file, as the arguments of the library's functions."""

    def __init__(
        self, options: Namespace, loaded: Loaded | None, features: Sequence[str] | None = None
    ) -> None:
        self._options, self._loaded = options, loaded
        own = features or (loaded and loaded.described.feature_names)
        self._own_names = [str(name) for name in own] if own else None
        self._features = options.features or self._own_names
        decimal = _DECIMALS[options.decimal]
        self._spelling = Spelling(decimal, options.missing or MISSING)
        named = [name for role in _ROLES for name in self._named(role)]
        self._sheet = open_table(
            options.data,
            [*named, *(self._features or ())],
            sheet=options.sheet,
            encoding=options.encoding,
            decimal=decimal,
        )
        self._positions(_ROLES)  # a misspelt name fails before any column is read

    def features(self) -> Any:
        """The model's columns in the model's order, each in the type that it was fitted on."""
        assert self._loaded is not None
        positions, width = self._feature_positions(), self._loaded.described.n_features
        names = [self._sheet.names[position] for position in positions]
        if width not in (None, len(positions)) or len(set(positions)) < len(positions):
            raise InputError(
                f"The model reads {width} distinct columns, but would be given {len(names)}: "
                f"{listing(names)}. List its columns in their order with --features."
            )
        if not self._features:
            say(f"the model has no column names, so it is given {listing(names)}, in that order.")
        own_names = self._own_names or names
        for name, own in zip(names, own_names, strict=True):
            if name != own and name in own_names:
                raise InputError(
                    f"--features puts {name!r} where the model reads {own!r}. Leave --features "
                    "out, since the model has its own names."
                )
        as_text = self._positions(["text"])
        is_network = self._loaded.described.raw is not None
        dtypes = self._loaded.dtypes or [float if is_network else None] * len(positions)
        columns = []
        for position, name, dtype in zip(positions, names, dtypes, strict=True):
            column = Column(self._sheet, position, name, self._spelling)
            if position in as_text:
                columns.append(column.text().fillna("") if dtype is str else column.text())
            else:
                columns.append(_as_dtype(column, dtype))
        features = pd.concat(columns, axis=1, keys=own_names)
        if empty := features.columns[features.isna().all()].tolist():
            # As a workbook's formulas are, until a spreadsheet has calculated and saved them.
            say(f"warning: every cell of {listing(empty)} is empty, and is passed on as missing.")
        return features

    @cached_property
    def scores(self) -> Any:
        for column in self._columns("scores"):
            return column.complete(column.numbers_or_words(), "--scores").to_frame(column.name)
        return None

    def kept(self) -> list[Any]:
        return [column.text().rename(column.name) for column in self._columns("keep")]

    @cached_property
    def target(self) -> Any:
        for column in self._columns("target"):
            labels = column.complete(column.labels(), "--target").infer_objects()
            if classes := self._classes():
                codes, distinct = pd.factorize(labels)
                lookup = Known(classes)
                found = [lookup.find(str(label)) for label in distinct]
                if None in found:
                    raise column.fault(
                        codes == found.index(None),
                        f"is not one of the model's classes, {listing(classes)}. Correct it, or "
                        "give the file's names for those classes, in order, with --classes",
                    )
                labels = pd.Series(found).take(codes).reset_index(drop=True)
            return labels.rename(column.name)
        return None

    @cached_property
    def groups(self) -> Any:
        if shares := self._columns("group_probabilities"):
            return fse.SoftGroups(pd.DataFrame({c.name: c.numbers() for c in shares}))
        return self._levels("sensitive")

    def people(self) -> dict[str, Any]:
        """The keywords that `explain`, `audit` and `fit` share."""
        weights = [c.complete(c.numbers(), "--weight") for c in self._columns("weight")]
        return {
            "sensitive_features": self.groups,
            "control_features": self._levels("control"),
            "sample_weight": weights[0] if weights else None,
        }

    def positive_label(self) -> Any:
        if self._options.positive_label is None:
            return None
        classes = self._classes() or ([] if self.target is None else _distinct(self.target))
        if not classes and self.scores is not None and self._options.threshold is None:
            decided = _distinct(self.scores.iloc[:, 0])
            if not all(isinstance(value, float) for value in decided):
                classes = decided
        # A model without names for its classes counts them from 0.
        if len(classes) < 2 and set(classes) <= {0, 1}:
            classes = [0, 1]
        return _typed("--positive-label", self._options.positive_label, classes)

    def reference(self) -> Any:
        typed = self._options.reference
        if typed is None:
            return None
        if shares := self._named("group_probabilities"):
            choices: list[list[Any]] = [shares]
        elif self.groups is None:
            raise InputError("--reference names a group. Pass --sensitive too.")
        else:
            choices = [_distinct(values) for _, values in self.groups.items()]
        if len(typed) != len(choices):
            raise InputError(
                f"--reference has {len(typed)} values; expected {len(choices)}, one for each "
                "column of --sensitive. Quote a name that holds a space."
            )
        found = [_typed("--reference", *pair) for pair in zip(typed, choices, strict=True)]
        return found[0] if len(found) == 1 else tuple(found)

    def _classes(self) -> list[Any]:
        return list(self._loaded.described.classes or ()) if self._loaded else []

    def _feature_positions(self) -> list[int]:
        if self._features:
            asker = "--features" if self._options.features else "The model"
            return [self._sheet.position(name, asker) for name in self._features]
        assert self._loaded is not None
        named = [at for at, name in enumerate(self._sheet.names) if name]
        choices = [
            [at for at in named if at not in self._positions(roles)]
            for roles in (_ROLES, _ROLES[:-1], _ROLES[:-2])
        ]
        width = self._loaded.described.n_features
        return next((choice for choice in choices if len(choice) == width), choices[0])

    def _levels(self, role: str) -> Any:
        columns = {column.name: column.labels() for column in self._columns(role)}
        return pd.DataFrame(columns) if columns else None

    def _named(self, role: str) -> list[str]:
        given = getattr(self._options, role, None) or []
        return [given] if isinstance(given, str) else given

    def _positions(self, roles: Iterable[str]) -> list[int]:
        return [
            self._sheet.position(name, f"--{role.replace('_', '-')}")
            for role in roles
            for name in self._named(role)
        ]

    def _columns(self, role: str) -> list[Column]:
        found = zip(self._positions([role]), self._named(role), strict=True)
        return [Column(self._sheet, position, name, self._spelling) for position, name in found]


def _as_dtype(column: Column, dtype: Any) -> Any:
    if dtype is None:
        return column.inferred()
    if dtype is float:
        return column.numbers()
    if dtype is str:
        values = column.tidy_text()
        if (missing := values.isna()).any():
            raise column.fault(
                missing,
                "is empty, and the model takes only text there. Fill it in as it was in fitting, "
                "or name the column in --text to pass it on as empty text",
            )
        return values
    if not isinstance(dtype, pd.CategoricalDtype):  # the values that an encoder knows
        return pd.Series(np.asarray(column.among(dtype)))
    if dtype.categories is None:
        return column.tidy_text(keeping=()).astype("category")
    return column.among(dtype.categories.tolist())


def _distinct(values: Any) -> list[Any]:
    distinct: list[Any] = values.dropna().drop_duplicates().tolist()
    return distinct


def _typed(flag: str, text: str, values: list[Any]) -> Any:
    found = Known(values).find(text)
    if found is None:
        raise InputError(f"{flag} {text!r} is not one of {listing(values)}.")
    return found
