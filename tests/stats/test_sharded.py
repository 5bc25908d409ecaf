import re
from dataclasses import replace
from functools import partial
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from jax.sharding import AxisType, NamedSharding, PartitionSpec

import jbop
from jbop import InputError, losses, stats
from jbop._platform import GPU
from jbop.stats.moments import joined
from tests.stats.test_audit import assert_agrees, on_the_host

pytestmark = pytest.mark.usefixtures("four_devices")

ROWS, GROUPS = 1003, 5
AUTO, EXPLICIT = AxisType.Auto, AxisType.Explicit
MESHES = {
    "auto": ((4,), ("rows",), (AUTO,)),
    "explicit": ((4,), ("rows",), (EXPLICIT,)),
    "mixed": ((2, 2), ("hosts", "chips"), (AUTO, EXPLICIT)),
}


def make_mesh(name="explicit"):
    return jax.make_mesh(*MESHES[name])


def table(rows=ROWS):
    """Sorted ids, so most devices lack most groups; group 3 has one row, and group 4 none."""
    rng = np.random.default_rng(0)
    ids = np.sort(rng.integers(-1, 3, rows)).astype(np.int32)
    ids[-1:] = 3
    return (100 + rng.exponential(size=rows) + ids).astype(np.float32), ids


def assert_matches_numpy(moments, values, ids, weights=None):
    weights = np.ones(len(ids)) if weights is None else weights
    count, mean, variance = np.zeros(GROUPS), np.full(GROUPS, np.nan), np.full(GROUPS, np.nan)
    for group in range(GROUPS):
        x, w = (column[(ids == group) & (weights > 0)].astype(float) for column in (values, weights))
        count[group] = len(x)
        if len(x) > 0:
            mean[group] = np.average(x, weights=w)
        if len(x) > 1:
            variance[group] = np.average((x - mean[group]) ** 2, weights=w) * len(x) / (len(x) - 1)
    moments = jax.device_get(moments)
    np.testing.assert_array_equal(moments.count, count)
    np.testing.assert_allclose(moments.mean, mean, rtol=1e-6)
    np.testing.assert_allclose(moments.variance, variance, rtol=1e-5)


@pytest.mark.parametrize("name", ["explicit", "mixed"])
def test_uneven_rows_give_the_right_moments_and_gradient_on_any_mesh(name):
    values, ids = table()

    def total(values, ids):
        moments = stats.sharded_group_moments(values, ids, GROUPS, mesh=make_mesh(name))
        return jnp.nansum(moments.mean) + jnp.nansum(moments.variance), moments

    gradient, moments = jax.jit(jax.grad(total, has_aux=True))(values, ids)
    assert_matches_numpy(moments, values, ids)
    expected = np.zeros(ROWS)
    for group in range(4):
        x = values[ids == group].astype(float)
        expected[ids == group] = 1 / len(x) + 2 * (x - x.mean()) / max(len(x) - 1, 1)
    np.testing.assert_allclose(gradient, expected, atol=1e-6)


def test_rows_may_start_anywhere():
    mesh = make_mesh()
    values, ids = table(ROWS + 1)
    places = [
        jax.devices()[2],
        NamedSharding(mesh, PartitionSpec()),
        NamedSharding(mesh, PartitionSpec("rows")),
    ]
    for place in places:
        moments = stats.sharded_group_moments(*jax.device_put((values, ids), place), GROUPS, mesh=mesh)
        assert_matches_numpy(moments, values, ids)
        assert moments.sums.sharding.is_fully_replicated
        assert len(moments.sums.devices()) == 4
    with jax.set_mesh(mesh):
        assert_matches_numpy(stats.sharded_group_moments(*table(), GROUPS, mesh=mesh), *table())


def test_a_nan_spoils_only_its_group():
    values, ids = table()
    values[np.flatnonzero(ids == 1)[0]] = np.nan
    assert_matches_numpy(stats.sharded_group_moments(values, ids, GROUPS, mesh=make_mesh()), values, ids)


@pytest.mark.parametrize("rows", [0, 2])
def test_fewer_rows_than_devices(rows):
    assert_matches_numpy(stats.sharded_group_moments(*table(rows), GROUPS, mesh=make_mesh()), *table(rows))


def test_weighted_moments_give_the_bounds_of_one_device(x64):
    values, ids = table()
    values, weights = values.astype(float), np.random.default_rng(1).integers(0, 4, len(ids)) / 2
    sharded = stats.sharded_group_moments(values, ids, GROUPS, mesh=make_mesh("auto"), weights=weights)
    assert_matches_numpy(sharded, values, ids, weights)
    ours, theirs = (
        stats.guarded_bounds(jax.device_get(moments), 0.025, worst=0, best=200)
        for moments in (sharded, stats.group_moments(values, ids, GROUPS, weights=weights))
    )
    np.testing.assert_allclose([ours.low, ours.high], [theirs.low, theirs.high], rtol=1e-12)


