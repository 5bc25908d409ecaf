"""The exact total variation of Gaussian groups, by convolving their likelihood ratios."""

import math
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.sparse.linalg import cg
from jax.scipy.special import log_ndtr, ndtr, ndtri
from jax.typing import ArrayLike

from jbop._errors import InputError
from jbop.limits._chi_square import least_error
from jbop.limits._detection import Detection, check_gaussian, evaluate
from jbop.limits._domain import Numbers
from jbop.limits._families import Family
from jbop.limits._roots import at_optimum

MAX_UNEQUAL_GROUPS = 4096
_CELLS = 2048  # of the grid over [0, 1]
_LENGTH = 4 * _CELLS
_DAMPING = 3.0  # per unit: wrap-around is e^-12 of the result, and rounding grows by e^3 at most
_LEAST_LOG_WEIGHT = -60.0
_MAX_STEPS = 100


def exact_error_bound(
    family: Family, epsilon: ArrayLike, group_sizes: Numbers, num_groups: ArrayLike | None = None
) -> jax.Array:
    """The tightest lower bound here on any test's error, for `Gaussian` benefits.

    It is `max_w E min(1, Σ_j w_j L_j)`, where `L_j` is group j's likelihood ratio and `w_j` the chance
    that j is the group that loses ε. The expectation is taken on a grid that errs downwards, and the
    result is never below `error_bound`, whose arguments it takes. Any number of equal groups costs the
    same; unequal ones are limited to 4,096.

    >>> from jbop.limits import Gaussian
    >>> print(f"{exact_error_bound(Gaussian(1.0), 0.1, 600, num_groups=4):.3f}")
    0.362
    """
    check_gaussian(family, "exact_error_bound")
    return evaluate(_exact, family, epsilon, group_sizes, num_groups)


def _exact(detection: Detection) -> jax.Array:
    delta = jnp.maximum(detection.delta, 1e-6)
    if len(delta) > MAX_UNEQUAL_GROUPS:
        cause = (
            f"has {len(delta):,} groups, but the exact bound takes {MAX_UNEQUAL_GROUPS:,}; use error_bound"
        )
        raise InputError(cause, "group_sizes")
    if len(delta) == 1:
        on_grid = _equal_groups(delta, detection.copies)
    else:
        on_grid = at_optimum(_overlap, _best_log_weights, delta)
    return jnp.maximum(on_grid, least_error(detection))


def _equal_groups(delta: jax.Array, count: jax.Array) -> jax.Array:
    # A fractional power of a transform is meaningful only for many groups; for few, interpolate.
    whole = jnp.where(count < 64, jnp.floor(count), count)
    below, above = jax.vmap(lambda n: _overlap(-jnp.log(n)[None], delta, n))(jnp.stack([whole, whole + 1]))
    return below + (count - whole) * (above - below)


def _overlap(log_weights: jax.Array, delta: jax.Array, copies: jax.Array | float = 1.0) -> jax.Array:
    """`E min(1, Σ_j w_j L_j)`, with each term binned linearly on the grid."""
    damping, z_minus_one, readout = _transform_constants(delta.dtype)

    def log_transform(log_weight: jax.Array, delta: jax.Array) -> jax.Array:
        survival = _binned_survival(log_weight, delta)
        return _log1p(z_minus_one * jnp.fft.rfft(damping * survival, _LENGTH))

    log_transforms = jax.vmap(log_transform)(log_weights, delta).sum(0)
    return jnp.sum((readout * _expm1(copies * log_transforms.real, copies * log_transforms.imag)).real)


def _binned_survival(log_weight: jax.Array, delta: jax.Array) -> jax.Array:
    """`P(X > t)` at the grid points for the binned `X = w·L`: differences of `E min(X, t)`."""
    t = np.arange(1, _CELLS + 1, dtype=delta.dtype) / _CELLS
    distance = (log_weight - np.log(t)) / delta
    capped_mean = jnp.exp(log_weight) * ndtr(-distance - delta / 2) + t * ndtr(distance - delta / 2)
    return _CELLS * jnp.diff(capped_mean, prepend=0)


