import jax
import numpy as np
import pytest
from scipy.special import expit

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
def test_the_losses_and_their_derivatives_are_exact_to_float32(loss):
    hypotheses = fair.LinearClass(fair.Box(1), loss)
    scores, y = np.arange(-1280, 1281) / 32, np.arange(2561) % 2 * 1.0
    sign = 1 - 2 * y
    exact = {
        "logistic": (
            np.logaddexp(0, sign * scores),
            sign * expit(sign * scores),
            expit(scores) * expit(-scores),
        ),
        "squared": ((scores - y) ** 2, 2 * (scores - y), 2 + 0 * scores),
    }[loss]
    np.testing.assert_allclose(jax.jit(hypotheses._loss.expansion)(scores, y), exact, rtol=5e-7)
    np.testing.assert_allclose(
        jax.jit(hypotheses.losses)(np.ones(1), scores[:, None], y), exact[0], rtol=5e-7
    )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: fair.L1Ball(0), "radius: must be positive"),
        (lambda: fair.LinearClass(2.0), "constraint: must be an L2Ball"),
        (lambda: fair.LinearClass(fair.Box(1), "hinge"), "loss: must be 'logistic', 'softmax' or 'squared'"),
        (lambda: fair.LinearClass(fair.Box(1), feature_bound=np.inf), "feature_bound: must be positive"),
        (
            lambda: fair.fit(regression(1), max, ROWS, LABELS, IDS, 3),
            "malfare: must be a PowerMean or a Gini",
        ),
        (
            lambda: fair.fit(regression(1), fair.egalitarian(), ROWS, LABELS, IDS, 0),
            "num_groups: must be a whole number",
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


@pytest.mark.parametrize(
    ("ball", "malfare"),
    [
        (fair.L1Ball(4), fair.Gini([3, 2, 1])),
        (fair.L1Ball(0.5), fair.Gini([1, 0, 0])),
        (fair.Box(1.5), fair.egalitarian()),
        (fair.Box(5), fair.PowerMean(3, [0, 1, 2])),
        (fair.Box(5), fair.PowerMean(40, [5, 1, 2])),
    ],
)
def test_with_2048_features_it_reaches_the_least_malfare(ball, malfare):
    hypotheses = fair.LinearClass(ball, "squared", intercept=True)
    model = fair.fit(hypotheses, malfare, np.pad(ROWS, ((0, 0), (2045, 0))), LABELS, IDS, 3)
    least, params = Oracle(hypotheses, malfare, ROWS, LABELS, IDS).least_malfare()
    assert model.converged
    assert -1e-6 * least < model.malfare - least <= model.gap < 3e-4 * least
    np.testing.assert_allclose(model.params, np.pad(params, (2045, 0)), atol=2e-3)
    np.testing.assert_allclose(model.gradient @ model.risks, model.malfare, rtol=1e-4)


@pytest.mark.parametrize(
    ("ball", "by_norm", "by_box"),
    [(fair.L2Ball, 5**0.5, 3.25**0.5), (fair.L1Ball, 2, 1), (fair.Box, 7, 5.5)],
)
def test_the_largest_score_takes_the_tighter_of_the_declared_bounds(ball, by_norm, by_box):
    for feature_bound, expected in [(None, by_norm), (0.5, by_box)]:
        hypotheses = fair.LinearClass(ball(3), "logistic", feature_bound, row_norm_bound=2, intercept=True)
        assert hypotheses._constants(np.zeros((1, 9), "f4"))[0] == pytest.approx(3 * expected, rel=1e-5)
