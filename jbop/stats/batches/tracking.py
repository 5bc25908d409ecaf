"""Each group's running mean over minibatches, and the gradient that one batch estimates without bias.

Every reduction here is one more kernel in the user's training step, to compile and to launch, so there are few.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from jbop._checks import as_checkable, checked_groups, require, require_shape
from jbop._numerics import as_float, safe_divide
from jbop.stats._blocks import like, look_up
from jbop.stats.batches.sequences import checked_rows
from jbop.stats.batches.sums import AxisName, batch_sums, counted_rows, over_shards

# The groups' frequencies and λ forget this many times more slowly than the means. Under a maximum, λ is then an
# average over many changes of the worst group.
_SLOWER = 5
# A floor under what is remembered, so that a long absence does not underflow into "never seen".
_LEAST_WEIGHT = 1e-25


class Running(NamedTuple):
    """What the batches so far say. Sums shrink a little at each batch, so that old ones are forgotten."""

    rate: jax.Array
    """How far λ last moved towards the newest gradient: `1/(batches + 1)`, down to a floor."""
    batches: jax.Array
    exposure: jax.Array
    """`[groups]`: the sum of each group's weight over the `batches`. It is 0 until the group is seen."""
    weight: jax.Array
    """`[groups]`: the weight behind `mean`, which is forgotten faster."""
    mean: jax.Array

    @property
    def is_seen(self) -> jax.Array:
        return self.exposure > 0


class BatchSums(NamedTuple):
    by_group: list[jax.Array]
    """Each group's weight, its weighted sum, and if asked for that of the squares about its running mean."""
    overall: jax.Array
    """The same for all groups together, without a gradient."""

    @property
    def is_sound(self) -> jax.Array:
        return jnp.isfinite(sum(self.overall))

    @property
    def counts(self) -> jax.Array:
        """A bad batch leaves the state as it was, as one of padding does, so that training can skip it."""
        return self.is_sound & (self.overall[0] > 0)


def check_memory(memory: Any) -> Any:
    memory = as_checkable(memory, "memory")
    require_shape(memory, (), "memory")
    holds = (memory >= 1) & (memory < np.inf)
    return require(holds, "memory", "must be a finite number of batches, at least 1", found=memory)


def start_running(num_groups: int) -> Running:
    # Each leaf has its own buffer, so that a step may donate the state.
    return Running(jnp.ones(()), jnp.zeros(()), *(jnp.zeros(num_groups) for _ in range(3)))


def sum_batch(
    running: Running,
    losses: jax.Array,
    group_ids: ArrayLike,
    weights: ArrayLike | None,
    mask: ArrayLike | None,
    axis_name: AxisName,
    *,
    with_squares: bool = False,
) -> BatchSums:
    """The sums over the rows of all devices, in the state's precision."""
    num_groups = len(running.mean)
    losses, weights, mask = checked_rows(losses, group_ids, weights, mask)
    group_ids, is_padding, _ = checked_groups(group_ids, num_groups, mask, len(losses))

    def of_own_rows(
        axes: tuple, center: jax.Array, values: jax.Array, ids: jax.Array, weights: Any, is_padding: Any
    ) -> list:
        # A traced id out of range spoils the first group's sum, which every device then sees.
        is_stray = ~is_padding & ((ids < 0) | (ids >= num_groups))
        ids = jnp.where(is_stray, 0, ids)
        values, w = counted_rows(jnp.where(is_stray, jnp.nan, values), ids, weights, num_groups)
        columns = [w, w * values]
        if with_squares:
            columns.append(w * (values - look_up(center, ids)) ** 2)
        return jax.lax.psum(batch_sums(columns, ids, num_groups, False), axes)

    losses = losses.astype(running.mean.dtype)
    if weights is not None:
        weights = as_float(weights).astype(running.mean.dtype)
    center = jax.lax.stop_gradient(running.mean)
    by_group = over_shards(
        of_own_rows, axis_name, center, losses, jnp.asarray(group_ids), weights, is_padding
    )
    return BatchSums(by_group, jnp.stack(jax.lax.stop_gradient(by_group)).sum(1))


def advance(running: Running, sums: BatchSums, memory: Any) -> Running:
    """Add a batch. The result has no gradient."""
    weight, total = jax.lax.stop_gradient(sums.by_group[:2])
    fast, slow = like(weight, 1 / memory, 1 / (_SLOWER * memory))
    exposure = _shrunk(running.exposure, slow) + weight

    # Until a group is seen it follows all rows, and then it starts afresh.
    is_seen = exposure > 0
    weight = jnp.where(is_seen, weight, sums.overall[0])
    total = jnp.where(is_seen, total, sums.overall[1])
    held = jnp.where(is_seen == running.is_seen, _shrunk(running.weight, fast), 0) + weight
    following = Running(
        rate=jnp.maximum(running.rate / (1 + running.rate), slow),
        batches=(1 - slow) * running.batches + 1,
        exposure=exposure,
        weight=held,
        mean=running.mean + (total - weight * running.mean) / held,
    )
    counts = sums.counts
    return Running(*(jnp.where(counts, new, old) for new, old in zip(following, running, strict=True)))


def _shrunk(weight: jax.Array, share: jax.Array) -> jax.Array:
    return jnp.maximum((1 - share) * weight, jnp.minimum(weight, _LEAST_WEIGHT))


def averaged(gradient: jax.Array, newest: jax.Array, running: Running, sums: BatchSums) -> jax.Array:
    """λ, moved towards the newest gradient: a plain mean at first, and later one that forgets."""
    moved = gradient + running.rate * (newest - gradient)
    return jax.lax.stop_gradient(jnp.where(sums.counts & jnp.isfinite(newest), moved, gradient))


def with_gradient(
    value: jax.Array, terms: jax.Array, gradient: jax.Array, running: Running, is_valid: Any
) -> jax.Array:
    """`value` with the gradient of `Σ λ·terms/frequency`, or NaN for both.

    λ is from before this batch, and a group's frequency is its weight in an average batch, not in this one. So the
    batch's noise decides neither, and the estimate is unbiased.
    """
    slopes = safe_divide(gradient * running.batches, running.exposure)
    spoilt = jnp.where(is_valid & ~jnp.isnan(value), 1, jnp.nan).astype(value.dtype)
    return _with_slopes(*jax.lax.stop_gradient((spoilt * value, spoilt * slopes)), terms)


@jax.custom_jvp
def _with_slopes(value: jax.Array, slopes: jax.Array, terms: jax.Array) -> jax.Array:
    return value


@_with_slopes.defjvp
def _with_slopes_jvp(primals: tuple, tangents: tuple) -> tuple[jax.Array, jax.Array]:
    return _with_slopes(*primals), jnp.sum(primals[1] * tangents[2])
