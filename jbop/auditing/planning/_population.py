"""What future rows are taken to look like, and the bound that the audit will put on them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import ndtri

from jbop._numerics import safe_divide
from jbop.auditing.inference.evidence import Evidence, can_borrow
from jbop.auditing.inference.method import Method
from jbop.auditing.metrics.auc import delong_sample, guarded_delong
from jbop.auditing.metrics.metric import Metric, RowGain
from jbop.stats.decisions.intervals import t_intervals
from jbop.stats.one_sided import Sample, Skewed
from jbop.stats.units import GroupUnits


@dataclass(frozen=True)
class Rules:
    """How the future audit is run."""

    metric: Metric
    method: Method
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
        return self.metric.loss_range is not None or (self.metric.rests_on_range and not self.clustered)

    @property
    def borrows(self) -> bool:
        """Whether a small group's added unit can come from another group."""
        return self.method.guards and can_borrow(self.metric, self.has_design)

    def lower_bound(self, sample: Sample, added: np.ndarray) -> np.ndarray:
        """The bound that must be above 0 in every group for the verdict `all_benefit`."""
        level, varies = self.alpha / 2, (sample.squares > 0) & (sample.size > 1)
        if self.method.needs_all_rows:
            resampled = Skewed(
                sample.mean, sample.squares / sample.size**2, sample.cubes / sample.size**3, -np.inf
            )
            return np.where(varies, resampled.quantile(level), -np.inf)
        by_range = added if self.worst_is_fixed else np.full(added.shape, -self.metric.width)
        units = GroupUnits(sample, varies, (added, -added), (by_range, -by_range), self.has_design)
        evidence = Evidence(self.metric, RowGain(width=self.metric.width), units)
        return self.method.intervals(evidence, level).within(self.metric.width).low(level)

    def auc_lower_bound(
        self, mean: np.ndarray, variance: np.ndarray, rarer: np.ndarray, share: np.ndarray
    ) -> np.ndarray:
        """The same for AUC, if the placements of both classes vary alike. `variance` is that of `mean`."""
        sizes = rarer, rarer * (1 - share) / share
        placement_variance = variance * rarer * (1 - share)
        first, second = (Sample(size, mean, (size - 1) * placement_variance, 0 * size) for size in sizes)
        intervals = (
            guarded_delong(first, second) if self.method.guards else t_intervals(delong_sample(first, second))
        )
        return intervals.low(self.alpha / 2)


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
    borrows_below: np.ndarray
    borrowed_reach: np.ndarray
    """With fewer units than `borrows_below`, the worst unit lies at least this far off."""

    @classmethod
    def of(cls, *columns: np.ndarray) -> "Population":
        """From the fields up to `units_per_row`, with nothing borrowed."""
        return cls(*columns, *np.zeros((2, len(columns[0]))))

    @classmethod
    def of_errors(cls, disagreement: np.ndarray) -> "Population":
        """Unweighted, independent rows under 0-1 loss."""
        ones = np.ones(len(disagreement))
        return cls.of(ones, 0 * ones, disagreement, ones, 0 * ones, ones)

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
        return self._ternary_shape(
            mean, np.maximum(safe_divide(cross + square * ties, cross + root), abs(mean))
        )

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
        return self.spread**2 * np.maximum(rate - mean**2, 0), self.spread**4 * mean * (
            1 - 3 * rate + 2 * mean**2
        )

    def worst_seen(self, rules: Rules, gain: np.ndarray, mean: np.ndarray, units: np.ndarray) -> np.ndarray:
        """The added unit in the typical sample whose mean came out as `mean`."""
        borrowed = np.where(units < self.borrows_below, self.borrowed_reach, 0)
        if rules.worst_is_fixed:
            return -np.maximum(self.reach, borrowed)
        usual = self.reach * gaussian_extreme(units) ** self.tail
        # A low mean makes a far unit likelier, as if the sample were larger.
        tilt = np.clip(safe_divide((gain - mean) * usual, self.shape_at(rules, gain)[0]), 0, 3)
        worst = gain - self.reach * gaussian_extreme(units * np.exp(tilt)) ** self.tail
        worst = np.minimum(worst, mean - borrowed)
        return worst if rules.has_design else np.maximum(worst, -rules.metric.width)


def gaussian_extreme(count: np.ndarray) -> np.ndarray:
    """The expected largest of `count` standard normals, by Blom's rule, and at least 1."""
    return np.maximum(1, -ndtri(0.625 / (np.maximum(count, 1) + 0.25)))
