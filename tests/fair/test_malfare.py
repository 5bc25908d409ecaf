import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import optimize, stats

from jbop import InputError
from jbop.fair import Gini, PowerMean, egalitarian, malfare_gradient, utilitarian

RISKS = np.array([0.2, 0.9, 0.5])
WEIGHTS = np.array([0.5, 0.2, 0.3])


@jax.jit
def value_and_gradient(malfare, risks):
    return malfare(risks), malfare_gradient(malfare, risks)


@pytest.mark.parametrize("p", [1, 1.001, 1.5, 2, 7, 60])
def test_power_mean_equals_scipy_and_its_gradient_the_closed_form(p):
    value, gradient = value_and_gradient(PowerMean(p, 10 * WEIGHTS), RISKS)
    expected = stats.pmean(RISKS, p, weights=WEIGHTS)
    np.testing.assert_allclose(value, expected, rtol=1e-6)
    np.testing.assert_allclose(gradient, WEIGHTS * (RISKS / expected) ** (p - 1), rtol=2e-5, atol=1e-30)


@pytest.mark.parametrize("p", [1e4, 1e9, 1e30, np.inf])
@pytest.mark.parametrize("scale", [1e-20, 1, 1e20])
def test_large_powers_approach_the_maximum(p, scale):
    value, gradient = value_and_gradient(PowerMean(p, WEIGHTS), scale * RISKS)
    np.testing.assert_allclose(value, 0.9 * scale * 0.2 ** (1 / p), rtol=1e-6)
    np.testing.assert_allclose(gradient, [0, 0.2 ** (1 / p), 0], atol=1e-6)


@pytest.mark.parametrize("p", [1, 1.5, 2, 1e6, np.inf])
def test_zero_risks_have_finite_gradients(p):
    value, gradient = value_and_gradient(PowerMean(p, WEIGHTS), np.array([0, 0.9, 0]))
    np.testing.assert_allclose(value, 0.9 * 0.2 ** (1 / p), rtol=1e-6)
    np.testing.assert_allclose(gradient, WEIGHTS if p == 1 else [0, 0.2 ** (1 / p), 0], rtol=1e-6)
    value, gradient = value_and_gradient(PowerMean(p, WEIGHTS), np.zeros(3))
    assert value == 0
    np.testing.assert_allclose(gradient, WEIGHTS, rtol=1e-6)


@pytest.mark.parametrize("p", [1, 3, np.inf])
def test_a_group_of_weight_zero_is_left_out(p):
    value, gradient = value_and_gradient(PowerMean(p, [1, 0, 1]), RISKS)
    np.testing.assert_allclose(value, 0.5 if p == np.inf else stats.pmean([0.2, 0.5], p), rtol=1e-6)
    assert gradient[1] == 0


def test_named_malfares():
    np.testing.assert_allclose(jax.jit(utilitarian())(RISKS), RISKS.mean(), rtol=1e-6)
    np.testing.assert_allclose(jax.jit(egalitarian())(RISKS), 0.9, rtol=1e-6)


def test_gini_is_the_worst_assignment_of_weights():
    value, gradient = value_and_gradient(Gini(WEIGHTS), RISKS)
    np.testing.assert_allclose(value, max(RISKS @ w for w in itertools.permutations(WEIGHTS)), rtol=1e-6)
    np.testing.assert_allclose(gradient, [0.2, 0.5, 0.3], rtol=1e-6)


def test_a_malfare_is_a_pytree_that_can_be_mapped_and_differentiated():
    powers = np.array([1.5, 2, 5])
    slopes = jax.jit(jax.vmap(jax.grad(lambda malfare: malfare(RISKS))))(PowerMean(powers)).p
    expected = [(stats.pmean(RISKS, p + 1e-6) - stats.pmean(RISKS, p - 1e-6)) / 2e-6 for p in powers]
    np.testing.assert_allclose(slopes, expected, rtol=1e-4)


@pytest.mark.parametrize("malfare", [*(PowerMean(p, WEIGHTS) for p in (1, 1.3, 4, np.inf)), Gini(WEIGHTS)])
def test_the_dual_norm_is_the_support_function(malfare, x64):
    multipliers, value = np.array([0.3, 0.4, 0.1]), jax.jit(type(malfare).__call__)
    starts = [np.ones(3), *np.eye(3)]
    found = max(
        -optimize.minimize(
            lambda u: -(multipliers @ abs(u)) / float(value(malfare, abs(u))), start, method="Nelder-Mead"
        ).fun
        for start in starts
    )
    dual = float(jax.jit(type(malfare)._dual)(malfare, multipliers))
    assert found * (1 - 1e-12) <= dual <= found * (1 + 1e-3)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: PowerMean(0.5), "p: must be at least 1"),
        (lambda: PowerMean(np.nan), "p: must be at least 1"),
        (lambda: PowerMean(2, [1, -1]), "weights: must be finite"),
        (lambda: Gini([0, 0]), "weights: must not all be 0"),
        (lambda: Gini([1, 1])(RISKS), r"weights: must have shape \[3\]"),
        (lambda: PowerMean(2)([0.1, -0.1]), "risks: must not be negative"),
        (lambda: malfare_gradient(PowerMean(2), [0.1, -0.1]), "risks: must not be negative"),
        (lambda: PowerMean(2)(np.ones((2, 2))), "risks: must have shape"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(InputError, match=message):
        call()


def test_traced_bad_input_gives_nan_in_the_value_and_the_gradient():
    run = jax.jit(lambda p, weights, risks: value_and_gradient(PowerMean(p, weights), risks))
    for arguments in [
        (0.5, WEIGHTS, RISKS),
        (2.0, np.array([1, -0.5, 1]), RISKS),
        (2.0, WEIGHTS, -RISKS),
        (np.inf, WEIGHTS, np.array([0.1, np.nan, 0.2])),
    ]:
        value, gradient = run(*arguments)
        assert jnp.isnan(value)
        assert jnp.isnan(gradient).any()


@pytest.mark.parametrize("point", [(1.0, 0.1), (2.0, 0.0), (3.5, 0.1)])
def test_both_derivatives_in_p_and_the_risks_equal_finite_differences(point, x64):
    def exact(v):
        return (WEIGHTS @ np.abs([v[1], 0.2, 0.8]) ** v[0]) ** (1 / v[0])

    def ours(v):
        return PowerMean(v[0], WEIGHTS)(jnp.array([v[1], 0.2, 0.8]))

    v, steps = np.array(point), 1e-4 * np.eye(2)
    slopes = [(exact(v + a) - exact(v - a)) / 2e-4 for a in steps]
    bends = [
        [(exact(v + a + b) - exact(v + a - b) - exact(v - a + b) + exact(v - a - b)) / 4e-8 for a in steps]
        for b in steps
    ]
    gradient, hessian = jax.jit(lambda v: (jax.grad(ours)(v), jax.hessian(ours)(v)))(v)
    np.testing.assert_allclose(gradient, slopes, atol=1e-6)
    np.testing.assert_allclose(hessian, bends, atol=1e-5)
