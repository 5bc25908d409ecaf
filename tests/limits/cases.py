"""What the tests of the limits share."""

import json
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np

from jbop import limits

REFERENCE = json.loads((Path(__file__).parents[1] / "reference" / "limits.json").read_text())


def jit_once(f):
    """`jax.jit` for code that runs a few times, where compiling is all the cost."""
    return jax.jit(f, compiler_options={"xla_backend_optimization_level": 0})


def gamma_log_mgf(shape, scale):
    return limits.FromLogMGF(lambda theta: -shape * jnp.log(1 - scale * theta))


# How to build each family from a vector of parameters, and a typical vector.
FAMILIES = {
    "gaussian": (lambda p: limits.Gaussian(p[0]), [0.5]),
    "laplace": (lambda p: limits.Laplace(p[0]), [0.5]),
    "ternary": (lambda p: limits.Ternary(p[0]), [0.3]),
    "gamma": (lambda p: limits.Gamma(p[0], p[1]), [3.0, 0.3]),
    "log_mgf": (lambda p: gamma_log_mgf(p[0], p[1]), [3.0, 0.3]),
    "empirical": (limits.Empirical, [-1.0, -0.2, 0.1, 0.3, 0.9]),
}


def assert_curvature_matches_differences(f, point):
    """The Hessian of `f`, a function of one float64 vector, against differences of its gradient."""
    point = np.asarray(point, float)
    along = jit_once(lambda x, direction: jax.jvp(jax.grad(f), (x,), (direction,)))
    steps = np.diag(1e-3 * point)
    # Both are scaled by the point, so that one tolerance suits every entry.
    found = point * np.array([along(point, step)[1] for step in steps])
    expected = point * np.array([along(point + s, s)[0] - along(point - s, s)[0] for s in steps]) / 2
    assert np.abs(expected).max() > 0
    np.testing.assert_allclose(found, expected, atol=1e-4 * np.abs(expected).max(), equal_nan=False)


def assert_gradients_match_differences(f, point):
    """Forward and reverse derivatives of `f`, a function of one float64 vector with no zeros."""
    point = np.asarray(point, float)

    @jit_once
    def both(x):
        # One linearization serves both modes, so the function is compiled once.
        value, linear = jax.linearize(f, x)
        (reverse,) = jax.linear_transpose(linear, x)(jnp.ones_like(value))
        return value, jax.vmap(linear)(jnp.eye(len(x))), reverse

    _, forward, reverse = both(point)
    steps = np.diag(1e-5 * point)
    differences = [(both(point + step)[0] - both(point - step)[0]) / (2 * step.sum()) for step in steps]
    assert np.all(np.abs(differences) > 0)
    np.testing.assert_allclose(forward, differences, rtol=1e-5, equal_nan=False)
    np.testing.assert_allclose(reverse, differences, rtol=1e-5, equal_nan=False)
