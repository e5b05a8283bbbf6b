"""Every entry on every case: time, peak memory, and the ratios to `predict` and to a peer.

Each cell runs in a fork, so that its peak memory is its own and a slow one can be stopped.
"""

import contextlib
import multiprocessing
import signal
import warnings
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from functools import cache
from typing import Any

from benchmarks.harness import Report, duration, timed
from benchmarks.matrix.cases import Case, cases
from benchmarks.matrix.entries import TABLES, Entry, Prepare
from benchmarks.memory import with_peak

_MOST_SECONDS = 60  # for one cell
_PEER_SECONDS = 1  # a peer that takes longer on some of the rows is scaled up to all


def run(quick: bool, titles: tuple[str, ...] = tuple(TABLES)) -> None:
    warnings.simplefilter("ignore")
    print(
        "\nA cell gives the time, the peak memory above the data, the time in `predict`s of the "
        "model (p), and the speed over the peer's (x). * marks a result short of its tolerance."
    )
    every = cases(quick)
    for title in titles:
        entries = TABLES[title]
        for entry in entries:
            # Load the code. Ours takes other kernels for a small model, so it needs the real one.
            with contextlib.suppress(ValueError):  # the cell will say so
                entry.prepare(every["middle"][1].head(2_000))()
                if entry.peer is not None:
                    entry.peer(cases(True)["middle"][1])()
        report = Report(title, "Case", *(entry.name for entry in entries))
        for name, (way, case) in every.items():
            chosen = [way is None or way in entry.ways for entry in entries]
            if any(chosen):
                _ = case.model, case.rival if "two models" in title else None  # before the forks
                cells = zip(entries, chosen, strict=True)
                report.add(name, *(_cell(entry, case) if run else "" for entry, run in cells))


def _cell(entry: Entry, case: Case) -> str:
    try:
        seconds, megabytes, converged = _in_a_fork(_measure, entry.prepare, case)
    except BrokenExecutor:
        return f"over {_MOST_SECONDS} s"
    except ValueError as error:
        return f"refused: {str(error)[:60]}"
    parts = [duration(seconds) + "*" * (not converged), f"{megabytes:,.0f} MB"]
    parts.append(f"{_figure(seconds / _predict_seconds(case))}p")
    if entry.peer is not None:
        try:
            theirs = _peer_seconds(entry.peer, case.head(entry.peer_rows), entry.fewest_peer_rows)
            parts.append(f"{_figure(theirs / seconds)}x")
        except BrokenExecutor:
            parts.append("peer stopped")
        except Exception:  # it does not do this job
            parts.append("peer fails")
    return ", ".join(parts)


def _figure(ratio: float) -> str:
    return f"{ratio:,.0f}" if ratio >= 10 else f"{ratio:.2g}"


def _in_a_fork(function: Callable[..., Any], *arguments: Any) -> Any:
    # An alarm, since a limit on CPU time makes Linux count that time in whole ticks.
    fork = multiprocessing.get_context("fork")
    with ProcessPoolExecutor(1, fork, signal.alarm, (_MOST_SECONDS,)) as process:
        return process.submit(function, *arguments).result()


def _measure(prepare: Prepare, case: Case) -> tuple[float, float, bool]:
    job = prepare(case)
    (seconds, result), megabytes = with_peak(lambda: timed(job, warm=False))
    if seconds < 0.3:
        seconds = timed(job, 3, warm=False)[0]
    return seconds, megabytes, getattr(result, "converged", True)


def _prediction(case: Case) -> Callable[[], Any]:
    X = case.data[0]
    return lambda: case.model.predict_proba(X)


@cache
def _predict_seconds(case: Case) -> float:
    return _in_a_fork(_measure, _prediction, case)[0]


@cache
def _peer_seconds(prepare: Prepare, case: Case, fewest: int) -> float:
    return _in_a_fork(_scaled, prepare, case, fewest)


def _scaled(prepare: Prepare, case: Case, fewest: int) -> float:
    """Run on ever more rows, then extend the line through the last two times."""
    signal.alarm(2 * _MOST_SECONDS)
    sizes, times = [0], [0.0]
    # The rise must stand clear of the noise in a peer's fixed cost.
    while sizes[-1] < case.rows and (
        len(sizes) < 3 or times[-1] - times[-2] < max(_PEER_SECONDS, times[-2] / 2)
    ):
        sizes.append(min(max(6 * sizes[-1], fewest), case.rows))
        some = case.head(sizes[-1])
        _ = some.data  # drawn before the clock starts
        times.append(timed(prepare(some), warm=False)[0])
    slope = (times[-1] - times[-2]) / (sizes[-1] - sizes[-2])
    return times[-1] + slope * (case.rows - sizes[-1])
