import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import special

from jbop import InputError, explain
from tests.explain.models import BASELINE, X, masked_rows, score, scores
from tests.lowering import lower, never_lowered

ATTRIBUTIONS = np.random.default_rng(2).integers(-3, 4, X.shape).astype(np.float32)  # Many ties.


@pytest.mark.parametrize("columns", [7, 300])
def test_masks_take_the_largest_magnitudes_and_break_ties_to_the_left(columns):
    attributions = np.random.default_rng(3).integers(-2, 3, (5, columns)).astype(float)
    attributions[0, 0] = np.nan
    ranks = np.argsort(np.argsort(-np.abs(attributions), kind="stable"))
    r = np.arange(columns + 2)
    masks = jax.jit(jax.vmap(lambda r: explain.top_r_mask(attributions, r)))(r)
    np.testing.assert_array_equal(masks, ranks < r[:, None, None])


@pytest.mark.parametrize(
    ("model", "options", "loss"),
    [
        (score, {"loss": "squared"}, lambda a, b: (a[:, 0] - b[:, 0]) ** 2),
        (scores, {"loss": "squared"}, lambda a, b: ((a - b) ** 2).sum(1)),
        (scores, {"loss": lambda a, b: jnp.max(a - b)}, lambda a, b: (a - b).max(1)),
        (score, {"loss": "zero_one", "outputs": "logits"}, lambda a, b: a[:, 0] * b[:, 0] < 0),
        (
            lambda row: jax.nn.sigmoid(score(row))[None],
            {"loss": "zero_one", "outputs": "probabilities"},
            lambda a, b: (special.expit(a[:, 0]) > 0.5) != (special.expit(b[:, 0]) > 0.5),
        ),
        (scores, {"loss": "zero_one", "outputs": "logits"}, lambda a, b: a.argmax(1) != b.argmax(1)),
        (
            lambda row: scores(row).argmax(),
            {"loss": "zero_one", "outputs": "labels"},
            lambda a, b: a.argmax(1) != b.argmax(1),
        ),
    ],
)
def test_curves_match_a_brute_force_with_linked_columns(model, options, loss):
    curves = explain.cost_curves(
        model, X, ATTRIBUTIONS, baseline=BASELINE, feature_ids=[9, 2, 9, 0, 1, 1], **options
    )
    assert curves.r.tolist() == [0, 1, 2, 3, 4]
    for r in range(5):
        kept, removed = masked_rows(X, ATTRIBUTIONS, r, BASELINE, [[0, 2], [1], [3], [4, 5]])
        expected = np.array([loss(scores(X, np), scores(rows, np)) for rows in (kept, removed)], float)
        np.testing.assert_allclose(np.asarray(curves.sufficiency)[r], expected[0], atol=1e-5, rtol=1e-5)
        np.testing.assert_allclose(
            np.asarray(curves.incomprehensiveness)[r], -expected[1], atol=1e-5, rtol=1e-5
        )


def test_a_traced_r_gives_the_curve_and_its_ends_are_right():
    options = {"baseline": BASELINE, "loss": "squared"}
    kept, removed = (
        np.asarray(
            jax.jit(jax.vmap(lambda r, cost=cost: cost(score, X, ATTRIBUTIONS, r, **options)))(np.arange(8))
        )
        for cost in (explain.sufficiency, explain.incomprehensiveness)
    )
    curves = explain.cost_curves(score, X, ATTRIBUTIONS, range(8), **options)
    np.testing.assert_allclose([kept, removed], [curves.sufficiency, curves.incomprehensiveness], atol=1e-4)
    whole = (score(X, np) - score(BASELINE, np)) ** 2
    np.testing.assert_allclose([kept[0], -removed[6], -removed[7]], [whole] * 3, atol=1e-4)
    np.testing.assert_array_equal([removed[0], kept[6], kept[7]], 0)


def test_integer_features_do_not_truncate_the_baseline():
    x = np.array([[1, 2]])
    assert explain.sufficiency(jnp.sum, x, x, 1, baseline=0.5, loss="squared").tolist() == [0.25]


