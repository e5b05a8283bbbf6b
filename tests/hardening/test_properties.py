"""Random frames and random tree models, against brute force."""

import lightgbm
import numpy as np
import pandas as pd
import polars as pl
import pytest
import xgboost
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit
from sklearn import ensemble, tree

import fairness_shap_ext as fse
from tests import oracle

SEEDS = st.integers(0, 2**31)
GAMES = st.sampled_from(["demographic_parity", "equalized_odds", "equal_opportunity", "accuracy"])
WORDS = np.array(["", "a", "nan", "é,"], object)
# Each makes a column from codes of 0 to 3, and says whether it can hold a gap.
DTYPES = {
    "float64": (lambda c: pd.Series(c / 3), True),
    "float32": (lambda c: pd.Series(c / 3, dtype="float32"), True),
    "uint8": (lambda c: pd.Series(c * 85, dtype="uint8"), False),
    "past 2**53": (lambda c: pd.Series(c + 2**60), False),
    "bool": (lambda c: pd.Series(c > 1), False),
    "Int64": (lambda c: pd.Series(c + 2**60, dtype="Int64"), True),
    "boolean": (lambda c: pd.Series(c > 1, dtype="boolean"), True),
    "object": (lambda c: pd.Series(WORDS[c], dtype=object), True),
    "string": (lambda c: pd.Series(WORDS[c], dtype="string"), True),
    "category": (lambda c: pd.Series(pd.Categorical(WORDS[c], WORDS[::-1])), True),
    "datetime": (lambda c: pd.Series(pd.to_datetime(c, unit="D")), True),
    "zoned": (lambda c: pd.Series(pd.to_datetime(c, unit="D", utc=True)), True),
    "duration": (lambda c: pd.Series(pd.to_timedelta(c, unit="D")), True),
}


def random_frame(random, dtypes, n_rows):

    columns = {}
    for position, dtype in enumerate(dtypes):
        make, may_have_gaps = DTYPES[dtype]
        column = make(random.integers(4, size=n_rows))
        gaps = random.random(n_rows) < random.choice([0, 0.3])
        gaps[0] = False
        columns[f"c{position}"] = column.mask(gaps) if may_have_gaps else column
    return pd.DataFrame(columns)


def random_people(random, n_rows, n_classes=2):
    """Groups of very uneven size. Each has every label, on rows of some weight."""
    n_groups = random.integers(2, 4)
    groups = random.choice(n_groups, n_rows, p=random.dirichlet(np.full(n_groups, 0.5)))
    y, first = random.integers(n_classes, size=n_rows), n_groups * n_classes
    groups[:first], y[:first] = np.divmod(np.arange(first), n_classes)
    whole, skewed = random.integers(3, size=n_rows), random.lognormal(0, 3, n_rows)
    whole[:first] += 1
    return groups, y, [None, whole, skewed][random.integers(3)]


def assert_agrees(model, X, outputs, codes, people, game, **options):
    """`explain` by two engines and the mean of `explain_local`; the oracle works on `codes`."""
    groups, y, weights = people
    W = oracle.game_weights(game, outputs(codes).shape[1], groups, y, weights=weights)
    values, base = oracle.shapley(outputs, codes, W, background_weights=weights)
    options |= {"sensitive_features": groups, "game": game, "sample_weight": weights}
    exact = fse.explain(model, X, y, method="exact", **options)
    np.testing.assert_allclose(exact.values, values, atol=1e-5)
    np.testing.assert_allclose(exact.base_values, base, atol=1e-5)
    parts = fse.explain_local(model, X, y, method="exact", **options)
    mean = np.average(np.atleast_3d(parts.values), 0, weights).T
    np.testing.assert_allclose(mean, values, atol=1e-5)
    sampled = fse.explain(model, X, y, method="sampling", tolerance=0.01, **options)
    assert (np.abs(sampled.values - values) <= 5 * sampled.std_error + 2e-3).all()
    np.testing.assert_allclose(sampled.values.sum(axis=1), values.sum(axis=1), atol=1e-5)


