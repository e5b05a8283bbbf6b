"""Run a command in a process of its own, so that a crash in native code ends in a message.

XGBoost, LightGBM and CatBoost trust their files, and a damaged one can kill the process as it is
loaded, or only at some row's prediction.
"""

import faulthandler
import multiprocessing
import os
import signal
import sys
import threading
from argparse import Namespace
from collections.abc import Callable

from fairness_shap_ext.cli.errors import Exit, say

_SECONDS_TO_TIDY_UP = 5


def run_isolated(command: Callable[[Namespace], int], options: Namespace) -> int:
    child = multiprocessing.get_context("spawn").Process(target=_work, args=(command, options))
    child.start()
    try:
        child.join()
    except KeyboardInterrupt:  # which a terminal sends to the child as well
        child.join(_SECONDS_TO_TIDY_UP)
        child.kill()
        return Exit.INTERRUPTED
    code = child.exitcode
    assert code is not None
    if code in list(Exit):
        return code
    how = signal.strsignal(-code) if code < 0 else f"code {code}"
    say(
        f"crashed ({how}). The usual causes are too little memory, or damage to --model "
        f"{options.model} that its framework does not check for. Save the model again; "
        "--traceback shows where."
    )
    return Exit.FAILED


def _work(command: Callable[[Namespace], int], options: Namespace) -> None:
    if options.traceback:
        faulthandler.enable()
    threading.Thread(target=_end_with_parent, daemon=True).start()
    sys.exit(command(options))


def _end_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(Exit.INTERRUPTED)
