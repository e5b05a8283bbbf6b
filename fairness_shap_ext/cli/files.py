"""Check files before they are read, and write new ones whole or not at all."""

import zipfile
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from fairness_shap_ext.cli.errors import InputError

WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
MEGABYTE = 1_000_000
MAX_MEGABYTES = {"model": 2_000, "repair": 200, "data": 2_000, "workbook": 1_000}


def require_inputs(options: Namespace) -> None:
    for flag in ("model", "repair", "data"):
        if path := getattr(options, flag, None):
            kind = "workbook" if path.suffix.lower() in WORKBOOKS else flag
            _require_readable(path, f"--{flag}", MAX_MEGABYTES[kind])


def _require_readable(path: Path, flag: str, megabytes: int) -> None:
    """Refuse what is not a file, or is empty, or is too large once unpacked."""
    if not path.is_file():
        problem = "is not a file" if path.exists() else "does not exist"
        raise InputError(f"{flag} {path} {problem}. Pass the path of a file on this machine.")
    size = path.stat().st_size
    if not size:
        raise InputError(f"{flag} {path} is empty. Save it again.")
    if zipfile.is_zipfile(path):
        try:
            with zipfile.ZipFile(path) as archive:
                size = max(size, sum(member.file_size for member in archive.infolist()))
        except (zipfile.BadZipFile, NotImplementedError, ValueError) as error:
            raise InputError(f"{flag} {path} is damaged ({error}). Save it again.") from error
    if size > megabytes * MEGABYTE:
        raise InputError(
            f"{flag} {path} holds {size / MEGABYTE:,.0f} MB; the limit for its kind is "
            f"{megabytes:,} MB. Use a smaller file, or call the library from Python."
        )


@contextmanager
def new_file(path: Path, flag: str) -> Iterator[Path]:
    """Yield a draft, which becomes `path` if the block succeeds. A bad path fails at once."""
    if path.exists() or path.is_symlink():
        raise InputError(f"{flag} {path} exists. Choose another name, or delete it first.")
    if not path.parent.is_dir():
        raise InputError(f"The folder of {flag} {path} does not exist. Create it first.")
    with TemporaryDirectory(prefix=".fairness-shap-", dir=path.parent) as folder:
        draft = Path(folder, path.name)
        yield draft
        path.touch(exist_ok=False)  # the name may have been taken during the work
        draft.replace(path)
