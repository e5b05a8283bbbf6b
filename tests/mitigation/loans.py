"""Loan applications, and a frozen model with a wide gap, which was fitted on other rows."""

import narwhals as nw
import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

import fairness_shap_ext as fse

NUMBERS = ["income", "part_time_years", "credit_score", "debt_ratio"]


def loans(n_rows, seed):
    data = fse.datasets.make_lending(n_rows, random_state=seed)
    numbers = (data.X[NUMBERS] - [52_000, 2.5, 680, 0.3]) / [24_000, 2.3, 60, 0.14]
    return numbers, data.y, data.X["sex"].astype(str)


X_OLD, Y_OLD, SEX_OLD = loans(1_000, seed=1)
X, y, sex = loans(1_500, seed=2)
MODEL = LogisticRegression().fit(X_OLD, Y_OLD)


def chance(rows):
    """A model as a plain function, of frames or arrays."""
    return 1 / (1 + np.exp(-np.asarray(rows, float)[:, :4] @ [1.0, -1.2, 1.7, -1.1]))


def repair(estimator=MODEL, rows=X, labels=y, groups=sex, *, weights=None, **options):
    mitigator = fse.PerturbationMitigator(estimator, **options)
    return mitigator.fit(rows, labels, sensitive_features=groups, sample_weight=weights)


def gap(selected, groups=sex, weights=None):
    """The largest difference between the selection rates of two known groups."""
    weights = pd.Series(np.ones(len(selected)) if weights is None else weights)
    keys = np.asarray(groups)
    rates = (weights * np.asarray(selected)).groupby(keys).sum() / weights.groupby(keys).sum()
    return rates.max() - rates.min()


def raw(numbers):
    """The rows with every kind of column that a user's frame may have."""
    random, n_rows = np.random.default_rng(0), len(numbers)
    holes = random.random((4, n_rows)) < 0.1
    days = pd.to_timedelta(random.integers(3_000, size=n_rows), "D")
    return numbers.assign(
        debt_ratio=numbers["debt_ratio"].mask(holes[0]),
        job=pd.Series(np.where(numbers["part_time_years"] > 0, "part", "full")).mask(holes[1]),
        housing=pd.Categorical(random.choice(["rent", "own"], n_rows), ["rent", "own", "boat"]),
        children=pd.Series(random.integers(4, size=n_rows), dtype="Int64").mask(holes[2]),
        insured=pd.Series(random.random(n_rows) < 0.5, dtype="boolean").mask(holes[3]),
        new=random.random(n_rows) < 0.5,
        applied=pd.Timestamp("2015-01-01", tz="Europe/Paris") + days,
    )


def years(frame):
    return nw.from_native(frame)["applied"].dt.year().to_numpy()[:, None]


def raw_pipeline():
    columns = make_column_transformer(
        (SimpleImputer(), [*NUMBERS, "children", "insured", "new"]),
        (OneHotEncoder(), ["job", "housing"]),
        (FunctionTransformer(years), ["applied"]),
    )
    return make_pipeline(columns, StandardScaler(), LogisticRegression())
