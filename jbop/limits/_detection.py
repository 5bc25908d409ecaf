"""What a test must detect, and from how many rows: the arguments of every bound, checked once."""

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp

from jbop._checks import nan_unless, require
from jbop._errors import InputError
from jbop._records import record
from jbop.limits._domain import Numbers, as_floats, as_real, at_least, float_type, refuse_nan
from jbop.limits._families import Family, Gaussian

CANNOT_FALL = (
    "no tilt lowers this family's mean that far, its log-MGF is not 0 and convex at 0, "
    "or a number is too large or small for the float type"
)


@record
class Detection:
    """`copies` groups of each of the `[kinds]` sizes. Only a single kind has more than one copy."""

    family: Any
    epsilon: jax.Array
    sizes: jax.Array
    copies: jax.Array

    @property
    def delta(self) -> jax.Array:
        """ε in standard errors of each Gaussian group's mean, capped where every error is 0."""
        empty = self.sizes == 0
        root_sizes = jnp.where(empty, 0, jnp.sqrt(jnp.where(empty, 1, self.sizes)))
        return jnp.minimum(self.epsilon / self.family.sigma * root_sizes, 100)


def check_family(family: Family, epsilon: Any) -> Any:
    """Whether the family and `epsilon`, a result of `as_real`, lie in their domain."""
    if not isinstance(family, Family):
        raise InputError(f"must be a family such as Gaussian(sigma), not {type(family).__name__}", "family")
    family._group_shape()
    with jax.numpy_dtype_promotion("standard"):  # The arguments are not yet of one type.
        return family._valid() & at_least(0, epsilon, "epsilon") & family._allows(epsilon)


def check_groups(family: Family, sizes: Any, num_groups: Any) -> tuple[int, Any, Any]:
    """The number of kinds of group, the copies of each, and whether the sizes and count are valid."""
    shapes = {jnp.shape(sizes), family._group_shape()} - {()}
    if len(shapes) > 1:
        cause = f"has {len(sizes)} groups, but the family has parameters for {family._group_shape()[0]}"
        raise InputError(cause, "group_sizes")
    (kinds,) = next(iter(shapes), (1,))
    if kinds == 0:
        raise InputError("needs at least one group", "group_sizes")
    valid = at_least(0, sizes, "group_sizes")
    if num_groups is None:
        return kinds, 1.0, valid
    count = as_real(num_groups, "num_groups", max_rank=0)
    if not shapes:
        return 1, count, valid & at_least(1, count, "num_groups")
    cause = f"must be omitted or {kinds} when sizes or parameters are given for each group"
    return kinds, 1.0, valid & require(count == kinds, "num_groups", cause, found=count)


def check_gaussian(family: Family, function: str) -> None:
    if not isinstance(family, Gaussian):
        cause = f"{function} needs Gaussian(sigma), not {type(family).__name__}; error_bound takes any family"
        raise InputError(cause, "family")


def evaluate(
    formula: Callable[[Detection], jax.Array],
    family: Family,
    epsilon: Numbers,
    group_sizes: Numbers,
    num_groups: Numbers | None,
) -> jax.Array:
    gain, sizes = as_real(epsilon, "epsilon", max_rank=0), as_real(group_sizes, "group_sizes", max_rank=1)
    valid = check_family(family, gain)
    kinds, copies, valid_groups = check_groups(family, sizes, num_groups)
    dtype = float_type(family, epsilon, group_sizes, num_groups)
    result = _evaluate(formula, kinds, dtype, Detection(family, gain, sizes, copies), valid & valid_groups)
    return refuse_nan(result, "epsilon", CANNOT_FALL)


@functools.partial(jax.jit, static_argnums=(0, 1, 2))
def _evaluate(
    formula: Callable[[Detection], jax.Array], kinds: int, dtype: jnp.dtype, detection: Detection, valid: Any
) -> jax.Array:
    detection = nan_unless(valid, as_floats(detection, dtype))
    return nan_unless(valid, formula(replace(detection, sizes=jnp.broadcast_to(detection.sizes, (kinds,)))))
