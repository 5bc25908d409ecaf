"""The guarded bound's greatest chance of a miss under 0-1 loss, summed over every sample that can occur."""

import numpy as np
from scipy.special import gammaln

from bench.validity.batch import estimates_of, summary_of

_MOST_MEANS, _DISAGREEMENTS = 400, 41


def greatest_miss(rows: int, level: float, bop: float | None = None) -> float:
    """Over a grid of rates of disagreement, and of true BoPs unless one is given.

    It is the lower bound's chance. By symmetry the upper bound's is the same, at the opposite BoP.
    """
    counts = np.array(
        [
            (wins, losses, rows - wins - losses)
            for wins in range(rows + 1)
            for losses in range(rows + 1 - wins)
        ]
    )
    low, log_orders = _lower_bounds(counts, level), gammaln(rows + 1) - gammaln(counts + 1).sum(1)
    # The chance peaks where the truth lies just below a value that the bound can take.
    means = np.unique(low[low > -1 + 1e-6]) - 1e-9 if bop is None else np.array([bop])
    greatest = 0.0
    for mean in means[:: max(1, len(means) // _MOST_MEANS)]:
        rate, missed = np.linspace(abs(mean), 1, _DISAGREEMENTS), low > mean
        chances = np.maximum([(rate + mean) / 2, (rate - mean) / 2, 1 - rate], 1e-300)
        greatest = max(
            greatest, np.exp(log_orders[missed, None] + counts[missed] @ np.log(chances)).sum(0).max()
        )
    return float(greatest)


def _lower_bounds(counts: np.ndarray, level: float) -> np.ndarray:
    """Of the samples with these `[samples, 3]` numbers of wins, losses and ties."""
    benefits = np.repeat(np.tile([1, -1, 0], len(counts)), counts.ravel())
    groups = np.repeat(np.arange(len(counts)), counts.sum(1))
    rows = {
        "y": 0 * benefits,
        "generic": 1 * (benefits > 0),
        "personalized": 1 * (benefits < 0),
        "groups": groups,
    }
    return estimates_of(summary_of(rows | {"loss": "zero_one"}))[0].intervals.low(level)
