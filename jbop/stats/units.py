"""Each group's independent units, and the worst and best unit that the guarded bound adds to them."""

from dataclasses import replace

from jbop._numerics import AnyArray, namespace, safe_divide, safe_sqrt
from jbop._records import record
from jbop.metrics.protocol import Ends
from jbop.stats.moments import Moments
from jbop.stats.one_sided import Sample

UNITS_PER_SQUARED_SKEWNESS = 10
FEW_ROWS = 30
FEW_CLUSTERS = 5
"""With this many rows, or clusters, the added one lies twice as far out as the worst seen."""
LEAST_UNIT_COST = 0.01
RANGE_ROUNDING = 1e-7
"""How far a float32 cost at the end of its range may lie past it, as a share of that end."""


@record
class GroupUnits:
    """What a bound rests on. The groups lie along the last axis."""

    sample: Sample
    varies: AnyArray
    added: Ends
    """The values of the added units."""
    added_by_range: Ends
    """The same if only the known range is trusted; ∓∞ if there is none."""
    has_design: AnyArray
    """Whether there are clusters or unequal weights."""
    is_borrowed: Ends = (False, False)
    """Whether the other groups moved each added unit outwards."""


@record
class ClusterUnits:
    """Clusters as units. `reach` is the added cluster's weight times its distance from the group's mean."""

    sample: Sample
    heaviest: AnyArray
    reach: Ends


def rounding_of(dtype: AnyArray) -> float:
    """The share of two costs by which they may differ through rounding alone, if they were made in this type."""
    return 2.0**-22 if dtype.itemsize <= 4 else 1e-14


def has_unequal_weights(moments: Moments) -> AnyArray:
    """For each group. Constant weights are the same as none, but their sum is rounded."""
    tolerance = 1e-4 if moments.weight.dtype.itemsize <= 4 else 1e-11
    rows = moments.count.astype(moments.weight.dtype)
    return moments.max_weight * rows > moments.weight * (1 + tolerance)


def added_row(moments: Moments, end: AnyArray) -> AnyArray:
    """The unit value of a row at `end` that is as heavy as the group's heaviest."""
    sample = Sample.of(moments)
    return _unit_at(sample, moments, moments.max_weight, end)


def stretch(size: AnyArray, skewness: AnyArray, few: int = FEW_ROWS) -> AnyArray:
    """How many times as far below the mean as the worst unit seen the added one lies, from 1 to 2.

    A small sample, or one with a long lower tail, has likely missed worse units.
    """
    xp = namespace(size, skewness)
    return 1 + xp.minimum(1, safe_divide(few, size) + xp.maximum(0, -skewness))


def stretched_ends(sample: Sample, seen: Ends) -> Ends:
    """From the least and the greatest row seen."""
    xp = namespace(sample.mean)

    def beyond(end: AnyArray, sign: int) -> AnyArray:
        is_seen = xp.isfinite(end)
        gap = xp.where(is_seen, end, sample.mean) - sample.mean
        return xp.where(is_seen, sample.mean + stretch(sample.size, sign * sample.skewness) * gap, end)

    return beyond(seen[0], 1), beyond(seen[1], -1)


def are_on_unit_scale(generic: AnyArray, personalized: AnyArray) -> AnyArray:
    """Whether two mean costs look like those of costs from 0 to 1, as most given costs and scores are."""
    xp = namespace(generic, personalized)
    larger = xp.maximum(generic, personalized)
    return (xp.minimum(generic, personalized) >= 0) & (larger >= LEAST_UNIT_COST) & (larger <= 1)


def group_units(
    moments: Moments,
    ends: Ends,
    width: AnyArray,
    *,
    noise: AnyArray,
    has_design: AnyArray,
    clusters: ClusterUnits | None = None,
    downside: AnyArray = 1.0,
) -> GroupUnits:
    """Rows or clusters as units.

    Args:
        moments: Of the rows.
        ends: The least and the greatest value that a row is taken to have.
        width: How far from 0 a row's value is known to lie, or ∞.
        noise: A spread up to this size is only rounding.
        has_design: Whether there are clusters or unequal weights.
        clusters: If they are the units.
        downside: The part of `width` that a value can lie below 0.
    """
    xp = namespace(moments.sums)
    sample = Sample.of(moments) if clusters is None else clusters.sample
    limit = xp.zeros_like(sample.mean) + width
    heaviest = moments.max_weight if clusters is None else clusters.heaviest

    def added(weight: AnyArray, end: AnyArray) -> AnyArray:
        return xp.where(has_design, _unit_at(sample, moments, weight, end), end)

    low, high = (added(moments.max_weight, end) for end in ends)
    if clusters is not None:
        below, above = (sample.mean + safe_divide(x * sample.size, moments.weight) for x in clusters.reach)
        low, high = xp.minimum(low, below), xp.maximum(high, above)
    varies = (safe_sqrt(safe_divide(sample.squares, sample.size)) > noise) & (sample.size > 1)
    return GroupUnits(
        sample, varies, (low, high), (added(heaviest, -downside * limit), added(heaviest, limit)), has_design
    )


def with_borrowed_tails(units: GroupUnits) -> GroupUnits:
    """Move the added unit outwards in each group that is too small for the skewness of all groups together.

    Among many small groups, one usually lacks the rare large gains altogether. It then looks both harmed and
    precise, and only the other groups say otherwise. Bounds only ever widen, and only on the side of the long tail.

    The worst of a great many units is too rare to matter to a small group, so a group of `n` borrows at most `√n`
    pooled standard deviations. That is enough: units that it misses with a chance of `a` have a share under
    `ln(1/a)/n`, so by Cauchy and Schwarz they move its mean by less than an added unit at that distance does.
    """
    sample, xp = units.sample, namespace(units.sample.mean)
    size, squares, cubes = (x.sum(-1, keepdims=True) for x in (sample.size, sample.squares, sample.cubes))
    skewness = Sample(size, 0 * size, squares, cubes).skewness
    is_small = sample.size < UNITS_PER_SQUARED_SKEWNESS * skewness**2
    furthest = safe_sqrt(sample.size * safe_divide(squares, size))

    def moved(added: AnyArray, sign: int) -> tuple[AnyArray, AnyArray]:
        reach = xp.where(sample.size > 0, sign * (added - sample.mean), 0)
        borrowed = xp.minimum(reach.max(-1, keepdims=True), furthest)
        borrows = is_small & (sign * skewness > 0) & (borrowed > reach)
        return xp.where(borrows, sample.mean + sign * borrowed, added), borrows

    worst, borrows_worst = moved(units.added[0], -1)
    best, borrows_best = moved(units.added[1], 1)
    return replace(units, added=(worst, best), is_borrowed=(borrows_worst, borrows_best))


def _unit_at(sample: Sample, moments: Moments, weight: AnyArray, end: AnyArray) -> AnyArray:
    xp = namespace(sample.mean)
    is_known = xp.isfinite(end)
    gap = xp.where(is_known, end, sample.mean) - sample.mean
    return xp.where(is_known, sample.mean + safe_divide(weight * sample.size, moments.weight) * gap, end)
