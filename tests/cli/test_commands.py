"""The commands give what the library gives, and fail in one line with their own exit codes."""

import csv
import hashlib
import re
import shlex
import signal
import subprocess
import sys
import threading
import zipfile
from pathlib import Path

import duckdb
import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

import fairness_shap_ext as fse
from fairness_shap_ext.cli import commands, files
from fairness_shap_ext.cli.errors import in_flags
from fairness_shap_ext.cli.parser import build_parser

MODEL = "--model m.pkl --allow-code --data loans.csv"
EXPLAIN = f"explain {MODEL} --tolerance 0.05"
SCORES = "audit --scores score --data loans.csv --sensitive sex --out report"


@pytest.fixture
def data(run, loans):
    """The files loans.csv and m.pkl, and their content."""
    loans = loans.assign(income=loans["income"] / 50_000)
    X = loans[["income", "part_time_years"]]
    model = LogisticRegression().fit(X, loans["approved"])
    loans = loans.assign(score=model.predict_proba(X)[:, 1])
    loans.to_csv("loans.csv", index=False)
    joblib.dump(model, "m.pkl")
    return model, X, loans


def gap_of(decisions, groups):
    return np.ptp(pd.Series(np.asarray(decisions, float)).groupby(groups).mean())


def test_explain_writes_the_librarys_values(run, data):
    model, X, loans = data
    flags = "--sensitive SEX --target approved --game equalised-odds --threshold 0.4 --seed 3"
    done = run(f"{EXPLAIN} {flags} --out e.csv --plot e.png")
    options = {"game": "equalized_odds", "threshold": 0.4, "tolerance": 0.05, "random_state": 3}
    e = fse.explain(model, X, loans["approved"], sensitive_features=loans["sex"], **options)
    assert done.code == 0, done.err
    np.testing.assert_allclose(pd.read_csv("e.csv")["value"], e.values.ravel(), atol=1e-12)
    assert "part_time_years" in done.out
    assert Path("e.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("values", "typed"),
    [((0, 1), "0.0"), ((False, True), "FALSE"), ((0.5, 2.0), ".5"), (("a", "b"), "A")],
)
def test_typed_values_match_labels_of_any_type(run, data, values, typed):
    _, X, loans = data
    y = pd.Series(np.take(values, loans["approved"]))
    y = y if values[0] != 0.5 else y.astype(str)  # scikit-learn takes no fractions as classes
    groups = np.take(values, loans["sex"].cat.codes)
    joblib.dump(model := LogisticRegression().fit(X, y), "m.pkl")
    X.assign(y=y, group=groups).to_csv("loans.csv", index=False)
    flags = f"--target y --sensitive group --positive-label {typed} --reference {typed}"
    done = run(f"{EXPLAIN} {flags} --out e.json")
    assert done.code == 0, done.err
    first = pd.Series(model.predict_proba(X)[:, 0]).groupby(groups).mean()
    total = fse.FairnessExplanation.load("e.json").total
    assert total == pytest.approx([first[values[1]] - first[values[0]]])


def test_intersections_take_a_reference_value_for_each_column(run, data):
    done = run(f"{EXPLAIN} --sensitive sex housing --reference male own --out e.json")
    assert done.code == 0, done.err
    contrasts = fse.FairnessExplanation.load("e.json").contrasts
    assert [bool(re.search(r" - .*Male.*own", name)) for name in contrasts] == [True] * 5


def test_group_probabilities_weight_the_rows(run, data):
    _, _, loans = data
    shares = np.where(loans["sex"] == "Female", 0.75, 0.25)
    loans.assign(p=shares, q=1 - shares).to_csv("loans.csv", index=False)
    done = run(f"{EXPLAIN} --group-probabilities p q --reference Q --out e.json")
    assert done.code == 0, done.err
    p, q = (np.average(loans["score"], weights=w) for w in (shares, 1 - shares))
    assert fse.FairnessExplanation.load("e.json").total == pytest.approx([p - q])


def test_group_probabilities_serve_an_audit_a_repair_and_its_decisions(run, data):
    loans = data[2]
    shares = np.where(loans["sex"] == "Female", 0.9, 0.1)
    loans.assign(p=shares, q=1 - shares).to_csv("loans.csv", index=False)
    given = f"{MODEL} --group-probabilities p q"

    def gap(decisions):
        return np.ptp([np.average(decisions, weights=w) for w in (shares, 1 - shares)])

    assert run(f"audit {given} --target approved --out report").code == 0
    saved = fse.Audit.load("report")
    assert (saved.largest_gap, saved.skipped) == (pytest.approx(gap(loans["score"] > 0.5)), {})
    assert run(f"mitigate {given} --target approved --read-group --out repair.json").code == 0
    assert run(f"predict {given} --repair repair.json --out d.csv").code == 0
    assert gap(pd.read_csv("d.csv")["repaired_decision"]) <= 0.02 < saved.largest_gap


