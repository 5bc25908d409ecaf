"""The walk over one device's rows. It has no derivative of its own; `derivatives` supplies one."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp

from jbop._platform import Platform, by_platform
from jbop._records import record
from jbop.stats._blocks import bounded_ids, fold_blocks, fold_rows, look_up
from jbop.stats.group_sums import ATOMIC_SCATTER, MOST_ROWS_PER_SLOT, Kernel, kernel_for, most_atomic_lanes
from jbop.stats.moments import Moments, central_sums, offset


@record
class Addends:
    """What some rows add to their groups: `[rows]` arrays, the floats of one type."""

    ids: jax.Array
    """A row whose id is out of range, or whose weight is 0, is left out."""
    values: jax.Array
    """Whose moments are wanted."""
    weights: jax.Array | None = None
    summed: tuple[jax.Array, ...] = ()
    """Whose weighted sums are wanted."""
    maximized: tuple[jax.Array, ...] = ()

    def bounded_ids(self, num_groups: int) -> jax.Array:
        """int32 ids in which `num_groups` stands for every row that is left out."""
        ids = bounded_ids(self.ids, num_groups)
        return ids if self.weights is None else jnp.where(self.weights == 0, num_groups, ids)


AddendsOf = Callable[[jax.Array, Any], Addends]
"""From the ids and the columns of some rows to their addends. The id −1 must stay out of range."""


@dataclass(frozen=True)
class _Walk:
    kernel: Kernel
    block: int
    crowded_block: int
    """The block in which no slot takes too many rows, even if one group holds them all."""


def walk_moments(
    addends_of: AddendsOf, group_ids: jax.Array, columns: Any, num_groups: int, zero: jax.Array
) -> tuple[Moments, jax.Array, jax.Array]:
    """The moments, and the `[groups, columns]` sums and maxima. `zero` is the `zero_like` of the addends."""
    group_ids, columns = jax.lax.stop_gradient((group_ids, columns))
    plan = partial(_plan, rows=len(group_ids), num_groups=num_groups, itemsize=zero.dtype.itemsize)

    def values_of(ids: jax.Array, part: Any) -> Addends:
        return replace(addends_of(ids, part), summed=(), maximized=())

    def about(center: jax.Array | None, of_block: AddendsOf) -> tuple[Moments, jax.Array, jax.Array]:
        walk = partial(_accurate_totals, of_block, num_groups)
        return by_platform(plan, walk, group_ids, columns, center, zero)

    def recenter(moments: Moments, _: None) -> tuple[Moments, None]:
        mean = moments.center + offset(moments)
        center = jnp.where(jnp.isfinite(mean), mean, 0)
        return jax.lax.cond(
            _is_off_center(moments), lambda: about(center, values_of)[0], lambda: moments
        ), None

    # Benefits mostly lie around 0, where one pass is enough. Values far from 0 take a second pass about their
    # means, and equal values a third, which gives them a variance of exactly 0.
    moments, sums, maxima = about(None, addends_of)
    return jax.lax.scan(recenter, moments, length=2)[0], sums, maxima


def walk_extremes(values: jax.Array, group_ids: jax.Array, num_groups: int) -> tuple[jax.Array, jax.Array]:
    def extremes(walk: _Walk, values: jax.Array, group_ids: jax.Array) -> tuple[jax.Array, jax.Array]:
        def add_block(maxima: jax.Array, x: jax.Array, ids: jax.Array, _: jax.Array) -> jax.Array:
            return jnp.maximum(maxima, walk.kernel.maxima([-x, x], ids, num_groups))

        initial = jnp.full_like(zero_like(values, group_ids), -jnp.inf, shape=(num_groups, 2))
        maxima = fold_blocks(add_block, initial, values, group_ids, num_groups, walk.block)
        return -maxima[:, 0], maxima[:, 1]

    plan = partial(_plan, rows=len(values), num_groups=num_groups, itemsize=values.dtype.itemsize)
    return by_platform(plan, extremes, jax.lax.stop_gradient(values), group_ids)


def zero_like(values: jax.Array, *others: Any) -> jax.Array:
    """A zero of the values' type that varies over a mesh wherever an argument does, as `shard_map` asks of a carry."""
    zeros = [jnp.zeros_like(x, values.dtype, shape=()) for x in jax.tree.leaves((values, others))]
    return sum(zeros[1:], zeros[0])


