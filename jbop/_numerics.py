"""Gradient-safe arithmetic shared by the pure functions."""

from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

# GPUs and TPUs round the inputs of a matrix product unless asked not to.
HIGHEST = jax.lax.Precision.HIGHEST

# A JAX or a NumPy array, for formulas that serve both traced code and the host's float64.
AnyArray: TypeAlias = Any
_NUMPY = (np.ndarray, np.generic)


def namespace(*arrays: AnyArray) -> Any:
    """`numpy` if there is a NumPy array and no JAX array among `arrays`, else `jax.numpy`."""
    found: Any = jnp
    for array in arrays:
        # NumPy's test comes first, since JAX's is slow.
        if isinstance(array, _NUMPY):
            found = np
        elif isinstance(array, jax.Array):
            return jnp
    return found


def held_fixed(x: AnyArray) -> AnyArray:
    """`x` without a gradient; a NumPy array stays one."""
    return x if namespace(x) is np else jax.lax.stop_gradient(x)


def as_float(x: ArrayLike) -> jax.Array:
    """`x` as a float array of at least single precision."""
    x = jnp.asarray(x)
    if jnp.issubdtype(x.dtype, jnp.floating):
        return x if x.dtype.itemsize >= 4 else x.astype(jnp.float32)
    return x.astype(jnp.result_type(float))


def safe_divide(numerator: ArrayLike, denominator: ArrayLike, otherwise: float = 0.0) -> AnyArray:
    """The quotient, or `otherwise` with a zero gradient where the denominator is 0."""
    xp = namespace(numerator, denominator)
    defined = xp.not_equal(denominator, 0)
    return xp.where(defined, numerator / xp.where(defined, denominator, 1), otherwise)


def safe_sqrt(x: ArrayLike) -> AnyArray:
    """The square root, or 0 with a zero gradient where `x <= 0`. NaN stays NaN."""
    xp = namespace(x)
    flat = xp.less_equal(x, 0)
    return xp.where(flat, 0, xp.sqrt(xp.where(flat, 1, x)))
