"""What the audit keeps of each group, and the compiled reduction that gets it from the rows."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jbop._numerics import AnyArray, namespace
from jbop.auditing._costs import Outcomes
from jbop.stats._group_moments import group_moments
from jbop.stats.group_sums import group_sums
from jbop.stats.moments import Moments, merge, pool

# Rows reach the device in tiles of one size, so that only these few group counts ever compile.
_TILE_FOR_GROUPS = {1 << 6: 1 << 15, 1 << 10: 1 << 16, 1 << 14: 1 << 18, 1 << 17: 1 << 20}


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Tally:
    """Per group: the benefit's moments, each model's weighted total cost, and the extreme benefits."""

    moments: Moments
    generic: AnyArray
    personalized: AnyArray
    worst: AnyArray
    best: AnyArray

    @classmethod
    def empty(cls, groups: int) -> "Tally":
        zeros = np.zeros(groups)
        moments = Moments(np.zeros(groups, np.int64), zeros, zeros, np.zeros((groups, 3, 4)))
        return cls(moments, zeros, zeros, zeros + np.inf, zeros - np.inf)

    def merge(self, other: "Tally") -> "Tally":
        xp = namespace(self.worst, other.worst)
        return Tally(
            merge(self.moments, other.moments),
            self.generic + other.generic,
            self.personalized + other.personalized,
            xp.minimum(self.worst, other.worst),
            xp.maximum(self.best, other.best),
        )

    def pooled(self) -> "Tally":
        totals = (self.generic.sum(), self.personalized.sum(), self.worst.min(), self.best.max())
        return Tally(pool(self.moments), *(np.array([total]) for total in totals))

    def take(self, groups: Any) -> "Tally":
        return jax.tree.map(lambda leaf: leaf[groups], self)

    def placed(self, positions: Any, groups: int) -> "Tally":
        """These groups at `positions` among `groups`, the rest of which are empty."""

        def place(empty: np.ndarray, leaf: np.ndarray) -> np.ndarray:
            placed = empty.copy()
            placed[positions] = leaf
            return placed

        return jax.tree.map(place, Tally.empty(groups), self)


def start_tally(outcomes: Outcomes) -> tuple[Callable[[], Tally], int]:
    """Hand the rows to the device, which works while the host goes on.

    Returns a function that waits for the tally, and the number of rows whose probability was clipped.
    """
    rows, clipped = outcomes.rows, 0
    groups = len(rows.grouping.keys)
    capacity, tile = next(sizes for sizes in _TILE_FOR_GROUPS.items() if sizes[0] >= groups)
    # Float64 here only: the setting is scoped to this thread and block.
    with jax.enable_x64(True):
        tally = jax.device_put(Tally.empty(capacity))
        for start in range(0, len(rows), tile):
            part = slice(start, start + tile)
            costs = outcomes.costs(part)
            clipped += costs.clipped
            values = [costs.generic, costs.personalized, *(costs.extremes or ())]
            weights = None if rows.weights is None else _tile([rows.weights[part]], tile, float, 0)
            ids = _tile([rows.grouping.ids[part]], tile, np.int32, capacity)
            tally = _add_tile(tally, _tile(values, tile, float, 0), ids, weights)
    return lambda: jax.device_get(tally).take(slice(groups)), clipped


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
def _add_tile(tally: Tally, values: jax.Array, ids: jax.Array, weights: jax.Array | None) -> Tally:
    groups, ids = len(tally.worst), ids[0]
    generic, personalized, *extremes = values
    moments = group_moments(
        generic - personalized, ids, groups, weights=None if weights is None else weights[0]
    )
    totals = group_sums(
        [cost if weights is None else cost * weights[0] for cost in (generic, personalized)], ids, groups
    )
    worst, best = jnp.full(groups, jnp.inf), jnp.full(groups, -jnp.inf)
    if extremes:
        worst, best = worst.at[ids].min(extremes[0], mode="drop"), best.at[ids].max(extremes[1], mode="drop")
    return tally.merge(Tally(moments, totals[:, 0], totals[:, 1], worst, best))