def _plan(platform: Platform, rows: int, num_groups: int, itemsize: int) -> _Walk:
    kernel = kernel_for(platform, num_groups)
    # A block must have enough rows to repay its work on every group.
    wanted = max(platform.bytes_per_column // itemsize, 8 * num_groups)
    block = min(wanted, platform.rows_per_block, rows)
    if kernel is ATOMIC_SCATTER:
        return _Walk(kernel, block, min(block, most_atomic_lanes(num_groups) * MOST_ROWS_PER_SLOT))
    return _Walk(kernel, block, block)


def _is_off_center(moments: Moments) -> jax.Array:
    """Whether some group's mean is so far from its center that its variance loses digits."""
    tolerated = 4 if moments.center.dtype == jnp.float32 else 1000
    spread = central_sums(moments)[:, 0, 2]
    is_far = moments.weight * offset(moments) ** 2 > tolerated * jnp.maximum(spread, 0)
    return jnp.any(is_far | jnp.isinf(moments.sums).any((1, 2)))


def _accurate_totals(
    addends_of: AddendsOf, num_groups: int, walk: _Walk, *operands: Any
) -> tuple[Moments, jax.Array, jax.Array]:
    in_blocks = partial(_totals, addends_of, num_groups, walk.kernel)
    totals, most_rows = in_blocks(walk.block, *operands)
    if walk.crowded_block == walk.block:
        return totals
    # Thousands of groups leave room for few lanes. Small blocks are slow, so they are taken only if some group
    # turned out to have too many rows in a large one.
    return jax.lax.cond(
        most_rows > MOST_ROWS_PER_SLOT, lambda: in_blocks(walk.crowded_block, *operands)[0], lambda: totals
    )


@record
class _KahanSum:
    """A sum over blocks, whose error does not grow with their number."""

    total: jax.Array
    lost: jax.Array

    def plus(self, term: jax.Array) -> "_KahanSum":
        corrected = term - self.lost
        total = self.total + corrected
        return _KahanSum(total, jnp.where(jnp.isfinite(total), (total - self.total) - corrected, 0))


@record
class _Running:
    count: jax.Array
    most_rows: jax.Array
    """That each group had in one block."""
    max_weight: jax.Array
    powers: _KahanSum
    sums: _KahanSum
    maxima: jax.Array


def _totals(
    addends_of: AddendsOf,
    num_groups: int,
    kernel: Kernel,
    block: int,
    group_ids: jax.Array,
    columns: Any,
    center: jax.Array | None,
    zero: jax.Array,
) -> tuple[tuple[Moments, jax.Array, jax.Array], jax.Array]:
    """One pass. Also returns the most rows that any group had in a block."""

    def add_block(running: _Running, part: Any, ids: jax.Array, _: jax.Array) -> _Running:
        addends = jax.lax.stop_gradient(addends_of(ids, part))
        return _with_block(running, addends, center, num_groups, kernel)

    def zeros(*shape: int) -> jax.Array:
        return jnp.broadcast_to(zero, (num_groups, *shape))

    shapes = jax.eval_shape(addends_of, group_ids, columns)
    powers, sums = zeros(1 if shapes.weights is None else 3, 4), zeros(len(shapes.summed))
    initial = _Running(
        count=zeros().astype(int),
        most_rows=zeros(),
        max_weight=zeros(),
        powers=_KahanSum(powers, powers),
        sums=_KahanSum(sums, sums),
        maxima=zeros(len(shapes.maximized)) - jnp.inf,
    )
    found = fold_rows(add_block, initial, columns, group_ids, block)
    max_weight = (found.count > 0).astype(zero.dtype) if shapes.weights is None else found.max_weight
    powers = jnp.broadcast_to(found.powers.total, (num_groups, 3, 4))
    powers = jnp.where(jnp.isnan(max_weight)[:, None, None], jnp.nan, powers)
    moments = Moments(found.count, max_weight, zeros() if center is None else center, powers)
    return (moments, found.sums.total, found.maxima), found.most_rows.max(initial=0)


def _with_block(
    running: _Running, addends: Addends, center: jax.Array | None, num_groups: int, kernel: Kernel
) -> _Running:
    ids, w = addends.bounded_ids(num_groups), addends.weights
    x = addends.values if center is None else addends.values - look_up(center, ids)
    columns = [jnp.ones_like(x), x, x**2, x**3]
    max_weight, sums, maxima = running.max_weight, running.sums, running.maxima
    # No block has more than 2²⁴ rows, so a float32 counts them exactly.
    if w is None:
        powers = kernel.sums(columns, ids, num_groups)[:, None]
        rows = powers[:, 0, 0]
    else:
        powers = jnp.stack([kernel.sums(columns, ids, num_groups, w**power) for power in (1, 2, 3)], 1)
        rows = kernel.sums(columns[:1], ids, num_groups)[:, 0]
        heaviest = kernel.maxima([jnp.where(w < 0, jnp.nan, w)], ids, num_groups)[:, 0]
        max_weight = jnp.maximum(max_weight, heaviest)
    if addends.summed:
        weighted = [column if w is None else column * w for column in addends.summed]
        sums = sums.plus(kernel.sums(weighted, ids, num_groups))
    if addends.maximized:
        maxima = jnp.maximum(maxima, kernel.maxima(list(addends.maximized), ids, num_groups))
    return _Running(
        count=running.count + rows.astype(running.count.dtype),
        most_rows=jnp.maximum(running.most_rows, rows),
        max_weight=max_weight,
        powers=running.powers.plus(powers),
        sums=sums,
        maxima=maxima,
    )
