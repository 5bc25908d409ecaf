"""Families of benefit distributions whose χ² divergence has a closed form."""

import math
from functools import reduce
from operator import and_
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jbop._checks import require
from jbop._errors import InputError
from jbop._records import record
from jbop.limits._domain import as_real, positive

# Stands in for an infinite log ρ: times any group size it is still finite.
HUGE_LOG_RHO = 1e20


class Family:
    """The distribution of one row's benefit, and how it changes when its mean falls by ε.

    This is the common type of the families, for annotations. For one of your own, use `FromLogMGF`.
    Every family is a pytree, so it can be an argument of `jit`, `vmap` and `grad`.
    """

    def __post_init__(self) -> None:
        vars(self).update({name: as_real(value, name) for name, value in vars(self).items()})
        self._valid()

    def _group_shape(self) -> tuple[int, ...]:
        """`()` if all groups share the parameters, else `(groups,)`."""
        shapes = {jnp.shape(as_real(value, name, max_rank=1)) for name, value in vars(self).items()} - {()}
        if len(shapes) > 1:
            raise InputError(f"its parameters have different lengths: {sorted(shapes)}", "family")
        return shapes.pop() if shapes else ()

    def _valid(self) -> Any:
        """Whether the parameters lie in their domain."""
        return reduce(and_, (positive(as_real(value, name), name) for name, value in vars(self).items()))

    def _allows(self, epsilon: Any) -> Any:
        """Whether the mean can fall by `epsilon`."""
        return True

    def _log_rho(self, epsilon: jax.Array) -> jax.Array:
        """`log(1 + χ²)` between one lowered row and one unchanged row, for each group."""
        raise NotImplementedError


@record
class Gaussian(Family):
    """Gaussian benefits, shifted: `ρ = exp(ε²/σ²)`.

    Attributes:
        sigma: The standard deviation of one row's benefit, a scalar or `[groups]`.

    >>> Gaussian(0.5)
    Gaussian(sigma=0.5)
    """

    sigma: Any

    def _log_rho(self, epsilon: jax.Array) -> jax.Array:
        return (epsilon / self.sigma) ** 2


@record
class Laplace(Family):
    """Laplace benefits, shifted: `ρ = (2·exp(a) + exp(−2a))/3` with `a = √2·ε/σ`.

    Attributes:
        sigma: The standard deviation (√2 times the Laplace scale), a scalar or `[groups]`.

    >>> Laplace(0.5)
    Laplace(sigma=0.5)
    """

    sigma: Any

    def _log_rho(self, epsilon: jax.Array) -> jax.Array:
        a = math.sqrt(2) * epsilon / self.sigma
        moderate = jnp.minimum(a, 30)  # From here on log ρ is a line of slope 1.
        # ρ − 1 in factors, which do not cancel at small a.
        chi_square = jnp.expm1(-moderate) ** 2 * (2 * jnp.exp(moderate) + 1) / 3
        return jnp.log1p(chi_square) + jax.nn.relu(a - 30)


@record
class Ternary(Family):
    """Benefits in {−1, 0, 1}, as under 0-1 loss: `ρ = 1 + ε²/q` for `ε ≤ q`.

    Attributes:
        disagreement: The probability `q` in (0, 1] of a nonzero benefit, a scalar or `[groups]`.

    >>> Ternary(0.2)
    Ternary(disagreement=0.2)
    """

    disagreement: Any

    def _valid(self) -> Any:
        q = as_real(self.disagreement, "disagreement")
        return require((q > 0) & (q <= 1), "disagreement", "must be above 0 and at most 1", found=q)

    def _allows(self, epsilon: Any) -> Any:
        # The slack admits ε = q when only one of them was rounded to float32.
        most = as_real(self.disagreement, "disagreement") * (1 + 2 * float(np.finfo(np.float32).eps))
        return require(epsilon <= most, "epsilon", "must be at most the disagreement rate", found=epsilon)

    def _log_rho(self, epsilon: jax.Array) -> jax.Array:
        return jnp.log1p(epsilon * (epsilon / self.disagreement))


@record
class Gamma(Family):
    """Centred Gamma benefits, with the scale lowered: `ρ = (1 − (ε/(shape·scale))²)^(−shape)`.

    Attributes:
        shape: A scalar or `[groups]`.
        scale: A scalar or `[groups]`. ε must be below `shape·scale`.

    >>> Gamma(3, 0.3)
    Gamma(shape=3.0, scale=0.3)
    """

    shape: Any
    scale: Any

    def _allows(self, epsilon: Any) -> Any:
        mean = as_real(self.shape, "shape") * as_real(self.scale, "scale")
        return require(epsilon < mean, "epsilon", "must be below shape × scale", found=epsilon)

    def _log_rho(self, epsilon: jax.Array) -> jax.Array:
        share = (epsilon / (self.shape * self.scale)) ** 2
        inside = share < 1  # Rounding can push an allowed ε onto the pole.
        return jnp.where(inside, -self.shape * jnp.log1p(-jnp.where(inside, share, 0)), HUGE_LOG_RHO)
