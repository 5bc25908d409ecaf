"""What a bound is computed from: each group's independent units, from the sums of its rows."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import jax

from jbop._numerics import AnyArray, namespace, select
from jbop.metrics import Metric
from jbop.metrics.costs import declared_range
from jbop.metrics.protocol import Ends, Guard, Reads, RowValues
from jbop.stats.clusters import UnitTotals, cluster_units, unit_values
from jbop.stats.inference.delong import delong_sample
from jbop.stats.moments import Moments, pool
from jbop.stats.one_sided import Sample
from jbop.stats.summary import Summary
from jbop.stats.units import GroupUnits, are_on_unit_scale, group_units, stretched_ends, with_borrowed_tails


@dataclass(frozen=True)
class Design:
    """How the rows were sampled.

    Attributes:
        is_complex: Whether there are clusters or unequal weights. Under `jit` it may be traced.
        unit_totals: On the host, for clusters or for rows that were kept: each one's total of these values.
    """

    is_complex: AnyArray = False
    unit_totals: Callable[[RowValues], UnitTotals] | None = None


@dataclass(frozen=True)
class Evidence:
    """About the mean of one `RowValues` in each group.

    Attributes:
        moments: Of the rows' values.
        cell_counts: `[groups, cells]` rows, if each cell has one value.
        classes: For a statistic of ranks, the placements of the events and those of the other rows.
        unit_values: If the units were kept: each one's value, and its group.
    """

    metric: Metric
    values: RowValues
    units: GroupUnits
    moments: Moments | None = None
    cell_counts: AnyArray = None
    classes: tuple[Sample, Sample] | None = None
    unit_values: tuple[AnyArray, AnyArray] | None = None


def can_borrow(metric: Metric, is_complex: AnyArray) -> AnyArray:
    """A range, or trying every label, already guards against rare rows, but not against heavy ones."""
    return True if rests_on_rows_seen(metric) else is_complex


def rests_on_rows_seen(metric: Metric) -> bool:
    """Whether nothing says how bad a row can be but the benefits that were seen."""
    return metric.guard is Guard.SEEN and not metric.rests_on_range


def gather_evidence(summary: Summary, values: RowValues, design: Design, noise: AnyArray) -> Evidence:
    """`noise` is the spread that rounding alone could give each group."""
    metric = summary.metric
    summary = summary.take((slice(None), list(values.cells)))
    moments = _moments_of(values, summary.moments)

    clusters = None
    kept = None
    if design.unit_totals is not None:
        totals = design.unit_totals(values)
        kept = unit_values(totals, moments), totals.groups
        if totals.are_clusters:
            is_declared = declared_range(metric) is not None
            known_ends = (-values.downside * values.width, values.width) if is_declared else None
            clusters = cluster_units(totals, kept[0], moments, known_ends)

    ends = _ends_of_rows(summary, moments, clusters is None) if values.ends is None else values.ends
    units = group_units(
        moments,
        ends,
        values.width,
        noise=noise,
        has_design=design.is_complex,
        clusters=clusters,
        downside=values.downside,
    )
    units = select(can_borrow(metric, design.is_complex), lambda: with_borrowed_tails(units), lambda: units)
    cell_counts = summary.moments.count if values.is_discrete else None
    return Evidence(metric, values, units, moments, cell_counts, unit_values=kept)


def with_classes(evidence: Evidence, summary: Summary) -> Evidence:
    """For a statistic of ranks. Among plain rows, DeLong's variance takes the place of the influences'."""
    others = Sample.of(summary.take((slice(None), 0)).moments)
    events = Sample.of(summary.take((slice(None), 1)).moments)
    sample = delong_sample(events, others)
    one = namespace(sample.mean).ones_like(sample.mean)
    plain = replace(evidence.units, sample=sample, varies=sample.squares > 0, added=(-one, one))
    units = select(evidence.units.has_design, lambda: evidence.units, lambda: plain)
    return replace(evidence, units=units, classes=(events, others))


def _ends_of_rows(summary: Summary, moments: Moments, are_units: bool) -> Ends:
    """The worst and the best row, where no range gives them. Among clusters, the added cluster is stretched instead."""
    metric = summary.metric
    worst, best = summary.worst.min(1), summary.best.max(1)
    if metric.guard is Guard.SEEN and are_units:
        worst, best = stretched_ends(Sample.of(moments), (worst, best))
    if metric.reads is Reads.COSTS:
        xp = namespace(worst)
        figures = metric.estimate(summary)
        applies = are_on_unit_scale(figures.generic, figures.personalized)
        worst = xp.where(applies, xp.minimum(worst, -1), worst)
        best = xp.where(applies, xp.maximum(best, 1), best)
    return worst, best


def _moments_of(values: RowValues, cells: Moments) -> Moments:
    """From the `[groups, cells]` moments of the benefit."""
    if values.offset is not None:
        xp = namespace(cells.sums)
        scale = xp.asarray(values.scale, cells.sums.dtype)
        powers = xp.stack([scale**power for power in range(4)], -1)
        cells = replace(
            cells, center=values.offset + scale * cells.center, sums=cells.sums * powers[..., None, :]
        )
    by_cell = jax.tree.map(lambda leaf: leaf.swapaxes(0, 1), cells)
    return jax.tree.map(lambda leaf: leaf[0], pool(by_cell) if len(values.cells) > 1 else by_cell)
