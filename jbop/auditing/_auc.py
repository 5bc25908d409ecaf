"""The paired difference in AUC of each group, with DeLong's variance and a guard for rows not yet seen."""

import numpy as np

from jbop.auditing._evidence import sample_of
from jbop.auditing._findings import Findings
from jbop.auditing._intervals import ABSENT, ASYMPTOTIC, MIN_UNITS, NO_BOUND, Intervals, Side, t_side
from jbop.stats.one_sided import Sample, Skewed, guarded

MIN_OF_EACH_CLASS = 10
_ROUNDING = 1e-12


def auc_findings(
    is_event: np.ndarray,
    generic: np.ndarray,
    personalized: np.ndarray,
    ids: np.ndarray,
    groups: int,
    method: str,
) -> Findings:
    """An AUC is the mean placement of the events among the non-events, and also the other way round."""
    before, after = (_placements(scores, is_event, ids, groups) for scores in (generic, personalized))
    classes = (is_event, ~is_event)
    gains = [new - old for old, new in zip(before, after, strict=True)]
    samples = [sample_of(gain[rows], ids[rows], groups) for gain, rows in zip(gains, classes, strict=True)]

    fewer = np.minimum(samples[0].size, samples[1].size)
    error = np.hypot(samples[0].standard_error, samples[1].standard_error)
    error = np.where(error > _ROUNDING, error, 0)
    has_bound = (fewer >= least_of_each_class(method)) & ((error > 0) | (method == "guarded"))
    lower = _side(samples[0], samples[1], error, method)
    mirrored = _side(samples[0].mirrored(), samples[1].mirrored(), error, method)
    generic_auc, personalized_auc = (
        sample_of(p[0][is_event], ids[is_event], groups).mean for p in (before, after)
    )
    undefined = np.full(groups, np.nan)
    figures = {
        "n": np.bincount(ids, minlength=groups),
        "generic": np.where(fewer > 0, generic_auc, np.nan),
        "personalized": np.where(fewer > 0, personalized_auc, np.nan),
        "bop": np.where(fewer > 0, samples[0].mean, np.nan),
        "units": fewer.astype(np.int64),
        "standard_error": np.where(fewer > 1, error, np.nan),
        "std": undefined,
        "skewness": undefined,
        "worst": np.full(groups, -1.0),
        "best": np.full(groups, 1.0),
    }
    guarantee = np.where(has_bound, ASYMPTOTIC, NO_BOUND)
    return Findings(
        figures, Intervals(lower.where(has_bound, ABSENT), mirrored.where(has_bound, ABSENT), guarantee, 1.0)
    )


def least_of_each_class(method: str) -> int:
    return MIN_OF_EACH_CLASS if method == "guarded" else MIN_UNITS


def _side(events: Sample, others: Sample, error: np.ndarray, method: str) -> Side:
    """DeLong's t bound, widened by adding the worst possible row to whichever class it hurts more."""
    fewer = np.minimum(events.size, others.size)
    delong = t_side(Sample(fewer, events.mean, error**2 * fewer * (fewer - 1), 0 * error))
    if method == "t":
        return delong
    widened = _with_worst_row(events, others).widest(_with_worst_row(others, events))
    return widened.widest(delong).where(error > 0, widened)


def _with_worst_row(joined: Sample, other: Sample) -> Side:
    """The row that one model ranks best and the other worst.

    The worst placement seen will not do: it misses a model that fails on a rare kind of event.
    """
    a, b = guarded(joined, -1.0), guarded(other, other.mean)
    both = Skewed(a.mean, a.variance + b.variance, a.third + b.third, -1.0)
    return Side(both.quantile, both.share_below(0.0))


def _placements(
    scores: np.ndarray, is_event: np.ndarray, ids: np.ndarray, groups: int
) -> tuple[np.ndarray, np.ndarray]:
    """For every row, the share of its group's non-events that it outranks, and of the events that outrank it.

    A tie counts as a half.
    """
    distinct, ranks = np.unique(scores, return_inverse=True)
    ties, tie_of_row = np.unique(ids.astype(np.int64) * len(distinct) + ranks, return_inverse=True)
    group_of_tie = ties // len(distinct)

    def share_below(members: np.ndarray) -> np.ndarray:
        in_tie = np.bincount(tie_of_row[members], minlength=len(ties))
        in_group = np.bincount(ids[members], minlength=groups)
        below = np.cumsum(in_tie) - in_tie / 2 - (np.cumsum(in_group) - in_group)[group_of_tie]
        return (below / np.maximum(in_group, 1)[group_of_tie])[tie_of_row]

    return share_below(~is_event), 1 - share_below(is_event)
