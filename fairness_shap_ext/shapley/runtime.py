"""Compile kernels, run them on threads, and show progress."""

import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, Self, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])
Task = TypeVar("Task")
Result = TypeVar("Result")

PROGRESS_DELAY = 2.0  # seconds


def kernel(function: Function) -> Function:
    """Compile a serial kernel that releases the GIL.

    Numba's own threading layers abort after a fork or under concurrent callers, so threads
    come from `in_order`. Sums may be reordered; NaN keeps its meaning.
    """
    options = {"nogil": True, "fastmath": {"reassoc", "nsz"}, "error_model": "numpy"}
    try:
        return cast(Function, numba.njit(cache=True, **options)(function))
    except RuntimeError:  # no writable folder for the cache
        return cast(Function, numba.njit(**options)(function))


def in_order(
    work: Callable[[Task], Result], tasks: Iterable[Task], n_threads: int
) -> Iterator[Result]:
    """Map over tasks, in their order, so that sums do not depend on the number of threads."""
    listed = list(tasks)
    if n_threads == 1 or len(listed) < 2:
        yield from map(work, listed)
        return
    with ThreadPoolExecutor(n_threads) as pool:
        # A short queue bounds both the memory held and the wait after Ctrl-C.
        running: deque[Future[Result]] = deque()
        for task in listed:
            running.append(pool.submit(work, task))
            if len(running) > n_threads + 1:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()


class Progress:
    """A bar that appears only once the work has proved slow. `total` may be revised."""

    def __init__(self, shown: bool, total: float) -> None:
        self.total = total
        self._done = 0.0
        self._due = time.monotonic() + PROGRESS_DELAY if shown else float("inf")
        self._bar: Any = None

    def advance(self, amount: float) -> None:
        self._done += amount
        if self._bar is not None:
            self._bar.total = max(self.total, self._done)
            self._bar.update(amount)
        elif time.monotonic() >= self._due:
            from tqdm import tqdm

            layout = "Explaining {percentage:3.0f}%|{bar}| {remaining} left"
            total = max(self.total, self._done)
            self._bar = tqdm(total=total, initial=self._done, bar_format=layout, leave=False)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            self._bar.close()
