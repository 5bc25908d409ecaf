"""The bounds of arXiv 2502.02786 as published, for `d` equal groups of `m` rows.

The bounds on the error are returned unclipped: they go negative, down to −∞, where they say nothing.
ε is a positive magnitude throughout. Arguments broadcast against each other. Outside their domain,
concrete ones raise `InputError` and traced ones give NaN.
"""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from jbop._checks import nan_unless, require
from jbop.limits._domain import as_floats, as_real, float_type

__all__ = [
    "categorical",
    "gaussian",
    "laplace",
    "max_attributes_categorical",
    "max_attributes_gaussian",
    "max_attributes_laplace",
]


def categorical(epsilon: ArrayLike, m: ArrayLike, d: ArrayLike) -> jax.Array:
    """Theorem 4, for benefits in {−1, 0, 1} and `ε ≤ ½`: `1 − (1 + 4ε²)^(m/2) / (2√d)`.

    Its construction lowers the mean by 2ε, so it is valid but 4 times too weak in `m`. It also ignores
    how often the models disagree. `error_bound` with `Ternary` has neither fault.

    >>> print(f"{categorical(0.03, 284, 4):.4f}")
    0.5836
    """
    return _apply(lambda e, m, d: _error(m * _categorical_rate(e), d), 0.5, epsilon=epsilon, m=m, d=d)


def gaussian(epsilon: ArrayLike, sigma: ArrayLike, m: ArrayLike, d: ArrayLike) -> jax.Array:
    """Theorem 5, for Gaussian benefits: `1 − exp(m·ε²/(2σ²)) / (2√d)`.

    >>> print(f"{gaussian(0.2, 3.5, 284, 4):.4f}")
    0.6025
    """
    return _apply(lambda e, s, m, d: _error(m * (e / s) ** 2, d), epsilon=epsilon, sigma=sigma, m=m, d=d)


def laplace(epsilon: ArrayLike, sigma: ArrayLike, m: ArrayLike) -> jax.Array:
    """Theorem 6, for Laplace benefits with standard deviation σ: `1 − (exp(√2·m·ε/σ) − 1)/2`.

    >>> print(f"{laplace(0.001, 1.0, 284):.4f}")
    0.7529
    """
    return _apply(
        lambda e, s, m: 1 - jnp.expm1(math.sqrt(2) * m * e / s) / 2, epsilon=epsilon, sigma=sigma, m=m
    )


def max_attributes_categorical(epsilon: ArrayLike, n: ArrayLike) -> jax.Array:
    """The `k` at which `categorical` is ½ for `n` rows in `2^k` groups: `W(n·ln(1 + 4ε²)) / ln 2`.

    >>> print(f"{max_attributes_categorical(0.01, 8e9):.2f}")
    17.97
    """
    return _apply(lambda e, n: _attributes(n * _categorical_rate(e)), 0.5, epsilon=epsilon, n=n)


def max_attributes_gaussian(epsilon: ArrayLike, sigma: ArrayLike, n: ArrayLike) -> jax.Array:
    """The `k` at which `gaussian` is ½ for `n` rows in `2^k` groups: `W(n·ε²/σ²) / ln 2`.

    >>> print(f"{max_attributes_gaussian(0.01, 0.1, 8e9):.3f}")  # Corollary 5
    22.303
    """
    return _apply(lambda e, s, n: _attributes(n * (e / s) ** 2), epsilon=epsilon, sigma=sigma, n=n)


def max_attributes_laplace(epsilon: ArrayLike, sigma: ArrayLike, n: ArrayLike) -> jax.Array:
    """The `k` at which `laplace` is ½ for `n` rows in `2^k` groups: `½ − log2(σ·ln 2 / (ε·n))`.

    >>> print(f"{max_attributes_laplace(0.01, 0.1, 8e9):.2f}")
    30.60
    """
    return _apply(lambda e, s, n: 0.5 + jnp.log2(e / s * n / math.log(2)), epsilon=epsilon, sigma=sigma, n=n)


def _apply(formula: Callable[..., jax.Array], max_epsilon: float = math.inf, **arguments: Any) -> jax.Array:
    """`formula` of the checked and broadcast arguments."""
    values = {name: as_real(value, name) for name, value in arguments.items()}
    valid: Any = True  # For each entry, so that a traced value outside the domain spoils only its own.
    for name, value in values.items():
        holds, rule = _domain(name, value, max_epsilon)
        require(holds, name, f"must be {rule}", found=value)
        valid = valid & holds
    floats = as_floats(list(values.values()), float_type(arguments))
    return nan_unless(valid, formula(*jnp.broadcast_arrays(*floats)))


def _domain(name: str, value: Any, max_epsilon: float) -> tuple[Any, str]:
    if name == "sigma":
        return (value > 0) & (value < math.inf), "positive and finite"
    if name == "epsilon" and max_epsilon < math.inf:
        return (value >= 0) & (value <= max_epsilon), f"at most {max_epsilon:g} and at least 0"
    least = 1 if name == "d" else 0
    return (value >= least) & (value < math.inf), f"finite and at least {least}"


def _categorical_rate(epsilon: jax.Array) -> jax.Array:
    return jnp.log1p(4 * epsilon**2)


def _error(exponent: jax.Array, d: jax.Array) -> jax.Array:
    return -jnp.expm1((exponent - jnp.log(4 * d)) / 2)


@jax.jit
def _attributes(x: jax.Array) -> jax.Array:
    return _lambert_w(x) / math.log(2)


@jax.custom_jvp
def _lambert_w(x: jax.Array) -> jax.Array:
    """Newton's steps on `w + ln w = ln x` converge in five."""
    tiny = x < 1e-16  # Here W(x) = x.
    safe = jnp.where(tiny, 1, x)
    w = jnp.log1p(safe)
    for _ in range(5):
        w *= (1 + jnp.log(safe / w)) / (1 + w)
    return jnp.where(tiny, x, w)


# The steps' own second derivative cancels to noise at small x.
_lambert_w.defjvps(lambda tangent, _, x: tangent / (x + jnp.exp(_lambert_w(x))))
