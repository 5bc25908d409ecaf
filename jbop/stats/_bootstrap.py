"""The Poisson bootstrap of each group's mean, in bounded memory."""

import itertools
import math
from functools import partial

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike, DTypeLike

from jbop._numerics import HIGHEST, as_float, safe_divide
from jbop.stats._blocks import checked_ids, fold_blocks, look_up
from jbop.stats._group_moments import group_moments

_WEIGHTS_PER_TILE = 1 << 19
_MOST_GROUPS_FOR_PRODUCT = 64
# Where the Poisson(1) distribution function steps, on a 32-bit scale. The tail past 10 is 1e-8.
_POISSON_STEPS = [
    round(share * 2**32) for share in itertools.accumulate(1 / math.e / math.factorial(k) for k in range(10))
]


def bootstrap_means(
    key: jax.Array, values: ArrayLike, group_ids: ArrayLike, num_groups: int, num_draws: int
) -> jax.Array:
    """`[num_draws, num_groups]` resampled means.

    Each draw counts each row a Poisson(1) number of times, so a group of n rows is left empty, with a mean of
    NaN, in a share `exp(−n)` of the draws. Ids out of range are left out, as in `group_moments`.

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
    num_groups = len(center)
    seeds = jax.random.bits(key, (num_draws + 1,), jnp.uint32)

    def add_tile(sums: jax.Array, x: jax.Array, ids: jax.Array, start: jax.Array) -> jax.Array:
        positions = jnp.arange(len(x), dtype=jnp.uint32) + (start + first_row).astype(jnp.uint32)
        rows = _scramble(positions ^ seeds[0])
        counts = _poisson(_scramble(rows[:, None] + seeds[None, 1:]), x.dtype)
        deviation = x - look_up(center, ids)
        # A row that is not finite has spoilt its own center, and must not reach the other groups.
        terms = jnp.stack([jnp.ones_like(x), jnp.where(jnp.isfinite(deviation), deviation, 0)])
        if num_groups > _MOST_GROUPS_FOR_PRODUCT:
            return sums + jax.vmap(lambda t: jax.ops.segment_sum(t[:, None] * counts, ids, num_groups))(terms)
        members = jax.nn.one_hot(ids, num_groups, dtype=x.dtype, axis=0)
        by_group = (terms[:, None] * members[None]).reshape(2 * num_groups, len(x))
        return sums + jnp.matmul(by_group, counts, precision=HIGHEST).reshape(sums.shape)

    tile = max(_WEIGHTS_PER_TILE // num_draws, 64, num_groups)
    initial = jnp.zeros_like(values, shape=(2, num_groups, num_draws))
    return fold_blocks(add_tile, initial, values, group_ids, num_groups, tile)


def means_from_sums(sums: jax.Array, center: jax.Array) -> jax.Array:
    return (center[:, None] + safe_divide(sums[1], sums[0], otherwise=jnp.nan)).T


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
