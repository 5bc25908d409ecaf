"""From cells to the lines of the table."""

import itertools
import zlib
from collections.abc import Iterator

import numpy as np
from scipy.stats import binom

from bench.validity.batch import ALPHA, Audits, simulate
from bench.validity.cells import Cell
from bench.validity.exact import greatest_miss
from bench.validity.peer import fairlearn_bounds
from bench.validity.sampling import true_bops

COLUMNS = (
    "section", "case", "groups", "units", "gamma", "method", "repetitions", "coverage", "low_missed", "high_missed",
    "all_benefit", "some_harmed", "groups_covered", "width", "warned", "missed_unwarned", "falls_short",
)  # fmt: skip
Line = dict[str, object]

# Among several hundred cells, a looser test would flag some by chance.
_SIGNIFICANCE = 0.001


def exceeds(misses: np.ndarray, level: float) -> bool:
    """Whether these are more misses than chance explains at this level."""
    return bool(binom.sf(misses.sum() - 1, len(misses), level) < _SIGNIFICANCE)


def cell_lines(cell: Cell, seed: int) -> Iterator[Line]:
    layout, truth = cell.layout, true_bops(cell.layout)
    sizes = sorted({units for _, units, _ in layout})
    shape = {"groups": len(truth), "units": sizes[0] if len(sizes) == 1 else f"{sizes[0]} to {sizes[-1]}"}
    gamma, units = truth.min(), sum(units * count for _, units, count in layout)
    head = {"case": cell.case, **shape, "gamma": f"{round(gamma, 6) + 0:.3g}"}
    # A cell's samples do not depend on which other cells are run.
    rng = np.random.default_rng([seed, zlib.crc32(f"{cell.case} {shape}".encode())])

    first = layout[0][0]
    has_range = first.loss in ("zero_one", "brier") or first.loss_range is not None
    is_proven = has_range and first.weights is None and first.cluster_sizes is None
    repetitions = 10_000 if units <= 100 else 2000
    results = simulate(rng, layout, repetitions, ["guarded", "t", *["bernstein"] * is_proven])
    if cell.bootstrap:
        results |= simulate(rng, layout, min(2000, max(200, 200_000 // units)), ["bootstrap"])
    for method, audits in results.items():
        yield (
            head | {"method": method} | _of_gamma(audits.low, audits.high, gamma) | _of_groups(audits, gamma)
        )
    if cell.fairlearn:
        low, high = fairlearn_bounds(rng, layout, cell.fairlearn)
        yield head | {"method": "fairlearn"} | _of_gamma(low, high, gamma)


def exact_lines() -> Iterator[Line]:
    cases = {"0-1 loss, BoP 0, the worst disagreement": 0.0, "0-1 loss, the worst BoP and disagreement": None}
    for (case, bop), rows in itertools.product(cases.items(), (2, 3, 5, 10, 15, 20, 30, 50, 100)):
        low = greatest_miss(rows, ALPHA / 2, bop)
        for groups in (1, 16, 256):
            high = 1 - (1 - greatest_miss(rows, ALPHA / 2 / groups, bop)) ** groups
            yield {
                "case": case,
                "groups": groups,
                "units": rows,
                "method": "guarded",
                "repetitions": "exact",
                "low_missed": f"{low:.4f}",
                "high_missed": f"{high:.4f}",
                "falls_short": "yes" * (max(low, high) > ALPHA / 2),
            }


def _of_gamma(low: np.ndarray, high: np.ndarray, gamma: float) -> Line:
    is_short = exceeds(low > gamma, ALPHA / 2) or exceeds(high < gamma, ALPHA / 2)
    return {
        "repetitions": len(low),
        "coverage": _share((low <= gamma) & (gamma <= high)),
        "low_missed": _share(low > gamma),
        "high_missed": _share(high < gamma),
        "all_benefit": _share(low > 0),
        "some_harmed": _share(high < 0),
        "width": f"{np.median(high - low):.3g}",
        "falls_short": "yes" * is_short,
    }


def _of_groups(audits: Audits, gamma: float) -> Line:
    missed = (audits.low > gamma) | (audits.high < gamma)
    line: Line = {
        "groups_covered": _share(audits.covers_groups),
        "warned": _share(audits.warned),
        "missed_unwarned": _share(missed & ~audits.warned),
    }
    return line | ({"falls_short": "yes"} if exceeds(~audits.covers_groups, ALPHA) else {})


def _share(flags: np.ndarray) -> str:
    return f"{flags.mean():.4f}"
