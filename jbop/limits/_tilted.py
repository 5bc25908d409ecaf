"""Families whose mean is lowered by exponential tilting: `ρ = exp(K(2θ) − 2K(θ))`."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jbop._checks import is_traced, nan_unless, require
from jbop._errors import InputError
from jbop._records import record
from jbop.limits._domain import as_real, at_least, positive
from jbop.limits._families import HUGE_LOG_RHO, Family
from jbop.limits._roots import Scalar, positive_root

_MOST_OFFSET = 100  # in ranges of a sample


@record
class FromLogMGF(Family):
    """Benefits with the log moment generating function `K`, tilted by θ with `K′(θ) = K′(0) − ε`.

    Attributes:
        fn: `K`, a JAX function from a scalar θ to a scalar or `[groups]`. It must be NaN or infinite
            where the MGF does not exist. Gradients reach the values that it closes over.

    >>> from jbop.limits import error_bound
    >>> poisson = FromLogMGF(lambda theta: 2.0 * jnp.expm1(theta))
    >>> print(f"{error_bound(poisson, 0.1, 200, 4):.3f}")
    0.672
    """

    fn: Callable[[jax.Array], Any]

    def __post_init__(self) -> None:
        fn = self.fn
        if not callable(fn):
            raise InputError(f"must be a function, not {type(fn).__name__}", "fn")
        if not isinstance(fn, jax.tree_util.Partial):
            # A new identity, or a compiled bound would keep the old values of the globals that fn reads.
            vars(self)["fn"] = jax.tree_util.Partial(lambda theta: fn(theta))

    def _group_shape(self) -> tuple[int, ...]:
        shape = jax.eval_shape(lambda fn: jnp.asarray(fn(jnp.asarray(0.0))), self.fn).shape
        if len(shape) > 1:
            raise InputError(f"must return a scalar or one value a group, not shape {shape}", "fn")
        return shape

    def _valid(self) -> Any:
        return True

    def _log_rho(self, epsilon: jax.Array) -> jax.Array:
        def of_group(j: jax.Array) -> jax.Array:
            return _log_rho_of_log_mgf(lambda theta: jnp.ravel(self.fn(theta))[j], epsilon)

        return jax.vmap(of_group)(jnp.arange(max(self._group_shape(), default=1)))


@record
class Empirical(Family):
    """Benefits drawn from an observed sample, tilted as in `FromLogMGF`.

    Attributes:
        benefits: `[rows]`, or `[groups, rows]`. ε must be below their mean minus their minimum.
            If they lie far from 0, they are stored less that minimum.
        weights: Optional, of the same shape. Zeros pad groups of unequal length.

    >>> from jbop.limits import error_bound
    >>> print(f"{error_bound(Empirical([-1, 0, 1], weights=[1, 8, 1]), 0.02, 284, 4):.3f}")
    0.781
    """

    benefits: Any
    weights: Any = None

    def __post_init__(self) -> None:
        benefits = as_real(self.benefits, "benefits")
        shape = jnp.shape(benefits)
        if not shape or shape[-1] < 2:
            raise InputError(f"needs at least two rows, but has shape {shape}", "benefits")
        weights = None if self.weights is None else as_real(self.weights, "weights")
        if weights is not None and jnp.shape(weights) != shape:
            raise InputError(f"has shape {jnp.shape(weights)}, but benefits has {shape}", "weights")
        vars(self).update(
            benefits=benefits, weights=None if weights is None else weights.astype(benefits.dtype)
        )
        self._valid()
        if not is_traced((benefits, weights)):
            # No bound depends on the offset, and a large one would swallow the spread in float32.
            excess, shares = _above_least(*self._sample())
            if (abs((shares * benefits).sum(-1)) > _MOST_OFFSET * excess.max(-1)).any():
                vars(self)["benefits"] = excess

    def _group_shape(self) -> tuple[int, ...]:
        return as_real(self.benefits, "benefits", max_rank=2).shape[:-1]

    def _sample(self) -> tuple[Any, Any]:
        benefits = as_real(self.benefits, "benefits")
        weights = np.ones(benefits.shape, benefits.dtype) if self.weights is None else self.weights
        return benefits, as_real(weights, "weights")

    def _valid(self) -> Any:
        benefits, weights = self._sample()
        return (
            require(abs(benefits) < np.inf, "benefits", "must be finite", found=benefits)
            & at_least(0, weights, "weights")
            & positive(weights.sum(-1), "the sum of the weights")
        )

    def _allows(self, epsilon: Any) -> Any:
        excess, shares = _above_least(*self._sample())
        room = (shares * excess).sum(-1)
        cause = "must be below the mean benefit minus the least one"
        return require(epsilon < room, "epsilon", cause, found=epsilon)

    def _log_rho(self, epsilon: jax.Array) -> jax.Array:
        excess, shares = map(jnp.atleast_2d, _above_least(*self._sample()))
        return jax.vmap(_log_rho_of_sample, (0, 0, None))(excess, shares, epsilon)


def _above_least(benefits: Any, weights: Any) -> tuple[Any, Any]:
    """Each row's distance above the least benefit, and its probability."""
    xp: Any = jnp if is_traced(benefits) or is_traced(weights) else np
    least = xp.where(weights > 0, benefits, np.inf).min(-1, keepdims=True)
    return xp.where(weights > 0, benefits - least, 0), weights / weights.sum(-1, keepdims=True)


