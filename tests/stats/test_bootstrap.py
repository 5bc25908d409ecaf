import jax
import numpy as np
import pytest
import scipy.stats
from numpy.testing import assert_allclose, assert_array_equal

from jbop import stats

KEY, DRAWS = jax.random.key(0), 4000


def test_draws_are_distributed_like_a_plain_bootstrap():
    rng = np.random.default_rng(0)
    values, ids = rng.exponential(size=3000) + 1000, np.arange(3000) % 3
    draws = np.asarray(stats.bootstrap_means(KEY, values, ids, 3, DRAWS), float)
    for group in range(3):
        plain = rng.choice(values[ids == group], (DRAWS, 1000)).mean(1)
        assert scipy.stats.ks_2samp(draws[:, group], plain).pvalue > 1e-3
    assert abs(np.corrcoef(draws.T)[np.triu_indices(3, 1)]).max() < 4 / np.sqrt(DRAWS)
    assert abs(np.corrcoef(draws[1:, 0], draws[:-1, 0])[0, 1]) < 4 / np.sqrt(DRAWS)


def test_an_empty_resample_is_nan_as_often_as_it_should_be_and_spreads_nowhere():
    draws = np.asarray(stats.bootstrap_means(KEY, [5.0, 1.0, 2.0, np.nan, 9.0], [0, 1, 1, 2, -1], 4, DRAWS))
    assert_allclose(np.isnan(draws).mean(0), [np.exp(-1), np.exp(-2), 1, 1], atol=2 / np.sqrt(DRAWS))
    assert np.nanmin(draws[:, 0]) == np.nanmax(draws[:, 0]) == 5


@pytest.mark.parametrize("groups", [3, 100])
def test_draws_depend_on_the_key_and_not_on_the_path(groups):
    values, ids = np.random.default_rng(0).normal(size=300), np.arange(300) % 2
    keys = jax.random.split(KEY)
    draws = jax.vmap(lambda key: stats.bootstrap_means(key, values, ids, groups, 20))(keys)
    assert_allclose(draws[0, :, :2], stats.bootstrap_means(keys[0], values, ids, 2, 20), atol=1e-6)
    assert_array_equal(draws[0, :, :2] == draws[1, :, :2], False)


def test_memory_does_not_hold_draws_times_rows():
    rows = jax.ShapeDtypeStruct((10**6,), "float32"), jax.ShapeDtypeStruct((10**6,), "int32")
    compiled = jax.jit(lambda x, ids: stats.bootstrap_means(KEY, x, ids, 4, 1000)).lower(*rows).compile()
    assert compiled.memory_analysis().temp_size_in_bytes < 50e6
