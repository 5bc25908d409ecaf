"""Sums by group over one batch, on one device or many. One scatter serves every platform, so nothing branches."""

from collections.abc import Callable, Hashable
from functools import partial
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax.custom_derivatives import SymbolicZero
from jax.sharding import PartitionSpec

from jbop.stats.group_sums import side_by_side
from jbop.stats.rows.mesh import on_explicit_axes, split_of

Result = TypeVar("Result")
AxisName = Hashable | tuple[Hashable, ...] | None

_IN_BOUNDS: dict[str, Any] = {"mode": "promise_in_bounds", "wrap_negative_indices": False}


def over_shards(function: Callable[..., Result], axis_name: AxisName, shared: Any, *columns: Any) -> Result:
    """`function(axes, shared, *columns)` of each device's own rows. It must add up its results over the `axes`.

    Those are the caller's `axis_name` and the mesh axes that split the rows. Under `jit`, automatic axes are left
    to the compiler.
    """
    named = _as_axes(axis_name)
    split = split_of(columns)
    if split is None:
        return function(named, shared, *columns)
    columns = jax.tree.map(lambda column: on_explicit_axes(jnp.asarray(column), split), columns)
    on_each_device = jax.shard_map(
        partial(function, named + split.axes),
        mesh=split.mesh,
        axis_names=set(split.axes),
        in_specs=(PartitionSpec(), *[split.spec] * len(columns)),
        out_specs=PartitionSpec(),
    )
    return on_each_device(shared, *columns)


def _as_axes(axis_name: AxisName) -> tuple[Hashable, ...]:
    if axis_name is None:
        return ()
    return axis_name if isinstance(axis_name, tuple) else (axis_name,)


def counted_rows(
    values: jax.Array, group_ids: jax.Array, weights: jax.Array | None, num_groups: int
) -> tuple[jax.Array, jax.Array]:
    """The values, with 0 in rows that do not count, and the weights. A negative weight becomes NaN."""
    # Those rows may hold NaN, which must not reach a gradient.
    counts = group_ids < num_groups
    if weights is None:
        return jnp.where(counts, values, 0), jnp.ones_like(values)
    counts &= weights != 0
    return jnp.where(counts, values, 0), jnp.where(counts, jnp.where(weights < 0, jnp.nan, weights), 0)


@partial(jax.custom_jvp, nondiff_argnums=(2, 3))
def batch_sums(
    columns: list[jax.Array], group_ids: jax.Array, num_groups: int, is_compensated: bool
) -> list[jax.Array]:
    """Each column's `[groups]` sums. Ids run to `num_groups`, which means no group.

    Equal terms all round the same way, which can cost a float32 sum its sixth digit. A compensated sum keeps it,
    for twice the columns.
    """
    if not is_compensated:
        return list(jnp.unstack(_scatter(side_by_side(columns), group_ids, num_groups), axis=1))
    table = side_by_side(columns * 2)
    # A term's first 8 bits add up without rounding, and the rest are too small for theirs to matter.
    leading = jax.lax.reduce_precision(table, jnp.finfo(table.dtype).nexp, 7)
    rest = jnp.where(jnp.isfinite(leading), table - leading, 0)
    is_leading = np.arange(table.shape[1])[None] < len(columns)
    sums = _scatter(jnp.where(is_leading, leading, rest), group_ids, num_groups)
    return list(jnp.unstack(sums[:, : len(columns)] + sums[:, len(columns) :], axis=1))


@partial(batch_sums.defjvp, symbolic_zeros=True)
def _batch_sums_jvp(num_groups: int, is_compensated: bool, primals: tuple, tangents: tuple) -> tuple:
    # In reverse mode this is one look-up for each column that has a gradient.
    columns, group_ids = primals
    sums = batch_sums(columns, group_ids, num_groups, is_compensated)
    changes = [
        SymbolicZero(jax.typeof(total))
        if isinstance(tangent, SymbolicZero)
        else _scatter(tangent, group_ids, num_groups)
        for total, tangent in zip(sums, tangents[0], strict=True)
    ]
    return sums, changes


def _scatter(rows: jax.Array, group_ids: jax.Array, num_groups: int) -> jax.Array:
    # Rows take turns among lanes of accumulators. That keeps each sum short, and spares a GPU's threads from
    # waiting for one address.
    rows_per_lane = min(max(1 << 10, 16 * num_groups), 1 << 14)
    lanes = 1 << (max(0, len(rows) - 1) // rows_per_lane).bit_length()
    slots = (jnp.arange(len(rows), dtype=jnp.int32) & (lanes - 1)) * (num_groups + 1) + group_ids
    sums = jnp.zeros_like(rows, shape=(lanes * (num_groups + 1), *rows.shape[1:]))
    sums = sums.at[slots].add(rows, **_IN_BOUNDS)
    return sums.reshape(lanes, num_groups + 1, *rows.shape[1:]).sum(0)[:num_groups]
