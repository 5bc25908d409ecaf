import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jbop import InputError, limits
from jbop.limits import Gaussian, Ternary, max_attributes, min_epsilon, min_samples
from tests.limits.cases import FAMILIES, assert_gradients_match_differences, jit_once
from tests.lowering import lower, never_lowered


def test_gaussian_inverses_have_closed_forms():
    # At error 1/2, χ² = 1, so m·ε²/σ² = ln(1 + d).
    assert min_samples(Gaussian(2.0), 0.1, 16) == pytest.approx(400 * np.log(17), rel=1e-5)
    assert min_epsilon(Gaussian(2.0), 400 * np.log(17), 16) == pytest.approx(0.1, rel=1e-5)
    assert max_attributes(Gaussian(2.0), 0.1, 6400 * np.log(17)) == pytest.approx(4, rel=1e-5)


def test_a_published_bound_can_be_inverted():
    def theorem_5(family, epsilon, m, d):
        return limits.published.gaussian(epsilon, family.sigma, m, d)

    assert max_attributes(Gaussian(0.1), 0.01, 8e9, bound=theorem_5) == pytest.approx(22.30309, rel=1e-5)


def test_exact_and_achievable_pin_the_sample_size():
    count, error = map(np.ravel, np.meshgrid(2.0 ** np.array([1, 2, 6, 12, 20]), [0.1, 0.3, 0.5]))

    def rows(bound):
        return jax.vmap(lambda d, e: min_samples(Gaussian(1.0), 0.1, d, error=e, bound=bound))(count, error)

    enough = rows(limits.achievable_error)
    ratio = enough / rows(limits.exact_error_bound)
    assert np.all((ratio >= 1) & (ratio <= 1.2))
    published = 100 * np.log(4 * count * (1 - error) ** 2)
    assert np.all(enough / published > 2)


INVERSES = {  # scaled to a like size, so that none hides in their sum
    "samples": lambda family, x, **options: min_samples(family, x[0], x[1], **options) / 100,
    "epsilon": lambda family, x, **options: min_epsilon(family, [x[0] * 4000, x[1] * 50], **options) * 10,
    "attributes": lambda family, x, **options: max_attributes(family, x[0], x[1] * 1e5, **options),
}


# Loops within loops are slow to compile, so those families and bounds share the inverses between them.
@pytest.mark.parametrize(
    ("name", "bound", "inverses"),
    [
        *((name, limits.error_bound, INVERSES) for name in ("gaussian", "laplace", "ternary", "gamma")),
        ("log_mgf", limits.error_bound, ["epsilon"]),
        ("empirical", limits.error_bound, ["samples", "attributes"]),
        ("gaussian", limits.exact_error_bound, ["attributes"]),
        ("gaussian", limits.achievable_error, ["samples"]),
    ],
)
def test_gradients(name, bound, inverses, x64):
    build, parameters = FAMILIES[name]
    assert_gradients_match_differences(
        lambda x: sum(INVERSES[key](build(x[3:]), x, error=x[2], bound=bound) for key in inverses),
        [0.05, 5.5, 0.3, *parameters],
    )


def test_second_derivatives_through_a_batch():
    # m = ln(1 + d)/ε², so m″ = 6·ln(1 + d)/ε⁴.
    rows = jax.vmap(lambda epsilon: min_samples(Gaussian(1.0), epsilon, 4))
    epsilon = np.array([0.1, 0.2])
    hessian = jit_once(jax.hessian(lambda x: rows(x).sum()))(epsilon)
    np.testing.assert_allclose(hessian, np.diag(6 * np.log(5) / epsilon**4), rtol=1e-4)


def test_finite_over_the_whole_range():
    def total(sigma, epsilon, m, d):
        family = Gaussian(sigma)
        return (
            min_samples(family, epsilon, d) + min_epsilon(family, m, d) + max_attributes(family, epsilon, m)
        )

    grid = np.meshgrid([1.0], np.geomspace(1e-6, 10, 8), np.geomspace(1, 1e10, 6), [1.0, 2**10, 2**30])
    value, gradients = jit_once(jax.vmap(jax.value_and_grad(total, (0, 1, 2, 3))))(*map(np.ravel, grid))
    assert np.isfinite([value, *gradients]).all()


def test_attributes_stay_between_none_and_one_row_a_group():
    assert max_attributes(Gaussian(1.0), 0.01, 100) == 0
    assert max_attributes(Gaussian(1.0), 10.0, 1024) == pytest.approx(10)


def test_what_has_no_answer():
    with pytest.raises(InputError, match="no epsilon that the family allows"):
        min_epsilon(Ternary(0.2), 2, 100)
    with pytest.raises(InputError, match="error: must be between 0 and 1"):
        min_samples(Gaussian(1.0), 0.1, 4, error=1.0)
    with pytest.raises(InputError, match="disagreement rate"):
        min_samples(Ternary(0.2), 0.3, 4)
    with pytest.raises(InputError, match="cannot differ by group"):
        max_attributes(Gaussian([1.0, 2.0]), 0.1, 1000)
    assert np.isnan(jax.jit(min_epsilon)(Ternary(0.2), 2.0, 100.0))
    assert np.isnan(jax.jit(max_attributes)(Ternary(0.2), 0.3, 1000.0))
    assert np.isnan(jax.jit(jax.value_and_grad(min_samples, 1))(Ternary(0.2), 0.3, 4.0)).all()


def everything(x):
    gaussian, sizes = Gaussian(x), np.array([100, 300])
    return [
        *(limits.tv_bound(build(jnp.array(p, x.dtype)), x, sizes) for build, p in FAMILIES.values()),
        limits.error_bound(limits.Empirical(x * jnp.arange(3, dtype=x.dtype), weights=[1, 8, 1]), 0.01, 50),
        limits.exact_error_bound(gaussian, x, [100, 300]),
        limits.achievable_error(gaussian, x, jnp.array(sizes)),
        min_samples(gaussian, x, np.int64(4), bound=limits.exact_error_bound),
        min_epsilon(gaussian, sizes),
        max_attributes(gaussian, x, 1e4),
        limits.published.max_attributes_gaussian(x, x, sizes)[0],
    ]


def test_everything_lowers_for_accelerators():
    _, called = lower(everything, jnp.float32(0.1))
    assert never_lowered(limits, called) == never_lowered(limits.published, called) == []


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_values_and_gradients_keep_their_precision_under_strict_promotion(dtype, x64):
    with jax.numpy_dtype_promotion("strict"):
        results = jax.eval_shape(lambda x: jax.jvp(everything, (x,), (x,)), dtype(0.1))
        mixed = jax.eval_shape(lambda x: limits.error_bound(Ternary(np.array([0.2, 0.3])), x, 9), dtype(0.1))
    assert {result.dtype for result in jax.tree.leaves(results)} == {np.dtype(dtype)}
    assert mixed.dtype == np.float64


@pytest.mark.parametrize("bound", [limits.tv_bound, "exact"])
def test_a_bound_that_is_no_error_is_refused(bound):
    with pytest.raises(InputError, match="bound: must be a function that returns an error"):
        limits.max_attributes(limits.Gaussian(1.0), 0.1, 1e5, bound=bound)
