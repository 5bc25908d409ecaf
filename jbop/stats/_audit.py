"""The whole audit on the device: intervals, p-values, γ and the verdict."""

from collections.abc import Hashable
from functools import partial
from typing import Any

import chex
import jax
import jax.numpy as jnp
from jax.sharding import Mesh
from jax.typing import ArrayLike

from jbop._checks import as_checkable, is_traced, nan_unless, require
from jbop._errors import InputError
from jbop._numerics import as_float, safe_divide
from jbop._records import record
from jbop.stats._blocks import as_floats, checked_ids, like
from jbop.stats.decisions.intervals import Intervals, guarded_intervals
from jbop.stats.decisions.verdict import conclude, verdict_of
from jbop.stats.moments import Moments, pool
from jbop.stats.rows.mesh import RowSplit, split_of
from jbop.stats.rows.slots import RowTerms, slot_totals
from jbop.stats.units import (
    RANGE_ROUNDING,
    group_units,
    has_unequal_weights,
    rounding_of,
    with_borrowed_tails,
)

Pair = tuple[ArrayLike, ArrayLike]


@record
class DeviceAudit:
    """The result of `stats.audit`, a pytree. An absent bound is ∓∞.

    A group without rows has a `bop` of NaN and no bounds, and the verdict does not cover it.
    """

    count: jax.Array
    bop: jax.Array
    low: jax.Array
    """`[groups]`, like the fields above and the three below. `low` and `high` hold for all groups at once."""
    high: jax.Array
    p_value: jax.Array
    group_verdict: jax.Array
    """An index into `stats.GROUP_VERDICTS`."""
    gamma: jax.Array
    """The least BoP of any group."""
    gamma_low: jax.Array
    gamma_high: jax.Array
    verdict: jax.Array
    """An index into `stats.VERDICTS`."""


def audit(
    generic_loss: ArrayLike,
    personalized_loss: ArrayLike,
    group_ids: ArrayLike,
    num_groups: int,
    *,
    alpha: ArrayLike = 0.05,
    margin: ArrayLike = 0.0,
    loss_range: Pair | None = None,
    weights: ArrayLike | None = None,
    mesh: Mesh | None = None,
    axis_name: Hashable | None = None,
) -> DeviceAudit:
    """`jbop.audit_losses` as a pure function, with the same safeguards. Its bounds are differentiable in the losses.

    Under `jit`, bad input cannot raise, so it gives NaN bounds and the verdict `undecided`.

    Args:
        generic_loss: `[rows]` costs of the model without the group attributes.
        personalized_loss: Those of the model with them.
        group_ids: `[rows]` integers. The id −1 is padding.
        num_groups: Static under `jit`.
        alpha: The chance of a wrong verdict that is accepted.
        margin: A harm up to this size is tolerated.
        loss_range: `(low, high)` that no cost can ever leave. Without it, groups under 30 rows get no bound.
        weights: `[rows]` sampling weights. A zero leaves its row out.
        mesh: Split the rows over these devices, as `sharded_group_moments` does. Rows that are already sharded need
            it only under `jit` on automatic axes, where it keeps them from being gathered.
        axis_name: Inside `shard_map`, the axis or tuple of axes that the rows are split over. Static under `jit`.

    >>> from jbop.stats import VERDICTS
    >>> result = audit([1.0] * 20, [0.0] * 20, [0, 1] * 10, 2, loss_range=(0, 1))
    >>> VERDICTS[result.verdict], round(float(result.gamma_low), 3)
    ('all_benefit', 0.383)
    """
    generic, personalized = as_float(generic_loss), as_float(personalized_loss)
    chex.assert_equal_shape([generic, personalized])
    ids, weights = checked_ids(group_ids, generic), None if weights is None else as_float(weights)
    rounding = max(rounding_of(x.dtype) for x in (generic, personalized))
    split = split_of((generic, personalized, ids, weights), mesh)
    is_valid = check_settings(alpha, margin, loss_range)
    moments, extremes, scale = summarize_losses(
        generic, personalized, ids, weights, loss_range, num_groups, split, axis_name
    )
    return _decide(
        moments, extremes, rounding * scale, alpha, margin, loss_range, is_valid & check_sound(moments)
    )


def audit_moments(
    moments: Moments,
    *,
    alpha: ArrayLike = 0.05,
    margin: ArrayLike = 0.0,
    loss_range: Pair | None = None,
    extremes: Pair | None = None,
) -> DeviceAudit:
    """`stats.audit` from the benefit's `group_moments`, which may have been merged over many batches.

    Give the `loss_range`, or else the `extremes`: each group's least and greatest benefit so far, as
    `group_extremes` finds them. The bounds are for one look at a fixed number of rows; see `anytime_bounds`.

    >>> from jbop.stats import VERDICTS, group_moments, merge
    >>> batch = group_moments([1.0] * 10, [0, 1] * 5, 2)
    >>> VERDICTS[audit_moments(merge(batch, batch), loss_range=(0, 1)).verdict]
    'all_benefit'
    """
    if (loss_range is None) == (extremes is None):
        raise InputError("moments do not say how bad a row can be; give either loss_range or extremes")
    is_valid = check_settings(alpha, margin, loss_range) & check_sound(moments)
    worst, best = like(moments.center, *(loss_range if extremes is None else extremes))  # type: ignore[misc]
    scale = jnp.where(moments.count > 0, abs(worst) + abs(best), 0)
    low, high = (worst - best, best - worst) if extremes is None else (worst, best)
    is_outside = (moments.mean < low - 1e-6 * scale) | (moments.mean > high + 1e-6 * scale)
    is_valid &= require(~is_outside, "moments", "has a mean that the loss_range or the extremes rule out")
    ends = None if extremes is None else (worst, best)
    return _decide(moments, ends, rounding_of(scale.dtype) * scale, alpha, margin, loss_range, is_valid)


