"""A repair in a file: what comes back, what is refused, and what it never holds."""

import json
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from fairlearn.reductions import DemographicParity, EqualizedOdds
from sklearn.base import clone
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.svm import LinearSVC

import fairness_shap_ext as fse
from fairness_shap_ext import PerturbationMitigator
from tests.mitigation.loans import (
    MODEL,
    NUMBERS,
    X_OLD,
    Y_OLD,
    X,
    chance,
    raw,
    raw_pipeline,
    repair,
    sex,
    y,
)

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:fairlearn")
load = PerturbationMitigator.load


@pytest.fixture
def path(tmp_path):
    return tmp_path / "repair.json"


def round_trip(m, path, rows=X, **given):
    m.save(path)
    loaded = load(path, estimator=m.estimator_, **given)
    for method in ("predict", "predict_proba"):
        ours, theirs = (getattr(one, method)(rows, sensitive_features=sex) for one in (loaded, m))
        np.testing.assert_array_equal(ours, theirs, strict=True)
    assert (loaded.gap_, loaded.ratio_, loaded.strength_) == (m.gap_, m.ratio_, m.strength_)
    assert loaded.features_read_ == m.features_read_
    return loaded


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"bound": 1},
        {"inputs": ["score", "group"], "min_ratio": 0.9, "threshold": 0.3, "positive_label": 0},
        {"constraints": "equalized_odds", "output": "probability", "bound": 0.03},
        {"solver": "quantile", "keep_rate": True},
        {"solver": "adversarial", "strength": 0.5},
        {"solver": "reductions", "strength": 1, "bound": 0.1, "inputs": ["score", "group"]},
        {"estimator": LinearSVC()},
        {"estimator": MODEL.predict},
    ],
    ids=str,
)
def test_every_solver_comes_back_with_its_options(options, path):
    m = repair(**options)
    loaded = round_trip(m, path)
    assert loaded.get_params(deep=False) == m.get_params(deep=False) | {"estimator": m.estimator_}
    loaded.save(path.with_name("again.json"))
    assert path.with_name("again.json").read_bytes() == path.read_bytes()


def test_options_of_numpys_types_are_saved(path):
    m = repair(bound=np.float32(0.0625), inputs={"features"}, positive_label=np.int64(1))
    assert round_trip(m, path).inputs == ["features"]


@pytest.mark.parametrize(
    "convert",
    [np.asarray, np.float32, lambda X: X.to_numpy(object), lambda X: pd.DataFrame(X.values)],
)
def test_unnamed_columns(convert, path):
    round_trip(repair(chance, convert(X)), path, convert(X))


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas])
def test_a_pipeline_over_a_raw_frame(convert, path):
    rows = convert(raw(X))
    round_trip(repair(raw_pipeline().fit(convert(raw(X_OLD)), Y_OLD), rows), path, rows)


STEPS = pd.Series(np.arange(len(X)))
DAYS = pd.Timestamp("2020-01-01") + pd.to_timedelta(STEPS, "D")
COLUMNS = {
    "text": (STEPS % 3).astype(str),
    "object": (STEPS % 3).astype(str).astype(object),
    "ordered": pd.Categorical.from_codes(STEPS % 3, ["low", "mid", "high"], ordered=True),
    "bands": pd.cut(STEPS, [-np.inf, 500, np.inf]),
    "whole bands": pd.cut(STEPS, [-1, 500, 2_000]),
    "small": (STEPS % 100).astype("uint8"),
    "nullable": STEPS.astype("Int32").mask(STEPS % 9 == 0),
    "infinite": (STEPS % 3).replace(2, np.inf),
    "empty": STEPS * np.nan,
    "flag": STEPS % 3 == 0,
    "time": DAYS.astype("datetime64[s]"),
    "zoned": DAYS.dt.tz_localize("Asia/Tokyo"),
    "month": DAYS.dt.to_period("M"),
    "date": DAYS.dt.date,
    "duration": DAYS - DAYS[0],
    "decimal": (STEPS % 3).map(Decimal),
}
PANDAS_ONLY = ("bands", "whole bands", "month")


