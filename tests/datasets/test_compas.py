import pytest

from fairness_shap_ext.datasets import load_compas

JAIL = "2013-01-01 06:00:00,2013-01-03 18:00:00"
CLEAN = f"""\
sex,age,race,juv_fel_count,juv_misd_count,juv_other_count,priors_count,days_b_screening_arrest,\
c_jail_in,c_jail_out,c_charge_degree,is_recid,priors_count,two_year_recid
Male,20,Hispanic,0,0,0,0,-1,{JAIL},F,0,0,0
Male,21,African-American,1,2,3,4,-30,{JAIL},F,1,4,1
Male,22,Caucasian,0,0,0,0,31,{JAIL},F,0,0,0
Male,23,Caucasian,0,0,0,0,-31,{JAIL},F,0,0,0
Male,24,Caucasian,0,0,0,0,,,,F,0,0,0
Female,25,Caucasian,0,0,0,7,30,2013-02-01 12:00:00,2013-02-01 06:00:00,M,1,7,0
"""


@pytest.fixture
def load(tmp_path):
    def load(text, **options):
        (tmp_path / "compas-scores-two-years.csv").write_bytes(text.encode())
        return load_compas(folder=tmp_path, **options)

    return load


def test_rows_are_prepared_as_in_the_paper_with_length_of_stay(load):
    data = load(CLEAN)
    assert list(data.X.to_dict("list").items()) == [
        ("age", [21, 25]),
        ("sex", ["Male", "Female"]),
        ("race", ["African-American", "Caucasian"]),
        ("c_charge_degree", ["F", "M"]),
        ("priors_count", [4, 7]),
        ("length_of_stay", [2.5, 0.0]),
        ("juv_fel_count", [1, 0]),
        ("juv_misd_count", [2, 0]),
        ("juv_other_count", [3, 0]),
    ]
    assert data.y.to_dict() == {0: 1, 1: 0}
    assert data.X.index.equals(data.y.index)
    assert list(data.X[data.sensitive].cat.categories) == ["African-American", "Caucasian"]


def test_jail_dates_are_days_since_1970(load):
    X = load(CLEAN, jail_dates=True).X
    assert X.iloc[0, 5:7].to_dict() == {"c_jail_in": 15_706.25, "c_jail_out": 15_708.75}
    assert "length_of_stay" not in X


@pytest.mark.parametrize(
    "text",
    [
        pytest.param(CLEAN.replace("\n", "\r\n"), id="crlf"),
        pytest.param("\ufeff" + CLEAN, id="bom"),
        pytest.param(CLEAN.replace("\n", "\n\n"), id="blank lines"),
        pytest.param(CLEAN.upper(), id="upper case"),
        pytest.param(CLEAN.replace(",", " , "), id="padded"),
        pytest.param(CLEAN.replace(" ", "T"), id="iso times"),
        pytest.param(CLEAN.replace("30,", "30.0,").replace("1\n", "1.0\n"), id="saved by pandas"),
    ],
)
def test_a_resaved_file_gives_the_same_data(load, text):
    data, clean = load(text), load(CLEAN)
    assert data.X.equals(clean.X)
    assert data.y.equals(clean.y)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (CLEAN.replace(",", ";"), "which starts 'sex;age;.*separated by commas"),
        ("COMPAS" + "," * 13 + "\n" + CLEAN, "which starts 'compas.*names on the first line"),
        ("COMPAS\n" + CLEAN, "14 fields where its first line names 1"),
        ("\n" + CLEAN, "names on the first line"),
        (CLEAN.replace("1\n", "2\n"), "'2' for two_year_recid on line 3; expected 0 or 1"),
        (CLEAN.replace("two_year_recid", "label"), "has no column two_year_recid"),
        (CLEAN.replace("2013-02-01", "01/02/2013"), "'01/02/2013 06:00:00' for c_jail_out"),
        (CLEAN.replace(" 12:00:00", ""), "'2013-02-01' for c_jail_in on line 7"),
        (CLEAN.replace("African-", "African "), "'African American' for race on line 3"),
        (CLEAN + "Male,26,Caucasian", "'' for two_year_recid on line 8"),
        (CLEAN.splitlines()[0], "has no usable rows"),
    ],
    ids=lambda value: value[:24],
)
def test_a_file_that_could_be_misread_is_refused_with_the_cause(load, text, cause):
    with pytest.raises(ValueError, match=cause):
        load(text)
