import jax
import numpy as np
import pytest

from jbop import fair


def test_everything_maps_and_lowers_for_gpus_and_tpus():
    def everything(key, x, y, group_ids, p):
        hypotheses, malfare = fair.LinearClass(fair.L1Ball(2), intercept=True), fair.PowerMean(p)
        bounds = fair.generalization_bounds(
            key, hypotheses, malfare, x, y, group_ids, 2, delta=0.1, num_draws=4
        )
        model = fair.fit(hypotheses, fair.Gini([2, 1]), x, y, group_ids, 2)
        losses = hypotheses.losses(model.params, x, y)
        return (
            bounds.local_bound,
            fair.approximate_bounds(bounds, bounds.count),
            fair.allocate_samples(bounds, 10).rows,
            fair.in_localized_class(bounds, model.params, x, y, group_ids),
            fair.rademacher_averages(key, hypotheses, x, group_ids, 2),
            fair.malfare_gradient(malfare, model.risks)
            * fair.malfare_objective(malfare, losses, group_ids, 2),
            fair.finite_class_bounds(key, malfare, x, group_ids, 2, loss_range=(0, 1), delta=0.1).local_bound,
        )

    rows = np.zeros((5, 9, 3), "f4"), np.zeros((5, 9), "f4"), np.zeros((5, 9), "i4"), np.ones(5, "f4")
    export = jax.export.export(jax.jit(jax.vmap(everything)), platforms=["cuda", "tpu"])
    exported = export(jax.random.split(jax.random.key(0), 5), *rows)
    assert [output.shape for output in exported.out_avals] == [(5, 2)] * 7


def test_float32_rows_stay_float32_when_float64_is_enabled(x64):
    def bound(x, y):
        hypotheses = fair.LinearClass(fair.Box(np.float64(2)), "squared", np.ones(3))
        return fair.generalization_bounds(
            jax.random.key(0), hypotheses, fair.PowerMean(2, [1, 2]), x, y, np.arange(9) % 2, 2, delta=0.1
        )

    bounds = jax.eval_shape(bound, np.zeros((9, 3), "f4"), np.zeros(9, "f8"))
    assert {array.dtype.name for array in (bounds.local_bound, bounds.gap, bounds.fit.gradient)} == {
        "float32"
    }


@pytest.mark.parametrize("derivative", [jax.grad, jax.jacfwd])
def test_a_fit_refuses_to_be_differentiated(derivative):
    def least_malfare(p):
        hypotheses = fair.LinearClass(fair.Box(1))
        return fair.fit(hypotheses, fair.PowerMean(p), np.ones((2, 1)), [0, 1], [0, 1], 2).malfare

    with pytest.raises(TypeError, match="not differentiable"):
        jax.eval_shape(derivative(least_malfare), 2.0)