def test_many_blocks_on_each_device():
    rows = table(600_001)
    assert_matches_numpy(stats.sharded_group_moments(*rows, GROUPS, mesh=make_mesh("auto")), *rows)


def test_vmap_over_columns():
    values, ids = table()
    columns = np.stack([values, -values, 2 * values])
    moments = jax.vmap(lambda x: stats.sharded_group_moments(x, ids, GROUPS, mesh=make_mesh()))(columns)
    for index, column in enumerate(columns):
        assert_matches_numpy(jax.tree.map(lambda x, i=index: np.asarray(x)[i], moments), column, ids)


def test_the_bootstrap_draws_what_one_device_does():
    arguments = (jax.random.key(3), *table(), GROUPS, 40)
    draws = np.asarray(stats.sharded_bootstrap_means(*arguments, mesh=make_mesh("mixed")))
    np.testing.assert_allclose(draws, stats.bootstrap_means(*arguments), rtol=1e-6)
    assert draws[:, :3].std(0).min() > 0.01


def test_the_bootstrap_has_the_gradient_of_one_device():
    values, ids = table()

    def gradient(bootstrap):
        return jax.jit(jax.grad(lambda x: jnp.nansum(bootstrap(jax.random.key(3), x, ids, GROUPS, 40))))(
            values
        )

    sharded = gradient(partial(stats.sharded_bootstrap_means, mesh=make_mesh()))
    assert np.isfinite(sharded).all()
    np.testing.assert_allclose(sharded, gradient(stats.bootstrap_means), rtol=1e-5)


def test_no_rows_pass_between_devices():
    mesh = make_mesh("auto")
    rows = jax.device_put(table(40_000), NamedSharding(mesh, PartitionSpec("rows")))
    bootstrap = jax.jit(
        lambda x, ids: stats.sharded_bootstrap_means(jax.random.key(0), x, ids, GROUPS, 8, mesh=mesh)
    )
    program = bootstrap.lower(*rows).compile().as_text()
    results = re.findall(
        r"= (.*) (?:all-gather|all-reduce|all-to-all|collective-permute)(?:-start)?\(", program
    )
    sizes = [
        np.prod(list(map(int, shape.split(",")))) for shape in re.findall(r"\[([\d,]+)\]", " ".join(results))
    ]
    assert max(sizes) == 4 * GROUPS * 12


def test_bad_shapes_and_too_many_rows_are_refused():
    moments = partial(stats.sharded_group_moments, num_groups=GROUPS, mesh=make_mesh())
    with pytest.raises(AssertionError, match="shape"):
        moments(np.ones(7), np.zeros(8, int))
    with pytest.raises(AssertionError, match="shape"):
        moments(np.ones(7), np.zeros(7, int), weights=np.ones(8))
    with pytest.raises(InputError, match="values: has more than the limit"):
        jax.eval_shape(moments, *(jax.ShapeDtypeStruct((2**31,), kind) for kind in ("float32", "int32")))


def by_row(mesh, *columns, axes="rows"):
    return jax.device_put(columns, NamedSharding(mesh, PartitionSpec(axes)))


def assert_same_on_every_device(found, expected, tolerance=1e-5):
    for ours, theirs in zip(jax.tree.leaves(found), jax.tree.leaves(expected), strict=True):
        assert ours.sharding.is_fully_replicated
        np.testing.assert_allclose(ours, theirs, rtol=tolerance, atol=1e-7)


def described(values, ids, weights, **options):
    moments = stats.group_moments(values, ids, GROUPS, weights=weights, **options)
    least, greatest = stats.group_extremes(values, ids, GROUPS, **options)
    figures = moments.count, moments.mean, moments.variance, least, greatest
    return jnp.nansum(moments.variance) + (greatest - least)[:4].sum(), figures


def weighted_table():
    return *table(ROWS + 1), np.random.default_rng(1).integers(1, 4, ROWS + 1).astype(np.float32)


@pytest.mark.parametrize("is_jitted", [False, True])
def test_rows_on_explicit_axes_give_one_devices_figures_and_gradient(is_jitted):
    mesh, rows, with_gradient = make_mesh(), weighted_table(), jax.grad(described, has_aux=True)
    expected_gradient, expected = jax.jit(with_gradient)(*rows)
    placed = by_row(mesh, *rows)
    if is_jitted:
        gradient, found = jax.jit(with_gradient)(*placed)
    else:
        _, found = described(*placed)
        # Outside `jit`, JAX needs this for the gradient of any function.
        with jax.set_mesh(mesh):
            gradient, _ = with_gradient(*placed)
    assert_same_on_every_device(found, expected)
    assert gradient.sharding.is_equivalent_to(placed[0].sharding, 1)
    np.testing.assert_allclose(gradient, expected_gradient, atol=1e-6)


