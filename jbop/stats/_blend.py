"""The blend on the device."""

from dataclasses import field, replace
from functools import partial
from typing import Any

import chex
import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from jbop._checks import nan_unless
from jbop._numerics import as_float, numpy_rules
from jbop._records import record
from jbop.metrics.names import Loss, chosen, configured
from jbop.stats._audit import check_settings
from jbop.stats._blocks import bounded_ids, checked_ids, like, look_up
from jbop.stats._group_moments import split_extremes
from jbop.stats._summarize import (
    Job,
    Pair,
    Rows,
    check_rows,
    checked_rows,
    summary_of,
    with_traced,
    without_traced,
)
from jbop.stats.inference.estimates import estimate
from jbop.stats.inference.evidence import Design
from jbop.stats.inference.shares import (
    ShareTest,
    check_can_blend,
    choose_shares,
    is_capped,
    mixed,
    share_test,
    shares_to_test,
)
from jbop.stats.inference.shifts import Shift, by_row, limit_of, row_shifts, served, shift_for
from jbop.stats.rows.mesh import split_of
from jbop.stats.summary import Summary


@record
class DeviceBlend:
    """The result of `stats.safe_blend`, a pytree of `[groups]` arrays with the meanings of `jbop.Blend`."""

    count: jax.Array
    share: jax.Array
    bop: jax.Array
    low: jax.Array
    gains: jax.Array
    """Whether a gain is shown, rather than only no harm beyond the margin."""
    limit: jax.Array
    """The greatest shift that is served; ∞ if there is no `shift`."""
    shift: Shift | None = field(metadata={"static": True})

    @property
    def mixes(self) -> bool:
        """Whether a share can lie between 0 and 1."""
        return self.shift is not None

    def predict(self, generic: ArrayLike, personalized: ArrayLike, group_ids: ArrayLike) -> jax.Array:
        """The predictions to serve. A row beyond its group's limit, or with an id such as −1, gets the generic one."""
        generic, personalized = jnp.asarray(generic), jnp.asarray(personalized)
        chex.assert_equal_shape([generic, personalized])
        ids = checked_ids(group_ids, jnp.zeros(len(generic)))
        ids = bounded_ids(ids, len(self.share))
        share, limit = look_up(self.share, ids), look_up(self.limit, ids)
        if not self.mixes:
            return jnp.where(by_row(share, generic) == 1, personalized, generic)
        generic = as_float(generic)
        with numpy_rules():
            return served(self.shift, generic, *like(generic, personalized, share, limit))


def safe_blend(
    y: ArrayLike,
    generic: ArrayLike,
    personalized: ArrayLike,
    group_ids: ArrayLike,
    num_groups: int,
    *,
    loss: Loss | None = None,
    metric: Loss | None = None,
    threshold: ArrayLike = 0.5,
    alpha: ArrayLike = 0.05,
    margin: ArrayLike = 0.0,
    loss_range: Pair | None = None,
    weights: ArrayLike | None = None,
) -> DeviceBlend:
    """`jbop.safe_blend` as a pure function. The shares are chosen, so they have no gradient.

    The arguments are those of `stats.audit_predictions`, and both models' predictions must have one shape. A blend
    mixes probabilities, so pass logits through a sigmoid or softmax first.

    Under `jit`, bad input cannot raise, so it gives every group the share 0, and a `bop` and `low` of NaN.

    >>> y, ids = jnp.array([0, 1] * 50), jnp.repeat(jnp.arange(2), 50)
    >>> personalized = jnp.where(ids == 0, y, 1 - y).astype(float)
    >>> safe_blend(y, jnp.full(100, 0.5), personalized, ids, 2, loss="brier").share.tolist()
    [1.0, 0.0]
    """
    is_valid = check_settings(alpha, margin, loss_range)
    measured = configured(chosen(loss, metric), threshold=threshold, loss_range=loss_range)
    check_can_blend(measured)
    rows = checked_rows(measured, y, generic, personalized, group_ids, weights)
    chex.assert_equal_shape(rows[1][1:])
    static, options = without_traced(measured)
    job = Job(static, num_groups, split=split_of(rows))
    blend, every_share = _blend(job, options, rows, alpha, margin, is_valid)
    check_rows(job, options, rows, every_share)
    return blend


@partial(jax.jit, static_argnums=0)
def _blend(
    job: Job, options: dict[str, Any], rows: Rows, alpha: Any, margin: Any, is_valid: Any
) -> tuple[DeviceBlend, Summary]:
    """Also returns a summary that is not sound in any group that has a bad row at any share."""
    ids, (y, generic, personalized), weights = jax.lax.stop_gradient(rows)
    shares = shares_to_test(job.metric, generic, personalized)
    mixes = len(shares) > 1
    if mixes:
        generic = as_float(generic)
        (personalized,) = like(generic, personalized)

    def test(share: jax.Array) -> tuple[ShareTest, Summary]:
        blended = mixed(generic, personalized, *like(generic, share)) if mixes else personalized
        served_rows = ids, (y, generic, blended), weights
        tested_options = options | {"tested_share": share} if mixes else options
        tested = summary_of(job, tested_options, served_rows)
        plain = summary_of(job, options, served_rows) if is_capped(job.metric) else tested

        tested = replace(tested, metric=with_traced(job.metric, tested_options, tested.worst))
        with numpy_rules():
            estimates = estimate(tested, Design(False if weights is None else tested.is_weighted))
            gain = tested.metric.estimate(plain).gain
            return share_test(estimates, gain, *like(gain, alpha)), plain

    tests, summaries = jax.lax.map(test, jnp.asarray(shares, float))
    full = jax.tree.map(lambda leaf: leaf[-1], summaries)
    every_share = replace(full, moments=replace(full.moments, sums=summaries.moments.sums.sum(0)))
    is_valid &= every_share.is_sound.all()
    tests = replace(tests, is_tested=tests.is_tested & is_valid)
    choice = choose_shares(shares, tests, *like(tests.bop, margin))
    bop, low = nan_unless(is_valid, (choice.bop, choice.low))
    shift = shift_for(job.metric, shares)
    limit = _limits(job, shift, (ids, (y, generic, personalized), weights), choice.share)
    return DeviceBlend(full.count, choice.share, bop, low, choice.gains, limit, shift), every_share


def _limits(job: Job, shift: Shift | None, rows: Rows, share: jax.Array) -> jax.Array:
    if shift is None:
        return jnp.full_like(share, jnp.inf)
    ids, (_, generic, personalized), weights = rows
    if weights is not None:
        ids = jnp.where(weights == 0, -1, ids)
    (row_share,) = like(generic, look_up(share, bounded_ids(ids, job.num_groups)))
    with numpy_rules():
        shifts = row_shifts(shift, generic, personalized, row_share)
    _, greatest = split_extremes(shifts, ids, job.num_groups, job.split, None)
    return limit_of(greatest, share)
