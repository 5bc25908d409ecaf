import jax
import numpy as np
import pytest

from jbop import InputError, fair
from tests.fair.oracle import GROUP_IDS, Oracle, X

ROWS, IDS = 3 * X[::12], GROUP_IDS[::12]
LABELS = ROWS[:, 0] * (1 + IDS) - 2 * ROWS[:, 1] + IDS + np.random.default_rng(0).normal(size=len(ROWS))


def regression(radius):
    return fair.LinearClass(fair.L1Ball(radius), "squared", intercept=True)


@pytest.mark.parametrize("radius", [0.5, 4, 50])
@pytest.mark.parametrize("weights", [(1, 1, 1), (3, 2, 1), (1, 0, 0)])
def test_it_reaches_the_least_malfare(radius, weights):
    model = fair.fit(regression(radius), fair.Gini(weights), ROWS, LABELS, IDS, 3)
    oracle = Oracle(regression(radius), fair.Gini(weights), ROWS, LABELS, IDS)
    least, params = oracle.least_malfare()
    assert model.converged
    assert -1e-6 * least < model.malfare - least <= model.gap < 2e-4 * least
    assert abs(np.asarray(model.params, float)).sum() <= radius
    np.testing.assert_allclose(model.params, params, atol=2e-3)
    np.testing.assert_allclose(model.risks, oracle.risks(model.params), rtol=1e-6)
    np.testing.assert_allclose(model.gradient @ model.risks, model.malfare, rtol=1e-4)


def test_an_exact_fit_converges_to_zero_risk():
    model = fair.fit(regression(5), fair.Gini([3, 2, 1]), ROWS, ROWS[:, 0] - 1, IDS, 3)
    assert model.converged
    np.testing.assert_allclose(model.params, [1, 0, 0, -1], atol=1e-4)


def test_without_steps_it_admits_how_far_off_it_may_be():
    model = fair.fit(regression(4), fair.Gini([3, 2, 1]), ROWS, LABELS, IDS, 3, max_steps=0)
    least, _ = Oracle(regression(4), fair.Gini([3, 2, 1]), ROWS, LABELS, IDS).least_malfare()
    assert not model.converged
    assert 1 < model.malfare - least <= model.gap


@pytest.mark.parametrize("loss", ["logistic", "squared"])
def test_the_solvers_loss_and_derivatives_match_autodiff(loss):
    hypotheses = fair.LinearClass(fair.Box(1), loss)
    scores, y = np.linspace(-40, 40, 2001), np.arange(2001) % 2 * 1.0
    found = jax.jit(hypotheses._loss_and_derivatives)(scores, y)

    def of_row(score, label):
        return hypotheses.losses(score[None], np.ones((1, 1)), label[None])[0]

    with jax.enable_x64(True):
        rounded = scores.astype(np.float32).astype(float)
        exact = np.logaddexp(0, (1 - 2 * y) * rounded) if loss == "logistic" else (rounded - y) ** 2
        np.testing.assert_allclose(found[0], exact, rtol=4e-7)
        for value, function in zip(found, (of_row, jax.grad(of_row), jax.hessian(of_row)), strict=True):
            np.testing.assert_allclose(value, jax.jit(jax.vmap(function))(rounded, y), rtol=2e-6, atol=1e-15)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: fair.L1Ball(0), "radius: must be positive"),
        (lambda: fair.LinearClass(2.0), "constraint: must be an L2Ball"),
        (lambda: fair.LinearClass(fair.Box(1), "hinge"), "loss: must be 'logistic' or 'squared'"),
        (lambda: fair.LinearClass(fair.Box(1), feature_bound=np.inf), "feature_bound: must be positive"),
        (
            lambda: fair.fit(regression(1), max, ROWS, LABELS, IDS, 3),
            "malfare: must be a PowerMean or a Gini",
        ),
        (
            lambda: fair.fit(regression(1), fair.egalitarian(), ROWS, LABELS, IDS, 0),
            "num_groups: must be a positive",
        ),
        (lambda: regression(1).predict(np.ones(3), ROWS), r"params: must have shape \[4\]"),
        (
            lambda: fair.generalization_bounds(
                jax.random.key(0), regression(1), fair.egalitarian(), ROWS / 3, LABELS, IDS, 3, delta=0.1
            ),
            "lies outside the declared label_bound",
        ),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(InputError, match=message):
        call()
