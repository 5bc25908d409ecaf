"""The light program behind the training objectives: its size, its accuracy, and sharded rows."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.optimize
import scipy.stats
from jax.sharding import AxisType, NamedSharding
from jax.sharding import PartitionSpec as P
from numpy.testing import assert_allclose

from jbop import fair, stats
from tests.lowering import abstract_rows, assert_is_light

GROUPS = 5
OBJECTIVES = {
    "overall_bop": lambda x, ids, **options: stats.overall_bop(x**2, x, **options),
    "group_bop": lambda x, ids, **options: stats.group_bop(x**2, x, ids, GROUPS, **options)[1],
    "min_group_bop": lambda x, ids, **options: stats.min_group_bop(
        x**2, x, ids, GROUPS, temperature=0.5, **options
    ),
    "no_harm_penalty": lambda x, ids, **options: stats.no_harm_penalty(
        x, x**2, ids, GROUPS, temperature=0.5, standard_errors=2.0, **options
    ),
    "power_mean": lambda x, ids, **options: fair.malfare_objective(
        fair.PowerMean(3), x, ids, GROUPS, **options
    ),
    "gini": lambda x, ids, **options: fair.malfare_objective(
        fair.Gini(np.arange(GROUPS)), x, ids, GROUPS, **options
    ),
}


@pytest.mark.parametrize("name", OBJECTIVES)
def test_the_program_has_no_loop_no_conditional_and_few_operations(name):
    def weighted(x, ids, weights):
        return OBJECTIVES[name](x, ids, weights=weights)

    assert_is_light(weighted, *abstract_rows(4096))
    assert_is_light(jax.value_and_grad(weighted), *abstract_rows(4096))
    assert_is_light(jax.value_and_grad(OBJECTIVES[name]), *abstract_rows(1 << 26)[:2])


def test_a_traced_malfare_is_light_too():
    def objective(x, ids, weights, malfare):
        return fair.malfare_objective(malfare, x, ids, GROUPS, weights=weights)

    assert_is_light(jax.value_and_grad(objective), *abstract_rows(4096), fair.PowerMean(3))


def test_forty_million_equal_benefits_keep_six_digits():
    def mean(benefit):
        benefits = jnp.full(40_000_000, benefit)
        return stats.group_bop(benefits, jnp.zeros_like(benefits), jnp.zeros(len(benefits), int), 1)[0]

    assert_allclose(jax.jit(mean)(0.1), 0.1, rtol=5e-7)
    assert_allclose(jax.jit(jax.value_and_grad(mean))(0.1)[0], 0.1, rtol=5e-7)


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize(("center", "spread"), [(0.0, 1.0), (0.1, 0.0), (1e4, 0.01)])
def test_means_and_standard_errors_are_accurate_in_float32(center, spread, is_weighted):
    rng = np.random.default_rng(0)
    x = (center + spread * rng.exponential(size=8000)).astype(np.float32)
    ids = (rng.random(8000) < 0.1).astype(int)
    weights = rng.choice(np.float32([0.1, 0.7]), 8000) if is_weighted else None
    exact = x[ids == 0].astype(float)
    w = weights[ids == 0].astype(float) if is_weighted else np.ones_like(exact)
    mean = np.average(exact, weights=w)
    error = np.sqrt(np.sum((w * (exact - mean)) ** 2) * len(w) / (len(w) - 1)) / w.sum()

    assert_allclose(stats.group_bop(x, 0 * x, ids, 2, weights=weights)[0], mean, rtol=3e-7)
    # So many standard errors dwarf the mean's rounding.
    options = {"margin": [0, np.inf], "standard_errors": 1e9, "weights": weights}
    penalty = stats.no_harm_penalty(0 * x, x, ids, 2, **options)
    assert_allclose((float(penalty) - mean) / 1e9, error, rtol=1e-5, atol=1e-12)


def test_the_weighted_penalty_has_the_gradient_of_its_formula_in_losses_and_weights(x64):
    x, w = np.random.default_rng(0).exponential(size=(2, 9))

    def by_hand(both):
        x, w = both.reshape(2, -1)
        mean = np.average(x, weights=w)
        return mean + 2 * np.sqrt(np.sum((w * (x - mean)) ** 2) * 9 / 8) / w.sum()

    def penalty(x, w):
        return stats.no_harm_penalty(0 * x, x, [0] * 9, 2, standard_errors=2.0, weights=w)

    gradient = np.concatenate(jax.jit(jax.grad(penalty, (0, 1)))(x, w))
    assert_allclose(gradient, scipy.optimize.approx_fprime(np.r_[x, w], by_hand), atol=1e-6)


def test_bad_and_absent_rows_touch_only_their_own_group():
    x = np.array([1, np.inf, np.nan, 2, 3, 4, np.nan, np.nan])
    weights = np.array([1, 1, 1, -1, 2, 3, 0, np.nan])
    found = stats.group_bop(x, np.zeros(8), [0, 0, 1, 2, 2, 3, 3, -1], GROUPS, weights=weights)
    assert_allclose(found, [np.inf, np.nan, np.nan, 4, np.nan])
    assert np.isnan(stats.overall_bop([], []))


def table(rows):
    """Sorted ids, so that most devices lack most groups; group 3 has one row, and group 4 none."""
    rng = np.random.default_rng(0)
    ids = np.sort(rng.integers(-1, 3, rows)).astype(np.int32)
    ids[-1] = 3
    return rng.exponential(size=rows).astype(np.float32), ids, rng.integers(1, 4, rows).astype(np.float32)


def every_objective(scale, x, ids, weights, **options):
    return jnp.stack([each(scale * x, ids, weights=weights, **options) for each in OBJECTIVES.values()])


def values_and_gradients(*arguments, **options):
    values, pull_back = jax.vjp(
        lambda *moving: every_objective(*moving, *arguments[2:], **options), *arguments[:2]
    )
    return values, *pull_back(jnp.ones_like(values))


@pytest.fixture(scope="module")
def on_one_device():
    return jax.jit(values_and_gradients)(1.5, *table(64))


def assert_all_close(found, expected):
    for one, other in zip(found, expected, strict=True):
        assert_allclose(one, other, rtol=1e-5, atol=1e-6, equal_nan=False)


@pytest.mark.parametrize("kind", [AxisType.Explicit, AxisType.Auto])
def test_sharded_rows_give_one_devices_values_and_gradients(kind, on_one_device, four_devices):
    mesh = jax.make_mesh((2, 2), ("data", "model"), (kind,) * 2)
    rows = jax.device_put(table(64), NamedSharding(mesh, P("data")))
    with jax.set_mesh(mesh):
        assert_all_close(jax.jit(values_and_gradients)(1.5, *rows), on_one_device)


def test_only_the_losses_need_be_sharded_and_no_mesh_need_be_set(on_one_device, four_devices):
    x, ids, weights = table(64)
    x = jax.device_put(x, NamedSharding(jax.make_mesh((4,), ("data",)), P("data")))
    assert_all_close(jax.jit(values_and_gradients)(1.5, x, ids, weights), on_one_device)
    assert_allclose(every_objective(1.5, x, ids, weights), on_one_device[0], rtol=1e-5)


def test_inside_shard_map_they_give_one_devices_values_and_gradients(on_one_device, four_devices):
    mesh = jax.make_mesh((2, 2), ("hosts", "chips"))
    by_row = P(mesh.axis_names)

    @jax.jit
    @jax.shard_map(mesh=mesh, in_specs=(P(), by_row, by_row, by_row), out_specs=(P(), P(), by_row))
    def mapped(*arguments):
        return values_and_gradients(*arguments, axis_name=mesh.axis_names)

    x, ids, weights = table(64)
    assert_all_close(
        mapped(1.5, *jax.device_put((x, ids, weights), NamedSharding(mesh, by_row))), on_one_device
    )
    ids[0] = GROUPS
    values, *_ = mapped(1.5, *jax.device_put((x, ids, weights), NamedSharding(mesh, by_row)))
    assert np.isnan(values).tolist() == [False] * 4 + [True] * 2


def test_a_sharded_data_set_is_summed_in_blocks_to_the_same_value(four_devices):
    x, ids, _ = table(40_000)
    lows = [
        (x - 2)[ids == group].mean(dtype=float) - 2 * scipy.stats.sem(x[ids == group]) for group in range(3)
    ]
    rows = jax.device_put((x, ids), NamedSharding(jax.make_mesh((4,), ("data",)), P("data")))
    options = {"margin": [0, 0, 0, np.inf, 0], "standard_errors": 2.0}
    found = stats.no_harm_penalty(rows[0], np.full_like(x, 2), rows[1], GROUPS, **options)
    assert_allclose(found, -min(lows), rtol=1e-6)
