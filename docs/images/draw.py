"""Redraw the manual's pictures from its own examples: python docs/images/draw.py [NAME...].

The report's picture needs Playwright, and chromium on PATH.
"""

import re
import shutil
import sys
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

IMAGES = Path(__file__).resolve().parent


def run_examples(page):
    names = {}
    for block in re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.M | re.S):
        exec(block, names)
    return names


def explanation():
    readme = run_examples(IMAGES.parents[1] / "README.md")
    readme["e"].plot().figure.savefig(IMAGES / "explanation.png", dpi=100)


def repair():
    repairing = run_examples(IMAGES.parent / "repairing.md")
    repairing["r"].plot().savefig(IMAGES / "repair.png", dpi=90)
    repairing["frontier"].plot().figure.savefig(IMAGES / "frontier.png", dpi=100)


def report():
    """The page, down to the end of its first table."""
    from playwright.sync_api import sync_playwright

    run_examples(IMAGES.parent / "audit.md")
    with sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 900, "height": 700}, offline=True)
        page.goto(Path("audit/report.html").resolve().as_uri())
        table = page.locator("table").first.bounding_box()
        top = {"x": 0, "y": 0, "width": 900, "height": table["y"] + table["height"] + 8}
        page.screenshot(path=IMAGES / "report.png", full_page=True, clip=top)


DRAWINGS = {draw.__name__: draw for draw in (explanation, repair, report)}
for name in sys.argv[1:] or DRAWINGS:
    with TemporaryDirectory() as folder, chdir(folder):
        DRAWINGS[name]()
