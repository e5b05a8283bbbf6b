"""Redraw the manual's pictures from its own examples: python docs/images/draw.py."""

import os
import re
from pathlib import Path
from tempfile import TemporaryDirectory

IMAGES = Path(__file__).resolve().parent


def run_examples(page):
    names = {}
    for block in re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.M | re.S):
        exec(block, names)
    return names


with TemporaryDirectory() as folder:
    os.chdir(folder)
    readme = run_examples(IMAGES.parents[1] / "README.md")
    repairing = run_examples(IMAGES.parent / "repairing.md")
readme["e"].plot().figure.savefig(IMAGES / "explanation.png", dpi=100)
repairing["r"].plot().savefig(IMAGES / "repair.png", dpi=90)
repairing["frontier"].plot().figure.savefig(IMAGES / "frontier.png", dpi=100)
