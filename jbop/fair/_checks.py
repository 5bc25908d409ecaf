"""Checks that raise on concrete values. On traced ones they return a flag, which turns results into NaN."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jbop._checks import as_checkable, is_traced, require
from jbop._numerics import as_float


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


def require_rows(unused: Any, mask: Any) -> Any:
    return require(~unused.all(), "group_ids" if mask is None else "mask", "leaves no rows")
