"""The one place where tests of a blend become each group's share of the personalized model."""

import math
from collections.abc import Sequence
from dataclasses import replace

import jax.numpy as jnp

from jbop._errors import InputError, Option, Remedy
from jbop._numerics import AnyArray, namespace
from jbop._records import record
from jbop.metrics import MeanLoss, Metric, Reads
from jbop.metrics.costs import can_be_mixed
from jbop.metrics.protocol import Guard, Thresholded
from jbop.stats.inference.estimates import GroupEstimates
from jbop.stats.inference.intervals import MIN_UNITS
from jbop.stats.summary import Summary

SHARES = (0.1, 0.25, 0.5, 0.75, 1.0)
"""In the order in which they are tested. Under a convex loss, a smaller share is easier to clear."""
ALL_OR_NOTHING = (1.0,)


@record
class ShareTest:
    """Of one share in each group; or stacked, as `[shares, groups]`."""

    bop: AnyArray
    low: AnyArray
    is_tested: AnyArray


@record
class ShareChoice:
    """`[groups]`. With a share of 0, nothing changes, so `bop` and `low` are 0."""

    share: AnyArray
    bop: AnyArray
    low: AnyArray
    gains: AnyArray
    """Whether the tests up to this share would also have passed without a margin."""


@record
class SharedChoice:
    """One share for everyone."""

    groups: ShareChoice
    """Each group's figures at that share. A group that is not judged has a `low` of −∞, unless the share is 0."""
    bop: AnyArray
    """The gain over all rows."""
    stopped_at: AnyArray
    """The first share that failed, or 0."""
    stops: AnyArray
    """`[groups]`: whether it failed there."""


def mixed(generic: AnyArray, personalized: AnyArray, share: AnyArray) -> AnyArray:
    """`(1 − share)·generic + share·personalized`. At 0 and 1 it is one model's own, even beside a NaN."""
    xp = namespace(generic, personalized)
    between = generic + share * (personalized - generic)
    return xp.where(share == 0, generic, xp.where(share == 1, personalized, between))


def check_can_blend(metric: Metric) -> None:
    if metric.reads is Reads.COSTS:
        remedy = Remedy("give {} or {}", Option("loss"), Option("metric"))
        raise InputError("a blend needs to know what is measured", remedy=remedy)
    if isinstance(metric, Thresholded) and isinstance(metric.threshold, tuple):
        raise InputError(
            "must be one number, since a blend serves one column; turn each model's scores into decisions first",
            "threshold",
        )


def shares_to_test(metric: Metric, generic: AnyArray, personalized: AnyArray) -> Sequence[float]:
    """A user's function may be one of labels, which cannot be mixed."""
    are_floats = all(jnp.issubdtype(each.dtype, jnp.floating) for each in (generic, personalized))
    may_be_labels = metric.reads is Reads.ANYTHING and not are_floats
    return SHARES if can_be_mixed(metric) and not may_be_labels else ALL_OR_NOTHING


def is_capped(metric: Metric) -> bool:
    """Whether a share is tested on lower benefits than those that its gain is estimated from."""
    return isinstance(metric, MeanLoss) and metric.benefit_cap < math.inf


def with_one_limit(summary: Summary) -> Summary:
    """A shared blend has one limit, so it may serve any group a row as bad as the worst of all groups' rows."""
    if summary.metric.guard is Guard.RANGE:
        return summary
    xp = namespace(summary.worst)
    worst = summary.worst.min()
    if summary.metric.guard is Guard.SEEN:
        # Only the outcomes seen were tried, and a far prediction that was right in one group may be wrong in another.
        worst = xp.minimum(worst, -summary.best.max())
    return replace(summary, worst=xp.minimum(summary.worst, worst))


def share_test(
    tested: GroupEstimates, bop: AnyArray, alpha: AnyArray, is_eligible: AnyArray, shared: bool
) -> ShareTest:
    """The groups that divide the error rate are picked by their counts alone, so not by the outcomes.

    A shared share needs no division: to do harm, it must pass the test of a group that it harms.
    """
    xp = namespace(bop)
    evidence = tested.evidence[0]
    has_range = xp.isfinite(evidence.metric.width) & xp.logical_not(evidence.units.has_design)
    is_tested = ((tested.units >= MIN_UNITS) | ((tested.units > 0) & has_range)) & is_eligible
    level = alpha if shared else alpha / xp.maximum(is_tested.sum(), 1)
    return ShareTest(bop, tested.intervals.low(level), is_tested)


def choose_shares(shares: Sequence[float], tests: ShareTest, margin: AnyArray) -> ShareChoice:
    """From the stacked tests, the best share before the first that fails.

    A harmful share can be chosen only if the first harmful one passes, so the order spends the level once.
    """
    bop, low = tests.bop, tests.low
    xp = namespace(bop, low)

    def passes(floor: AnyArray) -> AnyArray:
        return xp.cumsum(xp.logical_not((low > floor) & tests.is_tested), 0) == 0

    gain = xp.where(passes(-margin), bop, -xp.inf)
    best = gain.argmax(0)
    is_changed = gain.max(0) > 0

    def chosen(table: AnyArray) -> AnyArray:
        return xp.where(is_changed, xp.take_along_axis(table, best[None], 0)[0], xp.zeros((), table.dtype))

    table = xp.broadcast_to(xp.asarray(shares, bop.dtype)[:, None], bop.shape)
    return ShareChoice(chosen(table), chosen(bop), chosen(low), chosen(passes(0)))


def choose_shared_share(
    shares: Sequence[float], tests: ShareTest, overall_bop: AnyArray, margin: AnyArray, is_judged: AnyArray
) -> SharedChoice:
    """The best share over all rows, before the first that a judged group fails. One without a bound fails them all.

    `overall_bop` is `[shares, 1]`. Undivided bounds do not single a group out, so all groups gain or none is said to.
    """
    xp = namespace(tests.bop, tests.low)
    low = xp.where(tests.is_tested, tests.low, -xp.inf)
    least = xp.where(is_judged, low, xp.inf).min(1, keepdims=True)
    everyone = choose_shares(shares, ShareTest(overall_bop, least, is_judged.any()), margin)
    table = xp.asarray(shares, low.dtype)

    def chosen(figures: AnyArray) -> AnyArray:
        return xp.where(table[:, None] == everyone.share, figures, 0).sum(0)

    share = xp.broadcast_to(everyone.share, is_judged.shape)
    groups = ShareChoice(share, chosen(tests.bop), chosen(low), everyone.gains & is_judged)
    fails = is_judged & xp.logical_not(low > -margin)
    first = fails.any(1).argmax()
    return SharedChoice(groups, everyone.bop[0], xp.where(fails.any(), table[first], 0), fails[first])
