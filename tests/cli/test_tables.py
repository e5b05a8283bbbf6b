"""A file as people save it gives the clean file's values, or a message that names the cause."""

from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fairness_shap_ext.cli import tables
from fairness_shap_ext.cli.cells import Column, Known, Spelling, to_number
from fairness_shap_ext.cli.errors import InputError

CLEAN = "sex,zip,income\nF,01234,1234.5\nM,90210,-20.25\n#X,00501,3000\n"
VALUES = {
    "sex": ["F", "M", "#X"],
    "zip": ["01234", "90210", "00501"],
    "income": [1234.5, -20.25, 3000],
}
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def saved(text, name="t.csv", encoding="utf-8"):
    Path(name).write_bytes(text.encode(encoding))
    return Path(name)


def column(path, name, spelling=Spelling(), **options):  # noqa: B008
    sheet = tables.open_table(path, [*VALUES, name], decimal=spelling.decimal, **options)
    return Column(sheet, sheet.position(name, "The test"), name, spelling)


def read(path, **options):
    sex, code, income = (column(path, name, **options) for name in VALUES)
    found = sex.labels(), code.among(VALUES["zip"]), income.numbers()
    return {name: values.tolist() for name, values in zip(VALUES, found, strict=True)}


def cells(*texts, **spelling):
    lines = "".join(f'F,"{text}"\n' for text in texts)
    return column(saved(f"sex,a\n{lines}"), "a", Spelling(**spelling))


SAME = {
    "clean": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "decimal commas": SEMICOLONS,
    "thousands points": SEMICOLONS.replace("1234,5", "1.234,5").replace("3000", "3.000"),
    "thousands commas": CLEAN.replace("1234.5", '"1,234.5"').replace("3000", '"3,000"'),
    "typographic minus": CLEAN.replace("-", "\u2212"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2),
    "title": "Loans, 2024\n\n" + CLEAN,
    "padded title": "Loans,,\n,,\n" + CLEAN,
    "separator line": "sep=;\n" + SEMICOLONS,
    "empty rows": CLEAN.replace("\nM", "\n\n  \n,,\nM") + ",,\n",
    "spaces": CLEAN.replace(",", " , "),
    "header case": CLEAN.replace("sex,zip", "Sex,ZIP"),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "separators after the rows alone": CLEAN.replace("\n", ",\n").replace("e,\n", "e\n"),
    "a separator after the header alone": CLEAN.replace("e\n", "e,\n"),
    "quoted line break in a title": '"Loans,\n2024"\n' + CLEAN,
    "zeros lost in a spreadsheet": CLEAN.replace(",01", ",1").replace(",00", ","),
}


@pytest.mark.parametrize("form", SAME)
def test_an_ordinary_file_gives_the_clean_values(form):
    assert read(saved(SAME[form])) == VALUES


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (CLEAN + "F,01234\n", r"Data row 4 .* fields \(2\) from the header \(3\)"),
        (CLEAN.replace("1234.5", "1,234.5"), r"Data row 1 .* fields \(4\)"),
        (CLEAN + "F,01234,1\n" * 30_000 + "F,01234,1,2\n", r"Data row 30,004 .* fields \(4\)"),
        (CLEAN + "F,01234,1\n" * 200 + "F,01234,1,2,3\n", "Line 205 .* more fields"),
        (CLEAN.replace("M,", "M,x,").replace("-20.25", ""), r"Data row 2 .* fields \(4\)"),
        (CLEAN.replace("#X", "#REF!"), "'#REF!' in column 'sex', data row 3, is a spreadsheet's"),
        ("x" * 2_100_000, "a row of over 2 MB"),
        ("a," * 20_000, "20,001 columns; the limit"),
        (CLEAN + "Total,,4214.25\n", "begins with 'Total'"),
        (CLEAN.replace("3000", "about 3"), "'about 3' in column 'income', data row 3, is not a"),
        (CLEAN.replace("3000", "1e999"), "'1e999' in column 'income'"),
        (CLEAN.replace("3000", "18_25"), "'18_25' in column 'income'"),
        (CLEAN.replace("#X", "f"), "'f' in column 'sex', data row 3, is another spelling of 'F'"),
        (CLEAN.replace("#X", "F\u200b"), "is another spelling of 'F'"),
        (CLEAN.replace("M,", '"M,'), "quote"),
        (CLEAN + "F,01234,1\n" * 30_000 + 'F,01234,"1', "quote"),
        (CLEAN.replace("zip", "sex"), "has 2 of that name"),
        (CLEAN.replace("income", "pay"), "needs the column 'income'.*'sex', 'zip', 'pay'"),
        ("sex;zip;income\nF;01234;1.234\n", "--decimal"),
        ('sex,zip,income\nF,01234,"1,234"\n', "--decimal"),
        ("sex,zip,income\n,,\n", "no rows"),
        ("\n\n", "no rows"),
    ],
    ids=lambda value: value[-25:],
)
def test_a_doubtful_file_is_refused_with_its_cause(text, cause):
    with pytest.raises(InputError, match=cause):
        read(saved(text))


