"""An audit's three files, written together and never in place of one that would be lost."""

import filecmp
import hashlib
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from itertools import count
from os import PathLike
from pathlib import Path

import pandas as pd

from fairness_shap_ext import storage
from fairness_shap_ext.auditing.findings import Findings
from fairness_shap_ext.auditing.spreadsheets import as_csv

PAGE, FIGURES, EXPLANATIONS = "report.html", "report.json", "explanations.csv"
EARLIER = "earlier"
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
        storage.require_folder(target / EARLIER)
        try:
            own = _FORMAT.read(target / FIGURES, _Checksums).sha256
        except ValueError as error:
            raise FileExistsError(
                f"{target / FIGURES} exists and is damaged. Choose another folder, or delete it."
            ) from error
    for path in (target / PAGE, target / EXPLANATIONS):
        if path.exists() and not (path.is_file() and own.get(path.name) == checksum(path)):
            raise FileExistsError(
                f"{path} exists, and is not as an audit wrote it. Choose another folder, or move "
                "the file first."
            )


def write(folder: str | PathLike[str], findings: Findings) -> Path:
    from fairness_shap_ext.auditing.page import render  # only a page needs matplotlib

    target = Path(folder).expanduser()
    require_writable(target)
    contents = {PAGE: render(findings).encode(), EXPLANATIONS: as_csv(_explanations(findings))}
    sums = {name: hashlib.sha256(content).hexdigest() for name, content in contents.items()}
    contents[FIGURES] = _FORMAT.encode(_Saved(sums, findings))
    old = [target / name for name in contents if (target / name).exists()]
    is_lost = any(path.read_bytes() not in (contents[path.name], b"") for path in old)
    with _kept(old, target / EARLIER) if is_lost else nullcontext():
        storage.write_folder(target, contents)
    return target / PAGE


def read(path: str | PathLike[str]) -> Findings:
    given = Path(path).expanduser()
    return _FORMAT.read(given / FIGURES if given.is_dir() else given, _Saved).findings


def checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@contextmanager
def _kept(paths: list[Path], archive: Path) -> Iterator[None]:
    """Someone may have signed the audit that is about to be replaced."""
    folder = next(archive / str(n) for n in count(1) if not (archive / str(n)).exists())
    created = folder if archive.exists() else archive
    folder.mkdir(parents=True)
    try:
        for path in paths:
            shutil.copy2(path, folder)
        yield
    except BaseException:
        if all(filecmp.cmp(copy, archive.parent / copy.name, False) for copy in folder.iterdir()):
            shutil.rmtree(created)  # nothing was replaced
        raise


def _explanations(findings: Findings) -> pd.DataFrame:
    if findings.drivers is None:
        return pd.DataFrame(columns=_COLUMNS)
    frames = [e.to_frame()[_COLUMNS] for e in findings.drivers.explanations]
    return pd.concat(frames, ignore_index=True)
