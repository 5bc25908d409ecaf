"""Monte Carlo empirical Rademacher averages."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from jbop._checks import check_count, nan_unless
from jbop._numerics import HIGHEST
from jbop.fair._linear import LinearClass
from jbop.fair.solver.fit import checked_rows
from jbop.fair.solver.grouped_rows import GroupedRows, RowBlock, group_means, sort_by_group


def rademacher_averages(
    key: jax.Array,
    hypotheses: LinearClass,
    x: ArrayLike,
    group_ids: ArrayLike,
    num_groups: int,
    *,
    num_draws: int = 100,
    mask: ArrayLike | None = None,
) -> jax.Array:
    """`[groups]` Rademacher averages of the whole class: `L · mean over σ of sup_θ σᵀX_i θ / m_i`.

    `L` is the loss's Lipschitz constant. The signs are drawn a block of rows at a time, and are those that
    `generalization_bounds` draws from the same key. A group with no rows gets NaN.

    >>> from jbop.fair import Box
    >>> print(rademacher_averages(jax.random.key(0), LinearClass(Box(2)), [[0.5], [-1.0]], [0, 1], 2))
    [1. 2.]
    """
    check_count(num_draws, "num_draws")
    x, y, group_ids, valid = checked_rows(hypotheses, x, None, group_ids, num_groups, mask, bounded=True)
    return _averages(key, hypotheses, x, y, group_ids, num_groups, num_draws, valid)


@partial(jax.jit, static_argnames=("num_groups", "num_draws"))
def _averages(
    key: jax.Array,
    hypotheses: LinearClass,
    x: jax.Array,
    y: jax.Array,
    group_ids: jax.Array,
    num_groups: int,
    num_draws: int,
    valid: jax.Array,
) -> jax.Array:
    rows = sort_by_group(hypotheses._design(x), y, group_ids, num_groups)
    suprema = hypotheses.constraint._support(signed_means(rows, key, num_draws))
    _, lipschitz, _ = hypotheses._constants(x)
    return nan_unless(valid & (rows.count > 0), lipschitz * suprema.mean(axis=1))


def signed_means(rows: GroupedRows, key_or_signs: Any, num_draws: int | None) -> jax.Array:
    """`σᵀX_i / m_i` as `[groups, draws, features]`. Without `num_draws`, the `[draws, rows]` signs are given."""

    def sum_block(block: RowBlock) -> jax.Array:
        if num_draws is None:
            signs = key_or_signs[:, block.position].astype(block.x.dtype)
        else:
            # No two blocks start at the same row, and a random word gives 32 signs.
            key = jax.random.fold_in(key_or_signs, block.position[0])
            words = jax.random.bits(key, (num_draws * len(block.y) // 32,), jnp.uint32)
            bits = (words[:, None] >> jnp.arange(32, dtype=jnp.uint32)[None, :]) & 1
            signs = 2 * bits.reshape(num_draws, -1).astype(block.x.dtype) - 1
        return jnp.inner(signs, block.x, precision=HIGHEST)

    return group_means(rows, sum_block)
