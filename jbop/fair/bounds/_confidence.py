"""The terms of a bound that depend on δ."""

from typing import Any

import jax
import jax.numpy as jnp

from jbop._checks import as_checkable, require_shape
from jbop._errors import InputError
from jbop._records import record
from jbop.fair._checks import require
from jbop.fair.solver.risks import rounding


@record
class ConfidenceTerms:
    """`[groups]` prices of a finite sample (ε) and of a finite number of sign draws."""

    epsilon: jax.Array
    monte_carlo: jax.Array

    def bound(self, rademacher: jax.Array) -> jax.Array:
        return 2 * (rademacher + self.monte_carlo + self.epsilon) * (1 + rounding(rademacher))

    def figures(self, global_rademacher: jax.Array, local_rademacher: jax.Array) -> dict[str, jax.Array]:
        """Both averages and both bounds, by their field names, with `0 ≤ local ≤ global` to the last bit."""
        # The true average is never negative, though that of a few draws may be.
        local = jnp.clip(local_rademacher, 0, global_rademacher)
        averages = jnp.stack([local, global_rademacher])
        # Compiled code may round one formula in two ways, so only a sort settles the order for good.
        (local, whole), (local_bound, global_bound) = jnp.sort(
            jnp.stack([averages, jax.vmap(self.bound)(averages)]), axis=1
        )
        return {
            "global_rademacher": whole,
            "local_rademacher": local,
            "global_bound": global_bound,
            "local_bound": local_bound,
        }


def confidence_terms(
    count: jax.Array, num_draws: int, loss_range: jax.Array, reach: jax.Array, delta: Any, certified: Any
) -> ConfidenceTerms:
    """`reach` bounds the size of what one sign multiplies."""
    dtype = loss_range.dtype
    rate = (jnp.log(jnp.where(certified, 8, 6).astype(dtype)) - jnp.log(delta).astype(dtype)) / jnp.maximum(
        count, 1
    ).astype(dtype)
    monte_carlo = jnp.where(certified, reach * jnp.sqrt(2 * rate / num_draws), 0)
    return ConfidenceTerms(loss_range * jnp.sqrt(rate / 2), monte_carlo)


def check_confidence(delta: Any, method: str) -> Any:
    if method not in ("certified", "published"):
        raise InputError(f"must be 'certified' or 'published', not {method!r}", "method")
    return check_delta(delta)


def check_delta(delta: Any) -> Any:
    delta = as_checkable(delta, "delta")
    require_shape(delta, (), "delta")
    return require((delta > 0) & (delta < 1), "delta", "must lie strictly between 0 and 1")
