"""The size, gain or number of attributes at which a bound equals a given error."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from jbop._checks import nan_unless, require
from jbop._errors import InputError
from jbop.limits._chi_square import error_bound, tv_bound
from jbop.limits._detection import CANNOT_FALL, check_family, check_groups
from jbop.limits._domain import Numbers, as_floats, as_real, at_least, float_type, positive, refuse_nan
from jbop.limits._families import Family
from jbop.limits._roots import positive_root

Bound = Callable[[Any, Any, Any, Any], jax.Array]


def min_samples(
    family: Family,
    epsilon: ArrayLike,
    num_groups: ArrayLike | None = None,
    *,
    error: ArrayLike = 0.5,
    bound: Bound = error_bound,
) -> jax.Array:
    """The rows in each group at which `bound(family, epsilon, rows, num_groups)` equals `error`.

    Args:
        family: The distribution of one row's benefit.
        epsilon: The difference in mean benefit to detect, a positive scalar.
        num_groups: The number of groups. If omitted, as many as the family has parameters for.
        error: Type I plus type II error, between 0 and 1.
        bound: With `error_bound` or `exact_error_bound`, fewer rows defeat every test. With
            `achievable_error`, this many suffice. Any function with their arguments will do, if it
            falls with more rows.

    Returns:
        A real-valued scalar, differentiable in every numeric argument.

    >>> from jbop.limits import Gaussian
    >>> print(f"{min_samples(Gaussian(1.0), 0.1, 4):.1f}")
    160.9
    """
    gain = as_real(epsilon, "epsilon", max_rank=0)
    target, valid = _check_goal(error, bound)
    valid &= check_family(family, gain) & positive(gain, "epsilon") & check_groups(family, 1.0, num_groups)[2]
    dtype = float_type(family, epsilon, num_groups, error)
    rows = _min_samples(bound, dtype, valid, (family, gain, _count(num_groups), target))
    return refuse_nan(rows, "error", f"the bound reaches it at no group size, or {CANNOT_FALL}")


def min_epsilon(
    family: Family,
    group_sizes: Numbers,
    num_groups: ArrayLike | None = None,
    *,
    error: ArrayLike = 0.5,
    bound: Bound = error_bound,
) -> jax.Array:
    """The ε at which `bound(family, ε, group_sizes, num_groups)` equals `error`. See `min_samples`.

    If the groups are so small that no ε in the family's domain gets there, concrete arguments raise
    `InputError` and traced ones give NaN.

    >>> from jbop.limits import Ternary
    >>> print(f"{min_epsilon(Ternary(0.2), [40, 300, 2000]):.4f}")
    0.0592
    """
    sizes = as_real(group_sizes, "group_sizes", max_rank=1)
    target, valid = _check_goal(error, bound)
    valid &= check_family(family, 0.0) & check_groups(family, sizes, num_groups)[2]
    dtype = float_type(family, group_sizes, num_groups, error)
    gain = _min_epsilon(bound, dtype, valid, (family, sizes, _count(num_groups), target))
    return refuse_nan(gain, "error", "at these group sizes, no epsilon that the family allows reaches it")


def max_attributes(
    family: Family, epsilon: ArrayLike, n: ArrayLike, *, error: ArrayLike = 0.5, bound: Bound = error_bound
) -> jax.Array:
    """The real `k` at which `bound(family, epsilon, n / 2^k, 2^k)` equals `error`. See `min_samples`.

    `k` binary attributes split `n` rows into `2^k` equal groups. The result is 0 if the bound is above
    `error` even for one group, and at most `log2(n)`, which leaves one row in each group.

    >>> from jbop.limits import Gaussian
    >>> print(f"{max_attributes(Gaussian(0.1), 0.01, 8e9):.3f}")
    22.303
    """
    gain, rows = as_real(epsilon, "epsilon", max_rank=0), as_real(n, "n", max_rank=0)
    target, valid = _check_goal(error, bound)
    valid &= check_family(family, gain) & at_least(1, rows, "n")
    if family._group_shape():
        raise InputError("the number of groups is sought, so its parameters cannot differ by group", "family")
    count = _max_attributes(bound, float_type(family, epsilon, n, error), valid, (family, gain, rows, target))
    return refuse_nan(count, "epsilon", CANNOT_FALL)


def _check_goal(error: ArrayLike, bound: Bound) -> tuple[Any, Any]:
    if bound is tv_bound or not callable(bound):
        raise InputError("must be a function that returns an error, such as jbop.limits.error_bound", "bound")
    target = as_real(error, "error", max_rank=0)
    return target, require((target > 0) & (target < 1), "error", "must be between 0 and 1", found=target)


def _count(num_groups: ArrayLike | None) -> Any:
    return None if num_groups is None else as_real(num_groups, "num_groups")


@functools.partial(jax.jit, static_argnums=(0, 1))
def _min_samples(bound: Bound, dtype: jnp.dtype, valid: Any, arguments: Any) -> jax.Array:
    family, epsilon, num_groups, error = nan_unless(valid, as_floats(arguments, dtype))
    root = positive_root(lambda m: error - bound(family, epsilon, m, num_groups), 1e-24, 1e30, dtype)
    return nan_unless(root.found, root.at)


@functools.partial(jax.jit, static_argnums=(0, 1))
def _min_epsilon(bound: Bound, dtype: jnp.dtype, valid: Any, arguments: Any) -> jax.Array:
    family, sizes, num_groups, error = nan_unless(valid, as_floats(arguments, dtype))
    root = positive_root(lambda eps: error - bound(family, eps, sizes, num_groups), 1e-18, 1e18, dtype)
    return nan_unless(root.found, root.at)


@functools.partial(jax.jit, static_argnums=(0, 1))
def _max_attributes(bound: Bound, dtype: jnp.dtype, valid: Any, arguments: Any) -> jax.Array:
    family, epsilon, n, error = nan_unless(valid, as_floats(arguments, dtype))
    root = positive_root(lambda d: bound(family, epsilon, n / d, d) - error, 1, n, dtype)
    groups = jnp.where(root.found, root.at, jnp.where(root.before < 0, n, 1))
    return nan_unless((root.before < 0) | (root.after >= 0), jnp.log2(groups))
