import re
import subprocess
import sys

import matplotlib.pyplot as plt

from fairness_shap_ext.cli import main


def test_the_demo_finds_the_proxy_repairs_the_gap_and_overwrites_nothing(tmp_path):
    (tmp_path / "explanation.png").write_text("mine")
    command = [sys.executable, "-m", "fairness_shap_ext", "demo", "--out", str(tmp_path)]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert re.search(r"Feature .*\n-+.*\n *part_time_years +-0\.1", printed)
    before, after = map(float, re.search(r"Female - Male +(\S+) +(\S+)\n", printed).groups())
    assert before < -0.12
    assert abs(after) < 0.05
    assert (tmp_path / "explanation.png").read_text() == "mine"
    for name in ("explanation-2.png", "repair.png"):
        assert name in printed
        assert plt.imread(tmp_path / name).std() > 0.05


def test_a_folder_that_cannot_be_made_is_an_error_before_any_work(tmp_path, capsys):
    (tmp_path / "file").touch()
    assert main(["demo", "--out", str(tmp_path / "file")]) == 1
    printed = capsys.readouterr()
    assert (printed.out, "--out" in printed.err) == ("", True)
