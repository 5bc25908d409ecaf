"""Which bound each group gets, by what is known of its values and by its size."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from jbop._numerics import AnyArray, namespace, safe_divide
from jbop.metrics.protocol import Ends
from jbop.stats.anytime import anytime_low, anytime_p_value
from jbop.stats.gaffke import gaffke_low, gaffke_p_value, three_point_table
from jbop.stats.one_sided import Sample, bernstein_low, bernstein_p_value, t_low, t_p_value
from jbop.stats.units import GroupUnits

MIN_UNITS = 30
"""An asymptotic bound needs this many rows, or clusters."""

GUARANTEES = ("none", "asymptotic", "small-sample", "proven")
NO_BOUND, ASYMPTOTIC, SMALL_SAMPLE, PROVEN = range(len(GUARANTEES))

_BISECTIONS = 20


@dataclass(frozen=True)
class Intervals:
    """Each group's bounds at any level. An upper bound is minus the lower bound of minus the mean.

    Attributes:
        lower: `lower(sign, level)` bounds `sign · mean` from below, or is −∞.
        p_value: `p_value(sign, value)` tests that `sign · mean` is at most `value`.
        guarantee: An index into `GUARANTEES`.

    The arguments broadcast against the groups, so that one call can serve several sides and levels.
    """

    lower: Callable[[AnyArray, AnyArray], AnyArray]
    p_value: Callable[[AnyArray, AnyArray], AnyArray]
    guarantee: AnyArray

    def low(self, level: AnyArray) -> AnyArray:
        return self.lower(1.0, level)

    def high(self, level: AnyArray) -> AnyArray:
        return -self.lower(-1.0, level)

    def only(self, has_bound: AnyArray) -> "Intervals":
        """With no bound for the other groups."""
        xp = namespace(self.guarantee)
        return Intervals(
            lambda sign, level: xp.where(has_bound, self.lower(sign, level), -xp.inf),
            lambda sign, value: xp.where(has_bound, self.p_value(sign, value), 1.0),
            xp.where(has_bound, self.guarantee, NO_BOUND),
        )

    def unless(self, applies: AnyArray, other: "Intervals") -> "Intervals":
        """With `other` in their place where it applies."""
        xp = namespace(self.guarantee)
        return Intervals(
            lambda sign, level: xp.where(applies, other.lower(sign, level), self.lower(sign, level)),
            lambda sign, value: xp.where(applies, other.p_value(sign, value), self.p_value(sign, value)),
            xp.where(applies, other.guarantee, self.guarantee),
        )

    def widest(self, other: "Intervals", applies: AnyArray) -> "Intervals":
        """The wider of the two in the groups to which `other` applies."""
        xp = namespace(self.guarantee)

        def lower(sign: AnyArray, level: AnyArray) -> AnyArray:
            return xp.minimum(self.lower(sign, level), xp.where(applies, other.lower(sign, level), xp.inf))

        def p_value(sign: AnyArray, value: AnyArray) -> AnyArray:
            return xp.maximum(self.p_value(sign, value), xp.where(applies, other.p_value(sign, value), 0.0))

        return Intervals(lower, p_value, self.guarantee)

    def within(self, width: AnyArray) -> "Intervals":
        """With the bounds that exist clipped to ±`width`."""
        xp = namespace(self.guarantee)

        def lower(sign: AnyArray, level: AnyArray) -> AnyArray:
            low = self.lower(sign, level)
            return xp.where(xp.isfinite(low), xp.clip(low, -width, width), -xp.inf)

        return Intervals(lower, self.p_value, self.guarantee)

    def including_zero(self, applies: AnyArray) -> "Intervals":
        """For the groups whose mean is only rounding, however precisely it is known."""
        xp = namespace(self.guarantee)
        return Intervals(
            lambda sign, level: xp.minimum(self.lower(sign, level), xp.where(applies, 0.0, xp.inf)),
            lambda sign, value: xp.where(applies & (value >= 0), 1.0, self.p_value(sign, value)),
            self.guarantee,
        )

    def with_noise(
        self, estimate: np.ndarray, error: np.ndarray, cdf: Callable, quantile: Callable
    ) -> "Intervals":
        """On the host, for noise that the rows do not show, which is `error` times a variable of this distribution.

        A bound at a distance `h` from the estimate moves out to `√(h² + (quantile(level) · error)²)`.
        """

        def lower(sign: AnyArray, level: AnyArray) -> np.ndarray:
            distance = np.maximum(sign * estimate - self.lower(sign, level), 0)
            return sign * estimate - np.hypot(distance, quantile(level) * error)

        def p_value(sign: AnyArray, value: AnyArray) -> np.ndarray:
            # The bound clears `value` if the distance to it splits into two legs, of which the rows clear one and the
            # noise the other. The least such level lies at the angle where both need the same.
            distance = np.maximum(sign * estimate - value, 0)
            angle, least = np.full(distance.shape, np.pi / 4), np.ones(distance.shape)
            for step in np.pi / 8 / 2.0 ** np.arange(_BISECTIONS):
                by_rows = self.p_value(sign, sign * estimate - distance * np.cos(angle))
                by_noise = cdf(-safe_divide(distance * np.sin(angle), error, np.inf))
                least = np.minimum(least, np.maximum(by_rows, by_noise))
                angle += np.where(by_noise > by_rows, step, -step)
            return np.where(distance > 0, least, 1.0)

        # The proofs are for independent rows alone.
        return Intervals(lower, p_value, np.minimum(self.guarantee, ASYMPTOTIC))

    def stretched(self, estimate: AnyArray, factor: float) -> "Intervals":
        """With each bound `factor` times as far from the estimate."""

        def moved(sign: AnyArray, value: AnyArray, factor: float) -> AnyArray:
            return sign * estimate + factor * (value - sign * estimate)

        return Intervals(
            lambda sign, level: moved(sign, self.lower(sign, level), factor),
            lambda sign, value: self.p_value(sign, moved(sign, value, 1 / factor)),
            self.guarantee,
        )


@dataclass(frozen=True)
class RowTable:
    """Rows that take only a few values, as `[groups, k]` values and counts, with the ends of any row."""

    values: AnyArray
    counts: AnyArray
    ends: Ends
    guarantee: int


def guarded_intervals(
    units: GroupUnits, *, rests_on_range: bool, is_ternary: bool = False, rows: RowTable | None = None
) -> Intervals:
    """Gaffke's bound of the most heavy-tailed table that fits the units' moments.

    Args:
        rests_on_range: Whether the added row comes from the known range, not from the rows seen.
        is_ternary: Whether rows take only the range's ends and 0. That table is then the rows themselves.
        rows: It takes that table's place if the rows are independent and unweighted.
    """
    sample = units.sample
    xp = namespace(sample.mean)
    if rows is not None and units.has_design is False:
        return table_intervals(
            rows.values, rows.counts, rows.ends, xp.full(sample.mean.shape, rows.guarantee)
        )
    has_enough = sample.size >= MIN_UNITS
    is_plain = xp.logical_not(units.has_design)
    # A range does not limit weights, and a few units often miss a heavy kind of row or cluster altogether.
    can_use_range = (has_enough | is_plain) & xp.isfinite(units.added_by_range[0]) & (sample.size > 0)
    is_asymptotic = has_enough & units.varies & ~(is_plain & rests_on_range)
    has_bound = is_asymptotic | can_use_range
    # The other groups get finite ends too, so that no NaN reaches a gradient.
    worst, best = (
        xp.where(is_asymptotic, added, xp.where(has_bound, by_range, sample.mean + side))
        for added, by_range, side in zip(units.added, units.added_by_range, (-1, 1), strict=True)
    )
    guarantee = xp.where(is_asymptotic | ~is_plain, ASYMPTOTIC, PROVEN if is_ternary else SMALL_SAMPLE)

    values, counts = three_point_table(sample, worst, best)
    if rows is not None:
        # Whether the weights differ is traced. Choosing between the tables, not the bounds, compiles one solver.
        padding = ((0, 0), (0, rows.values.shape[-1] - values.shape[-1]))
        values = xp.where(is_plain, rows.values, xp.pad(values, padding))
        counts = xp.where(is_plain, rows.counts, xp.pad(counts, padding))
        worst = xp.where(is_plain, rows.ends[0], worst)
        best = xp.where(is_plain, rows.ends[1], best)
        guarantee = xp.where(is_plain, rows.guarantee, guarantee)
    exact = table_intervals(values, counts, (worst, best), guarantee)
    return exact.widest(t_intervals(sample), is_asymptotic).only(has_bound)


def anytime_intervals(sample: Sample, width: float) -> Intervals:
    """For values within ±`width`. They hold at every sample size at once."""
    values, counts = three_point_table(sample, -width, width)
    guarantee = namespace(sample.mean).full(sample.mean.shape, PROVEN)
    intervals = table_intervals(values, counts, (-width, width), guarantee, (anytime_low, anytime_p_value))
    return intervals.only(sample.size > 0)


def table_intervals(
    values: AnyArray,
    counts: AnyArray,
    ends: Ends,
    guarantee: AnyArray,
    test: tuple = (gaffke_low, gaffke_p_value),
) -> Intervals:
    """For `[groups, k]` tables. `test` is a lower bound and its p-value, by default Gaffke's."""
    xp = namespace(values)

    def signed(function: Callable[..., AnyArray], sign: AnyArray, argument: AnyArray) -> AnyArray:
        sign = xp.asarray(sign, values.dtype)
        return function(sign[..., None] * values, counts, argument, xp.where(sign > 0, ends[0], -ends[1]))

    return Intervals(partial(signed, test[0]), partial(signed, test[1]), guarantee)


def t_intervals(sample: Sample) -> Intervals:
    return Intervals(
        lambda sign, level: t_low(sample.signed(sign), level),
        lambda sign, value: t_p_value(sample.signed(sign), value),
        namespace(sample.mean).full(sample.mean.shape, ASYMPTOTIC),
    )


def bernstein_intervals(sample: Sample, width: float) -> Intervals:
    """For values within ±`width`."""
    return Intervals(
        lambda sign, level: bernstein_low(sample.signed(sign), level, 2 * width),
        lambda sign, value: bernstein_p_value(sample.signed(sign), value, 2 * width),
        namespace(sample.mean).where(sample.size > 1, PROVEN, NO_BOUND),
    )
