"""A result's other forms: a frame, shap's Explanation, and a file."""

import json
import pickle
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import fairness_shap_ext as fse
from tests.inputs.sample import RACE, X, Y, frame, score

# Never edit this file: every release must open it.
VERSION_1 = Path(__file__).with_name("explanation_v1.json")


@pytest.fixture(scope="module")
def result():
    y = np.where(RACE == "b", 0, Y)
    options = {"game": "equalized_odds", "method": "sampling", "tolerance": 0.02, "threshold": 0.4}
    with pytest.warns(UserWarning, match="NaN"):
        return fse.explain(score, frame(), y, sensitive_features=RACE, **options)


def assert_same(actual, expected):
    np.testing.assert_equal(asdict(actual), asdict(expected))
    assert repr(actual) == repr(expected)


def test_a_saved_result_is_strict_json_and_loads_bit_for_bit(result, tmp_path):
    result.save(tmp_path / "e.json")
    assert_same(fse.FairnessExplanation.load(str(tmp_path / "e.json")), result)
    json.loads((tmp_path / "e.json").read_bytes(), parse_constant=pytest.fail)


@given(text=st.text(), number=st.floats(allow_infinity=False))
@example(text='"\\\n\0性別 🙂 NaN', number=5e-324)
def test_any_name_and_number_survive(result, tmp_path_factory, text, number):
    odd = replace(result, feature_names=[text, "null", ""], values=np.full((6, 3), number))
    path = tmp_path_factory.getbasetemp() / "odd.json"
    odd.save(path)
    np.testing.assert_equal(asdict(fse.FairnessExplanation.load(path)), asdict(odd))


def test_numpy_names_and_labels_are_saved_as_text(tmp_path):
    e = fse.explain(score, X, Y > 0, sensitive_features=Y, feature_names=np.array([*"abc"]))
    e.save(tmp_path / "e.json")
    assert_same(fse.FairnessExplanation.load(tmp_path / "e.json"), e)


def test_format_version_1_opens():
    e = fse.FairnessExplanation.load(VERSION_1)
    np.testing.assert_equal(e.values, [[-0.25, 0.125], [np.nan, np.nan]])
    assert (e.feature_names, e.output, e.n_unknown) == (["income", "âge"], "decision", 3)
    assert (e.rates[2].rate, e.largest_gap) == (None, 0.125)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("[-0.25, 0.125]", "[-0.25]"),
        ("[-0.125, null]", "[-0.125]"),
        ("[-0.125, null]", '{"a": 1}'),
        ("-0.25", '"much"'),
        ('"decision"', '"odds"'),
        ('"n_evals": 4096,', ""),
    ],
)
def test_content_that_does_not_fit_together_is_damage(tmp_path, old, new):
    path = tmp_path / "e.json"
    path.write_bytes(VERSION_1.read_bytes().replace(old.encode(), new.encode()))
    with pytest.raises(ValueError, match=r"e\.json is damaged"):
        fse.FairnessExplanation.load(path)


def test_a_result_pickles(result):
    assert_same(pickle.loads(pickle.dumps(result)), result)


def test_the_frame_has_a_row_for_each_contrast_and_feature(result):
    table = result.to_frame()
    assert list(table) == ["game", "output", "contrast", "feature", "value", "std_error"]
    assert len(table) == 18
    row = table.set_index(["contrast", "feature"]).loc["c - rest among y = 0", "age"]
    assert row.tolist() == [result.game, "decision", result.values[2, 1], result.std_error[2, 1]]


def test_shap_gets_a_copy_whose_rows_are_contrasts(result):
    converted = result.to_shap()
    assert converted.shape == (6, 3)
    assert list(converted[2].feature_names) == ["income", "age", "debt"]
    np.testing.assert_equal(converted[2].values, result.values[2])
    np.testing.assert_equal(converted[2].error_std, result.std_error[2])
    assert not np.shares_memory(converted.values, result.values)
