"""Compile kernels, run them on threads, and show progress."""

import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from multiprocessing import parent_process
from numbers import Integral
from typing import Any, Self, TypeVar, cast

import numba
from joblib import cpu_count
from numba.core.registry import CPUDispatcher

Function = TypeVar("Function", bound=Callable[..., Any])
Task = TypeVar("Task")
Result = TypeVar("Result")

PROGRESS_DELAY = 2.0  # seconds


class _Interruptible(CPUDispatcher):  # type: ignore[misc]
    """A compiled function that Ctrl-C stops with a plain KeyboardInterrupt."""

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        try:
            return super().__call__(*args, **kwargs)
        except SystemError as error:
            # A signal's handler runs as Numba wraps the result, which buries what it raises.
            cause: BaseException = error
            while isinstance(cause, SystemError) and cause.__cause__:
                cause = cause.__cause__
            raise cause from None

    def _compile_for_args(self, *args: Any) -> Any:
        """Compile off the main thread, as LLVM's callbacks there would swallow the interrupt."""
        pool = ThreadPoolExecutor(1)
        compiling = pool.submit(super()._compile_for_args, *args)
        pool.shutdown(wait=False)
        return compiling.result()


def kernel(function: Function) -> Function:
    """Compile a serial kernel that releases the GIL.

    Numba's own threading layers abort after a fork or under concurrent callers, so threads
    come from `in_order`. Sums may be reordered; NaN keeps its meaning.
    """
    options = {"nogil": True, "fastmath": {"reassoc", "nsz"}, "error_model": "numpy"}
    try:
        compiled = numba.njit(cache=True, **options)(function)
    except RuntimeError:  # no writable folder for the cache
        compiled = numba.njit(**options)(function)
    if isinstance(compiled, CPUDispatcher):  # unless NUMBA_DISABLE_JIT is set
        compiled.__class__ = _Interruptible
    return cast(Function, compiled)


def thread_count(n_jobs: int | None) -> int:
    """Default all cores, but one in a worker process, whose siblings have the others."""
    if n_jobs is None:
        return int(cpu_count()) if parent_process() is None else 1
    if not isinstance(n_jobs, Integral) or n_jobs == 0:
        raise ValueError(f"n_jobs={n_jobs!r} counts no threads. Pass 1 or more, or -1 for all.")
    return n_jobs if n_jobs > 0 else max(int(cpu_count()) + 1 + n_jobs, 1)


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