@pytest.mark.parametrize("library", ["pandas", "polars", "pyarrow"])
def test_made_up_rows_have_the_kinds_of_the_real_ones(library, path):
    frame = X.assign(**COLUMNS)
    if library != "pandas":
        frame = pa.Table.from_pandas(frame.drop(columns=list(PANDAS_ONLY)), preserve_index=False)
    if library == "polars":
        frame = pl.from_arrow(frame).cast({"ordered": pl.Enum(["low", "mid", "high"])})

    def as_pandas(rows):
        return rows if library == "pandas" else rows.to_pandas()

    real = as_pandas(frame)

    def strict(given):
        rows = as_pandas(given)
        assert type(given) is type(frame)
        for name in rows.columns.difference([*NUMBERS, "nullable", "empty"]):
            assert type(rows[name].iloc[0]) is type(real[name].iloc[0]), name
        for name in rows.columns.intersection(["text", "ordered", "decimal", *PANDAS_ONLY]):
            assert set(rows[name]) <= set(real[name]), name
        assert str(rows["zoned"].dt.tz) == "Asia/Tokyo"
        assert library == "pyarrow" or list(rows["ordered"].cat.categories) == [
            "low",
            "mid",
            "high",
        ]
        return chance(rows[NUMBERS]) * np.where(rows["date"].astype(str) > "2021", 1, 0.9)

    round_trip(repair(strict, frame), path, frame)


def test_xgboost_on_categories(path):
    xgboost = pytest.importorskip("xgboost")
    old, rows = (raw(part)[[*NUMBERS, "housing"]] for part in (X_OLD, X))
    model = xgboost.XGBClassifier(n_estimators=10, enable_categorical=True, n_jobs=1)
    round_trip(repair(model.fit(old, Y_OLD), rows), path, rows)


@pytest.mark.parametrize("classes", [("no", "yes"), (False, True), (1.0, 2.0), ("a", "b", "c")])
def test_labels_keep_their_type(classes, path):
    def labels(rows, granted):
        return np.take(classes, granted * (1 + (len(classes) > 2) * (rows["income"] > 0)))

    model = LogisticRegression().fit(X_OLD, labels(X_OLD, Y_OLD))
    round_trip(repair(model, X, labels(X, y), bound=0.05, positive_label=classes[1]), path)


@pytest.mark.parametrize(
    "moment", [DemographicParity(), EqualizedOdds(ratio_bound=0.8, ratio_bound_slack=0.02)]
)
def test_a_moment_comes_back(moment, path):
    back = round_trip(repair(constraints=moment), path).constraints
    assert (type(back), back.eps, back.ratio) == (type(moment), moment.eps, moment.ratio)


class AmongTheDenied(fse.Game):
    def strata(self, labels):
        yield fse.Stratum("denied", reads=1, rows=labels.y == 0)


class Namesake(AmongTheDenied):
    name = "demographic_parity"


@pytest.mark.parametrize("game", [AmongTheDenied(), Namesake()], ids=type)
def test_a_users_game_is_needed_to_explain_but_not_to_predict(game, path):
    m, few = repair(constraints=game, bound=0.03), {"sensitive_features": sex[:50]}
    with pytest.raises(ValueError, match="Pass it to load as constraints"):
        round_trip(m, path).explain(X[:50], y[:50], **few)
    found = round_trip(m, path, constraints=game).explain(X[:50], y[:50], background=X[:2], **few)
    assert found.corrected.contrasts == ["Female - Male among denied"]


def test_another_game_is_refused(path):
    repair().save(path)
    with pytest.raises(ValueError, match=r"'AmongTheDenied', but .* 'demographic_parity'"):
        load(path, estimator=MODEL, constraints=AmongTheDenied())


def test_a_users_perturbation_must_be_the_same_architecture(path):
    nn = pytest.importorskip("torch").nn

    def network(width=4, activation=nn.Tanh):
        return nn.Sequential(nn.Linear(5, width), activation(), nn.Linear(width, 1))

    m = repair(solver="adversarial", strength=0.5, perturbation=network())
    round_trip(m, path, perturbation=network())
    for other in (None, network(width=3), network(activation=nn.ReLU)):
        with pytest.raises(ValueError, match=r"your Sequential.*same architecture"):
            load(path, estimator=MODEL, perturbation=other)
    repair().save(path)
    with pytest.raises(ValueError, match="Leave perturbation out"):
        load(path, estimator=MODEL, perturbation=network())


FOREST = RandomForestClassifier(20, max_depth=4, random_state=0)
BOOSTED = GradientBoostingClassifier(n_estimators=40, max_depth=2, random_state=0)


