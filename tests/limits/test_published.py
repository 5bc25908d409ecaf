import jax
import numpy as np
import pytest
from scipy.special import lambertw

from jbop import InputError
from jbop.limits import published
from tests.limits.cases import REFERENCE, assert_gradients_match_differences


def test_reference_values():
    for case in REFERENCE["published_categorical"]:
        got = published.categorical(case["epsilon"], case["m"], case["d"])
        assert got == pytest.approx(case["error"], rel=1e-4)
    for case in REFERENCE["published_gaussian"]:
        got = published.gaussian(case["epsilon"], case["sigma"], case["m"], case["d"])
        assert got == pytest.approx(case["error"], rel=1e-4)
    for case in REFERENCE["published_max_attributes"]:
        arguments = {name: case[name] for name in ("epsilon", "sigma", "n") if name in case}
        got = getattr(published, f"max_attributes_{case['family']}")(**arguments)
        assert got == pytest.approx(case["k"], rel=1e-4)


def test_each_bound_is_one_half_at_its_most_attributes():
    n = 8 * 10**9  # too large for an int32
    d = 2 ** float(published.max_attributes_categorical(0.01, n))
    assert published.categorical(0.01, n / d, d) == pytest.approx(0.5, abs=1e-4)
    d = 2 ** float(published.max_attributes_gaussian(0.01, 0.1, n))
    assert published.gaussian(0.01, 0.1, n / d, d) == pytest.approx(0.5, abs=1e-4)
    d = 2 ** float(published.max_attributes_laplace(0.01, 0.1, n))
    assert published.laplace(0.01, 0.1, n / d) == pytest.approx(0.5, abs=1e-4)


def test_lambert_function_matches_scipy(x64):
    n = np.append(0, np.logspace(-20, 30, 200))
    got = published.max_attributes_gaussian(1.0, 1.0, n)
    np.testing.assert_allclose(got, lambertw(n).real / np.log(2), rtol=1e-12)


def test_error_grows_with_the_number_of_attributes(x64):
    d = 2.0 ** np.arange(1, 30)
    for sigma in (0.1, 1.0, 3.5):
        assert np.all(np.diff(published.gaussian(0.01, sigma, 1e4 / d, d)) > 0)
    assert np.all(np.diff(published.categorical(0.01, 1e4 / d, d)) > 0)


def test_values_are_not_clipped():
    assert published.gaussian(1.0, 1.0, 1e6, 4) == -np.inf
    assert published.laplace(0.1, 1.0, 50) == pytest.approx(1 - np.expm1(5 * 2**0.5) / 2, rel=1e-5)


def test_gradients(x64):
    def total(x):
        epsilon, sigma, m, d = x
        return (
            published.categorical(epsilon, m, d)
            + published.gaussian(epsilon, sigma, m, d)
            + published.laplace(epsilon, sigma, m)
            + published.max_attributes_categorical(epsilon, m)
            + published.max_attributes_gaussian(epsilon, sigma, m)
            + published.max_attributes_laplace(epsilon, sigma, m)
        )

    assert_gradients_match_differences(total, [0.03, 2.0, 84.0, 4.0])


def test_outside_the_domain():
    with pytest.raises(InputError, match="sigma: must be positive and finite, not -1"):
        published.gaussian(0.1, -1.0, 10, 4)
    with pytest.raises(InputError, match=r"epsilon: must be at most 0\.5"):
        published.categorical(0.6, 10, 4)
    got = jax.jit(lambda sigma: published.gaussian(0.1, sigma, 10, 4))(np.array([-1.0, 1.0]))
    assert np.isnan(got).tolist() == [True, False]


def test_the_second_derivative_of_lamberts_function_holds_in_float32():
    x = np.array([0, 1e-20, 1e-7, 1e-3, 1, 1e8])
    w = lambertw(x).real
    curvature = jax.grad(jax.grad(lambda n: published.max_attributes_gaussian(1.0, 1.0, n)))
    expected = -np.exp(-2 * w) * (2 + w) / (1 + w) ** 3 / np.log(2)
    np.testing.assert_allclose(jax.jit(jax.vmap(curvature))(x), expected, rtol=1e-4)
