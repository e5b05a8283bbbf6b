"""Files that every later release must open, and what becomes of damaged copies of them.

Never edit or replace a sample. `answers_v1.json` holds what each gave before it was saved.
"""

import json
import shutil
import sqlite3
from contextlib import closing
from functools import reduce
from operator import getitem
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import fairness_shap_ext as fse
from fairness_shap_ext import storage
from fairness_shap_ext.models import remote_answers

HERE = Path(__file__).parent
ROWS = pd.DataFrame({"part_time": [-1.0, 0.5, 2.0, 1.0], "score": [-0.8, 0.0, 1.7, np.e]})
GROUPS = [*"FMFM"]


def model(rows):
    return 1 / (1 + np.exp(rows["part_time"] - rows["score"]))


def repair(path):
    return fse.PerturbationMitigator.load(path, estimator=model)


def chances(path):
    return repair(path).predict_proba(ROWS, sensitive_features=GROUPS)[:, 1]


def cached(path):
    return fse.RemoteModel(lambda rows: rows[:, 0] / 4, cache=path, version="1")


READERS = {
    "explanation_v1.json": lambda path: fse.FairnessExplanation.load(path).interval,
    "direct_v1.json": chances,
    "terms_v1.json": chances,
    "quantile_v1.json": chances,
    "learned_v1.json": chances,
    "cache_v1.db": lambda path: cached(path)(ROWS.to_numpy()),
}


def copied(name, folder):
    return Path(shutil.copy(HERE / name, folder))


@pytest.mark.parametrize("name", READERS)
def test_a_sample_gives_what_it_gave_before_it_was_saved(name, tmp_path):
    recorded = json.loads((HERE / "answers_v1.json").read_bytes())[name]
    np.testing.assert_allclose(READERS[name](copied(name, tmp_path)), recorded, atol=1e-6)


def test_the_sample_cache_spares_the_service(tmp_path):
    served = cached(copied("cache_v1.db", tmp_path))
    served(ROWS.to_numpy())
    assert served.n_sent == 0


@pytest.mark.parametrize("name", READERS)
def test_a_changed_bit_or_a_cut_is_refused_or_changes_nothing(name, tmp_path):
    path, random = copied(name, tmp_path), np.random.default_rng(0)
    whole, expected, refusals = path.read_bytes(), READERS[name](path), 0
    for position in random.choice(np.flatnonzero(np.frombuffer(whole, np.uint8)), 40):
        changed = bytearray(whole)
        changed[position] ^= 1 << random.integers(8)
        for content in (changed, whole[: position + 1]):
            path.write_bytes(content)
            try:
                np.testing.assert_array_equal(READERS[name](path), expected)
            except (ValueError, FileExistsError) as error:
                refusals += 1
                assert name in str(error)  # noqa: PT017
    assert refusals > 40


@pytest.mark.parametrize(
    ("name", "where", "value"),
    [
        ("direct", "layout names", ["part_time"]),
        ("direct", "layout width", 10**12),
        ("direct", "layout base_columns", [0, 0]),
        ("direct", "layout unread", [7]),
        ("direct", "layout features", []),
        ("direct", "offset", []),
        ("direct", "correction weights", -1),
        ("direct", "correction weights 0 0", None),
        ("direct", "correction basis group", None),
        ("direct", "correction basis group tests 0 0 0", 10**9),
        ("direct", "correction basis group leaves", [[[0.0]]]),
        ("quantile", "layout groups", None),
        ("quantile", "layout group_shares", [1.0]),
        ("quantile", "correction shifts 0", []),
        ("learned", "correction design width", 10**12),
        ("learned", "correction design centre", []),
        ("learned", "correction members 0 0 0 0", 7),
        ("learned", "correction shares", []),
    ],
)
def test_a_repair_without_a_checksum_must_still_fit_together(name, where, value, tmp_path):
    file = json.loads((HERE / f"{name}_v1.json").read_bytes())
    *parents, key = (int(part) if part.isdigit() else part for part in where.split())
    reduce(getitem, parents, file["content"]["outcome"]["repair"])[key] = value
    del file["checksum"]
    (tmp_path / "m.json").write_text(json.dumps(file))
    with pytest.raises(ValueError, match=r"m\.json is damaged.*do not fit together"):
        repair(tmp_path / "m.json")


@pytest.mark.parametrize(
    ("old", "new"),
    [('"checksum"', '"checksun"'), ('"version":1', '"version":0'), ('"n_evals":', '"n_evals":1')],
)
def test_a_damaged_envelope_or_digit_is_refused(old, new, tmp_path):
    path = copied("explanation_v1.json", tmp_path)
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(ValueError, match="is damaged or was edited"):
        fse.FairnessExplanation.load(path)


def test_a_file_over_the_limit_is_neither_read_nor_written(tmp_path, monkeypatch):
    e = fse.FairnessExplanation.load(HERE / "explanation_v1.json")
    monkeypatch.setattr(storage, "MAX_BYTES", 500)
    monkeypatch.setattr(remote_answers, "_MAX_BYTES", 500)
    with pytest.raises(ValueError, match="Pickle the object"):
        e.save(tmp_path / "e.json")
    assert not list(tmp_path.iterdir())
    for name, read in READERS.items():
        with pytest.raises(ValueError, match="holds at most"):
            read(copied(name, tmp_path))


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ("PRAGMA user_version = 2", ValueError, "version 2.*Upgrade"),
        ("UPDATE batches SET keys = zeroblob(length(keys))", FileExistsError, "is damaged"),
        ("UPDATE batches SET answers = NULL", FileExistsError, "is damaged"),
        ("CREATE VIEW other AS SELECT 1", FileExistsError, "is damaged"),
    ],
)
def test_a_newer_or_edited_cache_is_refused_and_left_alone(change, error, message, tmp_path):
    path = copied("cache_v1.db", tmp_path)
    with closing(sqlite3.connect(path)) as database, database:
        database.execute(change)
    before = path.read_bytes()
    with pytest.raises(error, match=message):
        cached(path)
    assert path.read_bytes() == before
