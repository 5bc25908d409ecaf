"""Bad arguments to the pure functions: a clear error where they are concrete, and NaN where traced."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jbop import InputError, explain, fair, limits

X = np.array([[1.0, -3.0]])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: limits.Empirical([[1, 2, 3], [1, 2]]), "benefits: .* rows of one length"),
        (lambda: fair.PowerMean("inf"), "p: must be real numbers, not 'inf'"),
        (lambda: fair.L2Ball(None), "radius: must be real numbers, not None"),
        (lambda: fair.malfare_gradient("utilitarian", [1, 2]), "malfare: must be a function"),
        (lambda: explain.integrated_gradients(jnp.sum, X, None), "baseline: must be real numbers"),
        (lambda: explain.top_r_mask(X, 2**32), "r: cannot be negative or reach"),
    ],
)
def test_the_error_names_the_argument(call, message):
    with pytest.raises(InputError, match=message):
        call()


def test_grad_without_jit_gives_nan_outside_the_domain():
    assert np.isnan(jax.grad(lambda sigma: limits.error_bound(limits.Gaussian(sigma), 0.1, 100, 4))(-1.0))
    assert np.isnan(jax.grad(lambda gain: limits.error_bound(limits.Ternary(0.1), gain, 100, 4))(0.2))


def test_a_traced_r_or_target_below_zero_gives_nan():
    cost = jax.jit(
        lambda r, baseline: explain.sufficiency(jnp.sum, X, X, r, baseline=baseline, loss="squared")
    )
    assert cost(1, [0.5, 0.5]) == 0.25
    assert np.isnan(cost(-1, [0.5, 0.5]))
    attributions = jax.jit(lambda target: explain.gradient_x_input(jnp.square, X, "zero", target=target))
    assert attributions([1]).tolist() == [[0, 18]]
    assert np.isnan(attributions([-1])).all()
