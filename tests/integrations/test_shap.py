"""The drop-in: dispatch, options, maskers, saving, and shap without a game."""

import inspect
import io
import pickle

import numpy as np
import pandas as pd
import pytest
import shap
from fairlearn.reductions import EqualizedOdds
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeClassifier

import _fairness_shap_hook
import fairness_shap_ext as fse
from fairness_shap_ext.integrations import shap as integration
from tests import oracle

rng = np.random.default_rng(0)
A = rng.choice(["F", "M"], 40)
X = rng.normal(size=(40, 3)) + (A == "M")[:, None] * [1.0, 0.0, -0.5]
Y = (X[:, 0] + rng.normal(size=40) > 0.5).astype(int)
CONTROLS = np.arange(40) % 2
BACKGROUND = rng.normal(size=(150, 3))  # more rows than shap keeps
FRAME = pd.DataFrame(X, columns=["a", "b", "c"])
PARITY = "demographic_parity"


def score(rows):
    rows = np.asarray(rows, float)
    return expit(rows[:, 0] * (1 + rows[:, 1]) - rows[:, 2])


def truth(game=PARITY, background=BACKGROUND, **options):
    weights = oracle.game_weights(game, 2, A, Y, **options)
    return oracle.shapley(oracle.both_classes(score), X, weights, background)


@pytest.fixture
def passed(monkeypatch):
    """Build and call an explainer, and return the options that reach `explain`."""
    monkeypatch.setattr(integration, "explain", lambda model, X, **options: options)
    return lambda masker=None, built=(), called=(): shap.Explainer(
        score, masker, **{"game": PARITY, **dict(built)}
    ).explain(X, **dict(called))


@pytest.mark.parametrize(
    "game",
    [PARITY, "equalized_odds", "equal_opportunity", "conditional_demographic_parity", "accuracy"],
)
def test_every_game_gives_a_plain_explanation_with_the_oracles_values(game):
    controls = CONTROLS if game.startswith("conditional") else None
    explainer = shap.Explainer(score, BACKGROUND, game=game, algorithm="exact")
    result = explainer(X, y=Y, sensitive_features=A, control_features=controls)
    values, base = truth(game, controls=controls)
    assert type(explainer) is fse.FairnessExplainer
    assert type(result) is shap.Explanation
    assert result.shape == result.error_std.shape == values.shape
    assert_allclose(result.values, values, atol=1e-12)
    assert_allclose(result.base_values, base, atol=1e-12)


@pytest.mark.parametrize(
    "build",
    [
        lambda game: shap.Explainer(score, BACKGROUND, game=game),
        lambda game: shap.Explainer(model=score, masker=BACKGROUND, game=game),
        lambda game: shap.Explainer(score, background=BACKGROUND, game=game),
        lambda game: shap.Explainer(score, BACKGROUND, shap.links.identity, "exact", game=game),
        lambda game: shap.Explainer(score, BACKGROUND, game=EqualizedOdds()),
        lambda game: shap.Explainer(score, fse.FairnessMasker(BACKGROUND, game=game)),
        lambda game: shap.Explainer(score, masker=fse.FairnessMasker(BACKGROUND, game), game=None),
        lambda game: fse.FairnessExplainer(score, BACKGROUND, game=game),
    ],
)
def test_every_way_to_ask_reaches_the_game_and_the_whole_background(build):
    result = build("equalized_odds")(X, Y, sensitive_features=A, method="exact")
    assert_allclose(result.values, truth("equalized_odds")[0], atol=1e-12)


def test_no_masker_makes_x_the_background():
    result = shap.Explainer(score, game=PARITY)(X, sensitive_features=A, method="exact")
    assert_allclose(result.values, truth(background=X)[0], atol=1e-12)


def test_sampling_reports_the_values_and_errors_of_explain():
    options = {"sensitive_features": A, "tolerance": 5e-3}
    explainer = shap.Explainer(
        score, BACKGROUND, game=PARITY, algorithm="permutation", seed=7, **options
    )
    expected = fse.explain(
        score, X, background=BACKGROUND, method="sampling", random_state=7, **options
    )
    result = explainer(X)
    assert (result.error_std > 0).all()
    assert_array_equal(result.error_std, expected.std_error)
    assert_array_equal(result.values, expected.values)
    assert_array_equal(explainer.shap_values(X), expected.values)
    assert explainer.explain(X).rates == expected.rates
    assert not np.array_equal(explainer(X, seed=8).values, expected.values)


@pytest.mark.parametrize(
    "name",
    sorted(inspect.signature(fse.explain).parameters.keys() - {"model", "X", "game", "background"}),
)
def test_the_call_beats_the_explainer_which_beats_the_masker(passed, name):
    masker = fse.FairnessMasker(X, **{name: "masker"})
    assert passed(masker, {name: "built"}, {name: "called"})[name] == "called"
    assert passed(masker, {name: "built"})[name] == "built"
    assert passed(masker)[name] == "masker"


