"""A bad option is refused at `fit`, with what arrived and what to do."""

import numpy as np
import pytest
from fairlearn.reductions import DemographicParity
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.svm import LinearSVC

import fairness_shap_ext as fse
from tests.mitigation.loans import MODEL, X_OLD, Y_OLD, X, gap, repair, sex, y

MARGINS = LinearSVC().fit(X_OLD, Y_OLD)
BAD_VALUES = [
    ({"bound": -0.1}, r"bound=-0.1 is out of range. Pass a number from 0 to 1"),
    ({"bound": 2}, r"bound=2 is out of range"),
    ({"bound": np.nan}, r"bound=nan is out of range"),
    ({"min_ratio": 80}, r"min_ratio=80 is out of range"),
    ({"bound": 0.1, "min_ratio": 0.8}, r"Both bound=0.1 and min_ratio=0.8 .* one of them"),
    ({"constraints": "parity"}, r"constraints='parity' is not known.*'demographic_parity'"),
    ({"constraints": "accuracy"}, r"'accuracy' compares no groups"),
    ({"constraints": "conditional_demographic_parity"}, r"Pass control_features"),
    ({"constraints": DemographicParity(), "bound": 0.1}, r"carries its own bound"),
    ({"constraints": DemographicParity(difference_bound=-1)}, r"Moment's bound=-1 is out of"),
    ({"solver": "fast"}, r"solver='fast' is not known.*'direct'"),
    ({"output": "margin"}, r"output='margin' is not known.*'decision', 'probability'"),
    ({"threshold": 15}, r"threshold=15 is out of range"),
    ({"threshold": 1}, r"threshold=1 leaves nothing to decide"),
    ({"threshold": 0, "output": "probability"}, r"threshold=0 leaves nothing to decide"),
    ({"confidence": 95}, r"confidence=95 is out of range"),
    ({"inputs": ["score", "sex"]}, r"inputs='sex' is not known.*'group'"),
    ({"inputs": []}, r"inputs=\[\] is not known"),
    ({"strength": 1}, r"direct solver has no strength"),
    ({"solver": "quantile", "strength": 2}, r"strength=2 is out of range"),
    ({"solver": "quantile", "inputs": ["score"]}, r"reads the score and the group"),
    ({"solver": "quantile", "constraints": "equalized_odds"}, r"not 'equalized_odds'"),
    ({"perturbation": object()}, r"solver='direct' trains no perturbation"),
    ({"positive_label": "yes"}, r"positive_label 'yes' is not one of .* 0, 1"),
    ({"random_state": -1}, r"random_state=-1 is out of range"),
    ({"estimator": MARGINS, "threshold": 0.3}, r"threshold needs a probability"),
    ({"estimator": MARGINS, "output": "probability"}, r"needs a probability.*calibrate"),
]
BAD_TYPES = [
    ({"bound": "2%"}, r"bound='2%' is a str. Pass a number"),
    ({"bound": True}, r"bound=True is a bool"),
    ({"threshold": "auto"}, r"threshold='auto' is a str"),
    ({"keep_rate": "no"}, r"keep_rate='no' is not True or False"),
    ({"allow_memorized": 1}, r"allow_memorized=1 is not True or False"),
    ({"random_state": np.random.default_rng(0)}, r"is a Generator. Pass a whole number"),
    ({"constraints": None}, r"constraints is a NoneType. Pass a game's name"),
    ({"constraints": DemographicParity}, r"constraints is the class .* Pass DemographicParity\(\)"),
    ({"solver": "adversarial", "perturbation": "mlp"}, r"perturbation, a str. Pass a torch"),
    ({"estimator": None}, r"NoneType, and it is not callable"),
    ({"estimator": LogisticRegression}, r"the class LogisticRegression"),
    ({"estimator": LinearRegression()}, r"LinearRegression, which is not a classifier"),
]


@pytest.mark.parametrize(
    ("error", "options", "message"),
    [(ValueError, *case) for case in BAD_VALUES] + [(TypeError, *case) for case in BAD_TYPES],
)
def test_bad_options_are_refused(error, options, message):
    mitigator = fse.PerturbationMitigator(**({"estimator": MODEL} | options))
    with pytest.raises(error, match=message):
        mitigator.fit(X, y, sensitive_features=sex)


def test_options_may_be_numpy_values_as_a_search_gives_them():
    m = repair(bound=np.float32(0.0625), random_state=np.int64(3), inputs=np.array(["features"]))
    assert 0.02 < gap(m.predict(X)) <= 0.0625


def test_the_seed_decides_the_repair_and_the_global_one_is_left_alone():
    state = np.random.get_state()[1].copy()  # noqa: NPY002
    first, again, *others = (repair(random_state=s).predict_proba(X) for s in (1, 1, 2, None))
    np.testing.assert_array_equal(first, again)
    assert not any(np.array_equal(first, other) for other in others)
    np.testing.assert_array_equal(np.random.get_state()[1], state)  # noqa: NPY002


def test_options_set_after_fitting_wait_for_the_next_fit():
    m = repair()
    before = m.predict(X)
    m.set_params(threshold=0.9, constraints="equalized_odds", prot_attr="age")
    np.testing.assert_array_equal(m.predict(X), before)
    explained = m.explain(X[:40], sensitive_features=sex[:40], background=X[:4])
    assert explained.corrected.contrasts == ["Female - Male"]
