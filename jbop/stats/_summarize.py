"""From rows on the device to their `Summary`."""

import operator
from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import chex
import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh
from jax.typing import ArrayLike

from jbop._checks import check_count, is_traced
from jbop._errors import InputError
from jbop._numerics import as_float, numpy_rules
from jbop._records import allow_flax_checkpoints
from jbop.metrics import Auc, Metric
from jbop.metrics.auc import placements
from jbop.metrics.costs import declared_range
from jbop.metrics.names import Loss, chosen, configured
from jbop.metrics.protocol import Terms, Thresholded
from jbop.stats._blocks import as_floats, checked_ids, like
from jbop.stats._reading import checked_columns, read
from jbop.stats.batches.sequences import sequences_as_rows
from jbop.stats.rows.mesh import RowSplit, all_rows, over_devices, split_of
from jbop.stats.rows.slots import RowTerms, slot_totals
from jbop.stats.summary import Summary
from jbop.stats.units import RANGE_ROUNDING, rounding_of

Pair = tuple[ArrayLike, ArrayLike]


def summarize(
    y: ArrayLike | None,
    generic: ArrayLike,
    personalized: ArrayLike,
    group_ids: ArrayLike,
    num_groups: int,
    *,
    loss: Loss | None = None,
    metric: Loss | None = None,
    threshold: Any = 0.5,
    logits: bool = False,
    loss_range: Pair | None = None,
    weights: ArrayLike | None = None,
    mask: ArrayLike | None = None,
    mesh: Mesh | None = None,
    axis_name: Hashable | None = None,
) -> Summary:
    """The sums of one batch, to `merge` into a running state and at last to `audit_summary`.

    The arguments are those of `audit_predictions`. The summary carries its metric, so `threshold` and `loss_range`
    are static here. AUC needs all rows at once, and is refused. A bad row raises an `InputError`; under `jit` it
    makes the summary NaN, and so every audit that the summary is merged into. Costs, given without `y`, may be
    `[batch, tokens]` with a `mask`, as in `audit`.

    >>> from jbop.stats import empty_summary, merge
    >>> batch = summarize([1, 0, 1], [0.4, 0.4, 0.4], [0.9, 0.1, 0.1], [0, 0, -1], 2, metric="recall")
    >>> merge(empty_summary(2, metric="recall"), batch).count.tolist()
    [2, 0]
    """
    measured = _mergeable_metric(loss, metric, threshold, loss_range)
    if y is None:
        generic, personalized, weights = costs_as_rows(
            measured, generic, personalized, group_ids, weights, mask
        )
    elif mask is not None:
        raise InputError(
            "applies only to costs, which are given without y; pad other rows with the id −1", "mask"
        )
    rows = checked_rows(measured, y, generic, personalized, group_ids, weights, logits)
    job = Job(measured, num_groups, logits, split_of(rows, mesh), axis_name)
    return checked_summary(job, {}, rows)


def empty_summary(
    num_groups: int,
    *,
    loss: Loss | None = None,
    metric: Loss | None = None,
    threshold: Any = 0.5,
    loss_range: Pair | None = None,
) -> Summary:
    """The summary of no rows: the start of a running state. Give it the options that `summarize` will get.

    >>> empty_summary(2, loss="log").count.tolist()
    [0, 0]
    """
    check_count(num_groups, "num_groups")
    measured = _mergeable_metric(loss, metric, threshold, loss_range)
    empty = Summary.empty(measured, num_groups, measured.cells)
    return jax.tree.map(lambda leaf: jnp.array(np.asarray(leaf)), empty)


@dataclass(frozen=True)
class Job:
    """What is static in a pass over the rows.

    Attributes:
        keeps_costs: Otherwise each model's own total is left at 0.
        is_double: Whether costs are computed in float64, a block at a time, whatever the predictions' precision.
    """

    metric: Metric
    num_groups: int
    logits: bool = False
    split: RowSplit | None = None
    axis_name: Hashable | None = None
    keeps_costs: bool = True
    is_double: bool = False

    def __post_init__(self) -> None:
        check_count(self.num_groups, "num_groups")


Rows = tuple[jax.Array, tuple, jax.Array | None]
"""The group ids; `y`, `generic` and `personalized`; and the weights."""


def checked_rows(
    metric: Metric,
    y: Any,
    generic: Any,
    personalized: Any,
    group_ids: Any,
    weights: Any,
    logits: bool = False,
) -> Rows:
    columns = checked_columns(metric, y, generic, personalized, logits)
    flat: Any = jax.ShapeDtypeStruct(columns[1].shape[:1], float)
    if weights is not None:
        weights = as_float(weights)
        chex.assert_equal_shape([flat, weights])
    return checked_ids(group_ids, flat), columns, weights


