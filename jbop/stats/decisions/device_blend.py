"""The blend on the device."""

import math
from collections.abc import Callable
from dataclasses import field
from functools import partial
from typing import Any

import chex
import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from jbop import losses
from jbop._checks import is_traced, nan_unless
from jbop._errors import InputError
from jbop._numerics import as_float
from jbop._records import record
from jbop.stats._audit import Pair, check_settings, check_sound, device_intervals, summarize_losses
from jbop.stats._blocks import bounded_ids, checked_ids, like, look_up
from jbop.stats._group_moments import group_extremes, group_moments
from jbop.stats.decisions.shares import (
    ALL_OR_NOTHING,
    LOG_BENEFIT_CAP,
    SHARES,
    can_be_bounded,
    choose_shares,
    level_of_each,
    mixed,
)
from jbop.stats.moments import Moments, pool
from jbop.stats.rows.mesh import split_of
from jbop.stats.units import has_unequal_weights, rounding_of

RowLoss = Callable[[Any, Any], Any]

_CONVEX = (losses.brier, losses.log, losses.squared, losses.absolute)


@record
class DeviceBlend:
    """The result of `stats.safe_blend`, a pytree of `[groups]` arrays with the meanings of `jbop.Blend`."""

    count: jax.Array
    share: jax.Array
    bop: jax.Array
    low: jax.Array
    gains: jax.Array
    """Whether a gain is shown, rather than only no harm beyond the margin."""
    mixes: bool = field(metadata={"static": True})
    """Whether a share can lie between 0 and 1."""

    def predict(self, generic: ArrayLike, personalized: ArrayLike, group_ids: ArrayLike) -> jax.Array:
        """The predictions to serve. An id outside the groups, such as −1, gets the generic model's."""
        generic, personalized = jnp.asarray(generic), jnp.asarray(personalized)
        chex.assert_equal_shape([generic, personalized])
        ids = checked_ids(group_ids, jnp.zeros(len(generic)))
        share = jnp.expand_dims(
            look_up(self.share, bounded_ids(ids, len(self.share))), range(1, generic.ndim)
        )
        if not self.mixes:
            return jnp.where(share == 1, personalized, generic)
        generic = as_float(generic)
        return mixed(generic, *like(generic, personalized, share))


def safe_blend(
    y: ArrayLike,
    generic: ArrayLike,
    personalized: ArrayLike,
    group_ids: ArrayLike,
    num_groups: int,
    *,
    loss: RowLoss,
    alpha: ArrayLike = 0.05,
    margin: ArrayLike = 0.0,
    loss_range: Pair | None = None,
    weights: ArrayLike | None = None,
) -> DeviceBlend:
    """`jbop.safe_blend` as a pure function. The shares are chosen, so they have no gradient.

    Under `jit`, bad input cannot raise, so it gives every group the share 0, and a `bop` and `low` of NaN.

    Args:
        y: `[rows]` values, or class numbers from 0.
        generic: `[rows]` or `[rows, classes]` predictions.
        personalized: Of the same shape.
        group_ids: `[rows]` integers. The id −1 is padding.
        num_groups: Static under `jit`, as is `loss`.
        loss: A function of `jbop.losses`, or your own from `(y, predictions)` to one cost a row.

    The other arguments are those of `stats.audit`.

    >>> y, ids = jnp.array([0, 1] * 50), jnp.repeat(jnp.arange(2), 50)
    >>> personalized = jnp.where(ids == 0, y, 1 - y).astype(float)
    >>> safe_blend(y, jnp.full(100, 0.5), personalized, ids, 2, loss=losses.brier).share.tolist()
    [1.0, 0.0]
    """
    if not callable(loss):
        raise InputError(f"must be a function, such as jbop.losses.brier, not {loss!r}", "loss")
    y, generic, personalized = map(jnp.asarray, (y, generic, personalized))
    chex.assert_equal_shape([generic, personalized])
    ids = checked_ids(group_ids, jnp.zeros(len(generic)))
    is_valid = check_settings(alpha, margin, loss_range)
    rows = jax.lax.stop_gradient((y, generic, personalized, None if weights is None else as_float(weights)))
    blend, moments = _blend(*rows, ids, alpha, margin, loss_range, is_valid, num_groups, loss)
    if not is_traced(moments):
        check_sound(moments)
    return blend


@partial(jax.jit, static_argnames=("num_groups", "loss"))
def _blend(
    y: jax.Array,
    generic: jax.Array,
    personalized: jax.Array,
    weights: jax.Array | None,
    ids: jax.Array,
    alpha: Any,
    margin: Any,
    loss_range: Any,
    is_valid: Any,
    num_groups: int,
    loss: RowLoss,
) -> tuple[DeviceBlend, Moments]:
    """Also returns moments that are NaN in each group with a bad row."""
    are_floats = all(jnp.issubdtype(each.dtype, jnp.floating) for each in (generic, personalized))
    mixes = loss in _CONVEX or (are_floats and loss is not losses.zero_one)
    shares = SHARES if mixes else ALL_OR_NOTHING
    rounding = max(rounding_of(as_float(each).dtype) for each in (generic, personalized))
    if mixes:
        generic = as_float(generic)
        (personalized,) = like(generic, personalized)
    before = as_float(loss(y, generic))
    chex.assert_equal_shape([before, ids])
    if weights is not None:
        ids = jnp.where(weights == 0, -1, ids)
    if loss is losses.zero_one and loss_range is None:
        loss_range = (0, 1)
    tries_every_label = loss in (losses.brier, losses.log)
    least, greatest = (0, math.inf) if loss_range is None else loss_range
    alpha, margin, width, natural_width = like(
        before, alpha, margin, greatest - least, 1 if loss in (losses.brier, losses.zero_one) else math.inf
    )
    width = jnp.minimum(width, natural_width)

    def test(share: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array, Moments]:
        served = mixed(generic, personalized, *like(generic, share)) if mixes else personalized
        (after,) = like(before, loss(y, served))
        split = split_of((before, after, ids, weights))
        plain, extremes, scale = summarize_losses(before, after, ids, weights, loss_range, num_groups, split)
        moments, cap = plain, LOG_BENEFIT_CAP * share if loss is losses.log else math.inf
        if loss is losses.log:
            moments = group_moments(jnp.minimum(before - after, cap), ids, num_groups, weights=weights)
        if tries_every_label and loss_range is None:
            worst, best = (
                jnp.minimum(x, cap) for x in like(before, *losses.benefit_extremes(loss, generic, served))
            )
            extremes = group_extremes(worst, ids, num_groups)[0], group_extremes(best, ids, num_groups)[1]
        with jax.numpy_rank_promotion("allow"), jax.numpy_dtype_promotion("standard"):
            is_tested = can_be_bounded(plain.count, jnp.isfinite(width), has_unequal_weights(pool(plain))[0])
            intervals = device_intervals(
                moments,
                extremes,
                rounding * scale,
                width,
                downside=share if loss in _CONVEX else 1.0,
                tries_every_label=tries_every_label,
            )
            return plain.mean, intervals.low(level_of_each(alpha, is_tested)), is_tested, plain

    bop, low, is_tested, moments = jax.lax.map(test, jnp.asarray(shares, before.dtype))
    every_share = Moments(moments.count[0], moments.max_weight[0], moments.center[0], moments.sums.sum(0))
    is_valid &= check_sound(every_share)
    choice = choose_shares(shares, bop, low, is_tested[0] & is_valid, margin)
    bop, low = nan_unless(is_valid, (choice.bop, choice.low))
    return DeviceBlend(every_share.count, choice.share, bop, low, choice.gains, mixes), every_share
