"""Sums and maxima by group over one block of rows, in the way that suits the platform."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jbop._numerics import HIGHEST
from jbop._platform import Platform, by_platform

# A float32 slot that takes this many rows is off by under 2e-6, and one that takes 2¹⁸ by 5e-5.
MOST_ROWS_PER_SLOT = 1 << 14
# Four float32 columns of this many slots stay in a GPU's cache.
_MOST_ATOMIC_SLOTS = 1 << 20
# With more groups than this, few rows meet at one address and a one-hot matrix is mostly waste.
_FEW_GROUPS = 128
_LEAST_ROWS_TO_SPLIT = 1 << 17
_IN_BOUNDS: dict[str, Any] = {"mode": "promise_in_bounds", "wrap_negative_indices": False}

_Reduction = Callable[[list[jax.Array], jax.Array, int], jax.Array]


@dataclass(frozen=True)
class Kernel:
    """One way to reduce a block by group. Ids run to `num_groups`, which means no group."""

    table_sums: Callable[[jax.Array, jax.Array, int], jax.Array]
    maxima: _Reduction
    """`[groups, columns]`, −∞ for a group without rows."""

    def sums(
        self,
        columns: list[jax.Array],
        group_ids: jax.Array,
        num_groups: int,
        weights: jax.Array | None = None,
    ) -> jax.Array:
        """`[groups, columns]`, weighted or not."""
        table = side_by_side(columns)
        return self.table_sums(table if weights is None else table * weights[:, None], group_ids, num_groups)


def group_sums(columns: list[jax.Array], group_ids: jax.Array, num_groups: int) -> jax.Array:
    """`[groups, columns]` sums of one block. Ids run to `num_groups`, which means no group."""
    sums = partial(Kernel.sums, num_groups=num_groups)
    return by_platform(partial(kernel_for, num_groups=num_groups), sums, columns, group_ids)


def kernel_for(platform: Platform, num_groups: int) -> Kernel:
    if platform.group_kernel == "atomic_scatter":
        return ATOMIC_SCATTER
    if platform.group_kernel == "product" and num_groups <= _FEW_GROUPS:
        return PRODUCT
    return SERIAL_SCATTER


def most_atomic_lanes(num_groups: int) -> int:
    return max(_MOST_ATOMIC_SLOTS // _power_of_two_from(num_groups), 4)


def differentiable_sums(columns: list[jax.Array], group_ids: jax.Array, num_groups: int) -> jax.Array:
    """The same sums of any number of rows, as a scatter without a loop, whose transpose is a gather."""
    rows = len(group_ids)
    # Runs of rows have slots of their own, for the digits of forward mode. There are no more slots than rows.
    run = max(_rows_per_serial_lane(num_groups), num_groups + 1)
    runs = max(-(-rows // run), 1)
    slots = jnp.arange(rows, dtype=jnp.int32) // run * (num_groups + 1) + group_ids

    def scatter(terms: jax.Array, slots: jax.Array) -> jax.Array:
        sums = jnp.zeros((runs * (num_groups + 1), *terms.shape[1:]), terms.dtype)
        sums = sums.at[slots].add(terms, **_IN_BOUNDS)
        return sums.reshape(runs, num_groups + 1, *terms.shape[1:]).sum(0)[:num_groups]

    def all_sums(is_serial: bool, columns: list[jax.Array], slots: jax.Array) -> jax.Array:
        # A CPU would write out the table of all rows, which doubles the time of forward mode.
        if is_serial:
            return jnp.stack([scatter(column, slots) for column in columns], 1)
        return scatter(jnp.stack(columns, 1), slots)

    return by_platform(lambda platform: platform.group_kernel == "serial_scatter", all_sums, columns, slots)


def _serial_sums(table: jax.Array, group_ids: jax.Array, num_groups: int) -> jax.Array:
    """A CPU adds a whole row of columns in one instruction."""

    def of_part(part: slice) -> jax.Array:
        lanes = _lanes(len(group_ids[part]), _rows_per_serial_lane(num_groups))
        return _sums_in_lanes(table[part], group_ids[part], num_groups, lanes)

    return reduce(jnp.add, map(of_part, _parts(len(group_ids))))


def _serial_maxima(columns: list[jax.Array], group_ids: jax.Array, num_groups: int) -> jax.Array:
    # Four columns fill a vector register, and two do not.
    table = side_by_side(columns * 2 if len(columns) == 2 else columns)
    # With few groups, one row's maximum would wait for the one before.
    lanes = 8 if num_groups <= _FEW_GROUPS else 1

    def of_part(part: slice) -> jax.Array:
        return _maxima_in_lanes(table[part], group_ids[part], num_groups, lanes)

    return reduce(jnp.maximum, map(of_part, _parts(len(group_ids))))[:, : len(columns)]


def _atomic_sums(table: jax.Array, group_ids: jax.Array, num_groups: int) -> jax.Array:
    """A GPU's atomic additions wait for each other only where they share an address, which lanes make rare."""
    return _sums_in_lanes(table, group_ids, num_groups, _atomic_lanes(len(group_ids), num_groups))


