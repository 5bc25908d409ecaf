"""From rows to the moments of their groups."""

from functools import partial
from typing import Any

import chex
import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from jbop._numerics import as_float
from jbop.stats._blocks import LARGE_BLOCK, bounded_ids, checked_ids, fold_blocks, in_best_blocks, look_up
from jbop.stats.group_sums import group_maxima, group_sums
from jbop.stats.moments import Moments, central_sums, offset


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


def group_extremes(values: ArrayLike, group_ids: ArrayLike, num_groups: int) -> tuple[jax.Array, jax.Array]:
    """Each group's least and greatest value; +∞ and −∞ for a group without rows. Tied rows share the gradient.

    >>> [side.tolist() for side in group_extremes([1.0, 3.0, 5.0], [0, 0, -1], 2)]
    [[1.0, inf], [3.0, -inf]]
    """
    values = as_float(values)
    return _group_extremes(values, checked_ids(group_ids, values), num_groups)


@partial(jax.custom_jvp, nondiff_argnums=(2,))
@partial(jax.jit, static_argnums=2)
def _group_extremes(values: jax.Array, group_ids: jax.Array, num_groups: int) -> tuple[jax.Array, jax.Array]:
    return in_best_blocks(_extremes, num_groups, values, group_ids)


def _extremes(block: int, num_groups: int, values: jax.Array, group_ids: jax.Array) -> tuple:
    def add_block(maxima: jax.Array, x: jax.Array, ids: jax.Array, _: jax.Array) -> jax.Array:
        return jnp.maximum(maxima, group_maxima([-x, x], ids, num_groups))

    initial = jnp.full_like(values, -jnp.inf, shape=(num_groups, 2))
    maxima = fold_blocks(add_block, initial, values, group_ids, num_groups, block)
    return -maxima[:, 0], maxima[:, 1]


@_group_extremes.defjvp
def _group_extremes_jvp(num_groups: int, primals: tuple, tangents: tuple) -> tuple[tuple, tuple]:
    values, ids = primals[0], bounded_ids(primals[1], num_groups)

    def tangent(extreme: jax.Array) -> jax.Array:
        holders = jnp.where(values == look_up(extreme, ids), ids, num_groups)
        total = partial(jax.ops.segment_sum, segment_ids=holders, num_segments=num_groups)
        return total(tangents[0]) / jnp.maximum(total(jnp.ones_like(ids)), 1).astype(values.dtype)

    extremes = _group_extremes(*primals, num_groups)
    return extremes, tuple(map(tangent, extremes))


@partial(jax.jit, static_argnums=3)
def _group_moments(
    values: jax.Array, group_ids: jax.Array, weights: jax.Array | None, num_groups: int
) -> Moments:
    about = partial(_moments_about, num_groups, values, group_ids, weights)

    def recenter(moments: Moments, _: None) -> tuple[Moments, None]:
        fixed = jax.lax.stop_gradient(moments)
        mean = fixed.center + offset(fixed)
        return jax.lax.cond(
            _is_off_center(fixed), lambda: about(jnp.where(jnp.isfinite(mean), mean, 0)), lambda: moments
        ), None

    # Benefits mostly lie around 0, where one pass is enough. Values far from 0 take a second pass about their
    # means, and equal values a third, which gives them a variance of exactly 0.
    return jax.lax.scan(recenter, about(None), length=2)[0]


def _is_off_center(moments: Moments) -> jax.Array:
    """Whether some group's mean is so far from its center that its variance loses digits."""
    tolerated = 4 if moments.center.dtype == jnp.float32 else 1000
    spread = central_sums(moments)[:, 0, 2]
    is_far = moments.weight * offset(moments) ** 2 > tolerated * jnp.maximum(spread, 0)
    return jnp.any(is_far | jnp.isinf(moments.sums).any((1, 2)))


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def _moments_about(num_groups: int, *rows_and_center: Any) -> Moments:
    return in_best_blocks(_moments, num_groups, *rows_and_center)


@_moments_about.defjvp
def _moments_about_jvp(num_groups: int, primals: tuple, tangents: tuple) -> tuple[Moments, Moments]:
    def masked(values: jax.Array, ids: jax.Array, weights: Any, center: jax.Array | None) -> Moments:
        # Rows that do not count may hold NaN. Masking them outside the derivative would slow every call.
        counts = (ids >= 0) & (ids < num_groups) & (True if weights is None else weights != 0)
        values, weights = jax.tree.map(lambda x: jnp.where(counts, x, 0), (values, weights))
        # Reverse mode writes the whole gradient once for each block.
        return _moments(LARGE_BLOCK, num_groups, values, ids, weights, center)

    return jax.jvp(masked, primals, tangents)


def _moments(
    block: int,
    num_groups: int,
    values: jax.Array,
    group_ids: jax.Array,
    weights: jax.Array | None,
    center: jax.Array | None,
) -> Moments:
    def add_block(totals: tuple, part: tuple, ids: jax.Array, _: jax.Array) -> tuple:
        count, heaviest, sums, lost = totals
        x, w = part
        x = x if center is None else x - look_up(center, ids)
        columns = [jnp.ones_like(x), x, x**2, x**3]
        if w is None:
            added = group_sums(columns, ids, num_groups)[:, None]
            rows = added[:, 0, 0]
        else:
            ids = jnp.where(w == 0, num_groups, ids)
            added = jnp.stack([group_sums(columns, ids, num_groups, w**power) for power in (1, 2, 3)], 1)
            rows = group_sums(columns[:1], ids, num_groups)[:, 0]
            w = jax.lax.stop_gradient(jnp.where(w < 0, jnp.nan, w))
            heaviest = jnp.maximum(heaviest, group_maxima([w], ids, num_groups)[:, 0])
        # Kahan's summation over the blocks.
        corrected = added - lost
        total = sums + corrected
        lost = jnp.where(jnp.isfinite(total), (total - sums) - corrected, 0)
        return count + rows.astype(count.dtype), heaviest, total, jax.lax.stop_gradient(lost)

    # Zeros like the values vary over a mesh as the rows do, which shard_map asks of a carry.
    zero = jnp.zeros_like(values, shape=num_groups)
    zeros = jnp.zeros_like(values, shape=(num_groups, 1 if weights is None else 3, 4))
    initial = (zero.astype(int), zero, zeros, zeros)
    count, heaviest, sums, _ = fold_blocks(
        add_block, initial, (values, weights), group_ids, num_groups, block
    )
    heaviest = (count > 0).astype(values.dtype) if weights is None else heaviest
    sums = jnp.where(jnp.isnan(heaviest)[:, None, None], jnp.nan, jnp.broadcast_to(sums, (num_groups, 3, 4)))
    return Moments(count, heaviest, zero if center is None else center, sums)
