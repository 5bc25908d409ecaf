"""What happens when a user audits after every batch, and stops at the first verdict that is not `undecided`."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

import jbop
from bench.validity.alarms import Benefits, as_costs, rare_large_losses, wins_and_losses
from bench.validity.batch import ALPHA, estimates_of, summary_of
from bench.validity.table import Line, generator, of_gamma

METHODS = ("anytime", "guarded")


@dataclass(frozen=True)
class Looks:
    """Each look sees `rows` new rows of each group, and if `is_cumulative` all earlier ones too."""

    case: str
    draw: Benefits
    groups: int
    rows: int
    looks: int
    gamma: float = 0.0
    is_cumulative: bool = True
    runs: int = 1000


def small_gain(rng: np.random.Generator, number: int, shape: tuple[int, ...]) -> np.ndarray:
    return rng.choice([-1.0, 0.0, 1.0], shape, p=[0.09, 0.8, 0.11])


CASES = [
    Looks("100 looks, wins and losses", wins_and_losses, 1, 100, 100),
    Looks("100 looks, rare large losses", rare_large_losses, 1, 100, 100),
    Looks("100 looks, a small gain", small_gain, 1, 100, 100, gamma=0.02),
    Looks("26 weekly looks at all rows so far", wins_and_losses, 2, 250, 26),
    Looks("26 weekly looks at that week's rows", wins_and_losses, 2, 250, 26, is_cumulative=False),
    *(Looks("one look", wins_and_losses, 1, rows, 1, runs=100) for rows in (100, 1000, 10_000, 50_000)),
]


def look_lines(wanted: str, seed: int) -> Iterator[Line]:
    """Each line describes γ's interval at the look at which the user stops."""
    for cell in CASES:
        if wanted not in cell.case:
            continue
        head = {"case": cell.case, "groups": cell.groups, "units": cell.rows, "gamma": f"{cell.gamma:g}"}
        for method, (low, high) in gamma_bounds(generator(seed, cell.case), cell).items():
            is_decided = (low > 0) | (high < 0)
            stop = np.where(is_decided.any(0), is_decided.argmax(0), -1), np.arange(cell.runs)
            yield head | {"method": method} | of_gamma(low[stop], high[stop], cell.gamma)


def gamma_bounds(rng: np.random.Generator, cell: Looks) -> dict[str, np.ndarray]:
    """`[2, looks, runs]` for each method. The runs are the groups of one audit; `jbop.audit` checks the first."""
    # Fresh rows at each look make separate audits, which no method claims to cover together.
    methods = METHODS if cell.is_cumulative else METHODS[1:]
    bounds: dict[str, list] = {method: [] for method in methods}
    summary, first_run = None, np.empty((cell.groups, 0))
    for number in range(1, cell.looks + 1):
        benefits = cell.draw(rng, number, (cell.runs, cell.groups, cell.rows))
        batch = summary_of(_arguments(benefits))
        summary = summary.merge(batch) if summary and cell.is_cumulative else batch
        first_run = np.hstack([first_run, benefits[0]]) if cell.is_cumulative else benefits[0]
        for method in methods:
            intervals = estimates_of(summary, method, cell.groups)[0].intervals
            ends = intervals.low(ALPHA / 2), intervals.high(ALPHA / 2 / cell.groups)
            bounds[method].append(np.reshape(ends, (2, cell.runs, cell.groups)).min(2))
    for method in methods:
        declared = cell.groups if method == "anytime" else None
        gamma = jbop.audit(**_arguments(first_run), method=method, num_groups=declared).gamma
        np.testing.assert_allclose(bounds[method][-1][:, 0], (gamma.low, gamma.high), rtol=1e-6, atol=1e-9)
    return {method: np.stack(by_look, 1) for method, by_look in bounds.items()}


def _arguments(benefits: np.ndarray) -> dict[str, Any]:
    return as_costs(benefits) | {"loss_range": (0, 1)}
