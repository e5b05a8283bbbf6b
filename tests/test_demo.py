import subprocess
import sys

import pandas as pd

import fairness_shap_ext as fse
from fairness_shap_ext.cli import main


def test_the_demo_writes_an_audit_that_finds_the_proxy(tmp_path):
    command = [sys.executable, "-m", "fairness_shap_ext", "demo", "--out", str(tmp_path)]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert (done.stderr, str(tmp_path / "report.html") in done.stdout) == ("", True)
    audit = fse.Audit.load(tmp_path)
    assert (audit.largest_gap > 0.12, audit.skipped) == (True, {})
    values = pd.read_csv(tmp_path / "explanations.csv").query("game == 'demographic_parity'")
    assert values["feature"][values["value"].abs().idxmax()] == "part_time_years"


def test_another_file_in_the_way_is_an_error_before_any_work(tmp_path, capsys):
    (tmp_path / "report.html").write_text("mine")
    assert main(["demo", "--out", str(tmp_path)]) == 2
    printed = capsys.readouterr()
    assert (printed.out, "report.html" in printed.err) == ("", True)
    assert (tmp_path / "report.html").read_text() == "mine"
