"""--max-gap passes only when every group was compared."""

import pandas as pd
import pytest

CHECK = "audit --scores hired --data t.csv --out report --max-gap 0.1 --sensitive group"
EVEN = [(group, hired, fit) for group in "ab" for hired in (0, 1) for fit in (0, 1)] * 10


@pytest.fixture(autouse=True)
def _without_drawing(monkeypatch):
    monkeypatch.setattr("fairness_shap_ext.auditing.page.render", lambda _found: "A page")


def write(rows, **more):
    pd.DataFrame(rows, columns=["group", "hired", "fit"]).assign(**more).to_csv("t.csv")


def test_a_withheld_group_stops_the_check_until_it_is_counted(run):
    write(EVEN + [("c", 0, 1)] * 4)
    done = run(CHECK)
    assert (done.code, "checked for 'c'" in done.err, "--min-count 1" in done.err) == (2, 1, 1)
    assert "Not compared, for having fewer than 5 rows: c." in " ".join(done.out.split())
    counted = run(f"{CHECK} --min-count 1")
    assert (counted.code, "0.5, is over" in counted.err) == (3, True)


def test_a_rate_that_has_no_rows_stops_the_check(run):
    write([row for row in EVEN if row[::2] != ("b", 1)])
    for game in ("equalized_odds", "equal_opportunity"):
        done = run(f"{CHECK} --target fit --game {game}")
        assert (done.code, "no rows for 'b among" in done.err) == (2, True), done.err


def test_under_controls_a_group_may_be_absent_from_a_stratum(run):
    write(EVEN + [("a", 1, 2)] * 10)
    assert run(f"{CHECK} --control fit --game conditional_demographic_parity").code == 0


def test_rows_unknown_in_one_column_are_checked_by_the_other(run):
    write(EVEN + [("a", 1, 1)] * 40, race=[*"x" * 40, *"y" * 40, *[None] * 40])
    done = run(f"{CHECK} race")
    assert (done.code, "0.25, is over" in done.err) == (3, True)


def test_a_pass_says_how_many_rows_it_could_not_check(run):
    write(EVEN + [(None, 1, 1)] * 7)
    done = run(CHECK)
    assert (done.code, "is within" in done.err, "not checked: 7" in done.err) == (0, True, True)
