"""The casts, the shape checks and the walk over blocks that the statistics share."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import chex
import jax
import jax.numpy as jnp
import numpy as np

from jbop._numerics import AnyArray

Carry = TypeVar("Carry")

LARGE_BLOCK = 1 << 18
# Two threads each take half of a block, and a half's table of four columns about fits one core's cache.
_CACHED_COLUMN_BYTES = 1 << 19


def as_floats(xp: Any, *arrays: AnyArray) -> list[AnyArray]:
    """The arrays in one float type: float64 for NumPy, else the widest that one of them has."""
    if xp is np:
        return [np.asarray(x, np.float64) for x in arrays]
    arrays = tuple(jnp.asarray(x) for x in arrays)
    floats = [x.dtype for x in arrays if jnp.issubdtype(x.dtype, jnp.floating) and not x.weak_type]
    widest = max(floats, key=lambda dtype: dtype.itemsize, default=jnp.result_type(float))
    return [x.astype(widest if widest.itemsize >= 4 else jnp.float32) for x in arrays]


def like(data: jax.Array, *settings: Any) -> list[jax.Array]:
    """The settings in the data's precision, which they should not change."""
    return [jnp.asarray(setting).astype(data.dtype) for setting in settings]


def checked_ids(group_ids: Any, values: jax.Array) -> jax.Array:
    group_ids = jnp.asarray(group_ids)
    chex.assert_rank(values, 1)
    chex.assert_equal_shape([values, group_ids])
    if group_ids.size and jnp.issubdtype(group_ids.dtype, jnp.floating):
        raise TypeError(f"group_ids must be integers, not {group_ids.dtype}")
    return group_ids if group_ids.dtype in (jnp.int32, jnp.int64) else group_ids.astype(jnp.int32)


def bounded_ids(group_ids: jax.Array, num_groups: int) -> jax.Array:
    """int32 ids in which `num_groups` stands for every id out of range."""
    return jnp.where((group_ids >= 0) & (group_ids < num_groups), group_ids, num_groups).astype(jnp.int32)


def look_up(table: jax.Array, bounded: jax.Array) -> jax.Array:
    """Each row's entry in a table of groups; 0 for a row in no group."""
    return jnp.pad(table, (0, 1)).at[bounded].get(mode="promise_in_bounds", wrap_negative_indices=False)


def in_best_blocks(walk: Callable[..., Carry], num_groups: int, values: jax.Array, *rest: Any) -> Carry:
    """`walk(block, num_groups, values, *rest)`, with the number of rows in a block that suits the platform."""
    # A block must also have enough rows to repay its work on every group.
    cached = min(max(_CACHED_COLUMN_BYTES // values.dtype.itemsize, 8 * num_groups), LARGE_BLOCK)
    cpu, default = (partial(walk, block, num_groups) for block in (cached, LARGE_BLOCK))
    if len(values) <= cached or cached == LARGE_BLOCK:
        return default(values, *rest)
    return jax.lax.platform_dependent(values, *rest, cpu=cpu, default=default)


def fold_blocks(
    add_block: Callable[[Carry, Any, jax.Array, jax.Array], Carry],
    initial: Carry,
    columns: Any,
    group_ids: jax.Array,
    num_groups: int,
    block: int,
) -> Carry:
    """Fold `add_block(carry, columns, bounded ids, first row)` over the rows, without a padded copy of them."""
    rows = len(group_ids)
    if rows <= block:
        return add_block(initial, columns, bounded_ids(group_ids, num_groups), jnp.int32(0))

    def step(carry: Carry, first_new: jax.Array) -> tuple[Carry, None]:
        return add_block(carry, *_block_from(first_new, columns, group_ids, num_groups, block)), None

    # The checkpoint keeps reverse mode from storing every block's intermediates.
    starts = jnp.arange(0, rows, block, dtype=jnp.int32)
    return jax.lax.scan(jax.checkpoint(step, prevent_cse=False), initial, starts)[0]


def map_blocks(
    function: Callable[[Any, jax.Array], Carry],
    columns: Any,
    group_ids: jax.Array,
    num_groups: int,
    block: int,
) -> Carry:
    """`function(columns, bounded ids)` of each block, stacked along a new first axis. One block must fit."""

    def of_block(first_new: jax.Array) -> Carry:
        return function(*_block_from(first_new, columns, group_ids, num_groups, block)[:2])

    starts = jnp.arange(0, len(group_ids), block, dtype=jnp.int32)
    return jax.lax.map(jax.checkpoint(of_block, prevent_cse=False), starts)


def _block_from(
    first_new: jax.Array, columns: Any, group_ids: jax.Array, num_groups: int, block: int
) -> tuple[Any, jax.Array, jax.Array]:
    # The last block overlaps the one before, and leaves out the rows that they share.
    start = jnp.minimum(first_new, len(group_ids) - block)
    part, ids = jax.tree.map(
        lambda x: jax.lax.dynamic_slice_in_dim(x, start, block, allow_negative_indices=False),
        (columns, group_ids),
    )
    ids = jnp.where(jnp.arange(block, dtype=jnp.int32) >= first_new - start, ids, -1)
    return part, bounded_ids(ids, num_groups), start
