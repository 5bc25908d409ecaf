"""Gradient-safe arithmetic shared by the pure functions."""

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

# GPUs and TPUs round the inputs of a matrix product unless asked not to.
HIGHEST = jax.lax.Precision.HIGHEST


def as_float(x: ArrayLike) -> jax.Array:
    """`x` as a float array of at least single precision."""
    x = jnp.asarray(x)
    if jnp.issubdtype(x.dtype, jnp.floating):
        return x if x.dtype.itemsize >= 4 else x.astype(jnp.float32)
    return x.astype(float)


def safe_divide(numerator: ArrayLike, denominator: ArrayLike, otherwise: float = 0.0) -> jax.Array:
    """The quotient, or `otherwise` with a zero gradient where the denominator is 0."""
    defined = jnp.not_equal(denominator, 0)
    return jnp.where(defined, numerator / jnp.where(defined, denominator, 1), otherwise)


def safe_sqrt(x: ArrayLike) -> jax.Array:
    """The square root, or 0 with a zero gradient where `x <= 0`. NaN stays NaN."""
    flat = jnp.less_equal(x, 0)
    return jnp.where(flat, 0, jnp.sqrt(jnp.where(flat, 1, x)))
