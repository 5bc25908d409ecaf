"""Malfare as a training objective for any model."""

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from jbop._checks import as_checkable, nan_unless
from jbop._numerics import as_float
from jbop.fair._checks import checked_groups, require_shape
from jbop.fair._malfare import Malfare, check_malfare
from jbop.stats.batches.means import batch_means
from jbop.stats.batches.sums import AxisName


def malfare_objective(
    malfare: Malfare,
    losses: ArrayLike,
    group_ids: ArrayLike,
    num_groups: int,
    *,
    weights: ArrayLike | None = None,
    mask: ArrayLike | None = None,
    axis_name: AxisName = None,
) -> jax.Array:
    """The malfare of the groups' mean losses: a scalar to differentiate in place of `losses.mean()`.

    A group with no rows is left out, and the weights of the rest are scaled up to sum to 1. On a minibatch
    that holds every group the value is biased upwards, most for small groups and large `p`.

    Args:
        malfare: A `PowerMean` or a `Gini`.
        losses: `[rows]`. Under a power mean with `1 < p < inf`, a group's mean must not be negative.
        group_ids: `[rows]` integers in `[0, num_groups)`, and −1 for padding. Any other id is an error, or
            makes the result NaN where it is traced.
        num_groups: Static under `jit`.
        weights: `[rows]` sampling weights, as in `jbop.stats.group_moments`. The malfare's own weigh the groups.
        mask: `[rows]` booleans, false for padding.
        axis_name: Inside `shard_map`, the axis or axes that split the rows. Every device gets the value for all rows.

    >>> from jbop.fair import egalitarian
    >>> float(malfare_objective(egalitarian(), [0.0, 0.5, 0.75], [0, 0, 1], 2))
    0.75
    """
    losses = as_float(losses if isinstance(losses, jax.Array) else as_checkable(losses, "losses"))
    require_shape(losses, ("rows",), "losses")
    group_ids, _, valid = checked_groups(group_ids, num_groups, mask, len(losses))
    if axis_name is not None:
        valid = jax.lax.psum(jnp.int32(~valid), axis_name) == 0
    valid &= check_malfare(malfare, num_groups)
    if weights is not None:
        require_shape(weights, losses.shape, "weights")
    means = batch_means(losses, group_ids, num_groups, weights, axis_name)
    present = means.present
    # An absent group ranks last, also among negative risks.
    least = jax.lax.stop_gradient(means.mean).min()
    risks = jnp.where(present, means.mean, 2 * jnp.minimum(least, 0))
    among = malfare._among(present)
    # A batch of padding, or of groups of weight 0, has nothing to teach.
    weighted = among.weights.sum() > 0
    value = among._with_weights(jnp.where(weighted, among.weights, 1))(risks)
    return nan_unless(valid, value * weighted.astype(value.dtype))
