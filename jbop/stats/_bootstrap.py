"""The Poisson bootstrap of each group's mean, in bounded memory."""

import itertools
import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike, DTypeLike

from jbop._numerics import HIGHEST, as_float, safe_divide
from jbop._platform import Platform, by_platform
from jbop.stats._blocks import checked_ids, fold_blocks, look_up
from jbop.stats._group_moments import group_moments

# A tile's counts must stay far under 2²⁴, where a float32 sum stops counting.
_MOST_ROWS_PER_TILE = 1 << 19
# With more groups than these, a scatter is faster.
_MOST_GROUPS_FOR_PRODUCT = 64
_MOST_GROUPS_FOR_BFLOAT16_PRODUCT = 256
# Where the Poisson(1) distribution function steps, on a 32-bit scale. The tail past 10 is 1e-8.
_POISSON_STEPS = [
    round(share * 2**32) for share in itertools.accumulate(1 / math.e / math.factorial(k) for k in range(10))
]


class _Tiling(NamedTuple):
    """`tile_sums(deviations, ids, counts, groups)` gives the `[2, groups, draws]` sums of a tile of `rows` rows."""

    rows: int
    tile_sums: Callable[[jax.Array, jax.Array, jax.Array, int], jax.Array]
    count_type: Any


def bootstrap_means(
    key: jax.Array, values: ArrayLike, group_ids: ArrayLike, num_groups: int, num_draws: int
) -> jax.Array:
    """`[num_draws, num_groups]` resampled means.

    Each draw counts each row a Poisson(1) number of times, so a group of n rows is left empty, with a mean of
    NaN, in a share `exp(−n)` of the draws. Ids out of range are left out, as in `group_moments`. A key gives
    the same counts on every platform.

    >>> draws = bootstrap_means(jax.random.key(0), jnp.arange(100.0), jnp.zeros(100, int), 1, 500)
    >>> draws.shape, round(float(draws.std()))
    ((500, 1), 3)
    """
    values = as_float(values)
    return _bootstrap_means(key, values, checked_ids(group_ids, values), num_groups, num_draws)


@partial(jax.jit, static_argnums=(3, 4))
def _bootstrap_means(
    key: jax.Array, values: jax.Array, group_ids: jax.Array, num_groups: int, num_draws: int
) -> jax.Array:
    center = jax.lax.stop_gradient(group_moments(values, group_ids, num_groups).mean)
    return means_from_sums(resampled_sums(key, values, group_ids, center, num_draws), center)


def resampled_sums(
    key: jax.Array,
    values: jax.Array,
    group_ids: jax.Array,
    center: jax.Array,
    num_draws: int,
    first_row: ArrayLike = 0,
) -> jax.Array:
    """`[2, groups, draws]`: resampled counts, and resampled sums of deviations from `center`.

    A row's counts depend only on the key and its position, counted from `first_row`. So the sums of the
    parts of a table add up to those of the whole.
    """
    seeds = jax.random.bits(key, (num_draws + 1,), jnp.uint32)
    tiling = partial(_tiling, len(center), num_draws, values.dtype)
    return by_platform(tiling, _sum_tiles, seeds, values, group_ids, center, first_row)


def means_from_sums(sums: jax.Array, center: jax.Array) -> jax.Array:
    return (center[:, None] + safe_divide(sums[1], sums[0], otherwise=jnp.nan)).T


