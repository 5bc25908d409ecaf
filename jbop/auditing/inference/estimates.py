"""What the host adds to `stats.inference`: its clusters, its methods, and the figures that describe a group."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from jbop._numerics import safe_divide
from jbop.auditing.inference.chosen import estimate_chosen
from jbop.auditing.inference.options import Inference
from jbop.auditing.summaries.clusters import ClusterTotals
from jbop.auditing.summaries.summary import Groups, LabelledSummary
from jbop.metrics.protocol import RowValues
from jbop.stats.clusters import UnitTotals
from jbop.stats.inference.estimates import GroupEstimates, estimate
from jbop.stats.inference.evidence import Design


def estimate_groups(
    summary: LabelledSummary, groups: Groups, inference: Inference, least_level: float
) -> GroupEstimates:
    """For some of the summary's groups, whose intervals will be asked for at `least_level` or above."""
    if summary.chosen is not None:
        return estimate_chosen(groups, inference.margin)
    method, widen = inference.method, inference.widen
    method.check_suits(summary.measured, has_design=summary.has_design)
    return estimate(
        groups.totals,
        Design(summary.has_design, _unit_totals(groups)),
        bound=partial(method.intervals, least_level=least_level),
        least_in_denominator=method.least_in_denominator,
        out_of_fold=inference.options.out_of_fold,
        widen=None if widen is None else lambda intervals, gain: widen(intervals, gain, groups.keys),
    )


def described(estimates: GroupEstimates) -> dict[str, np.ndarray]:
    """One array for each descriptive field of a group's result but `n`."""
    figures, evidence = estimates.figures, estimates.evidence[0]
    units, sample = evidence.units, evidence.units.sample
    spread = np.where(units.varies, np.sqrt(safe_divide(sample.squares, sample.size)), 0)
    # DeLong's variance is of two samples together, so no row has a value.
    has_values = evidence.classes is None or units.has_design
    assert evidence.moments is not None
    shape = {
        "std": np.where(has_values, np.sqrt(evidence.moments.variance), np.nan),
        "standard_error": np.where(sample.size > 1, sample.standard_error, np.nan),
        "skewness": np.where(has_values, safe_divide(sample.cubes, sample.size * spread**3, np.nan), np.nan),
        "worst": np.where(np.isfinite(units.added[0]), units.added[0], np.nan) + 0 * spread,
        "best": np.where(np.isfinite(units.added[1]), units.added[1], np.nan) + 0 * spread,
    }
    if len(estimates.evidence) > 1:  # a gain that is made of several parts has no one shape
        shape = dict.fromkeys(shape, np.nan * spread)
    return shape | {
        "generic": figures.generic,
        "personalized": figures.personalized,
        "bop": figures.gain,
        "units": estimates.units.astype(np.int64),
    }


def _unit_totals(groups: Groups) -> Callable[[RowValues], UnitTotals] | None:
    table = groups.clusters or groups.single_rows
    if table is None:
        return None
    return partial(_valued, table, groups.totals.metric.cells, groups.clusters is not None)


def _valued(table: ClusterTotals, cells: int, are_clusters: bool, values: RowValues) -> UnitTotals:
    if cells > 1 or values.offset is not None:
        position = np.full(cells, -1)
        position[list(values.cells)] = np.arange(len(values.cells))
        table = table.take(position[table.cells] >= 0)
        if values.offset is not None:
            at = table.groups, position[table.cells]
            scale = np.broadcast_to(values.scale, values.offset.shape)
            table = replace(table, benefit=table.weight * values.offset[at] + scale[at] * table.benefit)
        if are_clusters:  # a cluster that spans cells is one unit
            table = replace(table, cells=0 * table.groups).summed()
    return UnitTotals(table.groups, table.weight, table.benefit, are_clusters)