def test_a_call_changes_the_game_and_background_for_itself_only():
    explainer = shap.Explainer(score, BACKGROUND, game=PARITY, method="exact", sensitive_features=A)
    changed = explainer(X, Y, game="equal_opportunity", background=X[:5])
    assert_allclose(changed.values, truth("equal_opportunity", X[:5])[0], atol=1e-12)
    assert_allclose(explainer(X).values, truth()[0], atol=1e-12)


@pytest.mark.parametrize("when", ["built", "called"])
@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        ({"seed": 3}, {"random_state": 3}),
        ({"silent": True}, {"progress": False}),
        ({"max_evals": "auto"}, {"max_evals": None}),
        ({"algorithm": "exact"}, {"method": "exact"}),
        ({"algorithm": "permutation"}, {"method": "sampling"}),
        ({"seed": None, "main_effects": False, "outputs": None, "batch_size": "auto"}, {}),
        ({"error_bounds": True, "check_additivity": False, "linearize_link": False}, {}),
        ({"feature_perturbation": "interventional", "link": shap.links.identity}, {}),
    ],
)
def test_shaps_names_map_over(passed, when, theirs, ours):
    options = passed(**{when: theirs})
    del options["game"], options["background"]
    assert options == ours


def test_feature_names_name_an_arrays_columns():
    explainer = shap.Explainer(score, X, game=PARITY, feature_names=FRAME.columns)
    assert explainer(X, sensitive_features=A).feature_names == ["a", "b", "c"]


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"game": "parity"}, ValueError, "'parity'.*'demographic_parity'"),
        ({"link": shap.links.logit}, ValueError, "link=logit.*output='margin'"),
        ({"model_output": "probability"}, ValueError, "model_output='probability'.*Use output="),
        ({"main_effects": True}, ValueError, "main_effects=True"),
        ({"interactions": True}, ValueError, "interactions=True"),
        ({"approximate": True}, ValueError, "tolerance"),
        ({"outputs": np.array([0, 1])}, ValueError, "outputs=.*positive_label"),
        ({"output_names": ["no", "yes"]}, ValueError, "output_names=.*classes="),
        ({"batch_size": 10}, ValueError, "batch_size=10"),
        ({"feature_perturbation": "tree_path_dependent"}, ValueError, "tree_path_dependent"),
        ({"algorithm": "partition"}, ValueError, "'partition'.*'permutation'"),
        ({"sensitive_feature": A}, TypeError, "'sensitive_feature' is not.*'sensitive_features'"),
        ({"seed": 1, "random_state": 2}, TypeError, "seed and random_state"),
        ({"algorithm": "exact", "method": "sampling"}, TypeError, "set the same thing"),
    ],
)
def test_what_has_no_meaning_is_refused_as_soon_as_it_is_given(options, error, message):
    with pytest.raises(error, match=message):
        shap.Explainer(score, X, **{"game": PARITY, **options})
    with pytest.raises(error, match=message):
        fse.FairnessMasker(X, **options)
    with pytest.raises(error, match=message):
        shap.Explainer(score, X, game=PARITY)(X, **options)


def test_two_backgrounds_are_refused():
    with pytest.raises(TypeError, match="masker and background"):
        shap.Explainer(score, X, background=BACKGROUND, game=PARITY)


class Shifted(shap.maskers.Independent):
    def __call__(self, mask, x):
        return super().__call__(mask, x + 1)


@pytest.mark.parametrize(
    "masker",
    [
        lambda: shap.maskers.Partition(X, clustering=np.array([[0, 1, 1, 2], [2, 3, 1, 3.0]])),
        lambda: shap.maskers.Impute(X),
        lambda: shap.maskers.Text(),
        lambda: shap.maskers.Fixed(),
        lambda: shap.maskers.Independent({"mean": X.mean(0), "cov": np.cov(X.T)}),
        lambda: Shifted(X),
        lambda: (X.mean(0), np.cov(X.T)),
        lambda: lambda mask, x: x * mask,
    ],
)
def test_maskers_that_are_not_rows_are_refused(masker):
    with pytest.raises(TypeError, match="Pass the background rows themselves"):
        shap.Explainer(score, masker(), game=PARITY)


def test_a_background_of_one_dimension_fails_at_construction():
    with pytest.raises(ValueError, match=r"background .* shape \(3,\)"):
        shap.Explainer(score, X[0], game=PARITY)


def test_an_independent_masker_that_shap_cut_is_refused():
    with pytest.raises(ValueError, match=r"holds 100 rows.*Pass the background itself"):
        shap.Explainer(score, shap.maskers.Independent(BACKGROUND), game=PARITY)


@pytest.mark.parametrize(("n_rows", "limit"), [(99, 100), (100, 101), (150, 150)])
def test_a_whole_independent_masker_is_matched_by_column_name(n_rows, limit):
    reordered = pd.DataFrame(BACKGROUND[:n_rows], columns=FRAME.columns)[["c", "a", "b"]]
    expected = truth(background=BACKGROUND[:n_rows])[0]
    for background in (reordered, BACKGROUND[:n_rows]):
        masker = shap.maskers.Independent(background, max_samples=limit)
        result = shap.Explainer(score, masker, game=PARITY, method="exact")(
            FRAME, sensitive_features=A
        )
        assert_allclose(result.values, expected, atol=1e-12)


