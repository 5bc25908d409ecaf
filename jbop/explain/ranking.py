"""Which features matter most to a row."""

from collections.abc import Hashable, Sequence
from functools import partial
from typing import TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from jbop._checks import as_checkable, is_traced
from jbop._errors import InputError
from jbop._numerics import as_float
from jbop._platform import by_platform
from jbop.explain.blocks import map_rows

FeatureIds: TypeAlias = Sequence[Hashable] | np.ndarray | jax.Array | None

# Up to here, a loop that compares every pair of features is faster than two sorts, if loops are cheap.
_MOST_FEATURES_TO_COMPARE = 256


def top_r_mask(attributions: ArrayLike, r: ArrayLike, *, feature_ids: FeatureIds = None) -> jax.Array:
    """True for the columns of each row's `r` features of largest absolute attribution.

    A feature's attribution is the sum over its columns. A tie goes to the feature whose first
    column comes first, and NaN ranks last.

    Args:
        attributions: `[..., columns]`.
        r: A whole number, which may be traced. Above the number of features, it selects them all.
        feature_ids: One label for each column. Columns that share a label are one feature.

    >>> top_r_mask(jnp.array([1.0, -3.0, 1.0]), 2).tolist()
    [True, True, False]
    >>> top_r_mask(jnp.array([1.0, -3.0, 2.5]), 1, feature_ids=["age", "sex", "sex"]).tolist()
    [True, False, False]
    """
    attributions = as_float(attributions)
    if attributions.ndim == 0:
        raise InputError("must have one value for each column, not be a scalar", "attributions")
    return column_ranks(attributions, number_features(feature_ids, attributions.shape[-1])) < as_r(r, ndim=0)


def number_features(feature_ids: FeatureIds, columns: int) -> np.ndarray:
    """`[columns]`: each column's feature, numbered from 0 in order of first appearance."""
    if feature_ids is None:
        return np.arange(columns)
    if is_traced(feature_ids):
        raise InputError(
            "cannot be traced: close over it, or pass a tuple as a static argument", "feature_ids"
        )
    labels = np.asarray(feature_ids, dtype=object)
    if labels.shape != (columns,) or any(
        isinstance(label, Sequence) and not isinstance(label, str) for label in labels
    ):
        raise InputError(f"must have one label for each of the {columns} columns", "feature_ids")
    numbers: dict[Hashable, int] = {}
    return np.array([numbers.setdefault(label, len(numbers)) for label in labels])


def as_r(r: ArrayLike, ndim: int, argument: str = "r") -> jax.Array:
    array = as_checkable(r, argument)
    if array.ndim != ndim or array.size == 0 or not jnp.issubdtype(array.dtype, jnp.integer):
        expected = "a list of whole numbers" if ndim else "a whole number"
        raise InputError(f"must be {expected} of features, not {r!r}", argument)
    if not is_traced(array) and not 0 <= array.min() <= array.max() < 2**31:
        raise InputError(f"cannot be negative or reach 2³¹, but is {array}", argument)
    return jnp.asarray(array, jnp.int32)


def column_ranks(attributions: jax.Array, features: np.ndarray) -> jax.Array:
    """`[..., columns]`: the place of each column's feature, where 0 is the most important."""
    count = int(features.max()) + 1
    if count < len(features):
        totals = (
            jnp.zeros((*attributions.shape[:-1], count), attributions.dtype)
            .at[..., features]
            .add(attributions)
        )
        return _ranks(totals)[..., features]
    return _ranks(attributions)


def rank_rows(attributions: ArrayLike, features: np.ndarray) -> jax.Array:
    """`column_ranks` of `[rows, columns]` in bounded memory, compiled once for all models with these features."""
    return _rank_rows(attributions, tuple(features.tolist()))


@partial(jax.jit, static_argnums=1)
def _rank_rows(attributions: jax.Array, features: tuple[int, ...]) -> jax.Array:
    return map_rows(lambda row: column_ranks(row, np.array(features)), attributions)


def _ranks(attributions: jax.Array) -> jax.Array:
    size = jnp.where(jnp.isnan(attributions), -1, jnp.abs(attributions))
    are_few = size.shape[-1] <= _MOST_FEATURES_TO_COMPARE
    return by_platform(
        lambda platform: _by_comparing if are_few and platform.has_cheap_loops else _by_sorting,
        lambda rank, size: rank(size),
        size,
    )


def _by_sorting(size: jax.Array) -> jax.Array:
    size = jax.lax.optimization_barrier(size)  # XLA would sort a constant while compiling, and slowly.
    ranks = jnp.argsort(jnp.argsort(-size, stable=True)).astype(jnp.int32)
    # Inside shard_map, ranks must vary over the mesh as the rows do, and argsort's result does not.
    return jnp.zeros_like(size, jnp.int32) + ranks


def _by_comparing(size: jax.Array) -> jax.Array:
    count = size.shape[-1]

    def count_if_ahead(other: jax.Array, ranks: jax.Array) -> jax.Array:
        rival = jax.lax.dynamic_index_in_dim(size, other, axis=-1)
        comes_first = jnp.broadcast_to(other < jnp.arange(count), size.shape)
        return ranks + jnp.where(comes_first, rival >= size, rival > size).astype(jnp.int32)

    return jax.lax.fori_loop(0, count, count_if_ahead, jnp.zeros_like(size, jnp.int32))
