import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.stats
from numpy.testing import assert_allclose, assert_array_equal

from jbop import stats
from jbop.stats._quantiles import t_critical

VALUES = np.random.default_rng(0).beta(1, 4, 200) * 2 - 1
IDS = np.repeat([0, 1], [40, 160])
METHODS = [
    lambda moments, level: stats.guarded_bounds(moments, level, worst=-1, best=1),
    lambda moments, level: stats.bernstein_bounds(moments, level, worst=-1, best=1),
    stats.t_bounds,
    lambda moments, level: stats.anytime_bounds(moments, level, worst=-1, best=1),
]


def test_guarded_bounds_approximate_gaffkes():
    bounds = METHODS[0](stats.group_moments(VALUES, IDS, 2), 0.025)
    for group in range(2):
        x = VALUES[group == IDS]
        shares = np.random.default_rng(1).dirichlet(np.ones(len(x) + 1), 40_000)
        exact = np.quantile(shares @ np.append(x, -1), 0.025), np.quantile(shares @ np.append(x, 1), 0.975)
        assert_allclose([bounds.low[group], bounds.high[group]], exact, atol=0.02 * (exact[1] - exact[0]))


def test_t_and_bernstein_bounds_equal_their_formulas():
    moments, x = stats.group_moments(VALUES, IDS, 2), VALUES[:40]
    t, bernstein = jax.jit(stats.t_bounds)(moments, 0.025), jax.jit(METHODS[1])(moments, 0.025)
    assert_allclose([t.low[0], t.high[0]], scipy.stats.ttest_1samp(x, 0).confidence_interval(), atol=1e-6)
    slack = np.sqrt(2 * x.var(ddof=1) * np.log(80) / 40) + 7 * 2 * np.log(80) / (3 * 39)
    assert_allclose([bernstein.low[0], bernstein.high[0]], [x.mean() - slack, x.mean() + slack], atol=1e-6)


def test_traced_t_quantile_equals_scipy():
    level, freedom = np.meshgrid([0.4, 0.1, 0.025, 1e-3, 1e-5, 1e-8], [1, 2, 3, 4, 5, 9, 29, 300, 1e5, 2e9])
    assert_allclose(jax.jit(t_critical)(level, freedom), scipy.stats.t.isf(level, freedom), rtol=1e-4)


@pytest.mark.parametrize("method", METHODS)
def test_gradients_are_right_beside_an_empty_and_a_one_row_group(method, x64):
    ids = np.array([0] * 9 + [1])

    def low(values):
        return method(stats.group_moments(values, ids, 3), 0.05).low[0]

    steps = 1e-6 * np.eye(10)
    batched = jax.jit(jax.vmap(low))
    differences = (batched(VALUES[:10] + steps) - batched(VALUES[:10] - steps)) / 2e-6
    assert_allclose(jax.jit(jax.grad(low))(VALUES[:10]), differences, atol=1e-7)


@pytest.mark.parametrize("method", METHODS)
def test_an_empty_group_has_no_bound_and_a_bad_level_is_nan(method):
    moments = stats.group_moments(VALUES, IDS, 3)
    bounds = jax.jit(jax.vmap(method, (None, 0)))(moments, jnp.array([0.05, 0.95]))
    assert (bounds.low[0, 2], bounds.high[0, 2]) == (-np.inf, np.inf)
    assert_array_equal(np.isnan(bounds.low[:, 0]), [False, True])


def test_bounds_never_claim_what_they_cannot_know():
    constant = stats.group_moments(np.full(200, 0.1), IDS, 2)
    assert_array_equal(stats.t_bounds(constant, 0.05).low, -np.inf)
    assert np.isnan(stats.guarded_bounds(constant, 0.05, worst=0.5, best=1).low).all()
    assert_array_equal(stats.guarded_bounds(constant, 0.05, worst=-np.inf, best=1).low, -np.inf)
    weighted = stats.group_moments(VALUES, IDS, 2, weights=np.arange(1, 201))
    assert np.isnan([METHODS[1](weighted, 0.05).low, METHODS[3](weighted, 0.05).low]).all()


def test_an_infinite_end_leaves_the_other_side_its_bound():
    moments = stats.group_moments(VALUES, IDS, 2)
    for method in (stats.guarded_bounds, stats.anytime_bounds):
        bounded, unbounded = (method(moments, 0.05, worst=-1, best=best) for best in (1.0, np.inf))
        assert_array_equal(unbounded.high, np.inf)
        assert (unbounded.low < bounded.low).all()
        assert_allclose(unbounded.low, method(moments, 0.05, worst=-1, best=1e6).low, atol=1e-5)


def test_with_weights_the_added_row_is_as_heavy_as_the_heaviest():
    weights = np.arange(1, 201)
    bounds = stats.guarded_bounds(
        stats.group_moments(VALUES, IDS, 2, weights=weights), 0.025, worst=-1, best=1
    )
    x, w = VALUES[40:], weights[40:] / weights[40:].mean()
    mean = np.average(x, weights=w)
    shares = np.random.default_rng(1).dirichlet(np.ones(161), 20_000)
    low, high = (mean + shares @ np.append(w * (x - mean), w.max() * (end - mean)) for end in (-1, 1))
    exact = np.quantile(low, 0.025), np.quantile(high, 0.975)
    assert_allclose([bounds.low[1], bounds.high[1]], exact, atol=0.02 * (exact[1] - exact[0]))