def costs_as_rows(
    metric: Metric, generic: Any, personalized: Any, group_ids: Any, weights: Any, mask: Any
) -> tuple[Any, Any, Any]:
    """Both models' costs and the weights, with one row for each sequence of `[batch, tokens]` costs."""
    costs = [jnp.asarray(generic), jnp.asarray(personalized)]
    if mask is None and all(cost.shape[1:] in ((), (1,)) for cost in costs):
        return costs[0], costs[1], weights
    if costs[0].shape != costs[1].shape:
        raise InputError(f"has shape {costs[1].shape}, but generic has {costs[0].shape}", "personalized")
    costs = [as_float(cost) for cost in costs]
    loss_range = declared_range(metric)
    if loss_range is not None:
        costs = [jnp.where(_is_within(cost, loss_range), cost, jnp.nan) for cost in costs]
    costs, weights = sequences_as_rows(costs, group_ids, weights, mask)
    if loss_range is not None:
        # Rounding can carry the mean of tokens at an end of the range past it.
        costs = [x + jax.lax.stop_gradient(jnp.clip(x, *like(x, *loss_range)) - x) for x in costs]
    return costs[0], costs[1], weights


def _is_within(cost: jax.Array, loss_range: Any) -> jax.Array:
    low, high = like(as_float(cost), *loss_range)
    slack = RANGE_ROUNDING * jnp.maximum(abs(low), abs(high))
    return (cost >= low - slack) & (cost <= high + slack)


def without_traced(metric: Metric) -> tuple[Metric, dict[str, Any]]:
    """The metric as it can be static, and the options that `with_traced` puts back inside `jit`."""
    defaults: dict[str, Any] = {}
    if declared_range(metric) is not None:  # so that a new range does not compile anew
        defaults["loss_range"] = None
    if isinstance(metric, Thresholded) and is_traced(metric.threshold):
        defaults["threshold"] = 0.5
    return replace(metric, **defaults), {name: getattr(metric, name) for name in defaults}


def with_traced(metric: Metric, options: dict[str, Any], data: jax.Array) -> Metric:
    """The options take the precision of `data`."""
    return replace(metric, **jax.tree.map(lambda option: like(data, option)[0], options))


def checked_summary(job: Job, options: dict[str, Any], rows: Rows) -> Summary:
    """`summary_of`, which raises for a bad row unless the rows are traced."""
    summary = compiled_summary(job, options, rows)
    check_rows(job, options, rows, summary)
    return summary


def check_rows(job: Job, options: dict[str, Any], rows: Rows, summary: Summary) -> None:
    """Where it is known that the summary is not sound, look for the cause."""
    is_sound = summary.is_sound
    if is_traced(is_sound) or is_sound.all():
        return
    ids, columns, weights = jax.device_get(rows)
    counts = (ids != -1) if weights is None else (ids != -1) & (weights != 0)

    def refuse(holds: Any, fault: str, argument: str, **remedy: Any) -> None:
        if (is_bad := counts & ~np.asarray(holds)).any():
            raise InputError(fault, argument, int(is_bad.argmax()), **remedy)

    wanted = f"must be from 0 to {job.num_groups - 1}, or −1 for padding"
    refuse((ids >= 0) & (ids < job.num_groups), wanted, "group_ids")
    with numpy_rules():
        checks = read(replace(job.metric, **options), jax.tree.map(jnp.asarray, columns), job.logits)[1]
    for check in checks:
        refuse(check.holds, check.fault, check.argument, remedy=check.remedy)
    raise InputError(
        f"group {np.argmin(is_sound)} has a loss that is not finite or leaves the loss_range, or a negative weight"
    )


def summary_of(job: Job, options: dict[str, Any], rows: Rows) -> Summary:
    """One pass over traced rows. The result's metric is the job's, without the traced `options`."""
    with numpy_rules():
        if isinstance(job.metric, Auc):
            rows = _with_placements(job, all_rows(rows, job.split, job.axis_name))
            job = replace(job, logits=False, split=None, axis_name=None)
        summaries = [_of_entry(job, options, rows, entry) for entry in range(job.metric.cells_per_row)]
        summary = reduce(Summary.plus, summaries)

        floats = [as_float(x).dtype for x in rows[1][1:] if not job.metric.reads.are_decided]
        rounding = max(rounding_of(dtype) for dtype in (summary.worst.dtype, *floats))
        return replace(
            summary, clipped=_clipped(job, options, rows), rounding=like(summary.worst, rounding)[0]
        )


compiled_summary = jax.jit(summary_of, static_argnums=0)


