"""The Adult census data, prepared as in the paper."""

import os
from dataclasses import replace
from typing import Literal

import pandas as pd

from fairness_shap_ext.datasets._dataset import Dataset
from fairness_shap_ext.datasets._files import locate
from fairness_shap_ext.datasets._table import Table

_DESCRIPTION = (
    "Adult, from the 1994 US census. 1 means an income above $50,000 a year. "
    "By Barry Becker and Ronny Kohavi, UCI Machine Learning Repository, CC BY 4.0."
)
_FILES = {"train": "adult.data", "test": "adult.test"}
_LAYOUT = "UTF-8, 15 fields a line separated by commas, no header or title row, ? for missing"

# fmt: off
_COLUMNS = (
    "age", "workclass", "fnlwgt", "education", "education-num", "marital-status", "occupation",
    "relationship", "race", "sex", "capital-gain", "capital-loss", "hours-per-week",
    "native-country", "income",
)
_LEVELS = {
    # Never-worked is absent: those rows have no occupation and are dropped.
    "workclass": (
        "Federal-gov", "Local-gov", "Private", "Self-emp-inc", "Self-emp-not-inc", "State-gov",
        "Without-pay",
    ),
    "education": (
        "10th", "11th", "12th", "1st-4th", "5th-6th", "7th-8th", "9th", "Assoc-acdm", "Assoc-voc",
        "Bachelors", "Doctorate", "HS-grad", "Masters", "Preschool", "Prof-school", "Some-college",
    ),
    "marital-status": (
        "Divorced", "Married-AF-spouse", "Married-civ-spouse", "Married-spouse-absent",
        "Never-married", "Separated", "Widowed",
    ),
    "occupation": (
        "Adm-clerical", "Armed-Forces", "Craft-repair", "Exec-managerial", "Farming-fishing",
        "Handlers-cleaners", "Machine-op-inspct", "Other-service", "Priv-house-serv",
        "Prof-specialty", "Protective-serv", "Sales", "Tech-support", "Transport-moving",
    ),
    "relationship": (
        "Husband", "Not-in-family", "Other-relative", "Own-child", "Unmarried", "Wife",
    ),
    "race": ("Amer-Indian-Eskimo", "Asian-Pac-Islander", "Black", "Other", "White"),
    "sex": ("Female", "Male"),
    # All are listed so that "United States" or "NA" is refused rather than counted as "other".
    "native-country": (
        "Cambodia", "Canada", "China", "Columbia", "Cuba", "Dominican-Republic", "Ecuador",
        "El-Salvador", "England", "France", "Germany", "Greece", "Guatemala", "Haiti",
        "Holand-Netherlands", "Honduras", "Hong", "Hungary", "India", "Iran", "Ireland", "Italy",
        "Jamaica", "Japan", "Laos", "Mexico", "Nicaragua", "Outlying-US(Guam-USVI-etc)", "Peru",
        "Philippines", "Poland", "Portugal", "Puerto-Rico", "Scotland", "South", "Taiwan",
        "Thailand", "Trinadad&Tobago", "United-States", "Vietnam", "Yugoslavia",
    ),
}
# fmt: on
_FEATURES = [name for name in _COLUMNS if name not in ("fnlwgt", "education-num", "income")]
_MAY_BE_MISSING = ["workclass", "occupation", "native-country"]
_COUNTRY_GROUPS = ["Mexico", "United-States", "other"]


def load_adult(
    split: Literal["train", "test"] = "train", *, folder: str | os.PathLike[str] | None = None
) -> Dataset:
    """Load the Adult census data, prepared as in "Explainability for fair machine learning".

    Rows with a missing value are dropped, as are the columns `fnlwgt` and `education-num`.
    Countries other than the United States and Mexico become "other". Both splits have the same
    categories, so their `Dataset.coded` frames agree.

    Parameters
    ----------
    split : {"train", "test"}
        The publisher's split: 30,162 rows to train on or 15,060 to test on.
    folder : path, optional
        A folder that holds ``adult.data`` or ``adult.test``. Without it, the file is downloaded
        from the UCI Machine Learning Repository once and cached.

    Returns
    -------
    Dataset
        12 features, of which `sex` is sensitive. A label of 1 means an income above $50,000.

    Raises
    ------
    FileNotFoundError
        If the file is not in `folder`, or cannot be downloaded.
    ValueError
        If the file is not laid out as published, or a download has the wrong checksum.

    Examples
    --------
    >>> load_adult("test").X.shape  # doctest: +SKIP
    (15060, 12)
    """
    if not isinstance(split, str) or split not in _FILES:
        raise ValueError(
            f"split is {split!r} but must be 'train' or 'test'. To read local files, pass folder=."
        )
    table = Table.read(locate(_FILES[split], folder), _LAYOUT, _COLUMNS)
    table = table.rows(~table.cells["age"].str.startswith("|"))  # The title line of adult.test.
    _check_layout(table)
    table = table.rows(~table.cells[_MAY_BE_MISSING].isin(["?", ""]).any(axis=1))

    X = pd.DataFrame(
        {
            name: table.categories(name, _LEVELS[name]) if name in _LEVELS else table.integers(name)
            for name in _FEATURES
        }
    )
    country = X["native-country"].astype(str)
    country = country.where(country.isin(_COUNTRY_GROUPS), "other")
    X["native-country"] = pd.Categorical(country, _COUNTRY_GROUPS)

    # The labels of adult.test end in a full stop.
    labels = replace(table, cells=table.cells["income"].str.removesuffix(".").to_frame())
    y = labels.categories("income", ["<=50K", ">50K"]).eq(">50K").astype("int64")
    return Dataset(X.reset_index(drop=True), y.reset_index(drop=True), "sex", _DESCRIPTION)


def _check_layout(table: Table) -> None:
    # A short line would otherwise pass for a row with missing values and vanish.
    short = table.cells["income"].eq("")
    if short.any():
        line = short.idxmax()
        text = ",".join(table.cells.loc[line]).rstrip(",")
        raise table.error(f"has fewer than 15 fields on line {line:,}, which starts {text[:40]!r}")
    if table.cells["age"].iloc[0].lower() == "age":
        raise table.error("starts with a header row")
