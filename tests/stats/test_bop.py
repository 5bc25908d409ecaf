import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import approx_fprime
from scipy.special import logsumexp

from jbop import stats

GENERIC, PERSONALIZED = np.random.default_rng(0).uniform(size=(2, 12))
IDS = np.arange(12) % 3  # of four groups, one is absent


def expected_minimum(personalized, temperature):
    bop = np.bincount(IDS, GENERIC - personalized) / 4
    return -temperature * logsumexp(-bop / temperature) if temperature else bop.min()


@pytest.mark.parametrize("temperature", [0.0, 0.01, 0.5])
def test_minimum_and_its_gradient_ignore_an_absent_group(temperature):
    def minimum(personalized, temperature):
        return stats.min_group_bop(GENERIC, personalized, IDS, 4, temperature=temperature)

    value, gradient = jax.jit(jax.value_and_grad(minimum))(PERSONALIZED, temperature)
    assert_allclose(value, expected_minimum(PERSONALIZED, temperature), atol=1e-6)
    assert_allclose(gradient, approx_fprime(PERSONALIZED, expected_minimum, 1e-8, temperature), atol=1e-5)
    assert value <= expected_minimum(PERSONALIZED, 0) + 1e-7


def test_group_and_overall_bop_under_vmap_and_grad():
    batches = jax.vmap(lambda p: stats.group_bop(GENERIC, p, IDS, 4))(np.stack([PERSONALIZED, GENERIC]))
    assert_allclose(batches[0], [*np.bincount(IDS, GENERIC - PERSONALIZED) / 4, np.nan], atol=1e-6)
    assert_array_equal(batches[1], [0, 0, 0, np.nan])
    jacobian = jax.jit(jax.jacobian(lambda g: stats.group_bop(g, PERSONALIZED, IDS, 4)))(GENERIC)
    assert_allclose(jacobian, (np.arange(4)[:, None] == IDS) / 4)
    assert_allclose(stats.overall_bop(GENERIC, PERSONALIZED), (GENERIC - PERSONALIZED).mean(), atol=1e-6)


def test_undefined_minimum_is_nan():
    assert np.isnan(stats.min_group_bop(GENERIC, PERSONALIZED, IDS - 9, 4))
    assert np.isnan(stats.min_group_bop(GENERIC, PERSONALIZED, IDS, 4, temperature=-1.0))


def test_large_close_losses_are_subtracted_in_float64():
    assert_allclose(stats.group_bop(1e8 + GENERIC + 0.01, 1e8 + GENERIC, IDS, 4)[:3], 0.01, rtol=1e-6)


def test_threshold_test_includes_equality():
    assert jax.jit(stats.threshold_test)(jnp.array([0.1, 0.25, 0.3]), 0.25).tolist() == [False, True, True]


def test_lists_of_large_close_losses_keep_their_digits():
    assert float(stats.group_bop([1e8 + 0.01], [1e8], [0], 1)[0]) == pytest.approx(0.01, rel=1e-6)


def test_weights_count_like_repeated_rows():
    weights = np.arange(12) % 4
    repeated = [np.repeat(column, weights) for column in (GENERIC - PERSONALIZED, IDS)]
    bop = np.bincount(repeated[1], repeated[0]) / np.bincount(repeated[1])
    assert_allclose(stats.group_bop(GENERIC, PERSONALIZED, IDS, 4, weights=weights)[:3], bop, atol=1e-6)
    assert_allclose(stats.min_group_bop(GENERIC, PERSONALIZED, IDS, 4, weights=weights), bop.min(), atol=1e-6)
    assert_allclose(stats.overall_bop(GENERIC, PERSONALIZED, weights=weights), repeated[0].mean(), atol=1e-6)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_every_function_keeps_the_datas_precision_under_strict_promotion(dtype, x64, four_devices):
    setting, mesh = np.float64(0.025), jax.make_mesh((2,), ("rows",), (jax.sharding.AxisType.Auto,))
    ends = {"worst": np.int32(-1), "best": np.float64(1)}

    def everything(x, ids):
        moments, options = (
            stats.group_moments(x, ids, 4, weights=ids),
            {"temperature": setting, "weights": ids},
        )
        return (
            stats.individual_bop(x, ids),
            stats.group_bop(x, -x, ids, 4),
            stats.overall_bop(x, -x),
            stats.min_group_bop(x, -x, ids, 4, **options),
            stats.no_harm_penalty(x, -x, ids, 4, margin=np.ones(4), standard_errors=setting, **options),
            stats.t_bounds(moments, setting),
            stats.bernstein_bounds(moments, setting, **ends),
            stats.guarded_bounds(moments, setting, **ends),
            stats.anytime_bounds(moments, setting, **ends),
            stats.gaffke_bounds(x, ids, setting, **ends),
            stats.bootstrap_means(jax.random.key(0), x, ids, 4, 8),
            stats.sharded_group_moments(x, ids, 4, mesh=mesh, weights=ids).mean,
            stats.sharded_bootstrap_means(jax.random.key(0), x, ids, 4, 8, mesh=mesh),
        )

    with jax.numpy_dtype_promotion("strict"):
        results = jax.eval_shape(everything, GENERIC.astype(dtype), IDS)
        assert stats.threshold_test(jnp.asarray(0.1, dtype), setting)
    assert {leaf.dtype for leaf in jax.tree.leaves(results)} == {np.dtype(dtype)}
    assert stats.individual_bop(GENERIC.astype(dtype), PERSONALIZED.astype(dtype)).dtype == dtype
