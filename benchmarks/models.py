"""The models, unfitted, each on one thread. Frameworks load only when asked for."""

from typing import Any

from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import (
    GradientBoostingClassifier,
    HistGradientBoostingClassifier,
    RandomForestClassifier,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler


def n_trees(quick: bool) -> int:
    return 10 if quick else 100


def xgboost(quick: bool) -> Any:
    from xgboost import XGBClassifier

    return XGBClassifier(n_estimators=n_trees(quick), max_depth=6, learning_rate=0.1, n_jobs=1)


def lightgbm(quick: bool) -> Any:
    from lightgbm import LGBMClassifier

    return LGBMClassifier(n_estimators=n_trees(quick), n_jobs=1, verbose=-1, random_state=0)


def catboost(quick: bool) -> Any:
    from catboost import CatBoostClassifier

    return CatBoostClassifier(n_trees(quick), thread_count=1, verbose=0, allow_writing_files=False)


def histogram_boosting(quick: bool) -> Any:
    return HistGradientBoostingClassifier(max_iter=n_trees(quick), early_stopping=False)


def gradient_boosting(quick: bool) -> Any:
    return GradientBoostingClassifier(n_estimators=n_trees(quick), random_state=0)


def forest(quick: bool) -> Any:
    return RandomForestClassifier(n_trees(quick), random_state=0)


def calibrated(quick: bool) -> Any:
    return CalibratedClassifierCV(xgboost(quick), ensemble=False, cv=2)


def one_hot(final: Any) -> Any:
    categories = make_column_selector(dtype_include="category")
    encoder = OneHotEncoder(handle_unknown="ignore")
    steps = make_column_transformer((encoder, categories), remainder=StandardScaler())
    return make_pipeline(steps, final)
