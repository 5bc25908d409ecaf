"""Rows sorted by group, and accurate means over them in bounded memory."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp

from jbop._numerics import HIGHEST
from jbop._records import record

BLOCK = 512
_RUN = 32
_STRIDE = 61


@record
class GroupedRows:
    """Rows lie along the last axis, sorted by group and followed by a block of zeros.

    Attributes:
        x: `[features, rows + BLOCK]`.
        y: `[rows + BLOCK]`.
        position: `[rows + BLOCK]`, each row's place in the input.
        start: `[groups]`, where each group begins.
        count: `[groups]`.
    """

    x: jax.Array
    y: jax.Array
    position: jax.Array
    start: jax.Array
    count: jax.Array

    def head(self, num_rows: jax.Array | int) -> "GroupedRows":
        """At most the first `num_rows` of each group."""
        return replace(self, count=jnp.minimum(self.count, num_rows))


@record
class RowBlock:
    """`BLOCK` rows of one group. `used` is 1 for a row, and 0 for padding, whose `x` is 0."""

    x: jax.Array
    y: jax.Array
    position: jax.Array
    used: jax.Array

    def total(self, values: jax.Array) -> jax.Array:
        """The accurate sum of `[..., BLOCK]` values over the rows that are used."""
        return block_inner(values.reshape(-1, BLOCK), self.used[None]).reshape(values.shape[:-1])


def padded_length(num_rows: int) -> int:
    """The length to pad rows to, so that most new row counts need no new compilation."""
    return max(4096, 1 << (int(num_rows) - 1).bit_length())


def sort_by_group(x: jax.Array, y: jax.Array, group_ids: jax.Array, num_groups: int) -> GroupedRows:
    """Rows with the id `num_groups` go last, as zeros."""
    # Within a group the rows are interleaved, so that its first few resemble the rest even in a sorted table.
    interleaved = jnp.arange(-(-len(x) // _STRIDE) * _STRIDE).reshape(-1, _STRIDE).T.ravel()
    keys = group_ids.at[interleaved].get(mode="fill", fill_value=num_groups + 1)
    if (num_groups + 2) * len(keys) < 2**31:  # a sort of one array is several times as fast
        order = interleaved[
            jnp.sort(keys * len(keys) + jnp.arange(len(keys), dtype=keys.dtype), stable=False) % len(keys)
        ]
    else:
        order = interleaved[jnp.argsort(keys)]
    order = order[: len(x)]
    count = jnp.bincount(group_ids, length=num_groups)
    x, y = jnp.where((group_ids < num_groups)[:, None], x, 0), jnp.where(group_ids < num_groups, y, 0)
    return GroupedRows(
        x=jnp.pad(x[order].T, ((0, 0), (0, BLOCK))),
        y=jnp.pad(y[order], (0, BLOCK)),
        position=jnp.pad(order, (0, BLOCK)),
        start=count.cumsum() - count,
        count=count,
    )


def block_inner(left: jax.Array, right: jax.Array) -> jax.Array:
    """`jnp.inner` of `[m, BLOCK]` and `[n, BLOCK]`, within a few float epsilons even where the rows are equal.

    A plain product may add the rows one after another, and then errs by up to `BLOCK / 8` epsilons.
    """
    left, right = (side.reshape(len(side), -1, _RUN) for side in (left, right))
    sums = jnp.einsum("mrk,nrk->rmn", left, right, precision=HIGHEST)
    while len(sums) > 1:
        sums = jnp.add(*jnp.split(sums, 2))
    return sums[0]


def group_means(rows: GroupedRows, sum_block: Callable[[RowBlock], Any]) -> Any:
    """Each group's mean of what `sum_block` adds up, on a new first axis; 0 for an empty group.

    The sums are compensated, so their rounding error does not grow with the number of rows.
    """

    def read(start: jax.Array, remaining: jax.Array) -> RowBlock:
        x, y, position = (
            jax.lax.dynamic_slice_in_dim(column, start, BLOCK, axis=-1, allow_negative_indices=False)
            for column in (rows.x, rows.y, rows.position)
        )
        used = (jnp.arange(BLOCK) < remaining).astype(x.dtype)  # a product vectorizes where a select does not
        return RowBlock(x * used[None, :], y, position, used)

    # Traced once, though it is needed both for its shapes and in the loop.
    sum_at = jax.jit(lambda start, remaining: sum_block(read(start, remaining)))
    shapes = jax.eval_shape(sum_at, rows.start[0], rows.count[0])

    def mean(group: tuple[jax.Array, jax.Array]) -> Any:
        start, count = group

        def add(block: jax.Array, state: tuple[Any, Any]) -> tuple[Any, Any]:
            total, excess = state
            term = jax.tree.map(jnp.subtract, sum_at(start + block * BLOCK, count - block * BLOCK), excess)
            new = jax.tree.map(jnp.add, total, term)
            return new, jax.tree.map(lambda new, old, term: (new - old) - term, new, total, term)

        zeros = jax.tree.map(jnp.zeros_like, shapes)
        total, _ = jax.lax.fori_loop(jnp.zeros_like(count), -(-count // BLOCK), add, (zeros, zeros))
        return jax.tree.map(lambda leaf: leaf / jnp.maximum(count, 1).astype(leaf.dtype), total)

    return jax.lax.map(mean, (rows.start, rows.count))
