import json
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.stats
from numpy.testing import assert_allclose, assert_array_equal

from jbop import stats
from jbop.datasets import load_adult_predictions
from jbop.stats.gaffke import gaffke_low, gaffke_p_value, three_point_table
from jbop.stats.one_sided import Sample

REFERENCE = json.loads((Path(__file__).parents[1] / "reference" / "bounds.json").read_text(encoding="utf-8"))
COIN, SIGNS = np.array([0.0, 1.0]), np.array([-1.0, 0.0, 1.0])
ROWS, WINS = np.array(
    [
        (n, wins)
        for n in (1, 2, 3, 10, 30, 100, 10**3, 10**4, 10**6, 10**9)
        for wins in sorted({1, 2, n // 100, n // 2, n - 3, n - 1, n})
        if 1 <= wins <= n
    ],
    float,
).T[..., None]
TOSSES = np.stack([ROWS - WINS, WINS], -1)
AWKWARD = {
    "one row": ([0.3], [1]),
    "a fraction of a row": ([0.3, 0.9], [0.3, 0.1]),
    "a spread of 1e-8": ([0.2, 0.2 + 1e-8, 0.2 + 2e-8], [5, 500, 7]),
    "nearly all at worst": ([-1, 1], [1e5, 2]),
    "a trace at the top": ([-1, 1e-4, 1], [0.5, 3e4, 1e-3]),
    "three scales": ([-0.9, -1e-3, 1e-6, 1], [2, 800, 1e6, 0.7]),
}


def sample_of(rows):
    deviations = rows - rows.mean(-1, keepdims=True)
    return Sample(np.float64(rows.shape[-1]), rows.mean(-1), (deviations**2).sum(-1), (deviations**3).sum(-1))


@pytest.mark.parametrize(("dtype", "tolerance"), [(None, 1e-4), (jnp.float64, 1e-4), (jnp.float32, 1e-2)])
def test_the_reference_tables(dtype, tolerance, x64):
    cases = REFERENCE["gaffke"]
    values, counts = (
        np.array([np.pad(c[key], (0, 5 - len(c[key]))) for c in cases]) for key in ("values", "counts")
    )
    worst, level, low, p = (
        np.array([c[key] for c in cases], float) for key in ("worst", "level", "low", "p_value_at_0")
    )
    if dtype is None:
        found = gaffke_low(values, counts, level, worst), gaffke_p_value(values, counts, 0, worst)
    else:
        found = (
            stats.gaffke_bounds(values.astype(dtype), counts, level, worst=worst, best=1).low,
            jax.jit(gaffke_p_value)(values.astype(dtype), counts.astype(dtype), 0, worst.astype(dtype)),
        )
    half_width = np.average(values, 1, counts) - low
    assert_allclose((found[0] - low) / half_width, 0, atol=tolerance)
    assert_allclose(found[1], p, rtol=tolerance)


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-4), (np.float32, 1e-2)])
def test_the_reference_bounds_on_adult(dtype, tolerance, x64):
    adult, cases = load_adult_predictions(), REFERENCE["brier"]
    benefits = (adult["generic"] - adult["y"]) ** 2 - (adult["personalized"] - adult["y"]) ** 2
    parts = [np.asarray(benefits, dtype)[: case["rows"]] for case in cases]
    moments = stats.group_moments(np.concatenate(parts), np.repeat([0, 1, 2], [len(x) for x in parts]), 3)
    guarded, anytime = (np.array([case[key] for case in cases]) for key in ("guarded", "anytime"))
    found = stats.guarded_bounds(moments, 0.025, worst=-1, best=1).low
    assert_allclose((found - guarded) / (moments.mean - guarded), 0, atol=tolerance)
    assert_allclose(stats.anytime_bounds(moments, 0.025, worst=-1, best=1).low, anytime, rtol=1e-5)


