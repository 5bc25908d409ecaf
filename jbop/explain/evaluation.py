"""Calling a model: its output for one row, and the output to explain."""

from collections.abc import Callable
from typing import TypeAlias

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from jbop._checks import as_checkable, is_traced, nan_unless
from jbop._errors import InputError
from jbop._numerics import as_float

Model: TypeAlias = Callable[[jax.Array], ArrayLike]


def as_score(value: ArrayLike, dtype: jnp.dtype) -> jax.Array:
    """`value` as floats. Classes and flags have no precision of their own, and take `dtype`."""
    value = jnp.asarray(value)
    return as_float(value) if jnp.issubdtype(value.dtype, jnp.floating) else value.astype(dtype)


def output_of(model: Model, row: jax.Array) -> jax.Array:
    """The model's output as a float scalar, or as `[classes]` if it has two entries or more."""
    output = as_score(model(row), row.dtype)
    if output.ndim > 1:
        raise InputError(f"must map one row to a scalar or a vector, not to shape {output.shape}", "model")
    return output.reshape(()) if output.size == 1 else output


def resolve_targets(model: Model, x: jax.Array, target: ArrayLike | None) -> jax.Array | None:
    """`[rows]` indexes of the output to explain, or None for each row's largest output."""
    if target is None:
        return None
    index = as_checkable(target, "target")
    if index.shape not in ((), x.shape[:1]) or index.dtype.kind not in "iu":
        raise InputError("must be the index of an output, or one index for each row", "target")
    size = jax.eval_shape(lambda row: output_of(model, row), x[0]).size
    if not is_traced(index) and not 0 <= index.min() <= index.max() < size:
        raise InputError(f"must be from 0 to {size - 1}, as the model has {size} output(s)", "target")
    return jnp.broadcast_to(index, x.shape[:1])


def explained_output(
    model: Model, row: jax.Array, target: jax.Array | None
) -> Callable[[jax.Array], jax.Array]:
    """The scalar function that explains `row`: the same output at every point that it is given."""
    full = jnp.atleast_1d(output_of(model, row))
    if target is None and full.size == 1:
        return lambda point: output_of(model, point)
    index = jnp.argmax(full) if target is None else target
    exists = (index >= 0) & (index < full.size)
    return lambda point: nan_unless(exists, jnp.atleast_1d(output_of(model, point)))[index]
