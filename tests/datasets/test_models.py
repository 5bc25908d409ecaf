import jax
import numpy as np
import pytest
from statsmodels.discrete.discrete_model import Logit

from jbop import InputError
from jbop.datasets import MLP, train_mlp, with_groups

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


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("task", "y"), [("classification", X[:, 0] > 0), ("regression", X[:, 0])])
def test_the_precision_is_that_of_the_rows_under_strict_promotion(task, y, dtype, x64):
    def everything(key, x):
        model = train_mlp(key, x, y, task=task, hidden=[3])
        return model, model(x), MLP.init(key, 2)(x)

    with jax.numpy_dtype_promotion("strict"):
        results = jax.eval_shape(everything, jax.random.key(0), X.astype(dtype))
    assert {result.dtype for result in jax.tree.leaves(results)} == {np.dtype(dtype)}
