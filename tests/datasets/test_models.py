import jax
import numpy as np
import pytest
from statsmodels.discrete.discrete_model import Logit

from jbop import InputError
from jbop.datasets import train_mlp, with_groups

X = np.random.default_rng(0).normal(size=(1000, 2))


def test_no_hidden_layer_gives_logistic_regression():
    y = X @ [1, -2] + 0.5 + np.random.default_rng(1).logistic(size=1000) > 0
    model = train_mlp(jax.random.key(0), X, y, task="classification")
    expected = Logit(y, np.column_stack([X, np.ones(1000)])).fit(disp=False).predict()
    np.testing.assert_allclose(jax.nn.sigmoid(model(X)), expected, atol=0.01)


def test_a_hidden_layer_fits_a_curve_on_any_scale():
    y = 1000 + 50 * np.abs(X[:, 0])
    model = train_mlp(jax.random.key(0), X, y, task="regression", hidden=[16])
    assert np.mean((model(X) - y) ** 2) < 0.01 * y.var()


def test_bad_arguments_are_named():
    with pytest.raises(InputError, match="task: must be"):
        train_mlp(jax.random.key(0), X, X[:, 0], task="ranking")
    with pytest.raises(InputError, match=r"y \[rows\]"):
        train_mlp(jax.random.key(0), X, X, task="regression")
    with pytest.raises(InputError, match=r"group_ids \(first at row 1\)"):
        with_groups(X[:2], [0, 2], 2)
