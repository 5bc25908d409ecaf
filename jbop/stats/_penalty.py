"""A training penalty for harm to any group."""

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from jbop._checks import is_traced
from jbop._errors import InputError
from jbop.stats._blocks import like
from jbop.stats._bop import individual_bop, smooth_minimum
from jbop.stats.batches.means import batch_means
from jbop.stats.batches.sums import AxisName


def no_harm_penalty(
    generic_loss: ArrayLike,
    personalized_loss: ArrayLike,
    group_ids: ArrayLike,
    num_groups: int,
    *,
    margin: ArrayLike = 0.0,
    temperature: ArrayLike = 0.0,
    standard_errors: ArrayLike = 0.0,
    weights: ArrayLike | None = None,
    mask: ArrayLike | None = None,
    axis_name: AxisName = None,
) -> jax.Array:
    """How far the worst-off group's benefit lies below `−margin`: a scalar to add to a training loss.

    It is `max(0, −min_j (bop_j + margin_j − standard_errors·se_j))` over the groups that have rows, and 0 if none
    has. A group with one row has no standard error, and counts with its benefit alone. A penalty of 0 on the
    training rows guarantees nothing: audit other rows.

    This is the penalty of the rows given, so it suits a full batch. On minibatches, use `tracked_no_harm`.

    Args:
        generic_loss: `[rows]`. It is differentiated too, so if the generic model is being trained, wrap this
            in `jax.lax.stop_gradient`, or the penalty will reward making that model worse.
        personalized_loss: `[rows]`. Both may be `[batch, tokens]`: a sequence is then one row, weighted by its length.
        group_ids: `[rows]` integers. As in `group_moments`, a row with an id out of range is left out.
        num_groups: Static under `jit`. The other arguments may be traced.
        margin: A scalar or `[groups]`. A harm up to this size costs nothing; a negative margin asks for a gain.
        temperature: Above 0, the minimum is the smooth one of `min_group_bop`, which can only raise the penalty.
        standard_errors: Above 0, each group's lower bound takes the place of its BoP; 2 is about a 95% interval's.
        weights: `[rows]` sampling weights.
        mask: Booleans of the losses' shape, false for padding.
        axis_name: Inside `shard_map`, the axis or axes that split the rows. Every device gets the value for all rows.

    >>> float(no_harm_penalty([1.0, 1.0, 1.0], [0.5, 1.0, 1.25], [0, 0, 1], 3))
    0.25
    """
    benefits = individual_bop(generic_loss, personalized_loss)
    with_errors = is_traced(standard_errors) or bool(np.any(standard_errors))
    means = batch_means(benefits, group_ids, num_groups, weights, mask, axis_name, with_errors=with_errors)
    check_margin(margin, num_groups)
    lows = means.mean
    if means.standard_error is not None:
        lows -= like(benefits, standard_errors)[0] * means.standard_error
    return shortfall_and_shares(lows, means.present, margin, temperature)[0]


def check_margin(margin: ArrayLike, num_groups: int) -> None:
    if (shape := jnp.asarray(margin).shape) not in ((), (1,), (num_groups,)):
        raise InputError(f"must be one number or one for each of {num_groups} groups, not {shape}", "margin")


def shortfall_and_shares(
    lows: jax.Array, present: jax.Array, margin: ArrayLike, temperature: ArrayLike
) -> tuple[jax.Array, jax.Array]:
    """How far the (smooth) least of the groups that are present lies below `−margin`; and its gradient in `−lows`."""
    (margin,) = like(lows, margin)
    least, shares = smooth_minimum(lows + margin, present & (margin != jnp.inf), temperature)
    is_safe = least >= 0
    return jnp.where(is_safe, 0, -least), jnp.where(is_safe, 0, shares)
