"""Versioned JSON files that are written whole or not at all, and read without running code."""

import hashlib
import json
import shutil
import tempfile
import uuid
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import numpy as np

Content = TypeVar("Content")
MAX_BYTES = 200_000_000
_UNREADABLE = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)


class _Heading(msgspec.Struct):
    """What every version starts with, whatever else it holds."""

    format: str
    version: int


class _Envelope(msgspec.Struct, kw_only=True, forbid_unknown_fields=True):
    checksum: str | msgspec.UnsetType = msgspec.UNSET  # another program's file may have none
    format: str
    version: int
    content: msgspec.Raw


@dataclass(frozen=True)
class Format:
    """One kind of file. Its content is a dataclass; arrays are float64, with NaN stored as null."""

    name: str
    version: int

    def write(self, path: str | PathLike[str], content: object) -> None:
        """Store `content`, replacing only an empty file or one of this format."""
        target = Path(path).expanduser().resolve()
        if not target.parent.is_dir():
            raise FileNotFoundError(f"The folder {target.parent} does not exist. Create it first.")
        self.require_replaceable(path)
        _write_together({target: self.encode(content)})

    def encode(self, content: object) -> bytes:
        body = msgspec.Raw(msgspec.json.encode(content, enc_hook=_as_list))
        data = msgspec.json.encode(
            _Envelope(
                checksum=_checksum(body), format=self.name, version=self.version, content=body
            )
        )
        if len(data) > MAX_BYTES:
            raise ValueError(
                f"The {self.name} file would hold {len(data) / 1e6:,.0f} MB, and none over "
                f"{MAX_BYTES / 1e6:,.0f} MB is loaded. Pickle the object instead."
            )
        return data

    def require_replaceable(self, path: str | PathLike[str]) -> None:
        target = Path(path).expanduser()
        if target.exists() and not target.is_file():
            raise FileExistsError(f"{path} exists and is not a file. Pass the path of a file.")
        if target.exists() and target.stat().st_size:
            try:
                self._open(target)
            except ValueError as error:
                raise FileExistsError(
                    f"{path} exists and is not a {self.name} file that this release can read. "
                    "Choose another path, or delete the file first."
                ) from error

    def read(self, path: str | PathLike[str], kind: type[Content]) -> Content:
        """Load a file of this format as the dataclass `kind`."""
        data = self._open(Path(path).expanduser())
        try:
            envelope = msgspec.json.decode(data, type=_Envelope)
            if envelope.checksum not in (msgspec.UNSET, _checksum(envelope.content)):
                raise damaged(path, "its checksum differs")
            return msgspec.json.decode(envelope.content, type=kind, dec_hook=_array)
        except _UNREADABLE as error:
            raise damaged(path, error) from error

    def _open(self, path: Path) -> bytes:
        """The bytes of a file of this format, in a version that this release reads."""
        advice = "Pass a file that save() wrote."
        if (size := path.stat().st_size) > MAX_BYTES:
            raise ValueError(
                f"{path} holds {size / 1e6:,.0f} MB, but a {self.name} file holds at most "
                f"{MAX_BYTES / 1e6:,.0f} MB. {advice}"
            )
        if not path.is_file():  # a pipe or a device may never end
            raise ValueError(f"{path} is not a file. {advice}")
        data = path.read_bytes()
        try:
            heading = msgspec.json.decode(data, type=_Heading)
        except _UNREADABLE as error:
            raise ValueError(
                f"{path} is damaged, or is not a {self.name} file ({error}). {advice}"
            ) from error
        if heading.format != self.name:
            raise ValueError(f"{path} is a {heading.format} file; expected {self.name}.")
        require_version(path, heading.version, self.version)
        return data


def damaged(path: str | PathLike[str], cause: object) -> ValueError:
    return ValueError(f"{path} is damaged or was edited ({cause}). Save it again.")


def require_version(path: Path, found: int, newest: int) -> None:
    if found < 1:
        raise damaged(path, f"there is no format version {found}")
    if found > newest:
        raise ValueError(
            f"{path} has format version {found}, but this release reads up to {newest}. "
            "Upgrade fairness-shap-ext."
        )


def require_folder(folder: Path) -> None:
    """Check that files could be written in `folder`, once it has been created."""
    target = folder.resolve()
    nearest = next(path for path in (target, *target.parents) if path.exists())
    if not nearest.is_dir():
        raise NotADirectoryError(f"{nearest} is a file; expected a folder. Choose another path.")
    try:
        tempfile.TemporaryFile(dir=nearest).close()
    except OSError as error:
        raise PermissionError(
            f"Nothing can be written in {nearest} ({error.strerror}). Choose another folder."
        ) from error


def write_folder(folder: Path, contents: Mapping[str, bytes]) -> None:
    """Write all of these files, or leave everything as it was. Folders are created as needed."""
    target = folder.resolve()
    missing = [path for path in (target, *target.parents) if not path.exists()]
    try:
        target.mkdir(parents=True, exist_ok=True)
        _write_together({(target / name).resolve(): data for name, data in contents.items()})
    except BaseException:
        with suppress(OSError):
            for path in missing:
                path.rmdir()
        raise


def _write_together(contents: Mapping[Path, bytes]) -> None:
    """Draft every file before any takes its place, and put the old ones back on failure."""
    drafts = {target: _beside(target) for target in contents}
    # The last rename completes the set, so its file needs no way back.
    backups = {target: _beside(target) for target in list(contents)[:-1] if target.exists()}
    placed: list[Path] = []
    try:
        for target, draft in drafts.items():
            if target.exists():  # a private file stays private
                draft.touch(mode=0o600)
                shutil.copymode(target, draft)
            draft.write_bytes(contents[target])
        for target, backup in backups.items():
            shutil.copy2(target, backup)
        for target, draft in drafts.items():
            placed.append(target)
            draft.replace(target)
    except BaseException:
        moved = [target for target in placed if not drafts[target].exists()]
        for target in moved if len(moved) < len(drafts) else ():
            if target in backups:
                backups[target].replace(target)
            else:
                target.unlink()
        raise
    finally:
        for path in (*drafts.values(), *backups.values()):
            path.unlink(missing_ok=True)


def _beside(target: Path) -> Path:
    return target.with_name(f".{uuid.uuid4().hex}.tmp")


def _checksum(content: msgspec.Raw) -> str:
    """Of the values and not of their layout, so that a formatter may rewrite the file."""
    values = msgspec.json.decode(content)
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()


def _as_list(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else list(value)


def _array(_kind: type, nested: Any) -> Any:
    try:
        return np.array(nested, dtype=np.float64)
    except OverflowError as error:  # msgspec reports only ValueError and TypeError as damage
        raise ValueError(error) from error