def test_nan_in_a_row_or_its_attributions_marks_that_row_alone():
    x, attributions = X.copy(), ATTRIBUTIONS.copy()
    x[3, 0] = attributions[5, 2] = np.nan
    costs = explain.sufficiency(score, x, attributions, 2, baseline="zero", loss="zero_one", outputs="logits")
    assert np.flatnonzero(np.isnan(costs)).tolist() == [3, 5]


def test_costs_are_differentiable_in_the_model():
    def total(weights):
        return explain.sufficiency(
            lambda row: row @ weights, X, ATTRIBUTIONS, 2, baseline="zero", loss="squared"
        ).sum()

    _, rest = masked_rows(X, ATTRIBUTIONS, 2, 0)
    np.testing.assert_allclose(jax.jit(jax.grad(total))(BASELINE), 2 * rest.T @ rest @ BASELINE, rtol=1e-4)


def everything(key, x, r):
    options = {"baseline": "mean", "loss": "zero_one", "outputs": "logits", "feature_ids": (0, 1, 2, 3, 3, 3)}
    attributions = explain.integrated_gradients(scores, x, "mean")
    return (
        explain.completeness_error(scores, x, attributions, baseline="mean"),
        explain.gradient_x_input(scores, x, "zero", target=r),
        explain.shapley_values(key, scores, x, "zero"),
        explain.top_r_mask(attributions, r),
        explain.sufficiency(scores, x, attributions, r, **options),
        explain.incomprehensiveness(scores, x, attributions, r, **options),
        explain.cost_curves(scores, x, attributions, **options),
        explain.top_r_mask(jnp.tile(attributions, 50), r),
        explain.shapley_values(key, lambda row: row[0] > 0, x, 0, feature_ids=options["feature_ids"]),
        explain.sufficiency(jnp.argmax, x, x > 0, r, baseline=np.zeros(6), loss=jnp.not_equal),
        explain.completeness_error(scores, x, np.ones(x.shape, int), baseline=0, target=np.uint8(1)),
        jax.grad(lambda x: explain.sufficiency(scores, x, x, r, baseline=0, loss="squared").sum())(x),
    )


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_every_function_lowers_for_accelerators_under_vmap_and_keeps_its_precision(dtype, x64):
    batched = jax.vmap(everything, in_axes=(None, 0, None))
    with jax.numpy_dtype_promotion("strict"):
        exported, called = lower(batched, jax.random.key(0), X[None].astype(dtype), np.int64(1))
    assert never_lowered(explain, called) == []
    assert {out.dtype for out in exported.out_avals if out.dtype.kind == "f"} == {np.dtype(dtype)}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"loss": "zero_one"}, "outputs: the 'zero_one' loss must be told"),
        ({"outputs": "scores"}, "outputs: must be"),
        ({"loss": "log"}, "loss: must be"),
        ({"loss": jnp.subtract}, "loss: must return one number"),
        ({"r": -1}, "r: cannot be negative"),
        ({"r": 0.2}, "r: must be a whole number"),
        ({"r": [1, 2]}, "r: must be a whole number"),
        ({"attributions": ATTRIBUTIONS[:, :5]}, "attributions: must have the shape of x"),
        ({"feature_ids": [0, 1]}, "feature_ids: must have one label for each of the 6"),
        ({"feature_ids": [[0, 1], [2], [3], [4], [5], []]}, "feature_ids: must have one label"),
    ],
)
def test_bad_arguments_are_named(change, message):
    arguments = {
        "model": scores,
        "x": X,
        "attributions": ATTRIBUTIONS,
        "r": 1,
        "baseline": "zero",
        "loss": "squared",
    }
    with pytest.raises(InputError, match=message):
        explain.sufficiency(**arguments | change)


def test_each_device_can_cost_its_own_rows(four_devices):
    def costs(x, attributions):
        return explain.sufficiency(score, x, attributions, 2, baseline=BASELINE, loss="squared")

    mesh, by_row = jax.make_mesh((4,), ("rows",), (jax.sharding.AxisType.Auto,)), jax.P("rows")
    found = jax.jit(jax.shard_map(costs, mesh=mesh, in_specs=by_row, out_specs=by_row))(X, ATTRIBUTIONS)
    kept, _ = masked_rows(X, ATTRIBUTIONS, 2, BASELINE)
    np.testing.assert_allclose(found, (score(X, np) - score(kept, np)) ** 2, atol=1e-5, rtol=1e-5)
