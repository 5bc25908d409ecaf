"""Attributions from gradients."""

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from jbop._checks import check_count
from jbop._numerics import as_float
from jbop.explain.baselines import Baseline, check_attributions, rows_and_baselines
from jbop.explain.blocks import map_rows, map_rows_with_cases, sum_cases
from jbop.explain.evaluation import Model, explained_output, resolve_targets


def integrated_gradients(
    model: Model, x: ArrayLike, baseline: Baseline, *, steps: int = 50, target: ArrayLike | None = None
) -> jax.Array:
    """`(x − b) · ∫₀¹ ∇h(b + t(x − b)) dt` for each row, by Gauss–Legendre quadrature.

    Args:
        model: `h`, from one row to a scalar or to `[classes]`.
        x: `[rows, columns]`.
        baseline: `b`: `"zero"`, `"mean"`, a number, `[columns]` or `[rows, columns]`.
        steps: Points on the path. `completeness_error` tells whether they are enough.
        target: Which of several outputs to explain: one index, or `[rows]` of them. The default
            is each row's largest output, which is the predicted class.

    Returns:
        `[rows, columns]`.

    >>> integrated_gradients(lambda row: row[0] * row[1], jnp.array([[2.0, 3.0]]), "zero").round(4).tolist()
    [[3.0, 3.0]]
    """
    check_count(steps, "steps")
    nodes, weights = np.polynomial.legendre.leggauss(steps)
    return _path_gradients(model, x, baseline, target, (nodes + 1) / 2, weights / 2)


def gradient_x_input(
    model: Model, x: ArrayLike, baseline: Baseline, *, target: ArrayLike | None = None
) -> jax.Array:
    """`(x − b) · ∇h(x)` for each row, `[rows, columns]`. Arguments are those of `integrated_gradients`.

    >>> gradient_x_input(lambda row: row[0] * row[1], jnp.array([[2.0, 3.0]]), "zero").tolist()
    [[6.0, 6.0]]
    """
    return _path_gradients(model, x, baseline, target, np.ones(1), np.ones(1))


def completeness_error(
    model: Model,
    x: ArrayLike,
    attributions: ArrayLike,
    *,
    baseline: Baseline,
    target: ArrayLike | None = None,
) -> jax.Array:
    """`Σ attributions − (h(x) − h(b))` for each row, `[rows]`.

    It is 0 for Shapley values and for exact Integrated Gradients, so it measures the quadrature's
    error. Pass the `baseline` and `target` that the attributions were made with.

    >>> model, x = lambda row: row[0] * row[1], jnp.array([[2.0, 3.0]])
    >>> completeness_error(model, x, gradient_x_input(model, x, "zero"), baseline="zero").tolist()
    [6.0]
    """
    x, baselines = rows_and_baselines(x, baseline)
    attributions = as_float(attributions)
    check_attributions(attributions.shape, x.shape)

    def change(row: jax.Array, start: jax.Array, target: jax.Array | None) -> jax.Array:
        output = explained_output(model, row, target)
        return output(row) - output(start)

    changes = map_rows(change, x, baselines, resolve_targets(model, x, target))
    return attributions.sum(axis=1).astype(changes.dtype) - changes


def _path_gradients(
    model: Model,
    x: ArrayLike,
    baseline: Baseline,
    target: ArrayLike | None,
    positions: np.ndarray,
    weights: np.ndarray,
) -> jax.Array:
    x, baselines = rows_and_baselines(x, baseline)
    path = jnp.asarray(positions, x.dtype), jnp.asarray(weights, x.dtype)

    def attribute(at_once: int, row: jax.Array, start: jax.Array, target: jax.Array | None) -> jax.Array:
        gradient = jax.grad(explained_output(model, row, target))

        def term(point: tuple[jax.Array, jax.Array]) -> jax.Array:
            position, weight = point
            return weight * gradient(start + position * (row - start))

        return (row - start) * sum_cases(term, path, at_once, jnp.zeros_like(row))

    targets = resolve_targets(model, x, target)
    return map_rows_with_cases(attribute, x, baselines, targets, cases=len(positions))