@settings(max_examples=15)
@given(
    seed=SEEDS,
    dtypes=st.lists(st.sampled_from(list(DTYPES)), min_size=1, max_size=4),
    n_rows=st.integers(6, 25),
    game=GAMES,
    polars=st.booleans(),
)
def test_any_frame_gives_the_values_of_the_definition(seed, dtypes, n_rows, game, polars):
    random = np.random.default_rng(seed)
    X = random_frame(random, dtypes, n_rows).set_axis(random.integers(9, size=n_rows))
    X = pl.from_pandas(X) if polars else X
    cells = {name: list(map(str, X[name].to_list())) for name in X.columns}
    table = random.random((5,) * len(dtypes))  # any function of the values

    def encode(rows):
        assert list(rows.dtypes) == list(X.dtypes)
        distinct = {name: pd.Index(sorted(set(own))) for name, own in cells.items()}
        codes = [distinct[name].get_indexer([*map(str, rows[name].to_list())]) for name in cells]
        assert np.min(codes) >= 0, "a hybrid holds a value that no row has"
        return np.column_stack(codes)

    outputs = oracle.both_classes(lambda codes: table[tuple(codes.T)])
    people = random_people(random, n_rows)
    assert_agrees(lambda rows: outputs(encode(rows)), X, outputs, encode(X), people, game)


def margins_of(model):
    if isinstance(model, xgboost.XGBClassifier):
        return lambda rows: model.predict(rows, output_margin=True)
    if isinstance(model, lightgbm.LGBMClassifier):
        return lambda rows: model.predict(rows, raw_score=True)
    return getattr(model, "decision_function", None)


TREES = {
    "xgboost": lambda **o: xgboost.XGBClassifier(n_estimators=5, min_child_weight=0, n_jobs=1, **o),
    "lightgbm": lambda **o: lightgbm.LGBMClassifier(
        n_estimators=5, min_child_samples=2, min_data_in_bin=1, verbose=-1, n_jobs=1, **o
    ),
    "histogram": lambda **o: ensemble.HistGradientBoostingClassifier(
        max_iter=5, min_samples_leaf=2, **o
    ),
    "forest": lambda **o: ensemble.RandomForestClassifier(3, **o),
    "tree": tree.DecisionTreeClassifier,
}


@pytest.mark.filterwarnings("ignore:X does not have valid feature names")  # LightGBM's own
@pytest.mark.parametrize("kind", TREES)
@settings(max_examples=4)
@given(
    seed=SEEDS,
    depth=st.integers(1, 7),
    n_classes=st.integers(2, 3),
    output=st.sampled_from(["margin", "probability", "decision"]),
    game=GAMES,
)
def test_any_tree_model_gives_the_values_of_the_definition(
    kind, seed, depth, n_classes, output, game
):
    random = np.random.default_rng(seed)
    rows = random.normal(size=(100, 4)).round(random.integers(3)) * [1, 1e-3, 1e6, 1]
    labels = np.floor(expit(rows[:, 0] + rows[:, 2] * rows[:, 1] / 1e3) * (n_classes - 1e-9))
    labels[:n_classes] = range(n_classes)
    rows[random.random(rows.shape) < random.choice([0, 0.2])] = np.nan
    model = TREES[kind](max_depth=depth, random_state=seed).fit(rows, labels.astype(int))
    X = rows[:20].copy()
    X[random.random(X.shape) < 0.05] = np.nan  # also where fitting saw no gap

    margins = margins_of(model)
    output = "probability" if output == "margin" and margins is None else output
    outputs = {
        "margin": margins if n_classes > 2 else oracle.both_classes(margins, 0),
        "probability": model.predict_proba,
        "decision": lambda x: np.eye(n_classes)[model.predict(x)],
    }[output]
    people = random_people(random, len(X), n_classes)
    assert_agrees(model, X, outputs, X, people, game, output=output)
    quick = {"sensitive_features": people[0], "method": "sampling", "tolerance": 0.1}
    assert fse.explain(model, X, output=output, **quick).method == "tree walks"
