"""Each kind of model file gives the gap that its own framework gives on the original frame."""

import pickle
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
import skops.io
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import fairness_shap_ext as fse

EXPLAIN = "explain --data loans.csv --sensitive sex --tolerance 0.05 --out e.json --model"
FEATURES = ["income", "part_time_years", "housing", "purpose"]
NUMBERS = FEATURES[:2]


@pytest.fixture
def assert_gap(run, loans):
    """The file has its columns in another order, and lacks the rows of one category."""
    rows = (loans["housing"] != "mortgage").to_numpy()
    loans[rows].iloc[:, ::-1].to_csv("loans.csv", index=False)

    def assert_gap(flags, scores):
        done = run(f"{EXPLAIN} {flags}")
        assert done.code == 0, done.err
        means = pd.Series(np.ravel(scores))[rows].groupby(loans["sex"]).mean()
        total = fse.FairnessExplanation.load("e.json").total
        assert total == pytest.approx([means["Female"] - means["Male"]], abs=1e-6)
        Path("e.json").unlink()

    return assert_gap


@pytest.mark.parametrize("name", ["m.json", "m.ubj"])
def test_xgboost_gets_its_categories_and_stops_at_its_best_round(assert_gap, loans, name):
    xgboost = pytest.importorskip("xgboost")
    X, y = loans[FEATURES], loans["approved"]
    model = xgboost.XGBClassifier(enable_categorical=True, early_stopping_rounds=5, n_jobs=1)
    model.fit(X[:1000], y[:1000], eval_set=[(X[1000:], y[1000:])], verbose=False).save_model(name)
    assert_gap(name, model.predict_proba(X)[:, 1])
    model.get_booster().save_model(f"booster-{name}")
    assert_gap(f"booster-{name}", model.get_booster().inplace_predict(X))


@pytest.mark.parametrize("ordered", [False, True])
def test_lightgbm_gets_its_categories(assert_gap, run, loans, ordered):
    lightgbm = pytest.importorskip("lightgbm")
    X = loans[FEATURES].rename(columns={"part_time_years": "part time years"})
    if ordered:
        X = X.drop(columns="purpose").assign(housing=X["housing"].cat.as_ordered())
    model = lightgbm.LGBMClassifier(n_estimators=10, verbose=-1, n_jobs=1)
    model.fit(X, loans["approved"]).booster_.save_model("m.txt")
    assert_gap("m.txt", model.predict_proba(X)[:, 1])
    Path("cut.txt").write_bytes(Path("m.txt").read_bytes()[:3000])
    assert run(f"{EXPLAIN} cut.txt").refused("cut short")


def test_a_repair_of_a_booster_gives_new_rows_the_librarys_decisions(run, loans):
    lightgbm = pytest.importorskip("lightgbm")
    X, y = loans[FEATURES], loans["approved"]
    model = lightgbm.LGBMClassifier(n_estimators=10, verbose=-1, n_jobs=1).fit(X, y)
    model.booster_.save_model("m.txt")
    loans.to_csv("loans.csv")
    new = X[X["purpose"] == "90210"]  # which alone would pass for a number
    new.to_excel("new.xlsx")
    fit = "--data loans.csv --target approved --sensitive sex --out repair.json"
    assert run(f"mitigate --model m.txt {fit}").code == 0
    assert run("predict --model m.txt --repair repair.json --data new.xlsx --out d.csv").code == 0
    repair = fse.PerturbationMitigator(model).fit(X, y, sensitive_features=loans["sex"])
    written = pd.read_csv("d.csv")
    assert written["repaired_decision"].tolist() == repair.predict(new).tolist()
    np.testing.assert_allclose(written["repaired_score_1"], repair.predict_proba(new)[:, 1])


@pytest.mark.parametrize("names", [[30, 10, 20, 5], ["café", "Zürich", "école", "car"]])
def test_xgboost_categories_may_be_numbers_or_accented(run, loans, names):
    xgboost = pytest.importorskip("xgboost")
    loans["purpose"] = pd.Categorical(np.take(names, loans["purpose"].cat.codes))
    loans.to_csv("loans.csv")
    model = xgboost.XGBClassifier(n_estimators=5, enable_categorical=True, n_jobs=1)
    model.fit(loans[FEATURES], loans["approved"]).save_model("m.ubj")
    done = run(f"{EXPLAIN} m.ubj")
    assert done.code == 0, done.err
    means = pd.Series(model.predict_proba(loans[FEATURES])[:, 1]).groupby(loans["sex"]).mean()
    total = fse.FairnessExplanation.load("e.json").total
    assert total == pytest.approx([means["Female"] - means["Male"]], abs=1e-6)


def test_catboost_gets_its_codes_as_text(assert_gap, run, loans):
    catboost = pytest.importorskip("catboost")
    X = loans[FEATURES].astype({"housing": str, "purpose": str})
    model = catboost.CatBoostClassifier(5, verbose=0, allow_writing_files=False, thread_count=1)
    model.fit(X, loans["approved"], cat_features=FEATURES[2:]).save_model("m.cbm")
    assert_gap("m.cbm", model.predict_proba(X)[:, 1])
    Path("loans.csv").write_text(Path("loans.csv").read_text().replace(",own,", ",,"))
    assert run(f"{EXPLAIN} m.cbm").refused("column 'housing'", "is empty", "--text")
    assert_gap("m.cbm --text housing", model.predict_proba(X.replace("own", ""))[:, 1])


