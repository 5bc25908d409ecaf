"""Bounds on a model's true risk, by way of an anchor: a model that never saw the rows that certify it."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from jbop._checks import as_checkable, nan_unless, require_shape
from jbop._errors import InputError
from jbop._numerics import HIGHEST, safe_divide, safe_sqrt
from jbop._records import record
from jbop.fair._checks import as_numbers, as_parameter, require
from jbop.fair._linear import LinearClass
from jbop.fair._malfare import Malfare, check_malfare
from jbop.fair.bounds._confidence import check_delta
from jbop.fair.solver.accelerated import MAX_GRADIENT_STEPS, accelerate
from jbop.fair.solver.descent import refusing_derivatives
from jbop.fair.solver.fit import Fit, check_steps, checked_rows, fit_checked
from jbop.fair.solver.grouped_rows import RowBlock, group_means, sort_by_group
from jbop.fair.solver.risks import rounding
from jbop.stats.gaffke import gaffke_low

# Where rows are tabulated, as shares of their ceiling. Most lie near 0.
_INTERVALS = 512
_GRID = (np.arange(_INTERVALS + 1) / _INTERVALS) ** 2


@record
class AnchoredBounds:
    """A fitted model, with a bound on each group's true risk. A group with no rows has NaN.

    Attributes:
        risk_bound: `[groups]`, the lower of each group's two `candidates`.
        distance: `[groups]`, `‖θ − anchor‖₂` for the anchor that gave it.
        candidates: `[groups, 2]` bounds: by the anchor that left out the group, and by the one that left out half
            of every group.
        anchors: `[groups + 1, ...]` parameters. Anchor `i` never saw group `i`, and the last never saw `held_out`.
        held_out: `[rows]` booleans, a random half of each group, rounded up.
        count: `[groups]` rows.
        largest_loss: The most that the model can lose on one row. A bound as large as this says nothing.
        fit: The model, fitted to all rows.
    """

    risk_bound: jax.Array
    distance: jax.Array
    candidates: jax.Array
    anchors: jax.Array
    held_out: jax.Array
    count: jax.Array
    largest_loss: jax.Array
    fit: Fit


@record
class AnchorExpansion:
    """Taylor's expansion of a model's risk about an anchor.

    Attributes:
        hypotheses: The class, for its loss.
        anchor: `[outputs, features]`.
        step: From the anchor to the model, Δ.
        longest: F, the longest that a row can be.
    """

    hypotheses: LinearClass
    anchor: jax.Array
    step: jax.Array
    longest: jax.Array

    @property
    def limits(self) -> tuple[jax.Array, jax.Array]:
        """The most that the anchor's loss can be, and G, the most that its slope can."""
        reach = _length(self.anchor) * self.longest
        return self.hypotheses._loss.largest(reach), self.hypotheses._loss.steepest(reach)

    def terms(self, x: jax.Array, y: jax.Array) -> tuple[jax.Array, jax.Array]:
        """For `[features, rows]`: `ℓ`, `ℓ′²‖x‖²` and `‖x‖⁴` as shares of their ceilings; and `ℓ′·xΔ` and `(xΔ)²`."""
        scores, shifts = (jnp.matmul(matrix, x, precision=HIGHEST) for matrix in (self.anchor, self.step))
        losses, pull_back = jax.vjp(lambda scores: self.hypotheses._loss.values(scores, y[None, :]), scores)
        (slopes,), (largest, steepest) = pull_back(jnp.ones_like(losses)), self.limits
        squares = jnp.sum((x / self.longest) ** 2, axis=0)
        shares = jnp.stack(
            [losses[0] / largest, jnp.sum((slopes / steepest) ** 2, axis=0) * squares, squares**2]
        )
        return jnp.clip(shares, 0, 1), jnp.stack([slopes * shifts, shifts**2]).sum(axis=1)

    def bound(self, shares: jax.Array, counts: jax.Array, means: jax.Array, delta: jax.Array) -> jax.Array:
        """From `[3, k]` tables of the first `terms`, and the means of the others."""
        loss, (largest, steepest), size = self.hypotheses._loss, self.limits, counts[0].sum()
        levels = delta / jnp.asarray([2, 8, 8], size.dtype)
        uppers = -gaffke_low(-shares, counts, levels, -jnp.ones_like(levels))
        # Pinelis's inequality, for the mean gradient and the mean of xxᵀ, each in units of its ceiling.
        rate = jnp.log(16 / delta) / size
        deviations = jnp.sqrt(2 * uppers[1:] * rate) + 4 * rate / 3
        shift, squared_shift = _length(self.step) * self.longest, jnp.sum(self.step**2) * self.longest**2
        first = means[0] + steepest * shift * deviations[0]
        second = loss.curvature / 2 * jnp.minimum(means[1] + squared_shift * deviations[1], squared_shift)
        rise = jnp.minimum(first + second, steepest * shift) if loss.is_lipschitz else first + second
        return largest * (uppers[0] + rounding(uppers)) + rise


