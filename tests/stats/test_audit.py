"""The audit on the device, against the audit on the host."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import AxisType, NamedSharding, PartitionSpec
from numpy.testing import assert_allclose

import jbop
from jbop import stats

ROWS, GROUPS = 1200, 8
BOUNDED = (0.0, 1.0)


def sample(seed, loss_range=None):
    """Group 3 is empty, group 0 is tiny, and a tenth of the rows are padding."""
    rng = np.random.default_rng(seed)
    ids = rng.choice([-1, 0, 1, 2, 4, 5, 6, 7], ROWS, p=[0.1, 0.01, 0.04, 0.05, 0.1, 0.1, 0.2, 0.4])
    losses = rng.beta(0.3, 2, (2, ROWS)) if loss_range else rng.lognormal(0, [[1.5], [0.3]], (2, ROWS))
    losses[:, ids < 0] = np.nan
    return (
        losses[0],
        losses[1] * rng.choice([0.1, 1]),
        ids,
        rng.lognormal(0, 0.5, ROWS) * (rng.random(ROWS) > 0.05),
    )


def assert_agrees(found, host, tolerance):
    seen = np.array([group.key["group"] for group in host.groups])
    for name in ("bop", "low", "high", "p_value", "tipping_loss"):
        expected = [getattr(group, name) for group in host.groups]
        assert_allclose(np.asarray(getattr(found, name))[seen], expected, rtol=tolerance, atol=tolerance / 10)
    gamma = [found.gamma, found.gamma_low, found.gamma_high]
    assert_allclose(gamma, list(vars(host.gamma).values()), rtol=tolerance, atol=tolerance / 10)
    assert stats.VERDICTS[found.verdict] == host.verdict
    assert [stats.GROUP_VERDICTS[code] for code in np.asarray(found.group_verdict)[seen]] == [
        g.verdict for g in host.groups
    ]


def on_the_host(generic, personalized, ids, weights=None, **options):
    rows = ids >= 0
    return jbop.audit_losses(
        generic[rows],
        personalized[rows],
        ids[rows],
        weights=None if weights is None else weights[rows],
        **options,
    )


@pytest.mark.parametrize("is_double", [False, True])
@pytest.mark.parametrize("loss_range", [None, BOUNDED])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_it_agrees_with_the_host(is_weighted, loss_range, is_double):
    for seed in range(6):
        *rows, weights = sample(seed, loss_range)
        rows[2] = np.where((rows[2] == 0) & (seed % 2 == 1), 1, rows[2])
        options = {
            "weights": weights if is_weighted else None,
            "loss_range": loss_range,
            "alpha": 0.1,
            "margin": seed / 6,
        }
        with jax.enable_x64(is_double), jax.numpy_dtype_promotion("strict"):
            found = jax.device_get(stats.audit(*rows, GROUPS, **options))
        assert_agrees(found, on_the_host(*rows, **options), 1e-6 if is_double else 2e-3)
        assert (found.count[3], found.low[3], found.high[3], found.p_value[3]) == (0, -np.inf, np.inf, 1)


@pytest.mark.parametrize("loss_range", [None, BOUNDED])
def test_many_rows_are_summed_in_parts(loss_range, x64):
    """The last part overlaps the one before, and group 7 has rows in the first part alone."""
    rng, rows = np.random.default_rng(0), 600_001
    generic, personalized = rng.beta(0.3, 2, (2, rows))
    ids, weights = rng.integers(-1, 7, rows), rng.integers(3, size=rows).astype(float)
    ids[:90] = 7

    def in_parts(losses):
        found = stats.audit(generic, losses, ids, GROUPS, weights=weights, loss_range=loss_range)
        return found.gamma_low, found

    def at_once(losses):
        moments = stats.group_moments(generic - losses, ids, GROUPS, weights=weights)
        extremes = stats.group_extremes(generic - losses, np.where(weights > 0, ids, -1), GROUPS)
        ends = {"loss_range": loss_range} if loss_range else {"extremes": extremes}
        return stats.audit_moments(moments, **ends).gamma_low

    gradient, found = jax.jit(jax.grad(in_parts, has_aux=True))(personalized)
    assert_agrees(found, on_the_host(generic, personalized, ids, weights, loss_range=loss_range), 1e-6)
    assert_allclose(gradient, jax.jit(jax.grad(at_once))(personalized), rtol=1e-6, atol=1e-12)


def test_rounding_is_no_verdict():
    losses = np.random.default_rng(0).uniform(1, 2, ROWS).astype(np.float32)
    nudged = np.where(np.arange(ROWS) % 2, np.nextafter(losses, np.float32(3)), losses)
    assert stats.VERDICTS[stats.audit(losses, nudged, np.zeros(ROWS, int), GROUPS).verdict] == "undecided"


def test_running_moments_in_a_scan_under_vmap():
    samples = [sample(seed)[:3] for seed in range(2)]

    def running(*rows):
        def add(state, batch):
            moments, least, greatest = state
            benefits, ids = batch[0] - batch[1], batch[2]
            low, high = stats.group_extremes(benefits, ids, GROUPS)
            moments = stats.merge(moments, stats.group_moments(benefits, ids, GROUPS))
            extremes = jnp.minimum(least, low), jnp.maximum(greatest, high)
            return (moments, *extremes), stats.audit_moments(moments, extremes=extremes)

        start = stats.empty_moments(GROUPS), jnp.full(GROUPS, jnp.inf), jnp.full(GROUPS, -jnp.inf)
        return jax.lax.scan(add, start, [x.reshape(3, -1) for x in rows])[1]

    found = jax.device_get(jax.jit(jax.vmap(running))(*map(np.stack, zip(*samples, strict=True))))
    for index, rows in enumerate(samples):
        assert_agrees(jax.tree.map(lambda leaf, i=index: leaf[i, -1], found), on_the_host(*rows), 2e-3)


@pytest.mark.parametrize(("loss_range", "axis"), [(None, AxisType.Explicit), (BOUNDED, AxisType.Auto)])
def test_sharded_rows(loss_range, axis, four_devices):
    *rows, weights = sample(0, loss_range)
    sharding = NamedSharding(jax.make_mesh((4,), ("rows",), (axis,)), PartitionSpec("rows"))
    *placed, placed_weights = jax.device_put([*rows, weights], sharding)
    audit = partial(stats.audit, num_groups=GROUPS, loss_range=loss_range)
    found = (jax.jit(audit) if axis == AxisType.Explicit else audit)(*placed, weights=placed_weights)
    assert_agrees(jax.device_get(found), on_the_host(*rows, weights, loss_range=loss_range), 2e-3)


@pytest.mark.parametrize("loss_range", [None, BOUNDED])
def test_gradients_equal_finite_differences_of_the_host(loss_range, x64):
    generic, personalized, ids, _ = sample(1, loss_range)
    ids, direction = (
        np.where(ids == 0, 1, ids),
        np.random.default_rng(0).normal(size=ROWS) * np.nan_to_num(personalized),
    )

    def bounds(personalized):
        found = stats.audit(generic, personalized, ids, GROUPS, loss_range=loss_range)
        return found.gamma_low + 2 * found.gamma_high

    ahead, behind = (
        on_the_host(generic, personalized + h * direction, ids, loss_range=loss_range).gamma
        for h in (1e-4, -1e-4)
    )
    expected = (ahead.low - behind.low + 2 * (ahead.high - behind.high)) / 2e-4
    assert jax.jit(jax.grad(bounds))(personalized) @ direction == pytest.approx(expected, rel=1e-3)


def test_bad_input_raises_or_under_jit_is_undecided():
    ones, ids = np.ones(ROWS), np.arange(ROWS) % GROUPS
    audit = partial(
        stats.audit, personalized_loss=0 * ones, group_ids=ids, num_groups=GROUPS, loss_range=BOUNDED
    )
    jitted = jax.jit(lambda generic, alpha: audit(generic, alpha=alpha))
    assert stats.VERDICTS[jitted(ones, 0.05).verdict] == "all_benefit"
    for first, alpha, message in [
        (2.0, 0.05, "group 0.*loss_range"),
        (np.nan, 0.05, "not finite"),
        (1.0, 0.95, "alpha"),
    ]:
        generic = np.r_[first, ones[1:]]
        with pytest.raises(jbop.InputError, match=message):
            audit(generic, alpha=alpha)
        found = jitted(generic, alpha)
        assert (stats.VERDICTS[found.verdict], np.isnan(found.gamma_low)) == ("undecided", True)
    with pytest.raises(jbop.InputError, match=r"use jbop\.stats\.audit"):
        jax.jit(lambda losses: jbop.audit_losses(losses, 0 * losses, ids))(ones)
    with pytest.raises(jbop.InputError, match="either loss_range or extremes"):
        stats.audit_moments(stats.empty_moments(2))
