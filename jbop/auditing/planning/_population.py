"""What future rows are taken to look like, and the bound that the audit will put on them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import ndtri

from jbop._numerics import safe_divide
from jbop.auditing._auc import MIN_OF_EACH_CLASS
from jbop.auditing._evidence import Evidence
from jbop.auditing._intervals import MIN_UNITS, moment_intervals
from jbop.auditing._settings import Scoring
from jbop.stats._one_sided import Sample, Skewed


@dataclass(frozen=True)
class Rules:
    """How the future audit is run."""

    scoring: Scoring
    method: str
    alpha: float
    weighted: bool = False
    clustered: bool = False
    is_ternary: bool = False
    """Whether every benefit is −1, 0 or 1."""

    @property
    def has_design(self) -> bool:
        return self.weighted or self.clustered

    @property
    def counts_wins(self) -> bool:
        """Whether the verdict depends on the numbers of wins and losses alone."""
        return self.is_ternary and not self.has_design

    @property
    def worst_is_fixed(self) -> bool:
        """Whether the added unit comes from the known range, however many units are seen."""
        return self.scoring.loss_range is not None or (self.scoring.worst_is_known and not self.clustered)

    @property
    def least_units(self) -> int:
        """The fewest units for which a gain is planned."""
        if self.scoring.loss == "auc":
            return MIN_OF_EACH_CLASS
        # With fewer, the audit may fall back on the range, by weights that its result does not keep.
        return MIN_UNITS if self.method == "guarded" and self.has_design and not self.worst_is_fixed else 1

    def lower_bound(self, sample: Sample, added: np.ndarray) -> np.ndarray:
        """The bound that must be above 0 in every group for the verdict `all_benefit`."""
        level, varies = self.alpha / 2, (sample.squares > 0) & (sample.size > 1)
        if self.method == "bootstrap":
            resampled = Skewed(
                sample.mean, sample.squares / sample.size**2, sample.cubes / sample.size**3, -np.inf
            )
            return np.where(varies, resampled.quantile(level), -np.inf)
        by_range = added if self.worst_is_fixed else np.full(added.shape, -self.scoring.known_width)
        evidence = Evidence(sample, varies, (added, -added), (by_range, -by_range), self.has_design)
        low = moment_intervals(evidence, self.scoring, self.method).low(level)
        return np.where(sample.size >= self.least_units, low, -np.inf)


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
            variance, third = self.shape_at(rules, gain)
            seen = np.maximum(variance + third / variance * (mean - gain), variance / 4)
            return seen, third / variance * seen
        # Tilting keeps wins × losses / ties² fixed, which is a quadratic in the rate of disagreement.
        rate, square = self.disagreement_at(gain), np.minimum(mean**2, 1)
        cross, ties = rate**2 - gain**2, (1 - rate) ** 2
        root = np.sqrt(ties * (cross * (1 - square) + square * ties))
        return self._ternary_shape(
            mean, np.maximum(safe_divide(cross + square * ties, cross + root), abs(mean))
        )

    def kurtosis_left(self, rules: Rules, gain: np.ndarray) -> np.ndarray | float:
        """The variance of a standardized unit's square that the unit itself does not explain; 2 for a Gaussian."""
        if not rules.is_ternary:
            return 2.0
        rate = self.disagreement_at(gain)
        return safe_divide((1 - rate) * (rate**2 - gain**2) * self.spread**2, (rate - gain**2) ** 3)

    def _ternary_shape(self, mean: np.ndarray | float, rate: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.spread**2 * np.maximum(rate - mean**2, 0), self.spread**4 * mean * (
            1 - 3 * rate + 2 * mean**2
        )

    def worst_at(self, rules: Rules, gain: np.ndarray, units: np.ndarray) -> np.ndarray:
        if rules.worst_is_fixed:
            return -self.reach
        worst = gain - self.reach * gaussian_extreme(units) ** self.tail
        return worst if rules.has_design else np.maximum(worst, -rules.scoring.known_width)


def gaussian_extreme(count: np.ndarray) -> np.ndarray:
    """The expected largest of `count` standard normals, by Blom's rule, and at least 1."""
    return np.maximum(1, -ndtri(0.625 / (np.maximum(count, 1) + 0.25)))
