"""Every platform's branch: its values on whatever runs the tests, and the program that a GPU would get."""

import re
from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from jbop import stats
from jbop._platform import CPU, GPU, TPU
from jbop.stats.group_sums import ATOMIC_SCATTER, PRODUCT, SERIAL_SCATTER
from tests.stats.test_audit import assert_agrees, on_the_host, sample
from tests.stats.test_moments import brute_force, figures

KERNELS = pytest.mark.parametrize(
    "kernel", [SERIAL_SCATTER, ATOMIC_SCATTER, PRODUCT], ids=["serial", "atomic", "product"]
)
ACCELERATORS = pytest.mark.parametrize("platform", [GPU, TPU], ids=["gpu", "tpu"])


@KERNELS
def test_every_kernel_gives_the_same_sums(kernel):
    rng = np.random.default_rng(0)
    columns, ids = rng.uniform(size=(4, 5000)).astype(np.float32), rng.integers(8, size=5000, dtype=np.int32)
    columns[0, ids == 7], columns[1, (ids == 3).argmax()] = np.nan, np.nan  # id 7 is no group
    expected = np.array([np.bincount(ids, column)[:7] for column in columns]).T
    assert_allclose(jax.jit(kernel.sums, static_argnums=2)(list(columns), ids, 7), expected, rtol=1e-5)


@KERNELS
def test_every_kernel_gives_the_same_maxima(kernel):
    columns, ids = [jnp.array([1.0, -2, 7, 4]), jnp.array([0.0, np.nan, 9, -4])], jnp.array([0, 1, 3, 0])
    found = jax.jit(kernel.maxima, static_argnums=2)(columns, ids, 3)
    assert_array_equal(found, [[4, 0], [-2, np.nan], [-np.inf] * 2])


@ACCELERATORS
def test_an_accelerators_weighted_moments_equal_a_float64_brute_force(platform, run_as):
    run_as(replace(platform, rows_per_block=2048))
    rng = np.random.default_rng(0)
    ids, weights = rng.integers(5, size=5001), rng.lognormal(size=5001).astype(np.float32)
    values = (rng.exponential(size=5001) + 1000 * ids).astype(np.float32)
    moments = stats.group_moments(values, ids, 5, weights=weights)
    assert_array_equal(moments.count, np.bincount(ids))
    assert_allclose(figures(moments), brute_force(values, ids, 5, weights), rtol=2e-5)
    least, greatest = stats.group_extremes(values, ids, 5)
    assert_array_equal(least, [values[ids == group].min() for group in range(5)])
    assert_array_equal(greatest, [values[ids == group].max() for group in range(5)])


def test_a_gpus_audit_agrees_with_the_host(run_as):
    run_as(replace(GPU, rows_per_block=512))
    *rows, weights = sample(0)
    assert_agrees(jax.device_get(stats.audit(*rows, 8, weights=weights)), on_the_host(*rows, weights), 2e-3)


@pytest.fixture(scope="module")
def crowded():
    """More rows in group 0 than a float32 can count, 90% of all, and draws for the ids of the others."""
    rng, rows = np.random.default_rng(0), 19_000_001
    values = rng.standard_exponential(rows, np.float32)
    others = rng.integers(1 << 16, size=rows, dtype=np.int32) * (rng.random(rows, np.float32) > 0.9)
    return values, others


@pytest.mark.parametrize("groups", [64, 1024, 65_536])
def test_a_gpu_keeps_counts_and_digits_when_one_group_holds_most_rows(groups, crowded, run_as):
    run_as(GPU)
    values, ids = crowded[0], crowded[1] % groups
    moments = stats.group_moments(values, ids, groups)
    own = values[ids == 0]
    assert len(own) > 2**24
    assert_array_equal(moments.count, np.bincount(ids))
    assert_allclose(moments.mean[0], own.mean(dtype=float), rtol=2e-6)
    assert_allclose(moments.variance[0], own.var(ddof=1, dtype=float), rtol=1e-5)


def test_a_gpus_large_blocks_of_many_small_groups_are_right(run_as):
    run_as(GPU)
    rng = np.random.default_rng(0)
    values, ids = rng.normal(size=600_001).astype(np.float32), rng.integers(65_536, size=600_001)
    moments = stats.group_moments(values, ids, 65_536)
    assert_array_equal(moments.count, np.bincount(ids))
    assert_allclose(np.nan_to_num(moments.mean) * moments.count, np.bincount(ids, values), atol=1e-5)


def lowered(function, platform, rows=1 << 28):
    columns = [jax.ShapeDtypeStruct((rows,), kind) for kind in ("float32", "int32")]
    return jax.export.export(jax.jit(function), platforms=[platform])(*columns).mlir_module()


