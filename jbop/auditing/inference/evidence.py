"""What a method is given: each group's independent units, from the sums of its rows."""

from dataclasses import dataclass, replace

import jax
import numpy as np

from jbop._numerics import safe_divide
from jbop.auditing.metrics.metric import Metric, RowGain
from jbop.auditing.summaries.clusters import ClusterTotals
from jbop.auditing.summaries.summary import GroupSums
from jbop.stats.moments import Moments, pool
from jbop.stats.one_sided import Sample
from jbop.stats.units import ClusterUnits, GroupUnits, group_units, with_borrowed_tails


@dataclass(frozen=True)
class Evidence:
    """About the mean of one `RowGain` in each group.

    Attributes:
        moments: Of the rows' values.
        unit_values: If the units were kept: each one's value, and its group.
    """

    metric: Metric
    gain: RowGain
    units: GroupUnits
    moments: Moments | None = None
    unit_values: tuple[np.ndarray, np.ndarray] | None = None


def can_borrow(metric: Metric, has_design: bool) -> bool:
    """A range, or trying every label, already guards against rare rows, but not against heavy ones."""
    return has_design or metric.leans_on_worst_seen


def gather_evidence(
    metric: Metric, gain: RowGain, sums: GroupSums, noise: np.ndarray, has_design: bool
) -> Evidence:
    """`noise` is the spread that rounding alone could give each group."""
    totals = sums.totals.take((slice(None), list(gain.cells)))
    moments = _row_moments(totals.moments, gain)
    ends = (totals.worst.min(1), totals.best.max(1)) if gain.ends is None else gain.ends
    clusters, unit_values = None, None
    if table := sums.clusters or sums.single_rows:
        table = _valued(table, gain, metric.cells, is_clustered=sums.clusters is not None)
        mean, ids = np.nan_to_num(moments.mean), table.groups
        excess = table.benefit - table.weight * mean[ids]
        # Equally weighted values with the mean and sampling variance of the weighted units.
        scale = safe_divide(np.bincount(ids, minlength=len(mean)), moments.weight)
        unit_values = mean[ids] + scale[ids] * excess, ids
        if sums.clusters is not None:
            heaviest = _extremes(table.weight, ids, len(mean))[1]
            if metric.loss_range is None:
                # The root keeps the noise of a one-row cluster from being charged in full to the heaviest.
                reach = _extremes(excess * np.cbrt(heaviest[ids] / table.weight) ** 2, ids, len(mean))
            else:
                reach = heaviest * (-gain.downside * gain.width - mean), heaviest * (gain.width - mean)
            clusters = ClusterUnits(_sample_of(*unit_values, len(mean)), heaviest, reach)
    units = group_units(
        moments,
        ends,
        gain.width,
        noise=noise,
        has_design=has_design,
        clusters=clusters,
        downside=gain.downside,
    )
    if gain.sample is not None:
        units = replace(units, sample=gain.sample, varies=gain.sample.squares > 0)
    return Evidence(
        metric,
        gain,
        with_borrowed_tails(units) if can_borrow(metric, has_design) else units,
        moments,
        unit_values,
    )


def _row_moments(cells: Moments, gain: RowGain) -> Moments:
    """From the `[groups, cells]` moments of the benefit."""
    if gain.offset is not None:
        powers = np.asarray(gain.scale)[..., None, None] ** np.arange(4)
        cells = replace(cells, center=gain.offset + gain.scale * cells.center, sums=cells.sums * powers)
    by_cell = jax.tree.map(lambda leaf: leaf.swapaxes(0, 1), cells)
    return jax.tree.map(lambda leaf: leaf[0], pool(by_cell) if len(gain.cells) > 1 else by_cell)


def _valued(table: ClusterTotals, gain: RowGain, cells: int, *, is_clustered: bool) -> ClusterTotals:
    """One entry for each unit, with the weighted total of its rows' values."""
    if cells == 1 and gain.offset is None:
        return table
    position = np.full(cells, -1)
    position[list(gain.cells)] = np.arange(len(gain.cells))
    table = table.take(position[table.cells] >= 0)
    if gain.offset is not None:
        at = table.groups, position[table.cells]
        scale = np.broadcast_to(gain.scale, gain.offset.shape)
        table = replace(table, benefit=table.weight * gain.offset[at] + scale[at] * table.benefit)
    return replace(table, cells=0 * table.groups).summed() if is_clustered else table


def _sample_of(values: np.ndarray, ids: np.ndarray, groups: int) -> Sample:
    size = np.bincount(ids, minlength=groups).astype(float)
    mean = np.bincount(ids, values, groups) / np.maximum(size, 1)
    mean += np.bincount(ids, values - mean[ids], groups) / np.maximum(size, 1)
    deviation = values - mean[ids]
    return Sample(
        size, mean, np.bincount(ids, deviation**2, groups), np.bincount(ids, deviation**2 * deviation, groups)
    )


def _extremes(values: np.ndarray, ids: np.ndarray, groups: int) -> tuple[np.ndarray, np.ndarray]:
    """Each group's least and greatest value, or 0 if that lies further out."""
    least, greatest = np.zeros((2, groups))
    np.minimum.at(least, ids, values)
    np.maximum.at(greatest, ids, values)
    return least, greatest
