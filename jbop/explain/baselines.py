"""The rows to explain, the values that their removed features take, and the shapes that go with them."""

from typing import Literal, TypeAlias

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from jbop._checks import as_checkable
from jbop._errors import InputError
from jbop._numerics import as_float

Baseline: TypeAlias = Literal["zero", "mean"] | ArrayLike


def rows_and_baselines(x: ArrayLike, baseline: Baseline) -> tuple[jax.Array, jax.Array]:
    """Both as `[rows, columns]` floats, so that integer features never truncate a baseline."""
    x = as_float(as_checkable(x, "x"))
    check_rows(x.shape)
    if isinstance(baseline, str):
        baseline = x.mean(axis=0) if is_mean(baseline) else 0.0
    values = as_checkable(baseline, "baseline")
    check_baseline(values.shape, x.shape)
    return x, jnp.broadcast_to(jnp.asarray(values, x.dtype), x.shape)


def check_rows(shape: tuple[int, ...]) -> None:
    if len(shape) != 2 or 0 in shape:
        raise InputError(f"must be [rows, columns] with at least one of each, not of shape {shape}", "x")


def is_mean(baseline: str) -> bool:
    if baseline not in ("zero", "mean"):
        raise InputError(f"must be 'zero', 'mean' or numbers, not {baseline!r}", "baseline")
    return baseline == "mean"


def check_baseline(shape: tuple[int, ...], x_shape: tuple[int, ...]) -> None:
    if shape not in ((), x_shape[1:], (1, x_shape[1]), x_shape):
        raise InputError(f"must be a number or of shape {x_shape[1:]} or {x_shape}, not {shape}", "baseline")


def check_attributions(shape: tuple[int, ...], x_shape: tuple[int, ...]) -> None:
    if shape != x_shape:
        raise InputError(f"must have the shape of x, {x_shape}, not {shape}", "attributions")