def anchored_risk_bound(
    hypotheses: LinearClass,
    params: ArrayLike,
    anchor: ArrayLike,
    x: ArrayLike,
    y: ArrayLike,
    *,
    delta: ArrayLike,
    mask: ArrayLike | None = None,
) -> jax.Array:
    """A scalar that the true risk of `params` exceeds with probability at most `delta`.

    It holds for all `params` at once, however they were chosen, so you may minimise it by its gradient. It is
    Gaffke's bound on the anchor's risk, plus the most that the risk can rise from the anchor to `params`.

    Args:
        hypotheses: The loss, and bounds that every row respects. Neither model need lie in its ball.
        params: The model, shaped like a fit's.
        anchor: A model that depends on these rows in no way, not even through a warm start.
        x: `[rows, features]`, drawn independently from one group. Its float type is that of the result.
        y: `[rows]`.
        delta: The chance that the bound fails.
        mask: `[rows]` booleans, false for padding.

    >>> from jbop.fair import L2Ball
    >>> x = jax.random.uniform(jax.random.key(0), (500, 2), minval=-1)
    >>> hypotheses, params, y = LinearClass(L2Ball(4)), jnp.array([3.1, 0.0]), x[:, 0] > 0
    >>> bound = anchored_risk_bound(hypotheses, params, [3.0, 0.0], x, y, delta=0.05)
    >>> print(f"{hypotheses.losses(params, x, y).mean():.2f} {bound:.2f}")
    0.26 0.30
    """
    x = as_checkable(x, "x")
    x, y, ids, valid = checked_rows(hypotheses, x, y, np.zeros(x.shape[:1], int), 1, mask, bounded=True)
    models = []
    for name, model in (("params", params), ("anchor", anchor)):
        models.append(hypotheses._checked_params(model, x, name))
        valid &= require(abs(as_numbers(model, name)) < np.inf, name, "must be finite")
    valid &= check_delta(delta)
    return _risk_bound(hypotheses, *models, x, y, ids == 0, as_parameter(delta, "delta"), valid)


