"""The command line."""

import io
import sys
import traceback
import warnings
from argparse import Namespace
from collections.abc import Sequence

from fairness_shap_ext.cli.errors import (
    Exit,
    InputError,
    first_line,
    in_flags,
    is_interruption,
    say,
)
from fairness_shap_ext.cli.files import require_inputs
from fairness_shap_ext.cli.isolation import run_isolated
from fairness_shap_ext.cli.parser import build_parser


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command, and return its exit code. Given `arguments`, it stays in this process."""
    try:
        options = build_parser().parse_args(arguments)
    except SystemExit as stop:
        return int(stop.code or 0)
    if arguments is None and getattr(options, "model", None):
        return run_isolated(_run, options)
    return _run(options)


def _run(options: Namespace) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):  # a group's name may not fit the terminal's code
        is_unset = sys.stdout.encoding == "ascii"  # as in the C locale
        sys.stdout.reconfigure(encoding="utf-8" if is_unset else None, errors="backslashreplace")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("default", UserWarning)
            warnings.showwarning = _show_warning
            require_inputs(options)
            from fairness_shap_ext.cli import commands  # late, so that help and refusals are quick

            return int(getattr(commands, options.command)(options))
    except (Exception, KeyboardInterrupt) as error:
        if options.traceback:
            traceback.print_exc()
        return int(_report(error))


def _show_warning(message: Warning | str, *_where: object, **_more: object) -> None:
    say(f"warning: {in_flags(str(message))}")


def _report(error: BaseException) -> Exit:
    if is_interruption(error):
        say("interrupted.")
        return Exit.INTERRUPTED
    if isinstance(error, InputError | OSError):
        say(f"error: {error}")
    elif isinstance(error, ValueError | TypeError):
        say(f"error: {in_flags(first_line(error))}")
    else:
        say(f"failed with {type(error).__name__}: {first_line(error)}. --traceback shows where.")
        return Exit.FAILED
    return Exit.BAD_INPUT
