"""From rows to the moments of their groups."""

from collections.abc import Hashable
from functools import partial

import chex
import jax
from jax.typing import ArrayLike

from jbop._numerics import as_float
from jbop._records import allow_flax_checkpoints
from jbop.stats._blocks import checked_ids
from jbop.stats.moments import Moments, joined
from jbop.stats.rows.derivatives import device_extremes, device_totals
from jbop.stats.rows.mesh import RowSplit, over_devices, split_of
from jbop.stats.rows.walk import Addends


def group_moments(
    values: ArrayLike,
    group_ids: ArrayLike,
    num_groups: int,
    *,
    weights: ArrayLike | None = None,
    axis_name: Hashable | None = None,
) -> Moments:
    """The count, mean, variance and third moment of each group.

    Counts are exact, and the float32 error does not grow with the number of rows. Sharded rows are summed
    where they are, and every device gets the whole result.

    Args:
        values: `[rows]`. A NaN spoils its own group only.
        group_ids: `[rows]` integers. Traced code cannot raise, so a row whose id is outside
            `[0, num_groups)` is left out: use −1 for padding, and compare `count.sum()` with the rows given.
        num_groups: Static under `jit`.
        weights: `[rows]` sampling weights, in float32 between about 1e-9 and 1e9. A zero leaves its row out,
            and a negative weight makes its group NaN.
        axis_name: Inside `shard_map`, the axis or tuple of axes that the rows are split over. Static under `jit`.

    >>> moments = group_moments([1.0, 3.0, 5.0], [0, 0, 1], 3)
    >>> moments.count.tolist(), moments.mean.tolist(), moments.variance.tolist()
    ([2, 1, 0], [2.0, 5.0, nan], [2.0, nan, nan])
    """
    allow_flax_checkpoints()
    values = as_float(values)
    if weights is not None:
        weights = as_float(weights).astype(values.dtype)
        chex.assert_equal_shape([values, weights])
    group_ids = checked_ids(group_ids, values)
    return split_moments(
        values, group_ids, weights, num_groups, split_of((values, group_ids, weights)), axis_name
    )


def group_extremes(
    values: ArrayLike, group_ids: ArrayLike, num_groups: int, *, axis_name: Hashable | None = None
) -> tuple[jax.Array, jax.Array]:
    """Each group's least and greatest value; +∞ and −∞ for a group without rows. Tied rows share the gradient.

    Sharded rows and `axis_name` are as in `group_moments`.

    >>> [side.tolist() for side in group_extremes([1.0, 3.0, 5.0], [0, 0, -1], 2)]
    [[1.0, inf], [3.0, -inf]]
    """
    values = as_float(values)
    group_ids = checked_ids(group_ids, values)
    return split_extremes(values, group_ids, num_groups, split_of((values, group_ids)), axis_name)


@partial(jax.jit, static_argnums=(3, 4, 5))
def split_moments(
    values: jax.Array,
    group_ids: jax.Array,
    weights: jax.Array | None,
    num_groups: int,
    split: RowSplit | None,
    axis_name: Hashable | None,
) -> Moments:
    def of_rows(_: None, ids: jax.Array, columns: tuple) -> Moments:
        return device_totals(lambda ids, part: Addends(ids, *part), ids, columns, num_groups)[0]

    return over_devices(of_rows, joined, None, group_ids, (values, weights), split, axis_name)


@partial(jax.jit, static_argnums=(2, 3, 4))
def split_extremes(
    values: jax.Array,
    group_ids: jax.Array,
    num_groups: int,
    split: RowSplit | None,
    axis_name: Hashable | None,
) -> tuple[jax.Array, jax.Array]:
    def of_rows(_: None, ids: jax.Array, values: jax.Array) -> tuple[jax.Array, jax.Array]:
        return device_extremes(values, ids, num_groups)

    def join(parts: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        return parts[0].min(0), parts[1].max(0)

    return over_devices(of_rows, join, None, group_ids, values, split, axis_name)