@pytest.mark.parametrize(
    "name", ["Exact", "Permutation", "Partition", "Linear", "Additive", "Tree"]
)
def test_other_explainers_refuse_the_fairness_masker(name):
    model = {"Tree": DecisionTreeClassifier(), "Linear": LogisticRegression()}.get(name)
    with pytest.raises(TypeError, match=f"given to {name}Explainer, which would ignore its game"):
        getattr(shap.explainers, name)(model.fit(X, Y) if model else score, fse.FairnessMasker(X))


def test_explainers_that_skip_the_base_class_get_no_values_from_it_either():
    masker = fse.FairnessMasker(X)
    with pytest.raises(TypeError, match="FairnessMasker"):
        shap.KernelExplainer(score, masker)
    with pytest.raises(TypeError, match="would ignore its game"):
        masker(np.ones(3, bool), X[0])


@pytest.mark.parametrize("name", ["Kernel", "Sampling"])
def test_shap_values_of_other_explainers_refuses_a_game(name):
    explainer = getattr(shap.explainers, name)(score, X[:5])
    with pytest.raises(TypeError, match=f"game was given to a {name}Explainer"):
        explainer.shap_values(X[:1], game=PARITY, sensitive_features=A[:1])


def test_inherited_methods_answer_for_the_game():
    explainer = shap.Explainer(score, X, game=PARITY)
    with pytest.raises(TypeError, match="one row"):
        explainer.explain_row(X[0])
    assert explainer.supports_model_with_masker(score, X)
    assert not explainer.supports_model_with_masker(score, shap.maskers.Impute(X))
    assert not explainer.supports_model_with_masker("a model", X)


def saved(thing, **savers):
    stream = io.BytesIO()
    thing.save(stream, **savers)
    return io.BytesIO(stream.getvalue())


@pytest.mark.parametrize(
    "restore",
    [
        lambda e: pickle.loads(pickle.dumps(e)),
        lambda e: fse.FairnessExplainer.load(saved(e)),
        lambda e: shap.Explainer.load(saved(e)),
        lambda e: shap.Explainer.load(
            saved(e, model_saver=pickle.dump, masker_saver=pickle.dump), pickle.load, pickle.load
        ),
        lambda e: shap.Explainer(score, fse.FairnessMasker.load(saved(e.masker))),
        lambda e: shap.Explainer(score, shap.maskers.Masker.load(saved(e.masker))),
    ],
)
def test_saving_keeps_the_game_the_options_and_every_row(restore):
    explainer = shap.Explainer(
        score, BACKGROUND, game="equalized_odds", reference="F", feature_names=[*"abc"]
    )
    result = restore(explainer)(X, Y, sensitive_features=A, method="exact")
    assert_allclose(result.values, truth("equalized_odds", reference="F")[0], atol=1e-12)
    assert result.feature_names == [*"abc"]


def test_save_will_not_leave_the_game_out():
    with pytest.raises(ValueError, match="holds the game"):
        saved(shap.Explainer(score, X, game=PARITY), masker_saver=None)


@pytest.mark.parametrize("no_game", [{}, {"game": None}])
@pytest.mark.parametrize(
    ("model", "kind"),
    [(LogisticRegression(), "LinearExplainer"), (DecisionTreeClassifier(), "TreeExplainer")],
)
def test_without_a_game_shap_is_untouched(monkeypatch, model, kind, no_game):
    model.fit(X, Y)
    patched = shap.Explainer(model, BACKGROUND, **no_game)
    copied = pickle.loads(pickle.dumps(patched))
    monkeypatch.setattr(shap.Explainer, "__init__", shap.Explainer.__init__.__wrapped__)
    original = shap.Explainer(model, BACKGROUND)
    for explainer in (patched, copied):
        assert type(explainer) is type(original) is getattr(shap, kind)
        assert_array_equal(explainer(X).values, original(X).values)


def test_a_subclass_keeps_its_own_game_argument():
    class Chess(shap.Explainer):
        pass

    assert type(Chess(score, X, game="chess")) is Chess


def test_the_patch_keeps_shaps_signature_and_is_applied_once():
    before = shap.Explainer.__init__
    _fairness_shap_hook.install()
    assert shap.Explainer.__init__ is before
    assert not hasattr(before.__wrapped__, "__wrapped__")
    assert before.__doc__ == before.__wrapped__.__doc__
    # The same order as ours, since shap.Explainer hands its positional arguments over.
    ours = list(inspect.signature(fse.FairnessExplainer).parameters)
    assert list(inspect.signature(shap.Explainer).parameters) == [*ours[:-1], "kwargs"]


@pytest.mark.parametrize("kind", [shap.LinearExplainer, shap.PermutationExplainer])
def test_shaps_own_explainers_refuse_a_game_that_they_would_ignore(kind):
    model = LogisticRegression().fit(X, Y) if kind is shap.LinearExplainer else score
    with pytest.raises(TypeError, match=f"game was given to a {kind.__name__}"):
        kind(model, X, game=PARITY)
    with pytest.raises(TypeError, match="sensitive_features"):
        kind(model, X)(X, sensitive_features=A)