def test_rows_may_be_split_over_one_axis_of_two_and_only_the_ids_may_be():
    mesh, (values, ids, weights) = jax.make_mesh((2, 2), ("model", "rows")), weighted_table()
    expected = described(values, ids, weights)
    assert_same_on_every_device(jax.jit(described)(*by_row(mesh, values, ids, weights)), expected)
    assert_same_on_every_device(described(values, *by_row(mesh, ids), weights), expected)


@pytest.mark.parametrize("axes", ["rows", ("model", "rows")])
def test_axis_name_gives_one_devices_figures_and_gradient(axes):
    mesh, rows = jax.make_mesh((2, 2), ("model", "rows")), weighted_table()
    mapped = jax.shard_map(
        partial(described, axis_name=axes), mesh=mesh, in_specs=PartitionSpec(axes), out_specs=PartitionSpec()
    )
    gradient, found = jax.jit(jax.grad(mapped, has_aux=True))(*by_row(mesh, *rows, axes=axes))
    expected_gradient, expected = jax.jit(jax.grad(described, has_aux=True))(*rows)
    assert_same_on_every_device(found, expected)
    np.testing.assert_allclose(gradient, expected_gradient, atol=1e-6)


def test_axis_name_with_several_blocks_in_which_only_the_ids_vary(run_as):
    run_as(replace(GPU, rows_per_block=100))
    mesh, ids = make_mesh(), table(ROWS + 1)[1]
    values = np.random.default_rng(0).normal(size=len(ids) // 4).astype(np.float32)

    @jax.shard_map(mesh=mesh, in_specs=PartitionSpec("rows"), out_specs=PartitionSpec())
    def mapped(ids):
        return described(values, ids, None, axis_name="rows")

    assert_same_on_every_device(jax.jit(mapped)(*by_row(mesh, ids)), described(np.tile(values, 4), ids, None))


def test_a_count_that_wraps_around_over_many_devices_is_never_plausible():
    part = replace(stats.group_moments([1.0, 2.0], [0, 0], 1), count=jnp.array([2**30 + 1], jnp.int32))
    assert joined(jax.tree.map(lambda leaf: jnp.stack([leaf] * 4), part)).count[0] < 0


@pytest.fixture(scope="module")
def adult():
    """Brier costs of the bundled predictions, by sex and race, padded to a multiple of four rows."""
    frame = pd.read_csv(Path(jbop.__file__).parent / "datasets/data/adult_predictions.csv.gz")
    ids = frame.groupby(["sex", "race"]).ngroup().to_numpy()
    columns = [frame[name].to_numpy(np.float32) for name in ("y", "generic", "personalized")]
    extra = (0, -len(ids) % 4)
    return *(np.pad(column, extra) for column in columns), np.pad(ids, extra, constant_values=-1)


@pytest.mark.parametrize("way", ["explicit", "axis_name"])
def test_the_audit_of_adult_on_four_devices_agrees_with_the_host(way, adult, run_as):
    run_as(replace(GPU, rows_per_block=1000))
    y, generic, personalized, ids = adult
    rows, mesh = ((generic - y) ** 2, (personalized - y) ** 2, ids), make_mesh()
    audit = partial(stats.audit, num_groups=ids.max() + 1, loss_range=(0, 1))
    if way == "axis_name":
        specs = {"in_specs": PartitionSpec("rows"), "out_specs": PartitionSpec()}
        audit = jax.jit(jax.shard_map(partial(audit, axis_name="rows"), mesh=mesh, **specs))
    found = audit(*by_row(mesh, *rows))
    assert found.low.sharding.is_fully_replicated
    assert_agrees(jax.device_get(found), on_the_host(*rows, loss_range=(0, 1)), 2e-3)


def test_the_audit_of_sharded_rows_has_one_devices_gradient(adult):
    y, generic, personalized, ids = adult
    rows = (generic - y) ** 2, (personalized - y) ** 2, ids
    gradient = jax.jit(jax.grad(lambda *rows: stats.audit(*rows, ids.max() + 1).gamma_low))
    expected = gradient(*rows)
    assert abs(expected).max() > 1e-3
    np.testing.assert_allclose(gradient(*by_row(make_mesh(), *rows)), expected, rtol=1e-3, atol=1e-6)


def test_a_blend_of_sharded_rows_is_one_devices(adult):
    def blended(y, generic, personalized, ids):
        blend = stats.safe_blend(y, generic, personalized, ids, 10, loss=losses.log, margin=0.05)
        return blend, blend.predict(generic, personalized, ids)

    (blend, served), (expected, expected_served) = blended(*by_row(make_mesh(), *adult)), blended(*adult)
    assert expected.share.max() > 0
    assert_same_on_every_device(blend, expected, 2e-3)
    np.testing.assert_allclose(served, expected_served, rtol=1e-6)