def anchored_bounds(
    key: jax.Array,
    hypotheses: LinearClass,
    malfare: Malfare,
    x: ArrayLike,
    y: ArrayLike,
    group_ids: ArrayLike,
    num_groups: int,
    *,
    delta: ArrayLike,
    fit: Fit | None = None,
    max_steps: ArrayLike | None = None,
    mask: ArrayLike | None = None,
) -> AnchoredBounds:
    """Fit the model of least malfare to all rows, and bound each group's true risk with probability `1 − delta`.

    A group gets the lower of two values of `anchored_risk_bound`, each at `delta/2`. One anchor is fitted without
    the group, and certified on all of its rows. The other is fitted without a random half of every group, and
    certified on that half. Bad input raises `InputError`, or makes every result NaN where it is traced.

    Args:
        key: For the halves, and for rounding the rows' terms to a table at random, which keeps their means.
        hypotheses: The class of models, with bounds that every row respects.
        malfare: A `PowerMean` or a `Gini`. Its weights may depend on the groups' sizes, but not on their values.
        x: `[rows, features]`, drawn independently within each group. Its float type is that of the result.
        y: `[rows]`.
        group_ids: `[rows]` integers in `[0, num_groups)`, and −1 for padding.
        num_groups: Static under `jit`.
        delta: The chance that one group's bound fails. Divide it by `num_groups` to cover all at once.
        fit: The model to bound, if it is already fitted.
        max_steps: The most passes over the rows in each fit, as in `fit`. Too few never make a bound false.
        mask: `[rows]` booleans, false for padding.

    >>> from jbop.fair import L2Ball, utilitarian
    >>> x = jax.random.uniform(jax.random.key(0), (4096, 3), minval=-1)
    >>> y, group_ids = x[:, 0] > x[:, 1], jnp.arange(4096) // 2000
    >>> hypotheses, malfare = LinearClass(L2Ball(2)), utilitarian([2000, 2000, 96])
    >>> bounds = anchored_bounds(jax.random.key(1), hypotheses, malfare, x, y, group_ids, 3, delta=0.05)
    >>> print((bounds.risk_bound - bounds.fit.risks).round(1))
    [0.  0.  0.1]
    """
    x, y, group_ids, valid = checked_rows(hypotheses, x, y, group_ids, num_groups, mask, bounded=True)
    valid &= check_malfare(malfare, num_groups) & check_delta(delta) & check_steps(max_steps)
    if fit is None:
        fit = fit_checked(hypotheses, malfare, x, y, group_ids, num_groups, max_steps, valid)
    elif not isinstance(fit, Fit):
        raise InputError(f"must be a Fit, not {type(fit).__name__}", "fit")
    require_shape(fit.risks, (num_groups,), "fit.risks")
    params = hypotheses._checked_params(fit.params, x, "fit.params")
    settings = (as_parameter(delta, "delta"), MAX_GRADIENT_STEPS if max_steps is None else max_steps, valid)
    malfare = malfare._explicit(num_groups)
    figures = _bounds(key, hypotheses, malfare, params, x, y, group_ids, num_groups, *settings)
    return AnchoredBounds(**figures, fit=fit)


@jax.jit
def _risk_bound(
    hypotheses: LinearClass,
    params: jax.Array,
    anchor: jax.Array,
    x: jax.Array,
    y: jax.Array,
    used: jax.Array,
    delta: jax.Array,
    valid: jax.Array,
) -> jax.Array:
    anchor, step = hypotheses._as_matrix(anchor), hypotheses._as_matrix(params - anchor)
    expansion = AnchorExpansion(hypotheses, anchor, step, hypotheses._longest_row(x, _length))
    shares, terms = expansion.terms(
        jnp.where(used[:, None], hypotheses._design(x), 0).T, jnp.where(used, y, 0)
    )
    counts = jnp.broadcast_to(used.astype(x.dtype), shares.shape)
    means = terms.sum(axis=1) / counts[0].sum()
    return nan_unless(valid, expansion.bound(shares, counts, means, jnp.asarray(delta, x.dtype)))


