"""The pass over the rows that gives each group's sums."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jbop.auditing.devices import on_audit_device
from jbop.auditing.inputs.groups import Grouping
from jbop.auditing.inputs.scored_rows import ScoredRows
from jbop.auditing.metrics.metric import Metric, RowCosts
from jbop.auditing.summaries.totals import GroupTotals
from jbop.stats import group_moments
from jbop.stats.group_sums import group_sums
from jbop.stats.moments import Moments

# Rows reach the device in tiles of one size, so that only these few numbers of sums ever compile.
_TILE_FOR_SLOTS = {1 << 6: 1 << 15, 1 << 10: 1 << 16, 1 << 14: 1 << 18, 1 << 17: 1 << 20, 1 << 20: 1 << 20}


def start_totals(
    metric: Metric, rows: ScoredRows, grouping: Grouping
) -> tuple[Callable[[], GroupTotals], int]:
    """Hand the rows to the device, which works while the host goes on.

    Returns a function that waits for the totals, and the number of rows whose probability was clipped.
    """
    shape, weights, clipped = (len(grouping.keys), metric.cells), rows.rows.weights, 0
    capacity, tile = next(sizes for sizes in _TILE_FOR_SLOTS.items() if sizes[0] >= shape[0] * shape[1])
    totals = GroupTotals.empty(capacity)
    # Float64 here only: the setting is scoped to this thread and block.
    with jax.enable_x64(True), on_audit_device():
        for start in range(0, len(rows.rows), tile):
            part = slice(start, start + tile)
            own_weights = None if weights is None else weights[part]
            for entry in metric.row_costs(rows, part):
                clipped += entry.clipped
                slots = _slots(grouping.ids[part], entry, metric.cells)
                if entry.costs is None:
                    totals = _counted(totals, slots, own_weights)
                elif entry.costs[0].dtype == bool:
                    totals = _with_errors(totals, slots, *entry.costs)
                else:
                    totals = _add_tile(
                        totals if start else jax.device_put(totals),
                        _tile([*entry.costs, *(entry.extremes or ())], tile, float, 0),
                        _tile([slots], tile, np.int32, capacity),
                        None if own_weights is None else _tile([own_weights], tile, float, 0),
                    )

    def finish() -> GroupTotals:
        with jax.transfer_guard("allow"):
            return jax.device_get(totals).take(slice(shape[0] * shape[1])).reshaped(*shape)

    return finish, clipped


def _slots(ids: np.ndarray, entry: RowCosts, cells: int) -> np.ndarray:
    return ids if cells == 1 else np.multiply(ids, cells, dtype=np.intp) + entry.cells


def _counted(totals: GroupTotals, slots: np.ndarray, weights: np.ndarray | None) -> GroupTotals:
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
    totals: GroupTotals, slots: np.ndarray, generic: np.ndarray, personalized: np.ndarray
) -> GroupTotals:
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
def _add_tile(
    totals: GroupTotals, values: jax.Array, ids: jax.Array, weights: jax.Array | None
) -> GroupTotals:
    groups, ids = len(totals.worst), ids[0]
    generic, personalized, *extremes = values
    moments = group_moments(
        generic - personalized, ids, groups, weights=None if weights is None else weights[0]
    )
    costs = group_sums(
        [cost if weights is None else cost * weights[0] for cost in (generic, personalized)], ids, groups
    )
    worst, best = jnp.full(groups, jnp.inf), jnp.full(groups, -jnp.inf)
    if extremes:
        worst, best = worst.at[ids].min(extremes[0], mode="drop"), best.at[ids].max(extremes[1], mode="drop")
    return totals.merge(GroupTotals(moments, costs[:, 0], costs[:, 1], worst, best))
