"""Gradient-safe arithmetic shared by the pure functions."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeAlias, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

# GPUs and TPUs round the inputs of a matrix product unless asked not to.
HIGHEST = jax.lax.Precision.HIGHEST

# A JAX or a NumPy array, for formulas that serve both traced code and the host's float64.
AnyArray: TypeAlias = Any
_NUMPY = (np.ndarray, np.generic)

Tree = TypeVar("Tree")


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


@contextmanager
def numpy_rules() -> Iterator[None]:
    """The formulas that also serve the host rely on NumPy's broadcasting and promotion, which users may forbid."""
    with jax.numpy_rank_promotion("allow"), jax.numpy_dtype_promotion("standard"):
        yield


def stop_gradient(x: AnyArray) -> AnyArray:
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


def without_rounding_past(ends: Any, values: AnyArray, eps: float) -> AnyArray:
    """Values that rounding to the precision `eps` can have moved past one of the two `ends` are put back on it."""
    xp = namespace(values)
    low, high = (xp.asarray(end, values.dtype) for end in ends)
    is_near = (values >= low - abs(low) * eps / 2) & (values <= high + abs(high) * eps / 2)
    return xp.where(is_near & (values < low), low, xp.where(is_near & (values > high), high, values))


def select(flag: AnyArray, if_true: Callable[[], Tree], if_false: Callable[[], Tree]) -> Tree:
    """One of two pytrees. Only where the scalar `flag` is a JAX array are both computed."""
    if isinstance(flag, jax.Array):
        return jax.tree.map(partial(jnp.where, flag), if_true(), if_false())
    return if_true() if flag else if_false()


def lesser(a: AnyArray, b: AnyArray) -> AnyArray:
    """`minimum`, which leaves two plain numbers a plain number."""
    return min(a, b) if isinstance(a, float) and isinstance(b, float) else namespace(a, b).minimum(a, b)


def greater(a: AnyArray, b: AnyArray) -> AnyArray:
    """`maximum`, which leaves two plain numbers a plain number."""
    return -lesser(-a, -b)
