"""Files are written whole or not at all, and never over someone else's."""

import os
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import pytest

from fairness_shap_ext.storage import Format, write_folder

NOTES = Format("notes", version=2)


@dataclass
class Note:
    text: str


@pytest.fixture
def path(tmp_path):
    return tmp_path / "note.json"


def test_an_empty_file_or_an_earlier_one_is_replaced(path):
    path.touch()
    Format("notes", version=1).write(path, Note("old"))
    assert NOTES.read(path, Note) == Note("old")
    NOTES.write(path, Note("new"))
    assert NOTES.read(path, Note) == Note("new")
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"age,sex\n30,F\n", "is not a notes file"),
        (b'{"learner": {}}', "is not a notes file"),
        (b"\x80\x04\x95", "is not a notes file"),
        (b'{"format": "notes", "version": 2, "content": {"te', "is damaged"),
        (b'{"format": "\xff", "version": 2, "content": {}}', "is damaged"),
        (b'{"content": ' + b"[" * 100_000, "is damaged"),
        (b'{"format": "lists", "version": 1, "content": {}}', "a lists file; expected notes"),
        (b'{"format": "notes", "version": 3, "content": {}}', "version 3.*up to 2. Upgrade"),
    ],
    ids=["csv", "other json", "pickle", "cut short", "not utf-8", "deep", "other format", "newer"],
)
def test_any_other_file_is_neither_read_nor_replaced(path, content, message):
    path.write_bytes(content)
    with pytest.raises(ValueError, match=rf"note\.json .*{message}"):
        NOTES.read(path, Note)
    with pytest.raises(FileExistsError, match="Choose another path"):
        NOTES.write(path, Note("new"))
    assert path.read_bytes() == content


def test_text_damaged_inside_the_content_is_named(path):
    path.write_bytes(b'{"format": "notes", "version": 2, "content": {"text": "\xff"}}')
    with pytest.raises(ValueError, match=r"note\.json is damaged"):
        NOTES.read(path, Note)


def test_a_failed_write_leaves_the_earlier_file_and_no_draft(path, monkeypatch):
    def fill_the_disk(self, data):
        self.write_text("{")
        raise OSError("No space left on device")

    NOTES.write(path, Note("old"))
    monkeypatch.setattr(Path, "write_bytes", fill_the_disk)
    with pytest.raises(OSError, match="No space"):
        NOTES.write(path, Note("new"))
    assert NOTES.read(path, Note) == Note("old")
    assert list(path.parent.iterdir()) == [path]


def test_a_folder_or_a_missing_folder_is_named(tmp_path):
    with pytest.raises(FileExistsError, match="is not a file"):
        NOTES.write(tmp_path, Note("new"))
    with pytest.raises(FileNotFoundError, match="absent does not exist"):
        NOTES.write(tmp_path / "absent" / "note.json", Note("new"))


def test_a_long_name_in_the_home_folder_works(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("USERPROFILE", str(tmp_path))
    name = "n" * 240
    NOTES.write(f"~/{name}", Note("new"))
    assert NOTES.read(f"~/{name}", Note) == NOTES.read(tmp_path / name, Note)


@pytest.mark.skipif(os.name != "posix", reason="needs links, pipes and permission bits")
def test_links_permissions_and_pipes_survive(path):
    NOTES.write(path, Note("old"))
    path.chmod(0o640)
    link, pipe = path.with_name("link"), path.with_name("pipe")
    link.symlink_to(path)
    NOTES.write(link, Note("new"))
    assert (NOTES.read(path, Note), path.stat().st_mode & 0o777) == (Note("new"), 0o640)
    os.mkfifo(pipe)
    with pytest.raises(FileExistsError, match="is not a file"):
        NOTES.write(pipe, Note("new"))


@pytest.mark.parametrize("step", ["write_bytes", "replace"])
@pytest.mark.parametrize("calls", [0, 1, 2])
def test_a_folder_interrupted_at_any_step_is_as_it_was(tmp_path, monkeypatch, step, calls):
    write_folder(tmp_path, {"a": b"old", "c": b"old"})
    real = getattr(Path, step)
    for folder in (tmp_path, tmp_path / "new" / "deeper"):
        countdown = count(calls, -1)

        def interrupted(self, argument, countdown=countdown):
            if next(countdown) == 0:
                raise KeyboardInterrupt
            return real(self, argument)

        monkeypatch.setattr(Path, step, interrupted)
        with pytest.raises(KeyboardInterrupt):
            write_folder(folder, dict.fromkeys("abc", b"new"))
        assert {p.name: p.read_bytes() for p in tmp_path.iterdir()} == {"a": b"old", "c": b"old"}