def test_a_last_row_is_no_summary_if_others_begin_alike():
    assert read(saved(CLEAN.replace("#X", "Average").replace("M,", "Average,")))["sex"] == [
        "F",
        *["Average"] * 2,
    ]


def test_a_number_may_mark_a_missing_value():
    assert cells("-999.0", "2", missing=["-999"]).numbers().isna().tolist() == [True, False]


def test_the_decimal_flag_settles_an_ambiguous_number():
    assert cells("1,234", decimal=",").numbers().tolist() == [1.234]
    assert cells("1,234", decimal=".").numbers().tolist() == [1234]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_never_guessed(encoding):
    path = saved(CLEAN.replace("#X", "Métis"), encoding=encoding)
    with pytest.raises(InputError, match="--encoding"):
        read(path)
    assert read(path, encoding=encoding)["sex"] == ["F", "M", "Métis"]


@pytest.mark.parametrize("name", ["a[1]", "a*", "a?", "it's'); --", "sex=M/a", "s3:/a"])
def test_a_name_means_one_file(name):
    Path(name).parent.mkdir(exist_ok=True)
    saved(CLEAN.replace("3000", "1"), "a1.csv")
    pd.DataFrame(VALUES).head(1).to_parquet("a1.parquet")
    pd.DataFrame(VALUES).to_parquet(Path(f"{name}.parquet").resolve())
    assert read(saved(CLEAN, f"{name}.csv")) == read(Path(f"{name}.parquet")) == VALUES


def test_parquet_keeps_its_types_and_its_gaps():
    stored = {"sex": [True, None], "n": pd.array([7, None], "Int64"), "code": ["12", "13"]}
    pd.DataFrame(stored).to_parquet(path := Path("t.parquet"))
    np.testing.assert_equal(column(path, "n").numbers().tolist(), [7, np.nan])
    np.testing.assert_equal(column(path, "n").among([5, 7]).cat.codes.tolist(), [1, -1])
    assert column(path, "code").inferred().tolist() == ["12", "13"]
    assert column(path, "sex").labels().dropna().tolist() == [True]


def test_a_workbook_gives_the_sheet_that_has_the_columns():
    with pd.ExcelWriter(path := Path("t.xlsx")) as book:
        pd.DataFrame({"Notes": ["Exported today"]}).to_excel(book, sheet_name="Read me")
        pd.DataFrame(VALUES).to_excel(book, sheet_name="2024", startrow=3, startcol=1, index=False)
    assert read(path) == VALUES
    with pd.ExcelWriter(path, mode="a") as book:
        pd.DataFrame(VALUES).assign(income=[1.234, "2,5", 3]).to_excel(book, sheet_name="2025")
    with pytest.raises(InputError, match=r"'2024', '2025'.*--sheet"):
        read(path)
    assert read(path, sheet="2025", spelling=Spelling(","))["income"] == [1.234, 2.5, 3]


