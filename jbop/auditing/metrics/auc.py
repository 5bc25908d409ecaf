"""The paired difference in AUC, with DeLong's variance and a guard for rows not yet seen."""

from dataclasses import replace

import jax
import numpy as np

from jbop._numerics import AnyArray, safe_divide
from jbop.auditing.inputs.groups import Grouping
from jbop.auditing.inputs.reading import Reads
from jbop.auditing.inputs.scored_rows import ScoredRows
from jbop.auditing.metrics.metric import CellSums, Gains, Metric, RowCosts, RowGain, mean_costs
from jbop.stats.decisions.intervals import ASYMPTOTIC, Intervals, t_intervals
from jbop.stats.one_sided import Sample, Skewed, with_added_unit

_ROUNDING = 1e-12


class Auc(Metric):
    """An AUC is the mean placement of the events among the non-events, and also the other way round.

    A row's cell is its class, and its cost is minus its placement.
    """

    title, reads, higher_is_better, is_loss = "AUC", Reads.SCORES, True, True
    meaning = "the chance that a model scores an event above a non-event"
    natural_width, cells, needs_all_rows = 1.0, 2, True
    undefined_when, denominators = "with rows of only one class", "rows of each class"
    approximation = "DeLong's interval, widened to allow for a row that the two models rank at opposite ends"

    def prepared(self, rows: ScoredRows, grouping: Grouping) -> ScoredRows:
        if rows.targets is None:
            return rows
        is_event, weights = rows.targets[0] == 1, rows.rows.weights
        costs = (-_placements(scores, is_event, weights, grouping) for scores in rows.predictions)
        return replace(rows, predictions=tuple(costs))

    def row_costs(self, rows: ScoredRows, part: slice) -> list[RowCosts]:
        assert rows.targets is not None
        return [RowCosts(rows.targets[0][part], (rows.predictions[0][part], rows.predictions[1][part]))]

    def gains(self, sums: CellSums, *, has_design: bool) -> Gains:
        moments = sums.moments
        fewest = moments.count.min(1)
        others, events = (
            Sample.of(jax.tree.map(lambda x, cell=cell: x[:, cell], moments)) for cell in (0, 1)
        )
        # A row's influence is its gain in placement, less the group's, over its class's share of the weight.
        bop, scale = events.mean[:, None], safe_divide(moments.weight.sum(1, keepdims=True), moments.weight)
        gain = RowGain.of_ratio(bop * (1 - scale), scale, fewest)
        if not has_design:
            sample = delong_sample(events, others)
            gain = replace(gain, ends=(-1.0, 1.0), sample=sample, guarded=guarded_delong(events, others))
        generic, personalized = (0.0 - cost for cost in mean_costs(sums, 1))
        generic, personalized, gained = np.where(fewest > 0, [generic, personalized, events.mean], np.nan)
        return Gains(generic, personalized, gained, (gain,))


def delong_sample(events: Sample, others: Sample) -> Sample:
    """As many units as the rarer class has rows, whose standard error is DeLong's."""
    fewer, error = (
        np.minimum(events.size, others.size),
        np.hypot(events.standard_error, others.standard_error),
    )
    error = np.where(error > _ROUNDING, error, 0)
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
        a, b = (
            with_added_unit(joined.signed(sign), -1.0),
            with_added_unit(other.signed(sign), sign * other.mean),
        )
        return Skewed(a.mean, a.variance + b.variance, a.third + b.third, -1.0)

    return Intervals(
        lambda sign, level: both(sign).quantile(level),
        lambda sign, value: both(sign).share_below(value),
        np.full(joined.mean.shape, ASYMPTOTIC),
    )


def _placements(
    scores: np.ndarray, is_event: np.ndarray, weights: np.ndarray | None, grouping: Grouping
) -> np.ndarray:
    """For an event, the share of its group's non-events that it outranks; else that of the events that outrank it.

    A tie counts as a half.
    """
    ids, groups = grouping.ids, len(grouping.keys)
    distinct, ranks = np.unique(scores, return_inverse=True)
    ties, tie_of_row = np.unique(ids.astype(np.int64) * len(distinct) + ranks, return_inverse=True)
    group_of_tie = ties // len(distinct)

    def share_below(members: np.ndarray) -> np.ndarray:
        own = None if weights is None else weights[members]
        if own is not None:  # or a heavy group's running sum would swamp the next one's
            own = own / np.bincount(ids[members], own, groups)[ids[members]]
        in_tie, in_group = (
            np.bincount(tie_of_row[members], own, len(ties)),
            np.bincount(ids[members], own, groups),
        )
        below = np.cumsum(in_tie) - in_tie / 2 - (np.cumsum(in_group) - in_group)[group_of_tie]
        return safe_divide(below, in_group[group_of_tie])[tie_of_row]

    return np.where(is_event, share_below(~is_event), 1 - share_below(is_event))
