"""The walk's results with their derivatives, which need no second walk.

Each result borrows the derivative of a plain formula for the same number over all rows at once. The formula's own
value is never used, so under `jit` it is never computed. What remains of a power sum in reverse mode is a gather of
its cotangent, and a polynomial in the row's value.
"""

from dataclasses import replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp

from jbop.stats._blocks import bounded_ids, look_up
from jbop.stats.group_sums import differentiable_sums
from jbop.stats.moments import Moments
from jbop.stats.rows.walk import AddendsOf, walk_extremes, walk_moments, zero_like


def device_totals(
    addends_of: AddendsOf, group_ids: jax.Array, columns: Any, num_groups: int
) -> tuple[Moments, jax.Array, jax.Array]:
    """The moments, and the `[groups, columns]` sums and maxima, of one device's rows. Call it under `jit`."""
    # The walk meets the same shapes many times, and `jit` traces each once.
    addends_of = jax.jit(addends_of)
    every = addends_of(group_ids, columns)
    moments, sums, maxima = walk_moments(
        addends_of, group_ids, columns, num_groups, zero_like(every.values, every)
    )
    ids = every.bounded_ids(num_groups)

    def counted(column: jax.Array) -> jax.Array:
        # A row that is left out may hold NaN, and 0 × NaN would be its gradient.
        return jnp.where(ids < num_groups, column, 0)

    # No statistic depends on the center, so it is a constant to derivatives of every order.
    x = counted(every.values) - look_up(moments.center, ids)
    powers = [jnp.ones_like(x), x, x**2, x**3]
    summed = [counted(column) for column in every.summed]
    if every.weights is not None:
        w = counted(every.weights)
        powers = [w**exponent * power for exponent in (1, 2, 3) for power in powers]
        summed = [w * column for column in summed]
    plain = differentiable_sums(powers, ids, num_groups).reshape(num_groups, len(powers) // 4, 4)
    moments = replace(
        moments, sums=_with_derivative_of(moments.sums, jnp.broadcast_to(plain, moments.sums.shape))
    )
    if summed:
        sums = _with_derivative_of(sums, differentiable_sums(summed, ids, num_groups))
    if every.maximized:
        # Computed twice, a row could differ in its last bit, and then no row would equal the maximum.
        maximized = jax.lax.optimization_barrier(every.maximized)
        plain = jnp.stack([device_extremes(column, ids, num_groups)[1] for column in maximized], 1)
        maxima = _with_derivative_of(maxima, plain)
    return moments, sums, maxima


@partial(jax.jit, static_argnums=2)
def device_extremes(values: jax.Array, group_ids: jax.Array, num_groups: int) -> tuple[jax.Array, jax.Array]:
    """The least and the greatest values of one device's rows. Tied rows share the gradient."""
    ids = bounded_ids(group_ids, num_groups)

    def as_mean_of_its_rows(extreme: jax.Array) -> jax.Array:
        holders = jnp.where(values == look_up(extreme, ids), ids, num_groups)
        total = partial(jax.ops.segment_sum, segment_ids=holders, num_segments=num_groups)
        count = jnp.maximum(total(jnp.ones_like(holders)), 1)
        return _with_derivative_of(extreme, total(values) / count.astype(values.dtype))

    least, greatest = walk_extremes(values, group_ids, num_groups)
    return as_mean_of_its_rows(least), as_mean_of_its_rows(greatest)


@jax.custom_jvp
def _with_derivative_of(value: jax.Array, formula: jax.Array) -> jax.Array:
    return value


@_with_derivative_of.defjvp
def _with_derivative_of_jvp(primals: tuple, tangents: tuple) -> tuple[jax.Array, jax.Array]:
    return _with_derivative_of(*primals), tangents[1]
