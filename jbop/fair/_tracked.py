"""Malfare as a training objective on minibatches."""

from dataclasses import field
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from jbop._checks import as_losses, check_count, require_shape
from jbop._records import record
from jbop.fair._malfare import Malfare, check_malfare
from jbop.stats.batches import tracking
from jbop.stats.batches.sums import AxisName


class TrackedMalfareState(NamedTuple):
    """What `tracked_malfare` carries from batch to batch. Checkpoint it with the optimizer's state."""

    running: tracking.Running
    gradient: jax.Array
    """`[groups]`: λ, the weight of each group's risk in the next step."""

    @property
    def risks(self) -> jax.Array:
        """`[groups]`: the running mean losses. A group that has not been seen has the mean of all."""
        return self.running.mean


@record
class TrackedMalfare:
    """What `tracked_malfare` returns: a pytree with `init` and `update`."""

    malfare: Malfare
    num_groups: int = field(metadata={"static": True})
    memory: Any

    def init(self) -> TrackedMalfareState:
        """The state before any batch. λ starts at its value for equal risks."""
        running = tracking.start_running(self.num_groups)
        return TrackedMalfareState(running, self.malfare._gradient_at_equal_risks(running.mean))

    def update(
        self,
        state: TrackedMalfareState,
        losses: ArrayLike,
        group_ids: ArrayLike,
        weights: ArrayLike | None = None,
        axis_name: AxisName = None,
        *,
        mask: ArrayLike | None = None,
    ) -> tuple[jax.Array, TrackedMalfareState]:
        """The loss to differentiate, and the next state. The arguments are as in `malfare_objective`.

        The loss's value is the malfare of the running risks. Its gradient is this batch's estimate of that of
        `λ·risks`. A batch with a NaN, a negative weight or a bad id gives NaN, and leaves the state as it was.
        """
        require_shape(state.gradient, (self.num_groups,), "state")
        losses = as_losses(losses)
        sums = tracking.sum_batch(state.running, losses, group_ids, weights, mask, axis_name)
        running = tracking.advance(state.running, sums, self.memory)
        is_valid = sums.is_sound & tracking.check_memory(self.memory)
        is_valid &= self.malfare._check(self.num_groups)
        value, newest = self.malfare._value_and_gradient(running.mean)
        gradient = tracking.averaged(state.gradient, jnp.where(is_valid, newest, jnp.nan), running, sums)

        # Subtracting the mean only matters to a gradient in the weights.
        weight, total = sums.by_group
        value = tracking.with_gradient(
            value, total - weight * running.mean, state.gradient, running, is_valid
        )
        return value.astype(losses.dtype), TrackedMalfareState(running, gradient)


def tracked_malfare(malfare: Malfare, num_groups: int, memory: ArrayLike = 200) -> TrackedMalfare:
    """An objective for minibatches that leads to the least malfare of the groups' risks.

    It tracks each group's risk across batches, so a batch may be small and lack most groups. Any sampler with a
    steady mix of groups will do.

    Args:
        malfare: A `PowerMean` or a `Gini`.
        num_groups: Static under `jit`.
        memory: About how many batches the risks average over. λ averages over five times as many.

    >>> from jbop.fair import egalitarian
    >>> objective = tracked_malfare(egalitarian(), 2)
    >>> loss, state = objective.update(objective.init(), [0.0, 0.5, 0.75], [0, 0, 1])
    >>> float(loss), state.risks.tolist(), state.gradient.tolist()
    (0.75, [0.25, 0.75], [0.25, 0.75])
    """
    check_count(num_groups, "num_groups")
    check_malfare(malfare, num_groups)
    tracking.check_memory(memory)
    return TrackedMalfare(malfare, int(num_groups), memory)
