"""The casts, the shape checks and the walk over blocks that the statistics share."""

from collections.abc import Callable
from typing import Any, TypeVar

import chex
import jax
import jax.numpy as jnp
import numpy as np

from jbop._numerics import AnyArray

Carry = TypeVar("Carry")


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
    # JAX asks how the result is sharded when the ids are, on explicit axes.
    sharding = jax.typeof(bounded).sharding
    entries = jnp.pad(table, (0, 1)).at[bounded]
    return entries.get(
        mode="promise_in_bounds",
        wrap_negative_indices=False,
        out_sharding=sharding if any(sharding.spec) else None,
    )


def fold_blocks(
    add_block: Callable[[Carry, Any, jax.Array, jax.Array], Carry],
    initial: Carry,
    columns: Any,
    group_ids: jax.Array,
    num_groups: int,
    block: int,
) -> Carry:
    """Fold `add_block(carry, columns, bounded ids, first row)` over the rows, without a padded copy of them."""

    def add_bounded(carry: Carry, part: Any, ids: jax.Array, start: jax.Array) -> Carry:
        return add_block(carry, part, bounded_ids(ids, num_groups), start)

    return fold_rows(add_bounded, initial, columns, group_ids, block)


def fold_rows(
    add_block: Callable[[Carry, Any, jax.Array, jax.Array], Carry],
    initial: Carry,
    columns: Any,
    group_ids: jax.Array,
    block: int,
) -> Carry:
    """`fold_blocks` with the ids as they are. The last block overlaps the one before, whose rows get the id −1."""
    rows = len(group_ids)
    if rows <= block:
        return add_block(initial, columns, group_ids, jnp.int32(0))

    def step(carry: Carry, first_new: jax.Array) -> tuple[Carry, None]:
        start = jnp.minimum(first_new, rows - block)
        part, ids = jax.tree.map(
            lambda x: jax.lax.dynamic_slice_in_dim(x, start, block, allow_negative_indices=False),
            (columns, group_ids),
        )
        ids = jnp.where(jnp.arange(block, dtype=jnp.int32) >= first_new - start, ids, -1)
        return add_block(carry, part, ids, start), None

    # The checkpoint keeps reverse mode from storing every block's intermediates.
    starts = jnp.arange(0, rows, block, dtype=jnp.int32)
    return jax.lax.scan(jax.checkpoint(step, prevent_cse=False), initial, starts)[0]