def check_settings(alpha: Any, margin: Any, loss_range: Any) -> Any:
    alpha, margin = as_checkable(alpha, "alpha"), as_checkable(margin, "margin")
    is_valid = require((alpha > 0) & (alpha <= 0.5), "alpha", "must be above 0 and at most 0.5", found=alpha)
    is_valid &= require(margin >= 0, "margin", "must be 0 or more", found=margin)
    if loss_range is not None:
        low, high = as_checkable(loss_range, "loss_range")
        is_valid &= require(
            (low < high) & (high - low < float("inf")), "loss_range", "must be finite and rise"
        )
    return is_valid


def check_sound(moments: Moments) -> Any:
    is_sound = jnp.isfinite(moments.sums).all((1, 2)) & (moments.count >= 0)
    if not is_traced(is_sound) and not is_sound.all():
        raise InputError(
            f"group {is_sound.argmin()} has a loss that is not finite or leaves the loss_range, or a negative weight"
        )
    return is_sound.all()


@partial(jax.jit, static_argnums=(5, 6, 7))
def summarize_losses(
    generic: jax.Array,
    personalized: jax.Array,
    ids: jax.Array,
    weights: jax.Array | None,
    loss_range: Any,
    num_groups: int,
    split: RowSplit | None,
    axis_name: Hashable | None = None,
) -> tuple[Moments, Any, jax.Array]:
    """The benefit's moments, its extremes if there is no range, and the size of each group's costs."""
    totals = slot_totals(
        _terms_of_losses,
        loss_range,
        ids,
        (generic, personalized),
        num_groups,
        weights=weights,
        split=split,
        axis_name=axis_name,
    )
    moments = totals.moments
    if loss_range is None:
        costs = jax.lax.stop_gradient(abs(totals.generic) + abs(totals.personalized))
        return moments, (totals.worst, totals.best), safe_divide(costs, moments.weight)
    return moments, None, sum(map(abs, like(moments.center, *loss_range)), 0 * moments.center)


def _terms_of_losses(loss_range: Any, ids: jax.Array, costs: tuple[jax.Array, jax.Array]) -> RowTerms:
    generic, personalized = as_floats(jnp, *costs)
    if loss_range is None:
        benefit = generic - personalized
        return RowTerms(ids, generic, personalized, worst=benefit, best=benefit)
    low, high = like(generic, *loss_range)
    slack = RANGE_ROUNDING * jnp.maximum(abs(low), abs(high))
    least, greatest = jnp.minimum(generic, personalized), jnp.maximum(generic, personalized)
    is_within = (least >= low - slack) & (greatest <= high + slack)
    return RowTerms(ids, jnp.where(is_within, generic, jnp.nan), personalized)


def device_intervals(
    moments: Moments,
    extremes: Any,
    noise: jax.Array,
    width: jax.Array,
    *,
    downside: Any = 1.0,
    tries_every_label: bool = False,
) -> Intervals:
    """The guarded intervals. `tries_every_label` says that the `extremes` cover outcomes that were not seen."""
    has_design = has_unequal_weights(pool(moments))[0]
    worst, best = (end + 0 * noise for end in extremes or (-downside * width, width))
    units = group_units(moments, (worst, best), width, noise=noise, has_design=has_design, downside=downside)
    borrows = has_design | (extremes is not None and not tries_every_label)
    units = jax.tree.map(partial(jnp.where, borrows), with_borrowed_tails(units), units)
    intervals = guarded_intervals(units, rests_on_range=extremes is None)
    return intervals.including_zero(abs(units.sample.mean) <= noise).within(width)


@jax.jit
def _decide(
    moments: Moments, extremes: Any, noise: jax.Array, alpha: Any, margin: Any, loss_range: Any, is_valid: Any
) -> DeviceAudit:
    alpha, margin, least, greatest = like(
        noise, alpha, margin, *((0, jnp.inf) if loss_range is None else loss_range)
    )
    has_rows, width = moments.count > 0, greatest - least
    # The shared formulas are written for NumPy's broadcasting, to serve both sides and all levels in one call.
    with jax.numpy_rank_promotion("allow"), jax.numpy_dtype_promotion("standard"):
        intervals = device_intervals(moments, extremes, noise, width)
        shown = jnp.maximum(has_rows.sum(), 1).astype(noise.dtype)
        found = nan_unless(is_valid, conclude(intervals, alpha, shown, has_rows=has_rows))
        group_low = jnp.where(has_rows, jnp.maximum(found.low, found.gamma_low), -jnp.inf)
        return DeviceAudit(
            count=moments.count,
            bop=moments.mean,
            group_verdict=verdict_of(group_low, found.high, margin),
            gamma=jnp.where(has_rows.any(), jnp.where(has_rows, moments.mean, jnp.inf).min(), jnp.nan),
            verdict=verdict_of(found.gamma_low, found.gamma_high, margin),
            **vars(found),
        )
