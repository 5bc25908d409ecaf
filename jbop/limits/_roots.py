"""Scalar roots by bisection, differentiated implicitly."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from jbop._numerics import safe_divide

Scalar = Callable[[jax.Array], jax.Array]


class Crossing(NamedTuple):
    """Where a function turns from negative to not, with its values on either side (NaN if none)."""

    at: jax.Array
    before: jax.Array
    after: jax.Array

    @property
    def found(self) -> jax.Array:
        return (self.before < 0) & (self.after >= 0)


def bisect(f: Scalar, low: jax.Array, high: ArrayLike) -> Crossing:
    """The crossing in `[low, high]`. NaN counts as past it, so `f` may end before `high`."""

    def halve(_: int, ends: jax.Array) -> jax.Array:
        middle = ends[:, 0].mean()
        point = jnp.stack([middle, f(middle).astype(middle.dtype)])
        return jnp.where(point[1] < 0, jnp.stack([point, ends[1]]), jnp.stack([ends[0], point]))

    ends = jnp.array([[low, jnp.nan], [high, jnp.nan]], low.dtype)
    ends = jax.lax.fori_loop(0, jnp.finfo(low.dtype).nmant + 5, halve, ends)
    return Crossing(ends[0, 0], ends[0, 1], ends[1, 1])


def positive_root(f: Scalar, low: ArrayLike, high: ArrayLike, dtype: jnp.dtype) -> Crossing:
    """`bisect` on a log scale, with the derivative that the implicit function theorem gives."""

    def solve(g: Scalar, log_low: jax.Array) -> tuple[jax.Array, tuple[jax.Array, jax.Array]]:
        at, before, after = bisect(g, log_low, jnp.log(jax.lax.stop_gradient(high)))
        return at, (before, after)

    log_root, (before, after) = jax.lax.custom_root(
        lambda log_x: f(jnp.exp(log_x)).astype(dtype),
        jnp.log(jnp.asarray(low, dtype)),
        solve,
        lambda linear, y: y * safe_divide(1, linear(jnp.ones_like(y))),
        has_aux=True,
    )
    return Crossing(jnp.exp(log_root), before, after)
