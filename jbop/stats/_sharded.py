"""Group moments and the bootstrap over the devices of a mesh. Only sums by group pass between devices."""

import zlib
from functools import partial

import chex
import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jax.typing import ArrayLike

from jbop._errors import InputError
from jbop._numerics import as_float
from jbop.stats._blocks import checked_ids
from jbop.stats._bootstrap import means_from_sums, resampled_sums
from jbop.stats._group_moments import split_moments
from jbop.stats.moments import Moments
from jbop.stats.rows.mesh import RowSplit, on_explicit_axes, padded

_REPLICATED = PartitionSpec()


def sharded_group_moments(
    values: ArrayLike,
    group_ids: ArrayLike,
    num_groups: int,
    *,
    mesh: Mesh,
    weights: ArrayLike | None = None,
) -> Moments:
    """`group_moments`, with the rows split over every axis of `mesh`. Each device gets the whole result.

    Any number of rows below 2³¹ will do. Arrays that are already sharded by `PartitionSpec(mesh.axis_names)`
    stay where they are; others are padded and moved.

    If the mesh spans processes, all of them must call this, either with global arrays or each with the
    whole table. `jax.make_array_from_process_local_data` makes a global array of each process's own rows;
    pad those to one length with the id −1.

    >>> mesh = jax.make_mesh((jax.device_count(),), ("rows",))
    >>> sharded_group_moments([1.0, 3.0, 5.0], [0, 0, 1], 2, mesh=mesh).mean.tolist()
    [2.0, 5.0]
    """
    values = as_float(values)
    if weights is not None:
        weights = as_float(weights).astype(values.dtype)
        chex.assert_equal_shape([values, weights])
        weights = _spread(weights, mesh, "weights")
    return split_moments(*_spread_rows(values, group_ids, mesh), weights, num_groups, _by_row(mesh), None)


def sharded_bootstrap_means(
    key: jax.Array, values: ArrayLike, group_ids: ArrayLike, num_groups: int, num_draws: int, *, mesh: Mesh
) -> jax.Array:
    """`bootstrap_means` over a mesh, as in `sharded_group_moments`: `[num_draws, num_groups]`.

    A key gives the same draws on any mesh as on one device, up to rounding. Every process must pass the same key.

    >>> mesh = jax.make_mesh((jax.device_count(),), ("rows",))
    >>> draws = sharded_bootstrap_means(jax.random.key(0), np.arange(99.0), [0] * 99, 1, 500, mesh=mesh)
    >>> draws.shape, round(float(draws.std()))
    ((500, 1), 3)
    """
    return _sharded_bootstrap(
        key, *_spread_rows(as_float(values), group_ids, mesh), num_groups, num_draws, mesh
    )


@partial(jax.jit, static_argnums=(3, 4, 5))
def _sharded_bootstrap(
    key: jax.Array, values: jax.Array, group_ids: jax.Array, num_groups: int, num_draws: int, mesh: Mesh
) -> jax.Array:
    def on_device(key: jax.Array, center: jax.Array, values: jax.Array, group_ids: jax.Array) -> jax.Array:
        first_row = jax.lax.axis_index(mesh.axis_names) * len(values)
        sums = resampled_sums(key, values, group_ids, center, num_draws, first_row)
        return means_from_sums(jax.lax.psum(sums, mesh.axis_names), center)

    split = _by_row(mesh)
    center = split_moments(jax.lax.stop_gradient(values), group_ids, None, num_groups, split, None).mean
    in_specs = (_REPLICATED, _REPLICATED, split.spec, split.spec)
    mapped = jax.shard_map(on_device, mesh=mesh, in_specs=in_specs, out_specs=_REPLICATED, check_vma=False)
    return mapped(key, center, values, group_ids)


def _by_row(mesh: Mesh) -> RowSplit:
    return RowSplit(mesh, mesh.axis_names)


def _spread_rows(values: jax.Array, group_ids: ArrayLike, mesh: Mesh) -> tuple[jax.Array, jax.Array]:
    group_ids = checked_ids(group_ids, values)
    return _spread(values, mesh, "values"), _spread(group_ids, mesh, "group_ids", padding=-1)


def _spread(column: jax.Array, mesh: Mesh, argument: str, padding: int = 0) -> jax.Array:
    """The column with an equal share of rows, at least one, on each device."""
    split = _by_row(mesh)
    column = padded(column, split, argument, padding)
    if isinstance(column, jax.core.Tracer):
        return on_explicit_axes(column, split)
    sharding = NamedSharding(mesh, split.spec)
    if sharding.is_fully_addressable or not column.is_fully_addressable:
        return jax.device_put(column, sharding)
    whole = np.asarray(column)
    _check_same_in_every_process(whole, sharding, argument)
    return jax.make_array_from_callback(whole.shape, sharding, whole.__getitem__)


def _check_same_in_every_process(column: np.ndarray, sharding: NamedSharding, argument: str) -> None:
    """Otherwise a process that passed only its own rows would have most of them left out."""
    ours = np.array([zlib.crc32(column.data)], np.uint32)
    checksums = jax.make_array_from_callback((sharding.num_devices,), sharding, lambda _: ours)
    if checksums.min() != checksums.max():
        raise InputError(
            "differs between processes; pass the whole table in each, or make a global array of their own rows "
            "with jax.make_array_from_process_local_data",
            argument,
        )