def _transform_constants(dtype: np.dtype) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The damping, `z − 1` at the transform's points, and the weights that read off `E min(1, S)`."""
    log_z = -_DAMPING / _CELLS - 2j * np.pi * np.arange(_LENGTH // 2 + 1) / _LENGTH
    # (E z^S − 1)/(z − 1) generates P(S > t): invert it and average over the grid, in one step.
    readout = np.expm1(-_CELLS * log_z) / np.expm1(-log_z) / np.expm1(log_z) / (_CELLS * _LENGTH)
    readout[1:-1] *= 2
    readout *= -math.expm1(-_DAMPING * _LENGTH / _CELLS)  # the most that wrap-around can have added
    complex_dtype = np.result_type(dtype, np.complex64)
    damping = np.exp(-_DAMPING * np.arange(_CELLS) / _CELLS)
    return damping.astype(dtype), np.expm1(log_z).astype(complex_dtype), readout.astype(complex_dtype)


def _log1p(z: jax.Array) -> jax.Array:
    """The complex `log(1 + z)`, precise near 0 and with a finite gradient near −1."""
    x, y = z.real, z.imag
    near_zero = x**2 + y**2 < 0.25
    real = jnp.where((1 + x) ** 2 + y**2 < 1e-18, 1e-9, 1 + x)
    log_norm = jnp.where(
        near_zero, jnp.log1p(jnp.where(near_zero, x * (2 + x) + y**2, 0)), jnp.log(real**2 + y**2)
    )
    return jax.lax.complex(log_norm / 2, jnp.arctan2(y, real))


def _expm1(x: jax.Array, y: jax.Array) -> jax.Array:
    """The complex `exp(x + iy) − 1`, precise near 0."""
    return jax.lax.complex(jnp.expm1(x) * jnp.cos(y) - 2 * jnp.sin(y / 2) ** 2, jnp.exp(x) * jnp.sin(y))


class _Point(NamedTuple):
    log_weights: jax.Array
    value: jax.Array
    direction: jax.Array
    promise: jax.Array  # the first-order gain of a unit step


def _reach(delta: jax.Array) -> jax.Array:
    """Roughly how far a log weight must move to change the probit of its group's miss rate by 1."""
    return delta + jnp.sqrt(jnp.sum(1 / jnp.expm1(delta**2)))


@jax.custom_jvp
def _best_log_weights(delta: jax.Array) -> jax.Array:
    """Maximise the overlap. At the maximum, the best test misses every group equally often."""
    precision = jnp.finfo(delta.dtype).eps
    reach = _reach(delta)

    def visit(log_weights: jax.Array) -> _Point:
        log_weights = jnp.maximum(jax.nn.log_softmax(log_weights), _LEAST_LOG_WEIGHT)
        weights = jnp.exp(log_weights)
        value, gradient = jax.value_and_grad(_overlap)(log_weights, delta)
        miss = ndtri(jnp.clip(gradient / weights, 1e-30, 1 - 1e-6))
        level = jnp.average(miss, weights=weights * reach)
        direction = reach * (miss - level)
        return _Point(log_weights, value, direction, jnp.sum((gradient - weights * ndtr(level)) * direction))

    def climb(state: tuple[_Point, jax.Array, int]) -> tuple[_Point, jax.Array, int]:
        old, rate, steps = state
        new = visit(old.log_weights + rate * old.direction)
        # Barzilai and Borwein's step, in the metric that makes the direction a gradient.
        metric = jnp.exp(old.log_weights) / reach * old.direction
        shrinkage = 1 - jnp.sum(metric * new.direction) / jnp.sum(metric * old.direction)
        next_rate = jnp.where(steps == 0, 1, rate / jnp.where(shrinkage > 0.25, shrinkage, 0.25))
        better = new.value >= old.value
        best = jax.tree.map(lambda a, b: jnp.where(better, a, b), new, old)
        return best, jnp.where(better, next_rate, rate / 4), steps + 1

    def unfinished(state: tuple[_Point, jax.Array, int]) -> jax.Array:
        point, rate, steps = state
        return (steps < _MAX_STEPS) & (rate * point.promise > precision * point.value)

    # The first step has no direction and only evaluates the start, so `visit` is compiled once.
    one = jnp.ones((), delta.dtype)
    start = _Point(log_ndtr(-delta / 2), -one, jnp.zeros_like(delta), one)
    return jax.lax.while_loop(unfinished, climb, (start, one, 0))[0].log_weights


@_best_log_weights.defjvp
def _best_log_weights_jvp(
    primals: tuple[jax.Array], tangents: tuple[jax.Array]
) -> tuple[jax.Array, jax.Array]:
    """The weights move so that the overlap stays flat in them: one linear system in its curvature."""
    (delta,) = primals
    log_weights, rest = _best_log_weights(delta), jnp.zeros_like(delta)
    weights = jnp.exp(log_weights)
    # In these units every group has a like curvature, so that a few iterations solve the system.
    unit = jax.lax.stop_gradient(jnp.sqrt(_reach(delta) / weights))

    def growth(step: jax.Array) -> jax.Array:
        """Of each weight, along the simplex, where the overlap is concave."""
        return unit * step - jnp.sum(weights * unit * step)

    slope = jax.grad(lambda step, delta: _overlap(log_weights + jnp.log1p(growth(step)), delta))
    push = jax.jvp(lambda delta: slope(rest, delta), primals, tangents)[1]
    curvature = jax.linearize(lambda step: -slope(step, delta), rest)[1]

    def solve(matrix: Callable, right: jax.Array) -> jax.Array:
        return cg(matrix, right, tol=float(jnp.finfo(delta.dtype).eps) ** 0.5, maxiter=_MAX_STEPS)[0]

    # On its own, `cg` makes its starting point from the tangent, and then cannot be transposed.
    step = jax.lax.custom_linear_solve(curvature, push, solve, symmetric=True)
    return log_weights, growth(step)
