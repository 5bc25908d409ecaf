"""λ at work: a differentiable estimate of the local bounds, and where new rows lower them most."""

from functools import partial

import jax
import jax.numpy as jnp
from jax.scipy.linalg import solve_triangular
from jax.typing import ArrayLike

from jbop._checks import as_checkable, nan_unless, require_shape
from jbop._errors import InputError
from jbop._numerics import HIGHEST, namespace, safe_sqrt
from jbop._records import record
from jbop.fair._checks import require, require_positive
from jbop.fair.bounds.generalization import GeneralizationBounds

_PORTIONS = 1024


@record
class Allocation:
    """A split of new rows among the groups.

    Attributes:
        rows: `[groups]` integers that sum to the budget; all −1 for bad traced input.
        before: The estimated bound on malfare, `M(R̂ + local bounds)`, at today's sizes.
        after: The same estimate once the rows are added.
    """

    rows: jax.Array
    before: jax.Array
    after: jax.Array


def approximate_bounds(bounds: GeneralizationBounds, group_sizes: ArrayLike) -> jax.Array:
    """Estimate the `[groups]` local bounds at other group sizes. It is differentiable, and is no bound.

    Near the fitted model the localized class is an ellipsoid, so

        sup c·θ ≈ c·θ̂ + sqrt(2Δ_i·cᵀH⁻¹c),    Δ_i = 2λ_i(η_i + ε_i),    H = Σ_j λ_j ∇²R_j + Gᵀ∇²M G,

    capped at the supremum over the whole ball, with `c`, η and ε scaled by `sqrt(m_i / size_i)`. It is good
    for small `p`, and poor for `p = inf`, where λ can jump.

    Args:
        bounds: From `generalization_bounds` or `bounds_from_signs`.
        group_sizes: `[groups]`, positive; they need not be whole.

    >>> from jbop.fair import localization_experiment, utilitarian
    >>> (trial,) = localization_experiment(jax.random.key(0), utilitarian(), [4000])
    >>> estimates = approximate_bounds(trial.bounds, 4 * trial.bounds.count)
    >>> print(estimates < 0.55 * trial.bounds.local_bound)
    [ True  True  True]
    """
    sizes = as_checkable(group_sizes, "group_sizes")
    require_shape(sizes, bounds.count.shape, "group_sizes")
    is_absent = as_checkable(bounds.count, "count") == 0
    valid = require_positive(namespace(sizes, is_absent).where(is_absent, 1, sizes), "group_sizes")
    return _approximate(bounds, sizes, valid)


def allocate_samples(bounds: GeneralizationBounds, budget: ArrayLike) -> Allocation:
    """Split `budget` new rows among the groups so as to lower the bound on malfare, `M(R̂ + local bounds)`.

    The bounds are those of `approximate_bounds`, and the training risks are taken to stay as they are. The
    rows are handed out in 1,024 portions, each to the group where it helps most. A group that has no rows
    gets none, since nothing is known of it.

    Args:
        bounds: From `generalization_bounds` or `bounds_from_signs`.
        budget: A whole number of rows, below 2³¹.

    >>> from jbop.fair import egalitarian, localization_experiment
    >>> (trial,) = localization_experiment(jax.random.key(0), egalitarian(), [4000])
    >>> print(trial.bounds.count, allocate_samples(trial.bounds, 300).rows)
    [2800 1000  200] [  0   0 300]
    """
    budget = as_checkable(budget, "budget")
    require_shape(budget, (), "budget")
    if budget.dtype.kind not in "iu":
        raise InputError(f"must be an integer, not {budget.dtype}", "budget")
    valid = require((budget >= 0) & (budget <= 2**31 - 1), "budget", "must be from 0 to 2³¹ − 1")
    return _allocate(bounds, budget.astype("int32"), valid)


@jax.jit
def _approximate(bounds: GeneralizationBounds, sizes: jax.Array, valid: jax.Array) -> jax.Array:
    estimates = nan_unless(valid, _estimator(bounds)(sizes))
    return jnp.where(bounds.count > 0, estimates, jnp.nan)


