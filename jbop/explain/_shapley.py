"""Shapley values from random orders of the features."""

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from jbop._checks import check_count
from jbop.explain._ranking import FeatureIds, number_features
from jbop.explain._rows import (
    Baseline,
    Model,
    explained_output,
    map_rows,
    resolve_targets,
    rows_and_baselines,
)


def shapley_values(
    key: jax.Array,
    model: Model,
    x: ArrayLike,
    baseline: Baseline,
    *,
    num_orders: int = 32,
    target: ArrayLike | None = None,
    feature_ids: FeatureIds = None,
) -> jax.Array:
    """Sampled Shapley values, which need no gradient.

    A feature's value is the mean change in the output when it joins the features before it in a
    random order, the others being at the baseline. Each row draws its own orders, so rows stay
    independent. Every second order is the previous one reversed, which makes the values exact
    for a model whose features interact only in pairs. They always sum to `h(x) − h(baseline)`.

    Args:
        key: Decides the orders.
        model, x, baseline, target: As in `integrated_gradients`.
        num_orders: Each costs `features + 1` model calls a row. The error falls as `1/√num_orders`.
        feature_ids: One label for each column. Columns that share a label join together, and
            share their feature's value equally.

    Returns:
        `[rows, columns]`.

    >>> x = jnp.array([[2.0, 3.0]])
    >>> shapley_values(jax.random.key(0), lambda row: row[0] * row[1], x, "zero").tolist()
    [[3.0, 3.0]]
    """
    check_count(num_orders, "num_orders")
    x, baselines = rows_and_baselines(x, baseline)
    features = number_features(feature_ids, x.shape[1])
    widths = np.bincount(features)
    count = len(widths)

    def attribute(row: jax.Array, start: jax.Array, target: jax.Array | None, key: jax.Array) -> jax.Array:
        output = explained_output(model, row, target)

        def add(total: jax.Array, order: jax.Array) -> tuple[jax.Array, None]:
            places = jax.random.permutation(jax.random.fold_in(key, order // 2), count)
            places = jnp.where(order % 2, count - 1 - places, places)[features]
            path = jax.vmap(lambda size: output(jnp.where(places < size, row, start)))(jnp.arange(count + 1))
            return total + jnp.diff(path)[places].astype(row.dtype), None

        total, _ = jax.lax.scan(add, jnp.zeros_like(row), jnp.arange(num_orders))
        return total / jnp.asarray(num_orders * widths[features], row.dtype)

    return map_rows(
        lambda row, start, target, index: attribute(row, start, target, jax.random.fold_in(key, index)),
        x,
        baselines,
        resolve_targets(model, x, target),
        jnp.arange(len(x)),
        evaluations=count + 1,
    )
