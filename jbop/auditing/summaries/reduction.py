"""The pass over the rows that gives each group's sums."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import jax
import numpy as np

from jbop.auditing.devices import on_audit_device, refuse_if_forked
from jbop.auditing.inputs.groups import Grouping
from jbop.auditing.inputs.scored_rows import ScoredRows
from jbop.auditing.measured import Measured
from jbop.auditing.summaries.terms import row_terms
from jbop.metrics.costs import GivenCosts
from jbop.metrics.protocol import Terms
from jbop.stats.moments import Moments
from jbop.stats.rows.slots import RowTerms, slot_totals
from jbop.stats.summary import Summary

# Rows reach the device in tiles of one size, so that only these few numbers of sums ever compile.
_TILE_FOR_SLOTS = {1 << 6: 1 << 15, 1 << 10: 1 << 16, 1 << 14: 1 << 18, 1 << 17: 1 << 20, 1 << 20: 1 << 20}


def start_totals(measured: Measured, rows: ScoredRows, grouping: Grouping) -> Callable[[], Summary]:
    """Hand the rows to the device, which works while the host goes on. Returns a function that waits for the totals."""
    metric, weights, rounding = measured.metric, rows.rows.weights, rows.rounding
    shape = len(grouping.keys), metric.cells
    capacity, tile = next(sizes for sizes in _TILE_FOR_SLOTS.items() if sizes[0] >= shape[0] * shape[1])
    # The tiles hold costs, so all metrics share one compilation.
    totals = Summary.empty(GivenCosts(), capacity)
    clipped = 0
    # Float64 here only: the setting is scoped to this thread and block.
    with jax.enable_x64(True), on_audit_device():
        for start in range(0, len(rows.rows), tile):
            part = slice(start, start + tile)
            own_weights = None if weights is None else weights[part]
            for entry in row_terms(measured, rows, part):
                if entry.clipped is not None:
                    clipped += int(np.count_nonzero(entry.clipped))
                slots = _slots(grouping.ids[part], entry, metric.cells)
                if entry.costs is None:
                    totals = _counted(totals, slots, own_weights)
                elif entry.costs[0].dtype == bool:
                    totals = _with_errors(totals, slots, *entry.costs)
                else:
                    refuse_if_forked()
                    totals = _add_tile(
                        totals if start else jax.device_put(totals),
                        _tile([*entry.costs, *(entry.extremes or ())], tile, float, 0),
                        _tile([slots], tile, np.int32, capacity),
                        None if own_weights is None else _tile([own_weights], tile, float, 0),
                    )

    def finish() -> Summary:
        with jax.transfer_guard("allow"):
            used = jax.device_get(totals).take(slice(shape[0] * shape[1]))
        return replace(used.reshaped(*shape), metric=metric, clipped=clipped, rounding=rounding)

    return finish


def _slots(ids: np.ndarray, entry: Terms, cells: int) -> np.ndarray:
    return ids if cells == 1 else np.multiply(ids, cells, dtype=np.intp) + entry.cells


def _counted(totals: Summary, slots: np.ndarray, weights: np.ndarray | None) -> Summary:
    """Rows without costs need no device: their benefit is 0, and only their weights add up."""
    moments, size = totals.moments, len(totals.worst)
    count, heaviest, sums = np.bincount(slots, minlength=size), moments.max_weight.copy(), moments.sums.copy()
    if weights is None:
        heaviest[count > 0] = 1
    else:
        np.maximum.at(heaviest, slots, weights)
    for power in range(3):
        sums[:, power, 0] += count if weights is None else np.bincount(slots, weights ** (power + 1), size)
    return replace(
        totals, moments=replace(moments, count=moments.count + count, max_weight=heaviest, sums=sums)
    )


def _with_errors(
    totals: Summary, slots: np.ndarray, generic: np.ndarray, personalized: np.ndarray
) -> Summary:
    """Nor do errors: a row has one of four outcomes, and their counts give every sum exactly."""
    outcomes = np.multiply(slots, 4, dtype=np.intp)
    outcomes += 2 * generic.view(np.int8) + personalized.view(np.int8)
    neither, lost, won, both = np.bincount(outcomes, minlength=4 * len(totals.worst)).reshape(-1, 4).T
    moments, count = totals.moments, neither + lost + won + both
    powers = np.stack([count, won - lost, won + lost, won - lost], 1)
    heaviest = np.maximum(moments.max_weight, count > 0)
    return replace(
        totals,
        moments=Moments(moments.count + count, heaviest, moments.center, moments.sums + powers[:, None]),
        generic=totals.generic + won + both,
        personalized=totals.personalized + lost + both,
    )


def _tile(columns: list[np.ndarray], size: int, dtype: Any, padding: int) -> np.ndarray:
    """A private copy, since the caller may reuse its buffers; aligned, so that a CPU device need not copy again."""
    length = len(columns) * size * np.dtype(dtype).itemsize
    memory = np.empty(length + 64, np.uint8)
    tile = memory[-memory.ctypes.data % 64 :][:length].view(dtype).reshape(len(columns), size)
    for target, column in zip(tile, columns, strict=True):
        target[: len(column)] = column
    tile[:, len(columns[0]) :] = padding
    return tile


@jax.jit
def _add_tile(totals: Summary, values: jax.Array, ids: jax.Array, weights: jax.Array | None) -> Summary:
    def terms_of(_: None, ids: jax.Array, columns: tuple) -> RowTerms:
        return RowTerms(ids, *columns)

    own_weights = None if weights is None else weights[0]
    found = slot_totals(terms_of, None, ids[0], tuple(values), len(totals.worst), weights=own_weights)
    worst = totals.worst if found.worst is None else found.worst
    best = totals.best if found.best is None else found.best
    return totals.plus(Summary(totals.metric, found.moments, found.generic, found.personalized, worst, best))
