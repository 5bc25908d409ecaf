"""The personalization paper's Theorem 3, Lemma 2 and equation 44."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
from scipy import stats

from jbop import explain


def explanation_bops(generic, personalized, **options):
    """Sufficiency and incomprehensiveness BoP at r = 1. A side is (model, x, importance of each column)."""

    @jax.jit
    def costs(*inputs):
        return [
            [
                cost(model, x, jnp.broadcast_to(jnp.asarray(importance), x.shape), 1, **options)
                for cost in (explain.sufficiency, explain.incomprehensiveness)
            ]
            for (model, _, importance), x in zip((generic, personalized), inputs, strict=True)
        ]

    before, after = np.array(costs(generic[1], personalized[1]), float)
    return (before - after).mean(axis=1)


def test_theorem_3_explanations_gain_a_quarter_where_predictions_gain_nothing():
    x = np.random.default_rng(0).uniform(-0.5, 0.5, (200_000, 2)).astype(np.float32)
    y = x.sum(1) > 0
    with_s = np.column_stack([x, y])
    generic, personalized = (lambda row: row.sum(-1) > 0), (lambda row: row[..., 2] > 0)
    assert np.mean(generic(x) != y) - np.mean(personalized(with_s) != y) == 0
    bops = explanation_bops(
        (generic, x, [1, 0]),
        (personalized, with_s, [0, 0, 1]),
        baseline="zero",
        loss="zero_one",
        outputs="labels",
    )
    np.testing.assert_allclose(bops, 0.25, atol=0.006)  # Four standard errors.


def test_theorem_3s_gain_vanishes_where_integrated_gradients_choose_the_features():
    x = np.random.default_rng(0).uniform(-0.5, 0.5, (200_000, 2)).astype(np.float32)
    sides = (lambda row: row.sum(), x), (lambda row: row[2] - 0.5, np.column_stack([x, x.sum(1) > 0]))
    bops = explanation_bops(
        *((model, rows, explain.integrated_gradients(model, rows, "zero", steps=2)) for model, rows in sides),
        baseline="zero",
        loss="zero_one",
        outputs="logits",
    )
    np.testing.assert_allclose(bops, 0, atol=0.006)


def test_lemma_2_prediction_bop_is_the_difference_of_the_explanation_bops():
    # A full factorial design is a whole population in which the features are exactly independent.
    table = np.array(list(itertools.product([-1, 0, 4], [0, 1], [0, 0, 1], [-1, 1])), float)
    x, noise, weights = table[:, :3], table[:, 3], np.array([0.5, -1, 3])
    y = x @ weights + noise
    generic, personalized = (lambda row: row @ weights[:2] + 1), (lambda row: row @ weights)
    prediction = np.mean((generic(x[:, :2]) - y) ** 2 - (personalized(x) - y) ** 2)
    importance = weights * x.std(0)
    sufficiency, incomprehensiveness = explanation_bops(
        (generic, x[:, :2], importance[:2]), (personalized, x, importance), baseline="mean", loss="squared"
    )
    np.testing.assert_allclose([prediction, incomprehensiveness - sufficiency], 9 * 2 / 9, rtol=1e-5)
    assert min(abs(sufficiency), abs(incomprehensiveness)) > 0.5


def test_equation_44_a_classifier_can_gain_with_both_explanation_bops_at_zero():
    rng, rows = np.random.default_rng(0), 400_000
    # At this weight s alone disagrees with the personalized model as often as x1 does with the generic one.
    weights = np.array([2, 1, -np.sqrt(5) * stats.norm.ppf(np.arctan(0.5) / np.pi)])
    x = np.column_stack([rng.normal(size=(rows, 2)), rng.choice([-1, 1], rows)])
    y = x @ weights + rng.normal(size=rows) > 0
    generic, personalized = (lambda row: row @ weights[:2]), (lambda row: row @ weights)
    prediction = np.mean((generic(x[:, :2]) > 0) != y) - np.mean((personalized(x) > 0) != y)
    bops = explanation_bops(
        (generic, x[:, :2], weights[:2]),
        (personalized, x, weights),
        baseline="zero",
        loss="zero_one",
        outputs="logits",
    )
    np.testing.assert_allclose(bops, 0, atol=0.004)  # Four standard errors.
    assert prediction > 0.2