def _atomic_maxima(columns: list[jax.Array], group_ids: jax.Array, num_groups: int) -> jax.Array:
    lanes = _atomic_lanes(len(group_ids), num_groups)
    return _maxima_in_lanes(side_by_side(columns), group_ids, num_groups, lanes)


def _product_sums(table: jax.Array, group_ids: jax.Array, num_groups: int) -> jax.Array:
    values = table.T
    finite = jnp.isfinite(values)
    # 0 × NaN would spread one bad row to every group, so bad rows are counted apart.
    terms = jnp.concatenate([jnp.where(finite, values, 0), (~finite).astype(values.dtype)])
    members = jax.nn.one_hot(group_ids, num_groups, dtype=values.dtype)
    sums, bad_rows = jnp.split(jnp.matmul(terms, members, precision=HIGHEST), 2)
    return jnp.where(bad_rows > 0, jnp.nan, sums).T


def _masked_maxima(columns: list[jax.Array], group_ids: jax.Array, num_groups: int) -> jax.Array:
    members = jax.nn.one_hot(group_ids, num_groups, dtype=bool, axis=0)
    return jnp.stack([jnp.where(members, x[None], -jnp.inf).max(1, initial=-jnp.inf) for x in columns], 1)


SERIAL_SCATTER = Kernel(_serial_sums, _serial_maxima)
ATOMIC_SCATTER = Kernel(_atomic_sums, _atomic_maxima)
PRODUCT = Kernel(_product_sums, _masked_maxima)


def _sums_in_lanes(table: jax.Array, group_ids: jax.Array, num_groups: int, lanes: int) -> jax.Array:
    # Rows take turns among several sets of accumulators. That keeps each float32 sum short, and so accurate,
    # and spares an addition from waiting for the one before.
    sums = jnp.zeros((lanes * (num_groups + 1), table.shape[1]), table.dtype)
    sums = sums.at[_slots(group_ids, num_groups, lanes)].add(table, **_IN_BOUNDS)
    return sums.reshape(lanes, num_groups + 1, -1).sum(0)[:num_groups]


def _maxima_in_lanes(table: jax.Array, group_ids: jax.Array, num_groups: int, lanes: int) -> jax.Array:
    maxima = jnp.full((lanes * (num_groups + 1), table.shape[1]), -jnp.inf, table.dtype)
    maxima = maxima.at[_slots(group_ids, num_groups, lanes)].max(table, **_IN_BOUNDS)
    return maxima.reshape(lanes, num_groups + 1, -1).max(0)[:num_groups]


def _rows_per_serial_lane(num_groups: int) -> int:
    # A lane must have enough rows to repay clearing and reading a slot for every group.
    return min(max(16 * num_groups, 1 << 10), 1 << 16)


def _atomic_lanes(rows: int, num_groups: int) -> int:
    rows_per_lane = min(max(16 * num_groups, 1 << 8), MOST_ROWS_PER_SLOT)
    return min(_lanes(rows, rows_per_lane), most_atomic_lanes(num_groups))


def _lanes(rows: int, rows_per_lane: int) -> int:
    return _power_of_two_from(-(-rows // rows_per_lane))


def _power_of_two_from(least: int) -> int:
    return 1 << max(int(least) - 1, 0).bit_length()


def _parts(rows: int) -> list[slice]:
    """A CPU's scatter has one thread, so large ones are split."""
    return [slice(rows)] if rows < _LEAST_ROWS_TO_SPLIT else [slice(rows // 2), slice(rows // 2, rows)]


def _slots(group_ids: jax.Array, num_groups: int, lanes: int) -> jax.Array:
    return (jnp.arange(len(group_ids), dtype=jnp.int32) & (lanes - 1)) * (num_groups + 1) + group_ids


def side_by_side(columns: list[jax.Array]) -> jax.Array:
    """`jnp.stack(columns, 1)`, in a form that XLA vectorizes on a CPU: several times as fast."""
    position, table = np.arange(len(columns))[None], columns[0][:, None]
    for index, column in enumerate(columns[1:], 1):
        table = jnp.where(position == index, column[:, None], table)
    return table
