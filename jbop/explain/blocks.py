"""The loop over blocks of model evaluations. Every call of an explained model goes through it."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.extend.core import Jaxpr, subjaxprs

from jbop._platform import Platform, by_platform

# A block of so many rows is traced, never run, so that what a model makes of its weights alone counts for little.
_ROWS_TO_MEASURE = 1 << 16


class _Block(NamedTuple):
    rows: int
    cases: int


def map_rows(function: Callable[..., Any], *arrays: Any) -> Any:
    """`vmap(function)(*arrays)` in bounded memory, with products at full precision."""
    return map_rows_with_cases(lambda _, *row: function(*row), *arrays, cases=1)


def map_rows_with_cases(function: Callable[..., Any], *arrays: Any, cases: int, evaluations: int = 1) -> Any:
    """`map_rows`, where a row has `cases`, such as points on its path, of `evaluations` model calls each.

    `function` first takes how many cases to run at once, for `sum_cases` or `stack_cases`.
    """

    def run(*arrays: Any) -> Any:
        values = _values_of_a_row(partial(function, 1), arrays)
        block = partial(_block, len(arrays[0]), cases, evaluations, values)
        return by_platform(block, partial(_map_blocks, function), *arrays)

    # By default a GPU rounds the inputs of a product to TF32 and a TPU to bfloat16. Two ways to write one model
    # would then differ by 10⁻³, which an audit would take for a gain or a harm.
    with jax.default_matmul_precision("highest"):
        return jax.jit(run)(*arrays)


def sum_cases(function: Callable[[Any], jax.Array], cases: Any, at_once: int, zero: jax.Array) -> jax.Array:
    """`zero + vmap(function)(cases).sum(0)`."""

    def add(total: jax.Array, some: Any) -> tuple[jax.Array, None]:
        return total + jax.vmap(function)(some).sum(axis=0), None

    return jax.lax.scan(add, zero, _split(cases, at_once))[0]


def stack_cases(function: Callable[[Any], Any], cases: Any, at_once: int) -> jax.Array:
    """`vmap(function)(cases)`, of a function that returns a scalar."""
    return jnp.ravel(jax.lax.map(jax.vmap(function), _split(cases, at_once)))


def _block(rows: int, cases: int, evaluations: int, values: int, platform: Platform) -> _Block:
    """`values` are those that one case of one row makes."""
    room = max(1, min(platform.evaluations_at_once // evaluations, platform.values_at_once // values))
    # Rows alone seldom fill an accelerator. A divisor of the cases leaves none over.
    most = 1 if platform.has_cheap_loops else min(cases, room)
    at_once = next(size for size in range(most, 0, -1) if cases % size == 0)
    blocks = math.ceil(rows / (room // at_once))
    return _Block(math.ceil(rows / blocks), at_once)


def _map_blocks(function: Callable[..., Any], block: _Block, *arrays: Any) -> Any:
    rows = len(arrays[0])

    def padded(array: jax.Array) -> jax.Array:
        # A short last block would be compiled apart. Real rows as padding keep gradients finite.
        return jnp.pad(array, [(0, -rows % block.rows)] + [(0, 0)] * (array.ndim - 1), mode="edge")

    def of_block(part: tuple) -> Any:
        # Where one block holds all rows and they are constants, XLA would take minutes to interpret it.
        return jax.vmap(partial(function, block.cases))(*jax.lax.optimization_barrier(part))

    results = jax.lax.map(of_block, _split(jax.tree.map(padded, arrays), block.rows))
    return jax.tree.map(lambda result: jax.lax.collapse(result, 0, 2)[:rows], results)


def _split(arrays: Any, size: int) -> Any:
    return jax.tree.map(lambda array: array.reshape(len(array) // size, size, *array.shape[1:]), arrays)


def _values_of_a_row(function: Callable[..., Any], arrays: tuple) -> int:
    """How many values `function` makes on the way. A row's width does not tell: few features may feed a huge model."""

    def traced(*arrays: Any) -> Any:
        many = jax.tree.map(lambda x: jnp.broadcast_to(x[:1], (_ROWS_TO_MEASURE, *x.shape[1:])), arrays)
        return jax.vmap(function)(*many)

    return _values_made(jax.make_jaxpr(traced)(*arrays).jaxpr) // _ROWS_TO_MEASURE


def _values_made(jaxpr: Jaxpr) -> int:
    own = sum(getattr(result.aval, "size", 0) for step in jaxpr.eqns for result in step.outvars)
    return own + sum(map(_values_made, subjaxprs(jaxpr)))
