"""The area under the ROC curve, as a mean of placement values (DeLong, DeLong and Clarke-Pearson)."""

import math

import numpy as np

from jbop._numerics import AnyArray, namespace, safe_divide
from jbop.metrics.protocol import CellSums, Metric, RankEstimate, Reads, Terms, influence_values, mean_costs


class Auc(Metric):
    """The chance that a model scores an event above a non-event. It needs all rows at once.

    That is the mean placement of the events among the non-events, and also the other way round. So the scores are
    first replaced by their `placements`. A row's cell is then its class, and its cost is minus its placement.
    """

    reads = Reads.SCORES
    higher_is_better = True
    cells = 2

    @property
    def width(self) -> float:
        return 1.0

    def terms(self, y: AnyArray, generic: AnyArray, personalized: AnyArray) -> list[Terms]:
        return [Terms(y, (-generic, -personalized))]

    def estimate(self, sums: CellSums) -> RankEstimate:
        moments = sums.moments
        xp = namespace(moments.weight)
        fewest = moments.count.min(1)
        gain = xp.nan_to_num(moments.mean[:, 1])
        # A row's influence is its gain in placement, less the group's, over its class's share of the weight.
        scale = safe_divide(moments.weight.sum(1, keepdims=True), moments.weight)
        values = influence_values(gain[:, None] * (1 - scale), scale, fewest)
        generic_cost, personalized_cost = mean_costs(sums, 1)

        def defined(figure: AnyArray) -> AnyArray:
            return xp.where(fewest > 0, figure, math.nan)

        return RankEstimate(
            defined(0.0 - generic_cost), defined(0.0 - personalized_cost), defined(gain), (values,)
        )


def placements(
    scores: AnyArray, is_event: AnyArray, group_ids: AnyArray, num_groups: int, weights: AnyArray = None
) -> AnyArray:
    """For an event, the share of its group's non-events that it outranks; else that of the events that outrank it.

    A tie counts as a half. There must be a row, and every id must lie in `[0, num_groups)`.
    """
    xp = namespace(scores, group_ids)
    by_score = xp.argsort(scores)
    order = by_score[xp.argsort(group_ids[by_score], stable=True)]
    scores = scores[order]
    is_event = is_event[order]
    ids = group_ids[order]

    differs = (ids[1:] != ids[:-1]) | (scores[1:] != scores[:-1])
    ties = xp.concatenate([xp.zeros(1, int), xp.cumsum(differs)])
    tie_start, tie_end = _span(ties, len(ties))
    group_start, group_end = _span(ids, num_groups)

    def share_below(members: AnyArray) -> AnyArray:
        own = members.astype(int)
        if weights is not None:
            own = xp.where(members, weights[order], 0)
            # Or a heavy group's running sum would swamp the next one's.
            own = safe_divide(own, _totals(ids, num_groups, own)[ids])
        before = xp.concatenate([xp.zeros(1, own.dtype), xp.cumsum(own)])
        below = (before[tie_start] - before[group_start]) / 2 + (before[tie_end] - before[group_start]) / 2
        return safe_divide(below, before[group_end] - before[group_start])

    placed = xp.where(is_event, share_below(~is_event), 1 - share_below(is_event))
    if xp is not np:
        return xp.zeros_like(placed).at[order].set(placed)
    as_given = np.empty_like(placed)
    as_given[order] = placed
    return as_given


def _span(sorted_ids: AnyArray, size: int) -> tuple[AnyArray, AnyArray]:
    """For each row, where the run of its id starts and ends."""
    lengths = _totals(sorted_ids, size)
    ends = namespace(sorted_ids).cumsum(lengths)
    return (ends - lengths)[sorted_ids], ends[sorted_ids]


def _totals(ids: AnyArray, size: int, weights: AnyArray = None) -> AnyArray:
    xp = namespace(ids)
    return np.bincount(ids, weights, size) if xp is np else xp.bincount(ids, weights, length=size)