def slices_of_all_rows(program):
    pattern = rf"dynamic_slice .*sizes = \[(\d+)\] : \(tensor<{1 << 28}x"
    return [int(size) for size in re.findall(pattern, program)]


def spread(x, ids):
    return stats.group_moments(x, ids, 64).variance.sum()


WALKS = {
    "moments": spread,
    "weighted": lambda x, ids: stats.group_moments(x, ids, 64, weights=x),
    "extremes": lambda x, ids: stats.group_extremes(x, ids, 64),
    "gradient": jax.grad(spread),
    "audit": lambda x, ids: stats.audit(x, -x, ids, 64),
    "audit with a range": lambda x, ids: stats.audit(x, -x, ids, 64, loss_range=(0, 1)),
}


@pytest.mark.parametrize("name", WALKS)
def test_a_gpu_walks_many_rows_in_large_slices(name):
    program = lowered(WALKS[name], "cuda")
    assert min(slices_of_all_rows(program)) >= 1 << 22
    assert not re.search(rf"dot_general.*{GPU.rows_per_block}", program)


def test_a_cpu_walks_slices_that_fit_its_cache_and_a_tpu_keeps_the_product():
    on_cpu, on_tpu = lowered(spread, "cpu"), lowered(spread, "tpu")
    assert max(slices_of_all_rows(on_cpu)) <= CPU.rows_per_block
    assert "dot_general" not in on_cpu
    assert "dot_general" in on_tpu
    assert "stablehlo.scatter" not in on_tpu


def test_a_gradient_adds_two_gathers_and_no_walk():
    """One finds each row's center, and one its cotangent."""
    value, gradient = lowered(spread, "cuda"), lowered(jax.grad(spread), "cuda")

    def added(operation):
        return gradient.count(operation) - value.count(operation)

    assert (added("stablehlo.while"), added('"stablehlo.gather"')) == (0, 2)


def test_a_gradient_compiles_to_no_more_scatters_or_branches_than_the_value():
    rows = [jax.ShapeDtypeStruct((1 << 20,), kind) for kind in ("float32", "int32")]
    cpu = jax.sharding.SingleDeviceSharding(jax.devices("cpu")[0])
    value, gradient = (
        jax.jit(function, in_shardings=cpu).lower(*rows).compile().as_text()
        for function in (spread, jax.grad(spread))
    )
    # Some of XLA's settings turn a scatter into a loop.
    for operation in (r" (?:scatter|while)\(", r" conditional\("):
        assert 0 < len(re.findall(operation, gradient)) <= len(re.findall(operation, value))


@pytest.mark.parametrize("name", ["moments", "weighted", "audit"])
def test_all_rows_terms_are_never_written_out(name):
    rows = [jax.ShapeDtypeStruct((1 << 26,), kind) for kind in ("float32", "float32", "int32")]
    function = {
        "moments": lambda x, _, ids: stats.group_moments(x, ids, 64),
        "weighted": lambda x, w, ids: stats.group_moments(x, ids, 64, weights=w),
        "audit": lambda x, y, ids: stats.audit(x, y, ids, 64),
    }[name]
    cpu = jax.sharding.SingleDeviceSharding(jax.devices("cpu")[0])
    memory = jax.jit(function, in_shardings=cpu).lower(*rows).compile().memory_analysis()
    assert memory.temp_size_in_bytes < 1 << 26


def test_derivatives_of_two_orders_in_both_modes_equal_a_plain_formulas(x64, run_as):
    run_as(replace(GPU, rows_per_block=16))
    rng = np.random.default_rng(0)
    ids = np.arange(40) % 3 - 1
    point = np.stack([rng.exponential(size=40) + 500 * ids, rng.uniform(1, 2, 40)])

    def ours(point):
        moments = stats.group_moments(point[0], ids, 2, weights=point[1])
        least, greatest = stats.group_extremes(point[0], ids, 2)
        return (moments.mean * moments.standard_error + least * greatest).sum()

    def plain(point):
        total = 0
        for group in range(2):
            x, w = point[:, ids == group]
            mean = (w * x).sum() / w.sum()
            error = jnp.sqrt(((w * (x - mean)) ** 2).sum() * len(x) / (len(x) - 1)) / w.sum()
            total += mean * error + x.min() * x.max()
        return total

    for derivative in (jax.jacfwd, jax.hessian, lambda f: jax.jacrev(jax.grad(f))):
        assert_allclose(jax.jit(derivative(ours))(point), jax.jit(derivative(plain))(point), atol=1e-8)


def test_forward_mode_keeps_its_digits_over_many_rows():
    values, ids = jnp.linspace(0, 1, 1 << 22), jnp.zeros(1 << 22, int)
    _, change = jax.jvp(lambda x: stats.group_moments(x, ids, 1).mean, [values], [jnp.full(1 << 22, 0.1)])
    assert_allclose(change, 0.1, rtol=2e-5)
