import subprocess
import sys
import time

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import fairness_shap_ext as fse
from fairness_shap_ext.models import Model

dd = pytest.importorskip("dask.dataframe")

from fairness_shap_ext.integrations.dask import exact, partitions  # noqa: E402
from tests.integrations.dask_rows import (  # noqa: E402
    FEATURES,
    applicants,
    assert_equal,
    assert_same_game,
    assert_within_error,
    curved,
    in_pieces,
    never_computed,
    partitioned,
)

ROWS, TRAIN = applicants(12_000), applicants(1_000, seed=1)
SPLIT = partitioned(ROWS)


@pytest.fixture(scope="module")
def models():
    X = TRAIN[FEATURES]
    return {
        "boosted": GradientBoostingClassifier(n_estimators=10, random_state=0).fit(X, TRAIN.y),
        "forest": RandomForestClassifier(5, max_depth=4, random_state=0).fit(X, TRAIN.y),
        "linear": LogisticRegression().fit(X, TRAIN.y),
        "graded": RandomForestClassifier(5, max_depth=4, random_state=0).fit(X, TRAIN.grade),
        "function": Model(probability=curved, feature_names=FEATURES),
    }


def both(model, y=None, rows=ROWS, split=SPLIT, **options):
    options.setdefault("sensitive_features", "sex")
    return [fse.explain(model, X, y, **options) for X in (split, rows)]


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("boosted", {"output": "margin"}),
        (
            "boosted",
            {"output": "margin", "y": "y", "game": "equal_opportunity", "sample_weight": "weight"},
        ),
        ("boosted", {"output": "margin", "background": TRAIN, "method": "exact"}),
        ("forest", {"y": "y", "game": "accuracy", "sample_weight": "weight"}),
        ("forest", {"sensitive_features": ["sex", "region"], "reference": ("M", "west")}),
        ("graded", {"y": "grade", "game": "equalized_odds", "control_features": "region"}),
        ("linear", {"output": "margin", "y": "y", "game": "accuracy", "background": TRAIN}),
        (
            "linear",
            {
                "output": "margin",
                "sample_weight": "weight",
                "feature_groups": {"work": ["hours", "years"]},
            },
        ),
    ],
)
def test_sums_equal_those_in_memory(models, name, options):
    assert_equal(*both(models[name], **options))


def test_chunks_and_several_passes_change_nothing(models, monkeypatch):
    monkeypatch.setattr(exact, "_MAX_COUNTS", 200)
    monkeypatch.setattr(partitions, "_CHUNK_ROWS", 3_000)
    assert_equal(*both(models["boosted"], output="margin"))
    assert_within_error(*both(models["boosted"], tolerance=3e-3))


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("boosted", {}),
        ("linear", {"output": "decision", "sample_weight": "weight", "tolerance": 6e-3}),
        ("linear", {"y": "y", "game": "equalized_odds", "background": TRAIN}),
        ("function", {"y": "y", "game": "accuracy", "method": "regression"}),
        ("graded", {"method": "sampling"}),
    ],
)
def test_walks_agree_with_memory_within_their_error(models, name, options):
    options = {"tolerance": 3e-3} | options
    ours, theirs = both(models[name], **options)
    assert_within_error(ours, theirs)
    assert 0 < ours.std_error.max() <= options["tolerance"]


def test_the_error_covers_the_choice_of_rows():
    """An additive function has no noise from the order of players, and a closed form."""
    rows = ROWS.dropna()
    model = fse.adapt(lambda X: X.hours - X.debt + X.noise, returns="margins")
    means = rows.groupby("sex")[["hours", "debt", "noise"]].mean()
    truth = (means.loc["F"] - means.loc["M"]).to_numpy() * [1, -1, 1]
    X = dd.from_pandas(rows[["hours", "debt", "noise", "sex"]], npartitions=2)
    results = [
        fse.explain(model, X, sensitive_features="sex", tolerance=0.05, random_state=seed)
        for seed in range(8)
    ]
    scores = [(e.values[0, :3] - truth) / e.std_error[0, :3] for e in results]
    assert 0.55 < np.sqrt(np.mean(np.square(scores))) < 1.7
    assert not any(e.values[0, 3] for e in results)


