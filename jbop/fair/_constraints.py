"""The norm balls that hold a linear model's parameters."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp

from jbop._numerics import safe_sqrt
from jbop._records import record
from jbop.fair._checks import as_parameter, require_positive

NewtonBlock: TypeAlias = tuple[jax.Array, jax.Array, Callable[[jax.Array], tuple[jax.Array, jax.Array]]]


@record
class Ball(ABC):
    """The solver sees the ball of radius 1, as smooth convex terms in a point and perhaps a witness."""

    radius: Any

    def __post_init__(self) -> None:
        vars(self)["radius"] = as_parameter(self.radius, "radius")
        require_positive(self.radius, "radius")

    def _radius(self, like: jax.Array) -> jax.Array:
        return jnp.asarray(self.radius, like.dtype)

    def _support(self, direction: jax.Array) -> jax.Array:
        """The largest `direction·θ` over the ball."""
        return self._radius(direction) * self._dual_norm(direction)

    @abstractmethod
    def _norm(self, params: jax.Array) -> jax.Array: ...

    @abstractmethod
    def _dual_norm(self, direction: jax.Array) -> jax.Array: ...

    @abstractmethod
    def _nearest(self, params: jax.Array) -> jax.Array:
        """The ball's nearest point, up to rounding."""

    def _witness(self, point: jax.Array) -> jax.Array:
        """One that makes every term negative, for a point of norm at most 0.9."""
        return point[:0]

    @abstractmethod
    def _terms(self, point: jax.Array, witness: jax.Array) -> tuple[jax.Array, jax.Array]:
        """Linear terms in one coordinate each, and the others. All must be ≤ 0."""

    @abstractmethod
    def _newton_block(
        self, point: jax.Array, multipliers: jax.Array, stiffness: jax.Array, forces: jax.Array
    ) -> NewtonBlock:
        """The terms' share of Newton's system, with the witness eliminated.

        Returns:
            `Σ stiffness·∇term ∇termᵀ + multiplier·∇²term`; `Σ force·∇term`; and a function from the point's
            step to the witness's step and the terms' change.
        """


@record
class L2Ball(Ball):
    """Parameters with `‖θ‖₂ ≤ radius`.

    >>> L2Ball(2)
    L2Ball(radius=2.0)
    """

    def _norm(self, params: jax.Array) -> jax.Array:
        return safe_sqrt(jnp.sum(params**2, axis=-1))

    def _dual_norm(self, direction: jax.Array) -> jax.Array:
        return self._norm(direction)

    def _nearest(self, params: jax.Array) -> jax.Array:
        return params / jnp.maximum(1, self._norm(params) / self._radius(params))

    def _terms(self, point: jax.Array, witness: jax.Array) -> tuple[jax.Array, jax.Array]:
        return point[:0], (jnp.sum(point**2, keepdims=True) - 1) / 2

    def _newton_block(
        self, point: jax.Array, multipliers: jax.Array, stiffness: jax.Array, forces: jax.Array
    ) -> NewtonBlock:
        matrix = multipliers[0] * jnp.eye(len(point), dtype=point.dtype) + stiffness[0] * jnp.outer(
            point, point
        )
        return matrix, forces[0] * point, lambda step: (step[:0], jnp.sum(point * step, keepdims=True))


@record
class L1Ball(Ball):
    """Parameters with `‖θ‖₁ ≤ radius`.

    >>> L1Ball(3)
    L1Ball(radius=3.0)
    """

    def _norm(self, params: jax.Array) -> jax.Array:
        return jnp.abs(params).sum(axis=-1)

    def _dual_norm(self, direction: jax.Array) -> jax.Array:
        return jnp.abs(direction).max(axis=-1)

    def _nearest(self, params: jax.Array) -> jax.Array:
        excess = jnp.cumsum(-jnp.sort(-jnp.abs(params), stable=False)) - self._radius(params)
        cut = jnp.max(excess / jnp.arange(1, len(params) + 1, dtype=params.dtype), initial=0)
        return params - jnp.clip(params, -cut, cut)

    def _witness(self, point: jax.Array) -> jax.Array:
        return jnp.abs(point) + (0.97 - self._norm(point)) / len(point)

    def _terms(self, point: jax.Array, witness: jax.Array) -> tuple[jax.Array, jax.Array]:
        return jnp.concatenate([point - witness, -point - witness]), witness.sum(keepdims=True) - 1

    def _newton_block(
        self, point: jax.Array, multipliers: jax.Array, stiffness: jax.Array, forces: jax.Array
    ) -> NewtonBlock:
        # The witness's own block is a diagonal plus a constant, which Sherman and Morrison's formula inverts.
        (above, below), (push_down, push_up) = stiffness[:-1].reshape(2, -1), forces[:-1].reshape(2, -1)
        give = 1 / (above + below)
        lean, on_witness = (above - below) * give, forces[-1] - push_down - push_up
        shared, drift = 1 / (1 / stiffness[-1] + give.sum()), jnp.sum(give * on_witness)

        def finish(step: jax.Array) -> tuple[jax.Array, jax.Array]:
            overflow = shared * (jnp.sum(lean * step) - drift)
            rise = lean * step - give * (on_witness + overflow)
            return rise, jnp.concatenate([step - rise, -step - rise, overflow[None] / stiffness[-1]])

        matrix = jnp.diag(4 * above * give * below) + shared * jnp.outer(lean, lean)
        return matrix, push_down - push_up + lean * (on_witness - shared * drift), finish


@record
class Box(Ball):
    """Parameters with every `|θ_k| ≤ radius`.

    >>> Box(1.25)
    Box(radius=1.25)
    """

    def _norm(self, params: jax.Array) -> jax.Array:
        return jnp.abs(params).max(axis=-1)

    def _dual_norm(self, direction: jax.Array) -> jax.Array:
        return jnp.abs(direction).sum(axis=-1)

    def _nearest(self, params: jax.Array) -> jax.Array:
        return jnp.clip(params, -self._radius(params), self._radius(params))

    def _terms(self, point: jax.Array, witness: jax.Array) -> tuple[jax.Array, jax.Array]:
        return jnp.concatenate([point, -point]) - 1, point[:0]

    def _newton_block(
        self, point: jax.Array, multipliers: jax.Array, stiffness: jax.Array, forces: jax.Array
    ) -> NewtonBlock:
        (above, below), (push_down, push_up) = stiffness.reshape(2, -1), forces.reshape(2, -1)
        return (
            jnp.diag(above + below),
            push_down - push_up,
            lambda step: (step[:0], jnp.concatenate([step, -step])),
        )
