"""The two problems that the bounds need, and what any one point proves about them."""

import jax
import jax.numpy as jnp

from jbop._numerics import safe_divide
from jbop._records import record
from jbop.fair._constraints import Ball
from jbop.fair._malfare import Malfare
from jbop.fair.solver.risks import Expansion, rounding


@record
class Maximisation:
    """Maximise `direction·θ` over `{θ in the ball : M(max(0, R̂(θ) + shift)) ≤ threshold}`.

    With a direction and a threshold of 0 it means instead: maximise `−M(R̂(θ) + shift)` over the ball.

    Attributes:
        direction: `[features]`.
        shift: `[groups]`.
        threshold: The largest malfare allowed.
        member: `[features]`, a point strictly inside the set.
        room: How far below the threshold the member's malfare is.
    """

    direction: jax.Array
    shift: jax.Array
    threshold: jax.Array
    member: jax.Array
    room: jax.Array

    @classmethod
    def least_malfare(cls, shifts: jax.Array, num_features: int) -> "Maximisation":
        """A batch, for `[problems, groups]` shifts."""
        origin, zero = jnp.zeros((len(shifts), num_features), shifts.dtype), jnp.zeros_like(shifts[:, 0])
        return cls(origin, shifts, zero, origin, zero + 1)

    @property
    def unit(self) -> jax.Array:
        """For a supremum, the change in malfare that matters, kept well above its rounding error."""
        return jnp.maximum(self.room, 200 * rounding(self.room) * self.threshold)

    @property
    def minimises(self) -> jax.Array:
        return self.threshold == 0


@record
class Bracket:
    """`attained ≤ maximum ≤ ceiling + allowance`.

    Attributes:
        attained: The value of a feasible point.
        ceiling: A dual value.
        allowance: For rounding in the dual value.
        scale: What the gap between the two ends is measured against.
    """

    attained: jax.Array
    ceiling: jax.Array
    allowance: jax.Array
    scale: jax.Array

    @property
    def gap(self) -> jax.Array:
        return self.ceiling - self.attained

    @property
    def certified(self) -> jax.Array:
        return self.ceiling + self.allowance


@record
class Certificate:
    """A bracket, the prices that certify it, their dual norm, and the malfare at the point it came from."""

    bracket: Bracket
    prices: jax.Array
    total_price: jax.Array
    malfare: jax.Array


def certificate_at(
    ball: Ball, malfare: Malfare, problem: Maximisation, model: Expansion, prices: jax.Array
) -> Certificate:
    """What any point in the ball and any `[groups]` prices ≥ 0, in the solver's units, prove.

    A convex risk lies above its tangent, so with `G` the Jacobian and `M°` the dual norm, weak duality gives

        sup c·θ′  ≤  B·‖c − Gᵀν‖_*  +  ν·(Gθ − R̂(θ) − shift)  +  threshold·M°(ν)

    and, for `c = 0`, a threshold of 0 and `M°(ν) = 1`, the same bound on `−min M`.
    """
    risks, whole = model.risks + problem.shift, ball._support(problem.direction)
    value = malfare._value(jnp.maximum(risks, 0))

    # By convexity, a point outside the set is inside once it is drawn this far towards the member.
    share = problem.room / (problem.room + jnp.maximum(value - problem.threshold, 0))
    reached = jnp.sum(problem.direction * (problem.member + share * (model.params - problem.member)))

    dual = malfare._dual(prices)
    rescale = jnp.where(problem.minimises, safe_divide(1, dual), whole / problem.unit)
    prices, budget = rescale * prices, rescale * dual * problem.threshold
    slope = jnp.sum(prices[:, None] * model.jacobian, axis=0)
    ceiling = ball._support(problem.direction - slope) + jnp.sum(slope * model.params)
    ceiling += budget - jnp.sum(prices * risks)
    allowance = rounding(value) * (whole + budget)
    allowance += jnp.sum(prices * (model.error + rounding(value) * jnp.abs(problem.shift)))

    least_scale = jnp.finfo(value.dtype).tiny ** 0.25
    attained = jnp.where(problem.minimises, -value, reached)
    scale = jnp.where(problem.minimises, value + least_scale, whole)
    return Certificate(Bracket(attained, ceiling, allowance, scale), prices, rescale * dual, value)
