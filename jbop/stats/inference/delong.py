"""Bounds on a paired difference in AUC: DeLong's variance, and a guard for rows not yet seen."""

from jbop._numerics import AnyArray, namespace, safe_sqrt
from jbop.stats.inference.intervals import ASYMPTOTIC, Intervals, t_intervals
from jbop.stats.one_sided import Sample, Skewed, with_added_unit

_ROUNDING = 1e-12


def delong_sample(events: Sample, others: Sample) -> Sample:
    """As many units as the rarer class has rows, whose standard error is DeLong's."""
    xp = namespace(events.mean)
    fewer = xp.minimum(events.size, others.size)
    error = safe_sqrt(events.standard_error**2 + others.standard_error**2)
    error = xp.where(error > _ROUNDING, error, 0)
    return Sample(fewer, events.mean, error**2 * fewer * (fewer - 1), 0 * error)


def guarded_delong(events: Sample, others: Sample) -> Intervals:
    """DeLong's t bound, widened by adding the worst possible row to whichever class it hurts more."""
    sample = delong_sample(events, others)
    widened = _with_worst_row(events, others).widest(_with_worst_row(others, events), True)
    return widened.widest(t_intervals(sample), sample.squares > 0)


def _with_worst_row(joined: Sample, other: Sample) -> Intervals:
    """The row that one model ranks best and the other worst.

    The worst placement seen will not do: it misses a model that fails on a rare kind of event.
    """

    def both(sign: AnyArray) -> Skewed:
        guarded = with_added_unit(joined.signed(sign), -1.0)
        plain = with_added_unit(other.signed(sign), sign * other.mean)
        return Skewed(guarded.mean, guarded.variance + plain.variance, guarded.third + plain.third, -1.0)

    return Intervals(
        lambda sign, level: both(sign).quantile(level),
        lambda sign, value: both(sign).cdf(value),
        namespace(joined.mean).full(joined.mean.shape, ASYMPTOTIC),
    )
