import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import HistGradientBoostingClassifier

from fairness_shap_ext.datasets import make_lending


def gap(values, data):
    male = (data.X["sex"] == "Male").to_numpy()
    return values[male].mean() - values[~male].mean()


def test_the_seed_decides_the_rows():
    first, again, other = (make_lending(200, random_state=seed) for seed in (1, 1, 2))
    assert first.X.equals(again.X)
    assert first.y.equals(again.y)
    assert not first.X.equals(other.X)


def test_it_calls_itself_synthetic():
    assert "synthetic" in make_lending(1).description.lower()


def test_one_row_has_the_same_categories_as_many():
    one, many = make_lending(1).X, make_lending(1_000).X
    assert one.dtypes.equals(many.dtypes)
    for name in ("housing", "purpose", "sex"):
        assert list(one[name].cat.categories) == sorted(set(many[name]))


def test_only_the_proxy_and_income_depend_on_sex():
    coded = make_lending(100_000).coded()
    strength = coded.drop(columns="sex").corrwith(coded["sex"]).abs()
    assert strength["part_time_years"] > 0.4
    assert 0.05 < strength["income"] < 0.2
    assert strength.drop(["part_time_years", "income"]).max() < 0.02


def test_a_model_blind_to_sex_is_unfair_mostly_through_the_proxy():
    train, test = make_lending(), make_lending(random_state=1)
    model = HistGradientBoostingClassifier(max_iter=60, max_depth=4, random_state=0)
    model.fit(train.coded().drop(columns="sex"), train.y)
    X = test.coded().drop(columns="sex")
    shuffled = X.assign(part_time_years=np.random.default_rng(0).permutation(X["part_time_years"]))

    assert 0.79 < model.score(X, test.y) < 0.86
    assert 0.14 < gap(model.predict(X), test) < 0.22
    assert gap(model.predict(shuffled), test) < 0.07


def test_codes_point_into_the_categories():
    data = make_lending(200)
    coded = data.coded()
    assert all(pd.api.types.is_numeric_dtype(dtype) for dtype in coded.dtypes)
    assert list(data.X["purpose"].cat.categories[coded["purpose"]]) == list(data.X["purpose"])
    assert coded["income"].equals(data.X["income"])


def test_editing_the_coded_frame_leaves_the_dataset_alone():
    data = make_lending(20)
    coded = data.coded()
    coded.loc[0, "age"] = -1
    assert data.X.equals(make_lending(20).X)


@pytest.mark.parametrize(
    ("n_rows", "error"), [(0, ValueError), (1e4, TypeError), ("10", TypeError), (True, TypeError)]
)
def test_a_bad_row_count_is_refused(n_rows, error):
    with pytest.raises(error, match=f"n_rows is {n_rows!r}"):
        make_lending(n_rows)