def _log_rho_at_tilt(fall: Scalar, log_rho: Scalar, epsilon: jax.Array) -> jax.Array:
    """`log_rho(θ)` at the θ < 0 whose `fall` of the mean is ε, or NaN if there is none."""
    target = jnp.where(epsilon == 0, 1e-20, epsilon)
    root = positive_root(lambda t: fall(-t) - target, 1e-30, 1e30, epsilon.dtype)
    return nan_unless(root.found, jnp.where(epsilon == 0, 0, log_rho(-root.at)))


def _log_rho_of_sample(excess: jax.Array, shares: jax.Array, epsilon: jax.Array) -> jax.Array:
    centred = excess - jnp.sum(shares * excess)

    def ratio_minus_one(theta: jax.Array) -> jax.Array:
        """The likelihood ratio of the tilted sample, less 1, without cancellation at any θ."""
        tilt, tilt_minus_one = jnp.exp(theta * excess), jnp.expm1(theta * excess)
        mean = jnp.sum(shares * tilt)
        return jnp.where(mean > 0.5, tilt_minus_one - jnp.sum(shares * tilt_minus_one), tilt - mean) / mean

    return _log_rho_at_tilt(
        lambda theta: -jnp.sum(shares * centred * ratio_minus_one(theta)),
        lambda theta: jnp.log1p(jnp.sum(shares * ratio_minus_one(theta) ** 2)),
        epsilon,
    )


def _clenshaw_curtis(intervals: int) -> tuple[np.ndarray, np.ndarray]:
    """Nodes and weights on [0, 1]. They include the ends, and every second node is the coarser rule's."""
    angles = np.linspace(0, np.pi, intervals + 1)
    orders = np.arange(intervals + 1)
    integrals = np.array([0 if order % 2 else 1 / (1 - order**2) for order in orders])
    return (1 - np.cos(angles)) / 2, np.linalg.solve(np.cos(np.outer(orders, angles)), integrals)


_NODES, _WEIGHTS = _clenshaw_curtis(16)
_COARSE_WEIGHTS = _clenshaw_curtis(8)[1]


def _log_rho_of_log_mgf(log_mgf: Scalar, epsilon: jax.Array) -> jax.Array:
    """Differences of `K` and `K′` cancel at small θ, so integrate `K″` wherever that is accurate."""
    nodes, weights, coarse = (jnp.asarray(x, epsilon.dtype) for x in (_NODES, _WEIGHTS, _COARSE_WEIGHTS))
    slope = jax.grad(log_mgf)
    zero = jnp.zeros_like(epsilon)

    def curvature(start: jax.Array, length: jax.Array) -> tuple[jax.Array, jax.Array]:
        """The terms of the mean of `K″` over an interval, and whether the quadrature resolves it."""
        values = jax.vmap(jax.grad(slope))(start + length * nodes)
        terms = weights * values
        gap = jnp.abs(terms.sum() - jnp.sum(coarse * values[::2]))
        return terms, gap < jnp.finfo(epsilon.dtype).eps ** 0.5 * terms.sum()

    def fall(theta: jax.Array) -> jax.Array:
        terms, resolved = curvature(zero, theta)
        value = jnp.where(resolved, -theta * terms.sum(), slope(zero) - slope(theta))
        # A formula's derivative often lives on past the pole at which the formula itself ends.
        return jnp.where(jnp.isfinite(log_mgf(theta)), value, jnp.nan)

    def log_rho(theta: jax.Array) -> jax.Array:
        exists = jnp.isfinite(log_mgf(2 * theta))
        theta = jnp.where(exists, theta, 0)
        (near, far), resolved = jax.vmap(curvature, (0, None))(jnp.stack([zero, theta]), theta)
        integral = theta**2 * jnp.sum(nodes * near + (1 - nodes) * far)
        value = jnp.where(resolved.all(), integral, log_mgf(2 * theta) - 2 * log_mgf(theta) + log_mgf(zero))
        return jnp.where(exists, value, HUGE_LOG_RHO)

    # An MGF passed in place of its logarithm is 1 at 0.
    is_log_mgf = (jnp.abs(log_mgf(zero)) < 1e-3) & (jax.grad(slope)(zero) > 0)
    return nan_unless(is_log_mgf, _log_rho_at_tilt(fall, log_rho, epsilon))
