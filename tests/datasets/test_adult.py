import pytest

from fairness_shap_ext.datasets import load_adult

CLEAN = (
    "31, Private, 1000, Masters, 14, Divorced, Sales, Unmarried, Black, Female, "
    "1500, 0, 45, United-States, >50K\n"
    "62, ?, 2000, 9th, 5, Widowed, ?, Unmarried, White, Male, 0, 0, 10, United-States, <=50K\n"
    "24, Local-gov, 3000, HS-grad, 9, Separated, Tech-support, Own-child, Other, Male, "
    "0, 200, 38, Peru, <=50K\n"
    "47, Private, 4000, 11th, 7, Divorced, Sales, Unmarried, White, Male, 0, 0, 40, Mexico, <=50K\n"
)


@pytest.fixture
def load(tmp_path):
    def load(text, encoding="utf-8"):
        (tmp_path / "adult.data").write_bytes(text.encode(encoding))
        return load_adult("train", folder=tmp_path)

    return load


def test_rows_are_prepared_as_in_the_paper(load):
    data = load(CLEAN)
    assert list(data.X.to_dict("list").items()) == [
        ("age", [31, 24, 47]),
        ("workclass", ["Private", "Local-gov", "Private"]),
        ("education", ["Masters", "HS-grad", "11th"]),
        ("marital-status", ["Divorced", "Separated", "Divorced"]),
        ("occupation", ["Sales", "Tech-support", "Sales"]),
        ("relationship", ["Unmarried", "Own-child", "Unmarried"]),
        ("race", ["Black", "Other", "White"]),
        ("sex", ["Female", "Male", "Male"]),
        ("capital-gain", [1500, 0, 0]),
        ("capital-loss", [0, 200, 0]),
        ("hours-per-week", [45, 38, 40]),
        ("native-country", ["United-States", "other", "Mexico"]),
    ]
    assert data.y.to_dict() == {0: 1, 1: 0, 2: 0}
    assert data.X.index.equals(data.y.index)


def test_a_row_gets_the_same_codes_in_either_split(load, tmp_path):
    train = load(CLEAN)
    (tmp_path / "adult.test").write_text(f"|A title\n{CLEAN.splitlines()[0]}.\n\n")
    test = load_adult("test", folder=str(tmp_path))
    assert test.coded().equals(train.coded().head(1))
    assert test.y.tolist() == [1]


@pytest.mark.parametrize(
    "text",
    [
        pytest.param(CLEAN.replace("\n", "\r\n"), id="crlf"),
        pytest.param("\ufeff" + CLEAN, id="bom"),
        pytest.param("\n" + CLEAN.replace("\n", "\n\n"), id="blank lines"),
        pytest.param(CLEAN + "," * 14, id="empty cells"),
        pytest.param(CLEAN.replace(", ", ","), id="no spaces"),
        pytest.param(CLEAN.replace(", ", " , "), id="padded"),
        pytest.param(CLEAN.upper(), id="upper case"),
        pytest.param(CLEAN.replace("?", ""), id="blank for missing"),
    ],
)
def test_a_resaved_file_gives_the_same_data(load, text):
    data, clean = load(text), load(CLEAN)
    assert data.X.equals(clean.X)
    assert data.y.equals(clean.y)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (CLEAN.replace(", ", ";"), "fewer than 15 fields on line 1, which starts '31;Private"),
        ("Census\n" + CLEAN, "line 1, which starts 'Census'"),
        ("age" + ",name" * 14 + "\n" + CLEAN, "starts with a header row"),
        (CLEAN + "\n50, Private", "fewer than 15 fields on line 6"),
        ("".join(f"7,{row}\n" for row in CLEAN.splitlines()), "rows of 16 fields where 15"),
        (CLEAN.replace("Peru", "Peru, Lima"), "does not split into columns .*line 3"),
        (CLEAN.replace("1500", "1.500"), "'1.500' for capital-gain on line 1"),
        (CLEAN.replace("United-States", "USA"), "'USA' for native-country on line 1"),
        (CLEAN.replace(">50K", "1"), "'1' for income on line 1; expected one of <=50K, >50K"),
        ("", "has no usable rows"),
    ],
    ids=lambda value: value[:24],
)
def test_a_file_that_could_be_misread_is_refused_with_the_cause(load, text, cause):
    with pytest.raises(ValueError, match=cause):
        load(text)


def test_another_encoding_is_named_as_the_cause(load):
    with pytest.raises(ValueError, match="is not UTF-8"):
        load(CLEAN, "utf-16")


def test_an_unknown_split_is_refused(tmp_path):
    with pytest.raises(ValueError, match="'validation' but must be 'train' or 'test'"):
        load_adult("validation", folder=tmp_path)