def test_two_values_give_clopper_and_pearsons_bound():
    level, exact = np.array([0.5, 0.025, 1e-4, 1e-9]), scipy.stats.beta(WINS, ROWS - WINS + 1)
    assert_allclose((gaffke_low(COIN, TOSSES, level, 0) - exact.ppf(level)) / exact.std(), 0, atol=1e-4)
    single = stats.gaffke_bounds(COIN, TOSSES, level[None], worst=0, best=1).low
    assert (abs(single - exact.ppf(level)) < 1e-2 * exact.std() + 1e-7 * single).all()


@pytest.mark.parametrize("p", [1 - 1e-9, 0.999, 0.99, 0.9, 0.5, 1e-3, 1e-30, 1e-290])
def test_p_values_from_near_one_to_tiny(p):
    exact = scipy.stats.beta(WINS, ROWS - WINS + 1)
    t = np.maximum(exact.ppf(p), 1e-300) if p > 1e-9 else (p ** (1 / WINS)) * WINS / ROWS
    assert_allclose(gaffke_p_value(COIN, TOSSES, t, 0), exact.cdf(t), rtol=1e-4, atol=1e-305)


def test_the_p_value_at_zero_is_mcnemars():
    wins = np.clip(np.round(ROWS / 2 + np.sqrt(ROWS) * np.array([-3, -1, 0, 0.5, 1, 3, 15])), 0, ROWS)
    for ties in (0, 156, 1e9):
        counts = np.stack([ROWS - wins, np.full_like(wins, ties), wins], -1)
        assert_allclose(
            gaffke_p_value(SIGNS, counts, 0, -1), scipy.stats.binom.sf(wins - 1, ROWS, 0.5), rtol=1e-4
        )


@pytest.mark.parametrize("table", AWKWARD)
def test_awkward_tables_agree_with_monte_carlo(table):
    values, counts = map(np.array, AWKWARD[table])
    draws = np.random.default_rng(0).dirichlet([1, *counts], 200_000) @ [-1, *values]
    level = np.array([0.005, 0.1, 0.5])
    misses = (draws[:, None] < gaffke_low(values, counts, level, -1)).mean(0)
    assert_allclose((misses - level) / np.sqrt(level * (1 - level) / len(draws)), 0, atol=4)
    share = np.array([0.01, 0.5, 0.9, 0.99])
    p = gaffke_p_value(values, counts, np.quantile(draws, share), -1)
    assert_allclose((p - share) / np.sqrt(share * (1 - share) / len(draws)), 0, atol=4)


def test_a_table_of_rows_equals_the_table_of_their_counts():
    counts = np.array([700, 19_000, 300])
    rows = np.repeat(SIGNS, counts)
    assert_allclose(gaffke_low(rows, 1, 0.01, -1), gaffke_low(SIGNS, counts, 0.01, -1), rtol=1e-6)


@pytest.mark.parametrize(("scale", "shift"), [(1e-30, 0), (1e40, 0), (1, 1e8), (1e-30, -1e-25)])
def test_bounds_move_with_the_scale_and_the_origin(scale, shift):
    rows = np.random.default_rng(0).beta(1, 4, 50)

    def low(rows, worst, best):
        return gaffke_low(*three_point_table(sample_of(rows), worst, best), 0.025, worst)

    assert_allclose(
        (low(rows * scale + shift, shift, scale + shift) - shift) / scale, low(rows, 0, 1), rtol=1e-6
    )


@pytest.mark.parametrize("run", [lambda f: f, jax.jit], ids=["numpy", "traced"])
def test_tables_at_the_edges(run):
    cases = [  # values, counts, worst, low, p-value at 0
        ([np.nan, 1, -np.inf], [0, 1, 0], -1, -0.9, 0.5),
        ([1e30, 1, -7], [0, 1, 0], -1, -0.9, 0.5),
        ([0, 1, 2], [0, 0, 0], -1, -1, 1),
        ([0, 1, 2], [0, 0, 0], 1, 1, 0),
        ([-1, -1, 2], [3, 4, 0], -1, -1, 1),
        ([0, 1, 2], [1, 1, 1], -np.inf, -np.inf, 1),
        ([0, np.nan, 2], [1, 1, 1], -1, np.nan, np.nan),
        ([0, 1, 2], [1, -1, 1], -1, np.nan, np.nan),
    ]
    values, counts, worst, low, p = (np.array(column, float) for column in zip(*cases, strict=True))
    assert_allclose(run(gaffke_low)(values, counts, 0.05, worst), low, rtol=1e-5)
    assert_allclose(run(gaffke_p_value)(values, counts, 0, worst), p, rtol=1e-5)


