import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import fairness_shap_ext as fse


class Loans:
    """Applications that the model has not seen. It reads neither sex nor region."""

    features = ("part_time_years", "credit_score", "debt_ratio")

    def __init__(self):
        data = fse.datasets.make_lending(4_000)
        rows = data.X[[*self.features, "sex"]]
        self.model = make_pipeline(StandardScaler(), LogisticRegression())
        self.model.fit(rows[list(self.features)][:1_000], data.y[:1_000])
        shares = [0.4, 0.3, 0.2, 0.085, 0.015]
        regions = np.random.default_rng(0).choice([*"NSEWZ"], 3_000, p=shares)
        self.X = rows[1_000:].assign(region=regions).reset_index(drop=True)
        self.y = data.y[1_000:].reset_index(drop=True)
        self.inputs = self.X[list(self.features)]
        self.p = self.model.predict_proba(self.inputs)[:, 1]
        self.decided = self.model.predict(self.inputs)

    def audit(self, **options):
        """Coarse Shapley values, and neither slow step unless it is asked for."""
        given = {"model": self.model, "X": self.X, "y": self.y, "sensitive_features": "sex"}
        quick = {"tolerance": 0.01, "refit": False, "alternatives": False, "progress": False}
        return fse.audit(**(given | quick | options))

    def measure(self, **options):
        """Disparity alone, from the model's probabilities."""
        return self.audit(**({"model": None, "scores": self.p} | options))


@pytest.fixture(scope="session")
def loans():
    return Loans()


@pytest.fixture(scope="session")
def full(loans):
    return loans.audit(refit=True, alternatives=True, tolerance=None)


@pytest.fixture(scope="session")
def ten_groups(loans):
    return loans.audit(
        sensitive_features=["region", "sex"], refit=True, alternatives=True, bound=0.1
    )
