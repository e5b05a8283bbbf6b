"""The reproduction of the papers: its quick mode, its resuming, and its arithmetic."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from fairlearn.metrics import demographic_parity_difference, equalized_odds_difference

from benchmarks.reproduce import __main__ as command
from benchmarks.reproduce import paper
from benchmarks.reproduce.explanations import suppress
from benchmarks.reproduce.plan import QUICK
from benchmarks.reproduce.runs import Job, Runs
from benchmarks.reproduce.splits import ODDS, PARITY, SYNTHETIC, baseline, split
from benchmarks.reproduce.tables import best_on_test, selected

ROOT = Path(__file__).parents[1]


def test_quick_mode_writes_every_table_and_picture_and_then_resumes(tmp_path, monkeypatch, capsys):
    pytest.importorskip("aif360")
    arguments = ["--quick", "--jobs", "1", "--out", str(tmp_path)]
    subprocess.run([sys.executable, "-m", "benchmarks.reproduce", *arguments], cwd=ROOT, check=True)
    folder = tmp_path / "quick"
    tables = (folder / "tables.md").read_text("utf-8")
    for method in ("Agarwal", "Zhang"):
        assert tables.count(f"**{method}**") == tables.count(f"**{method}, perturbed**") == 2
    for text in ("**Feldman**", "**Hardt**", "**Direct solver**", "| Adel |", "Leakage", "`sex`"):
        assert text in tables
    assert not re.search(r"\bnan\b", tables)
    published = (ROOT / "docs" / "images" / "papers").glob("*.png")
    assert {path.name for path in folder.glob("*.png")} == {path.name for path in published}

    lost = sorted(folder.glob("runs/grid_run-*"))[0]
    lost.unlink()
    monkeypatch.setattr(sys, "argv", ["reproduce", "stability", *arguments])
    command.main()
    assert "Stability: 1 of 24 runs to do" in capsys.readouterr().out
    again = (folder / "tables.md").read_text("utf-8")
    assert again[again.index("### Table 4") : again.index("### CPU")] in tables


def test_the_papers_figures_are_copied_correctly():
    source = ROOT.parent / "shared" / "papers" / "explainability-for-fair-ml.txt"
    if not source.exists():
        pytest.skip("needs the text of the paper in ../shared/papers")
    lines = re.findall(
        r"(Agarwal|Zhang|Feldman|Hardt|Adel|Perturbed)[^\t\n]*((?:\t[\d.-]+)+)$",
        source.read_text("utf-8"),
        re.M,
    )
    printed = [
        (method, tuple(None if cell == "-" else float(cell) for cell in cells.split()))
        for method, cells in lines
    ]
    copied = [
        (method.removesuffix(", perturbed"), cells)
        for rows in (*paper.ACCURACY.values(), *paper.COUNTS.values())
        for method, cells in rows.items()
    ]
    assert copied == printed


def inverse(number) -> float:
    return 1 / number


def test_a_failure_keeps_the_finished_runs_and_stores_nothing_else(tmp_path, capsys):
    first, failing, last = (Job(inverse, (number,)) for number in (2, 0, 4))
    with pytest.raises(ZeroDivisionError):
        Runs(tmp_path, 1).results("Test", [first, failing, last])
    assert [path.name for path in tmp_path.iterdir()] == [first.file_name]
    assert Runs(tmp_path, 1).results("Test", [last, first]) == [0.25, 0.5]
    assert "1 of 2 runs to do" in capsys.readouterr().out


def test_selection_on_validation_never_looks_at_the_test_figures():
    runs = pd.DataFrame(
        [
            (0, 0.80, 0.01, 0.70, 0.09),
            (0, 0.79, 0.01, 0.85, 0.01),
            (0, 0.90, 0.05, 0.86, 0.02),
            (1, 0.95, 0.03, 0.99, 0.03),
        ],
        columns=["seed", "validation_accuracy", "validation_gap", "accuracy", "gap"],
    )
    assert selected(runs, 0.02)["accuracy"].tolist() == [0.70]
    assert selected(runs, 0.05)["accuracy"].tolist() == [0.86, 0.99]
    assert best_on_test(runs, 0.02) == 0.86
    assert np.isnan(best_on_test(runs, 0.005))


def test_gaps_are_fairlearns():
    rows = split(SYNTHETIC, 0).test
    decisions = 1 * (rows.X["part_time_years"] < 2).to_numpy()
    for game, measure in (
        (PARITY, demographic_parity_difference),
        (ODDS, equalized_odds_difference),
    ):
        expected = measure(rows.y, decisions, sensitive_features=rows.X["sex"])
        assert rows.gap(decisions, game) == pytest.approx(expected)


def test_seeds_share_the_test_rows_and_nobody_is_in_two_parts():
    first, second = split(SYNTHETIC, 0), split(SYNTHETIC, 1)
    assert first.test.X.equals(second.test.X)
    assert not first.validation.X.equals(second.validation.X)
    assert len(pd.concat(part.X for part in first.parts).drop_duplicates()) == 2_000


def test_suppression_hides_the_attribute_and_keeps_the_gap():
    setting = QUICK.explained
    base = baseline(setting, 0)
    test, hidden = base.rows.test, suppress(setting, base, 0)

    def effect(model):
        return np.abs(model(test.X.assign(sex="Male")) - model(test.X.assign(sex="Female"))).mean()

    assert effect(hidden) < effect(base) / 4
    assert test.gap(hidden(test.X), PARITY) > 0.7 * test.gap(base(test.X), PARITY)
