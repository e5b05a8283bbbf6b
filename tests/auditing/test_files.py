"""The three files: what they hold, and what they never replace."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

import fairness_shap_ext as fse
from fairness_shap_ext.auditing import require_writable

NAMES = ["explanations.csv", "report.html", "report.json"]
SAMPLE = Path(__file__).with_name("report_v1.json")


@pytest.fixture(scope="module")
def brief(loans):
    return loans.measure()


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


def test_a_loaded_audit_writes_the_same_files(full, tmp_path):
    assert full.save(tmp_path / "new" / "first") == tmp_path / "new" / "first" / "report.html"
    loaded = fse.Audit.load(tmp_path / "new" / "first" / "report.json")
    loaded.save(tmp_path / "second")
    assert sorted(contents(tmp_path / "second")) == NAMES
    assert contents(tmp_path / "second") == contents(tmp_path / "new" / "first")
    table = pd.read_csv(tmp_path / "second" / "explanations.csv")
    assert list(table) == ["game", "output", "contrast", "feature", "value", "std_error"]
    totals = table.groupby(["game", "output"])["value"].sum()
    assert len(totals) == 3
    assert totals["demographic_parity", "decision"] == pytest.approx(-full.largest_gap)


def test_a_file_of_the_first_format_loads():
    found = fse.Audit.load(SAMPLE)
    assert json.loads(SAMPLE.read_bytes())["version"] == 1
    assert found.largest_gap == pytest.approx(-found.drivers.decisions.total[0])
    assert found.refit.feature == "part_time_years"
    assert found.alternatives.chosen.bound == 0.02


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text.replace('"version":1', '"version":2'), "Upgrade"),
        (lambda text: text[:900], "is damaged"),
        (lambda text: text.replace('"small":false', '"small":"no"'), "is damaged"),
        (lambda text: text.replace('"contrast":0', '"contrast":7'), "is damaged"),
        (lambda text: text.replace('"higher":"Male"', '"higher":"Mole"'), "is damaged"),
        (lambda text: text.replace("ext/audit", "ext/repair"), "expected fairness-shap-ext/audit"),
    ],
)
def test_a_newer_or_damaged_file_is_refused(tmp_path, damage, message):
    (tmp_path / "report.json").write_text(damage(SAMPLE.read_text("utf-8")), "utf-8")
    with pytest.raises(ValueError, match=message):
        fse.Audit.load(tmp_path)


def test_a_different_audit_is_kept_and_the_same_one_is_not_copied(brief, loans, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    brief.save(tmp_path).chmod(0o600)
    first = contents(tmp_path)
    brief.save(tmp_path)
    assert not (tmp_path / "earlier").exists()
    loans.measure(threshold=0.7).save(tmp_path)
    assert contents(tmp_path / "earlier" / "1") | {"notes.txt": b"mine"} == first
    modes = {(tmp_path / name).stat().st_mode for name in ("report.html", "earlier/1/report.html")}
    assert len(modes) == 1
    brief.save(tmp_path)
    assert "0.7" in fse.Audit.load(tmp_path / "earlier" / "2").scope.decision_rule
    assert contents(tmp_path) == first


def test_a_failed_save_leaves_the_folder_as_it_was(brief, loans, tmp_path, monkeypatch):
    brief.save(tmp_path)
    before = contents(tmp_path)

    def full_disk(*_):
        raise OSError("No space left")

    monkeypatch.setattr(Path, "write_bytes", full_disk)
    with pytest.raises(OSError, match="No space left"):
        loans.measure(threshold=0.7).save(tmp_path)
    assert (contents(tmp_path), len(list(tmp_path.iterdir()))) == (before, 3)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("beside_an_audit", [False, True])
def test_anyone_elses_file_or_an_edited_one_is_kept(brief, tmp_path, name, beside_an_audit):
    if beside_an_audit:
        brief.save(tmp_path)
    with (tmp_path / name).open("a") as file:
        file.write("my remarks")
    before = contents(tmp_path)
    for attempt in (require_writable, brief.save):
        with pytest.raises(FileExistsError, match=name):
            attempt(tmp_path)
    assert contents(tmp_path) == before


def test_checking_a_folder_creates_nothing(tmp_path):
    require_writable(tmp_path / "a" / "b")
    assert list(tmp_path.iterdir()) == []
    (tmp_path / "a").touch()
    with pytest.raises(NotADirectoryError, match="is a file"):
        require_writable(tmp_path / "a" / "b")


def test_a_group_of_a_few_people_shows_only_its_size(loans, tmp_path):
    groups = loans.X["sex"].astype(str).mask(loans.X.index < 2, "Other")
    found = loans.audit(sensitive_features=groups, alternatives=True)
    page = found.save(tmp_path).read_text("utf-8")
    assert "withheld: fewer than 5 rows" in page

    def about_them(node):
        if isinstance(node, dict) and "Other" in (node.get("name"), node.get("group")):
            yield {key for key, value in node.items() if value is not None}
        elif isinstance(node, dict | list):
            for child in node.values() if isinstance(node, dict) else node:
                yield from about_them(child)

    fields = set().union(*about_them(json.loads((tmp_path / "report.json").read_bytes())))
    assert fields == {"name", "group", "title", "stratum", "count", "size", "share", "small"}
    table = pd.read_csv(tmp_path / "explanations.csv")
    assert list(table["value"].isna()) == list(table["contrast"].str.contains("Other"))
    assert np.isnan(found.drivers.decisions.interval[1]).all()
    assert (
        loans.measure(sensitive_features=groups, min_count=1).to_frame()["selected"].notna().all()
    )


def test_a_rate_among_a_few_of_a_group_is_withheld(loans):
    rows = (loans.X["region"] != "Z") | (loans.y == 0)
    rows[rows.idxmin()] = True
    given = {"X": loans.X[rows], "y": loans.y[rows], "sensitive_features": "region"}
    found = loans.audit(**given, game="equal_opportunity")
    errors = found.disparities[0].groups[-1].errors
    assert (errors.true_positive_rate, found.game_rates[-1].rate) == (None, None)
    assert errors.false_positive_rate is not None
    assert list(np.isnan(found.drivers.decisions.total)) == [False, False, False, True]


HASHES = """
import numpy as np, pandas as pd, fairness_shap_ext as fse
from sklearn.tree import DecisionTreeClassifier
X = pd.DataFrame({"x": np.arange(40) % 7, "g": [*"ab"] * 20})
tree = DecisionTreeClassifier(max_depth=2, random_state=0).fit(X[["x"]], X["x"] % 3 == 0)
found = [
    fse.audit(model, X, sensitive_features="g", tolerance=0.1).provenance
    for model in (tree, lambda rows: rows["x"] / 7)
]
print(found)
"""


def test_hashes_are_the_same_in_another_process():
    exec(HASHES, names := {})
    assert [p.model_hash_of for p in names["found"]] == ["its trees", "its answers on these rows"]
    environment = os.environ | {"PYTHONHASHSEED": "1"}
    other = subprocess.run(
        [sys.executable, "-c", HASHES], env=environment, capture_output=True, text=True, check=True
    )
    for found in names["found"]:
        assert f"model={found.model!r}, model_hash={found.model_hash!r}" in other.stdout
        assert found.data_hash in other.stdout


def test_hashes_tell_models_and_data_apart(loans):
    X = (loans.inputs - loans.inputs.mean()) / loans.inputs.std()
    model, other = (LogisticRegression(C=c).fit(X, loans.y) for c in (1, 0.999))
    changed = X.copy()
    changed.iloc[7, 1] += 1e-9
    base, new_model, new_cell, new_label = (
        loans.audit(model=m, X=rows, y=y, sensitive_features=loans.X["sex"]).provenance
        for m, rows, y in (
            (model, X, None),
            (other, X, None),
            (model, changed, None),
            (model, X, loans.y),
        )
    )
    assert new_model.model_hash != base.model_hash == new_cell.model_hash
    assert new_model.data_hash == base.data_hash
    assert len({base.data_hash, new_cell.data_hash, new_label.data_hash}) == 3
