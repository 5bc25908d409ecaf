"""What future rows are taken to look like."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import ndtr, ndtri

from jbop._numerics import safe_divide
from jbop.auditing.planning._rules import Rules
from jbop.metrics.protocol import Ends
from jbop.stats.units import stretch


@dataclass(frozen=True)
class Population:
    """The distribution of each group's independent units, apart from its mean."""

    spread: np.ndarray
    """A unit's standard deviation; for ternary benefits, as a multiple of a row's."""
    skewness: np.ndarray
    disagreement: np.ndarray
    reach: np.ndarray
    tail: np.ndarray
    """The worst of `n` units lies `reach · gaussian_extreme(n)^tail` below the mean, or if fixed at `−reach`."""
    units_per_row: np.ndarray
    stretches: np.ndarray
    """1 where the audit adds a row beyond the worst one, and else 0."""
    borrows_below: np.ndarray
    borrowed_reach: np.ndarray
    """With fewer units than `borrows_below`, the worst unit lies this far off, or at `√units · pooled_spread`."""
    pooled_spread: np.ndarray

    @classmethod
    def of(cls, *columns: Any, stretches: Any = 0.0) -> "Population":
        """From the fields up to `units_per_row`, with nothing borrowed."""
        return cls(*np.array(np.broadcast_arrays(*columns, stretches, 0.0, 0.0, 0.0)))

    def map(self, f: Callable[[np.ndarray], Any]) -> "Population":
        return Population(*(f(column) for column in vars(self).values()))

    def take(self, cases: np.ndarray) -> "Population":
        return self.map(lambda column: column[cases])

    def typical(self, shares: np.ndarray) -> "Population":
        """One group that stands for all of them."""
        mean = self.map(lambda column: np.array([shares @ column]))
        return replace(mean, spread=np.sqrt([shares @ self.spread**2]))

    def disagreement_at(self, gain: np.ndarray | float) -> np.ndarray:
        """Models that never disagreed in a pilot cannot differ by `gain` without doing so."""
        return np.clip(self.disagreement, gain, 1)

    def shape_at(self, rules: Rules, gain: np.ndarray | float) -> tuple[np.ndarray, np.ndarray]:
        """A unit's variance and third central moment."""
        if not rules.is_ternary:
            return self.spread**2, self.skewness * self.spread**3
        return self._ternary_shape(gain, self.disagreement_at(gain))

    def shape_seen(self, rules: Rules, gain: np.ndarray, mean: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The same in the typical sample whose mean came out as `mean`."""
        if not rules.is_ternary:
            # Tilting, to second order in the shift: the variance V moves with the mean, and the third moment is V·V′.
            shift, curvature = (mean - gain) / self.spread, self._excess_kurtosis_left()
            variance = np.maximum(1 + self.skewness * shift + curvature * shift**2 / 2, 0.25)
            return variance * self.spread**2, variance * (self.skewness + curvature * shift) * self.spread**3
        # Tilting keeps wins × losses / ties² fixed, which is a quadratic in the rate of disagreement.
        rate, square = self.disagreement_at(gain), np.minimum(mean**2, 1)
        cross, ties = rate**2 - gain**2, (1 - rate) ** 2
        root = np.sqrt(ties * (cross * (1 - square) + square * ties))
        seen = np.maximum(safe_divide(cross + square * ties, cross + root), abs(mean))
        return self._ternary_shape(mean, seen)

    def kurtosis_left(self, rules: Rules, gain: np.ndarray) -> np.ndarray:
        """The variance of a standardized unit's square that the unit itself does not explain; 2 for a Gaussian."""
        if not rules.is_ternary:
            return 2 + self._excess_kurtosis_left()
        rate = self.disagreement_at(gain)
        return safe_divide((1 - rate) * (rate**2 - gain**2) * self.spread**2, (rate - gain**2) ** 3)

    def _excess_kurtosis_left(self) -> np.ndarray:
        """An audit keeps no fourth moment, so it is a Gamma's of this skewness, plus what the lower tail shows.

        The curve passes through a Gaussian (tail 1, excess 0), a Laplace (1.36, 3) and a product of Gaussians (1.5, 6).
        """
        by_tail = np.expm1(3.9 * np.maximum(self.tail - 1, 0)) - 1.5 * np.minimum(self.skewness, 0) ** 2
        return self.skewness**2 / 2 + np.clip(by_tail, 0, 20)

    def _ternary_shape(self, mean: np.ndarray | float, rate: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        third = mean * (1 - 3 * rate + 2 * mean**2)
        return self.spread**2 * np.maximum(rate - mean**2, 0), self.spread**4 * third

    def stretch_at(self, units: np.ndarray, skewness: np.ndarray) -> np.ndarray:
        """On average over what samples of this skewness may show, since only a negative one counts."""
        # That skewness has a variance of 6/n for a Gaussian, 63/n for a Laplace and 180/n for a product of Gaussians.
        error = np.sqrt(6 * (1 + self._excess_kurtosis_left()) ** 1.7 / np.maximum(units, 1))
        z = -skewness / error
        below_zero = error * (z * ndtr(z) + np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi))
        return 1 + self.stretches * (stretch(units, -below_zero) - 1)

    def ends_seen(self, rules: Rules, gain: np.ndarray, mean: np.ndarray, units: np.ndarray) -> Ends:
        """The added units in the typical sample whose mean came out as `mean`."""
        lent = np.minimum(self.borrowed_reach, np.sqrt(units) * self.pooled_spread)
        borrowed = np.where(units < self.borrows_below, lent, 0)
        if rules.worst_is_fixed:
            return -np.maximum(self.reach, borrowed), self.reach
        (variance, third), extreme = self.shape_at(rules, gain), gaussian_extreme(units)
        # A low mean makes a far unit likelier, as if the sample were larger.
        tilt = np.clip(safe_divide((gain - mean) * self.reach * extreme**self.tail, variance), 0, 3)
        worst = gain - self.reach * gaussian_extreme(units * np.exp(tilt)) ** self.tail
        seen_variance, seen_third = self.shape_seen(rules, gain, mean)
        skewness = safe_divide(seen_third, seen_variance**1.5)
        worst = np.minimum(mean - self.stretch_at(units, skewness) * (mean - worst), mean - borrowed)
        # A lower bound hardly depends on the best unit, so long as it leaves room for the skewness.
        best = (
            mean
            + self.stretch_at(units, -skewness) * np.sqrt(variance) * extreme
            + 2 * np.maximum(safe_divide(third, variance), 0)
        )
        return worst if rules.has_design else np.maximum(worst, -rules.metric.width), best


def gaussian_extreme(count: np.ndarray) -> np.ndarray:
    """The expected largest of `count` standard normals, by Blom's rule, and at least 1."""
    return np.maximum(1, -ndtri(0.625 / (np.maximum(count, 1) + 0.25)))
