"""Each peer fits a repair, and returns a function from held-out rows to decisions."""

import numpy as np
import oxonfair
from fairlearn.postprocessing import ThresholdOptimizer
from fairlearn.reductions import DemographicParity, EqualizedOdds, ExponentiatedGradient
from oxonfair import group_metrics
from sklearn.base import BaseEstimator, ClassifierMixin, clone


def reduction(model, train, game, bound):
    """Its bound is against the overall rate: for two groups, the larger one's share of the gap."""
    shares = np.bincount(train.groups) / len(train.groups)
    slack = bound * (shares.max() if len(shares) == 2 else 0.5)
    moment = DemographicParity if game == "demographic_parity" else EqualizedOdds
    fitted = ExponentiatedGradient(clone(model), moment(difference_bound=slack))
    fitted.fit(train.X, train.y, sensitive_features=train.groups)
    return lambda test: fitted.predict(test.X, random_state=0)


class _Float64(ClassifierMixin, BaseEstimator):
    """ThresholdOptimizer fails on XGBoost's float32 scores."""

    def __init__(self, model):
        self.model = model

    def fit(self, X, y):
        return self

    def __sklearn_is_fitted__(self):
        return True

    def predict_proba(self, X):
        return self.model.predict_proba(X).astype(np.float64)


def threshold_optimizer(model, train, game, bound):
    slack = {"tol": bound} if game == "demographic_parity" else {}  # odds takes no tolerance
    fitted = ThresholdOptimizer(estimator=_Float64(model), constraints=game, prefit=True, **slack)
    fitted.fit(train.X, train.y, sensitive_features=train.groups)
    return lambda test: fitted.predict(test.X, sensitive_features=test.groups, random_state=0)


def _oxonfair(model, train, game, bound, **options):
    def as_dict(part):
        return oxonfair.DataDict(part.y, part.X, part.groups)

    parity = group_metrics.pos_pred_rate.max_diff
    metric = parity if game == "demographic_parity" else group_metrics.equalized_odds_max
    fitted = oxonfair.FairPredictor(model, as_dict(train), **options)
    fitted.fit(group_metrics.accuracy, metric, bound)
    return lambda test: np.asarray(fitted.predict(as_dict(test)))


def oxonfair_reading(model, train, game, bound):
    return _oxonfair(model, train, game, bound)


def oxonfair_blind(model, train, game, bound):
    """It needs a model of the group, which is fitted like the base model and timed with it."""
    groups = clone(model).fit(train.X, train.groups)
    return _oxonfair(model, train, game, bound, inferred_groups=groups)
