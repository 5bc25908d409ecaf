"""Bounds for choosing among finitely many models of any kind, localized exactly by enumeration."""

from dataclasses import replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from jbop._checks import as_checkable, check_count, checked_groups, nan_unless, require_shape
from jbop._numerics import as_float
from jbop._records import record
from jbop.fair._checks import as_parameter, require, require_rows, require_within
from jbop.fair._malfare import Malfare, check_malfare
from jbop.fair.bounds._confidence import check_confidence, confidence_terms
from jbop.fair.bounds.rademacher import signed_means
from jbop.fair.solver.grouped_rows import group_means, sort_by_group
from jbop.fair.solver.risks import rounding


@record
class FiniteBounds:
    """How far the chosen model's true risks can be from those measured. Arrays are `[groups]` unless noted.

    A group with no rows has NaN throughout, and is left out of the malfare.

    Attributes:
        best: The index of the model of least malfare; −1 for bad traced input.
        risks: `[models, groups]` mean losses.
        malfares: `[models]`.
        members: `[models, groups]`, whether a model is in a group's localized class.
        global_bound: Holds for every model.
        local_bound: Holds for the best model, and never exceeds the global bound.
        global_rademacher: Of all the models, without the Monte Carlo term.
        local_rademacher: Of the members, without the Monte Carlo term.
        count: The rows in each group.
    """

    best: jax.Array
    risks: jax.Array
    malfares: jax.Array
    members: jax.Array
    global_bound: jax.Array
    local_bound: jax.Array
    global_rademacher: jax.Array
    local_rademacher: jax.Array
    count: jax.Array


def finite_class_bounds(
    key: jax.Array,
    malfare: Malfare,
    losses: ArrayLike,
    group_ids: ArrayLike,
    num_groups: int,
    *,
    loss_range: tuple[ArrayLike, ArrayLike],
    delta: ArrayLike,
    num_draws: int = 100,
    method: str = "certified",
    mask: ArrayLike | None = None,
) -> FiniteBounds:
    """Choose the model of least malfare, and bound `|R_i − R̂_i|` for each group with probability `1 − delta`.

    The formulas are those of `generalization_bounds`, with `Rad_i(S) = mean over σ of max_{h in S} σ·ℓ_h / m_i`
    for losses measured from the middle of their range. The models must be fixed without seeing these rows:
    checkpoints that were trained on them void the guarantee.

    Args:
        key: For the random signs.
        malfare: A `PowerMean` or a `Gini`.
        losses: `[rows, models]`, on validation rows.
        group_ids: `[rows]` integers in `[0, num_groups)`, and −1 for padding.
        num_groups: Static under `jit`.
        loss_range: `(low, high)` with `0 ≤ low < high`, declared in advance. A loss outside it is an error.
        delta: The chance that one group's bound fails.
        num_draws: Sign vectors; static under `jit`.
        method: `"certified"` also pays for the finite number of draws; `"published"` does not.
        mask: `[rows]` booleans, false for padding.

    >>> from jbop.fair import egalitarian
    >>> losses, group_ids = np.tile([[0.0, 0.3], [0.9, 0.3]], (500, 1)), np.tile([0, 1], 500)
    >>> key = jax.random.key(0)
    >>> bounds = finite_class_bounds(key, egalitarian(), losses, group_ids, 2, loss_range=(0, 1), delta=0.05)
    >>> print(bounds.best, bounds.members[:, 0])
    1 [False  True]
    """
    check_count(num_draws, "num_draws")
    losses, ends = as_checkable(losses, "losses"), as_parameter(loss_range, "loss_range")
    require_shape(losses, ("rows", "models"), "losses")
    require_shape(ends, (2,), "loss_range")
    group_ids, unused, valid = checked_groups(group_ids, num_groups, mask, len(losses))
    low, high = ends
    valid &= require_rows(unused, mask) & require(
        (low >= 0) & (low < high) & (high < np.inf), "loss_range", "must have 0 ≤ low < high < ∞"
    )
    valid &= require_within(
        losses, low, high, unused[:, None], "losses", "lies outside the declared loss_range"
    )
    valid &= check_malfare(malfare, num_groups) & check_confidence(delta, method)
    settings = (ends, as_parameter(delta, "delta"), method == "certified", valid)
    return _bounds(key, malfare, as_float(losses), group_ids, num_groups, num_draws, *settings)


@partial(jax.jit, static_argnames=("num_groups", "num_draws"))
def _bounds(
    key: jax.Array,
    malfare: Malfare,
    losses: jax.Array,
    group_ids: jax.Array,
    num_groups: int,
    num_draws: int,
    ends: jax.Array,
    delta: jax.Array,
    certified: Any,
    valid: jax.Array,
) -> FiniteBounds:
    rows = sort_by_group(losses, losses[:, 0], group_ids, num_groups)
    present, (low, high) = rows.count > 0, ends.astype(losses.dtype)
    malfare = malfare._among(present)
    malfares_of = jax.vmap(malfare._value)
    risks = group_means(rows, lambda block: block.total(block.x)).T

    # Centring leaves the true average as it is, and is what holds one sign's effect to half the range.
    correlations = signed_means(replace(rows, x=rows.x - (low + high) / 2), key, num_draws)
    confidence = confidence_terms(rows.count, num_draws, high - low, (high - low) / 2, delta, certified)

    def average(members: jax.Array) -> jax.Array:
        return jnp.maximum(jnp.where(members[:, None, :], correlations, -jnp.inf).max(axis=2).mean(axis=1), 0)

    def members_of(shifts: tuple[jax.Array, jax.Array]) -> jax.Array:
        pessimism, optimism = shifts
        threshold = malfares_of(risks + pessimism[None, :]).min() * (1 + 2 * rounding(losses))
        return malfares_of(jnp.maximum(risks - optimism[None, :], 0)) <= threshold

    global_rademacher = average(jnp.ones(risks.T.shape, bool))
    global_bound = confidence.bound(global_rademacher)
    shifts = tuple(jnp.diag(jnp.where(present, 2 * shift, 0)) for shift in (confidence.epsilon, global_bound))
    members = jax.lax.map(members_of, shifts)
    by_group = confidence.figures(global_rademacher, average(members))
    malfares = malfares_of(risks)
    valid &= jnp.isfinite(malfares).all()
    return FiniteBounds(
        best=jnp.where(valid, malfares.argmin(), -1),
        malfares=nan_unless(valid, malfares),
        count=rows.count,
        **nan_unless((valid & present)[None, :], {"risks": risks, "members": members.T}),
        **nan_unless(valid & present, by_group),
    )
