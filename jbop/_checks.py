"""What the pure functions' checks share: they raise on concrete values, and turn traced ones into NaN."""

import math
from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from jbop._errors import InputError
from jbop._scalars import check_number

Tree = TypeVar("Tree")


def is_traced(x: Any) -> bool:
    """Whether `x` is a tracer, or a list with one in it."""
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(x))


def refuse_tracers(arguments: Any, host_function: str, pure_function: str) -> None:
    """For the functions that need concrete values. Only whole arguments are looked at, so long lists cost nothing."""
    if any(isinstance(argument, jax.core.Tracer) for argument in arguments):
        raise InputError(f"{host_function} cannot run under jit, vmap or grad; use {pure_function} there")


def as_checkable(x: Any, argument: str) -> Any:
    """`x` as a NumPy array, unless it is traced: conditions on it then stay concrete, also under `jit`."""
    if is_traced(x):
        return jnp.asarray(x)
    try:
        array = np.asarray(x)
    except ValueError as error:
        raise InputError("must be an array of numbers, with rows of one length", argument) from error
    if array.dtype.kind in "OSUMmc":
        raise InputError(f"must be real numbers, not {array.dtype if array.ndim else repr(x)}", argument)
    return array


def require(holds: Any, argument: str, cause: str, *, found: Any = None, by_row: bool = False) -> Any:
    """Whether `holds` is true throughout, for `nan_unless`. Where it is known to be false, raise instead.

    The message ends with the first bad one of the values `found`, if they are given.
    """
    # Under `grad` alone the condition is concrete while the value is not.
    if is_traced((holds, found)):
        return jnp.all(holds)
    if np.all(holds):
        return np.True_
    fails = np.logical_not(holds)
    if found is not None:
        cause += f", not {np.broadcast_to(found, fails.shape)[fails][0]:g}"
    raise InputError(cause, argument, int(np.argwhere(fails)[0, 0]) if by_row else None)


def check_count(count: Any, argument: str) -> None:
    if not isinstance(count, int | np.integer) or count < 1:
        hint = "; under jit, make it static" if is_traced(count) else ""
        raise InputError(f"must be a whole number of at least 1, not {count!r}{hint}", argument)


def checked_number(
    value: Any, argument: str, wanted: str, is_valid: Callable[[float], bool] = math.isfinite
) -> Any:
    """`check_number`, unless the value is traced."""
    return value if is_traced(value) else check_number(value, argument, wanted, is_valid)


def nan_unless(valid: Any, tree: Tree) -> Tree:
    """`tree` with every float NaN, gradients included, and every flag false, unless `valid`."""

    def spoil(leaf: jax.Array) -> jax.Array:
        leaf = jnp.asarray(leaf)
        if jnp.issubdtype(leaf.dtype, jnp.floating):
            return leaf * jnp.where(valid, 1, jnp.nan).astype(leaf.dtype)
        return leaf & valid if leaf.dtype == bool else leaf

    return jax.tree.map(spoil, tree)
