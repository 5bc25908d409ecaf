"""What the pure functions' checks share: they raise on concrete values, and turn traced ones into NaN."""

import math
from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from jbop._errors import InputError
from jbop._numerics import as_float, namespace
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


def as_losses(losses: Any) -> jax.Array:
    """The losses as floats. Those on a device stay there."""
    return as_float(losses if isinstance(losses, jax.Array) else as_checkable(losses, "losses"))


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


def require_shape(array: Any, shape: tuple[int | str, ...], argument: str) -> None:
    """A name in `shape` stands for any length but 0."""
    found = np.shape(array)
    if len(found) != len(shape) or not all(
        length > 0 if isinstance(due, str) else length == due
        for length, due in zip(found, shape, strict=True)
    ):
        raise InputError(f"must have shape [{', '.join(map(str, shape))}], not {list(found)}", argument)


def checked_groups(group_ids: Any, num_groups: int, mask: Any, num_rows: int) -> tuple[Any, Any, Any]:
    """The ids, with `num_groups` for padding; which rows are padding; and whether all is valid."""
    check_count(num_groups, "num_groups")
    group_ids = as_checkable(group_ids, "group_ids")
    require_shape(group_ids, (num_rows,), "group_ids")
    if group_ids.dtype.kind not in "iub":
        raise InputError(f"must be integers, not {group_ids.dtype}", "group_ids")
    group_ids = group_ids.astype(np.int32) if group_ids.dtype.itemsize < 4 else group_ids
    unused = ~checked_mask(mask, (num_rows,))
    if group_ids.dtype.kind == "i":
        unused = unused | (group_ids == -1)
    in_range = (group_ids >= 0) & (group_ids < int(num_groups))
    cause = f"must lie in [0, {num_groups}), or be −1 for padding"
    valid = require(in_range | unused, "group_ids", cause, by_row=True)
    xp = namespace(group_ids, unused)
    return xp.where(unused, int(num_groups), group_ids.astype(np.int32)), unused, valid


def checked_mask(mask: Any, shape: tuple[int, ...]) -> Any:
    mask = np.ones(shape, bool) if mask is None else as_checkable(mask, "mask")
    require_shape(mask, shape, "mask")
    if mask.dtype != bool:
        raise InputError(f"must be booleans, not {mask.dtype}", "mask")
    return mask


def nan_unless(valid: Any, tree: Tree) -> Tree:
    """`tree` with every float NaN, gradients included, and every flag false, unless `valid`."""

    def spoil(leaf: jax.Array) -> jax.Array:
        leaf = jnp.asarray(leaf)
        if jnp.issubdtype(leaf.dtype, jnp.floating):
            return leaf * jnp.where(valid, 1, jnp.nan).astype(leaf.dtype)
        return leaf & valid if leaf.dtype == bool else leaf

    return jax.tree.map(spoil, tree)
