"""Normal and Student quantiles: SciPy's for NumPy arrays, and traceable ones for JAX arrays."""

from typing import Any

import jax
import jax.numpy as jnp
import jax.scipy.special
import numpy as np
import scipy.special

from jbop._numerics import AnyArray, namespace, safe_sqrt


def special(*arrays: AnyArray) -> Any:
    return scipy.special if namespace(*arrays) is np else jax.scipy.special


def t_critical(level: AnyArray, freedom: AnyArray) -> AnyArray:
    """The value that Student's t exceeds with probability `level` ≤ ½, for `freedom` ≥ 1."""
    if namespace(level, freedom) is np:
        return -scipy.special.stdtrit(freedom, level)
    return _hill(*jnp.broadcast_arrays(2 * jnp.asarray(level, freedom.dtype), freedom))


def t_sf(t: AnyArray, freedom: AnyArray) -> AnyArray:
    """The inverse of `t_critical`. For JAX arrays it is Hill's Algorithm 395, which needs `freedom` ≥ 20."""
    if namespace(t, freedom) is np:
        return scipy.special.stdtr(freedom, -t)
    a = jnp.minimum(freedom, 1e7) - 0.5
    b, y = 48 * a**2, a * jnp.log1p(jnp.clip(t, -1e9, 1e9) ** 2 / (a + 0.5))
    correction = (((-0.4 * y - 3.3) * y - 24) * y - 85.5) / (0.8 * y**2 + 100 + b)
    return jax.scipy.special.ndtr(-jnp.sign(t) * ((correction + y + 3) / b + 1) * safe_sqrt(y))


def _hill(p: jax.Array, freedom: jax.Array) -> jax.Array:
    """The expansions of G. W. Hill's Algorithm 396 for a two-sided probability `p`."""
    n = jnp.clip(freedom, 3, 1e7)  # past 1e7 float32 cannot tell t from normal
    a = 1 / (n - 0.5)
    b = 48 / a**2
    c = ((20700 * a / b - 98) * a - 16) * a + 96.36
    d = ((94.5 / (b + c) - 3) / b + 1) * jnp.sqrt(a * jnp.pi / 2) * n
    y = (d * p) ** (2 / n)
    is_central = y > 0.05 + a

    x = jax.scipy.special.ndtri(p / 2)
    c = c + jnp.where(n < 5, 0.3 * (n - 4.5) * (x + 0.6), 0)
    c = (((0.05 * d * x - 5) * x - 7) * x - 2) * x + b + c
    z = (((((0.4 * x**2 + 6.3) * x**2 + 36) * x**2 + 94.5) / c - x**2 - 3) / b + 1) * x
    central = jnp.expm1(a * z**2)

    term = 1 / (((n + 6) / (n * y) - 0.089 * d - 0.822) * (n + 2) * 3) + 0.5 / (n + 4)
    tail = (term * y - 1) * (n + 1) / (n + 2) + 1 / y

    general = jnp.sqrt(n * jnp.where(is_central, central, tail))
    few = jnp.where(freedom < 2, 1 / jnp.tan(p * jnp.pi / 2), jnp.sqrt(2 / (p * (2 - p)) - 2))
    return jnp.where(freedom < 3, few, general)
