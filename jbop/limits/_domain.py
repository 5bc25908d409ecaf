"""Domain checks that raise on concrete arguments and turn traced ones into NaN."""

from collections.abc import Sequence
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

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


def require(holds: Any, value: Any, argument: str, rule: str) -> Any:
    """Raise where a concrete condition fails. Otherwise return it, for `nan_unless`."""
    # Under `grad` alone the condition is concrete while the value is not.
    if not is_traced((holds, value)) and not np.all(holds):
        first_bad = np.broadcast_to(value, np.shape(holds))[np.logical_not(holds)][0]
        raise InputError(f"must be {rule}, not {first_bad:g}", argument)
    return holds


def positive(x: Any, argument: str) -> Any:
    return require((x > 0) & (x < np.inf), x, argument, "positive and finite")


def at_least(least: float, x: Any, argument: str) -> Any:
    return require((x >= least) & (x < np.inf), x, argument, f"finite and at least {least:g}")


def all_hold(*conditions: Any) -> Any:
    result: Any = True
    for condition in conditions:
        result = result & (jnp.all(condition) if is_traced(condition) else bool(np.all(condition)))
    return result


def same_float(tree: Tree) -> Tree:
    """Every leaf as an array of the leaves' common float type."""
    dtype = jnp.result_type(float, *jax.tree.leaves(tree))
    return jax.tree.map(lambda x: jnp.asarray(x, dtype), tree)


def refuse_nan(result: jax.Array, argument: str, cause: str) -> jax.Array:
    """For the faults that only the computation itself can find."""
    if not is_traced(result) and np.isnan(result):
        raise InputError(cause, argument)
    return result
