import jax
import numpy as np
import pytest

from jbop import fair
from tests.lowering import lower, never_lowered


def everything(key, x, y, group_ids, p):
    hypotheses, malfare = fair.LinearClass(fair.L1Ball(p), intercept=True), fair.PowerMean(p)
    bounds = fair.generalization_bounds(key, hypotheses, malfare, x, y, group_ids, 2, delta=0.1, num_draws=4)
    regression = fair.LinearClass(fair.Box(p), "squared", np.ones(3), intercept=True)
    model = fair.fit(regression, fair.Gini([2, 1]), x, y, group_ids, 2)
    losses = hypotheses.losses(model.params, x, y) + regression.losses(model.params, x, y)
    softmax = fair.LinearClass(fair.L1Ball(p), "softmax", num_classes=2, row_norm_bound=p)
    anchored = fair.anchored_bounds(key, softmax, fair.Gini([2, 1]), x, y, group_ids, 2, delta=p / 9)
    return (
        anchored.risk_bound,
        fair.anchored_bounds(key, regression, malfare, x, y, group_ids, 2, delta=0.1, fit=model).distance,
        jax.grad(fair.anchored_risk_bound, 1)(softmax, anchored.fit.params, x[:3, :2], x, y, delta=0.1)[0],
        bounds.local_bound,
        bounds.gap,
        bounds.fit.gradient,
        fair.approximate_bounds(bounds, bounds.count),
        fair.allocate_samples(bounds, 10).rows,
        fair.in_localized_class(bounds, model.params, x, y, group_ids),
        fair.rademacher_averages(key, hypotheses, x, group_ids, 2),
        fair.malfare_gradient(malfare, model.risks)
        * fair.malfare_objective(malfare, losses, group_ids, 2, weights=group_ids),
        fair.finite_class_bounds(key, malfare, x, group_ids, 2, loss_range=(0, 1), delta=0.1).local_bound,
    )


def test_everything_maps_keeps_float32_under_strict_promotion_and_lowers_for_gpus_and_tpus(x64):
    rows = np.zeros((5, 9, 3), "f4"), np.zeros((5, 9), bool), np.zeros((5, 9), "i8"), np.ones(5, "f8")
    keys = jax.random.split(jax.random.key(0), 5)
    with jax.numpy_dtype_promotion("strict"):
        exported, called = lower(jax.vmap(everything), keys, *rows)
    assert never_lowered(fair, called) == []
    assert {output.shape for output in exported.out_avals} == {(5, 2)}
    assert {output.dtype.name for output in exported.out_avals} == {"float32", "int32", "bool"}


@pytest.mark.parametrize("derivative", [jax.grad, jax.jacfwd])
def test_a_fit_refuses_to_be_differentiated(derivative):
    def least_malfare(p):
        hypotheses = fair.LinearClass(fair.Box(1))
        return fair.fit(hypotheses, fair.PowerMean(p), np.ones((2, 1)), [0, 1], [0, 1], 2).malfare

    with pytest.raises(TypeError, match="not differentiable"):
        jax.eval_shape(derivative(least_malfare), 2.0)
