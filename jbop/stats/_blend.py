"""The blend on the device."""

import operator
from dataclasses import field, replace
from functools import partial, reduce
from typing import Any

import chex
import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from jbop._checks import is_traced, nan_unless
from jbop._errors import InputError, Option, Remedy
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
    choose_shared_share,
    choose_shares,
    is_capped,
    mixed,
    share_test,
    shares_to_test,
    with_one_limit,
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
    shared: bool = field(metadata={"static": True})
    """Whether all groups have one share and one limit. A group below `min_rows` then has a `low` of −∞."""

    @property
    def mixes(self) -> bool:
        """Whether a share can lie between 0 and 1."""
        return self.shift is not None

    def predict(
        self, generic: ArrayLike, personalized: ArrayLike, group_ids: ArrayLike | None = None
    ) -> jax.Array:
        """The predictions to serve. A row beyond its group's limit, or with an id such as −1, gets the generic one.

        A shared blend needs no `group_ids`, and does not look at them.
        """
        generic, personalized = jnp.asarray(generic), jnp.asarray(personalized)
        chex.assert_equal_shape([generic, personalized])
        if self.shared:
            share, limit = self.share[:1], self.limit[:1]
        elif group_ids is None:
            raise InputError("must be given, unless the blend is shared", "group_ids")
        else:
            ids = bounded_ids(checked_ids(group_ids, jnp.zeros(len(generic))), len(self.share))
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
    shared: bool = False,
    min_rows: ArrayLike = 0,
) -> DeviceBlend:
    """`jbop.safe_blend` as a pure function. The shares are chosen, so they have no gradient.

    The arguments are those of `stats.audit_predictions`, and both models' predictions must have one shape. A blend
    mixes probabilities, so pass logits through a sigmoid or softmax first.

    With `shared`, which is static, everyone gets one share. The groups may then overlap: give `group_ids` as
    `[rows, k]`, with one column for each way of grouping the rows, and with each group's id in one column only.
    Groups with fewer than `min_rows` rows, or with none, are not tested. They get a shared share all the same.

    Under `jit`, bad input cannot raise, so it gives every group the share 0, and a `bop` and `low` of NaN.

    >>> y, ids = jnp.array([0, 1] * 50), jnp.repeat(jnp.arange(2), 50)
    >>> personalized = jnp.where(ids == 0, y, 1 - y).astype(float)
    >>> safe_blend(y, jnp.full(100, 0.5), personalized, ids, 2, loss="brier").share.tolist()
    [1.0, 0.0]
    """
    is_valid = check_settings(alpha, margin, loss_range)
    measured = configured(chosen(loss, metric), threshold=threshold, loss_range=loss_range)
    check_can_blend(measured)
    ids = jnp.asarray(group_ids)
    if ids.ndim == 2 and not shared:
        remedy = Remedy("for groups that overlap, pass {}", Option("shared", True))
        raise InputError(f"must be [rows], but has shape {ids.shape}", "group_ids", remedy=remedy)
    groupings = None
    if shared:
        columns = [ids[:, position] for position in range(ids.shape[1])] if ids.ndim == 2 else [ids]
        groupings = [checked_ids(column, column) for column in columns]
        ids = jnp.where(reduce(jnp.logical_or, (column != -1 for column in groupings)), 0, -1)
    rows = checked_rows(measured, y, generic, personalized, ids, weights)
    chex.assert_equal_shape(rows[1][1:])
    static, options = without_traced(measured)
    job = Job(static, num_groups, split=split_of(rows))
    blend, every_share = _blend(job, options, rows, groupings, alpha, margin, min_rows, is_valid)
    if groupings and not is_traced(every_share.is_sound) and not every_share.is_sound.all():
        _check_groupings(np.stack(groupings, 1), num_groups)
    check_rows(job, options, rows, every_share)
    return blend


def _check_groupings(ids: np.ndarray, num_groups: int) -> None:
    if (is_stray := ((ids < -1) | (ids >= num_groups)).any(1)).any():
        wanted = f"must be from 0 to {num_groups - 1}, or −1 for padding"
        raise InputError(wanted, "group_ids", int(is_stray.argmax()))
    groups, columns = np.unique(
        np.concatenate([np.unique(each[each >= 0]) for each in ids.T]), return_counts=True
    )
    if (columns > 1).any():
        fault = f"has the id {groups[columns.argmax()]} in several columns; give each column's groups their own ids"
        raise InputError(fault, "group_ids")


