"""Run the benchmarks on one core, and print Markdown tables."""

import argparse
import os
import platform
import time
from importlib import import_module, metadata
from pathlib import Path

JOBS = {
    "probability": "boosted:probability_gap",
    "margin": "boosted:margin_gap",
    "walks": "boosted:fused_walks",
    "sampler": "boosted:sampler",
    "memory": "memory:run",
    "trees": "frameworks:other_trees",
    "pipeline": "frameworks:pipeline",
    "networks": "networks:run",
    "kinds": "frameworks:kinds",
    "local-trees": "local:trees",
    "local-black-box": "local:black_box",
    "metrics": "metrics:run",
    "coverage": "coverage:run",
    "repairing": "repairing:run",
    "auditing": "auditing:run",
    "surrogate": "growth:surrogate",
    "calls": "growth:calls",
    "threads": "growth:threads",
    "matrix": "matrix:run",
    "cluster": "cluster:run",
}
# Libraries read these once, on import.
_ONE_THREAD = (
    *("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"),
    *("NUMBA_NUM_THREADS", "POLARS_MAX_THREADS"),
    *("TF_NUM_INTRAOP_THREADS", "TF_NUM_INTEROP_THREADS"),
)
_PACKAGES = (
    *("fairness-shap-ext", "numpy", "numba", "pandas", "scikit-learn", "shap", "fairlearn"),
    *("woodelf-explainer", "xgboost", "xgboost-cpu", "lightgbm", "catboost"),
    *("torch", "keras", "tensorflow", "tensorflow-cpu"),
)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("jobs", nargs="*", metavar="job", help=f"{', '.join(JOBS)}; default all")
    parser.add_argument("--quick", action="store_true", help="only show that every job runs")
    arguments = parser.parse_args()
    if unknown := [job for job in arguments.jobs if job not in JOBS]:
        parser.error(f"unknown job {unknown[0]!r}; choose from {', '.join(JOBS)}")
    os.environ.update(dict.fromkeys(_ONE_THREAD, "1"), CUDA_VISIBLE_DEVICES="")
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")

    print(f"{_processor()}, one thread, {platform.system()}, Python {platform.python_version()}.")
    print(f"{', '.join(filter(None, map(_version, _PACKAGES)))}.")
    print("Times are CPU seconds of the whole call, after a warm-up.")
    if arguments.quick:
        print("\nQuick mode: small models, few rows and few seeds. Do not quote these figures.")
    for job in arguments.jobs or JOBS:
        module, function = JOBS[job].split(":")
        start = time.perf_counter()
        getattr(import_module(f"benchmarks.{module}"), function)(arguments.quick)
        print(f"\n<!-- {job}: {time.perf_counter() - start:.0f} s in all -->", flush=True)


def _processor() -> str:
    listing = Path("/proc/cpuinfo")
    lines = listing.read_text().splitlines() if listing.exists() else []
    names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return next(names, platform.processor() or platform.machine())


def _version(package: str) -> str | None:
    try:
        return f"{package} {metadata.version(package)}"
    except metadata.PackageNotFoundError:
        return None


if __name__ == "__main__":
    main()
