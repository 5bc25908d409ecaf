"""Sums and maxima by group over one block of rows, in the way that suits the platform."""

from functools import partial, reduce
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jbop._numerics import HIGHEST

# With more groups than this, few rows contend for one address and a one-hot matrix is mostly waste.
_MOST_GROUPS_FOR_PRODUCT = 128
_LEAST_ROWS_TO_SPLIT = 1 << 17
_IN_BOUNDS: dict[str, Any] = {"mode": "promise_in_bounds", "wrap_negative_indices": False}


def group_sums(
    columns: list[jax.Array], group_ids: jax.Array, num_groups: int, weights: jax.Array | None = None
) -> jax.Array:
    """`[groups, columns]` sums, weighted or not. Ids run to `num_groups`, which means no group."""
    table = _side_by_side(columns) if weights is None else _side_by_side(columns) * weights[:, None]
    scatter = partial(by_scatter, num_groups=num_groups)
    if num_groups > _MOST_GROUPS_FOR_PRODUCT:
        return scatter(table, group_ids)
    product = partial(by_product, num_groups=num_groups)
    return jax.lax.platform_dependent(table, group_ids, cpu=scatter, default=product)


def group_maxima(columns: list[jax.Array], group_ids: jax.Array, num_groups: int) -> jax.Array:
    """`[groups, columns]` maxima, −∞ for a group without rows. Ids are as in `group_sums`."""
    scatter = partial(maxima_by_scatter, num_groups=num_groups)
    if num_groups > _MOST_GROUPS_FOR_PRODUCT:
        return scatter(columns, group_ids)
    mask = partial(maxima_by_mask, num_groups=num_groups)
    return jax.lax.platform_dependent(columns, group_ids, cpu=scatter, default=mask)


def maxima_by_scatter(columns: list[jax.Array], group_ids: jax.Array, num_groups: int) -> jax.Array:
    # Four columns fill a vector register, and two do not.
    table = _side_by_side(columns * 2 if len(columns) == 2 else columns)
    # With few groups, one row's maximum would wait for the one before.
    lanes = 8 if num_groups <= _MOST_GROUPS_FOR_PRODUCT else 1

    def of_part(part: slice) -> jax.Array:
        maxima = jnp.full((lanes * (num_groups + 1), table.shape[1]), -jnp.inf, table.dtype)
        maxima = maxima.at[_slots(group_ids[part], num_groups, lanes)].max(table[part], **_IN_BOUNDS)
        return maxima.reshape(lanes, num_groups + 1, -1).max(0)

    return reduce(jnp.maximum, map(of_part, _parts(len(group_ids))))[:num_groups, : len(columns)]


def maxima_by_mask(columns: list[jax.Array], group_ids: jax.Array, num_groups: int) -> jax.Array:
    members = jax.nn.one_hot(group_ids, num_groups, dtype=bool, axis=0)
    return jnp.stack([jnp.where(members, x[None], -jnp.inf).max(1, initial=-jnp.inf) for x in columns], 1)


def by_scatter(table: jax.Array, group_ids: jax.Array, num_groups: int) -> jax.Array:
    """A CPU adds a whole row of columns in one instruction."""
    first, *rest = (_scatter(table[part], group_ids[part], num_groups) for part in _parts(len(group_ids)))
    return sum(rest, first)


def by_product(table: jax.Array, group_ids: jax.Array, num_groups: int) -> jax.Array:
    """On an accelerator, scatters into a few addresses serialise, and a matrix product does not."""
    values = table.T
    finite = jnp.isfinite(values)
    # 0 × NaN would spread one bad row to every group, so bad rows are counted apart.
    terms = jnp.concatenate([jnp.where(finite, values, 0), (~finite).astype(values.dtype)])
    members = jax.nn.one_hot(group_ids, num_groups, dtype=values.dtype)
    sums, bad_rows = jnp.split(jnp.matmul(terms, members, precision=HIGHEST), 2)
    return jnp.where(bad_rows > 0, jnp.nan, sums).T


def _scatter(table: jax.Array, group_ids: jax.Array, num_groups: int) -> jax.Array:
    # Rows take turns among several sets of accumulators. That keeps each float32 sum short, and so accurate,
    # and spares an addition from waiting for the one before.
    rows_per_lane = min(max(1 << 10, 16 * num_groups), 1 << 16)
    lanes = 1 << (max(0, len(group_ids) - 1) // rows_per_lane).bit_length()
    sums = jnp.zeros((lanes * (num_groups + 1), table.shape[1]), table.dtype)
    sums = sums.at[_slots(group_ids, num_groups, lanes)].add(table, **_IN_BOUNDS)
    return sums.reshape(lanes, num_groups + 1, -1).sum(0)[:num_groups]


def _parts(rows: int) -> list[slice]:
    """A scatter has one thread, so large ones are split."""
    return [slice(rows)] if rows < _LEAST_ROWS_TO_SPLIT else [slice(rows // 2), slice(rows // 2, rows)]


def _slots(group_ids: jax.Array, num_groups: int, lanes: int) -> jax.Array:
    return (jnp.arange(len(group_ids), dtype=jnp.int32) & (lanes - 1)) * (num_groups + 1) + group_ids


def _side_by_side(columns: list[jax.Array]) -> jax.Array:
    """`jnp.stack(columns, 1)`, in a form that XLA vectorizes on a CPU: several times as fast."""
    position, table = np.arange(len(columns))[None], columns[0][:, None]
    for index, column in enumerate(columns[1:], 1):
        table = jnp.where(position == index, column[:, None], table)
    return table