def test_a_pipeline_gets_the_values_that_its_encoder_knows(assert_gap, loans):
    encoder = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), FEATURES[2:]), (StandardScaler(), slice(0, 2))
    )
    model = make_pipeline(encoder, LogisticRegression()).fit(loans[FEATURES], loans["approved"])
    skops.io.dump(model, "m.skops")
    trusted = " ".join(skops.io.get_untrusted_types(file="m.skops"))
    flags = f"m.skops --trust-type {trusted}" if trusted else "m.skops"
    assert_gap(flags, model.predict_proba(loans[FEATURES])[:, 1])


class Homemade(LogisticRegression):
    pass


def test_skops_refuses_a_type_until_it_is_named(assert_gap, run, loans):
    model = Homemade().fit(loans[NUMBERS[1:]], loans["approved"])
    skops.io.dump(model, "m.skops")
    name = f"{__name__}.Homemade"
    assert run(f"{EXPLAIN} m.skops --allow-code").refused(f"--trust-type {name}")
    assert_gap(f"m.skops --trust-type {name}", model.predict_proba(loans[NUMBERS[1:]])[:, 1])


class LeavesAMark:
    def __reduce__(self):
        return Path.touch, (Path("mark"),)


@pytest.mark.usefixtures("assert_gap")
@pytest.mark.parametrize("name", ["m.pkl", "m.joblib", "m.pt2"])
def test_no_code_runs_without_the_flag(run, name):
    Path(name).write_bytes(pickle.dumps(LeavesAMark()))
    assert run(f"{EXPLAIN} {name}").refused("runs whatever code", "--allow-code")
    assert not Path("mark").exists()


def test_a_pickle_loads_with_the_flag(assert_gap, loans):
    model = HistGradientBoostingClassifier(max_iter=5).fit(loans[FEATURES], loans["approved"])
    joblib.dump(model, "m.joblib")
    assert_gap("m.joblib --allow-code", model.predict_proba(loans[FEATURES])[:, 1])


def test_a_model_without_names_reads_the_listed_columns_or_all_others(assert_gap, run, loans):
    X = loans[NUMBERS].to_numpy()
    model = make_pipeline(StandardScaler(), LogisticRegression()).fit(X, loans["approved"])
    joblib.dump(model, "m.pkl")
    assert run(f"{EXPLAIN} m.pkl --allow-code").refused("reads 2 distinct columns", "--features")
    scores = model.predict_proba(X)[:, 1]
    assert_gap("m.pkl --allow-code --features income part_time_years", scores)
    kept = loans[loans["housing"] != "mortgage"]
    kept[["income", "sex", "part_time_years", "approved"]].to_csv("loans.csv")  # with its index
    assert_gap("m.pkl --allow-code --target approved", scores)


def test_exported_torch_needs_its_output_named_and_any_number_of_rows(assert_gap, run, loans):
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    network = torch.nn.Sequential(torch.nn.Linear(1, 1), torch.nn.Dropout())
    X = torch.tensor(loans[["part_time_years"]].to_numpy(), dtype=torch.float32)
    flags = "m.pt2 --allow-code --features part_time_years"

    def export(shapes=({0: torch.export.Dim.DYNAMIC},)):
        torch.export.save(torch.export.export(network, (X[:4],), dynamic_shapes=shapes), "m.pt2")

    export()
    assert run(f"{EXPLAIN} {flags}").refused("training mode")
    network.eval()
    export(None)
    assert run(f"{EXPLAIN} {flags}").refused("exactly 4 rows", "dynamic_shapes")
    export()
    assert run(f"{EXPLAIN} {flags}").refused("--returns logits")
    assert_gap(f"{flags} --returns logits", network(X).sigmoid().detach().numpy())


@pytest.mark.filterwarnings("ignore:__array__ implementation:DeprecationWarning")
def test_keras_loads_in_safe_mode(assert_gap, run, loans):
    keras = pytest.importorskip("keras")
    layers = [keras.Input((1,)), keras.layers.Dense(1, "sigmoid", kernel_initializer="ones")]
    (model := keras.Sequential(layers)).save("m.keras")
    scores = model.predict_on_batch(loans[["part_time_years"]].to_numpy())
    assert_gap("m.keras --features part_time_years", scores)
    keras.Sequential([*layers, keras.layers.Lambda(lambda x: x)]).save("code.keras")
    assert run(f"{EXPLAIN} code.keras").refused("Python function", "--allow-code")


@pytest.mark.usefixtures("assert_gap")
@pytest.mark.parametrize(
    ("name", "cause"),
    [("m.json", "not loaded"), ("m.skops", "not loaded"), ("m.h5", "no known kind")],
)
def test_a_file_that_holds_no_model_is_refused(run, name, cause):
    Path(name).write_text('{"format": "other"}')
    assert run(f"{EXPLAIN} {name}").refused(name, cause)
