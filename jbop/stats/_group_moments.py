"""From rows to the moments of their groups."""

from functools import partial

import chex
import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from jbop._numerics import as_float, safe_divide
from jbop.stats._group_sums import group_sums
from jbop.stats._moments import Moments, offset
from jbop.stats._rows import bounded_ids, checked_ids, fold_blocks, look_up

_BLOCK = 1 << 17


def group_moments(
    values: ArrayLike, group_ids: ArrayLike, num_groups: int, *, weights: ArrayLike | None = None
) -> Moments:
    """The count, mean, variance and third moment of each group.

    Counts are exact, and the float32 error does not grow with the number of rows.

    Args:
        values: `[rows]`. A NaN spoils its own group only.
        group_ids: `[rows]` integers. Traced code cannot raise, so a row whose id is outside
            `[0, num_groups)` is left out: use −1 for padding, and compare `count.sum()` with the rows given.
        num_groups: Static under `jit`.
        weights: `[rows]` sampling weights, in float32 between about 1e-9 and 1e9. A zero leaves its row out,
            and a negative weight makes its group NaN.

    >>> moments = group_moments([1.0, 3.0, 5.0], [0, 0, 1], 3)
    >>> moments.count.tolist(), moments.mean.tolist(), moments.variance.tolist()
    ([2, 1, 0], [2.0, 5.0, nan], [2.0, nan, nan])
    """
    values = as_float(values)
    if weights is not None:
        weights = as_float(weights).astype(values.dtype)
        chex.assert_equal_shape([values, weights])
    return _group_moments(values, checked_ids(group_ids, values), weights, num_groups)


@partial(jax.jit, static_argnums=3)
def _group_moments(
    values: jax.Array, group_ids: jax.Array, weights: jax.Array | None, num_groups: int
) -> Moments:
    if weights is not None:
        group_ids = jnp.where(weights == 0, -1, group_ids)
        weights = jnp.where(weights < 0, jnp.nan, weights)
    about = partial(_moments_about, values, group_ids, weights)
    sample_size = max(1 << 12, 16 * num_groups)
    if len(values) <= max(_BLOCK, sample_size):
        return about(_means(values, group_ids, weights, num_groups))

    # Centers from a sample save a pass over the rows. Golden-ratio steps cannot lock onto periodic ids.
    sample = (np.arange(sample_size) * 0.6180339887498949 % 1 * len(values)).astype(np.int32)
    sampled_weights = None if weights is None else weights[sample]
    moments = about(_means(values[sample], group_ids[sample], sampled_weights, num_groups))
    # A center far from its mean (the sample missed the group, say) cancels digits: then pass again.
    missed_by = jax.lax.stop_gradient(offset(moments))
    is_poor = (missed_by**2 > 16 * moments.variance) | jnp.isinf(moments.sums).any((1, 2))
    return jax.lax.cond(is_poor.any(), lambda: about(moments.center + missed_by), lambda: moments)


def _means(values: jax.Array, group_ids: jax.Array, weights: jax.Array | None, num_groups: int) -> jax.Array:
    ids = bounded_ids(group_ids, num_groups)
    x, w = jax.lax.stop_gradient((values, jnp.ones_like(values) if weights is None else weights))

    def refine(center: jax.Array) -> jax.Array:
        total, deviation = group_sums([w, w * (x - look_up(center, ids))], ids, num_groups)
        return center + safe_divide(deviation, total)

    center = refine(jnp.zeros(num_groups, values.dtype))
    # In float32 it takes a second round for equal values to get a variance of exactly 0.
    center = refine(center) if values.dtype == jnp.float32 else center
    return jnp.where(jnp.isfinite(center), center, 0)


def _moments_about(
    values: jax.Array, group_ids: jax.Array, weights: jax.Array | None, center: jax.Array
) -> Moments:
    num_groups = len(center)

    def add_block(totals: tuple, block: tuple, ids: jax.Array, _: jax.Array) -> tuple:
        count, heaviest, sums, lost = totals
        x, w = block
        deviation = jnp.where(ids < num_groups, x - look_up(center, ids), 0)
        ones = jnp.ones_like(x)
        columns = [ones, deviation, deviation**2, deviation**3]
        if w is not None:
            w = jnp.where(ids < num_groups, w, 0)
            columns = [ones, *(w**power * column for power in (1, 2, 3) for column in columns), ones]
            heaviest = heaviest.at[ids].max(jax.lax.stop_gradient(w), mode="drop")
        added = group_sums(columns, ids, num_groups)
        # Kahan's summation over the blocks.
        corrected = added - lost
        total = sums + corrected
        lost = jnp.where(jnp.isfinite(total), (total - sums) - corrected, 0)
        return count + added[0].astype(count.dtype), heaviest, total, jax.lax.stop_gradient(lost)

    # Zeros that derive from the center vary over a mesh as the rows do, which shard_map asks of a carry.
    zero = jnp.zeros_like(center)
    zeros = jnp.stack([zero] * (4 if weights is None else 14))
    initial = (zero.astype(int), zero, zeros, zeros)
    count, heaviest, sums, _ = fold_blocks(
        add_block, initial, (values, weights), group_ids, num_groups, _BLOCK
    )
    if weights is None:
        return Moments(count, (count > 0).astype(values.dtype), center, jnp.stack([sums.T] * 3, 1))
    return Moments(count, heaviest, center, sums[1:13].T.reshape(num_groups, 3, 4))
