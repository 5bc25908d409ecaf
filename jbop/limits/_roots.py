"""Scalar roots by bisection, and values at an optimum, with the right derivatives of every order."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.custom_derivatives import SymbolicZero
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


def _bisect(f: Scalar, low: jax.Array, high: ArrayLike) -> Crossing:
    """The crossing in `[low, high]`. NaN counts as past it, so `f` may end before `high`."""

    def halve(_: int, ends: jax.Array) -> jax.Array:
        middle = ends[:, 0].mean()
        point = jnp.stack([middle, f(middle).astype(middle.dtype)])
        return jnp.where(point[1] < 0, jnp.stack([point, ends[1]]), jnp.stack([ends[0], point]))

    ends = jnp.array([[low, jnp.nan], [high, jnp.nan]], low.dtype)
    ends = jax.lax.fori_loop(0, jnp.finfo(low.dtype).nmant + 5, halve, ends)
    return Crossing(ends[0, 0], ends[0, 1], ends[1, 1])


def root_between(f: Scalar, low: jax.Array, high: jax.Array) -> Crossing:
    """`_bisect`, with the derivatives that the implicit function theorem gives."""
    low, high = jax.lax.stop_gradient((low, high))
    # What f closes over becomes explicit arguments, so that the rule below sees their tangents.
    traced = jax.make_jaxpr(lambda x: f(x).astype(low.dtype))(low)
    program = traced.jaxpr
    return _implicit_root(
        lambda x, values: jax.core.eval_jaxpr(program, values, x)[0], low, high, traced.consts
    )


def positive_root(f: Scalar, low: ArrayLike, high: ArrayLike, dtype: jnp.dtype) -> Crossing:
    """`root_between` on a log scale."""
    log_low, log_high = (jnp.log(jnp.asarray(end, dtype)) for end in (low, high))
    root = root_between(lambda log_x: f(jnp.exp(log_x)), log_low, log_high)
    return root._replace(at=jnp.exp(root.at))


@functools.partial(jax.custom_jvp, nondiff_argnums=(0, 1))
def at_optimum(objective: Callable[..., jax.Array], optimum: Callable, *parameters: jax.Array) -> jax.Array:
    """`objective(optimum(*parameters), *parameters)`, where the objective is flat in its first argument.

    The first derivative holds the optimum fixed. Only the higher ones pay for differentiating it.
    """
    return objective(optimum(*parameters), *parameters)


@at_optimum.defjvp
def _at_optimum_jvp(objective: Callable, optimum: Callable, primals: Any, tangents: Any) -> Any:
    return jax.jvp(functools.partial(objective, optimum(*primals)), primals, tangents)


# `jax.lax.custom_root` does this, but in JAX 0.11 a batched one inside another has no gradient.
@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def _implicit_root(f: Callable, low: jax.Array, high: jax.Array, values: Sequence[Any]) -> Crossing:
    return _bisect(lambda x: f(x, values), low, high)


@functools.partial(_implicit_root.defjvp, symbolic_zeros=True)
def _implicit_root_jvp(f: Callable, primals: Any, tangents: Any) -> tuple[Crossing, Crossing]:
    root, values = _implicit_root(f, *primals), primals[2]
    moving = {i: tangent for i, tangent in enumerate(tangents[2]) if not isinstance(tangent, SymbolicZero)}

    def at_root(moved: dict[int, jax.Array]) -> jax.Array:
        return f(root.at, [moved.get(i, value) for i, value in enumerate(values)])

    rise = jax.jvp(at_root, ({i: values[i] for i in moving},), (moving,))[1]
    slope = jax.jvp(lambda x: f(x, values), (root.at,), (jnp.ones_like(root.at),))[1]
    still = jnp.zeros_like(root.at)
    return root, Crossing(rise * safe_divide(-1.0, slope), still, still)
