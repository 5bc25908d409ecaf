import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

from jbop import InputError, fair
from jbop.fair.bounds.rademacher import signed_means
from jbop.fair.solver.grouped_rows import sort_by_group
from jbop.fair.solver.risks import rounding

KEY, COUNTS = jax.random.key(3), np.array([900, 500, 100])
GROUP_IDS = np.random.default_rng(0).permutation(np.repeat(np.arange(3), COUNTS))
RATES = np.random.default_rng(1).uniform(0.02, 0.95, (1, 40)) + np.array([[0], [0.05], [-0.02]])
MALFARE = fair.PowerMean(2, COUNTS)


def draw(rng, rates=RATES):
    return (rng.random((len(GROUP_IDS), 40)) < rates[GROUP_IDS]).astype("f4")


def run(losses, malfare=MALFARE, key=KEY, **options):
    return fair.finite_class_bounds(
        key, malfare, losses, GROUP_IDS, 3, **{"loss_range": (0, 1), "delta": 0.1} | options
    )


@pytest.mark.parametrize(("method", "events"), [("certified", 8), ("published", 6)])
def test_it_equals_a_float64_enumeration(method, events):
    losses, eye = draw(np.random.default_rng(2)), np.eye(len(GROUP_IDS), dtype="f4")
    bounds = run(losses, method=method)
    scaled_signs = np.asarray(
        jax.jit(lambda x: signed_means(sort_by_group(x, x[0], jnp.asarray(GROUP_IDS), 3), KEY, 100))(eye),
        float,
    )
    risks = np.array([losses[group == GROUP_IDS].mean(axis=0, dtype=float) for group in range(3)]).T
    rate = np.log(events / 0.1) / COUNTS
    epsilon, monte_carlo = np.sqrt(rate / 2), 0.5 * np.sqrt(2 * rate / 100) * (method == "certified")

    def malfares(risks):
        return stats.pmean(np.maximum(risks, 0), 2, weights=COUNTS, axis=1)

    assert bounds.best == malfares(risks).argmin()
    np.testing.assert_allclose(bounds.risks, risks, rtol=1e-6)
    for group, own in enumerate(np.eye(3)):
        correlations, rest = scaled_signs[group] @ (losses - 0.5), monte_carlo[group] + epsilon[group]
        eta = 2 * correlations.max(axis=1).mean() + 2 * rest
        members = malfares(risks - 2 * eta * own) <= malfares(risks + 2 * epsilon[group] * own).min()
        assert 0 < members.sum() < 40
        np.testing.assert_array_equal(bounds.members[:, group], members)
        np.testing.assert_allclose(bounds.global_bound[group], eta, rtol=1e-5)
        local = 2 * max(correlations[:, members].max(axis=1).mean(), 0) + 2 * rest
        np.testing.assert_allclose(bounds.local_bound[group], local, rtol=1e-5)


def test_the_global_bound_does_not_depend_on_where_the_range_starts():
    losses = draw(np.random.default_rng(2))
    np.testing.assert_allclose(
        run(losses + 100, loss_range=(100, 101)).global_bound, run(losses).global_bound, rtol=1e-6
    )


def test_the_bound_covers_the_winners_curse_and_a_fifth_of_it_does_not():
    rng, coins = np.random.default_rng(4), np.full((3, 40), 0.5)
    trials = [run(draw(rng, coins), key=jax.random.key(seed), method="published") for seed in range(300)]
    ratios = np.array(
        [abs(np.asarray(t.risks)[int(t.best)] - 0.5) / np.asarray(t.local_bound) for t in trials]
    )
    assert (ratios > 1).mean(axis=0).max() <= 0.1
    assert stats.binomtest(int((ratios[:, 0] > 0.2).sum()), 300, 0.1, alternative="greater").pvalue < 1e-3


def test_an_empty_group_is_nan_alone():
    bounds = run(draw(np.random.default_rng(2)), mask=GROUP_IDS != 2)
    np.testing.assert_array_equal(np.isnan(bounds.local_bound), [False, False, True])
    assert not bounds.members[:, 2].any()


def test_a_loss_outside_its_range_is_an_error_or_nan():
    losses = draw(np.random.default_rng(2))
    losses[9, 3] = 1.5
    with pytest.raises(InputError, match=r"losses \(first at row 9\): lies outside the declared loss_range"):
        run(losses)
    with pytest.raises(InputError, match="loss_range: must have 0 ≤ low < high"):
        run(losses, loss_range=(-1, 2))
    bounds = jax.jit(run)(losses)
    assert bounds.best == -1
    assert np.isnan(bounds.local_bound).all()
    assert not bounds.members.any()


def test_equal_losses_round_by_less_than_the_threshold_is_padded():
    levels = np.random.default_rng(0).uniform(0.1, 1, 40).astype("f4")
    bounds = run(np.tile(levels, (len(GROUP_IDS), 1)))
    assert abs(np.asarray(bounds.risks) / levels.astype(float)[:, None] - 1).max() < rounding(levels)
