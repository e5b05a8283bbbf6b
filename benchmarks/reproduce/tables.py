"""Tables 1 and 2: accuracy at each bound, best on test and selected on validation."""

from collections.abc import Iterator
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.reproduce import paper
from benchmarks.reproduce.methods import sweep
from benchmarks.reproduce.page import GAMES, NOTHING, table
from benchmarks.reproduce.plan import Plan
from benchmarks.reproduce.runs import Job, Runs
from benchmarks.reproduce.splits import ADULT, ODDS, PARITY, Setting, baseline

_COUNTED = ("Agarwal", "Zhang", "Direct solver")
_TARGET_BOUNDS = [bound for bound in paper.BOUNDS if bound >= 0.02]


def report(plan: Plan, runs: Runs, pictures: Path) -> list[str]:
    jobs = list(_jobs(plan))
    rows = []
    for job, result in zip(jobs, runs.results("Tables 1 and 2", jobs), strict=True):
        setting, game, method, seed, _ = job.arguments
        keys = {"data": setting.data, "game": game, "method": method, "seed": seed}
        rows += [keys | run for run in result]
    found = pd.DataFrame(rows)
    is_base = found["method"] == "Baseline"
    repaired = found[~is_base]
    return [
        _baselines(found[is_base]),
        _draws(plan, runs),
        _run_counts(repaired, plan),
        *(
            _accuracies(game, data, repaired.query("game == @game and data == @data"), plan)
            for game, data in product(GAMES, repaired["data"].unique())
        ),
        *([_differences(repaired[repaired["data"] == ADULT])] if ADULT in {*found["data"]} else []),
    ]


def best_on_test(runs: pd.DataFrame, bound: float) -> float:
    """The paper's figure: the highest test accuracy of any run whose test gap is in the bound."""
    return runs["accuracy"][runs["gap"] <= bound].max()


def selected(runs: pd.DataFrame, bound: float) -> pd.DataFrame:
    """For each seed that has one, the run that validation rows alone would choose."""
    within = runs[runs["validation_gap"] <= bound]
    return within.loc[within.groupby("seed")["validation_accuracy"].idxmax()]


def redrawn(setting: Setting, draw: int) -> dict[str, float]:
    model = baseline(setting, 0, draw=draw)
    test = model.rows.test
    decisions = model.logits(test.matrix) > 0
    return {"accuracy": test.accuracy(decisions), "gap": test.gap(decisions, ODDS)}


def _jobs(plan: Plan) -> Iterator[Job]:
    for (setting, tried), seed, game in product(plan.sweeps.items(), plan.seeds, GAMES):
        sweeps = [("Baseline", ())]
        for name, knobs in (("Agarwal", tried.aims[game]), ("Zhang", tried.strengths[game])):
            sweeps += product((name, f"{name}, perturbed"), zip(knobs))  # slow, so a job each
        shares = tuple(step / 50 for step in range(51))
        sweeps.append(("Feldman", shares) if game == PARITY else ("Hardt", ()))
        sweeps.append(("Direct solver", plan.direct_bounds))
        yield from (Job(sweep, (setting, game, method, seed, knobs)) for method, knobs in sweeps)


def _baselines(found: pd.DataFrame) -> str:
    rows = []
    for data, runs in found.groupby("data", sort=False):
        accuracy = runs["accuracy"][runs["game"] == PARITY]
        gaps = runs.groupby("game")["gap"].mean()
        spread = f"{_percent(accuracy.min())} to {_percent(accuracy.max())}"
        rows.append([data, _percent(accuracy.mean()), spread, *(f"{gaps[g]:.3f}" for g in GAMES)])
    header = ["Data", "Test accuracy, %", "Over seeds", *(f"Gap in {n}" for n in GAMES.values())]
    return table("Baseline networks", header, rows)


def _draws(plan: Plan, runs: Runs) -> str:
    rows = []
    for setting in (setting for setting in plan.sweeps if setting.data != ADULT):
        jobs = [Job(redrawn, (setting, draw)) for draw in range(plan.n_draws)]
        found = pd.DataFrame(runs.results(f"Other test rows of {setting.data}", jobs))
        accuracy = map(_percent, found["accuracy"].agg(["mean", "std", "min", "max"]))
        rows.append([setting.data, *accuracy, f"{found['gap'].std():.3f}"])
    header = ["Data", "Mean accuracy, %", "Standard deviation", "Lowest", "Highest"]
    title = f"The baseline network over {plan.n_draws} draws of the test rows"
    return table(title, [*header, f"Standard deviation of the gap in {GAMES[ODDS]}"], rows)


def _run_counts(found: pd.DataFrame, plan: Plan) -> str:
    counts = found.groupby(["data", "game", "method"], sort=False).size()
    asked = len(plan.seeds) * len(plan.direct_bounds)
    rows = [
        [data, GAMES[game], *(runs[data, game, method] for method in _COUNTED)]
        for (data, game), runs in counts.groupby(level=["data", "game"], sort=False)
    ]
    header = ["Data", "Game", "Agarwal", "Zhang", f"Direct solver: bounds met, of {asked}"]
    return table("Runs behind each row of Tables 1 and 2", header, rows)


def _accuracies(game: str, data: str, found: pd.DataFrame, plan: Plan) -> str:
    printed, rows = paper.ACCURACY.get((game, data), {}), []
    for method, runs in found.groupby("method", sort=False):
        lines = {}
        if method in printed:
            lines["paper"] = [NOTHING if v is None else f"{v:.2f}" for v in printed[method]]
        lines["best on test"] = [_percent(best_on_test(runs, bound)) for bound in paper.BOUNDS]
        lines["selected"] = [_mean(selected(runs, b), len(plan.seeds)) for b in paper.BOUNDS]
        for position, (source, cells) in enumerate(lines.items()):
            rows.append(["" if position else f"**{method}**", source, *cells])
    title = f"Table {1 if game == PARITY else 2}, {GAMES[game]}: {data}"
    return table(title, ["Method", "Figure", *paper.BOUNDS], rows)


def _differences(adult: pd.DataFrame) -> str:
    rows = []
    for (game, method), runs in adult.groupby(["game", "method"], sort=False):
        if method.endswith("perturbed"):
            printed = dict(zip(paper.BOUNDS, paper.ACCURACY[game, ADULT][method], strict=True))
            ahead = [100 * best_on_test(runs, bound) - printed[bound] for bound in _TARGET_BOUNDS]
            rows.append(
                [GAMES[game], method, *(NOTHING if np.isnan(a) else f"{a:+.2f}" for a in ahead)]
            )
    title = "Perturbed rows on Adult: our best on test less the paper's, in points"
    return table(title, ["Game", "Method", *_TARGET_BOUNDS], rows)


def _mean(chosen: pd.DataFrame, n_seeds: int) -> str:
    if chosen.empty:
        return NOTHING
    short = f", n={len(chosen)}" if len(chosen) < n_seeds else ""
    return f"{_percent(chosen['accuracy'].mean())} ({chosen['gap'].mean():.3f}{short})"


def _percent(share: float) -> str:
    return NOTHING if np.isnan(share) else f"{100 * share:.2f}"
