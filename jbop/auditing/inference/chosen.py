"""Bounds from rows of which only some were chosen for a label.

A labelled row's value is its benefit over its chance of being chosen, and any other row's is 0. These values are
independent and bounded, and their mean is the group's BoP, so Gaffke's bound is taken of the values themselves.
"""

import math

import numpy as np

from jbop.auditing.inputs.groups import ANY
from jbop.auditing.summaries.summary import Groups
from jbop.metrics.protocol import Estimate, RowValues
from jbop.stats.inference.estimates import GroupEstimates
from jbop.stats.inference.evidence import Evidence
from jbop.stats.inference.intervals import ASYMPTOTIC, MIN_UNITS, PROVEN, SMALL_SAMPLE, table_intervals
from jbop.stats.one_sided import Sample
from jbop.stats.units import GroupUnits


def estimate_chosen(groups: Groups, margin: float) -> GroupEstimates:
    """The summary's extremes are the ends of any value, and `single_rows` has those of the labelled rows."""
    metric = groups.totals.metric
    totals = groups.totals.take((slice(None), 0))
    sample = Sample.of(totals.moments)
    ends = totals.worst, totals.best

    # The proof is of a test at 0 in one group. It does not cover a margin, or groups with different cutoffs together.
    is_pooled = all(label == ANY for label in groups.keys[0])
    guarantee = SMALL_SAMPLE if margin or is_pooled else PROVEN
    has_range = math.isfinite(metric.width)
    guarantees = np.full(len(groups.keys), guarantee if has_range else ASYMPTOTIC)
    intervals = table_intervals(*_tables(groups), ends, guarantees)
    if not has_range:
        intervals = intervals.only((sample.size >= MIN_UNITS) & (totals.best > 0))

    values = RowValues(width=metric.width, ends=ends)
    units = GroupUnits(sample, sample.squares > 0, ends, ends, has_design=False)
    unknown = np.full(len(groups.keys), np.nan)
    figures = Estimate(unknown, unknown, sample.mean, (values,))
    intervals = intervals.including_zero(abs(sample.mean) <= totals.rounding).within(metric.width)
    return GroupEstimates(figures, [Evidence(metric, values, units, totals.moments)], intervals)


def _tables(groups: Groups) -> tuple[np.ndarray, np.ndarray]:
    """`[groups, k]` distinct values and their counts. The first column is for the rows without a label."""
    labelled = groups.single_rows
    assert labelled is not None
    pairs, repeats = np.unique(labelled.groups + 1j * labelled.benefit, return_counts=True)
    ids = pairs.real.astype(np.intp)
    column = 1 + np.arange(len(ids)) - np.searchsorted(ids, ids)
    values, counts = np.zeros((2, len(groups.keys), column.max(initial=0) + 1))
    values[ids, column] = pairs.imag
    counts[ids, column] = repeats
    counts[:, 0] = groups.totals.count - counts.sum(1)
    return values, counts
