"""The page, as a browser shows it."""

import base64
import csv
import re
import shutil
from xml.etree import ElementTree

import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pytest

FEATURES = ['=HYPERLINK("x")', r"$\oops{$ 收入", '"><img src=x onerror=alert(1)>\x01']
GROUPS = {"Female": "@</td><script>alert(1)</script>", "Male": "{{ 7 * 7 }} $a^$"}
QUIET = (
    *("--disable-gpu", "--disable-quic", "--no-first-run"),
    *("--disable-background-networking", "--disable-component-update", "--disable-sync"),
)


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    if (chromium := shutil.which("chromium")) is None:
        pytest.skip("chromium is not on PATH")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium, args=QUIET)


@pytest.fixture(scope="module")
def odd_names(loans):
    model = loans.model
    return loans.audit(
        model=lambda rows: model.predict_proba(rows.set_axis(list(loans.features), axis=1)),
        X=loans.inputs.set_axis(FEATURES, axis=1),
        y=loans.y.rename("<b>y"),
        sensitive_features=loans.X["sex"].astype(str).map(GROUPS).rename("</title><i>"),
        alternatives=True,
    )


def visit(browser, path):
    """Open a page with the network off; any request but its own, or any message, is a fault."""
    page, faults = browser.new_context(offline=True).new_page(), []
    page.on("request", lambda request: request.url == path.as_uri() or faults.append(request.url))
    for event in ("console", "pageerror", "dialog"):
        page.on(event, lambda what: faults.append(what))
    page.goto(path.as_uri())
    assert faults == []
    return page


@pytest.mark.parametrize("name", ["full", "ten_groups"])
def test_the_page_opens_offline_with_its_charts_and_figures(browser, name, request, tmp_path):
    found = request.getfixturevalue(name)
    page = visit(browser, found.save(tmp_path))
    charts = page.evaluate("[...document.images].map(i => [i.naturalWidth, i.alt])")
    assert len(charts) == 4
    assert all(width > 0 and re.search(r"\d\.\d", alt) for width, alt in charts)
    rows = page.locator("table", has_text=f"Decisions by {found.disparities[-1].title}").last
    for group, row in zip(
        found.disparities[-1].groups, rows.locator("tbody tr").all(), strict=True
    ):
        cells = row.locator("bdi").all_inner_texts()
        assert cells[:2] == [group.name, f"{group.count:,.0f}"]
        assert cells[3] == f"{group.selection_rate.value:.1%}"
        assert cells[5] == f"{group.impact_ratio.value:.3f}"
    text = page.inner_text("main")
    assert text.startswith("Decision\nThe favourable outcome is approved = 1. The decision rule")
    assert text.endswith(found.provenance.decisions_hash)
    assert not re.search(r"(?i)\b(pass|fail|compli|legal|lawful|violat|nan\b)", text)
    page.emulate_media(media="print")
    page.set_viewport_size({"width": 680, "height": 900})  # A4, less its margins
    assert page.evaluate("document.documentElement.scrollWidth") == 680


def test_names_stay_text_in_the_browser(browser, odd_names, tmp_path):
    page = visit(browser, odd_names.save(tmp_path))
    assert page.locator("script, b, i").count() == 0
    assert page.evaluate("[...document.images].map(i => i.naturalWidth > 0)") == [True] * 4
    assert {*FEATURES, *GROUPS.values()} <= set(page.locator("th bdi").all_text_contents())


def test_names_stay_text_in_charts_and_spreadsheets(odd_names, tmp_path):
    page = odd_names.save(tmp_path).read_text("utf-8")
    charts = map(base64.b64decode, re.findall(r'base64,([^"]+)', page))
    texts = {text for chart in charts for text in ElementTree.fromstring(chart).itertext()}
    assert {*FEATURES[:2], *GROUPS.values()} <= texts
    with (tmp_path / "explanations.csv").open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    assert [row["feature"] for row in rows[:3]] == [f"'{FEATURES[0]}", *FEATURES[1:]]
    assert rows[0]["contrast"] == f"'{GROUPS['Female']} - {GROUPS['Male']}"
    assert float(rows[0]["value"]) < 0
    assert "\x01" not in repr(odd_names)


def test_saving_neither_reads_nor_changes_matplotlibs_state(loans, tmp_path):
    found = loans.measure()
    plain, figures = found.save(tmp_path).read_bytes(), plt.get_fignums()
    with matplotlib.rc_context({"text.usetex": True, "axes.facecolor": "black"}):
        settings = dict(matplotlib.rcParams)
        assert found.save(tmp_path).read_bytes() == plain
        assert (dict(matplotlib.rcParams), plt.get_fignums()) == (settings, figures)


def test_no_value_of_any_row_is_in_the_files(loans, tmp_path):
    X = loans.X.assign(name=[f"Person{row}" for row in range(3_000)])
    X["credit_score"] = np.where(X.index == 0, 654.321987, X["credit_score"])
    found = loans.audit(X=X.set_index(X["name"]), refit=True, alternatives=True)
    found.save(tmp_path)
    for path in tmp_path.iterdir():
        assert not re.search(rb"Person\d|654\.32", path.read_bytes())
