"""Each platform's block sizes and choice of kernels, and the one way to dispatch on them."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, TypeVar

import jax

Plan = TypeVar("Plan", bound=Hashable)
Result = TypeVar("Result")


@dataclass(frozen=True)
class Platform:
    """How much work a platform wants at once, and how it sums by group."""

    group_kernel: Literal["serial_scatter", "atomic_scatter", "product"]
    rows_per_block: int
    """At most. Up to 2²⁴, a float32 counts them exactly."""
    bytes_per_column: int
    """Of a block, unless so few rows would not repay its work on every group."""
    weights_per_tile: int
    """Of the bootstrap: rows times draws."""
    has_bfloat16_products: bool
    """Whether a bfloat16 product with float32 sums is faster than a float32 one."""
    evaluations_at_once: int
    """Of an explained model."""
    values_at_once: int
    """That those evaluations make on the way, which bounds the memory of a large model."""
    has_cheap_loops: bool
    """Whether a step of a loop costs next to nothing."""


# Two threads each take half of a block, and a half's table of four columns about fits one core's cache.
CPU = Platform(
    group_kernel="serial_scatter",
    rows_per_block=1 << 18,
    bytes_per_column=1 << 19,
    weights_per_tile=1 << 19,
    has_bfloat16_products=False,
    evaluations_at_once=1 << 11,
    values_at_once=1 << 26,
    has_cheap_loops=True,
)
# Each step of a loop costs an accelerator a few kernel launches, so its blocks are large.
GPU = Platform(
    group_kernel="atomic_scatter",
    rows_per_block=1 << 24,
    bytes_per_column=1 << 26,
    weights_per_tile=1 << 26,
    has_bfloat16_products=True,
    evaluations_at_once=1 << 18,
    values_at_once=1 << 30,
    has_cheap_loops=False,
)
# A TPU has no fast scatter, and the one-hot matrix of a block must fit its memory.
TPU = Platform(
    group_kernel="product",
    rows_per_block=1 << 18,
    bytes_per_column=1 << 21,
    weights_per_tile=1 << 26,
    has_bfloat16_products=True,
    evaluations_at_once=1 << 18,
    values_at_once=1 << 30,
    has_cheap_loops=False,
)

PLATFORMS = {"cpu": CPU, "tpu": TPU, "default": GPU}


def by_platform(plan: Callable[[Platform], Plan], run: Callable[..., Result], *operands: Any) -> Result:
    """`run(plan(platform), *operands)`, for the platform that the program is compiled for.

    Each distinct plan is traced once, and all must give results of one shape. Where the plans agree, as they do
    when the input fits every platform's block, the program has no branch.
    """
    plans = {name: plan(platform) for name, platform in PLATFORMS.items()}
    branches = {each: partial(run, each) for each in plans.values()}
    if len(branches) == 1:
        return run(plans["default"], *operands)
    named = {name: branches[each] for name, each in plans.items() if each != plans["default"]}
    return jax.lax.platform_dependent(*operands, **named, default=branches[plans["default"]])
