"""From cells to the lines of the table."""

import itertools
import zlib
from collections.abc import Iterator

import numpy as np
from scipy.stats import binom

from bench.validity.batch import ALPHA, Audits, simulate
from bench.validity.cells import SECTIONS, Cell
from bench.validity.exact import greatest_miss
from bench.validity.peer import fairlearn_bounds
from bench.validity.sampling import Layout, expected_rows, true_bops

COLUMNS = (
    "section", "case", "groups", "units", "gamma", "method", "repetitions", "coverage", "low_missed", "high_missed",
    "all_benefit", "some_harmed", "groups_covered", "bounded", "width", "times_t", "tipping_false",
    "falls_short",
)  # fmt: skip
Line = dict[str, object]

# Among several hundred cells, a looser test would flag some by chance.
_SIGNIFICANCE = 0.001


def exceeds(misses: np.ndarray, level: float) -> bool:
    """Whether these are more misses than chance explains at this level."""
    return bool(binom.sf(misses.sum() - 1, len(misses), level) < _SIGNIFICANCE)


def generator(seed: int, name: str) -> np.random.Generator:
    """A cell's samples do not depend on which other cells are run."""
    return np.random.default_rng([seed, zlib.crc32(name.encode())])


def section_lines(section: str, wanted: str, seed: int) -> Iterator[Line]:
    """Of the cells whose case holds the text `wanted`."""
    for cell in SECTIONS[section]():
        if wanted in cell.case:
            yield from _cell_lines(cell, seed)


def _cell_lines(cell: Cell, seed: int) -> Iterator[Line]:
    layout, truth = cell.layout, true_bops(cell.layout)
    sizes = sorted({units for _, units, _ in layout})
    shape = {"groups": len(truth), "units": sizes[0] if len(sizes) == 1 else f"{sizes[0]} to {sizes[-1]}"}
    gamma, rows = truth.min(), expected_rows(layout)
    head = {"case": cell.case, **shape, "gamma": f"{round(gamma, 6) + 0:.3g}"}
    rng = generator(seed, f"{cell.case} {shape}")

    first = layout[0][0]
    has_range = first.loss in ("zero_one", "brier") or first.loss_range is not None
    is_proven = has_range and first.weights is None and first.cluster_sizes is None
    repetitions = 5000 if rows <= 200 else 2000 if rows <= 5000 else 1000
    results = simulate(rng, layout, repetitions, ["guarded", "t", *["bernstein"] * is_proven])
    times_t = _times_as_wide(results["guarded"], results["t"])
    if cell.bootstrap:
        results |= simulate(rng, layout, min(2000, max(200, 200_000 // rows)), ["bootstrap"])
    for method, audits in results.items():
        line = head | {"method": method, "times_t": times_t * (method == "guarded")}
        yield (
            line | of_gamma(audits.low, audits.high, gamma) | _of_groups(audits) | _of_tipping(audits, layout)
        )
    if cell.fairlearn:
        low, high = fairlearn_bounds(rng, layout, cell.fairlearn)
        yield head | {"method": "fairlearn"} | of_gamma(low, high, gamma)


def exact_lines(wanted: str, seed: int) -> Iterator[Line]:
    cases = {"0-1 loss, BoP 0, the worst disagreement": 0.0, "0-1 loss, the worst BoP and disagreement": None}
    for (case, bop), rows in itertools.product(cases.items(), (2, 3, 5, 10, 15, 20, 30, 50, 100)):
        if wanted not in case:
            continue
        low = greatest_miss(rows, ALPHA / 2, bop)
        for groups in (1, 16, 256):
            high = 1 - (1 - (greatest_miss(rows, ALPHA / 2 / groups, bop) if groups > 1 else low)) ** groups
            yield {
                "case": case,
                "groups": groups,
                "units": rows,
                "method": "guarded",
                "repetitions": "exact",
                "low_missed": f"{low:.9f}",
                "high_missed": f"{high:.9f}",
                "falls_short": "yes" * (max(low, high) > ALPHA / 2),
            }


def of_gamma(low: np.ndarray, high: np.ndarray, gamma: float) -> Line:
    is_short = exceeds(low > gamma, ALPHA / 2) or exceeds(high < gamma, ALPHA / 2)
    return {
        "repetitions": len(low),
        "coverage": share((low <= gamma) & (gamma <= high)),
        "low_missed": share(low > gamma),
        "high_missed": share(high < gamma),
        "all_benefit": share(low > 0),
        "some_harmed": share(high < 0),
        "bounded": share(np.isfinite(high - low)),
        "width": f"{np.median(high - low):.3g}",
        "falls_short": "yes" * is_short,
    }


def _of_groups(audits: Audits) -> Line:
    line: Line = {"groups_covered": share(audits.covers_groups)}
    return line | ({"falls_short": "yes"} if exceeds(~audits.covers_groups, ALPHA) else {})


def _of_tipping(audits: Audits, layout: Layout) -> Line:
    """How often "every group gains, counting no one's loss as more than K" is said, and is false."""
    first = layout[0][0]
    is_said = ~np.isnan(audits.tipping_loss)
    if not is_said.any() or first.weights is not None or first.cluster_sizes is not None:
        return {}
    caps = np.nan_to_num(audits.tipping_loss)
    least = np.min([population.capped_bop(caps) for population, _, _ in layout], axis=0)
    return {"tipping_false": share(is_said & (least <= 0))}


def _times_as_wide(audits: Audits, others: Audits) -> str:
    """The median, over the samples in which both have bounds."""
    widths = np.array([audits.high - audits.low, others.high - others.low])
    widths = widths[:, np.isfinite(widths).all(0) & (widths[1] > 0)]
    return f"{np.median(widths[0] / widths[1]):.2f}" if widths.size else ""


def share(flags: np.ndarray) -> str:
    return f"{flags.mean():.4f}"
