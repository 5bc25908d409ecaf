import re
from dataclasses import replace

import jax
import numpy as np
import pytest
import scipy.stats
from numpy.testing import assert_allclose, assert_array_equal

from jbop import stats
from jbop._platform import CPU, GPU
from jbop.stats._bootstrap import resampled_sums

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


def poisson_counts(rows, draws):
    """`[rows, draws]`, read off a bootstrap in which each row is a group of its own."""
    zeros = np.zeros(rows, np.float32)
    return np.asarray(resampled_sums(KEY, zeros, np.arange(rows), zeros, draws)[0], float)


@pytest.mark.parametrize("groups", [3, 100, 300])
def test_an_accelerator_draws_the_same_counts_and_sums_them_to_float32_precision(groups, run_as):
    run_as(CPU)
    counts = poisson_counts(1000, 20)
    rng = np.random.default_rng(0)
    values = (rng.normal(size=1000) * 10.0 ** rng.integers(-3, 4, 1000)).astype(np.float32)
    ids = rng.integers(-1, groups, 1000)
    members = ids == np.arange(groups)[:, None]
    run_as(replace(GPU, weights_per_tile=1 << 12))
    sums = np.asarray(resampled_sums(KEY, values, ids, np.zeros(groups, np.float32), 20))
    assert_array_equal(sums[0], members @ counts)
    # Two bfloat16 pieces would be off by 3·10⁻⁵.
    assert (abs(sums[1] - members * values @ counts) <= 5e-7 * (members * abs(values) @ counts)).all()


def test_an_accelerators_gradient_is_exact_and_a_bad_row_stays_in_its_group(run_as):
    counts = poisson_counts(1000, 20)
    values, ids = np.random.default_rng(0).normal(size=1000).astype(np.float32), np.arange(1000) % 3
    values[2] = np.inf
    run_as(replace(GPU, weights_per_tile=1 << 12))
    draws, pull_back = jax.vjp(lambda x: stats.bootstrap_means(KEY, x, ids, 3, 20), values)
    assert np.isfinite(draws).all(0).tolist() == [True, True, False]
    (gradient,) = pull_back(np.tile(np.float32([1, 0, 0]), (20, 1)))
    own = counts * (ids == 0)[:, None]
    assert_allclose(np.asarray(gradient)[ids < 2], (own / own.sum(0)).sum(1)[ids < 2], rtol=2e-6)


@pytest.mark.parametrize(
    ("groups", "draws", "dtype"),
    [(4, 1000, "bf16"), (256, 1000, "bf16"), (256, 200, "bf16"), (999, 1000, "f32")],
)
def test_a_gpu_gets_large_tiles_of_bounded_size(groups, draws, dtype):
    rows = jax.ShapeDtypeStruct((10**7,), "float32"), jax.ShapeDtypeStruct((10**7,), "int32")
    function = jax.jit(lambda x, ids: resampled_sums(KEY, x, ids, np.zeros(groups, np.float32), draws))
    text = jax.export.export(function, platforms=["cuda"])(*rows).mlir_module()
    assert int(re.search(rf"select .*tensor<(\d+)x{draws}x{dtype}>", text)[1]) >= 1 << 16
    matrices = re.findall(r"tensor<(\d+)x(\d+)x[a-z]", text)
    assert max(int(height) * int(width) for height, width in matrices) <= GPU.weights_per_tile