@pytest.mark.parametrize("name", ["t.xlsx", "t.parquet"])
def test_a_file_of_another_format_is_refused(name):
    with pytest.raises(InputError, match="cannot be read as"):
        read(saved(CLEAN, name))


def test_a_workbooks_errors_are_refused_and_its_merged_cells_read():
    book = openpyxl.Workbook()
    for row in ([], [None, "sex", "income"], [None, "F", 1], [None, None, "#DIV/0!"]):
        book.active.append(row)
    book.active.merge_cells("B3:B4")
    book.save(path := Path("t.xlsx"))
    assert column(path, "sex").labels().tolist() == ["F", "F"]
    with pytest.raises(InputError, match="'#DIV/0!' in column 'income', data row 2"):
        column(path, "income").numbers()


def test_a_workbooks_dates_are_never_numbers():
    days = pd.to_datetime(["2024-01-31", "2024-02-01 12:30"], format="ISO8601")
    pd.DataFrame({"sex": [*"FM"], "day": days}).to_excel(path := Path("t.xlsx"))
    assert column(path, "day").inferred().tolist() == days.tolist()
    with pytest.raises(InputError, match=r"'2024-01-31.* is not a number"):
        column(path, "day").numbers()


def test_na_is_missing_unless_it_may_be_a_name(capsys):
    assert cells("NA", "F", "").labels().isna().tolist() == [True, False, True]
    assert "'NA' in column 'a' is read as missing" in capsys.readouterr().err
    with pytest.raises(InputError, match="'NA' in column 'a', data row 2, may be a name"):
        cells("EU", "NA").labels()
    assert cells("NA", "EU", missing=["NA"]).labels().isna().tolist() == [True, False]
    pd.DataFrame({"a": ["NA", "EU", None]}).to_parquet(path := Path("t.parquet"))
    assert column(path, "a").labels().dropna().tolist() == ["NA", "EU"]
    assert cells("NA", "EU", missing=[""]).labels().tolist() == ["NA", "EU"]
    assert cells("NA", "EU").among(["EU", "NA"]).tolist() == ["NA", "EU"]
    np.testing.assert_equal(cells("?", "2", missing=["?"]).numbers().tolist(), [np.nan, 2])


def test_labels_are_numbers_or_truths_only_if_all_are():
    assert cells("1", "1.0", "2").labels().tolist() == [1, 1, 2]
    assert cells("TRUE", "true", "False").labels().tolist() == [True, True, False]
    assert cells("1", "2", "3+").labels().tolist() == ["1", "2", "3+"]
    assert cells("01", "1").labels().tolist() == ["01", "1"]


def test_a_category_that_the_model_never_saw_is_kept_and_named(capsys):
    values = cells("Own ", "boat").among(["rent", "own"])
    assert (values.tolist(), list(values.cat.categories)[:2]) == (["own", "boat"], ["rent", "own"])
    assert "not fitted on 'boat' in column 'a'" in capsys.readouterr().err
    with pytest.raises(InputError, match="nor is any other cell"):
        cells("0", "1").among(["rent", "own"])


def test_where_the_model_does_not_tell_the_cells_do():
    assert cells("1", "2.5").inferred().tolist() == [1, 2.5]
    assert cells("01234", "90210").inferred().tolist() == ["01234", "90210"]
    assert cells("2024-02-01").inferred().tolist() == [pd.Timestamp(2024, 2, 1)]
    for doubtful in (["1", "2", "three"], ["01/02/2024"], ["own", "Own"], [" own"]):
        with pytest.raises(InputError, match="--text"):
            cells(*doubtful).inferred()


def test_long_codes_that_round_alike_are_different_values():
    assert Known(["12345678901234567890"]).find("12345678901234567891") is None


@given(st.floats(allow_nan=False, allow_infinity=False))
def test_a_number_is_read_exactly_in_either_convention(number):
    grouped = f"{number:,}"
    swapped = grouped.translate(str.maketrans(".,", ",."))
    assert to_number(grouped) == to_number(swapped, ",") == number
