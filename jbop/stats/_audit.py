"""The whole audit on the device: intervals, p-values, γ and the verdict."""

from collections.abc import Hashable
from dataclasses import replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax.sharding import Mesh
from jax.typing import ArrayLike

from jbop._checks import as_checkable, nan_unless, require
from jbop._errors import InputError
from jbop._numerics import numpy_rules
from jbop._records import record
from jbop.metrics.costs import GivenCosts
from jbop.metrics.names import Loss, chosen, configured
from jbop.stats._blocks import like
from jbop.stats._summarize import (
    Job,
    Pair,
    checked_rows,
    checked_summary,
    costs_as_rows,
    with_traced,
    without_traced,
)
from jbop.stats.inference.estimates import estimate
from jbop.stats.inference.evidence import Design
from jbop.stats.inference.tipping import tipping_losses
from jbop.stats.inference.verdict import conclude, verdict_of
from jbop.stats.moments import Moments
from jbop.stats.rows.mesh import split_of
from jbop.stats.summary import Summary
from jbop.stats.units import rounding_of


@record
class DeviceAudit:
    """The result of an audit on the device, a pytree. An absent bound is ∓∞.

    A group without rows has a `bop` of NaN and no bounds, and the verdict does not cover it. A group that has rows
    but no figure, such as recall without events, keeps the verdict from passing.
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
    tipping_loss: jax.Array
    """`[groups]`, as in `jbop.GroupResult`. It has no gradient."""


def audit_predictions(
    y: ArrayLike | None,
    generic: ArrayLike,
    personalized: ArrayLike,
    group_ids: ArrayLike,
    num_groups: int,
    *,
    loss: Loss | None = None,
    metric: Loss | None = None,
    threshold: Any = 0.5,
    logits: bool = False,
    loss_range: Pair | None = None,
    weights: ArrayLike | None = None,
    alpha: ArrayLike = 0.05,
    margin: ArrayLike = 0.0,
    mesh: Mesh | None = None,
    axis_name: Hashable | None = None,
) -> DeviceAudit:
    """`jbop.audit` as a pure function, with the same safeguards, for every loss and metric.

    The bounds of a smooth loss are differentiable in the predictions. Under `jit`, bad input cannot raise, so it
    gives NaN bounds and the verdict `undecided`.

    Args:
        y: `[rows]` values, or class numbers from 0. It is None if `generic` and `personalized` are costs.
        generic: `[rows]` values, classes or probabilities of class 1, or `[rows, classes]` probabilities.
        personalized: The same for the model with the group attributes.
        group_ids: `[rows]` integers from 0. The id −1 is padding, and any other out of range is bad input.
        num_groups: Static under `jit`, as are `loss`, `metric`, `logits`, `mesh` and `axis_name`.
        loss: A name of `jbop.audit`, an object of `jbop.metrics`, or a function from `(y, predictions)` to costs.
        metric: A name or an object, in place of a loss.
        threshold: A probability at or above it is a positive decision. A pair gives each model its own.
        logits: Whether the predictions are logits: `[rows]` of class 1, or `[rows, classes]`.

    The other arguments are those of `stats.audit`.

    >>> from jbop.stats import VERDICTS
    >>> y = jnp.array([0, 1] * 50)
    >>> result = audit_predictions(y, -jnp.ones(100), 4.0 * y - 2, [0] * 100, 1, metric="recall", logits=True)
    >>> VERDICTS[result.verdict], result.bop.tolist()
    ('all_benefit', [1.0])
    """
    is_valid = check_settings(alpha, margin, loss_range)
    measured = configured(chosen(loss, metric), threshold=threshold, loss_range=loss_range)
    rows = checked_rows(measured, y, generic, personalized, group_ids, weights, logits)
    static, options = without_traced(measured)
    summary = checked_summary(Job(static, num_groups, logits, split_of(rows, mesh), axis_name), options, rows)
    return _decide(summary, options, alpha, margin, is_valid, may_be_weighted=weights is not None)


def audit_summary(summary: Summary, *, alpha: ArrayLike = 0.05, margin: ArrayLike = 0.0) -> DeviceAudit:
    """The audit of the rows that were merged into a summary. `jbop.audit_summary` gives it labels and a report.

    The bounds are for one look at a fixed number of rows, each of which was merged once.

    >>> from jbop.stats import VERDICTS, merge, summarize
    >>> batch = summarize([1] * 10, [0] * 10, [1] * 10, [0, 1] * 5, 2, loss="zero_one")
    >>> VERDICTS[audit_summary(merge(batch, batch)).verdict]
    'all_benefit'
    """
    if not isinstance(summary, Summary):
        raise InputError(f"must come from jbop.stats.summarize, not be a {type(summary).__name__}", "summary")
    is_valid = check_settings(alpha, margin, None)
    summary.check_sound()
    return _decide(summary, {}, alpha, margin, is_valid)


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
    mask: ArrayLike | None = None,
    mesh: Mesh | None = None,
    axis_name: Hashable | None = None,
) -> DeviceAudit:
    """`jbop.audit_losses` as a pure function, with the same safeguards. Its bounds are differentiable in the losses.

    Costs do not say what a row would have lost under another label, so for a classifier use `audit_predictions`.
    Under `jit`, bad input cannot raise, so it gives NaN bounds and the verdict `undecided`.

    Args:
        generic_loss: `[rows]` costs of the model without the group attributes.
        personalized_loss: Those of the model with them. Both may be `[batch, tokens]`: a sequence is then one row, the
            mean of its tokens, weighted by their number. Never flatten them, since tokens are not independent.
        group_ids: `[rows]` integers from 0. The id −1 is padding, and any other out of range is bad input.
        num_groups: Static under `jit`.
        alpha: The chance of a wrong verdict that is accepted.
        margin: A harm up to this size is tolerated.
        loss_range: `(low, high)` that no cost can ever leave. Without it, groups under 30 rows get no bound.
        weights: `[rows]` sampling weights. A zero leaves its row out.
        mask: Booleans of the costs' shape, false for padding.
        mesh: Split the rows over these devices, as `sharded_group_moments` does. Rows that are already sharded need
            it only under `jit` on automatic axes, where it keeps them from being gathered.
        axis_name: Inside `shard_map`, the axis or tuple of axes that the rows are split over. Static under `jit`.

    >>> from jbop.stats import VERDICTS
    >>> result = audit([1.0] * 20, [0.0] * 20, [0, 1] * 10, 2, loss_range=(0, 1))
    >>> VERDICTS[result.verdict], round(float(result.gamma_low), 3)
    ('all_benefit', 0.383)
    """
    is_valid = check_settings(alpha, margin, loss_range)
    metric = GivenCosts(loss_range=loss_range)
    generic, personalized, weights = costs_as_rows(
        metric, generic_loss, personalized_loss, group_ids, weights, mask
    )
    static, options = without_traced(metric)
    rows = checked_rows(static, None, generic, personalized, group_ids, weights)
    # A range says how large the costs are, which spares the pass their totals.
    job = Job(static, num_groups, False, split_of(rows, mesh), axis_name, keeps_costs=loss_range is None)
    summary = checked_summary(job, options, rows)
    cost_size = None if loss_range is None else _size(summary.moments.center, loss_range)
    return _decide(summary, options, alpha, margin, is_valid, cost_size, may_be_weighted=weights is not None)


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
    ends = loss_range if extremes is None else extremes
    if ends is None or (loss_range is not None and extremes is not None):
        raise InputError("moments do not say how bad a row can be; give either loss_range or extremes")
    is_valid = check_settings(alpha, margin, loss_range)
    worst, best = (jnp.broadcast_to(end, moments.count.shape) for end in like(moments.center, *ends))
    cost_size = jnp.where(moments.count > 0, _size(worst, ends), 0)
    if extremes is None:
        worst, best = worst - best, best - worst

    static, options = without_traced(GivenCosts(loss_range=loss_range))
    zeros = jnp.zeros_like(worst)
    summary = Summary(static, moments, zeros, zeros, worst, best, rounding=rounding_of(worst.dtype))
    summary = summary.reshaped(-1, 1)
    summary.check_sound()
    is_outside = (moments.mean < worst - 1e-6 * cost_size) | (moments.mean > best + 1e-6 * cost_size)
    is_valid &= require(~is_outside, "moments", "has a mean that the loss_range or the extremes rule out")
    return _decide(summary, options, alpha, margin, is_valid, cost_size[:, None])


def check_settings(alpha: Any, margin: Any, loss_range: Any) -> Any:
    alpha = as_checkable(alpha, "alpha")
    margin = as_checkable(margin, "margin")
    is_valid = require((alpha > 0) & (alpha <= 0.5), "alpha", "must be above 0 and at most 0.5", found=alpha)
    is_valid &= require(margin >= 0, "margin", "must be 0 or more", found=margin)
    if loss_range is not None:
        low, high = as_checkable(loss_range, "loss_range")
        is_valid &= require(
            (low < high) & (high - low < float("inf")), "loss_range", "must be finite and rise"
        )
    return is_valid


def _size(data: jax.Array, ends: Pair) -> jax.Array:
    low, high = like(data, *ends)
    return jnp.broadcast_to(abs(low) + abs(high), data.shape)


@partial(jax.jit, static_argnames="may_be_weighted")
def _decide(
    summary: Summary,
    options: dict[str, Any],
    alpha: Any,
    margin: Any,
    is_valid: Any,
    cost_size: jax.Array | None = None,
    *,
    may_be_weighted: bool = True,
) -> DeviceAudit:
    """It is compiled apart from the pass over the rows, so that a new number of rows does not compile it again."""
    alpha, margin, rounding = like(summary.worst, alpha, margin, summary.rounding)
    summary = replace(summary, metric=with_traced(summary.metric, options, summary.worst), rounding=rounding)
    has_rows = summary.count > 0
    is_valid &= summary.is_sound.all()
    with numpy_rules():
        design = Design(summary.is_weighted if may_be_weighted else False)
        estimates = estimate(summary, design, cost_size=None if cost_size is None else cost_size[:, 0])
        shown = jnp.maximum(has_rows.sum(), 1).astype(alpha.dtype)
        found = nan_unless(is_valid, conclude(estimates.intervals, alpha, shown, has_rows=has_rows))

        bop = jnp.where(summary.is_sound, estimates.figures.gain, jnp.nan)
        least = jnp.where(jnp.isnan(bop), jnp.inf, bop).min()
        group_low = jnp.where(has_rows, jnp.maximum(found.low, found.gamma_low), -jnp.inf)
        return DeviceAudit(
            count=summary.count,
            bop=bop,
            group_verdict=verdict_of(group_low, found.high, margin),
            gamma=jnp.where(summary.is_sound.all() & (least < jnp.inf), least, jnp.nan),
            verdict=verdict_of(found.gamma_low, found.gamma_high, margin),
            tipping_loss=tipping_losses(estimates.evidence[0], found.gamma_low, margin, alpha / 2),
            **vars(found),
        )
