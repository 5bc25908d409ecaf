"""Domain checks that raise on concrete arguments and turn traced ones into NaN."""

from collections.abc import Sequence
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from jbop import _checks
from jbop._checks import as_checkable, is_traced
from jbop._errors import InputError
from jbop._numerics import as_float

Numbers = ArrayLike | Sequence[ArrayLike]
Tree = TypeVar("Tree")


def as_real(x: Any, argument: str, max_rank: int | None = None) -> Any:
    """`x` as floats. What is concrete stays on the host, so it can be checked even inside `jit`."""
    if isinstance(x, int | float):
        return float(x)
    x = as_checkable(x, argument)
    if x.dtype != np.float32:
        x = as_float(x) if is_traced(x) else x.astype(float)
    if max_rank is not None and x.ndim > max_rank:
        expected = "a scalar" if max_rank == 0 else f"of rank {max_rank} at most"
        raise InputError(f"must be {expected}, but has shape {x.shape}; use jax.vmap for a batch", argument)
    return x


def positive(x: Any, argument: str) -> Any:
    return _checks.require((x > 0) & (x < np.inf), argument, "must be positive and finite", found=x)


def at_least(least: float, x: Any, argument: str) -> Any:
    return _checks.require(
        (x >= least) & (x < np.inf), argument, f"must be finite and at least {least:g}", found=x
    )


def float_type(*arguments: Any) -> np.dtype:
    """The widest float type among the arguments as they were given. Whole numbers have no say."""
    widths = [
        x.dtype.itemsize
        for x in jax.tree.leaves(arguments)
        if isinstance(x, np.ndarray | np.generic | jax.Array)
        and jnp.issubdtype(x.dtype, jnp.floating)
        and not getattr(x, "weak_type", False)
    ]
    return np.dtype(np.float32) if widths and max(widths) <= 4 else jnp.result_type(float)


def as_floats(tree: Tree, dtype: np.dtype) -> Tree:
    return jax.tree.map(lambda x: jnp.asarray(x, dtype), tree)


def refuse_nan(result: jax.Array, argument: str, cause: str) -> jax.Array:
    """For the faults that only the computation itself can find."""
    if not is_traced(result) and np.isnan(result):
        raise InputError(cause, argument)
    return result
