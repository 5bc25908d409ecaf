import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

from jbop import fair
from jbop.fair.solver.grouped_rows import sort_by_group
from jbop.fair.solver.risks import TrainingRisks, rounding

KEY = jax.random.key(0)


def test_the_average_of_constant_rows_is_the_mean_distance_of_a_random_walk():
    counts, draws = np.array([1, 7, 512, 3000]), 4000
    group_ids = np.random.default_rng(0).permutation(np.repeat(np.arange(4), counts))
    hypotheses = fair.LinearClass(fair.L1Ball(2), "squared", label_bound=3)
    found = fair.rademacher_averages(
        KEY, hypotheses, np.ones((len(group_ids), 1)), group_ids, 5, num_draws=draws
    )
    distances = np.array([stats.binom(m, 0.5).expect(lambda k, m=m: abs(2 * k / m - 1)) for m in counts])
    errors = np.sqrt(np.maximum(1 / counts - distances**2, 0) / draws)
    np.testing.assert_array_less(abs(found[:4] / (10 * 2) - distances), 4 * errors + 1e-6)
    assert np.isnan(found[4])


def test_memory_does_not_hold_draws_by_rows():
    def averages(x, group_ids):
        return fair.rademacher_averages(KEY, fair.LinearClass(fair.Box(1)), x, group_ids, 3, num_draws=1000)

    shapes = jax.ShapeDtypeStruct((10**6, 2), jnp.float32), jax.ShapeDtypeStruct((10**6,), jnp.int32)
    assert jax.jit(averages).lower(*shapes).compile().memory_analysis().temp_size_in_bytes < 10**8


def test_rounding_in_a_pass_stays_within_the_certificates_allowance():
    # Equal rows are the worst case for a float32 sum, whose errors then all point the same way.
    rng, hypotheses = np.random.default_rng(0), fair.LinearClass(fair.Box(2))
    x = np.concatenate([np.tile([0.1, 0.7, -0.3], (500_000, 1)), rng.uniform(-1, 1, (100_000, 3))]).astype(
        "f4"
    )
    y, group_ids = (rng.random(len(x)) < 0.5) & (np.arange(len(x)) >= 500_000), np.arange(len(x)) // 500_000
    params = rng.uniform(-2, 2, (8, 3)).astype("f4")

    @jax.jit
    def expand(x, y, group_ids):
        sample = TrainingRisks.of(hypotheses, sort_by_group(x, y, group_ids, 2))
        return sample.move(sample.origin, params)

    found = expand(x, y.astype("f4"), group_ids)
    for group in range(2):
        rows, labels = x[group_ids == group].astype(float), y[group_ids == group][:, None]
        scores = rows @ params.T
        risk_error = abs(found.risks[:, group] - (np.logaddexp(0, scores) - labels * scores).mean(axis=0))
        jacobian = (1 / (1 + np.exp(-scores)) - labels).T @ rows / len(rows)
        tangent_error = 4 * abs(np.asarray(found.jacobian[:, group]) - jacobian).sum(axis=1)
        np.testing.assert_array_less(risk_error + tangent_error, found.error[:, group])
    assert found.error.max() < 10 * rounding(x)


@pytest.mark.parametrize(("models", "features"), [(1, 1), (8, 3), (25, 15)])
def test_means_over_equal_rows_are_accurate_entry_by_entry(models, features):
    rng, hypotheses = np.random.default_rng(0), fair.LinearClass(fair.Box(2), "squared", label_bound=1)
    x, y = rng.uniform(0.1, 1, (40, features)).astype("f4"), rng.uniform(0.1, 1, 40).astype("f4")
    group_ids = np.repeat(np.arange(40), 5000)

    @jax.jit
    def expand(x, y, params):
        sample = TrainingRisks.of(hypotheses, sort_by_group(x, y, jnp.asarray(group_ids), 40))
        return (sample.origin.risks, sample.origin.jacobian), sample.risks_and_jacobian(params)

    for risks, jacobian in expand(x[group_ids], y[group_ids], np.zeros((models, features), "f4")):
        assert abs(np.asarray(risks) / y.astype(float) ** 2 - 1).max() < rounding(x)
        assert abs(np.asarray(jacobian) / (-2 * y.astype(float)[:, None] * x) - 1).max() < rounding(x)
