"""The losses of a linear model, as functions of its scores, and the constants that the bounds rest on."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import reduce
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np

from jbop.fair._checks import require


class ScoreLoss(ABC):
    """Scores are `[outputs, rows]`, and labels and losses `[1, rows]`. `reach` bounds the norm of a row's scores.

    Attributes:
        curvature: β, the most that the loss bends in the scores.
        is_lipschitz: Whether `steepest` is the same at every reach.
    """

    curvature: ClassVar[float]
    is_lipschitz: ClassVar[bool] = True

    @abstractmethod
    def check_labels(self, y: Any, unused: Any) -> Any: ...

    @abstractmethod
    def values(self, scores: jax.Array, y: jax.Array) -> jax.Array:
        """The losses, differentiable to any order."""

    @abstractmethod
    def expansion(self, scores: jax.Array, y: jax.Array) -> tuple[jax.Array, ...]:
        """The losses, their slopes and, for one output, their curvatures. Quick, and not to be differentiated."""

    @abstractmethod
    def largest(self, reach: jax.Array) -> jax.Array: ...

    @abstractmethod
    def steepest(self, reach: jax.Array) -> jax.Array:
        """G, the largest norm of the slope."""

    def spread(self, reach: jax.Array) -> jax.Array:
        """The most that two losses can differ."""
        return self.largest(reach)

    @abstractmethod
    def typical_slope(self, risks: jax.Array) -> jax.Array:
        """At least the root mean square of the slope's norm, given the mean loss."""

    def of_best_constant(self, y: np.ndarray) -> float:
        """The least mean loss of one prediction for all of these labels."""
        shares = np.unique(y, return_counts=True)[1] / len(y)
        return float(shares @ np.log(1 / shares))


class LogisticLoss(ScoreLoss):
    curvature = 0.25

    def check_labels(self, y: Any, unused: Any) -> Any:
        return require((y == 0) | (y == 1) | unused, "y", "must be 0 or 1 for logistic loss", by_row=True)

    def values(self, scores: jax.Array, y: jax.Array) -> jax.Array:
        return jax.nn.softplus(jnp.where(y == 1, -scores, scores))

    def expansion(self, scores: jax.Array, y: jax.Array) -> tuple[jax.Array, ...]:
        sign = 1 - 2 * y
        error = sign * scores
        odds = jnp.exp(-jnp.abs(scores))
        likelier = 1 / (1 + odds)
        slope = sign * jnp.where(error > 0, 1, odds) * likelier
        return jnp.maximum(error, 0) + _log1p(odds), slope, odds * likelier**2

    def largest(self, reach: jax.Array) -> jax.Array:
        return jax.nn.softplus(reach)

    def steepest(self, reach: jax.Array) -> jax.Array:
        return jnp.ones_like(reach)

    def spread(self, reach: jax.Array) -> jax.Array:
        return reach

    def typical_slope(self, risks: jax.Array) -> jax.Array:
        return jnp.sqrt(jnp.minimum(risks, 1))


@dataclass(frozen=True)
class SquaredLoss(ScoreLoss):
    label_bound: Any
    curvature = 2.0
    is_lipschitz = False

    def check_labels(self, y: Any, unused: Any) -> Any:
        return require((abs(y) < np.inf) | unused, "y", "must be finite", by_row=True)

    def values(self, scores: jax.Array, y: jax.Array) -> jax.Array:
        return (scores - y) ** 2

    def expansion(self, scores: jax.Array, y: jax.Array) -> tuple[jax.Array, ...]:
        return self.values(scores, y), 2 * (scores - y), jnp.full_like(scores, 2)

    def largest(self, reach: jax.Array) -> jax.Array:
        return (self.steepest(reach) / 2) ** 2

    def steepest(self, reach: jax.Array) -> jax.Array:
        return 2 * (reach + jnp.asarray(self.label_bound, reach.dtype))

    def typical_slope(self, risks: jax.Array) -> jax.Array:
        return 2 * jnp.sqrt(risks)

    def of_best_constant(self, y: np.ndarray) -> float:
        return float(np.var(y, dtype=float))


@dataclass(frozen=True)
class SoftmaxLoss(ScoreLoss):
    num_classes: int
    curvature = 0.5

    def check_labels(self, y: Any, unused: Any) -> Any:
        is_class = (y >= 0) & (y < self.num_classes) & ((y + 0).round() == y)
        cause = f"must be a whole number from 0 to {self.num_classes - 1} for softmax loss"
        return require(is_class | unused, "y", cause, by_row=True)

    def values(self, scores: jax.Array, y: jax.Array) -> jax.Array:
        return self.expansion(scores, y)[0]

    def expansion(self, scores: jax.Array, y: jax.Array) -> tuple[jax.Array, ...]:
        is_label = jnp.arange(self.num_classes, dtype=y.dtype)[:, None] == y
        shifted = scores - jax.lax.stop_gradient(scores.max(axis=0, keepdims=True))
        odds = jnp.exp(shifted)
        total = odds.sum(axis=0, keepdims=True)
        losses = jnp.log(total) - jnp.where(is_label, shifted, 0).sum(axis=0, keepdims=True)
        return losses, odds / total - is_label.astype(odds.dtype)

    def largest(self, reach: jax.Array) -> jax.Array:
        return jax.nn.softplus(2**0.5 * reach + float(np.log(self.num_classes - 1)))

    def steepest(self, reach: jax.Array) -> jax.Array:
        return jnp.full_like(reach, 2**0.5)

    def typical_slope(self, risks: jax.Array) -> jax.Array:
        return jnp.sqrt(2 * jnp.minimum(risks, 1))


def _log1p(x: jax.Array) -> jax.Array:
    """For `x` in [0, 1]. In float32, eight terms of `2·artanh(x/(2 + x))` are as exact as `log1p`, and faster."""
    if x.dtype != jnp.float32:
        return jnp.log1p(x)
    ratio = x / (2 + x)
    return ratio * reduce(
        lambda total, k: total * ratio**2 + 2 / k, range(13, 0, -2), jnp.full_like(x, 2 / 15)
    )
