"""A repair's explanations equal brute force on its own `predict`."""

import numpy as np
import pytest
import shap

import fairness_shap_ext as fse
from tests import oracle
from tests.mitigation.loans import MODEL, X, repair, sex, y

ROWS, LABELS, GROUPS = X[:50], y[:50].to_numpy(), sex[:50].to_numpy(str)


def one_hot(predict):
    return lambda rows: np.eye(2)[predict(rows)]


@pytest.mark.parametrize(
    ("game", "output"), [("demographic_parity", "decision"), ("equalized_odds", "probability")]
)
def test_the_original_the_perturbation_and_the_corrected_model(game, output):
    m = repair(constraints=game, output=output)
    r = m.explain(ROWS, LABELS, sensitive_features=GROUPS, method="exact")
    calls = [one_hot(f.predict) if output == "decision" else f.predict_proba for f in (MODEL, m)]
    for found, name in ((r, game), (r.accuracy, "accuracy")):
        weights = oracle.game_weights(name, 2, GROUPS, LABELS)
        before, after = (oracle.shapley(call, ROWS, weights)[0] for call in calls)
        assert np.abs(after - before).max() > 0.005
        for e, values in zip(found.parts.values(), (before, after - before, after), strict=True):
            assert (e.game, e.output) == (name, output)
            np.testing.assert_allclose(e.values, values, atol=1e-9)


def test_a_repair_that_reads_the_group_takes_the_backgrounds_from_its_column():
    m = repair(inputs=("score", "group"))
    table = X.assign(sex=sex.to_numpy(str))
    rows, background = table[:6], table[table["sex"] == table["sex"].iloc[1]][-8:]
    e = fse.explain_local(m, rows, background=background, sensitive_features="sex", method="exact")

    def score(hybrids):
        return m.predict_proba(hybrids[X.columns], sensitive_features=hybrids["sex"])[:, 1:]

    values, _ = oracle.shapley(score, rows, np.eye(6)[:, None, :], background)
    assert np.abs(values[:, -1]).max() > 0.01
    np.testing.assert_allclose(e.values, values, atol=1e-9)
    with pytest.raises(ValueError, match="the background's groups are not known"):
        fse.explain_local(m, X[:6], background=X[6:9], sensitive_features=GROUPS[:6])


def test_the_corrected_total_is_the_gap_that_was_promised():
    m = repair(threshold=0.3)
    r = m.explain(X, y, sensitive_features=sex, tolerance=0.01)
    assert abs(r.corrected.total[0]) == pytest.approx(m.gap_)
    assert r.accuracy.corrected.total[0] == pytest.approx(m.score(X, y))
    assert r.original.decision_rule == "1 if P(1) > 0.3, else 0"


def test_explain_and_shap_take_a_mitigator_as_any_other_model():
    m = repair()
    expected = oracle.parity(m.predict_proba, ROWS, GROUPS)
    e = fse.explain(m, ROWS, sensitive_features=GROUPS, method="exact")
    explainer = shap.Explainer(m, ROWS, game="demographic_parity", algorithm="exact")
    for values in (e.values, explainer(ROWS, sensitive_features=GROUPS).values):
        np.testing.assert_allclose(values, expected, atol=1e-9)


@pytest.mark.parametrize("solver", ["direct", "quantile"])
def test_a_group_that_is_read_is_a_player(solver):
    m = repair(inputs=("score", "group"), solver=solver)
    r = m.explain(ROWS, sensitive_features=sex[:50], method="exact")
    decide = one_hot(lambda rows: m.predict(rows[X.columns], sensitive_features=rows["sex"]))
    assert r.corrected.feature_names == [*X.columns, "sex"]
    np.testing.assert_allclose(
        r.corrected.values, oracle.parity(decide, ROWS.assign(sex=GROUPS), GROUPS), atol=1e-9
    )
    assert r.original.values[0, -1] == 0 < r.perturbation.values[0, -1]
