"""The bounds against true risks. Every call has 4,096 padded rows of three features, and so compiles once."""

import jax
import numpy as np
import pytest
from scipy import special, stats

from jbop import InputError, fair
from jbop.fair.bounds.experiment import TRUTH

DELTA, REPEATS = 0.2, 120


@pytest.mark.parametrize("method", ["certified", "published"])
def test_the_bounds_hold_where_they_are_nearly_tight_and_fail_when_shrunk(method):
    # Group 0 pins θ to the edge of the ball. The others' labels are coin flips on the longest possible row, so
    # their losses have the largest variance that the range allows.
    rng, counts, ratios = np.random.default_rng(0), np.array([600, 200, 60]), []
    group_ids, x = np.repeat([0, 1, 2, 0], [*counts, 4096 - counts.sum()]), np.ones((4096, 3))
    hypotheses, malfare = fair.LinearClass(fair.L2Ball(0.5)), fair.utilitarian([20, 1, 1])
    for key in jax.random.split(jax.random.key(0), REPEATS):
        y = (group_ids == 0) | (rng.random(4096) < 0.5)
        bounds = fair.generalization_bounds(
            key,
            hypotheses,
            malfare,
            x,
            y,
            group_ids,
            3,
            delta=DELTA,
            method=method,
            mask=np.arange(4096) < 860,
        )
        score, local = np.asarray(bounds.fit.params, float).sum(), np.asarray(bounds.local_bound)
        assert (local < np.asarray(bounds.global_bound))[1:].all()
        ratios.append((abs(np.logaddexp(0, score) - score / 2 - np.asarray(bounds.fit.risks)) / local)[1:])

    def is_refuted(scale):
        misses = int((np.array(ratios) > scale).sum())
        return stats.binomtest(misses, 2 * REPEATS, DELTA, alternative="greater").pvalue < 1e-3

    assert (np.array(ratios) > 1).mean(axis=0).max() <= DELTA
    assert not is_refuted(1)
    assert is_refuted(1 / 8)


@pytest.mark.parametrize("malfare", [fair.utilitarian([70, 25, 5]), fair.egalitarian()])
def test_the_experiment_has_bounds_above_deviations_that_fall_with_the_sample(malfare):
    trials = fair.localization_experiment(jax.random.key(1), malfare, [20, 400, 4000] * 3)
    for trial in trials:
        np.testing.assert_array_equal(trial.bounds.count, np.array([14, 5, 1]) * trial.num_rows // 20)
        assert (trial.deviation < trial.bounds.local_bound).all()
        assert (trial.bounds.local_bound <= trial.bounds.global_bound).all()
    assert (np.diff([trial.bounds.local_bound for trial in trials[:3]], axis=0) < 0).all()
    assert np.mean([trial.deviation for trial in trials[2::3]]) < 0.03


def test_the_experiments_true_risks_equal_a_monte_carlo_estimate():
    (trial,) = fair.localization_experiment(jax.random.key(2), fair.egalitarian(), [1000])
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, (400_000, 3))
    y, scores = (
        rng.random((3, len(x))) < special.expit(np.array(TRUTH) @ x.T),
        x @ np.asarray(trial.bounds.fit.params),
    )
    losses = np.logaddexp(0, scores) - y * scores
    np.testing.assert_array_less(abs(trial.true_risks - losses.mean(axis=1)), 4 * stats.sem(losses, axis=1))


def test_the_approximation_predicts_the_bounds_of_a_larger_sample():
    small, large = fair.localization_experiment(
        jax.random.key(3), fair.utilitarian([70, 25, 5]), [1000, 4000]
    )
    predicted = fair.approximate_bounds(small.bounds, large.bounds.count)
    np.testing.assert_allclose(predicted, large.bounds.local_bound, rtol=0.1)


def test_the_averages_alone_are_those_inside_the_bounds():
    rng, key, hypotheses = np.random.default_rng(0), jax.random.key(5), fair.LinearClass(fair.L2Ball(2))
    x, group_ids = rng.uniform(-1, 1, (4096, 3)), rng.integers(3, size=4096)
    bounds = fair.generalization_bounds(
        key, hypotheses, fair.egalitarian(), x, x[:, 0] > 0, group_ids, 3, delta=0.1
    )
    np.testing.assert_allclose(
        fair.rademacher_averages(key, hypotheses, x, group_ids, 3), bounds.global_rademacher, rtol=1e-6
    )


@pytest.mark.parametrize("sizes", [[], [10], [100.5]])
def test_the_experiment_refuses_bad_sizes(sizes):
    with pytest.raises(InputError, match="sample_sizes"):
        fair.localization_experiment(jax.random.key(0), fair.egalitarian(), sizes)
