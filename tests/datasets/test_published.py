"""The loaders on the real files, which are not part of the repository."""

import hashlib
from pathlib import Path

import pandas as pd
import pytest

from fairness_shap_ext.datasets import _files, load_adult, load_compas

DATA = Path(__file__).parents[3] / "shared" / "data"

pytestmark = pytest.mark.skipif(
    not all((DATA / name).is_file() for name in _files.SOURCES),
    reason=f"the Adult and COMPAS files are not in {DATA}",
)


@pytest.mark.parametrize(
    ("split", "rows", "positives"), [("train", 30_162, 7_508), ("test", 15_060, 3_700)]
)
def test_adult_has_the_papers_rows_and_every_category(split, rows, positives):
    data = load_adult(split, folder=DATA)
    assert data.X.shape == (rows, 12)
    assert data.y.sum() == positives
    for _, column in data.X.select_dtypes("category").items():
        assert list(column.cat.categories) == sorted(set(column))


@pytest.mark.parametrize("name", ["adult.data", "adult.test"])
def test_the_adult_checksums_are_those_of_the_published_files(name):
    assert hashlib.sha256((DATA / name).read_bytes()).hexdigest() == _files.SOURCES[name].sha256


@pytest.mark.parametrize(("jail_dates", "features"), [(False, 9), (True, 10)])
def test_compas_has_the_papers_rows(jail_dates, features):
    data = load_compas(folder=DATA, jail_dates=jail_dates)
    assert data.X.shape == (5_278, features)
    assert data.X["race"].value_counts().to_dict() == {
        "African-American": 3_175,
        "Caucasian": 2_103,
    }
    assert data.y.sum() == 2_483


def test_a_late_jail_date_gives_the_label_away():
    data = load_compas(folder=DATA, jail_dates=True)
    late = pd.to_datetime(data.X["c_jail_in"], unit="D") > "2014-05-02"
    assert late.sum() > 600
    assert data.y[late].all()