def _mergeable_metric(loss: Loss | None, metric: Loss | None, threshold: Any, loss_range: Any) -> Metric:
    allow_flax_checkpoints()
    for argument, value in {"threshold": threshold, "loss_range": loss_range}.items():
        if is_traced(value):
            raise InputError("is part of a summary's metric; under jit, make it static", argument)
    measured = configured(chosen(loss, metric), threshold=threshold, loss_range=loss_range)
    if isinstance(measured, Auc):
        argument = "loss" if metric is None else "metric"
        raise InputError("'auc' needs all rows at once; use jbop.stats.audit_predictions", argument)
    return measured


def _of_entry(job: Job, options: dict[str, Any], rows: Rows, entry: int) -> Summary:
    """Of one of the terms that each row has. One slot past the groups' cells takes the ids that are out of range."""
    ids, columns, weights = rows
    cells = job.metric.cells
    stray = job.num_groups * cells

    def terms_of(options: dict[str, Any], ids: jax.Array, columns: tuple) -> RowTerms:
        terms, is_valid = _checked_terms(job, options, columns, entry)
        generic, personalized = as_floats(jnp, *terms.costs or (jnp.zeros(ids.shape),) * 2)
        slots = ids * cells + jnp.where(is_valid, terms.cells, 0)
        slots = jnp.where((ids >= 0) & (ids < job.num_groups), slots, stray)
        return RowTerms(slots, jnp.where(is_valid, generic, jnp.nan), personalized, *terms.extremes or ())

    totals = slot_totals(
        terms_of, options, ids, columns, stray + 1, weights=weights, split=job.split, axis_name=job.axis_name
    )
    zeros = jnp.zeros_like(totals.moments.center)
    spoilt = jnp.where(totals.moments.count[stray] == 0, totals.moments.sums, jnp.nan)
    summary = Summary(
        metric=job.metric,
        moments=replace(totals.moments, sums=spoilt),
        generic=totals.generic if job.keeps_costs else zeros,
        personalized=totals.personalized if job.keeps_costs else zeros,
        worst=zeros + jnp.inf if totals.worst is None else totals.worst,
        best=zeros - jnp.inf if totals.best is None else totals.best,
    )
    return summary.take(slice(stray)).reshaped(job.num_groups, cells)


def _checked_terms(job: Job, options: dict[str, Any], columns: tuple, entry: int) -> tuple[Terms, Any]:
    """Also whether each row is valid."""
    precision = jnp.zeros((), jnp.float64) if job.is_double else as_floats(jnp, *columns[1:])[0]
    metric = with_traced(job.metric, options, precision)
    columns, checks = read(metric, columns, job.logits)
    if job.is_double and not metric.reads.are_decided:
        columns = (columns[0], *like(precision, *columns[1:]))
    terms = metric.terms(*columns)[entry]
    is_valid: Any = reduce(operator.and_, (check.holds for check in checks), True)
    for cost in terms.costs or ():
        if cost.shape != (len(columns[1]),):
            raise InputError(f"must return one cost for each row, not shape {cost.shape}", "loss")
        if (loss_range := declared_range(metric)) is not None:
            is_valid &= _is_within(cost, loss_range)
    return terms, is_valid


def _clipped(job: Job, options: dict[str, Any], rows: Rows) -> jax.Array:
    ids, columns, weights = rows

    def of_rows(options: dict[str, Any], ids: jax.Array, weighted_columns: tuple) -> jax.Array:
        columns, weights = weighted_columns
        is_clipped = _checked_terms(job, options, columns, 0)[0].clipped
        if is_clipped is None:
            return jnp.zeros((), int)
        counts = (ids != -1) if weights is None else (ids != -1) & (weights != 0)
        return (is_clipped & counts).sum(dtype=int)

    return over_devices(of_rows, jnp.sum, options, ids, (columns, weights), job.split, job.axis_name)


def _with_placements(job: Job, rows: Rows) -> Rows:
    """A bad row gets a placement of NaN, which the pass over the rows then finds."""
    ids, columns, weights = rows
    if not len(ids):
        return rows
    (y, *scores), checks = read(job.metric, columns, job.logits)
    is_valid: Any = reduce(operator.and_, (check.holds for check in checks))
    bounded = jnp.where((ids >= 0) & (ids < job.num_groups), ids, job.num_groups)
    own_weights = (
        None if weights is None else jnp.where((bounded < job.num_groups) & (weights > 0), weights, 0)
    )
    placed = (placements(each, y == 1, bounded, job.num_groups + 1, own_weights) for each in scores)
    return ids, (y, *(jnp.where(is_valid, each, jnp.nan) for each in placed)), weights
