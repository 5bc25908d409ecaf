"""Checks that raise on concrete values. On traced ones they return a flag, which turns results into NaN."""

from typing import Any

import jax
import numpy as np

from jbop._checks import as_checkable, check_count, require
from jbop._errors import InputError


def as_parameter(x: Any, argument: str) -> Any:
    """`x` as a single float leaf of a pytree, so that `2` and `2.0` share their compiled code."""
    x = as_checkable(x, argument) * 1.0
    return x if isinstance(x, jax.Array) or x.ndim else float(x)


def require_shape(array: Any, shape: tuple[int | str, ...], argument: str) -> None:
    """A name in `shape` stands for any length but 0."""
    found = np.shape(array)
    if len(found) != len(shape) or not all(
        length > 0 if isinstance(due, str) else length == due
        for length, due in zip(found, shape, strict=True)
    ):
        raise InputError(f"must have shape [{', '.join(map(str, shape))}], not {list(found)}", argument)


def require_positive(x: Any, argument: str) -> Any:
    x = as_checkable(x, argument)
    return require((x > 0) & (x < np.inf), argument, "must be positive and finite")


def require_within(values: Any, low: Any, high: Any, unused: Any, argument: str, cause: str) -> Any:
    """A value at one of its declared limits may have been rounded past it on its way to float32."""
    inside = (values >= low - abs(low) * 2.0**-23) & (values <= high + abs(high) * 2.0**-23)
    return require(inside | unused, argument, cause, by_row=True)


def checked_groups(group_ids: Any, num_groups: int, mask: Any, num_rows: int) -> tuple[Any, Any, Any]:
    """The ids, with `num_groups` for rows that are masked out; those rows; and whether all is valid."""
    check_count(num_groups, "num_groups")
    group_ids = as_checkable(group_ids, "group_ids")
    require_shape(group_ids, (num_rows,), "group_ids")
    if group_ids.dtype.kind not in "iub":
        raise InputError(f"must be integers, not {group_ids.dtype}", "group_ids")
    mask = np.ones(num_rows, bool) if mask is None else as_checkable(mask, "mask")
    require_shape(mask, (num_rows,), "mask")
    if mask.dtype != bool:
        raise InputError(f"must be booleans, not {mask.dtype}", "mask")
    in_range = (group_ids >= 0) & (group_ids <= min(num_groups - 1, _largest(group_ids.dtype)))
    valid = require(in_range | ~mask, "group_ids", f"must lie in [0, {num_groups})", by_row=True)
    valid &= require(mask.any(), "mask", "leaves no rows")
    return group_ids.astype(np.int32) * mask + np.int32(num_groups) * ~mask, ~mask, valid


def _largest(dtype: np.dtype) -> int:
    return 1 if dtype.kind == "b" else int(np.iinfo(dtype).max)
