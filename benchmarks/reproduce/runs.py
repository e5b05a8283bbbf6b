"""Run jobs on several cores, and store each result whole so that none is computed twice."""

import hashlib
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar, get_type_hints

from joblib import Parallel, delayed
from threadpoolctl import threadpool_limits
from tqdm import tqdm

from fairness_shap_ext.storage import Format

Result = TypeVar("Result")
_FORMAT = Format("fairness-shap-ext/reproduction-run", version=1)


@dataclass(frozen=True)
class Job:
    """A call. Its arguments say all that it depends on, and so name its file."""

    function: Callable[..., Any]
    arguments: tuple[Any, ...]

    def __str__(self) -> str:
        return f"{self.function.__name__}{self.arguments!r}"

    @property
    def file_name(self) -> str:
        digest = hashlib.sha256(str(self).encode()).hexdigest()
        return f"{self.function.__name__}-{digest[:16]}.json"


@dataclass(frozen=True)
class _Run(Generic[Result]):
    job: str
    cpu_seconds: float
    result: Result


class Runs:
    def __init__(self, folder: Path, n_jobs: int) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._folder, self._n_jobs = folder, n_jobs
        self.cpu_seconds = 0.0  # that the results handed out took, whenever they were computed

    def results(self, title: str, jobs: Sequence[Job]) -> list[Any]:
        paths = [self._folder / job.file_name for job in jobs]
        pending = [pair for pair in zip(jobs, paths, strict=True) if not pair[1].exists()]
        print(f"{title}: {len(pending):,} of {len(jobs):,} runs to do", flush=True)
        parallel = Parallel(self._n_jobs, return_as="generator_unordered")
        finished = parallel(delayed(_run)(*pair) for pair in pending)
        for _ in tqdm(finished, total=len(pending), leave=False, disable=None):
            pass
        runs = [
            _FORMAT.read(path, _Run[get_type_hints(job.function)["return"]])
            for job, path in zip(jobs, paths, strict=True)
        ]
        self.cpu_seconds += sum(run.cpu_seconds for run in runs)
        return [run.result for run in runs]


def _run(job: Job, path: Path) -> None:
    with threadpool_limits(1):
        start = time.process_time()
        result = job.function(*job.arguments)
    _FORMAT.write(path, _Run(str(job), time.process_time() - start, result))