@partial(jax.jit, static_argnums=0)
def _blend(
    job: Job,
    options: dict[str, Any],
    rows: Rows,
    groupings: list[jax.Array] | None,
    alpha: Any,
    margin: Any,
    min_rows: Any,
    is_valid: Any,
) -> tuple[DeviceBlend, Summary]:
    """Also returns a summary that is not sound in any group that has a bad row at any share.

    A shared blend has `groupings`. The ids of its `rows` are then 0, or −1 for a row that is in no group.
    """
    ids, (y, generic, personalized), weights = jax.lax.stop_gradient(rows)
    shared = groupings is not None
    shares = shares_to_test(job.metric, generic, personalized)
    shift = shift_for(job.metric, shares)
    if shift is not None:
        generic = as_float(generic)
        (personalized,) = like(generic, personalized)
    groups = slice(job.num_groups)

    def summary(options: dict[str, Any], blended: jax.Array) -> Summary:
        served_rows = ids, (y, generic, blended), weights
        if groupings is None:
            return summary_of(job, options, served_rows)
        return _groups_and_overall(job, options, served_rows, groupings)

    def test(share: jax.Array) -> tuple[ShareTest, jax.Array, Summary]:
        blended = personalized if shift is None else mixed(generic, personalized, *like(generic, share))
        tested_options = options if shift is None else options | {"tested_share": share}
        tested = summary(tested_options, blended)
        plain = summary(options, blended) if is_capped(job.metric) else tested

        tested = replace(tested.take(groups), metric=with_traced(job.metric, tested_options, tested.worst))
        with numpy_rules():
            design = Design(False if weights is None else tested.is_weighted)
            estimates = estimate(with_one_limit(tested) if shared else tested, design)
            gain = tested.metric.estimate(plain).gain
            (level,) = like(gain, alpha)
            found = share_test(estimates, gain[groups], level, tested.count >= min_rows, shared)
        return found, gain[-1:], plain

    tests, overall_bop, summaries = jax.lax.map(test, jnp.asarray(shares, float))
    full = jax.tree.map(lambda leaf: leaf[-1], summaries)
    every_share = replace(full, moments=replace(full.moments, sums=summaries.moments.sums.sum(0)))
    is_valid &= every_share.is_sound.all()
    tests = replace(tests, is_tested=tests.is_tested & is_valid)
    count = full.count[groups]
    (margin,) = like(tests.bop, margin)
    with numpy_rules():
        if shared:
            choice = choose_shared_share(
                shares, tests, overall_bop, margin, (count > 0) & (count >= min_rows)
            ).groups
        else:
            choice = choose_shares(shares, tests, margin)
    bop, low = nan_unless(is_valid, (choice.bop, choice.low))

    limit = jnp.full_like(choice.share, jnp.inf)
    if shift is not None:
        greatest = _greatest_shifts(job, shift, (ids, (y, generic, personalized), weights), choice.share)
        limit = limit_of(greatest[0] if shared else greatest, choice.share)
    return DeviceBlend(count, choice.share, bop, low, choice.gains, limit, shift, shared), every_share


def _groups_and_overall(job: Job, options: dict[str, Any], rows: Rows, groupings: list[jax.Array]) -> Summary:
    """With one more group, of all rows. A group that is in several groupings could count a row twice, so is NaN."""
    ids, columns, weights = rows
    everyone = job.num_groups
    own_ids = [jnp.where(each == -1, -1, bounded_ids(each, everyone)) for each in groupings]
    passes = [jnp.where(each == everyone, everyone + 1, each) for each in own_ids]  # still out of range
    passes.append(jnp.where(ids == 0, everyone, -1).astype(jnp.int32))
    wider = replace(job, num_groups=everyone + 1)
    stacked = jax.lax.map(
        lambda each: summary_of(wider, options, (each, columns, weights)), jnp.stack(passes)
    )
    with numpy_rules():
        parts = [jax.tree.map(operator.itemgetter(position), stacked) for position in range(len(passes))]
        merged = reduce(Summary.plus, parts)
        is_sound = stacked.is_sound.all(0) & ((stacked.count > 0).sum(0) <= 1)
        sums = jnp.where(is_sound[:, None, None, None], merged.moments.sums, jnp.nan)
    return replace(merged, moments=replace(merged.moments, sums=sums))


def _greatest_shifts(job: Job, shift: Shift, rows: Rows, share: jax.Array) -> jax.Array:
    ids, (_, generic, personalized), weights = rows
    if weights is not None:
        ids = jnp.where(weights == 0, -1, ids)
    (row_share,) = like(generic, look_up(share, bounded_ids(ids, job.num_groups)))
    with numpy_rules():
        shifts = row_shifts(shift, generic, personalized, row_share)
    return split_extremes(shifts, ids, job.num_groups, job.split, None)[1]
