import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import integrate

from jbop import InputError, explain
from jbop.datasets import MLP
from tests.explain.models import BASELINE, X, exact_shapley, score, scores

WEIGHTS = np.array([2, -1, 0.5, 0, 3, -4], np.float32)


@pytest.mark.parametrize(
    ("baseline", "values"), [("zero", 0), ("mean", X.mean(0)), (BASELINE, BASELINE), (X[::-1], X[::-1])]
)
def test_integrated_gradients_are_exact_for_a_linear_model(baseline, values):
    found = explain.integrated_gradients(lambda row: row @ WEIGHTS + 7, X, baseline)
    np.testing.assert_allclose(found, (X - values) * WEIGHTS, atol=1e-5)


def test_gradient_methods_match_finite_differences_and_adaptive_quadrature(x64):
    x = X.astype(float)

    def gradient(points):
        moves = 1e-6 * np.eye(6)
        return (score(points[:, None] + moves, np) - score(points[:, None] - moves, np)) / 2e-6

    integral, _ = integrate.quad_vec(lambda t: gradient(BASELINE + t * (x - BASELINE)), 0, 1)
    found = explain.integrated_gradients(score, x, BASELINE)
    assert found.dtype == np.float64
    np.testing.assert_allclose(found, (x - BASELINE) * integral, atol=1e-7)
    np.testing.assert_allclose(
        explain.gradient_x_input(score, x, BASELINE), (x - BASELINE) * gradient(x), atol=1e-7
    )


def test_integrated_gradients_become_complete_for_a_relu_network():
    model = jax.jit(lambda key: jax.tree.map(lambda w: w + 0.1, MLP.init(key, 6, (16, 16))))(
        jax.random.key(0)
    )
    change = np.asarray(jax.jit(lambda: model(X) - model(BASELINE))())
    errors = []
    for steps in (4, 400):
        attributions = explain.integrated_gradients(model, X, BASELINE, steps=steps)
        error = explain.completeness_error(model, X, attributions, baseline=BASELINE)
        np.testing.assert_allclose(error, np.sum(attributions, 1) - change, atol=1e-5)
        errors.append(np.abs(error).mean() / np.abs(change).mean())
    assert errors[1] < 0.003
    assert errors[0] > 10 * errors[1]


@pytest.mark.parametrize("target", [None, 2, np.arange(20) % 3])
def test_one_class_is_explained_along_the_whole_path(target):
    classes = scores(X, np).argmax(1) if target is None else np.broadcast_to(target, 20)
    change = (scores(X, np) - scores(BASELINE, np))[np.arange(20), classes]
    attributions = explain.integrated_gradients(scores, X, BASELINE, target=target)
    np.testing.assert_allclose(np.sum(attributions, 1), change, atol=1e-4)
    error = explain.completeness_error(scores, X, attributions, baseline=BASELINE, target=target)
    np.testing.assert_allclose(error, 0, atol=1e-4)


def test_integer_features_do_not_truncate_the_baseline():
    found = explain.integrated_gradients(lambda row: jnp.sum(row, keepdims=True), np.array([[1, 2]]), 0.5)
    np.testing.assert_allclose(found, [[0.5, 1.5]], rtol=1e-6)


def test_rows_keep_their_places_across_uneven_blocks():
    x = np.random.default_rng(1).normal(size=(4099, 2)).astype(np.float32)
    np.testing.assert_allclose(
        explain.gradient_x_input(lambda row: row @ row, x, "zero"), 2 * x**2, rtol=1e-6
    )


def test_sampled_shapley_values_converge_to_the_exact_ones():
    exact = np.array([exact_shapley(lambda p: score(p, np), row, BASELINE, np.arange(6)) for row in X])
    errors = []
    for num_orders in (8, 2048):
        found = explain.shapley_values(jax.random.key(0), score, X, BASELINE, num_orders=num_orders)
        np.testing.assert_allclose(np.sum(found, 1), exact.sum(1), atol=1e-4)
        errors.append(np.sqrt(np.mean((found - exact) ** 2)))
    assert errors[1] < 0.01 * np.sqrt(np.mean(exact**2))
    assert 8 < errors[0] / errors[1] < 32  # 256 times the orders: 16 times less error.


def test_shapley_values_need_no_gradient_and_move_linked_columns_together():
    def steps(row):
        return (row[0] > 0) * (row[1] + row[4] > 0) + 2.0 * (row[2] > row[5])

    features = [[0], [1, 4], [2], [3], [5]]
    exact = np.array([exact_shapley(steps, row, BASELINE, features) for row in X])
    found = explain.shapley_values(
        jax.random.key(0), steps, X, BASELINE, num_orders=2, feature_ids=list("abcdbe")
    )
    np.testing.assert_allclose(found, exact[:, [0, 1, 2, 3, 1, 4]] / [1, 2, 1, 1, 2, 1], atol=1e-6)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"x": X[0]}, r"x: must be \[rows, columns\]"),
        ({"x": X[:0]}, "at least one"),
        ({"baseline": "median"}, "baseline: must be 'zero', 'mean'"),
        ({"baseline": np.zeros((20, 1))}, "baseline: must be a number or of shape"),
        ({"steps": 0}, "steps: must be"),
        ({"target": 3}, "target: must be from 0 to 2"),
        ({"target": -1}, "target: must be from 0 to 2"),
        ({"target": 0.5}, "target: must be the index"),
        ({"model": lambda row: jnp.outer(row, row)}, "model: must map one row"),
    ],
)
def test_bad_arguments_are_named(change, message):
    with pytest.raises(InputError, match=message):
        explain.integrated_gradients(**{"model": scores, "x": X, "baseline": "zero"} | change)
