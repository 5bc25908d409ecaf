"""The tracked objectives: their rule, what training reaches with them, and where they run."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from jax.sharding import AxisType, NamedSharding
from jax.sharding import PartitionSpec as P
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import approx_fprime, minimize_scalar
from scipy.stats import pmean, sem

from jbop import InputError, fair, stats
from tests.lowering import abstract_rows, assert_is_light

GROUPS = 4
MALFARE = fair.tracked_malfare(fair.PowerMean(3), GROUPS, memory=4)
PENALTY = stats.tracked_no_harm([50, 20, 5, 1], temperature=0.5, standard_errors=2.0, memory=4)


def both(states, losses, ids, weights=None, **options):
    first, of_malfare = MALFARE.update(states[0], losses, ids, weights, **options)
    second, of_penalty = PENALTY.update(states[1], losses / 2, losses, ids, weights, **options)
    return first + second, (of_malfare, of_penalty)


def start():
    return MALFARE.init(), PENALTY.init()


def step(states, batch, **options):
    (value, states), gradient = jax.value_and_grad(both, 1, has_aux=True)(states, *batch, **options)
    return states, (value, gradient)


@jax.jit
def run(states, batches):
    return jax.lax.scan(step, states, batches)


def batches(steps=40, seed=0):
    """Most lack group 2, the first ten lack group 3, and all have padding."""
    rng = np.random.default_rng(seed)
    ids = rng.choice([-1, 0, 1, 2, 3], (steps, 8), p=[0.1, 0.5, 0.25, 0.05, 0.1])
    ids[:10] = np.where(ids[:10] == 3, 0, ids[:10])
    losses = np.where(ids < 0, np.nan, rng.exponential(size=ids.shape) * (1 + ids))
    return losses.astype("f4"), ids.astype("i4"), rng.uniform(0.5, 2, ids.shape).astype("f4")


def assert_trees_close(found, expected, rtol=1e-5):
    jax.tree.map(
        lambda a, b: assert_allclose(a, b, rtol=rtol, atol=rtol / 10, equal_nan=False), found, expected
    )


@pytest.mark.parametrize(
    ("malfare", "by_hand", "first"),
    [
        (fair.utilitarian([1, 2, 3, 4]), lambda r: np.average(r, weights=[1, 2, 3, 4]), [0.1, 0.2, 0.3, 0.4]),
        (fair.PowerMean(3, [1, 0, 1, 2]), lambda r: pmean(r, 3, weights=[1, 0, 1, 2]), [0.25, 0, 0.25, 0.5]),
        (fair.PowerMean(np.inf, [1, 1, 0, 1]), lambda r: r[[0, 1, 3]].max(), [1 / 3, 1 / 3, 0, 1 / 3]),
        (fair.Gini([1, 2, 3, 4]), lambda r: np.sort(r) @ [0.1, 0.2, 0.3, 0.4], [0.25] * 4),
    ],
    ids=["utilitarian", "power mean", "maximum", "gini"],
)
def test_it_follows_the_rule_written_out_in_float64(malfare, by_hand, first):
    data = batches()
    data[0][0, :3], data[1][0, :3] = [1, 2, 3.5], [0, 1, 2]  # so that no two risks tie

    def scanned(objective):
        def one(state, batch):
            (value, state), gradient = jax.value_and_grad(objective.update, 1, has_aux=True)(state, *batch)
            return state, (value, gradient, state.risks, state.gradient)

        return jax.lax.scan(one, objective.init(), data)[1]

    expected, seen, multipliers = [], [], np.array(first)
    for t, (losses, ids, weights) in enumerate(zip(*data, strict=True), 1):
        members = (ids[:, None] == np.arange(GROUPS)) * weights[:, None].astype(float)
        seen.append((members.sum(0), np.nan_to_num(losses) @ members))
        ages = np.arange(t)[::-1]
        frequency = np.average([n for n, _ in seen], 0, weights=0.95**ages)
        gradient = members @ (multipliers / np.where(frequency > 0, frequency, 1))
        count, total = np.tensordot(0.75**ages, seen, 1)
        risks = np.where(count > 0, total / np.where(count > 0, count, 1), total.sum() / count.sum())
        multipliers = multipliers + max(1 / (t + 1), 0.05) * (approx_fprime(risks, by_hand) - multipliers)
        expected.append((by_hand(risks), gradient, risks, multipliers))
    expected = tuple(map(np.array, zip(*expected, strict=True)))

    objective = fair.tracked_malfare(malfare, GROUPS, memory=4)
    assert_trees_close(scanned(objective), expected, 3e-5)
    assert_trees_close(jax.jit(scanned)(objective), expected, 3e-5)  # its settings are traced


def test_on_one_repeated_batch_the_penalty_becomes_the_stateless_one():
    rng = np.random.default_rng(0)
    ids, losses = np.repeat([0, 1, 2, 3], [50, 20, 5, 1]), rng.exponential(size=76)

    def one(state, _):
        (value, state), gradient = jax.value_and_grad(PENALTY.update, 2, has_aux=True)(
            state, 0 * losses, losses, ids
        )
        return state, (value, gradient)

    def stateless(losses):
        return stats.no_harm_penalty(0 * losses, losses, ids, GROUPS, temperature=0.5, standard_errors=2.0)

    state, (values, gradients) = jax.lax.scan(one, PENALTY.init(), length=300)
    assert not gradients[0].any()
    assert_trees_close((values[-1], gradients[-1]), jax.jit(jax.value_and_grad(stateless))(losses), 1e-4)
    assert_trees_close(state.bop, -np.bincount(ids, losses) / np.bincount(ids))


def test_the_penalty_tracks_a_weighted_mean_and_variance():
    losses, ids, weights = batches()
    (_, state), _ = run(start(), (losses, ids, weights))
    remembered = weights * 0.75 ** np.arange(40)[::-1, None]
    for group in range(GROUPS):
        benefits, w = -losses[ids == group] / 2, remembered[ids == group]
        assert_allclose(state.bop[group], np.average(benefits, weights=w), rtol=1e-5)
        assert_allclose(state.variance[group], np.cov(benefits, aweights=w, bias=True), rtol=1e-4)


def train(update, state, loss_of, params, sample, steps, rate, seeds):
    """The last parameters of each seed. `sample(key)` draws a batch, whose last column is the ids."""
    optimizer = optax.adam(optax.cosine_decay_schedule(rate, steps))

    def one(carry, key):
        params, optimizer_state, state = carry
        batch = sample(key)
        gradient, state = jax.grad(lambda p: update(state, loss_of(p, *batch), batch), has_aux=True)(params)
        updates, optimizer_state = optimizer.update(gradient, optimizer_state)
        return (optax.apply_updates(params, updates), optimizer_state, state), None

    def of_seed(key):
        return jax.lax.scan(one, (params, optimizer.init(params), state), jax.random.split(key, steps))[0][0]

    return jax.jit(jax.vmap(of_seed))(jax.random.split(jax.random.key(0), seeds))


def rare_group(key):
    ids = (jax.random.uniform(key, (32,)) < 0.01).astype(int)
    return (ids,)


@pytest.mark.parametrize("p", [1, 2, np.inf])
def test_a_group_with_one_row_in_a_hundred_gets_its_half(p):
    # One group wants θ = 0 and the other θ = 1.
    def reached(update, state):
        return train(
            update, state, lambda theta, ids: (theta - ids) ** 2, 0.0, rare_group, 6000, 0.01, 16
        ).mean()

    malfare = fair.PowerMean(p)
    objective = fair.tracked_malfare(malfare, 2)
    tracked = reached(lambda state, losses, batch: objective.update(state, losses, *batch), objective.init())
    own = reached(lambda _, losses, batch: (fair.malfare_objective(malfare, losses, *batch, 2), None), None)
    assert tracked == pytest.approx(0.5, abs=0.02)
    assert own < 0.35


@pytest.mark.parametrize("malfare", [fair.PowerMean(2), fair.egalitarian(), fair.Gini([3, 2, 1])], ids=str)
def test_minibatches_close_nine_tenths_of_the_gap_to_the_convex_optimum(malfare):
    rng = np.random.default_rng(0)
    ids = rng.choice(3, 10_000, p=[0.79, 0.2, 0.01])
    x = rng.normal(size=(10_000, 4)).astype("f4")
    truth = np.array([[2, 1, 0, 0], [2, 0, 1, 0], [-1, 1, 0, 2]])[ids]
    y = (rng.logistic(size=10_000) < (x * truth).sum(1)).astype("f4")
    table = jax.device_put((x, y, ids))

    def loss_of(params, x, y, _):
        return optax.sigmoid_binary_cross_entropy(x @ params, y)

    def sample(key):
        return [column[jax.random.randint(key, (32,), 0, 10_000)] for column in table]

    def reached(update, state):
        found = train(update, state, loss_of, jnp.zeros(4), sample, 6000, 0.01, 4)
        return np.mean(
            [malfare(np.bincount(ids, loss_of(each, *table)) / np.bincount(ids)) for each in found]
        )

    objective = fair.tracked_malfare(malfare, 3)
    tracked = reached(
        lambda state, losses, batch: objective.update(state, losses, batch[-1]), objective.init()
    )
    plain = reached(lambda _, losses, batch: (losses.mean(), None), None)
    optimum = fair.fit(fair.LinearClass(fair.L2Ball(10.0)), malfare, x, y, ids, 3).malfare
    assert optimum - 1e-5 <= tracked <= optimum + 0.1 * (plain - optimum)


def test_the_penalty_reaches_the_full_batch_optimum_from_a_start_at_the_generic_model():
    # A shared slope helps the large group and harms the small one. At first no benefit varies.
    rng = np.random.default_rng(0)
    ids = (np.arange(5000) < 150).astype(int)
    x = rng.normal(size=5000)
    y = np.where(ids == 0, x, 0.2 * x) + 0.3 * rng.normal(size=5000)
    table = jax.device_put((x, y, ids))

    def by_hand(slope):
        benefits = y**2 - (slope * x - y) ** 2
        lows = [benefits[ids == group].mean() - 2 * sem(benefits[ids == group]) for group in (0, 1)]
        return -benefits.mean() + 5 * max(0, -min(lows))

    penalty = stats.tracked_no_harm(np.bincount(ids), standard_errors=2.0)

    def update(state, losses, batch):
        value, state = penalty.update(state, batch[1] ** 2, losses, batch[2])
        return losses.mean() + 5 * value, state

    def sample(key):
        return [column[jax.random.randint(key, (32,), 0, 5000)] for column in table]

    found = train(
        update, penalty.init(), lambda slope, x, y, _: (slope * x - y) ** 2, 0.0, sample, 10_000, 0.003, 8
    )
    assert found.mean() == pytest.approx(minimize_scalar(by_hand, bounds=(0.05, 1)).x, abs=0.03)


@pytest.mark.parametrize(
    ("column", "cell"), [(1, -1), (2, 0), (0, np.nan), (0, np.inf), (1, GROUPS), (1, -2), (2, -1)]
)
def test_padding_changes_nothing_and_a_bad_batch_is_nan_and_leaves_no_trace(column, cell):
    states, _ = run(start(), batches())
    batch = [np.ones(8, "f4"), np.zeros(8, "i4"), np.ones(8, "f4")]
    is_padding = (column, cell) in [(1, -1), (2, 0)]
    batch[column][slice(None) if is_padding else 3] = cell
    for before in (start(), states):
        after, (value, gradient) = jax.jit(step)(before, batch)
        jax.tree.map(assert_array_equal, after, before)
        if is_padding:
            assert np.isfinite(value)
            assert_array_equal(gradient, 0)
        else:
            assert np.isnan([value, gradient[0]]).all()


def test_a_group_keeps_its_risk_through_any_absence():
    objective = fair.tracked_malfare(fair.egalitarian(), 2, memory=1)
    _, state = objective.update(objective.init(), [1.0, 3.0], [0, 1])
    state, values = jax.lax.scan(
        lambda state, _: objective.update(state, [2.0], [0])[::-1], state, length=2000
    )
    assert state.risks.tolist() == [2, 3]
    assert (values == 3).all()


def test_bfloat16_losses_are_summed_in_float32_and_the_state_keeps_its_types(x64):
    losses = jnp.full(4096, 0.1, jnp.bfloat16)
    with jax.numpy_dtype_promotion("strict"):
        states, (value, gradient) = jax.jit(step)(start(), (losses, np.zeros(4096, np.uint8)))
    assert (value.dtype, gradient.dtype) == (jnp.float32, jnp.bfloat16)
    assert_allclose(states[0].risks, float(losses[0]), rtol=1e-6)
    assert jax.tree.map(jax.typeof, states) == jax.tree.map(jax.typeof, start())


def test_vmap_over_seeds_equals_each_seed_alone():
    each = [batches(seed=seed) for seed in range(2)]
    together = jax.vmap(run, (None, 0))(start(), tuple(map(np.stack, zip(*each, strict=True))))
    assert_trees_close(jax.tree.map(lambda leaf: leaf[1], together), run(start(), each[1]))


@pytest.mark.parametrize("kind", [AxisType.Explicit, AxisType.Auto])
def test_sharded_batches_give_one_devices_values_gradients_and_state(kind, four_devices):
    mesh = jax.make_mesh((4,), ("data",), (kind,))
    sharded = jax.device_put(batches(), NamedSharding(mesh, P(None, "data")))
    expected = run(start(), batches())
    assert_trees_close(run(start(), sharded), expected)
    with jax.set_mesh(mesh):
        assert_trees_close(run(start(), sharded), expected)


def test_inside_shard_map_too(four_devices):
    mesh, by_row = jax.make_mesh((4,), ("data",)), P(None, "data")

    @jax.jit
    @jax.shard_map(mesh=mesh, in_specs=by_row, out_specs=(P(), (P(), by_row)))
    def mapped(batches):
        return jax.lax.scan(lambda states, batch: step(states, batch, axis_name="data"), start(), batches)

    assert_trees_close(
        mapped(jax.device_put(batches(), NamedSharding(mesh, by_row))), run(start(), batches())
    )


def through_flax(states, _):
    from flax import serialization

    return serialization.from_bytes(start(), serialization.to_bytes(states))


def through_orbax(states, folder):
    import orbax.checkpoint as ocp

    with ocp.StandardCheckpointer() as checkpointer:
        checkpointer.save(folder / "states", states)
        checkpointer.wait_until_finished()
        return checkpointer.restore(folder / "states", start())


@pytest.mark.parametrize("restored", [through_flax, through_orbax])
def test_training_goes_on_from_a_checkpoint_as_if_it_had_not_stopped(restored, tmp_path):
    states, _ = run(start(), batches())
    later = batches(seed=1)
    jax.tree.map(assert_array_equal, run(restored(states, tmp_path), later), run(states, later))


@pytest.mark.parametrize("objective", [MALFARE, PENALTY], ids=["malfare", "penalty"])
def test_the_gradient_has_no_loop_no_conditional_and_few_operations(objective):
    def update(losses, ids, weights, state):
        columns = [losses] if objective is MALFARE else [weights, losses]
        return objective.update(state, *columns, ids, weights)

    assert_is_light(jax.value_and_grad(update, has_aux=True), *abstract_rows(4096), objective.init())


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: fair.tracked_malfare(max, 2), "must be a PowerMean or a Gini"),
        (lambda: fair.tracked_malfare(fair.Gini([1, 2]), 3), r"weights: must have shape \[3\]"),
        (lambda: fair.tracked_malfare(fair.egalitarian(), 2, memory=0.99), "memory: must be a finite number"),
        (lambda: stats.tracked_no_harm(10), r"group_sizes: must have shape \[groups\]"),
        (lambda: stats.tracked_no_harm([5, -1]), "group_sizes: must not be negative"),
        (lambda: stats.tracked_no_harm([5, 5], margin=[0, 0, 0]), "one for each of 2 groups"),
        (lambda: stats.tracked_no_harm([5, 5], temperature=-1), "temperature: must be 0 or more"),
        (lambda: MALFARE.update(MALFARE.init(), [1.0], [GROUPS]), r"must lie in \[0, 4\)"),
        (lambda: PENALTY.update(PENALTY.init(), [1.0], [1.0], [-2]), r"must lie in \[0, 4\)"),
        (lambda: MALFARE.update(MALFARE.init(), [-1.0], [0]), "must not be negative, unless p is 1 or inf"),
        (
            lambda: MALFARE.update(stats.tracked_no_harm([5]).init(), [1.0], [0]),
            r"state: must have shape \[4\]",
        ),
    ],
)
def test_bad_input_is_refused_with_its_cause(call, cause):
    with pytest.raises(InputError, match=cause):
        call()
