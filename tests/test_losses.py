import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import metrics

from jbop import losses

rng = np.random.default_rng(0)
BINARY = rng.integers(2, size=50), rng.uniform(size=50), rng.uniform(size=50)
MULTICLASS = rng.integers(3, size=50), rng.dirichlet([1, 1, 1], 50), rng.dirichlet([1, 1, 1], 50)


@pytest.mark.parametrize("case", [BINARY, MULTICLASS])
@pytest.mark.parametrize("wrap", [lambda f: f, jax.jit, lambda f: jax.jit(jax.vmap(f))])
def test_classification_losses_equal_scikit_learn(case, wrap):
    y, p, _ = case
    predicted = p.argmax(1) if p.ndim == 2 else (p >= 0.5).astype(int)
    assert_allclose(wrap(losses.log)(y, p).mean(), metrics.log_loss(y, p), rtol=1e-5)
    assert_allclose(
        wrap(losses.brier)(y, p).mean(), metrics.brier_score_loss(y, p, scale_by_half=True), rtol=1e-5
    )
    for form in (p, predicted):
        assert_allclose(wrap(losses.zero_one)(y, form).mean(), metrics.zero_one_loss(y, predicted), rtol=1e-5)


def test_regression_losses_neither_wrap_nor_broadcast():
    y, prediction = np.array([200, 0], np.uint8), np.array([[0], [250]], np.uint8)
    assert losses.squared(y, prediction).tolist() == [40000, 62500]
    assert losses.absolute(y, prediction).tolist() == [200, 250]
    with pytest.raises(AssertionError):
        losses.squared(y[:, None], prediction[:, 0])


@pytest.mark.parametrize("loss", [losses.log, losses.brier])
@pytest.mark.parametrize("case", [BINARY, MULTICLASS])
def test_extremes_are_those_over_every_label(loss, case):
    y, generic, personalized = case
    benefits = [loss(0 * y + label, generic) - loss(0 * y + label, personalized) for label in np.unique(y)]
    extremes = losses.benefit_extremes(loss, generic, personalized)
    assert_allclose(extremes, [np.min(benefits, 0), np.max(benefits, 0)], atol=1e-12)


def test_log_loss_of_a_sure_mistake_is_finite_with_a_finite_gradient():
    value, gradient = jax.value_and_grad(lambda p: losses.log(jnp.array([1, 0]), p).mean())(
        jnp.array([0.0, 1.0])
    )
    assert_allclose(value, -np.log(losses.LOG_CLIP), rtol=1e-6)
    assert np.isfinite(gradient).all()


@pytest.mark.parametrize("dtype", [bool, np.int8, np.int32, np.float32])
def test_losses_work_under_strict_dtype_promotion(dtype):
    y, p, _ = BINARY
    cases = [
        (loss, form) for loss in (losses.zero_one, losses.log, losses.brier) for form in (p, np.c_[1 - p, p])
    ]
    cases += [(losses.squared, p), (losses.absolute, p), (losses.zero_one, (p > 0.3).astype(int))]
    with jax.numpy_dtype_promotion("strict"):
        costs = jax.jit(lambda y: [loss(y, jnp.asarray(form)) for loss, form in cases])(y.astype(dtype))
    assert_allclose(costs, [loss(y, form) for loss, form in cases], atol=1e-4)


def test_zero_one_reads_bfloat16_as_probabilities_and_keeps_a_nan():
    y = np.array([1, 0])
    assert losses.zero_one(y, np.array([0.7, 0.2], jnp.bfloat16)).tolist() == [0, 0]
    for xp in (np, jnp):
        assert_allclose(losses.zero_one(y, xp.array([[0.2, np.nan], [0.2, 0.8]])), [np.nan, 1])
