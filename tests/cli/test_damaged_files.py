"""A damaged file ends in a message, even where it kills the framework that reads it."""

import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import joblib
import numpy as np
import pytest

from fairness_shap_ext.cli.errors import InputError
from fairness_shap_ext.cli.tables import open_table

EXPLAIN = "explain --data loans.csv --sensitive sex --out e.json --model"
PROGRAM = [sys.executable, "-m", "fairness_shap_ext", *EXPLAIN.split()]
NUMBERS = ["income", "part_time_years"]
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")


@pytest.fixture(autouse=True)
def _with_data(run, loans):
    loans.to_csv("loans.csv", index=False)


class Calls:
    """A pickle that makes one call as it is loaded."""

    def __init__(self, function, *arguments):
        self.call = function, arguments

    def __reduce__(self):
        return self.call


@posix_only
def test_a_model_that_kills_its_process_gets_a_message():
    joblib.dump(Calls(signal.raise_signal, signal.SIGKILL), "m.pkl")
    command = [*PROGRAM, "m.pkl", "--allow-code"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 1
    assert re.fullmatch(r"fairness-shap: crashed \(Killed.*--model m\.pkl.*\n", done.stderr)


def test_the_program_refuses_a_tree_that_would_abort_lightgbm(loans):
    lightgbm = pytest.importorskip("lightgbm")
    model = lightgbm.LGBMClassifier(n_estimators=2, verbose=-1, n_jobs=1)
    text = model.fit(loans[NUMBERS], loans["approved"]).booster_.model_to_string()
    Path("m.txt").write_text(text.replace("left_child", "left_chile", 1))
    done = subprocess.run([*PROGRAM, "m.txt"], capture_output=True, text=True, check=False)
    assert done.returncode == 2
    assert re.fullmatch(r"fairness-shap: error: --model m\.txt .*damaged.*\n", done.stderr)


@posix_only
@pytest.mark.parametrize(("stop", "code"), [("ctrl-c", 130), ("kill", -9)])
def test_stopping_the_program_stops_its_work(stop, code):
    joblib.dump([Calls(os.write, 1, b"loading\n"), Calls(time.sleep, 600)], "m.pkl")
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "start_new_session": True}
    with subprocess.Popen([*PROGRAM, "m.pkl", "--allow-code"], **pipes) as program:
        assert program.stdout.readline() == b"loading\n"
        if stop == "kill":
            program.kill()
        else:
            os.killpg(program.pid, signal.SIGINT)
        _, err = program.communicate(timeout=300)  # the pipes close when the work has ended too
    assert (program.returncode, b"Traceback" in err) == (code, False)


def test_a_catboost_file_with_damaged_settings_is_refused(run, loans):
    catboost = pytest.importorskip("catboost")
    model = catboost.CatBoostClassifier(2, verbose=0, allow_writing_files=False, thread_count=1)
    model.fit(loans[NUMBERS], loans["approved"]).save_model("m.cbm")
    Path("m.cbm").write_bytes(Path("m.cbm").read_bytes().replace(b'"loss_f', b'"lost_f'))
    done = run(f"{EXPLAIN} m.cbm")
    assert (done.code, "--model m.cbm" in done.err, "damaged" in done.err) == (2, True, True)


@pytest.mark.parametrize("suffix", ["csv", "parquet", "xlsx"])
def test_a_table_with_a_piece_missing_is_read_or_refused(loans, suffix):
    path = Path(f"t.{suffix}")
    getattr(loans.head(20), "to_excel" if suffix == "xlsx" else f"to_{suffix}")(path)
    whole, refused = path.read_bytes(), 0
    for start in np.linspace(0, len(whole) - 1, 12).astype(int):
        path.write_bytes(whole[:start] + whole[start + 25 :])
        try:
            sheet = open_table(path, ["sex"])
            assert len({len(sheet.fetch(at)) for at in range(len(sheet.names))}) == 1
        except InputError:
            refused += 1
    assert refused > 6