def test_more_samples_are_drawn_until_the_tolerance_is_met():
    model = Model(margin=lambda X: 8 * (X.hours - X.noise), feature_names=["hours", "noise"])
    ours, theirs = both(model, tolerance=0.06)
    assert_within_error(ours, theirs)
    assert "on 16 " not in ours.method
    with pytest.warns(UserWarning, match="max_evals=200,000"):
        stopped = fse.explain(
            model, SPLIT, sensitive_features="sex", tolerance=0.03, max_evals=200_000
        )
    assert not stopped.converged
    assert stopped.n_evals <= 200_000


def test_rows_that_fit_in_one_sample_are_solved_once(models):
    few = ROWS.iloc[::40]
    ours, theirs = both(models["function"], rows=few, split=partitioned(few), tolerance=3e-3)
    assert_same_game(ours, theirs)
    assert ours.method == theirs.method
    np.testing.assert_allclose(ours.values, theirs.values, atol=1e-2)


def test_series_stand_in_for_names(models):
    options = {"game": "equalized_odds", "output": "margin"}
    ours = fse.explain(
        models["linear"],
        SPLIT[FEATURES],
        SPLIT.y,
        sensitive_features=SPLIT.sex,
        control_features=SPLIT[["region"]],
        sample_weight=2 * SPLIT.weight,
        **options,
    )
    named = {"sensitive_features": "sex", "control_features": "region", "sample_weight": "weight"}
    assert_equal(ours, fse.explain(models["linear"], ROWS, "y", **named, **options))


def test_a_stratum_that_lacks_a_group_is_nan_as_in_memory(models):
    rows = ROWS[(ROWS.sex != "F") | (ROWS.region != "west")]
    with pytest.warns(UserWarning, match="No rows for"):
        results = both(models["forest"], None, rows, partitioned(rows), control_features="region")
    assert_equal(*results)


@pytest.mark.parametrize(
    "final", [LogisticRegression(), GradientBoostingClassifier(n_estimators=5)]
)
def test_a_pipeline_credits_a_category_that_only_one_row_has(final):
    train = TRAIN.assign(region=TRAIN.region.mask((TRAIN.y == 1) & (TRAIN.noise > 0), "abroad"))
    encoder = make_column_transformer((OneHotEncoder(), ["region"]), remainder="passthrough")
    model = make_pipeline(encoder, final).fit(train[["hours", "region"]], train.y)
    rows = ROWS.copy()
    rows.iloc[2_001, rows.columns.get_loc("region")] = "abroad"
    assert_equal(*both(model, None, rows, partitioned(rows), output="margin"))


@pytest.mark.parametrize("imputes", [False, True])
def test_missing_text_reaches_the_model_as_it_does_from_pandas(imputes):
    rows = ROWS[::6].assign(region=lambda r: r.region.astype("str").mask(r.y == 1))
    steps = [SimpleImputer(strategy="constant")] * imputes
    model = make_pipeline(*steps, OneHotEncoder(handle_unknown="ignore"), LogisticRegression())
    model.fit(rows[["region"]], rows.y)
    split = dd.from_pandas(rows, npartitions=3)
    assert split.region.dtype.na_value is pd.NA
    assert_equal(*both(model, None, rows, split, output="margin"))


def test_categories_are_settled_over_all_partitions():
    rows = ROWS[["region", "hours", "sex"]].sort_values(["sex", "region"])
    kinds = {"region": "category", "sex": "category"}
    split = in_pieces([piece.astype(kinds) for _, piece in rows.groupby(["sex", "region"])])
    split = split.map_partitions(lambda p: p, meta=dd.utils.clear_known_categories(split._meta))
    model = Model(
        lambda X: X.region.cat.codes / 4 + (X.hours > 0) / 4, feature_names=["region", "hours"]
    )
    assert_within_error(*both(model, None, split.compute(), split, tolerance=3e-3))


