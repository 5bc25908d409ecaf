"""Which bound each group gets, by what is known of its values and by its size."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from jbop._numerics import AnyArray, namespace
from jbop.stats.anytime import anytime_low, anytime_p_value
from jbop.stats.gaffke import gaffke_low, gaffke_p_value, three_point_table
from jbop.stats.one_sided import Sample, bernstein_low, bernstein_p_value, t_low, t_p_value
from jbop.stats.units import Ends, GroupUnits

MIN_UNITS = 30
"""An asymptotic bound needs this many rows, or clusters."""

GUARANTEES = ("none", "asymptotic", "small-sample", "proven")
NO_BOUND, ASYMPTOTIC, SMALL_SAMPLE, PROVEN = range(len(GUARANTEES))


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

    def stretched(self, estimate: AnyArray, factor: float) -> "Intervals":
        """With each bound `factor` times as far from the estimate."""

        def moved(sign: AnyArray, value: AnyArray, factor: float) -> AnyArray:
            return sign * estimate + factor * (value - sign * estimate)

        return Intervals(
            lambda sign, level: moved(sign, self.lower(sign, level), factor),
            lambda sign, value: self.p_value(sign, moved(sign, value, 1 / factor)),
            self.guarantee,
        )


def guarded_intervals(units: GroupUnits, *, rests_on_range: bool, is_ternary: bool = False) -> Intervals:
    """The default. `rests_on_range` says that the added row comes from the known range, not from the rows seen.

    For rows that take only the range's ends and 0, the three-point table is the rows themselves.
    """
    sample, xp = units.sample, namespace(units.sample.mean)
    has_enough, is_plain = sample.size >= MIN_UNITS, xp.logical_not(units.has_design)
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

    exact = table_intervals(*three_point_table(sample, worst, best), (worst, best), guarantee)
    return exact.widest(t_intervals(sample), is_asymptotic).only(has_bound)


def anytime_intervals(sample: Sample, width: float) -> Intervals:
    """For values within ±`width`. They hold at every sample size at once."""
    table, guarantee = (
        three_point_table(sample, -width, width),
        namespace(sample.mean).full(sample.mean.shape, PROVEN),
    )
    return table_intervals(*table, (-width, width), guarantee, (anytime_low, anytime_p_value)).only(
        sample.size > 0
    )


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