@pytest.mark.parametrize(
    ("model", "changes", "rows", "labels"),
    [
        (FOREST, {"random_state": 1}, X_OLD, Y_OLD),
        (FOREST, {"n_estimators": 21}, X_OLD, Y_OLD),
        (BOOSTED, {"n_estimators": 41}, X_OLD, Y_OLD),
        (MODEL, {}, X_OLD[NUMBERS[:3]], Y_OLD),
        (MODEL, {}, X_OLD.rename(columns={"income": "pay"}), Y_OLD),
        (MODEL, {}, X_OLD[:-5], Y_OLD[:-5]),
        (MODEL, {}, X_OLD, Y_OLD + 1),
    ],
    ids=["seed", "tree", "round", "fewer columns", "other columns", "other rows", "other classes"],
)
def test_another_base_model_is_refused(model, changes, rows, labels, path):
    repair(clone(model).fit(X_OLD, Y_OLD)).save(path)
    load(path, estimator=clone(model).fit(X_OLD, Y_OLD))
    with pytest.raises(ValueError, match="not the model that this repair was fitted to"):
        load(path, estimator=clone(model).set_params(**changes).fit(rows, labels))


@pytest.mark.parametrize(
    "region",
    [
        lambda rows: rows["income"] > X["income"].quantile(0.996),
        lambda rows: rows["town"] == "Rye",
        lambda rows: (rows[NUMBERS[::2]] < X[NUMBERS[::2]].quantile(0.02)).all(axis=1),
    ],
    ids=["a tail", "a rare category", "a corner"],
)
def test_a_base_model_that_differs_on_few_rows_is_refused(region, path):
    rows = X.assign(town=np.where(STEPS < 5, "Rye", "Leeds"))
    assert region(rows).mean() < 0.005
    repair(chance_of_numbers, rows).save(path)
    load(path, estimator=chance_of_numbers)
    with pytest.raises(ValueError, match="its scores differ"):
        load(path, estimator=lambda r: np.where(region(r), 0.5, chance_of_numbers(r)))


def test_a_served_model_is_asked_for_few_made_up_rows(path):
    served = fse.RemoteModel(chance)
    m = repair(served)
    before = served.n_sent
    m.save(path)
    assert served.n_sent - before == 512


def chance_of_numbers(rows):
    return chance(rows[NUMBERS])


def test_a_base_model_refitted_before_saving_is_noticed(path):
    model = clone(MODEL).fit(X_OLD, Y_OLD)
    m = repair(model)
    model.fit(X, y)
    with pytest.raises(ValueError, match="has changed since the repair was fitted"):
        m.save(path)


def test_both_models_must_be_fitted(path):
    with pytest.raises(NotFittedError):
        PerturbationMitigator(MODEL).save(path)
    repair(LogisticRegression()).save(path)
    with pytest.raises(ValueError, match=r"is not fitted.*estimator_"):
        load(path, estimator=LogisticRegression())


def leaves(node):
    children = node.values() if isinstance(node, dict) else node
    return [node] if not isinstance(node, dict | list) else [v for c in children for v in leaves(c)]


@pytest.mark.parametrize("options", [{}, {"solver": "quantile"}], ids=str)
def test_the_file_holds_nobodys_values(options, path):
    random, names = np.random.default_rng(0), "person " + STEPS.astype(str)
    private = pd.DataFrame(
        {
            "name": names,
            "listed": names.astype("category"),
            "ranked": pd.Categorical(names, ordered=True),
            "note": names.where(STEPS < 10),
            "account": random.integers(10**11, 10**12, len(X)),
            "balance": random.normal(size=len(X)),
            "award": (STEPS + 0.123456).where(STEPS == 7),
        }
    )
    rows = X.join(private).assign(town=names.where(STEPS < 3, "Leeds"))
    repair(chance_of_numbers, rows, **options).save(path)
    stored = set(leaves(json.loads(path.read_text())))
    assert "Leeds" in stored
    assert not stored & set(private.stack().dropna())


def edited(change):
    def edit(text):
        envelope = json.loads(text)
        change(envelope)
        return json.dumps(envelope)

    return edit


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text[:-200], "is damaged"),
        (lambda text: "", "is damaged"),
        (lambda text: text.replace('"scale":1.0', '"scale":1.1'), "checksum differs"),
        (edited(lambda file: file["content"].pop("fingerprint")), "checksum differs"),
        (edited(lambda file: file.update(content=[])), "checksum differs"),
        (edited(lambda file: file.update(version=2)), "version 2.*Upgrade"),
        (edited(lambda file: file.update(format="other")), "expected fairness-shap-ext/mitigator"),
    ],
)
def test_damaged_and_newer_files_are_refused(damage, message, path):
    repair().save(path)
    path.write_text(damage(path.read_text()))
    with pytest.raises(ValueError, match=message):
        load(path, estimator=MODEL)


def test_a_formatter_may_rewrite_the_file(path):
    m = repair()
    m.save(path)
    path.write_text(json.dumps(json.loads(path.read_text()), indent=2, sort_keys=True))
    np.testing.assert_array_equal(load(path, estimator=MODEL).predict(X), m.predict(X))
