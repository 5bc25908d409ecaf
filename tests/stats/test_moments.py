import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from jbop import stats
from jbop.stats._group_moments import group_extremes
from jbop.stats.one_sided import Sample

MANY = 600_001  # several blocks, the last one partial


def brute_force(values, ids, groups, weights=None):
    """Mean, variance, standard error and summed cubes of the units, in float64."""
    figures = []
    for group in range(groups):
        x = values[ids == group].astype(float)
        w = np.ones(len(x)) if weights is None else weights[ids == group].astype(float)
        mean, n = np.average(x, weights=w), len(x)
        units = w / w.mean() * (x - mean)
        variance = np.average((x - mean) ** 2, weights=w) * n / (n - 1)
        figures.append([mean, variance, units.std(ddof=1) / np.sqrt(n), (units**3).sum()])
    return np.transpose(figures)


def figures(moments):
    return np.array([moments.mean, moments.variance, moments.standard_error, Sample.of(moments).cubes])


@pytest.mark.parametrize("rows", [500, MANY])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_moments_equal_a_float64_brute_force(rows, is_weighted):
    rng = np.random.default_rng(0)
    ids = rng.integers(5, size=rows)
    values = (rng.exponential(size=rows) + 1000 * ids).astype(np.float32)
    weights = rng.lognormal(size=rows).astype(np.float32) if is_weighted else None
    moments = stats.group_moments(values, ids, 5, weights=weights)
    assert_array_equal(moments.count, np.bincount(ids))
    assert_allclose(figures(moments), brute_force(values, ids, 5, weights), rtol=2e-5)


def test_a_small_group_far_from_the_others_is_still_accurate():
    ids, values = np.zeros(MANY, int), np.random.default_rng(0).normal(size=MANY).astype(np.float32)
    ids[1:4], values[1:4] = 1, [1e6, 1e6 + 1, 1e6 + 2]
    assert stats.group_moments(values, ids, 5).variance[1] == 1


def test_forty_million_float32_rows_keep_their_count_and_digits():
    moments = stats.group_moments(jnp.full(40_000_000, 0.1), jnp.zeros(40_000_000, int), 1)
    assert moments.count[0] == 40_000_000
    assert_allclose(moments.mean, 0.1, rtol=1e-7)
    assert moments.variance[0] == 0


def test_float32_error_does_not_grow_with_rows():
    values = np.random.default_rng(0).choice(np.float32([-1, 0, 1]), 2**24 + 5, p=[0.04, 0.9, 0.06])
    moments = stats.group_moments(values, np.zeros(len(values), np.int32), 1)
    assert_allclose(moments.mean, values.mean(dtype=float), rtol=1e-5)
    assert_allclose(moments.variance, values.var(ddof=1, dtype=float), rtol=2e-5)


@pytest.mark.parametrize("seed", range(5))
def test_merging_any_split_in_any_order_gives_the_whole(seed, x64):
    rng = np.random.default_rng(seed)
    values, ids, weights = rng.gamma(1, size=60) + 1e6, np.sort(np.arange(60) % 3), rng.uniform(1, 5, 60)
    part = np.digitize(np.arange(60), np.sort(rng.integers(60, size=2)))
    a, b, c = (
        stats.group_moments(values, np.where(part == i, ids, -1), 3, weights=weights) for i in range(3)
    )
    for merged in (
        stats.merge(stats.merge(a, b), c),
        stats.merge(c, stats.merge(a, b)),
        stats.merge(a, stats.merge(b, c)),
    ):
        assert_allclose(figures(merged), brute_force(values, ids, 3, weights), rtol=1e-7)


def test_a_running_state_in_scan_equals_one_pass():
    values = np.random.default_rng(0).exponential(size=(500, 20)).astype(np.float32) + 100
    ids = np.arange(values.size).reshape(values.shape) % 3

    def step(state, batch):
        return stats.merge(state, stats.group_moments(*batch, 3)), None

    state, _ = jax.lax.scan(step, stats.empty_moments(3), (values, ids))
    assert_allclose(figures(state), brute_force(values.ravel(), ids.ravel(), 3), rtol=1e-5)


def test_a_count_past_int32_is_never_a_plausible_number():
    moments = stats.group_moments([1.0, 2.0, 3.0], [0, 0, 0], 1)
    doubled = jax.lax.fori_loop(0, 33, lambda _, m: stats.merge(m, m), moments)
    assert doubled.count[0] < 0
    assert np.isnan(doubled.mean[0])


def test_bad_rows_stay_in_their_own_group():
    values, ids = [1.0, 3.0, np.nan, 7.0, np.nan, np.inf, 5.0, 9.0], [0, 0, 1, 2, -1, 9, 3, 0]
    moments = stats.group_moments(values, ids, 5, weights=[2, 2, 1, 1, 1, 1, -1, 0])
    assert_array_equal(moments.count, [2, 1, 1, 1, 0])
    assert_array_equal(moments.mean, [2, np.nan, 7, np.nan, np.nan])
    assert_array_equal(moments.variance, [2, np.nan, np.nan, np.nan, np.nan])


def test_no_rows_and_wrong_shapes():
    assert stats.group_moments(jnp.zeros(0), jnp.zeros(0, int), 2).count.tolist() == [0, 0]
    with pytest.raises(TypeError, match="integers"):
        stats.group_moments([1.0], [0.5], 1)
    with pytest.raises(AssertionError):
        stats.group_moments([1.0, 2.0], [0], 1)


def test_gradients_through_several_blocks():
    rng = np.random.default_rng(0)
    values, ids = rng.normal(size=MANY).astype(np.float32), rng.integers(2, size=MANY)
    gradient = jax.grad(lambda x: stats.group_moments(x, ids, 3).variance[0])(values)
    own = ids == 0
    assert_allclose(gradient * (own.sum() - 1), 2 * own * (values - values[own].mean(dtype=float)), atol=1e-5)


def test_nan_padding_has_a_zero_gradient():
    def spread(values, weights):
        return stats.group_moments(values, jnp.array([0, 0, -1]), 1, weights=weights).variance[0]

    by_value, by_weight = jax.grad(spread, (0, 1))(jnp.array([-1.0, 1.0, np.nan]), jnp.ones(3))
    assert_allclose([by_value, by_weight], [[-2, 2, 0], [0, 0, 0]], atol=1e-6)


@pytest.mark.parametrize("rows", [500, MANY])
def test_extremes_equal_numpys(rows):
    rng = np.random.default_rng(0)
    values, ids = rng.normal(size=rows).astype(np.float32), rng.integers(-1, 4, size=rows)
    values[ids == -1], values[(ids == 3).argmax()] = np.nan, np.nan
    least, greatest = group_extremes(values, ids, 5)
    assert_array_equal(least, [values[ids == group].min(initial=np.inf) for group in range(5)])
    assert_array_equal(greatest, [values[ids == group].max(initial=-np.inf) for group in range(5)])


def test_tied_rows_share_an_extremes_gradient():
    values, ids = jnp.array([1.0, 1.0, 3.0, np.nan, 0.0]), jnp.array([0, 0, 0, -1, -1])
    least, greatest = jax.jit(jax.jacrev(lambda x: group_extremes(x, ids, 2)))(values)
    assert_array_equal(least, [[0.5, 0.5, 0, 0, 0], [0] * 5])
    assert_array_equal(greatest, [[0, 0, 1, 0, 0], [0] * 5])
