"""Classes of linear models, and the constants that their bounds rest on."""

from dataclasses import field
from functools import reduce
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from jbop._checks import as_checkable
from jbop._errors import InputError
from jbop._numerics import HIGHEST, as_float
from jbop._records import record
from jbop.fair._checks import (
    as_numbers,
    as_parameter,
    require,
    require_positive,
    require_shape,
    require_within,
)
from jbop.fair._constraints import Ball


@record
class LinearClass:
    """The models `x ↦ θ·x` with θ in a norm ball, and their loss.

    Declare the bounds before you see the data: the guarantees hold for every row that could be drawn.

    Attributes:
        constraint: An `L2Ball`, `L1Ball` or `Box`.
        loss: `"logistic"`, for labels 0 and 1, or `"squared"`, `(θ·x − y)²`.
        feature_bound: Every `|x_k|` is at most this. One number, or `[features]`.
        label_bound: For squared loss, every `|y|` is at most this.
        intercept: Whether to append a feature that is always 1. Its parameter is the last, inside the ball.

    >>> from jbop.fair import L2Ball
    >>> hypotheses = LinearClass(L2Ball(2), loss="squared", intercept=True)
    >>> print(hypotheses.losses([1.0, 0.5], x=[[0.5], [-0.5]], y=[0.0, 0.5]))
    [1.   0.25]
    """

    constraint: Ball
    loss: str = field(default="logistic", metadata={"static": True})
    feature_bound: Any = 1.0
    label_bound: Any = field(default=1.0, kw_only=True)
    intercept: bool = field(default=False, kw_only=True, metadata={"static": True})

    def __post_init__(self) -> None:
        if not isinstance(self.constraint, Ball):
            raise InputError(f"must be an L2Ball, L1Ball or Box, not {self.constraint!r}", "constraint")
        if self.loss not in ("logistic", "squared"):
            raise InputError(f"must be 'logistic' or 'squared', not {self.loss!r}", "loss")
        for name in ("feature_bound", "label_bound"):
            vars(self)[name] = as_parameter(getattr(self, name), name)
            require_positive(getattr(self, name), name)

    def predict(self, params: ArrayLike, x: ArrayLike) -> jax.Array:
        """`[rows]` scores `θ·x` for `[rows, features]`. Under logistic loss they are logits."""
        x = as_checkable(x, "x")
        require_shape(x, ("rows", "features"), "x")
        design = self._design(as_float(x))
        require_shape(params, design.shape[1:], "params")
        return jnp.matmul(design, jnp.asarray(params, design.dtype), precision=HIGHEST)

    def losses(self, params: ArrayLike, x: ArrayLike, y: ArrayLike) -> jax.Array:
        """`[rows]` losses of one model."""
        scores, y = self.predict(params, x), as_numbers(y, "y")
        require_shape(y, scores.shape, "y")
        if self.loss == "squared":
            return (scores - jnp.asarray(y, scores.dtype)) ** 2
        valid = require((y == 0) | (y == 1), "y", "must be 0 or 1 for logistic loss", by_row=True)
        return jax.nn.softplus(jnp.where(y == 1, -scores, scores)) * jnp.where(valid, 1, jnp.nan)

    def _design(self, x: jax.Array) -> jax.Array:
        return jnp.pad(x, ((0, 0), (0, 1)), constant_values=1) if self.intercept else x

    def _loss_and_derivatives(self, scores: jax.Array, y: jax.Array) -> tuple[jax.Array, ...]:
        if self.loss == "squared":
            return (scores - y) ** 2, 2 * (scores - y), jnp.full_like(scores, 2)
        sign = 1 - 2 * y
        error = sign * scores
        odds = jnp.exp(-jnp.abs(scores))
        likelier = 1 / (1 + odds)
        slope = sign * jnp.where(error > 0, 1, odds) * likelier
        return jnp.maximum(error, 0) + _log1p(odds), slope, odds * likelier**2

    def _typical_slope(self, risks: jax.Array) -> jax.Array:
        """At least the root mean square of the loss's slope, given its mean."""
        return 2 * jnp.sqrt(risks) if self.loss == "squared" else jnp.sqrt(jnp.minimum(risks, 1))

    def _constants(self, x: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array]:
        """The largest score `a`, the loss's Lipschitz constant `L`, and its range `r`."""
        corner = jnp.broadcast_to(jnp.asarray(self.feature_bound, x.dtype), (1, x.shape[1]))
        largest = self.constraint._support(self._design(corner)[0])
        if self.loss == "logistic":
            return largest, jnp.ones_like(largest), largest
        reach = largest + jnp.asarray(self.label_bound, x.dtype)
        return largest, 2 * reach, reach**2

    def _check_features(self, x: Any, unused: Any, *, bounded: bool) -> Any:
        require_shape(self.constraint.radius, (), "radius")
        valid = require_positive(self.constraint.radius, "radius")
        valid &= require((abs(x) < np.inf) | unused[:, None], "x", "must be finite", by_row=True)
        if bounded:
            bound = as_checkable(self.feature_bound, "feature_bound")
            require_shape(bound, x.shape[1:] if bound.ndim else (), "feature_bound")
            valid &= require_positive(bound, "feature_bound")
            valid &= _require_within(x, bound.reshape(1, -1), unused[:, None], "x", "feature_bound")
        return valid

    def _check_labels(self, y: Any, unused: Any, *, bounded: bool) -> Any:
        if self.loss == "logistic":
            return require((y == 0) | (y == 1) | unused, "y", "must be 0 or 1 for logistic loss", by_row=True)
        valid = require((abs(y) < np.inf) | unused, "y", "must be finite", by_row=True)
        if bounded:
            require_shape(self.label_bound, (), "label_bound")
            valid &= require_positive(self.label_bound, "label_bound")
            valid &= _require_within(
                y, as_checkable(self.label_bound, "label_bound"), unused, "y", "label_bound"
            )
        return valid


def _log1p(x: jax.Array) -> jax.Array:
    """For `x` in [0, 1]. In float32, eight terms of `2·artanh(x/(2 + x))` are as exact as `log1p`, and faster."""
    if x.dtype != jnp.float32:
        return jnp.log1p(x)
    ratio = x / (2 + x)
    return ratio * reduce(
        lambda total, k: total * ratio**2 + 2 / k, range(13, 0, -2), jnp.full_like(x, 2 / 15)
    )


def _require_within(values: Any, bound: Any, unused: Any, argument: str, bound_name: str) -> Any:
    cause = f"lies outside the declared {bound_name}; scale or clip it, or declare a larger bound"
    return require_within(values, -bound, bound, unused, argument, cause)