@jax.jit
def _allocate(bounds: GeneralizationBounds, budget: jax.Array, valid: jax.Array) -> Allocation:
    estimate, geometry, present = _estimator(bounds), bounds._geometry, bounds.count > 0
    today = bounds.count.astype(geometry.lipschitz.dtype)

    def ceilings(rows: jax.Array) -> jax.Array:
        return jnp.where(present, geometry.fitted.risks + estimate(today + rows.astype(today.dtype)), 0)

    def hand_out(rows: jax.Array, portion: jax.Array) -> tuple[jax.Array, None]:
        # Each bound depends on its own group's size alone, so one slope serves all groups. Taken halfway
        # through the portion, it still ranks them where a portion is large against a group.
        halfway = rows.astype(today.dtype) + portion.astype(today.dtype) / 2
        values, slopes = jax.jvp(ceilings, (halfway,), (jnp.ones_like(today),))
        priority = jax.grad(geometry.malfare._value)(
            jnp.where(geometry.malfare._is_smooth(), values, ceilings(rows))
        )
        return rows.at[jnp.argmin(jnp.where(present, priority * slopes, jnp.inf))].add(portion), None

    portions = budget // _PORTIONS + jnp.where(
        jnp.arange(_PORTIONS, dtype=budget.dtype) < budget % _PORTIONS, 1, 0
    )
    none = jnp.zeros(len(today), budget.dtype)
    rows, _ = jax.lax.scan(hand_out, none, portions)
    before, after = jax.vmap(lambda rows: geometry.malfare._value(ceilings(rows)))(jnp.stack([none, rows]))
    valid &= jnp.isfinite(before)
    return nan_unless(valid, Allocation(jnp.where(valid, rows, -1), before, after))


def _estimator(bounds: GeneralizationBounds) -> partial[jax.Array]:
    geometry = bounds._geometry
    fitted, gradient = geometry.fitted, jnp.where(bounds.count > 0, bounds.fit.gradient, 0)
    bend = jnp.where(geometry.malfare._is_smooth(), jax.hessian(geometry.malfare._value)(fitted.risks), 0)
    hessian = jnp.sum(gradient[:, None, None] * fitted.hessians, axis=0)
    hessian += jnp.einsum("ja,jk,kb->ab", fitted.jacobian, bend, fitted.jacobian, precision=HIGHEST)

    # Collinear features make H singular. Along a flat direction the ball's own supremum takes over.
    precision, width = jnp.finfo(hessian.dtype), len(hessian)
    ridge = 100 * precision.eps * jnp.trace(hessian) + precision.tiny**0.5
    factor = jnp.linalg.cholesky(hessian + ridge * jnp.eye(width, dtype=hessian.dtype))
    whitened = solve_triangular(factor, geometry.directions.reshape(-1, width).T, lower=True)
    spreads = jnp.sum(whitened**2, axis=0).reshape(geometry.global_suprema.shape)
    centres = jnp.matmul(geometry.directions, fitted.params, precision=HIGHEST)
    return partial(_estimate, bounds, gradient, centres, spreads)


def _estimate(
    bounds: GeneralizationBounds,
    gradient: jax.Array,
    centres: jax.Array,
    spreads: jax.Array,
    sizes: jax.Array,
) -> jax.Array:
    geometry, present = bounds._geometry, bounds.count > 0
    growth = jnp.where(present, sizes, 1).astype(centres.dtype) / jnp.maximum(bounds.count, 1).astype(
        centres.dtype
    )
    shrink = jax.lax.rsqrt(growth)
    eta = jnp.where(present, bounds.global_bound, 0)
    room = 2 * gradient * (eta + geometry.confidence.epsilon) * shrink + geometry.tolerance
    suprema = jnp.minimum(centres + safe_sqrt(2 * room[:, None] * spreads), geometry.global_suprema)
    return shrink * geometry.confidence.bound(jnp.maximum(geometry.lipschitz * suprema.mean(axis=1), 0))
