"""Rounding, and attributions that miss a feature, must not become a verdict."""

import jax.numpy as jnp
import numpy as np
import pytest

from jbop import InputError, JaxModel, PythonModel, audit_explanations

ROWS = 20_000
X = np.random.default_rng(0).normal(size=(ROWS, 3))
GROUPS = X[:, 0] > 0
WEIGHTS = np.array([0.7, -1.3, 0.1])


def verdicts(generic, personalized, **options):
    result = audit_explanations(generic, personalized, GROUPS, **{"r": 1, "loss": "squared"} | options)
    return result.sufficiency.verdict, result.incomprehensiveness.verdict


@pytest.mark.parametrize(
    ("shift", "offset", "dtype"),
    [
        (0, 0, np.float32),
        (0, 1000.1, np.float32),
        (2020.3, -2020.3 * WEIGHTS.sum(), np.float32),
        (0, 0.3, np.float16),
    ],
)
@pytest.mark.parametrize("loss", ["squared", lambda a, b: jnp.abs(a - b)])
def test_one_function_in_two_precisions_is_undecided(shift, offset, dtype, loss):
    def model(dtype, scale=1.0):
        def predict(rows):
            return rows.astype(dtype) @ (scale * WEIGHTS).astype(dtype) + dtype(scale * offset)

        return PythonModel(predict, X + shift, baseline="mean", attributions=X * WEIGHTS)

    assert verdicts(model(np.float64), model(dtype), loss=loss) == ("undecided", "undecided")
    assert verdicts(model(np.float64), model(dtype, 1.05), loss=loss) == ("some_harmed", "all_benefit")


def test_a_jax_model_against_itself_in_float64_is_undecided():
    def function(x):
        return x @ WEIGHTS + 0.1

    exact = PythonModel(function, X, baseline="mean", num_orders=2)
    assert verdicts(JaxModel(function, X, baseline="mean"), exact) == ("undecided", "undecided")
    # In float64 a far smaller difference is real.
    larger = PythonModel(lambda x: function(x) * (1 + 1e-9), X, baseline="mean", num_orders=2)
    assert verdicts(exact, larger) == ("some_harmed", "all_benefit")


def with_lookup(share, **options):
    """The last `share` of the rows are in a group whose offset is looked up in a table."""
    x = X[:200].copy()
    x[:, 2] = np.arange(200) >= 200 * (1 - share)
    table = jnp.array([0.0, 7.0])
    generic = PythonModel(lambda rows: rows[:, 0], x[:, :1], baseline=0, num_orders=1)
    personalized = JaxModel(lambda row: row[0] + table[row[2].astype(int)], x, baseline=0, **options)
    return audit_explanations(generic, personalized, x[:, 2], r=1, loss="squared")


def test_gradients_that_miss_a_lookup_are_refused_and_the_remedy_works():
    with pytest.raises(InputError, match=r'personalized.attributions \(first at row 198\).*jumps.*"shapley"'):
        with_lookup(0.01)
    with pytest.raises(InputError, match=r'no gradient in x\[:, 2\], .*"shapley"'):
        with_lookup(0.5, attributions="gradient_x_input")
    _, looked_up = with_lookup(0.5, attributions="shapley", num_orders=2).incomprehensiveness.groups
    assert looked_up.bop == pytest.approx(49 - np.mean(X[100:200, 0] ** 2))


def test_given_attributions_that_miss_a_feature_are_noted():
    notes = with_lookup(0.5, attributions=X[:200] * [1, 0, 0]).sufficiency.notes
    assert any("given for personalized are 0 for x[:, 2] in every row" in note for note in notes)


def test_a_steep_model_is_told_to_take_more_steps():
    def steep(steps):
        model = JaxModel(lambda row: jnp.tanh(30 * (row[0] - 0.3)), X[:200], baseline=0, steps=steps)
        return audit_explanations(model, model, GROUPS[:200], r=1, loss="squared").attributions["generic"][
            :, 0
        ]

    with pytest.raises(InputError, match=r"generic\.steps.*pass steps=1000"):
        steep(5)
    np.testing.assert_allclose(steep(1000), np.tanh(30 * (X[:200, 0] - 0.3)) + 1, atol=1e-3)
