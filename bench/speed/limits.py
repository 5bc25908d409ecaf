"""Bounds with their gradients on a grid, and the exact bound's cost in the number of groups."""

import jax
import jax.numpy as jnp
import numpy as np

from bench.timing import compare, measure
from jbop.limits import Gaussian, error_bound, exact_error_bound

ROWS, GROUPS = 284.0, 4.0


def numpy_bound(epsilon: np.ndarray, sigma: np.ndarray) -> np.ndarray:
    chi_square = np.expm1(ROWS * (epsilon / sigma) ** 2) / GROUPS
    return np.where(chi_square <= 1, 1 - np.sqrt(chi_square) / 2, 1 / (1 + chi_square))


def numpy_grid(epsilon: np.ndarray, sigma: np.ndarray) -> list[np.ndarray]:
    """Forward differences, the cheapest kind. They need float64."""
    epsilon, sigma, step = epsilon[:, None], sigma[None, :], 1e-8
    value = numpy_bound(epsilon, sigma)
    moved = numpy_bound(epsilon + step, sigma), numpy_bound(epsilon, sigma + step)
    return [value, *((other - value) / step for other in moved)]


def numpy_grid_in_blocks(epsilon: np.ndarray, sigma: np.ndarray) -> np.ndarray:
    """The same, in pieces that stay in the cache."""
    result = np.empty((3, len(epsilon), len(sigma)))
    for start in range(0, len(epsilon), 10):
        for out, block in zip(result, numpy_grid(epsilon[start : start + 10], sigma), strict=True):
            out[start : start + 10] = block
    return result


@jax.jit
def jbop_grid(epsilon: jax.Array, sigma: jax.Array) -> list[jax.Array]:
    point = jax.value_and_grad(lambda e, s: error_bound(Gaussian(s), e, ROWS, GROUPS), (0, 1))
    return jax.tree.leaves(jax.vmap(jax.vmap(point, (None, 0)), (0, None))(epsilon, sigma))


def grid() -> None:
    epsilon, sigma = np.linspace(0.001, 0.2, 1000), np.linspace(0.5, 4, 1000)
    on_device = jnp.asarray(epsilon), jnp.asarray(sigma)
    ours = measure(lambda: jbop_grid(*on_device), repeats=20)
    peers = {
        "NumPy": measure(lambda: numpy_grid(epsilon, sigma)),
        "NumPy in blocks": measure(lambda: numpy_grid_in_blocks(epsilon, sigma)),
    }
    np.testing.assert_allclose(jbop_grid(*on_device), numpy_grid(epsilon, sigma), rtol=1e-3, atol=1e-5)
    compare("error_bound and both gradients on a 1,000 × 1,000 grid", ours, peers)


def exact() -> None:
    many = measure(lambda: exact_error_bound(Gaussian(1.0), 0.1, 3000, 2**20), repeats=50)
    few = measure(lambda: exact_error_bound(Gaussian(1.0), 0.1, 600, 4), repeats=50)
    compare("exact_error_bound for 2^20 equal groups", many, {"4 groups": few}, target=0.5)


if __name__ == "__main__":
    grid()
    exact()
