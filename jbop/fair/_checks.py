"""Checks that raise on concrete values. On traced ones they return a flag, which turns results into NaN."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jbop._checks import as_checkable, check_count, is_traced, require
from jbop._errors import InputError
from jbop._numerics import as_float, namespace


def as_parameter(x: Any, argument: str) -> Any:
    """`x` as a single float leaf of a pytree, so that `2` and `2.0` share their compiled code."""
    x = as_checkable(x, argument)
    if isinstance(x, jax.Array):
        return as_float(x)
    return x * 1.0 if x.ndim else float(x)


def as_numbers(x: Any, argument: str) -> Any:
    """`x` in a form that compares with floats, also under strict dtype promotion."""
    x = as_checkable(x, argument)
    return as_float(x) if isinstance(x, jax.Array) else x


def require_shape(array: Any, shape: tuple[int | str, ...], argument: str) -> None:
    """A name in `shape` stands for any length but 0."""
    found = np.shape(array)
    if len(found) != len(shape) or not all(
        length > 0 if isinstance(due, str) else length == due
        for length, due in zip(found, shape, strict=True)
    ):
        raise InputError(f"must have shape [{', '.join(map(str, shape))}], not {list(found)}", argument)


def require_positive(x: Any, argument: str) -> Any:
    x = as_numbers(x, argument)
    return require((x > 0) & (x < np.inf), argument, "must be positive and finite")


def require_within(values: Any, low: Any, high: Any, unused: Any, argument: str, cause: str) -> Any:
    """A value at one of its declared limits may have been rounded past it on its way to float32."""
    if is_traced((values, low, high)):
        values = as_float(values)
        low, high = (jnp.asarray(end, values.dtype) for end in (low, high))
    inside = (values >= low - abs(low) * 2.0**-23) & (values <= high + abs(high) * 2.0**-23)
    return require(inside | unused, argument, cause, by_row=True)


def checked_groups(group_ids: Any, num_groups: int, mask: Any, num_rows: int) -> tuple[Any, Any, Any]:
    """The ids, with `num_groups` for padding; which rows are padding; and whether all is valid."""
    check_count(num_groups, "num_groups")
    group_ids = as_checkable(group_ids, "group_ids")
    require_shape(group_ids, (num_rows,), "group_ids")
    if group_ids.dtype.kind not in "iub":
        raise InputError(f"must be integers, not {group_ids.dtype}", "group_ids")
    group_ids = group_ids.astype(np.int32) if group_ids.dtype.itemsize < 4 else group_ids
    unused = ~checked_mask(mask, num_rows)
    if group_ids.dtype.kind == "i":
        unused = unused | (group_ids == -1)
    in_range = (group_ids >= 0) & (group_ids < int(num_groups))
    cause = f"must lie in [0, {num_groups}), or be −1 for padding"
    valid = require(in_range | unused, "group_ids", cause, by_row=True)
    xp = namespace(group_ids, unused)
    return xp.where(unused, int(num_groups), group_ids.astype(np.int32)), unused, valid


def checked_mask(mask: Any, num_rows: int) -> Any:
    mask = np.ones(num_rows, bool) if mask is None else as_checkable(mask, "mask")
    require_shape(mask, (num_rows,), "mask")
    if mask.dtype != bool:
        raise InputError(f"must be booleans, not {mask.dtype}", "mask")
    return mask


def require_rows(unused: Any, mask: Any) -> Any:
    return require(~unused.all(), "group_ids" if mask is None else "mask", "leaves no rows")