def test_classes_names_the_outputs_for_a_target_in_words(run, data):
    loans = data[2]
    loans.assign(approved=np.take(["no", "granted"], loans["approved"])).to_csv("loans.csv")
    line = f"{EXPLAIN} --sensitive sex --target approved --out e.json"
    assert run(line).refused("column 'approved'", "--classes")
    assert run(f"{line} --classes no granted").code == 0
    assert fse.FairnessExplanation.load("e.json").positive_label == "granted"


@pytest.mark.parametrize("group_flag", ["", "--read-group"])
def test_predict_applies_the_repair_that_mitigate_wrote(run, data, group_flag):
    loans = data[2]
    fit = f"mitigate {MODEL} --target approved --sensitive sex --bound 0.05 {group_flag}"
    fitted = run(f"{fit} --out repair.json")
    assert fitted.code == 0, fitted.err
    names = ["=1+1", "007", "NA", "a;@b", "-5", *map(str, range(len(loans) - 5))]
    loans.assign(**{"+id": names}).iloc[:, ::-1].to_csv("loans.csv", sep=";", decimal=",")
    line = f"predict {MODEL} --repair repair.json --keep +id --out decisions.csv"
    if group_flag:
        assert run(line).refused("--sensitive")
    assert run(f"{line} --sensitive sex" if group_flag else line).code == 0

    written = pd.read_csv("decisions.csv", dtype={"'+id": str}, keep_default_na=False)
    gap = gap_of(written["repaired_decision"], loans["sex"])
    assert gap <= 0.05 < gap_of(loans["score"] > 0.5, loans["sex"])
    assert f"{gap:.4f}" in fitted.out
    assert written["'+id"].tolist() == ["'=1+1", *names[1:]]
    assert '"a;@b"' in Path("decisions.csv").read_text()

    joblib.dump(LogisticRegression(C=0.001).fit(data[1], loans["approved"]), "m.pkl")
    assert run(line.replace("decisions", "other")).refused("--model is not the model")


def test_group_names_stay_text_in_a_spreadsheet(run, data):
    loans = data[2]
    loans.assign(sex=loans["sex"].cat.rename_categories(["=A1", "@B"])).to_csv("loans.csv")
    assert run(f"{EXPLAIN} --sensitive sex --out e.csv").code == 0
    with Path("e.csv").open(newline="") as file:
        assert {row["contrast"] for row in csv.DictReader(file)} == {"'=A1 - @B"}


def test_max_gap_sets_the_exit_code_and_the_report_is_still_written(run, data):
    loans = data[2]
    gap = gap_of(loans["score"] > 0.6, loans["sex"])
    failed = run(f"{SCORES} --threshold 0.6 --max-gap {gap - 1e-6}")
    assert (failed.code, "over --max-gap" in failed.err) == (3, True)
    assert fse.Audit.load("report").largest_gap == pytest.approx(gap)
    assert run(f"{SCORES} --threshold 0.6 --max-gap {gap + 1e-6}").code == 0


def test_scores_may_be_decisions_in_words(run, data):
    loans = data[2]
    loans.assign(score=np.where(loans["score"] > 0.5, "Hired", "Rejected")).to_csv("loans.csv")
    assert run(SCORES).refused("--positive-label")
    assert run(f"{SCORES} --positive-label hired").code == 0
    saved = fse.Audit.load("report")
    assert saved.scope.favourable == "Hired"
    assert saved.largest_gap == pytest.approx(gap_of(loans["score"] > 0.5, loans["sex"]))


def test_an_audit_of_a_model_writes_the_three_files(run, data):
    loans = data[2]
    done = run(f"audit {MODEL} --target approved --sensitive sex --out report")
    assert done.code == 0, done.err
    names = {path.name for path in Path("report").iterdir()}
    assert names == {"report.html", "report.json", "explanations.csv"}
    saved = fse.Audit.load("report")
    assert saved.largest_gap == pytest.approx(gap_of(loans["score"] > 0.5, loans["sex"]))
    assert saved.skipped == {}
    sums = {n: hashlib.sha256(Path(n).read_bytes()).hexdigest() for n in ("m.pkl", "loans.csv")}
    assert saved.provenance.files == sums
    assert run("", *shlex.split(saved.provenance.command)[1:], "--out", "again").code == 0
    assert Path("again/report.html").read_bytes() == Path("report/report.html").read_bytes()


