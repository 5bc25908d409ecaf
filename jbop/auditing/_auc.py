"""The paired difference in AUC of each group, with DeLong's variance and a guard for few events."""

import numpy as np

from jbop.auditing._evidence import group_extremes, sample_of
from jbop.auditing._findings import Findings
from jbop.auditing._intervals import ABSENT, ASYMPTOTIC, NO_BOUND, Intervals, Side, t_side
from jbop.stats._one_sided import Sample, Skewed, guarded

MIN_OF_EACH_CLASS = 30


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
    # As for log loss, the worst case of a class is the worst that any row would be if it had that label.
    worst, best = zip(*(group_extremes(gain, ids, groups) for gain in gains), strict=True)

    fewer = np.minimum(samples[0].size, samples[1].size)
    error = np.hypot(samples[0].standard_error, samples[1].standard_error)
    has_bound = (fewer >= MIN_OF_EACH_CLASS) & (error > 1e-12)
    lower = _side(samples, worst, fewer, error, method)
    mirrored = _side(
        [sample.mirrored() for sample in samples], tuple(-end for end in best), fewer, error, method
    )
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
    } | dict.fromkeys(("std", "skewness", "worst", "best"), undefined)
    guarantee = np.where(has_bound, ASYMPTOTIC, NO_BOUND)
    return Findings(
        figures, Intervals(lower.where(has_bound, ABSENT), mirrored.where(has_bound, ABSENT), guarantee, 1.0)
    )


def _side(samples: list[Sample], worst: tuple, fewer: np.ndarray, error: np.ndarray, method: str) -> Side:
    """DeLong's t bound, widened by adding one worst row to each class."""
    difference = samples[0].mean
    delong = t_side(Sample(fewer, difference, error**2 * fewer * (fewer - 1), 0 * error))
    if method == "t":
        return delong
    a, b = (guarded(sample, end) for sample, end in zip(samples, worst, strict=True))
    both = Skewed(a.mean + b.mean - difference, a.variance + b.variance, a.third + b.third, -1.0)
    return delong.widest(Side(both.quantile, both.share_below(0.0)))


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
