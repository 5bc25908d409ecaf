"""Classes of linear models, and what they declare about the rows."""

from collections.abc import Callable
from dataclasses import field
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from jbop._checks import as_checkable, nan_unless, require_shape
from jbop._errors import InputError
from jbop._numerics import HIGHEST, as_float, namespace
from jbop._records import record
from jbop.fair._checks import as_numbers, as_parameter, require, require_positive, require_within
from jbop.fair._constraints import Ball
from jbop.fair._losses import LogisticLoss, ScoreLoss, SoftmaxLoss, SquaredLoss

# A row that was scaled to its bound in float32 may be this much longer. The bounds pay for it.
_NORM_SLACK = 1 + 2.0**-18


@record
class LinearClass:
    """The models `x ↦ θ·x` with θ in a norm ball, and their loss.

    Declare the bounds before you see the data: the guarantees hold for every row that could be drawn.

    Attributes:
        constraint: An `L2Ball`, `L1Ball` or `Box`.
        loss: `"logistic"`, for labels 0 and 1; `"softmax"`, for labels from 0 to `num_classes − 1`; or
            `"squared"`, `(θ·x − y)²`.
        feature_bound: Every `|x_k|` is at most this. One number, or `[features]`. The default is
            `row_norm_bound`, or 1 without it.
        row_norm_bound: Every `‖x‖₂` is at most this, before any intercept. It tightens the bounds for one-hot
            and normalized features.
        label_bound: For squared loss, every `|y|` is at most this.
        num_classes: For softmax loss. θ is then `[features, classes]`, and the ball holds all of its entries.
        intercept: Whether to append a feature that is always 1. Its parameter is the last, inside the ball.

    >>> from jbop.fair import L2Ball
    >>> hypotheses = LinearClass(L2Ball(2), loss="squared", intercept=True)
    >>> print(hypotheses.losses([1.0, 0.5], x=[[0.5], [-0.5]], y=[0.0, 0.5]))
    [1.   0.25]
    """

    constraint: Ball
    loss: str = field(default="logistic", metadata={"static": True})
    feature_bound: Any = None
    row_norm_bound: Any = field(default=None, kw_only=True)
    label_bound: Any = field(default=1.0, kw_only=True)
    num_classes: int | None = field(default=None, kw_only=True, metadata={"static": True})
    intercept: bool = field(default=False, kw_only=True, metadata={"static": True})

    def __post_init__(self) -> None:
        if not isinstance(self.constraint, Ball):
            raise InputError(f"must be an L2Ball, L1Ball or Box, not {self.constraint!r}", "constraint")
        if self.loss not in ("logistic", "softmax", "squared"):
            raise InputError(f"must be 'logistic', 'softmax' or 'squared', not {self.loss!r}", "loss")
        if self.loss != "softmax" and self.num_classes is not None:
            raise InputError(f"applies only to softmax loss, not to {self.loss} loss", "num_classes")
        if self.loss == "softmax" and not (
            isinstance(self.num_classes, int | np.integer) and self.num_classes > 1
        ):
            cause = f"must be a whole number of at least 2 for softmax loss, not {self.num_classes!r}"
            raise InputError(cause, "num_classes")
        if self.feature_bound is None:
            vars(self)["feature_bound"] = 1.0 if self.row_norm_bound is None else self.row_norm_bound
        optional = () if self.row_norm_bound is None else ("row_norm_bound",)
        for name in (*optional, "feature_bound", "label_bound"):
            vars(self)[name] = as_parameter(getattr(self, name), name)
            require_positive(getattr(self, name), name)

    def predict(self, params: ArrayLike, x: ArrayLike) -> jax.Array:
        """`[rows]` scores `θ·x`, or `[rows, classes]` under softmax loss. For classes they are logits."""
        x = as_checkable(x, "x")
        require_shape(x, ("rows", "features"), "x")
        x = as_float(x)
        return jnp.matmul(self._design(x), self._checked_params(params, x, "params"), precision=HIGHEST)

    def losses(self, params: ArrayLike, x: ArrayLike, y: ArrayLike) -> jax.Array:
        """`[rows]` losses of one model."""
        scores, y = self.predict(params, x), as_numbers(y, "y")
        require_shape(y, scores.shape[:1], "y")
        valid = np.True_ if self.loss == "squared" else self._loss.check_labels(y, np.False_)
        losses = self._loss.values(self._as_matrix(scores), jnp.asarray(y, scores.dtype)[None, :])
        return nan_unless(valid, losses[0])

    def constant_risk(self, y: ArrayLike) -> float:
        """The least mean loss of one prediction for all of the `[rows]` labels: a baseline. Not for traced labels."""
        y = as_numbers(y, "y")
        require_shape(y, ("rows",), "y")
        self._loss.check_labels(y, np.False_)
        return self._loss.of_best_constant(y)

    @property
    def _loss(self) -> ScoreLoss:
        if self.num_classes is not None:
            return SoftmaxLoss(int(self.num_classes))
        return SquaredLoss(self.label_bound) if self.loss == "squared" else LogisticLoss()

    def _design(self, x: jax.Array) -> jax.Array:
        return jnp.pad(x, ((0, 0), (0, 1)), constant_values=1) if self.intercept else x

    def _as_matrix(self, params: jax.Array) -> jax.Array:
        """With one row for each output."""
        return params[None, :] if self.num_classes is None else params.T

    def _as_params(self, matrix: jax.Array) -> jax.Array:
        return matrix[0] if self.num_classes is None else matrix.T

    def _checked_params(self, params: Any, x: jax.Array, argument: str) -> jax.Array:
        params, classes = (
            as_checkable(params, argument),
            () if self.num_classes is None else (self.num_classes,),
        )
        require_shape(params, (x.shape[1] + self.intercept, *classes), argument)
        return jnp.asarray(params, x.dtype)

    def _longest_row(self, x: jax.Array, norm: Callable[[jax.Array], jax.Array]) -> jax.Array:
        """The most that a `p`-norm of a row can be, with the intercept's feature."""
        corner = jnp.broadcast_to(jnp.asarray(self.feature_bound, x.dtype), x.shape[1:])
        longest = norm(corner)
        if self.row_norm_bound is not None:
            # Over a sphere, a p-norm is largest on an axis or on the diagonal.
            stretch = jnp.maximum(1, norm(jnp.ones_like(corner)) / len(corner) ** 0.5)
            longest = jnp.minimum(longest, stretch * _NORM_SLACK * jnp.asarray(self.row_norm_bound, x.dtype))
        return norm(self._design(longest[None, None])[0])

    def _constants(self, x: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array]:
        """The largest score `a`, the loss's Lipschitz constant `L`, and its range `r`."""
        if self.num_classes is not None:
            cause = "has softmax loss, which the global and local bounds do not cover; the anchored bounds do"
            raise InputError(cause, "hypotheses")
        largest = self.constraint._radius(x) * self._longest_row(x, self.constraint._dual_norm)
        return largest, self._loss.steepest(largest), self._loss.spread(largest)

    def _check_features(self, x: Any, unused: Any, *, bounded: bool) -> Any:
        require_shape(self.constraint.radius, (), "radius")
        valid = require_positive(self.constraint.radius, "radius")
        valid &= require((abs(x) < np.inf) | unused[:, None], "x", "must be finite", by_row=True)
        if not bounded:
            return valid
        if self.row_norm_bound is not None:
            valid &= self._check_norms(x, unused)
        bound = as_checkable(self.feature_bound, "feature_bound")
        require_shape(bound, x.shape[1:] if bound.ndim else (), "feature_bound")
        valid &= require_positive(bound, "feature_bound")
        return valid & _require_within(x, bound.reshape(1, -1), unused[:, None], "x", "feature_bound")

    def _check_norms(self, x: Any, unused: Any) -> Any:
        bound = as_checkable(self.row_norm_bound, "row_norm_bound")
        require_shape(bound, (), "row_norm_bound")
        if namespace(x, bound) is np:
            squares = np.einsum("rk,rk->r", x, x, dtype=float, casting="unsafe")
        else:
            squares = jnp.sum(as_float(x) ** 2, axis=1)
            bound = jnp.asarray(bound, squares.dtype)
        cause = "is longer than the declared row_norm_bound; scale it down, or declare a larger bound"
        valid = require((squares <= (bound * _NORM_SLACK) ** 2) | unused, "x", cause, by_row=True)
        return valid & require_positive(bound, "row_norm_bound")

    def _check_labels(self, y: Any, unused: Any, *, bounded: bool) -> Any:
        valid = self._loss.check_labels(y, unused)
        if bounded and self.loss == "squared":
            require_shape(self.label_bound, (), "label_bound")
            valid &= require_positive(self.label_bound, "label_bound")
            valid &= _require_within(
                y, as_checkable(self.label_bound, "label_bound"), unused, "y", "label_bound"
            )
        return valid


def _require_within(values: Any, bound: Any, unused: Any, argument: str, bound_name: str) -> Any:
    cause = f"lies outside the declared {bound_name}; scale or clip it, or declare a larger bound"
    return require_within(values, -bound, bound, unused, argument, cause)
