import jax
import numpy as np
import pytest
import scipy.optimize
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp

from jbop.stats.anytime import STAKES, alarm_step, anytime_low, anytime_p_value, log_evidence

PRIOR = 1 / np.arange(4, 32) / (1 / np.arange(4, 32)).sum()
VALUES = np.array([-1.0, 0.05, 1.0])
COUNTS = np.array([[0, 1, 0], [0, 0, 5], [2.5, 300, 6], [1e4, 0, 1], [4e6, 9e8, 5e6]])
NO_WEALTH = np.full(len(STAKES), -np.inf)


def log_wealth(t, counts):
    return logsumexp(counts @ np.log1p(np.outer((VALUES - t) / (t + 1), STAKES)), b=PRIOR)


@pytest.mark.parametrize("level", [0.5, 0.025, 1e-9])
def test_the_bound_is_where_the_wealth_reaches_its_goal(level):
    exact = np.array(
        [
            scipy.optimize.brentq(lambda t, c: log_wealth(t, c) + np.log(level), -1 + 1e-15, 1, (c,), 1e-16)
            for c in COUNTS
        ]
    )
    half_width = COUNTS @ VALUES / COUNTS.sum(1) - exact
    assert_allclose((anytime_low(VALUES, COUNTS, level, -1) - exact) / half_width, 0, atol=1e-6)
    assert_allclose(jax.jit(anytime_low)(VALUES, COUNTS, level, -1), exact, rtol=1e-4)
    p = [min(1, np.exp(-log_wealth(-0.01, c))) for c in COUNTS[:3]]
    assert_allclose(anytime_p_value(VALUES, COUNTS[:3], -0.01, -1), p)


def test_stopping_at_the_first_gain_keeps_the_level():
    signs = np.array([-1.0, 0.0, 1.0])
    counts = np.random.default_rng(0).multinomial(20, [0.2, 0.6, 0.2], (500, 100)).cumsum(1)
    assert 0.01 < (anytime_p_value(signs, counts, 0, -1) <= 0.2).any(1).mean() < 0.2


@pytest.mark.parametrize("run", [lambda f: f, jax.jit], ids=["numpy", "traced"])
def test_the_alarm_follows_its_recursion(run):
    wealth, logs = 0, NO_WEALTH
    for k, counts in enumerate(np.array([[3, 20, 1], [0, 0, 0], [9, 40.5, 0]]), 1):
        payoffs = 1 - np.outer((VALUES + 0.02) / 1.02, STAKES)
        wealth = (wealth + 10 / (k + 9) / (k + 10)) * (payoffs ** counts[:, None]).prod(0)
        logs = run(alarm_step)(logs, k, np.where(counts > 0, VALUES, np.nan), counts, 0.02, 1)
        assert_allclose(run(log_evidence)(logs), np.log(PRIOR @ wealth), atol=1e-5)
    assert_array_equal(run(log_evidence)(NO_WEALTH), -np.inf)


def test_alarms_are_rare_without_harm_and_come_soon_after_a_long_gain_ends():
    rng, signs = np.random.default_rng(0), np.array([-1.0, 0.0, 1.0])

    def share_alarmed(chances_by_batch):
        logs, peak = NO_WEALTH, -np.inf
        for k, chances in enumerate(chances_by_batch, 1):
            logs = alarm_step(logs, k, signs, rng.multinomial(200, chances, 400), 0, 1)
            peak = np.maximum(peak, log_evidence(logs))
        return (peak >= np.log(1 / 0.1)).mean()

    assert share_alarmed([[0.1, 0.8, 0.1]] * 100) < 0.1
    assert share_alarmed([[0.05, 0.8, 0.15]] * 50 + [[0.15, 0.8, 0.05]] * 4) > 0.95
