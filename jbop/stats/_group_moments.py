"""From rows to the moments of their groups."""

from functools import partial

import chex
import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from jbop._numerics import as_float
from jbop.stats._blocks import bounded_ids, checked_ids, fold_blocks, look_up
from jbop.stats.group_sums import group_maxima, group_sums
from jbop.stats.moments import Moments, central_sums, offset

_BLOCK = 1 << 18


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
    def add_block(maxima: jax.Array, x: jax.Array, ids: jax.Array, _: jax.Array) -> jax.Array:
        return jnp.maximum(maxima, group_maxima([-x, x], ids, num_groups))

    initial = jnp.full_like(values, -jnp.inf, shape=(num_groups, 2))
    maxima = fold_blocks(add_block, initial, values, group_ids, num_groups, _BLOCK)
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
    if weights is not None:
        group_ids = jnp.where(weights == 0, -1, group_ids)
        weights = jnp.where(weights < 0, jnp.nan, weights)
    about = partial(_moments_about, values, group_ids, weights, num_groups)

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


@jax.custom_jvp
def _powers(x: jax.Array, counts: jax.Array) -> list[jax.Array]:
    """Rows that do not count are masked in the derivative alone: masking the values would slow every row."""
    return [x, x**2, x**3]


@_powers.defjvp
def _powers_jvp(primals: tuple, tangents: tuple) -> tuple[list[jax.Array], list[jax.Array]]:
    masked, tangent = jnp.where(primals[1], primals[0], 0), tangents[0]
    return [masked, masked**2, masked**3], [tangent, 2 * masked * tangent, 3 * masked**2 * tangent]


def _moments_about(
    values: jax.Array,
    group_ids: jax.Array,
    weights: jax.Array | None,
    num_groups: int,
    center: jax.Array | None,
) -> Moments:
    def add_block(totals: tuple, block: tuple, ids: jax.Array, _: jax.Array) -> tuple:
        count, heaviest, sums, lost = totals
        x, w = block
        deviation = x if center is None else x - look_up(center, ids)
        columns = [jnp.ones_like(x), *_powers(deviation, ids < num_groups)]
        if w is None:
            added = group_sums(columns, ids, num_groups)[:, None]
            rows = added[:, 0, 0]
        else:
            w = jnp.where(ids < num_groups, w, 0)
            added = jnp.stack(
                [group_sums([w**power * c for c in columns], ids, num_groups) for power in (1, 2, 3)], 1
            )
            rows = group_sums(columns[:1], ids, num_groups)[:, 0]
            heaviest = heaviest.at[ids].max(jax.lax.stop_gradient(w), mode="drop")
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
        add_block, initial, (values, weights), group_ids, num_groups, _BLOCK
    )
    heaviest = (count > 0).astype(values.dtype) if weights is None else heaviest
    return Moments(
        count, heaviest, zero if center is None else center, jnp.broadcast_to(sums, (num_groups, 3, 4))
    )