def test_tables_without_values_or_without_cases():
    assert gaffke_low(np.zeros(0), np.zeros(0), 0.05, -1) == -1
    assert gaffke_low(SIGNS, np.zeros((0, 3)), 0.05, -1).shape == (0,)


def test_bad_settings_give_nan():
    level, best = np.array([0.05, 0.6, 0, 0.05]), np.array([1, 1, 1, 0.5])
    bounds = stats.gaffke_bounds(COIN, [7, 3], level, worst=0, best=best)
    assert_array_equal(np.isnan([bounds.low, bounds.high]), [[False, True, True, True]] * 2)


def test_first_and_second_derivatives_equal_finite_differences(x64):
    point = np.array([-0.2, 0.1, 0.7, 1.5, 20.25, 3.25, 0.05, -0.5])

    def low(x):
        return gaffke_low(x[..., :3], x[..., 3:6], x[..., 6], x[..., 7])

    steps = 1e-4 * np.eye(8)
    with_slopes = jax.jit(jax.vmap(lambda x, along: jax.jvp(jax.grad(low), (x,), (along,))))
    gradients, hessian = with_slopes(
        np.r_[[point] * 8, point + steps, point - steps], np.tile(np.eye(8), (3, 1))
    )
    assert_allclose(gradients[0], (low(point + steps) - low(point - steps)) / 2e-4, rtol=1e-3)
    assert_allclose(hessian[:8], (gradients[8:16] - gradients[16:]) / 2e-4, rtol=1e-3, atol=1e-6)


def test_the_three_point_table_has_the_rows_moments():
    rows = np.random.default_rng(0).beta(np.array([[0.1], [1], [30]]), 2, (3, 40)) * 3 - 1
    for worst, best, powers in [
        (-1, 2, 4),
        (-1, 1e12, 4),
        (-1, np.inf, 3),
        (-np.inf, 2, 3),
        (-np.inf, np.inf, 2),
    ]:
        values, counts = three_point_table(sample_of(rows), worst, best)
        assert (counts >= 0).all()
        for power in range(min(powers, 3 if best > 2 else 4)):
            assert_allclose((counts * np.where(counts > 0, values, 0) ** power).sum(1), (rows**power).sum(1))


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-4), (np.float32, 1e-2)])
def test_rounded_moments_of_three_values_give_their_own_bounds(dtype, tolerance, x64):
    sizes = np.array([0, 1, 7, 1000, 10**6])
    counts = np.stack(np.meshgrid(sizes, sizes, sizes), -1).reshape(-1, 3)[1:].astype(float)
    values = np.array([-0.3, 0.1, 0.9])
    mean = counts @ values / counts.sum(1)
    sums = [(counts * (values - mean[:, None]) ** power).sum(1) for power in (2, 3)]
    table = jax.jit(lambda *x: three_point_table(Sample(*x), -0.3, 0.9))(
        *np.array([counts.sum(1), mean, *sums], dtype)
    )
    found, ends = [np.asarray(x, float) for x in table], np.array([-0.3, 0.9], dtype)
    for sign, worst in [(1, ends[0]), (-1, -ends[1])]:
        exact = gaffke_low(sign * values, counts, 0.025, worst)
        error = gaffke_low(sign * found[0], found[1], 0.025, worst) - exact
        assert (abs(error) <= tolerance * (sign * mean - exact) + 2 * np.finfo(dtype).eps).all()
