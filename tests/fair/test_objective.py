import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from scipy import stats

from jbop import InputError
from jbop.fair import Gini, PowerMean, egalitarian, malfare_objective, utilitarian

LOSSES = np.array([0.1, 0.3, 0.8, 0.6, 0.4])


@jax.jit
def value_and_gradient(malfare, losses, group_ids, mask):
    return jax.value_and_grad(lambda z: malfare_objective(malfare, z, group_ids, 3, mask=mask))(losses)


def run(malfare, group_ids, losses=LOSSES, mask=(True,) * 5):
    return value_and_gradient(malfare, losses, np.array(group_ids), np.array(mask))


def test_it_is_the_malfare_of_the_group_means():
    value, _ = run(PowerMean(3, [1, 2, 3]), [0, 0, 1, 2, 2])
    np.testing.assert_allclose(value, stats.pmean([0.2, 0.8, 0.5], 3, weights=[1, 2, 3]), rtol=1e-6)


def test_an_absent_group_is_left_out():
    value, gradient = run(utilitarian([1, 2, 3]), [0, 0, 2, 2, 2])
    np.testing.assert_allclose(value, 0.25 * 0.2 + 0.75 * 0.6, rtol=1e-6)
    np.testing.assert_allclose(gradient, [0.125, 0.125, 0.25, 0.25, 0.25], rtol=1e-6)
    value, gradient = run(Gini([1, 2, 3]), [0, 0, 2, 2, 2])
    np.testing.assert_allclose(value, 0.4 * 0.2 + 0.6 * 0.6, rtol=1e-6)
    np.testing.assert_allclose(gradient, [0.2] * 5, rtol=1e-6)


def test_a_batch_without_weight_has_no_gradient():
    value, gradient = run(utilitarian([0, 1, 0]), [0, 0, 2, 2, 2])
    assert value == 0
    assert not gradient.any()


def test_padding_is_ignored_whatever_it_holds():
    losses = np.array([0.1, 0.3, 0.8, np.nan, np.inf])
    value, gradient = run(utilitarian([1, 1, 1]), [0, 0, 1, -1, 2], losses, [True] * 3 + [False] * 2)
    np.testing.assert_allclose(value, 0.5, rtol=1e-6)
    np.testing.assert_allclose(gradient, [0.25, 0.25, 0.5, 0, 0], rtol=1e-6)


@pytest.mark.parametrize("bad", [-2, 3])
def test_an_id_out_of_range_is_never_dropped_silently(bad):
    assert jnp.isnan(run(utilitarian([1, 1, 1]), [0, 0, 1, 2, bad])[0])
    with pytest.raises(InputError, match=r"group_ids \(first at row 4\): must lie in \[0, 3\)"):
        malfare_objective(utilitarian(), LOSSES, [0, 0, 1, 2, bad], 3)


def test_the_id_minus_one_is_padding_compiled_or_not():
    losses, group_ids = np.array([0.1, 0.3, 0.8, np.nan, 9]), [0, 0, 1, -1, -1]
    value, gradient = run(utilitarian([1, 1, 1]), group_ids, losses)
    np.testing.assert_allclose(
        [value, malfare_objective(utilitarian(), losses, group_ids, 3)], 0.5, rtol=1e-6
    )
    np.testing.assert_allclose(gradient, [0.25, 0.25, 0.5, 0, 0], rtol=1e-6)
    value, gradient = run(utilitarian([1, 1, 1]), [-1] * 5)
    assert value == 0
    assert not gradient.any()


@pytest.mark.parametrize("top", [-2.0, 0.0, 0.5])
def test_regret_may_be_negative_wherever_the_malfare_is_defined(top):
    regrets, group_ids = np.array([-4.0, -2, top, top, top]), [0, 0, 2, 2, 2]
    for malfare, share in [
        (PowerMean(np.inf, [1, 1, 1]), 1),
        (utilitarian([1, 2, 3]), 0.75),
        (Gini([1, 2, 3]), 0.6),
    ]:
        value, gradient = run(malfare, group_ids, regrets)
        np.testing.assert_allclose(value, share * top - 3 * (1 - share), rtol=1e-6)
        np.testing.assert_allclose(gradient, [(1 - share) / 2] * 2 + [share / 3] * 3, rtol=1e-6)
    assert jnp.isnan(run(PowerMean(2, [1, 1, 1]), group_ids, regrets)[0])
    with pytest.raises(InputError, match="must not be negative, unless p is 1 or inf"):
        malfare_objective(PowerMean(2), regrets, group_ids, 3)


def test_row_weights_give_weighted_means_and_zero_leaves_a_row_out():
    weighted = jax.jit(lambda w: malfare_objective(PowerMean(3), LOSSES, [0, 0, 1, 2, 2], 3, weights=w))
    np.testing.assert_allclose(weighted(np.array([3.0, 1, 0, 1, 4])), stats.pmean([0.15, 0.44], 3), rtol=1e-6)
    assert jnp.isnan(weighted(np.array([3.0, -1, 0, 1, 4])))


def test_an_optax_loop_reaches_the_egalitarian_optimum():
    # One constant for targets 0 (nine rows) and 2 (one row): the mean loss wants 0.2, the worst group 1.
    targets, group_ids = jnp.array([0.0] * 9 + [2.0]), jnp.array([0] * 9 + [1])
    optimizer = optax.sgd(optax.cosine_decay_schedule(0.05, 300))

    def objective(params):
        return malfare_objective(egalitarian(), (params["bias"] - targets) ** 2, group_ids, 2)

    def step(state, _):
        params, optimizer_state = state
        updates, optimizer_state = optimizer.update(jax.grad(objective)(params), optimizer_state)
        return (optax.apply_updates(params, updates), optimizer_state), None

    start = {"bias": jnp.zeros(())}
    (params, _), _ = jax.lax.scan(step, (start, optimizer.init(start)), length=300)
    np.testing.assert_allclose(params["bias"], 1, atol=1e-3)