@partial(jax.jit, static_argnames="num_groups")
def _bounds(
    key: jax.Array,
    hypotheses: LinearClass,
    malfare: Malfare,
    params: jax.Array,
    x: jax.Array,
    y: jax.Array,
    group_ids: jax.Array,
    num_groups: int,
    delta: jax.Array,
    max_steps: jax.Array,
    valid: jax.Array,
) -> dict[str, jax.Array]:
    halving, dithering = jax.random.split(key)
    held_out = _random_half(halving, group_ids, num_groups)
    cells = 2 * group_ids + held_out.astype(group_ids.dtype)
    rows = sort_by_group(hypotheses._design(x), y, cells, 2 * num_groups)
    sizes = rows.count.reshape(num_groups, 2)

    used = np.ones((num_groups + 1, num_groups, 2), bool)
    used[np.arange(num_groups), np.arange(num_groups)] = used[-1, :, 1] = False
    anchors = jax.vmap(lambda used: accelerate(hypotheses, malfare, rows, used, max_steps)[0].matrix)(used)

    matrix, longest = hypotheses._as_matrix(refusing_derivatives(params)), hypotheses._longest_row(x, _length)
    pairs = jnp.stack([anchors[:-1], jnp.broadcast_to(anchors[-1], anchors[:-1].shape)], axis=1)
    # One draw serves all of a row's terms, since each bound needs only that the rows are independent.
    dither = jax.random.uniform(dithering, y.shape, x.dtype)

    def about(anchor: jax.Array) -> AnchorExpansion:
        return AnchorExpansion(hypotheses, anchor, matrix - anchor, longest)

    def sum_block(block: RowBlock) -> tuple[jax.Array, jax.Array]:
        pair = pairs[group_ids[block.position[0]]]
        shares, terms = jax.vmap(lambda anchor: about(anchor).terms(block.x, block.y))(pair)
        tabulate = partial(_tabulate, dither[block.position], block.used)
        return jax.vmap(jax.vmap(tabulate))(shares), block.total(terms)

    def certifying_totals(means: jax.Array) -> jax.Array:
        totals = (means * rows.count.astype(x.dtype)[:, None, None, None]).reshape(
            *sizes.shape, *means.shape[1:]
        )
        return jnp.stack([totals[:, :, 0].sum(axis=1), totals[:, 1, 1]], axis=1)

    def bound(anchor: jax.Array, counts: jax.Array, sums: jax.Array) -> tuple[jax.Array, jax.Array]:
        expansion, grid = about(anchor), jnp.broadcast_to(jnp.asarray(_GRID, x.dtype), counts.shape)
        means, level = safe_divide(sums, counts[0].sum()), jnp.asarray(delta, x.dtype) / 2
        return expansion.bound(grid, counts, means, level), _length(expansion.step)

    frequencies, means = group_means(rows, sum_block)
    counts, sums = certifying_totals(frequencies).round(), certifying_totals(means[..., None])[..., 0]
    candidates, distances = jax.vmap(jax.vmap(bound))(pairs, counts, sums)
    count = sizes.sum(axis=1)
    candidates = nan_unless((valid & (count > 0))[:, None], candidates)
    distance = jnp.where(candidates[:, 0] <= candidates[:, 1], distances[:, 0], distances[:, 1])
    return {
        "risk_bound": candidates.min(axis=1),
        "distance": nan_unless(valid & (count > 0), distance),
        "candidates": candidates,
        "anchors": nan_unless(valid, jax.vmap(hypotheses._as_params)(anchors)),
        "held_out": held_out,
        "count": count,
        "largest_loss": nan_unless(valid, hypotheses._loss.largest(_length(matrix) * longest)),
    }


def _random_half(key: jax.Array, group_ids: jax.Array, num_groups: int) -> jax.Array:
    """Every second row of each group, in a random order: the table's own order may depend on its values."""
    order = jnp.lexsort((jax.random.bits(key, group_ids.shape, jnp.uint32), group_ids))
    count, ids = jnp.bincount(group_ids, length=num_groups + 1), group_ids[order]
    is_drawn = (jnp.arange(len(ids)) - (count.cumsum() - count)[ids]) % 2 == 0
    return jnp.zeros_like(is_drawn).at[order].set(is_drawn & (ids < num_groups), unique_indices=True)


def _tabulate(dither: jax.Array, used: jax.Array, shares: jax.Array) -> jax.Array:
    """Counts on the grid. A share goes to one of its two neighbours, with the odds that keep its mean.

    The rounded rows are still independent and within [0, 1], so Gaffke's bound holds for them exactly.
    """
    below = jnp.floor(jnp.sqrt(shares) * _INTERVALS)
    above = dither * (2 * below + 1) < shares * _INTERVALS**2 - below**2
    places = below.astype(jnp.int32) + above.astype(jnp.int32)
    return jnp.zeros_like(used, shape=len(_GRID)).at[places].add(used)


def _length(array: jax.Array) -> jax.Array:
    return safe_sqrt(jnp.sum(array**2))
