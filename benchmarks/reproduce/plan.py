"""What the full and the quick reproduction run."""

from dataclasses import dataclass

from benchmarks.reproduce.splits import ADULT, DATED, ODDS, PARITY, SYNTHETIC, UNDATED, Setting


@dataclass(frozen=True)
class Knobs:
    """The settings that each method is run at, for each game."""

    strengths: dict[str, tuple[float, ...]]  # Zhang's
    aims: dict[str, tuple[float, ...]]  # Agarwal's gaps


@dataclass(frozen=True)
class Point:
    """One point of Table 3's grid. The model and its adversary have the same depth and width."""

    depth: int
    width: int
    rate: float
    n_steps: int
    adversary_steps: int


@dataclass(frozen=True)
class Study:
    """A comparison of the classical and the fair network, as the second paper proposes."""

    data: str
    strengths: tuple[tuple[str, float], ...]  # each sensitive attribute, and its weight
    favourable: int
    n_steps: int


@dataclass(frozen=True)
class Plan:
    sweeps: dict[Setting, Knobs]  # of Tables 1 and 2
    n_draws: int  # of the test rows, to show how much a baseline's figures depend on them
    explained: Setting
    seeds: tuple[int, ...]
    direct_bounds: tuple[float, ...]
    grids: dict[Setting, tuple[Point, ...]]
    grid_strengths: tuple[float, ...]
    studies: tuple[Study, ...]
    trade_offs: tuple[Study, ...]  # one attribute, at rising weights
    tolerance: float  # of the Shapley values


_ADULT = Setting(ADULT, n_hidden=50, batch_size=512, n_steps=2_000)
_DATED, _UNDATED = (Setting(data, 32, 128, 2_000) for data in (DATED, UNDATED))
# With projection, the gap in parity falls steeply between strengths of 0.02 and 0.06.
_FINE = Knobs(
    {
        PARITY: (0.028, 0.034, 0.042, 0.06, 0.2, 2, 10, 32),
        ODDS: (0.02, 0.1, 0.5, 2, 6, 14, 32, 64, 128),
    },
    {PARITY: (0.09, 0.07, 0.05, 0.03, 0.015, 0.004), ODDS: (0.08, 0.05, 0.025, 0.005)},
)
# A gap on COMPAS's 1,056 test rows has a sampling error of 0.03, so fine steps tell little.
_COARSE = Knobs(
    {PARITY: (0.05, 0.2, 0.5, 2, 10), ODDS: (0.1, 0.5, 2, 6, 32)},
    dict.fromkeys((PARITY, ODDS), (0.07, 0.03, 0.005)),
)
FULL = Plan(
    sweeps={_ADULT: _FINE, _DATED: _COARSE, _UNDATED: _COARSE},
    n_draws=30,
    explained=_ADULT,
    seeds=(0, 1, 2, 3, 4),
    direct_bounds=(0.1, 0.09, 0.08, 0.07, 0.06, 0.05, 0.04, 0.03, 0.02, 0.015, 0.01, 0.005),
    grids={
        # Every pair of depth and rate twice, and every value of each other setting.
        _ADULT: (
            Point(2, 32, 1e-4, 2_500, 1),
            Point(2, 32, 1e-3, 2_500, 1),
            Point(3, 32, 1e-4, 2_500, 1),
            Point(3, 32, 1e-3, 2_500, 1),
            Point(2, 32, 1e-4, 5_000, 1),
            Point(2, 32, 1e-3, 2_500, 5),
            Point(3, 32, 1e-4, 2_500, 5),
            Point(3, 32, 1e-3, 5_000, 1),
        ),
        _DATED: (
            Point(0, 16, 1e-4, 2_500, 1),
            Point(0, 24, 1e-3, 2_500, 5),
            Point(1, 24, 1e-4, 2_500, 5),
            Point(1, 16, 1e-3, 2_500, 1),
            Point(2, 24, 1e-4, 2_500, 1),
            Point(2, 16, 1e-3, 2_500, 1),
            Point(0, 24, 1e-4, 5_000, 5),
            Point(0, 16, 1e-3, 5_000, 1),
            Point(1, 16, 1e-4, 5_000, 1),
            Point(1, 24, 1e-3, 2_500, 5),
            Point(2, 16, 1e-4, 2_500, 5),
            Point(2, 24, 1e-3, 5_000, 1),
        ),
    },
    grid_strengths=(1, 10, 0.3, 3, 0.1, 0.03),
    studies=tuple(Study(data, (("race", 3), ("sex", 1)), 0, 2_000) for data in (UNDATED, DATED)),
    trade_offs=tuple(Study(ADULT, (("sex", weight),), 1, 2_000) for weight in (0, 1, 3, 8)),
    tolerance=5e-4,
)

_SYNTHETIC = Setting(SYNTHETIC, n_hidden=16, batch_size=128, n_steps=400)
QUICK = Plan(
    sweeps={_SYNTHETIC: Knobs({PARITY: (0.5, 8), ODDS: (8,)}, {PARITY: (0.02,), ODDS: (0.02,)})},
    n_draws=2,
    explained=_SYNTHETIC,
    seeds=(0, 1),
    direct_bounds=(0.06, 0.02),
    grids={_SYNTHETIC: (Point(0, 8, 1e-2, 200, 2), Point(2, 8, 1e-2, 200, 1))},
    grid_strengths=(1, 4),
    studies=(Study(SYNTHETIC, (("sex", 8), ("housing", 1)), 1, 400),),
    trade_offs=(Study(SYNTHETIC, (("sex", 8),), 1, 100),),
    tolerance=3e-3,
)
