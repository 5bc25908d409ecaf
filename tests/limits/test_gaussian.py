import jax
import numpy as np
import pytest
from scipy import optimize, special, stats

from jbop.limits import Gaussian, achievable_error, error_bound, exact_error_bound, published
from tests.limits.cases import (
    REFERENCE,
    assert_curvature_matches_differences,
    assert_gradients_match_differences,
    jit_once,
)

UNIT = Gaussian(1.0)


def three_bounds(epsilon, sizes, count=None):
    return [
        bound(UNIT, epsilon, sizes, count) for bound in (error_bound, exact_error_bound, achievable_error)
    ]


def assert_ordered(*bounds):
    assert np.diff(bounds, axis=0).min() >= -1e-5


@jax.jit
def six_groups(sizes):
    return three_bounds(0.1, sizes)


def padded(sizes):
    """A group this large is never the one in doubt, so every case can share one compiled shape."""
    return np.pad(np.array(sizes, float), (0, 6 - len(sizes)), constant_values=1e9)


def test_reference_values():
    for case in REFERENCE["gaussian_equal_groups"]:
        got = three_bounds(case["epsilon"] / case["sigma"], case["m"], case["d"])[1:]
        np.testing.assert_allclose(got, [case["exact"], case["achievable"]], atol=2e-5)
    for case in REFERENCE["gaussian_unequal_groups"]:
        got = six_groups(padded(case["group_sizes"]))[1:]
        np.testing.assert_allclose(got, [case["exact"], case["achievable"]], atol=2e-5)


def test_one_group_has_a_closed_form_even_in_the_tail():
    for delta in (0.01, 1.0, 5.0, 12.0):
        np.testing.assert_allclose(three_bounds(delta, 1, 1)[1:], 2 * special.ndtr(-delta / 2), rtol=1e-4)


def test_exact_is_the_best_tests_error_by_monte_carlo():
    delta = np.array([1.5, 2.0, 2.0, 3.0])
    z = np.random.default_rng(0).normal(size=(100_000, 4))
    ratios = np.exp(delta * z - delta**2 / 2)
    fit = optimize.minimize(lambda u: -np.minimum(1, ratios @ special.softmax(u)).mean(), np.zeros(4))
    assert six_groups(padded(100 * delta**2))[1] == pytest.approx(-fit.fun, abs=3 * 0.5 / len(z) ** 0.5)


def test_unequal_groups_are_ordered_and_the_threshold_is_the_best():
    rng, z = np.random.default_rng(1), np.linspace(-9, 9, 4001)
    for _ in range(60):
        delta = np.exp(rng.uniform(-3, 2.3) + rng.uniform(0, 1.5) * rng.normal(size=6))
        bounds = six_groups(100 * delta**2)
        assert_ordered(*bounds)
        brute = special.ndtr(-z) + 1 - special.ndtr(delta[:, None] - z).prod(0)
        assert bounds[2] == pytest.approx(brute.min(), abs=1e-5)


def test_equal_groups_are_ordered_and_finite_over_the_whole_range():
    rng = np.random.default_rng(2)
    count = np.round(2 ** rng.uniform(0, 30, 400))
    count[::4] = rng.uniform(1, 70, 100)
    epsilon, sizes = 10 ** rng.uniform(-6, 1, 400), 10 ** rng.uniform(0, 10, 400)
    epsilon[:300] = rng.uniform(0, 10, 300) / np.sqrt(sizes[:300])  # where the bounds are neither 0 nor 1
    epsilon[-4:], sizes[-4:], count[-4:] = [1e-6, 1e-6, 10, 10], [1, 1, 1e10, 1e10], [1, 2**30, 1, 2**30]

    def total(*arguments):
        bounds = three_bounds(*arguments)
        return sum(bounds), bounds

    gradients, bounds = jax.jit(jax.vmap(jax.grad(total, (0, 1, 2), has_aux=True)))(epsilon, sizes, count)
    assert np.isfinite(gradients).all()
    assert_ordered(np.maximum(0, published.gaussian(epsilon, 1.0, sizes, count)), *bounds)


def test_equal_sizes_given_one_by_one():
    np.testing.assert_allclose(six_groups(np.full(6, 500.0)), three_bounds(0.1, 500, 6), atol=1e-5)


@pytest.mark.parametrize("bound", [exact_error_bound, achievable_error])
def test_gradients_with_unequal_groups(bound, x64):
    assert_gradients_match_differences(
        lambda x: bound(Gaussian(x[1:4]), x[0], x[4:]), [0.1, 1.0, 0.8, 1.5, 300.0, 400.0, 2000.0]
    )


@pytest.mark.parametrize("bound", [exact_error_bound, achievable_error])
def test_second_derivatives_follow_the_optimum(bound, x64):
    assert_curvature_matches_differences(lambda x: bound(UNIT, x[0], x[1:]), [0.1, 300.0, 400.0, 2000.0])


def test_the_achievable_errors_second_derivative_in_float32():
    curvature = jit_once(
        jax.grad(jax.grad(lambda epsilon, count: achievable_error(UNIT, epsilon, 600, count)))
    )
    assert curvature(0.1, 4.0) == pytest.approx(88.96, rel=1e-4)
    half = 0.1 * 600**0.5 / 2  # One group's error is 2Φ(−δ/2), at a threshold on the edge of the search.
    assert curvature(0.1, 1.0) == pytest.approx(300 * half * stats.norm.pdf(half), rel=1e-4)


def test_the_exact_bounds_second_derivative_in_reverse_mode():
    curvature = jax.grad(jax.grad(lambda epsilon: exact_error_bound(UNIT, epsilon, [300.0, 600.0, 2000.0])))
    assert jit_once(curvature)(0.1) == pytest.approx(37.25, rel=2e-3)  # as `jax.hessian` gives
