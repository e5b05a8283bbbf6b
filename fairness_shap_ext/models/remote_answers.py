"""The answers that a served model has given, by the keys of their rows."""

import io
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fairness_shap_ext.models.remote_keys import KEY_BYTES, digest
from fairness_shap_ext.storage import require_version

_APPLICATION_ID = 0x46534531  # "FSE1", in the header of the file
_VERSION = 1
_TABLE = "batches (model, keys, answers, checksum)"
_MAX_BYTES = 10_000_000_000  # its answers would fill 50 GB of memory
_WAIT = 60  # seconds, for another process that is writing


class Answers:
    """Held in memory, and also in an SQLite file if there is one, a transaction to a batch."""

    def __init__(self, path: Path | None, model_key: bytes) -> None:
        self._path = path
        self._model_key = model_key
        self._places: dict[bytes, int] = {}
        self._values: NDArray[Any] = np.empty(0)
        self._n_values = 0
        self._unsaved: list[tuple[bytes, ...]] = []
        if path is not None:
            self._load(path)

    def __len__(self) -> int:
        return len(self._places)

    def lacking(self, keys: list[bytes]) -> dict[bytes, int]:
        """Each key that has no answer, with one of its positions."""
        return {key: row for row, key in enumerate(keys) if key not in self._places}

    def of(self, keys: list[bytes]) -> NDArray[Any]:
        return self._values[np.fromiter(map(self._places.__getitem__, keys), np.intp, len(keys))]

    def add(self, keys: list[bytes], values: NDArray[Any]) -> None:
        self._hold(keys, values)
        if self._path is not None:
            content = io.BytesIO()
            np.save(content, values, allow_pickle=False)
            batch = self._model_key, b"".join(keys), content.getvalue()
            self._unsaved.append((*batch, digest(b"".join(batch))))
            self.save()

    def save(self) -> None:
        """Write whatever an interruption or a full disk has left unwritten."""
        if self._unsaved:
            with self._database() as database:
                database.executemany("INSERT INTO batches VALUES (?, ?, ?, ?)", self._unsaved)
            self._unsaved.clear()

    def _hold(self, keys: list[bytes], values: NDArray[Any]) -> None:
        held = self._values if self._n_values else values[:0]
        if _form(values) != _form(held):
            raise ValueError(
                f"The function returned {_form(values)}, but earlier {_form(held)}. It must "
                "answer every batch in one form, and raise an error when the service fails."
            )
        start, stop = self._n_values, self._n_values + len(values)
        dtype = np.promote_types(held.dtype, values.dtype)
        if stop > len(held) or dtype != held.dtype:
            self._values = np.resize(held.astype(dtype, copy=False), (2 * stop, *held.shape[1:]))
        self._values[start:stop] = values
        self._n_values = stop
        # Last, so that Ctrl-C cannot leave a key without its answer.
        self._places.update(zip(keys, range(start, stop), strict=True))

    def _load(self, path: Path) -> None:
        if not path.parent.is_dir():
            raise FileNotFoundError(f"The folder {path.parent} does not exist. Create it first.")
        if not path.exists():
            path.touch(mode=0o600)
        if not path.is_file():
            raise _foreign(path)
        if (size := path.stat().st_size) > _MAX_BYTES:
            raise ValueError(
                f"{path} holds {size / 1e6:,.0f} MB, but a RemoteModel cache holds at most "
                f"{_MAX_BYTES / 1e6:,.0f} MB. Choose another path."
            )
        try:
            with self._database() as database:
                if not size:
                    database.executescript(
                        f"BEGIN IMMEDIATE; PRAGMA application_id = {_APPLICATION_ID}; "
                        f"PRAGMA user_version = {_VERSION}; "
                        f"CREATE TABLE IF NOT EXISTS {_TABLE}; COMMIT"
                    )
                _require_own(path, database)
                self._read(path, database)
        except (sqlite3.DatabaseError, UnicodeDecodeError) as error:
            cause = getattr(error, "sqlite_errorname", "")
            if cause.startswith(("SQLITE_BUSY", "SQLITE_CANTOPEN", "SQLITE_IOERR", "SQLITE_FULL")):
                raise  # locked or unreadable, which says so itself
            raise _foreign(path) from error

    def _read(self, path: Path, database: sqlite3.Connection) -> None:
        query = "SELECT * FROM batches WHERE model = ? ORDER BY rowid"
        for *batch, checksum in database.execute(query, [self._model_key]):
            try:
                if digest(b"".join(batch)) != checksum:  # SQLite notices no changed byte in these
                    raise _foreign(path)
                values = np.load(io.BytesIO(batch[2]), allow_pickle=False)
                self._hold(np.frombuffer(batch[1], f"V{KEY_BYTES}").tolist(), values)
            except (TypeError, ValueError, EOFError) as error:
                raise _foreign(path) from error

    @contextmanager
    def _database(self) -> Iterator[sqlite3.Connection]:
        assert self._path is not None
        with closing(sqlite3.connect(self._path, timeout=_WAIT)) as database, database:
            yield database


def _require_own(path: Path, database: sqlite3.Connection) -> None:
    if database.execute("PRAGMA application_id").fetchone()[0] != _APPLICATION_ID:
        raise _foreign(path)
    require_version(path, database.execute("PRAGMA user_version").fetchone()[0], _VERSION)
    # A view or a trigger would run the file's own queries, which need not end.
    if database.execute("SELECT sql FROM sqlite_master").fetchall() != [
        (f"CREATE TABLE {_TABLE}",)
    ]:
        raise _foreign(path)


def _foreign(path: Path) -> FileExistsError:
    return FileExistsError(
        f"{path} is damaged, or is not a RemoteModel cache. Choose another path."
    )


def _form(values: NDArray[Any]) -> str:
    kind = "text" if values.dtype.kind in "US" else "numbers"
    return f"{kind} of shape {('rows', *values.shape[1:])}".replace("'", "")
