"""Each group's running mean over minibatches, and the gradient that one batch estimates without bias."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from jbop._checks import as_checkable, checked_groups, require, require_shape
from jbop._numerics import as_float, safe_divide
from jbop.stats._blocks import like
from jbop.stats.batches.sequences import sequences_as_rows
from jbop.stats.batches.sums import AxisName, batch_sums, counted_rows, over_shards

State = TypeVar("State")

# The groups' frequencies and λ forget this many times more slowly than the means. Under a maximum, λ is then an
# average over many changes of the worst group.
_SLOWER = 5


class Batch(NamedTuple):
    """One row for each unit, with the id `num_groups` for padding; and whether the ids were in range."""

    values: jax.Array
    group_ids: Any
    weights: Any
    is_valid: Any


class Running(NamedTuple):
    """What the batches so far say of each group. All but `steps` are `[groups]`."""

    steps: jax.Array
    frequency: jax.Array
    """The group's weight in an average batch."""
    weight: jax.Array
    """The weight behind `mean`, less what has been forgotten. It is 0 until the group is seen."""
    mean: jax.Array


def checked_batch(
    losses: jax.Array,
    group_ids: ArrayLike,
    num_groups: int,
    weights: ArrayLike | None,
    mask: ArrayLike | None,
    axis_name: AxisName,
) -> Batch:
    """A batch whose ids must be in range or −1. Where they are traced, every device learns of a bad one."""
    if losses.ndim == 2:
        (losses,), weights = sequences_as_rows([losses], group_ids, weights, mask)
        mask = None if mask is None else as_checkable(mask, "mask").any(1)
    require_shape(losses, ("rows",), "losses")
    if weights is not None:
        require_shape(weights, losses.shape, "weights")
    group_ids, _, is_valid = checked_groups(group_ids, num_groups, mask, len(losses))
    if axis_name is not None:
        is_valid = jax.lax.psum(jnp.int32(~is_valid), axis_name) == 0
    return Batch(losses, group_ids, weights, is_valid)


def check_memory(memory: Any) -> Any:
    memory = as_checkable(memory, "memory")
    require_shape(memory, (), "memory")
    holds = (memory >= 1) & (memory < np.inf)
    return require(holds, "memory", "must be a finite number of batches, at least 1", found=memory)


def start_running(num_groups: int) -> Running:
    # Each leaf has its own buffer, so that a step may donate the state.
    return Running(jnp.zeros((), jnp.int32), *(jnp.zeros(num_groups, float) for _ in range(3)))


def weighted_sums(
    terms: Callable[[jax.Array, jax.Array], list[jax.Array]],
    batch: Batch,
    running: Running,
    axis_name: AxisName,
) -> list[jax.Array]:
    """Each group's weight in the batch, then its weighted sum of each of `terms(values, ids)`, over all devices."""
    num_groups = len(running.mean)

    def of_own_rows(axes: tuple, values: jax.Array, ids: jax.Array, weights: Any) -> list[jax.Array]:
        values, w = counted_rows(values, ids, weights, num_groups)
        columns = [w, *(w * term for term in terms(values, ids))]
        return jax.lax.psum(batch_sums(columns, ids, num_groups, False), axes)

    weights = None if batch.weights is None else as_float(batch.weights)
    values, weights = jax.tree.map(lambda x: x.astype(running.mean.dtype), (batch.values, weights))
    return over_shards(of_own_rows, axis_name, values, jnp.asarray(batch.group_ids), weights)


def advance(running: Running, weight: jax.Array, total: jax.Array, memory: Any) -> Running:
    """Add a batch in which each group has this weight and this sum. The result has no gradient."""
    weight, total = jax.lax.stop_gradient((weight, total))
    (memory,) = like(weight, memory)
    steps = running.steps + (running.steps < np.iinfo(np.int32).max).astype(jnp.int32)
    # The sum of (1 − 1/span)^k over the steps so far, which makes the frequency a mean from the first batch on.
    span = _SLOWER * memory
    batches = -span * jnp.expm1(steps.astype(weight.dtype) * jnp.log1p(-1 / span))
    frequency = running.frequency + (weight - running.frequency) / batches

    # The floor keeps a long absence from underflowing into "never seen".
    kept = jnp.maximum((1 - 1 / memory) * running.weight, jnp.finfo(weight.dtype).tiny ** 0.5)
    held = jnp.where(running.weight > 0, kept, 0) + weight
    mean = running.mean + safe_divide(total - weight * running.mean, held)
    mean_of_all = safe_divide(jnp.sum(held * mean), held.sum())
    return Running(steps, frequency, held, jnp.where(held == 0, mean_of_all, mean))


def averaged(gradient: jax.Array, newest: jax.Array, running: Running, memory: Any) -> jax.Array:
    """λ, moved towards the newest gradient: a plain mean at first, and later one that forgets."""
    steps, memory = like(gradient, running.steps, memory)
    return gradient + (newest - gradient) / jnp.minimum(steps + 1, _SLOWER * memory)


def finish(
    value: jax.Array, terms: jax.Array, weight: jax.Array, is_valid: Any, old: State, new: State
) -> tuple[jax.Array, State]:
    """`value` with the gradient of `Σ terms`, and the state to go on with.

    A bad batch gives NaN for both, but leaves the state as it was, as a batch of padding does. So a loop that
    skips such a step, as `optax.apply_if_finite` does, can carry on.
    """
    surrogate = terms.sum()
    is_sound = is_valid & jnp.isfinite(value + jax.lax.stop_gradient(surrogate))
    advances = is_sound & (weight > 0).any()
    state = jax.tree.map(lambda after, before: jnp.where(advances, after, before), new, old)
    spoilt = jnp.where(is_sound, 1, jnp.nan).astype(value.dtype)
    value = jax.lax.stop_gradient(value) + (surrogate - jax.lax.stop_gradient(surrogate))
    return spoilt * value, jax.lax.stop_gradient(state)