def _tiling(num_groups: int, num_draws: int, dtype: DTypeLike, platform: Platform) -> _Tiling:
    rows = min(max(platform.weights_per_tile // num_draws, 64), _MOST_ROWS_PER_TILE)
    can_use_pieces = platform.has_bfloat16_products and dtype == jnp.float32
    if can_use_pieces and num_groups <= _MOST_GROUPS_FOR_BFLOAT16_PRODUCT:
        # The product's other side has four values a group for each row, and must fit a tile too.
        rows = min(rows, max(platform.weights_per_tile // (4 * max(num_groups, 1)), 64))
        return _Tiling(rows, _by_bfloat16_product, jnp.bfloat16)
    if num_groups <= _MOST_GROUPS_FOR_PRODUCT:
        return _Tiling(rows, _by_product, dtype)
    return _Tiling(max(rows, num_groups), _by_scatter, dtype)


def _sum_tiles(
    tiling: _Tiling,
    seeds: jax.Array,
    values: jax.Array,
    group_ids: jax.Array,
    center: jax.Array,
    first_row: ArrayLike,
) -> jax.Array:
    num_groups = len(center)

    def add_tile(sums: jax.Array, x: jax.Array, ids: jax.Array, start: jax.Array) -> jax.Array:
        positions = jnp.arange(len(x), dtype=jnp.uint32) + (start + first_row).astype(jnp.uint32)
        rows = _scramble(positions ^ seeds[0])
        counts = _poisson(_scramble(rows[:, None] + seeds[None, 1:]), tiling.count_type)
        deviations = x - look_up(center, ids)
        # A row that is not finite has spoilt its own center, and must not reach the other groups.
        deviations = jnp.where(jnp.isfinite(deviations), deviations, 0)
        return sums + tiling.tile_sums(deviations, ids, counts, num_groups)

    initial = jnp.zeros_like(values, shape=(2, num_groups, len(seeds) - 1))
    return fold_blocks(add_tile, initial, values, group_ids, num_groups, tiling.rows)


def _by_scatter(deviations: jax.Array, ids: jax.Array, counts: jax.Array, num_groups: int) -> jax.Array:
    terms = jnp.stack([jnp.ones_like(deviations), deviations])
    return jax.vmap(lambda term: jax.ops.segment_sum(term[:, None] * counts, ids, num_groups))(terms)


def _by_product(deviations: jax.Array, ids: jax.Array, counts: jax.Array, num_groups: int) -> jax.Array:
    terms = jnp.stack([jnp.ones_like(deviations), deviations])
    sums = jnp.matmul(_by_group(terms, ids, num_groups), counts, precision=HIGHEST)
    return sums.reshape(2, num_groups, counts.shape[1])


@partial(jax.custom_jvp, nondiff_argnums=(3,))
def _by_bfloat16_product(
    deviations: jax.Array, ids: jax.Array, counts: jax.Array, num_groups: int
) -> jax.Array:
    """As exact as a float32 product: the counts fit bfloat16, and so do three pieces that add up to a float32."""
    high = _leading_bits(deviations)
    middle = _leading_bits(deviations - high)
    low = deviations - high - middle
    terms = jnp.stack([jnp.ones_like(deviations), high, middle, low]).astype(jnp.bfloat16)
    sums = jnp.matmul(
        _by_group(terms, ids, num_groups),
        counts,
        precision=jax.lax.Precision.DEFAULT,
        preferred_element_type=jnp.float32,
    ).reshape(4, num_groups, counts.shape[1])
    return jnp.stack([sums[0], sums[1:].sum(axis=0)])


@_by_bfloat16_product.defjvp
def _bfloat16_product_jvp(num_groups: int, primals: tuple, tangents: tuple) -> tuple[jax.Array, jax.Array]:
    # The pieces have no derivative, and a tangent must not be rounded to bfloat16.
    deviations, ids, counts = primals
    by_group = _by_group(tangents[0][None], ids, num_groups)
    change = jnp.matmul(by_group, counts.astype(jnp.float32), precision=HIGHEST)
    sums = _by_bfloat16_product(deviations, ids, counts, num_groups)
    return sums, jnp.stack([jnp.zeros_like(change), change])


def _by_group(terms: jax.Array, ids: jax.Array, num_groups: int) -> jax.Array:
    """`[terms · groups, rows]`: each of the `[terms, rows]`, with 0 for the rows of other groups."""
    members = jax.nn.one_hot(ids, num_groups, dtype=terms.dtype, axis=0)
    return (terms[:, None] * members[None]).reshape(len(terms) * num_groups, len(ids))


def _leading_bits(x: jax.Array) -> jax.Array:
    """The part of a float32 that bfloat16 holds. A cast there and back would not do: XLA may drop the pair."""
    bits = jax.lax.bitcast_convert_type(x, jnp.uint32) & jnp.uint32(0xFFFF0000)
    return jax.lax.bitcast_convert_type(bits, jnp.float32)


def _scramble(bits: jax.Array) -> jax.Array:
    """MurmurHash3's finalizer. Drawing every weight from `jax.random` would take most of the time."""
    bits = (bits ^ (bits >> 16)) * jnp.uint32(0x85EBCA6B)
    bits = (bits ^ (bits >> 13)) * jnp.uint32(0xC2B2AE35)
    return bits ^ (bits >> 16)


def _poisson(bits: jax.Array, dtype: DTypeLike) -> jax.Array:
    # Most CPUs compare only signed vectors in one instruction.
    signed = jax.lax.bitcast_convert_type(bits ^ jnp.uint32(1 << 31), jnp.int32)
    counts = jnp.zeros(bits.shape, dtype)
    for count, step in enumerate(_POISSON_STEPS, 1):
        counts = jnp.where(signed >= step - (1 << 31), count, counts)
    return counts
