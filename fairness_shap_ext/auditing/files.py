"""An audit's three files, written together and never over anyone else's."""

import csv
import hashlib
import io
import unicodedata
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

import pandas as pd

from fairness_shap_ext import storage
from fairness_shap_ext.auditing.findings import Findings

PAGE, FIGURES, EXPLANATIONS = "report.html", "report.json", "explanations.csv"
_FORMAT = storage.Format("fairness-shap-ext/audit", version=1)
_COLUMNS = ["game", "output", "contrast", "feature", "value", "std_error"]


@dataclass(frozen=True)
class _Checksums:
    sha256: dict[str, str]  # of the other two files, which tells them from anyone else's


@dataclass(frozen=True)
class _Saved(_Checksums):
    findings: Findings


def require_writable(folder: str | PathLike[str]) -> None:
    """Raise now what `Audit.save` would raise after the work is done. Nothing is left on disk.

    Examples
    --------
    >>> require_writable(__file__)
    Traceback (most recent call last):
    NotADirectoryError: ...
    """
    target = Path(folder).expanduser()
    storage.require_folder(target)
    _FORMAT.require_replaceable(target / FIGURES)
    own: dict[str, str] = {}
    if (target / FIGURES).exists() and (target / FIGURES).stat().st_size:
        try:
            own = _FORMAT.read(target / FIGURES, _Checksums).sha256
        except ValueError as error:
            raise FileExistsError(
                f"{target / FIGURES} exists and is damaged. Choose another folder, or delete it."
            ) from error
    for path in (target / PAGE, target / EXPLANATIONS):
        if path.exists() and not (path.is_file() and own.get(path.name) == _checksum(path)):
            raise FileExistsError(
                f"{path} exists, and is not as an audit wrote it. Choose another folder, or move "
                "the file first."
            )


def write(folder: str | PathLike[str], findings: Findings) -> Path:
    from fairness_shap_ext.auditing.page import render  # only a page needs matplotlib

    target = Path(folder).expanduser()
    require_writable(target)
    contents = {PAGE: render(findings).encode(), EXPLANATIONS: _as_csv(findings).encode()}
    sums = {name: hashlib.sha256(content).hexdigest() for name, content in contents.items()}
    contents[FIGURES] = _FORMAT.encode(_Saved(sums, findings))
    storage.write_folder(target, contents)
    return target / PAGE


def read(path: str | PathLike[str]) -> Findings:
    given = Path(path).expanduser()
    return _FORMAT.read(given / FIGURES if given.is_dir() else given, _Saved).findings


def _checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _as_csv(findings: Findings) -> str:
    text = io.StringIO()
    text.write(",".join(_COLUMNS) + "\n")
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
    for e in findings.drivers.explanations if findings.drivers else ():
        for *names, value, error in e.to_frame()[_COLUMNS].itertuples(index=False):
            numbers = ("" if pd.isna(number) else number for number in (value, error))
            writer.writerow([*map(_as_text, names), *numbers])
    return text.getvalue()


def _as_text(name: str) -> str:
    """A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first."""
    start = unicodedata.normalize("NFKC", name).lstrip()[:1]
    return f"'{name}" if start in ("=", "+", "-", "@") or name[:1] in ("\t", "\r") else name
