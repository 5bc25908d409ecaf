"""The error of a test that exists: threshold the least standardized group mean."""

import jax
import jax.numpy as jnp
from jax.scipy.special import ndtr
from jax.typing import ArrayLike

from jbop.limits._detection import Detection, check_gaussian, evaluate
from jbop.limits._domain import Numbers
from jbop.limits._families import Family
from jbop.limits._roots import at_optimum, root_between


def achievable_error(
    family: Family, epsilon: ArrayLike, group_sizes: Numbers, num_groups: ArrayLike | None = None
) -> jax.Array:
    """An error that a test does reach, for `Gaussian` benefits. The arguments are `tv_bound`'s.

    The test says "every group gains" when every group's mean is over `z` standard errors. With
    `δ_j = ε·√m_j/σ_j` its error is `min_z [Φ(−z) + 1 − Π_j Φ(δ_j − z)]`.

    >>> from jbop.limits import Gaussian
    >>> print(f"{achievable_error(Gaussian(1.0), 0.1, 600, num_groups=4):.3f}")
    0.393
    """
    check_gaussian(family, "achievable_error")
    return evaluate(_achievable, family, epsilon, group_sizes, num_groups)


def _achievable(detection: Detection) -> jax.Array:
    error = at_optimum(_error_at, _best_threshold, detection.delta, detection.copies)
    return jnp.where(error > 1, 1, error)


def _error_at(z: jax.Array, delta: jax.Array, copies: jax.Array) -> jax.Array:
    return ndtr(-z) - jnp.expm1(copies * _log_pass(delta - z).sum())


def _log_pass(x: jax.Array) -> jax.Array:
    """`log Φ(x)`, precise in the upper tail, where it is multiplied by up to a billion groups."""
    return jnp.log1p(-ndtr(-x))


def _best_threshold(delta: jax.Array, copies: jax.Array) -> jax.Array:
    def rising(z: jax.Array) -> jax.Array:
        log_pass = _log_pass(delta - z)
        log_all_pass = copies * log_pass.sum()
        log_slope_ratio = log_all_pass + jax.nn.logsumexp(delta * (z - delta / 2) - log_pass, b=copies)
        # Far past its minimum the error exceeds 1, and falls again.
        worse_than_chance = log_all_pass < 1.001 * _log_pass(-z)
        return jnp.where(worse_than_chance, 1, log_slope_ratio)

    return root_between(rising, jnp.asarray(-9, delta.dtype), delta.min() / 2).at
