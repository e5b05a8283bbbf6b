"""Every Python example in the README and the manual runs, in order within its page."""

import re
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

import fairness_shap_ext as fse

ROOT = Path(__file__).parents[1]
MANUAL = sorted((ROOT / "docs").glob("*.md"))
PAGES = [*sorted(ROOT.glob("*.md")), *MANUAL]
EXAMPLES = {
    page.name: blocks
    for page in PAGES
    if (blocks := re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.M | re.S))
}
NEEDS = {
    "dask.md": ["dask"],
    "frameworks.md": ["torch"],
    "perturbations.md": ["torch", "keras"],
    "plugins.md": ["fairness_shap_onnx"],
}


@pytest.mark.filterwarnings("ignore::DeprecationWarning:fairlearn")
@pytest.mark.filterwarnings("ignore:FigureCanvasAgg is non-interactive")
@pytest.mark.parametrize("page", EXAMPLES)
def test_the_examples_run(page, tmp_path, monkeypatch):
    for module in NEEDS.get(page, []):
        pytest.importorskip(module)
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "__main__"}
    try:
        for number, block in enumerate(EXAMPLES[page], 1):
            exec(compile(block, f"{page}, example {number}", "exec"), names)
    finally:
        plt.close("all")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_between_pages_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#\s]+\.\w+)[^)]*\)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_readme_links_to_every_page():
    readme = (ROOT / "README.md").read_text("utf-8")
    assert [page.name for page in MANUAL if f"(docs/{page.name})" not in readme] == []


def test_the_reference_has_every_public_name():
    reference = (ROOT / "docs" / "api.md").read_text("utf-8")
    listed = re.findall(r"^::: fairness_shap_ext\.(\w+)", reference, re.M)
    assert set(fse.__all__) - set(listed) == set()
