"""What the audit will lend to its small groups, which depends on the sizes of all of them."""

from dataclasses import replace

import numpy as np
from scipy.special import ndtr

from jbop.auditing.planning._population import Population, gaussian_extreme
from jbop.auditing.planning._rules import Rules
from jbop.stats.inference.intervals import MIN_UNITS
from jbop.stats.units import UNITS_PER_SQUARED_SKEWNESS

# The audit goes by the skewness that it happens to see, so allow for this many standard errors more.
_SKEWNESS_ERRORS = 2.0
# Likewise for the worst unit: one audit in five or so sees a worse one than is planned for.
_UNITS_BEYOND = 0.2
_NOISE_BESIDES = 1.5
_LEAST_TAIL = 0.05


def with_borrowing(rules: Rules, population: Population, gain: float, units: np.ndarray) -> Population:
    """The population in one audit whose groups have these sizes. A size of NaN counts as none."""
    units = np.nan_to_num(units)
    below = _size_that_borrows(rules, population, gain, units) if rules.borrows and units.any() else 0
    if below <= MIN_UNITS:
        return population
    reach = _furthest_reach(population.take(np.flatnonzero(units)), units[units > 0])
    spread = np.sqrt(np.average(population.shape_at(rules, gain)[0], weights=units))
    each = np.ones_like(units)
    return replace(
        population, borrows_below=below * each, borrowed_reach=reach * each, pooled_spread=spread * each
    )


def _size_that_borrows(rules: Rules, population: Population, gain: float, units: np.ndarray) -> float:
    variance, third = population.shape_at(rules, gain)
    shares = units / units.sum()
    if not (pooled := shares @ variance) > 0:
        return 0.0
    variance, third = variance / pooled, third / pooled**1.5
    # The sampling variance of the third moment is taken to be a Gamma's of the same skewness.
    noise = 6 * variance**3 + 9 * third**2 + 15 / 8 * (third * population.skewness) ** 2
    loss_skewness = _SKEWNESS_ERRORS * np.sqrt(shares @ noise / units.sum()) - shares @ third
    return float(UNITS_PER_SQUARED_SKEWNESS * max(loss_skewness, 0) ** 2)


def _furthest_reach(population: Population, units: np.ndarray) -> float:
    """How far the worst unit of all groups lies below its mean."""
    stretch = population.stretch_at(units, population.skewness)
    reach = stretch * population.reach
    tail = np.maximum(population.tail, _LEAST_TAIL)
    low, high = (np.max(reach * gaussian_extreme(n) ** population.tail) for n in (units, 10 * units.sum()))
    for _ in range(10):
        middle = (low + high) / 2
        with np.errstate(over="ignore", divide="ignore"):
            beyond = units @ ndtr(-((middle / reach) ** (1 / tail)))
        low, high = (middle, high) if beyond > _UNITS_BEYOND else (low, middle)
    # Rare large losses have no smooth tail, but a skewness of −s takes a unit s deviations below the mean,
    # and further where there is ordinary noise besides.
    return float(max(high, _NOISE_BESIDES * np.max(-stretch * population.skewness * population.spread)))
