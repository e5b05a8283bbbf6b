"""Markdown tables and small pictures."""

import io
from collections.abc import Iterable, Sequence
from pathlib import Path

import matplotlib.pyplot as plt
from PIL import Image

from benchmarks.reproduce.splits import ODDS, PARITY

GAMES = {PARITY: "demographic parity", ODDS: "equalised odds"}
NOTHING = "-"


def table(title: str, header: Sequence[object], rows: Iterable[Sequence[object]]) -> str:
    head, *body = (f"| {' | '.join(map(str, cells))} |" for cells in (header, *rows))
    return "\n".join([f"### {title}", "", head, "|---" * len(header) + "|", *body, ""])


def save(figure: plt.Figure, path: Path) -> None:
    """With a palette, which makes the file a third of the size."""
    drawn = io.BytesIO()
    figure.savefig(drawn, format="png", dpi=90)
    plt.close(figure)
    Image.open(drawn).convert("RGB").quantize(128, Image.Quantize.MAXCOVERAGE).save(
        path, optimize=True
    )
