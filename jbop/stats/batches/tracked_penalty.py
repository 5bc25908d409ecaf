"""The no-harm penalty on minibatches."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from jbop._checks import as_checkable, is_traced, require, require_shape
from jbop._numerics import as_float, safe_divide, safe_sqrt
from jbop._records import record
from jbop.stats._blocks import like
from jbop.stats._bop import individual_bop
from jbop.stats._penalty import check_margin, shortfall_and_shares
from jbop.stats.batches import tracking
from jbop.stats.batches.sums import AxisName


class TrackedNoHarmState(NamedTuple):
    """What `tracked_no_harm` carries from batch to batch. Checkpoint it with the optimizer's state."""

    running: tracking.Running
    variance: jax.Array
    """`[groups]`: the running variance of a row's benefit."""
    gradient: jax.Array
    """`[groups]`: λ, the weight of each group's harm in the next step. It fades while no group is harmed."""

    @property
    def bop(self) -> jax.Array:
        """`[groups]`: the running mean benefits. A group that has not been seen has the mean of all."""
        return self.running.mean

    @property
    def risks(self) -> jax.Array:
        """`[groups]`: the running harms, `−bop`."""
        return -self.running.mean


@record
class TrackedNoHarm:
    """What `tracked_no_harm` returns: a pytree with `init` and `update`."""

    group_sizes: Any
    margin: Any
    temperature: Any
    standard_errors: Any
    memory: Any

    def init(self) -> TrackedNoHarmState:
        """The state before any batch. λ starts at 0."""
        groups = len(self.group_sizes)
        return TrackedNoHarmState(tracking.start_running(groups), jnp.zeros(groups), jnp.zeros(groups))

    def update(
        self,
        state: TrackedNoHarmState,
        generic_loss: ArrayLike,
        personalized_loss: ArrayLike,
        group_ids: ArrayLike,
        weights: ArrayLike | None = None,
        axis_name: AxisName = None,
        *,
        mask: ArrayLike | None = None,
    ) -> tuple[jax.Array, TrackedNoHarmState]:
        """The penalty to add to the loss, and the next state. The arguments are as in `no_harm_penalty`.

        The value is the penalty of the running benefits, and the gradient is this batch's estimate. The id −1 is
        padding. Any other id out of range is an error; where it is traced it gives NaN, as a NaN loss or a
        negative weight does, and leaves the state as it was.
        """
        groups = len(self.group_sizes)
        require_shape(state.gradient, (groups,), "state")
        benefits = individual_bop(generic_loss, personalized_loss)
        center = jax.lax.stop_gradient(state.bop)
        sums = tracking.sum_batch(
            state.running, benefits, group_ids, weights, mask, axis_name, with_squares=True
        )
        running = tracking.advance(state.running, sums, self.memory)
        weight, total, squares = sums.by_group
        # Chan's update of a variance, for a mean that has moved by `shift`.
        shift = running.mean - center
        variance = state.variance + (squares - weight * state.variance) / running.weight - shift**2
        # That of a group's first row is 0, but the subtraction leaves rounding, which a square root would magnify.
        variance = jnp.where(variance > 8 * jnp.finfo(shift.dtype).eps * shift**2, variance, 0)
        variance = jnp.where(sums.counts & running.is_seen, variance, state.variance)
        variance = jax.lax.stop_gradient(variance)

        per_deviation = safe_sqrt(safe_divide(1.0, self.group_sizes - 1))
        deviations = jnp.multiply(*like(center, self.standard_errors, per_deviation))
        spread = jnp.sqrt(variance)
        lows = running.mean - deviations * spread
        value, newest = shortfall_and_shares(lows, running.is_seen, self.margin, self.temperature)
        gradient = tracking.averaged(state.gradient, newest, running, sums)

        # How this batch would move each group's mean and standard deviation. Only λ is averaged over time: the
        # slope of a square root is huge near 0, so an average of it would long remember a start at the generic model.
        of_mean = total - weight * running.mean
        of_variance = squares - 2 * shift * of_mean - weight * (shift**2 + variance)
        of_harm = deviations * safe_divide(of_variance, 2 * spread) - of_mean
        is_valid = sums.is_sound & _check_settings(self.group_sizes, self.temperature, self.memory)
        value = tracking.with_gradient(value, of_harm, state.gradient, running, is_valid)
        return value.astype(benefits.dtype), TrackedNoHarmState(running, variance, gradient)


def tracked_no_harm(
    group_sizes: ArrayLike,
    margin: ArrayLike = 0.0,
    temperature: ArrayLike = 0.0,
    standard_errors: ArrayLike = 0.0,
    memory: ArrayLike = 200,
) -> TrackedNoHarm:
    """A penalty for minibatches that stands for `no_harm_penalty` of the whole training set.

    It tracks each group's benefit across batches, so a batch may be small and lack most groups. A group counts
    from the first batch that holds it.

    Args:
        group_sizes: `[groups]`: the rows, or sequences, of each group in the training set, which set its standard
            error. With unequal weights or lengths `w`, give `(Σw)²/Σw²` instead.
        margin: As in `no_harm_penalty`, like `temperature` and `standard_errors`.
        memory: About how many batches the benefits average over. λ averages over five times as many.

    >>> penalty = tracked_no_harm([900, 100])
    >>> value, state = penalty.update(penalty.init(), [1.0, 1.0, 1.0], [0.5, 1.0, 1.25], [0, 0, 1])
    >>> float(value), state.bop.tolist(), state.gradient.tolist()
    (0.25, [0.25, -0.25], [0.0, 0.5])
    """
    sizes = as_checkable(group_sizes, "group_sizes")
    require_shape(sizes, ("groups",), "group_sizes")
    _check_settings(sizes, temperature, memory)
    margin = as_checkable(margin, "margin")
    check_margin(margin, len(sizes))
    sizes = as_float(sizes) if is_traced(sizes) else sizes.astype(float)
    return TrackedNoHarm(sizes, margin, temperature, standard_errors, memory)


def _check_settings(group_sizes: Any, temperature: Any, memory: Any) -> Any:
    sizes, temperature = as_checkable(group_sizes, "group_sizes"), as_checkable(temperature, "temperature")
    is_valid = require(sizes >= 0, "group_sizes", "must not be negative", found=sizes)
    is_valid &= require(temperature >= 0, "temperature", "must be 0 or more", found=temperature)
    return is_valid & tracking.check_memory(memory)
