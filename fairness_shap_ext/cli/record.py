"""Add to an audit what the command line alone knows: its flags and its files."""

import shlex
from argparse import Namespace
from dataclasses import replace
from pathlib import Path

from fairness_shap_ext.auditing import Audit
from fairness_shap_ext.auditing.files import checksum
from fairness_shap_ext.cli.errors import PROGRAM

_CHANGE_NO_FIGURE = ("command", "out", "max_gap", "jobs", "progress", "traceback")
_WITHOUT_SETTINGS = (".json", ".ubj")


def with_sources(found: Audit, options: Namespace) -> Audit:
    """Files go by their names, since a folder's may be private."""
    paths = [path for path in (options.model, options.data) if path]
    provenance = replace(
        found.provenance,
        model=options.model and options.model.name,
        command=_command(options),
        files={path.name: checksum(path) for path in paths},
    )
    notes = list(found.notes)
    if found.refit and options.model.suffix.lower() in _WITHOUT_SETTINGS:
        notes.append(
            "XGBoost's files do not hold the settings of training, so both refitted copies have "
            "its default depth, learning rate and number of trees."
        )
    return replace(found, provenance=provenance, notes=notes)


def _command(options: Namespace) -> str:
    words = [PROGRAM, options.command]
    for name, given in vars(options).items():
        if name in _CHANGE_NO_FIGURE or given is None or given is False or given == []:
            continue
        for use in given if name == "feature_group" else [given]:
            values = use if isinstance(use, list) else [] if use is True else [use]
            words.append(f"--{name.replace('_', '-')}")
            words += [value.name if isinstance(value, Path) else str(value) for value in values]
    return shlex.join(words)
