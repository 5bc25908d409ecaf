"""Bounds through the χ² divergence, for every family."""

import math

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from jbop.limits._detection import Detection, evaluate
from jbop.limits._domain import Numbers
from jbop.limits._families import HUGE_LOG_RHO, Family


def tv_bound(
    family: Family, epsilon: ArrayLike, group_sizes: Numbers, num_groups: ArrayLike | None = None
) -> jax.Array:
    """An upper bound on the total variation between "no group differs" and "one group loses ε".

    With the family's `ρ`, `χ² = 1 / Σ_j 1/(ρ_j^m_j − 1)`. The bound is `√χ²/2` up to `χ² = 1` and
    `χ²/(1 + χ²)` from there.

    Args:
        family: The distribution of one row's benefit.
        epsilon: The difference in mean benefit to detect, a scalar.
        group_sizes: `[groups]` real-valued numbers of rows, or one scalar for equal groups.
        num_groups: The number of equal groups, 1 if omitted.

    Returns:
        A scalar in [0, 1], or NaN if a traced argument lies outside its domain.

    Raises:
        InputError: If a concrete argument lies outside its domain.

    >>> from jbop.limits import Gaussian
    >>> print(f"{tv_bound(Gaussian(0.5), 0.05, [40, 300, 2000]):.4f}")
    0.3462
    """
    return evaluate(_total_variation, family, epsilon, group_sizes, num_groups)


def error_bound(
    family: Family, epsilon: ArrayLike, group_sizes: Numbers, num_groups: ArrayLike | None = None
) -> jax.Array:
    """A lower bound on the type I plus type II error of any test: `1 − tv_bound`, with its arguments.

    >>> from jbop.limits import Ternary
    >>> print(f"{error_bound(Ternary(0.2), 0.02, 284, num_groups=4):.4f}")
    0.7815
    """
    return evaluate(least_error, family, epsilon, group_sizes, num_groups)


def least_error(detection: Detection) -> jax.Array:
    return _variation_and_error(detection)[1]


def _total_variation(detection: Detection) -> jax.Array:
    return _variation_and_error(detection)[0]


def _variation_and_error(detection: Detection) -> tuple[jax.Array, jax.Array]:
    """Whichever of the two is small is computed directly, to keep its relative precision."""
    exponent = detection.sizes * jnp.minimum(detection.family._log_rho(detection.epsilon), HUGE_LOG_RHO)
    most = 0.9 * math.log(jnp.finfo(exponent.dtype).max)
    blind, certain = exponent < 1e-26, exponent > most
    exponent = jnp.where(blind, 1, jnp.where(certain, most, exponent))
    if len(exponent) == 1:
        chi_square = jnp.expm1(exponent[0]) / detection.copies
    else:  # In logs: the gradient of a plain sum of reciprocals overflows.
        chi_square = jnp.exp(-jax.nn.logsumexp(-exponent - jnp.log(-jnp.expm1(-exponent))))
    weak = blind.any() | (chi_square <= 1)
    # The unit cancels. Without it, the derivatives of a large number's reciprocal would underflow.
    unit = jax.lax.stop_gradient(1 / (1 + chi_square))
    small = jnp.where(weak, jnp.sqrt(chi_square) / 2, unit / (unit * (1 + chi_square)))
    small = jnp.where(blind.any() | certain.all(), 0, small)
    return jnp.where(weak, small, 1 - small), jnp.where(weak, 1 - small, small)
