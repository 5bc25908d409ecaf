"""The one place where a summary becomes each group's intervals. NumPy runs it on the host, and JAX under `jit`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from jbop._numerics import AnyArray, namespace, safe_divide
from jbop.metrics import Reads
from jbop.metrics.costs import takes_range
from jbop.metrics.protocol import DistanceEstimate, Estimate, RankEstimate
from jbop.stats.inference.delong import guarded_delong
from jbop.stats.inference.evidence import Design, Evidence, gather_evidence, with_classes
from jbop.stats.inference.folds import fold_cost, out_of_fold_intervals
from jbop.stats.inference.intervals import ASYMPTOTIC, PROVEN, Intervals, RowTable, guarded_intervals
from jbop.stats.summary import Summary

MIN_IN_DENOMINATOR = 10
"""The guarded bound of a ratio needs this many rows in each denominator."""


@dataclass(frozen=True)
class GroupEstimates:
    """`evidence` has one entry for each part of the metric's estimate."""

    figures: Estimate
    evidence: Sequence[Evidence]
    intervals: Intervals

    @property
    def units(self) -> AnyArray:
        return self.evidence[0].units.sample.size


def guarded(evidence: Evidence) -> Intervals:
    """The default bound."""
    metric, values, units = evidence.metric, evidence.values, evidence.units
    rows = None
    if evidence.cell_counts is not None and units.has_design is not True:
        assert values.ends is not None
        guarantee = PROVEN if values.fewest is None else ASYMPTOTIC
        rows = RowTable(
            values.offset, evidence.cell_counts.astype(values.offset.dtype), values.ends, guarantee
        )

    def of_units() -> Intervals:
        return guarded_intervals(
            units, rests_on_range=metric.rests_on_range, is_ternary=metric.is_ternary, rows=rows
        )

    if evidence.classes is None:
        return of_units()
    if units.has_design is False:
        return guarded_delong(*evidence.classes)
    return of_units().unless(
        namespace(units.varies).logical_not(units.has_design), guarded_delong(*evidence.classes)
    )


def estimate(
    summary: Summary,
    design: Design,
    *,
    bound: Callable[[Evidence], Intervals] = guarded,
    least_in_denominator: int = MIN_IN_DENOMINATOR,
    out_of_fold: bool = False,
    widen: Callable[[Intervals, AnyArray], Intervals] | None = None,
    cost_size: AnyArray = None,
) -> GroupEstimates:
    """Each group's figures and intervals.

    Args:
        bound: How units become bounds.
        out_of_fold: Whether each fold's rows trained the other folds' models.
        widen: From the intervals and the gains to wider ones, for noise that the rows do not show.
        cost_size: How large each group's costs are, if the summary does not hold their totals.
    """
    metric, xp = summary.metric, namespace(summary.worst)
    figures = metric.estimate(summary)
    noise = summary.rounding * (_cost_size(summary) if cost_size is None else cost_size)
    evidence = [gather_evidence(summary, values, design, noise) for values in figures.parts]
    if isinstance(figures, RankEstimate):
        evidence = [with_classes(evidence[0], summary)]

    def bounded(part: Evidence) -> Intervals:
        fewest = part.values.fewest
        return bound(part) if fewest is None else bound(part).only(fewest >= least_in_denominator)

    parts = [bounded(part) for part in evidence]
    intervals = _of_distances(*parts) if isinstance(figures, DistanceEstimate) else parts[0]
    intervals = intervals.only(~xp.isnan(figures.gain))

    gain = xp.nan_to_num(figures.gain)
    if out_of_fold:
        units = evidence[0].units.sample.size
        intervals = out_of_fold_intervals(intervals, gain, fold_cost(metric, figures.generic), units)
    if widen is not None:
        intervals = widen(intervals, gain)
    return GroupEstimates(
        figures, evidence, intervals.including_zero(abs(gain) <= noise).within(metric.width)
    )


def _cost_size(summary: Summary) -> AnyArray:
    """What rounding is a share of: the costs, or 1 for a figure that is itself a share."""
    if not (takes_range(summary.metric) or summary.metric.reads is Reads.COSTS):
        return namespace(summary.worst).ones_like(summary.worst[:, 0])
    return safe_divide(abs(summary.generic) + abs(summary.personalized), summary.moments.weight).max(1)


def _of_distances(difference: Intervals, total: Intervals) -> Intervals:
    """Of `|a| − |b|`, from those of `a − b` and `a + b`.

    A lower bound is the worse, over the two signs that `b` may have, of the better over those of `a`. Only the two
    bounds for the true sign of `b` must hold, at half the level each. In this order the interval is never wider than
    that of `±(a − b)`.
    """
    xp = namespace(difference.guarantee)

    def worst_of_best(of: Callable[[Intervals, AnyArray], AnyArray], sign: AnyArray) -> AnyArray:
        return xp.minimum(*(xp.maximum(of(difference, s), of(total, -s * sign)) for s in (1.0, -1.0)))

    def lower(sign: AnyArray, level: AnyArray) -> AnyArray:
        return worst_of_best(lambda part, s: part.lower(s, level / 2), sign)

    def p_value(sign: AnyArray, value: AnyArray) -> AnyArray:
        return xp.minimum(1, -2 * worst_of_best(lambda part, s: -part.p_value(s, value), sign))

    return Intervals(lower, p_value, xp.minimum(difference.guarantee, total.guarantee))
