"""Whole files of every kind load. Damage on which the frameworks would crash or hang is refused."""

import json
import re

import numpy as np
import pytest

import fairness_shap_ext as fse
from fairness_shap_ext.cli.errors import InputError
from fairness_shap_ext.cli.model_files import load_model
from tests.adapters import cases

xgboost = pytest.importorskip("xgboost")
lightgbm = pytest.importorskip("lightgbm")
X, y = cases.numbers()


def load(path):
    return load_model(path, allow_code=False, trusted_types=[], returns=None, classes=None)


def saved_xgboost(path, data=(X, y), **options):
    model = xgboost.XGBClassifier(n_estimators=3, n_jobs=1, **options)
    model.fit(*data).save_model(path)
    return model


def saved_lightgbm(path, data=(X, y), **options):
    model = lightgbm.LGBMClassifier(n_estimators=3, n_jobs=1, verbose=-1, **options).fit(*data)
    model.booster_.save_model(path)
    return model


def assert_loads(path, model, rows):
    np.testing.assert_array_equal(load(path).described.margin(rows), fse.adapt(model).margin(rows))


@pytest.mark.parametrize("name", ["m.json", "m.ubj"])
@pytest.mark.parametrize(
    ("data", "options"),
    [
        (cases.categories(3), {"enable_categorical": True}),
        (cases.numbers(3), {"multi_strategy": "multi_output_tree"}),
        ((X, y), {"tree_method": "exact", "gamma": 3}),  # pruning leaves deleted nodes
        ((X, y), {"gamma": 1e9}),
        ((X, y), {"booster": "dart"}),
        ((X, y), {"booster": "gblinear"}),
        (cases.categories(jobs=[*"âéîôûç"]), {"enable_categorical": True}),
    ],
)
def test_whole_xgboost_files_load(tmp_path, name, data, options):
    assert_loads(tmp_path / name, saved_xgboost(tmp_path / name, data, **options), data[0])


@pytest.mark.parametrize(
    ("data", "options"),
    [
        (cases.categories(3), {"min_data_per_group": 5}),
        ((X, y), {"linear_tree": True}),
        ((X, y), {"min_split_gain": 1e9}),
        ((X, y), {"boosting_type": "rf", "subsample": 0.5, "subsample_freq": 1}),
        ((X, y), {"interaction_constraints": [[0, 1], [2, 3]]}),
    ],
)
def test_whole_lightgbm_files_load(tmp_path, data, options):
    assert_loads(tmp_path / "m.txt", saved_lightgbm(tmp_path / "m.txt", data, **options), data[0])


@pytest.mark.parametrize("name", ["m.json", "m.ubj"])
@pytest.mark.parametrize(
    ("field", "position", "value"),
    [
        ("left_children", 1, 0),
        ("left_children", 1, 1),
        ("left_children", 1, 70_000),
        ("right_children", 0, -1),
        ("parents", 2, 70_000),
        ("parents", 0, 2**30),
        ("split_indices", 0, 70_000),
    ],
)
def test_damaged_xgboost_links_are_refused(tmp_path, name, field, position, value):
    path = tmp_path / name
    saved_xgboost(path)
    raw = path.read_bytes()
    if name == "m.json":
        file = json.loads(raw)
        file["learner"]["gradient_booster"]["model"]["trees"][0][field][position] = value
        path.write_text(json.dumps(file, indent=1))
    else:
        start = raw.index(f"{field}[$l#L".encode()) + len(field) + 13 + 4 * position
        path.write_bytes(raw[:start] + value.to_bytes(4, signed=True) + raw[start + 4 :])
    with pytest.raises(InputError, match="is damaged"):
        load(path)


@pytest.mark.parametrize("name", ["m.json", "m.ubj"])
def test_an_xgboost_file_cut_anywhere_is_refused(tmp_path, name):
    path = tmp_path / name
    saved_xgboost(path, max_depth=1)
    whole = path.read_bytes()
    for size in range(0, len(whole), 7):
        path.write_bytes(whole[:size])
        with pytest.raises(InputError, match="is damaged"):
            load(path)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('leaf_vector":"1"', 'leaf_vector":"7"'),
        ('"tree_info":[0', '"tree_info":[7'),
        ('"iteration_indptr":[0', '"iteration_indptr":[7'),
        ('"id":1', '"id":7'),
    ],
)
def test_damaged_xgboost_sizes_are_refused(tmp_path, old, new):
    path = tmp_path / "m.json"
    saved_xgboost(path)
    path.write_text(path.read_text().replace(old, new, 1))
    with pytest.raises(InputError, match="is damaged"):
        load(path)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (r"left_child=\d+", "left_child=0"),
        (r"right_child=\d+", "right_child=900"),
        (r"split_feature=\d", "split_feature=900"),
        (r"decision_type=\d", "decision_type=3"),
        (r"leaf_value=\S+ ", "leaf_value="),
        (r"\nthreshold=", "\nthreshold=x"),
        ("split_gain=", "split_gain<"),
        ("Tree=2", "Tre=2"),
        ("num_tree_per_iteration=1", "num_tree_per_iteration=0"),
        (r"sigmoid: 1\]", "\0" * 11),
        (r"sigmoid: 1\]", ""),
    ],
)
def test_damaged_lightgbm_files_are_refused(tmp_path, old, new):
    path = tmp_path / "m.txt"
    saved_lightgbm(path)
    path.write_text(re.sub(old, new, path.read_text(), count=1))
    with pytest.raises(InputError, match="was not loaded"):
        load(path)


def test_damaged_catboost_metadata_is_refused(tmp_path):
    path = tmp_path / "m.cbm"
    model = pytest.importorskip("catboost").CatBoostClassifier(2, allow_writing_files=False)
    model.fit(X, y, verbose=0).save_model(str(path))
    path.write_bytes(path.read_bytes().replace(b'"class_label_type":', b'"class_label_type"?'))
    with pytest.raises(InputError, match="was not loaded"):
        load(path)
