"""Rows that live on a GPU are summed there, in float64, and only their sums come back."""

import math
from dataclasses import replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jbop.auditing.devices import is_on_gpu
from jbop.auditing.inputs.checked_rows import GREATEST_WEIGHT, LEAST_WEIGHT, CheckedRows, check_rows
from jbop.auditing.inputs.groups import MAX_GROUPS, GroupingOptions, group_columns
from jbop.auditing.measured import GREATEST_COST, Measured
from jbop.auditing.summaries.summarize import with_labels
from jbop.auditing.summaries.summary import LabelledSummary
from jbop.metrics import Reads
from jbop.stats import Summary, group_extremes
from jbop.stats.in_float64 import summary_in_float64


def summarize_on_gpu(
    measured: Measured,
    y: Any,
    generic: Any,
    personalized: Any,
    groups: Any,
    weights: Any,
    options: GroupingOptions,
) -> LabelledSummary | None:
    """None if the rows are elsewhere, or need the host: to be read, to be dropped, or to have their fault named."""
    columns = [column for column in (y, generic, personalized, weights) if column is not None]
    if not all(map(is_on_gpu, columns)) or not _can_run_there(measured):
        return None
    flat = [column for column in (y, weights) if column is not None]
    is_aligned = generic.shape == personalized.shape and all(each.shape == generic.shape[:1] for each in flat)
    if not is_aligned or not generic.ndim or not generic.size:
        return None
    with jax.enable_x64(True), jax.transfer_guard("allow"):
        if not _are_plain(measured, y, generic, personalized, weights):
            return None
        encoded = _encoded(groups, options)
        if encoded is None or encoded[0].shape != generic.shape[:1]:
            return None
        ids, labels = encoded
        totals = _summed(measured, y, generic, personalized, ids, len(labels), weights)
        if totals is None:
            return None
        # A group whose rows all have a weight of 0 is one that the audit must mention.
        has_rows = totals.count > 0
        if weights is not None:
            has_rows = np.isfinite(group_extremes(weights, ids, len(labels))[0])
    present = np.flatnonzero(has_rows)
    summary = with_labels(measured, totals.take(present), _taken(labels, present))
    return replace(summary, given=len(generic), has_weights=weights is not None)


def _can_run_there(measured: Measured) -> bool:
    """A user's code is promised NumPy arrays, and labels other than class numbers are the host's to read."""
    reading = measured.reading
    is_built_in = not measured.is_own and reading.reads is not Reads.ANYTHING
    has_class_numbers = reading.positive is None and reading.classes is None
    are_probabilities = all(0 < threshold < 1 for threshold in reading.thresholds)
    return is_built_in and has_class_numbers and are_probabilities and not measured.needs_all_rows


def _are_plain(measured: Measured, y: Any, generic: jax.Array, personalized: jax.Array, weights: Any) -> bool:
    """The host compares predicted labels with the true ones, unless both are 0 and 1, and limits the weights."""
    if weights is not None and not _are_within_limits(weights):
        return False
    if y is None or not measured.reads.are_decided:
        return True
    flat = [each for each in (generic, personalized) if each.shape[1:] in ((), (1,))]
    return not flat or bool(y.min() == 0 and y.max() == 1 and all(each.max() <= 1 for each in flat))


@jax.jit
def _are_within_limits(weights: jax.Array) -> jax.Array:
    weights = weights.astype(float)
    return ((weights == 0) | ((weights >= LEAST_WEIGHT) & (weights <= GREATEST_WEIGHT))).all()


def _encoded(groups: Any, options: GroupingOptions) -> tuple[jax.Array, CheckedRows] | None:
    """Each row's id on the device, and one row of labels for each id."""
    named = group_columns(groups)
    columns = list(named.values())
    are_whole = all(is_on_gpu(each) and each.dtype.kind in "biu" and each.ndim == 1 for each in columns)
    has_quantiles = any(isinstance(cuts, int) for cuts in options.bins.values())
    if are_whole and not has_quantiles and len({each.shape for each in columns}) == 1 and columns[0].size:
        least = [int(each.min()) for each in columns]
        sizes = tuple(int(each.max()) - low + 1 for each, low in zip(columns, least, strict=True))
        if math.prod(sizes) <= MAX_GROUPS and max(map(abs, least)) < 2**62:
            grid = np.indices(sizes).reshape(len(sizes), -1) + np.array(least)[:, None]
            table = {name: values.astype(named[name].dtype) for name, values in zip(named, grid, strict=True)}
            return _positions_in_grid(columns, least, sizes), check_rows({}, {}, table, **vars(options))

    # Any other labels are encoded on the host, and their ids are sent over.
    rows = check_rows({}, {}, groups, **vars(options))
    if rows.kept is not None or not len(rows):
        return None
    grouping = rows.grouping.tidied()
    example = np.zeros(len(grouping.keys), np.intp)
    example[grouping.ids] = np.arange(len(rows))
    return jnp.asarray(grouping.ids), _taken(rows, example)


@partial(jax.jit, static_argnums=2)
def _positions_in_grid(columns: list[jax.Array], least: list[int], sizes: tuple[int, ...]) -> jax.Array:
    ids: Any = 0
    for column, low, size in zip(columns, least, sizes, strict=True):
        ids = ids * size + (column.astype(jnp.int64) - low)
    return ids.astype(jnp.int32)


def _taken(rows: CheckedRows, positions: np.ndarray) -> CheckedRows:
    labels = {name: column[positions] for name, column in rows.group_labels.items()}
    return replace(rows, group_labels=labels, given=len(positions))


def _summed(
    measured: Measured, y: Any, generic: Any, personalized: Any, ids: jax.Array, num_groups: int, weights: Any
) -> Summary | None:
    totals = summary_in_float64(measured.metric, y, generic, personalized, ids, num_groups, weights)
    greatest = np.maximum(abs(totals.generic), abs(totals.personalized))
    if not totals.is_sound.all() or (greatest > GREATEST_COST * totals.moments.weight).any():
        return None
    return totals
