"""Versioned JSON files that are written whole or not at all, and read without running code."""

import shutil
import uuid
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import numpy as np

Content = TypeVar("Content")
_UNREADABLE = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)


class _Envelope(msgspec.Struct):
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
        body = msgspec.json.encode(content, enc_hook=lambda array: array.tolist())
        draft = target.with_name(f".{uuid.uuid4().hex}.tmp")
        try:
            if target.exists():  # a private file stays private
                draft.touch(mode=0o600)
                shutil.copymode(target, draft)
            draft.write_bytes(
                msgspec.json.encode(_Envelope(self.name, self.version, msgspec.Raw(body)))
            )
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)

    def read(self, path: str | PathLike[str], kind: type[Content]) -> Content:
        """Load a file of this format as the dataclass `kind`."""
        body = self._open(Path(path).expanduser())
        try:
            return msgspec.json.decode(body, type=kind, dec_hook=_array)
        except _UNREADABLE as error:
            raise ValueError(f"{path} is damaged ({error}). Save it again.") from error

    def _open(self, path: Path) -> msgspec.Raw:
        try:
            envelope = msgspec.json.decode(path.read_bytes(), type=_Envelope)
        except _UNREADABLE as error:
            raise ValueError(
                f"{path} is damaged, or is not a {self.name} file ({error}). "
                "Pass a file that save() wrote."
            ) from error
        if envelope.format != self.name:
            raise ValueError(f"{path} is a {envelope.format} file; expected {self.name}.")
        if envelope.version > self.version:
            raise ValueError(
                f"{path} has format version {envelope.version}, but this release reads up to "
                f"{self.version}. Upgrade fairness-shap-ext."
            )
        return envelope.content


def _array(_kind: type, nested: Any) -> Any:
    return np.array(nested, dtype=np.float64)
