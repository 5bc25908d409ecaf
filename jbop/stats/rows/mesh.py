"""Rows that are split over devices. Each device reduces its own, and only sums by group pass between them."""

import math
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax.sharding import AxisType, NamedSharding, PartitionSpec

from jbop._checks import is_traced
from jbop._errors import InputError

Totals = TypeVar("Totals")

# Counts and row positions are 32-bit.
_MOST_ROWS = 2**31 - 1


@dataclass(frozen=True)
class RowSplit:
    """A mesh, and those of its axes that the rows are split over. It is static under `jit`."""

    mesh: Any
    axes: tuple[Hashable, ...]

    @property
    def spec(self) -> PartitionSpec:
        return PartitionSpec(self.axes)

    @property
    def parts(self) -> int:
        return math.prod(self.mesh.shape[axis] for axis in self.axes)


def split_of(columns: Any, mesh: Any = None) -> RowSplit | None:
    """Every axis of `mesh`; without one, how the first sharded column is split. Under `jit` only explicit axes show."""
    if mesh is not None:
        return RowSplit(mesh, mesh.axis_names)
    for column in jax.tree.leaves(columns):
        sharding = jax.typeof(column).sharding if is_traced(column) else getattr(column, "sharding", None)
        if isinstance(sharding, NamedSharding) and (axes := tuple(jax.tree.leaves(tuple(sharding.spec)[:1]))):
            return RowSplit(sharding.mesh, axes)
    return None


def over_devices(
    of_rows: Callable[[Any, jax.Array, Any], Totals],
    join: Callable[[Totals], Totals],
    settings: Any,
    group_ids: jax.Array,
    columns: Any,
    split: RowSplit | None,
    axis_name: Hashable | None,
) -> Totals:
    """`of_rows(settings, ids, columns)` of each device's traced rows, joined so that every device has the whole.

    `join` reduces the devices' results, which are stacked along a new first axis. `axis_name` names the axes of
    the caller's own `shard_map`, `pmap` or `vmap` that hold more rows.
    """
    if split is None:
        totals = of_rows(settings, group_ids, columns)
    else:

        def on_device(*arguments: Any) -> Totals:
            return join(_stacked(of_rows(*arguments), split.axes))

        in_specs = (PartitionSpec(), split.spec, split.spec)
        # The check would refuse a user's loss with a loop that was not written for a mesh.
        mapped = jax.shard_map(
            on_device,
            mesh=split.mesh,
            axis_names=set(split.axes),
            in_specs=in_specs,
            out_specs=PartitionSpec(),
            check_vma=False,
        )
        columns = jax.tree.map(lambda column: _spread(column, split, "values"), columns)
        totals = mapped(settings, _spread(group_ids, split, "group_ids", padding=-1), columns)
    return totals if axis_name is None else join(_stacked(totals, axis_name))


def all_rows(columns: Any, split: RowSplit | None, axis_name: Hashable | None) -> Any:
    """Every device's traced rows on each device, for what cannot be reduced in parts."""
    if split is not None:
        columns = jax.tree.map(lambda column: _replicated(column, split), columns)
    if axis_name is not None:
        columns = jax.tree.map(lambda leaf: leaf.reshape(-1, *leaf.shape[2:]), _stacked(columns, axis_name))
    return columns


def _replicated(column: jax.Array, split: RowSplit) -> jax.Array:
    if AxisType.Explicit not in split.mesh.axis_types:  # the compiler gathers along automatic axes
        return column
    return jax.sharding.reshard(column, NamedSharding(split.mesh, PartitionSpec()))


def padded(column: jax.Array, split: RowSplit, argument: str, padding: int | None = None) -> jax.Array:
    """The column with an equal share of rows, at least one, for each device. By default the last row pads it."""
    if len(column) > _MOST_ROWS:
        raise InputError(f"has more than the limit of {_MOST_ROWS:,} rows; split it and merge", argument)
    extra = max(-len(column) % split.parts, split.parts - len(column))
    if not extra:
        return column
    widths = [(0, extra)] + [(0, 0)] * (column.ndim - 1)
    if padding is None and len(column):
        # A made-up row, such as a probability of 0, could give a shared setting a gradient of NaN.
        return jnp.pad(column, widths, mode="edge")
    return jnp.pad(column, widths, constant_values=padding or 0)


def on_explicit_axes(column: jax.Array, split: RowSplit) -> jax.Array:
    """`shard_map` itself moves traced rows along automatic axes, but not along explicit ones."""
    kinds = dict(zip(split.mesh.axis_names, split.mesh.axis_types, strict=True))
    explicit = tuple(axis for axis in split.axes if kinds[axis] == AxisType.Explicit)
    if not explicit:
        return column
    return jax.sharding.reshard(column, NamedSharding(split.mesh, PartitionSpec(explicit)))


def _spread(column: jax.Array, split: RowSplit, argument: str, padding: int | None = None) -> jax.Array:
    return on_explicit_axes(padded(column, split, argument, padding), split)


def _stacked(totals: Totals, axis_name: Hashable) -> Totals:
    """`all_gather`, as a sum of zeros and one term: it is exact, and `shard_map` can see that it is replicated."""
    is_own = jnp.arange(jax.lax.axis_size(axis_name), dtype=jnp.int32) == jax.lax.axis_index(axis_name)

    def in_own_place(leaf: jax.Array) -> jax.Array:
        return jnp.where(jnp.expand_dims(is_own, range(1, leaf.ndim + 1)), leaf[None], 0)

    return jax.lax.psum(jax.tree.map(in_own_place, totals), axis_name)