def test_a_file_past_its_limit_is_refused_before_any_is_read(run, monkeypatch):
    monkeypatch.setitem(files.MAX_MEGABYTES, "workbook", 1)
    with zipfile.ZipFile("t.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("sheet.xml", " " * 3_000_000)
    Path("m.json").write_text("no model")
    Path("empty.csv").touch()
    line = "explain --model m.json --sensitive sex --data"
    assert run(f"{line} t.xlsx").refused("holds 3 MB; the limit for its kind is 1 MB")
    assert run(f"{line} empty.csv").refused("is empty")


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("audit --data loans.csv --sensitive sex --out report", ["--model --scores"]),
        (f"{SCORES} --max-gap 5%", ["--max-gap", "'5%'"]),
        (f"{SCORES} --max-gap nan", ["--max-gap"]),
        (f"{SCORES} --encoding rot13", ["--encoding"]),
        (f"{SCORES} --target outcome", ["--target", "'outcome'", "'approved'"]),
        (f"{SCORES} --reference Other", ["--reference 'Other'", "'Female'"]),
        (f"{SCORES} --weight housing", ["column 'housing'", "not a number"]),
        (f"{SCORES} --target purpose", ["--target column 'purpose' has no value"]),
        (SCORES.replace("loans.csv", "absent.csv"), ["--data absent.csv does not exist"]),
        (SCORES.replace("report", "loans.csv"), ["loans.csv", "folder"]),
        (f"{EXPLAIN} --sensitive sex --out loans.csv", ["--out loans.csv exists"]),
        (f"{EXPLAIN} --sensitive sex --out absent/e.csv", ["folder of --out"]),
        (f"{EXPLAIN} --sensitive income --out e.csv", ["--sensitive is continuous"]),
        (f"{EXPLAIN} --sensitive sex --game equalized_odds", ["--target"]),
        (f"{EXPLAIN} --sensitive sex --features part_time_years income", ["--features puts"]),
        (f"predict {MODEL} --repair loans.csv --out new.csv", ["loans.csv is damaged"]),
    ],
)
def test_bad_input_gives_one_line_and_changes_no_file(run, data, line, words):
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert run(line).refused(*words)
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_messages_are_reworded_outside_the_users_text():
    message = "sensitive_features has 'X' and 'y', so y's min_ratio=0.8 fails with output='margin'."
    assert in_flags(message) == (
        "--sensitive has 'X' and 'y', so --target's --min-ratio 0.8 fails with --output 'margin'."
    )


def test_ctrl_c_while_writing_leaves_nothing(run, data, monkeypatch):
    monkeypatch.setattr(commands, "_draw", lambda *_: signal.raise_signal(signal.SIGINT))
    done = run(f"{EXPLAIN} --sensitive sex --out e.csv --plot e.png")
    assert (done.code, done.err) == (130, "fairness-shap: interrupted.\n")
    assert {path.name for path in Path().iterdir()} == {"loans.csv", "m.pkl"}


def test_ctrl_c_inside_duckdb_is_an_interruption_too(run, monkeypatch):
    def long_query(_options):
        database = duckdb.connect(config={"threads": 1})  # with more it may finish the query first
        threading.Timer(0.2, signal.raise_signal, [signal.SIGINT]).start()
        database.sql("SELECT sum(hash(range)) FROM range(2_000_000_000)").fetchall()

    monkeypatch.setattr(commands, "demo", long_query)
    assert run("demo").code == 130


def test_help_imports_no_library():
    command = [sys.executable, "-X", "importtime", "-m", "fairness_shap_ext", "audit", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "examples:" in done.stdout
    assert re.findall(r"\| +(numpy|pandas|duckdb)$", done.stderr, re.MULTILINE) == []


@pytest.mark.parametrize("command", ["audit", "explain", "mitigate", "predict", "demo"])
def test_the_examples_in_help_are_valid(run, command):
    examples = re.findall(r"^  fairness-shap (.*)", run(f"{command} --help").out, re.MULTILINE)
    assert {build_parser().parse_args(shlex.split(line)).command for line in examples} == {command}


def test_the_manuals_examples_run(run):
    pytest.importorskip("xgboost")
    page = (Path(__file__).parents[2] / "docs" / "command-line.md").read_text("utf-8")
    exec(re.search(r"^```python\n(.*?)^```", page, re.M | re.S)[1], {})
    script = "".join(re.findall(r"^```sh\n(.*?)^```", page, re.M | re.S)).replace("\\\n", "")
    for line in script.splitlines():
        program, *words = shlex.split(line)
        done = run("", *words)
        assert (program, done.code) == ("fairness-shap", 3 if "--max-gap" in words else 0), done.err
    assert len(pd.read_csv("decisions.csv")) == 2_000
    assert "do not hold the settings of training" in fse.Audit.load("report").notes[0]
