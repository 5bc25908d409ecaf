"""Shapley values from random orders of the features."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from jbop._checks import check_count
from jbop._numerics import AnyArray, namespace
from jbop.explain.baselines import Baseline, rows_and_baselines
from jbop.explain.blocks import map_rows_with_cases, sum_cases
from jbop.explain.evaluation import Model, explained_output, resolve_targets
from jbop.explain.ranking import FeatureIds, number_features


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
    count = int(features.max()) + 1

    def attribute(
        at_once: int, row: jax.Array, start: jax.Array, target: jax.Array | None, index: jax.Array
    ) -> jax.Array:
        output = explained_output(model, row, target)
        row_key = jax.random.fold_in(key, index)

        def outputs(kept: jax.Array) -> jax.Array:
            return jax.vmap(output)(jnp.where(kept, row[None], start[None]))

        def changes(order: jax.Array) -> jax.Array:
            drawn = jax.random.permutation(jax.random.fold_in(row_key, order // 2), count)
            return changes_in_order(outputs, drawn, order, features).astype(row.dtype)

        return sum_cases(changes, jnp.arange(num_orders), at_once, jnp.zeros_like(row)) / num_orders

    by_row = x, baselines, resolve_targets(model, x, target), jnp.arange(len(x))
    return map_rows_with_cases(attribute, *by_row, cases=num_orders, evaluations=count + 1)


def changes_in_order(
    outputs: Callable[[AnyArray], AnyArray], drawn: AnyArray, order: AnyArray, features: np.ndarray
) -> AnyArray:
    """`[..., columns]`: each column's share of the change in the output as its feature joins.

    The mean over orders is the sampled Shapley value. It serves JAX and NumPy arrays alike.

    Args:
        outputs: From `[..., features + 1, columns]` flags of the columns kept, to `[..., features + 1]`.
        drawn: `[..., features]` random places. Orders `2k` and `2k + 1` share one draw.
        order: The number of the order, of shape `[...]`. An odd one takes its draw in reverse.
        features: `[columns]`, from `number_features`.
    """
    xp, count = namespace(drawn), drawn.shape[-1]
    places = xp.where(order[..., None] % 2 == 1, count - 1 - drawn, drawn)[..., features]
    sizes = xp.arange(count + 1, dtype=places.dtype).reshape(*[1] * order.ndim, -1, 1)
    changes = xp.take_along_axis(xp.diff(outputs(places[..., None, :] < sizes)), places, axis=-1)
    return changes / np.bincount(features)[features].astype(changes.dtype)
