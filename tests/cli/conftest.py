from dataclasses import dataclass

import pytest

from fairness_shap_ext.cli import main
from fairness_shap_ext.datasets import make_lending


@dataclass
class Run:
    code: int
    out: str
    err: str

    def refused(self, *words):
        """Whether it stopped with one line, which holds these words."""
        *_, last = self.err.splitlines()
        assert (self.code, self.out) == (2, "")
        assert last.startswith("fairness-shap: error: ")
        assert [word for word in words if word not in last] == [], last
        return "Traceback" not in self.err


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    """Run a command in an empty folder. Words after the line are passed on unsplit."""
    monkeypatch.chdir(tmp_path)

    def run(line, *words):
        capsys.readouterr()
        return Run(main([*line.split(), *map(str, words)]), *capsys.readouterr())

    return run


@pytest.fixture
def loans():
    """Categories are in no sorted order, and some are codes with leading zeros."""
    data = make_lending(1_500)
    frame = data.X[["income", "part_time_years", "housing", "purpose", "sex"]].copy()
    frame["housing"] = frame["housing"].cat.reorder_categories(["rent", "mortgage", "own"])
    frame["purpose"] = frame["purpose"].cat.rename_categories(["90210", "01234", "007", "NA"])
    return frame.assign(approved=data.y)