def test_a_list_of_categories_that_misses_some_is_refused():
    """Dask infers the list from the first partition, and then calls it known."""
    pieces = [piece.astype({"region": "category"}) for _, piece in ROWS.groupby("region")]
    split = in_pieces(pieces)
    model = Model(lambda X: X.region.cat.codes / 2, feature_names=["region"])
    with pytest.raises(ValueError, match=r"'region' holds '(south|west)'.*as_unknown"):
        fse.explain(model, split, sensitive_features="sex")
    split["region"] = split["region"].cat.as_unknown()
    assert_same_game(*both(model, None, split.compute(), split))


def test_a_black_box_is_called_by_one_thread_at_a_time():
    inside = []

    def fragile(rows):
        inside.append(None)
        time.sleep(0.002)
        assert len(inside) == 1
        return curved(rows), inside.pop()

    model = Model(lambda rows: fragile(rows)[0], feature_names=FEATURES)
    with pytest.importorskip("dask").config.set(num_workers=4):
        assert fse.explain(model, SPLIT, sensitive_features="sex", tolerance=0.01).converged


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"confidence": 0.95}, "confidence is not supported on a Dask"),
        ({"marginalization": "conditional"}, "conditional' is not supported on a Dask"),
        ({"feature_groups": "auto"}, "'auto' is not supported on a Dask"),
        ({"background": SPLIT[FEATURES]}, "background is a Dask DataFrame"),
        ({"sensitive_features": ROWS.sex}, "is a Series in memory"),
        ({"sensitive_features": [4, 5]}, "is a list in memory"),
        ({"sensitive_features": fse.SoftGroups([[0.2, 0.8]], ["F", "M"])}, "SoftGroups in memory"),
        ({"sensitive_features": "gender"}, "'gender', which is not a column"),
        ({"sensitive_features": SPLIT.sex.repartition(npartitions=2)}, "has 2 partitions"),
        ({"model": fse.RemoteModel(curved)}, "RemoteModel"),
        ({"model": Model(curved, reads_group=True)}, "reads each row's group"),
    ],
)
def test_what_is_not_supported_is_refused_before_any_work(options, message):
    given = {"model": curved, "X": never_computed(SPLIT), "sensitive_features": "sex"} | options
    with pytest.raises((TypeError, ValueError), match=message):
        fse.explain(**given)


@pytest.mark.parametrize(
    "call",
    [
        lambda X: fse.compare(curved, curved, X, sensitive_features="sex"),
        lambda X: fse.explain_local(curved, X),
        lambda X: fse.audit(curved, X, "y", sensitive_features="sex"),
        lambda X: fse.explain(curved, X[FEATURES].to_dask_array(), sensitive_features=0),
        lambda X: fse.metrics.ks_statistic(X.hours, sensitive_features=X.sex),
        lambda X: fse.metrics.ks_statistic(ROWS.hours, sensitive_features=X.sex),
    ],
)
def test_other_entry_points_do_not_gather(call):
    with pytest.raises(TypeError, match="is a Dask"):
        call(never_computed(SPLIT))


@pytest.mark.parametrize(
    ("X", "options", "message"),
    [
        (SPLIT[SPLIT.hours > 99], {}, "X has 0 rows"),
        (SPLIT, {"method": "exact"}, "method='exact' needs a sum"),
        (SPLIT, {"max_evals": 20_000}, "max_evals=20,000 is too few"),
        (SPLIT, {"sensitive_features": "noise"}, "is continuous"),
        (SPLIT, {"sensitive_features": partitioned(ROWS[::-1]).sex}, "has other rows"),
        (SPLIT.assign(weight=0), {"sample_weight": "weight"}, "0 for every row"),
        (SPLIT, {"sample_weight": "debt"}, "negative"),
        (in_pieces([ROWS, ROWS.assign(sex="f")]), {}, "differ only in letter case"),
    ],
)
def test_faults_in_the_rows_are_named(X, options, message):
    with pytest.raises(ValueError, match=message):
        fse.explain(curved, X, **({"sensitive_features": "sex"} | options))


def test_dask_is_not_imported_for_rows_in_memory():
    code = (
        "import sys, numpy as np, fairness_shap_ext as fse;"
        "fse.explain(lambda X: X[:, 0], np.eye(2), sensitive_features=['F', 'M']);"
        "fse.metrics.p_rule([1, 1], sensitive_features=['F', 'M']);"
        "sys.exit('dask' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
