"""The answers that a served model has given, by the keys of their rows."""

import io
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fairness_shap_ext.models.remote_keys import KEY_BYTES

_APPLICATION_ID = 0x46534531  # "FSE1", in the header of the file
_WAIT = 60  # seconds, for another process that is writing


class Answers:
    """Held in memory, and also in an SQLite file if there is one, a transaction to a batch."""

    def __init__(self, path: Path | None, model_key: bytes) -> None:
        self._path = path
        self._model_key = model_key
        self._places: dict[bytes, int] = {}
        self._values: NDArray[Any] = np.empty(0)
        self._n_values = 0
        self._unsaved: list[tuple[bytes, bytes, bytes]] = []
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
            self._unsaved.append((self._model_key, b"".join(keys), content.getvalue()))
            self.save()

    def save(self) -> None:
        """Write whatever an interruption or a full disk has left unwritten."""
        if self._unsaved:
            with self._database() as database:
                database.executemany("INSERT INTO batches VALUES (?, ?, ?)", self._unsaved)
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
        foreign = f"{path} is damaged, or is not a RemoteModel cache. Choose another path."
        if not path.is_file():
            raise FileExistsError(foreign)
        try:
            is_new = not path.stat().st_size
            with self._database() as database:
                if is_new:
                    database.executescript(
                        f"BEGIN IMMEDIATE; PRAGMA application_id = {_APPLICATION_ID}; "
                        "CREATE TABLE IF NOT EXISTS batches (model, keys, answers); COMMIT"
                    )
                if database.execute("PRAGMA application_id").fetchone()[0] != _APPLICATION_ID:
                    raise FileExistsError(foreign)
                query = "SELECT keys, answers FROM batches WHERE model = ? ORDER BY rowid"
                for keys, content in database.execute(query, [self._model_key]):
                    values = np.load(io.BytesIO(content), allow_pickle=False)
                    self._hold(np.frombuffer(keys, f"V{KEY_BYTES}").tolist(), values)
        except sqlite3.OperationalError:  # locked or unreadable, which says so itself
            raise
        except (sqlite3.DatabaseError, ValueError, EOFError) as error:
            raise FileExistsError(foreign) from error

    @contextmanager
    def _database(self) -> Iterator[sqlite3.Connection]:
        assert self._path is not None
        with closing(sqlite3.connect(self._path, timeout=_WAIT)) as database, database:
            yield database


def _form(values: NDArray[Any]) -> str:
    kind = "text" if values.dtype.kind in "US" else "numbers"
    return f"{kind} of shape {('rows', *values.shape[1:])}".replace("'", "")
