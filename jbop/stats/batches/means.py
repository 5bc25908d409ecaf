"""Each group's mean and its standard error: all that a training objective needs of a batch."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from jbop._numerics import as_float, safe_sqrt
from jbop.stats._blocks import bounded_ids, checked_ids, look_up
from jbop.stats._group_moments import group_moments
from jbop.stats.batches.sequences import sequences_as_rows
from jbop.stats.batches.sums import AxisName, batch_sums, counted_rows, over_shards

# More rows than this on one device are a data set, which `group_moments` sums faster unless a gradient is due.
_MOST_ROWS_IN_A_BATCH = 1 << 13
# Past this many rows times groups, the accumulators for all rows at once would take hundreds of megabytes.
_MOST_CELLS = 1 << 36


class BatchMeans(NamedTuple):
    """Each is `[groups]`, and 0 with a zero gradient where a group has too few rows for it."""

    weight: jax.Array
    mean: jax.Array
    standard_error: jax.Array | None

    @property
    def present(self) -> jax.Array:
        return self.weight != 0


def batch_means(
    values: jax.Array,
    group_ids: ArrayLike,
    num_groups: int,
    weights: ArrayLike | None,
    mask: ArrayLike | None,
    axis_name: AxisName,
    *,
    with_errors: bool = False,
) -> BatchMeans:
    """The same statistics as `group_moments` gives, over the rows of all devices."""
    (values,), weights = sequences_as_rows([values], group_ids, weights, mask)
    if weights is not None:
        weights = as_float(weights).astype(values.dtype)
    return _batch_means(values, checked_ids(group_ids, values), weights, num_groups, axis_name, with_errors)


@partial(jax.jit, static_argnums=(3, 4, 5))
def _batch_means(
    values: jax.Array,
    group_ids: jax.Array,
    weights: jax.Array | None,
    num_groups: int,
    axis_name: AxisName,
    with_errors: bool,
) -> BatchMeans:
    def on_device(axes: tuple, _: None, *columns: Any) -> BatchMeans:
        return _of_own_rows(num_groups, with_errors, axes, *columns)

    return over_shards(on_device, axis_name, None, values, group_ids, weights)


@partial(jax.custom_jvp, nondiff_argnums=(0, 1, 2))
def _of_own_rows(num_groups: int, with_errors: bool, axes: tuple, *columns: Any) -> BatchMeans:
    way = _at_once if len(columns[0]) <= _MOST_ROWS_IN_A_BATCH else _in_blocks
    return way(num_groups, with_errors, axes, *columns)


@_of_own_rows.defjvp
def _of_own_rows_jvp(
    num_groups: int, with_errors: bool, axes: tuple, columns: tuple, tangents: tuple
) -> tuple:
    way = _at_once if len(columns[0]) * num_groups <= _MOST_CELLS else _in_blocks
    return jax.jvp(partial(way, num_groups, with_errors, axes), columns, tangents)


def _at_once(
    num_groups: int,
    with_errors: bool,
    axes: tuple,
    values: jax.Array,
    ids: jax.Array,
    weights: jax.Array | None,
) -> BatchMeans:
    ids = bounded_ids(ids, num_groups)
    values, w = counted_rows(values, ids, weights, num_groups)
    weight, total = jax.lax.psum(batch_sums([w, w * values], ids, num_groups, True), axes)
    divisor = jnp.where(weight == 0, 1, weight)
    mean = total / divisor
    if not with_errors:
        return BatchMeans(weight, mean, None)

    # A second pass, about the means, keeps the squares from cancelling. The shift is what rounding left of a mean.
    deviations = w * (values - look_up(jax.lax.stop_gradient(mean), ids))
    if weights is None:
        first, squares = jax.lax.psum(batch_sums([deviations, deviations**2], ids, num_groups, False), axes)
        rows = weight
        spread = squares - first**2 / divisor
    else:
        columns = [(w != 0).astype(w.dtype), deviations, deviations**2, w * deviations, w**2]
        rows, first, squares, products, square_weight = jax.lax.psum(
            batch_sums(columns, ids, num_groups, False), axes
        )
        shift = first / divisor
        spread = squares - shift * (2 * products - shift * square_weight)
    correction = jnp.where(rows > 1, rows, 0) / jnp.maximum(rows - 1, 1)
    return BatchMeans(weight, mean, safe_sqrt(spread * jax.lax.stop_gradient(correction)) / divisor)


def _in_blocks(
    num_groups: int,
    with_errors: bool,
    axes: tuple,
    values: jax.Array,
    ids: jax.Array,
    weights: jax.Array | None,
) -> BatchMeans:
    moments = group_moments(values, ids, num_groups, weights=weights, axis_name=axes or None)
    return BatchMeans(
        moments.weight,
        jnp.where(moments.count > 0, moments.mean, 0),
        jnp.where(moments.count > 1, moments.standard_error, 0) if with_errors else None,
    )
