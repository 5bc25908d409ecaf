"""Malfare as a training objective for any model."""

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from jbop._checks import as_losses, checked_groups, nan_unless
from jbop.fair._malfare import Malfare, check_malfare
from jbop.stats.batches.means import batch_means
from jbop.stats.batches.sequences import checked_rows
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
    """The malfare of the groups' mean losses on the rows given: an objective for a full batch.

    A group with no rows is left out, and the weights of the rest are scaled up to sum to 1. On minibatches, use
    `tracked_malfare`: a batch's own malfare follows the noise of its small groups, and leads to another model.

    Args:
        malfare: A `PowerMean` or a `Gini`.
        losses: `[rows]`, or `[batch, tokens]` with one id and weight for each sequence; a group's mean is then over
            its tokens. Under a power mean with `1 < p < inf`, that mean must not be negative.
        group_ids: `[rows]` integers in `[0, num_groups)`, and −1 for padding. Any other id is an error, or
            makes the result NaN where it is traced.
        num_groups: Static under `jit`.
        weights: `[rows]` sampling weights, as in `jbop.stats.group_moments`. The malfare's own weigh the groups.
        mask: Booleans of the losses' shape, false for padding.
        axis_name: Inside `shard_map`, the axis or axes that split the rows. Every device gets the value for all rows.

    >>> from jbop.fair import egalitarian
    >>> float(malfare_objective(egalitarian(), [0.0, 0.5, 0.75], [0, 0, 1], 2))
    0.75
    """
    losses, weights, mask = checked_rows(as_losses(losses), group_ids, weights, mask)
    group_ids, _, valid = checked_groups(group_ids, num_groups, mask, len(losses))
    if axis_name is not None:
        valid = jax.lax.psum(jnp.int32(~valid), axis_name) == 0
    valid &= check_malfare(malfare, num_groups)
    means = batch_means(losses, group_ids, num_groups, weights, None, axis_name)
    present = means.present
    # An absent group ranks last, also among negative risks.
    least = jax.lax.stop_gradient(means.mean).min()
    risks = jnp.where(present, means.mean, 2 * jnp.minimum(least, 0))
    among = malfare._among(present)
    # A batch of padding, or of groups of weight 0, has nothing to teach.
    weighted = among.weights.sum() > 0
    value = among._with_weights(jnp.where(weighted, among.weights, 1))(risks)
    return nan_unless(valid, value * weighted.astype(value.dtype))
