"""The one place where intervals become a verdict."""

from jbop._numerics import AnyArray, namespace
from jbop._records import record
from jbop.stats.inference.intervals import Intervals

VERDICTS = ("all_benefit", "some_harmed", "none_harmed", "undecided")
GROUP_VERDICTS = ("benefits", "harmed", "not_harmed", "undecided")


@record
class Conclusion:
    """`low`, `high` and `p_value` are `[groups]`, and allow for the number of intervals."""

    low: AnyArray
    high: AnyArray
    p_value: AnyArray
    gamma_low: AnyArray
    gamma_high: AnyArray


def conclude(
    intervals: Intervals,
    alpha: AnyArray,
    shown: AnyArray,
    *,
    candidates: int = 1,
    has_rows: AnyArray = True,
) -> Conclusion:
    """Bounds for `[groups]` among `shown` intervals in all, and for the least of the groups that have rows.

    Showing that all groups gain needs no correction for their number, but singling one out does. Each of several
    `candidates` is one more chance to pass by luck.
    """
    xp = namespace(intervals.guarantee)
    each = alpha / (2 * shown)
    levels = xp.stack([each, each, xp.asarray(alpha / (2 * candidates))])[:, None]
    signs = xp.asarray([[1], [-1], [1]], levels.dtype)
    low, mirrored, joint = intervals.lower(signs, levels)
    p_value = xp.minimum(1, 2 * shown * intervals.p_value(signs[:2], 0.0).min(0))
    gamma_low = xp.where(xp.any(has_rows), xp.where(has_rows, joint, xp.inf).min(), -xp.inf)
    return Conclusion(low, -mirrored, p_value, gamma_low, (-mirrored).min())


def verdict_of(low: AnyArray, high: AnyArray, margin: AnyArray) -> AnyArray:
    """An index into `VERDICTS` for γ's bounds, or into `GROUP_VERDICTS` for a group's."""
    xp = namespace(low, high)
    is_tolerated = (low >= -margin) & (margin > 0)
    return xp.where(low > 0, 0, xp.where(high < -margin, 1, xp.where(is_tolerated, 2, 3)))
