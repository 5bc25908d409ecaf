"""The one place where tests of a blend become each group's share of the personalized model."""

from collections.abc import Sequence

from jbop._numerics import AnyArray, namespace
from jbop._records import record
from jbop.stats.decisions.intervals import MIN_UNITS

SHARES = (0.1, 0.25, 0.5, 0.75, 1.0)
"""In the order in which they are tested. Under a convex loss, a smaller share is easier to clear."""
ALL_OR_NOTHING = (1.0,)
LOG_BENEFIT_CAP = 5.0
"""Times the share. Without it, one generic probability near 0 could stop the tests at the first share."""


@record
class ShareChoice:
    """`[groups]`. With a share of 0, nothing changes, so `bop` and `low` are 0."""

    share: AnyArray
    bop: AnyArray
    low: AnyArray
    gains: AnyArray
    """Whether the tests up to this share would also have passed without a margin."""


def mixed(generic: AnyArray, personalized: AnyArray, share: AnyArray) -> AnyArray:
    """`(1 − share)·generic + share·personalized`. At 0 and 1 it is one model's own, even beside a NaN."""
    xp = namespace(generic, personalized)
    between = generic + share * (personalized - generic)
    return xp.where(share == 0, generic, xp.where(share == 1, personalized, between))


def can_be_bounded(units: AnyArray, has_range: AnyArray, has_design: AnyArray) -> AnyArray:
    """By counts alone, so that the groups that share the error rate do not depend on the outcomes."""
    return (units >= MIN_UNITS) | ((units > 0) & has_range & namespace(units).logical_not(has_design))


def level_of_each(alpha: AnyArray, is_tested: AnyArray) -> AnyArray:
    return alpha / namespace(is_tested).maximum(is_tested.sum(), 1)


def choose_shares(
    shares: Sequence[float], bop: AnyArray, low: AnyArray, is_tested: AnyArray, margin: AnyArray
) -> ShareChoice:
    """From `[shares, groups]` estimates and lower bounds, the best share before the first that fails.

    A harmful share can be chosen only if the first harmful one passes, so the order spends the level once.
    """
    xp = namespace(bop, low)

    def passes(floor: AnyArray) -> AnyArray:
        return xp.cumsum(xp.logical_not((low > floor) & is_tested[None]), 0) == 0

    gain = xp.where(passes(-margin), bop, -xp.inf)
    best, is_changed = gain.argmax(0), gain.max(0) > 0

    def chosen(table: AnyArray) -> AnyArray:
        return xp.where(is_changed, xp.take_along_axis(table, best[None], 0)[0], xp.zeros((), table.dtype))

    table = xp.broadcast_to(xp.asarray(shares, bop.dtype)[:, None], bop.shape)
    return ShareChoice(chosen(table), chosen(bop), chosen(low), chosen(passes(0)))
