"""The linear model of least malfare."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from jbop._checks import as_checkable, checked_groups, nan_unless, require_shape
from jbop._errors import InputError
from jbop._numerics import as_float
from jbop._records import record
from jbop.fair._checks import as_numbers, require, require_rows
from jbop.fair._linear import LinearClass
from jbop.fair._malfare import Malfare, check_malfare
from jbop.fair.solver.accelerated import MAX_GRADIENT_STEPS, accelerate
from jbop.fair.solver.certificate import Maximisation
from jbop.fair.solver.descent import DescentState, descend
from jbop.fair.solver.grouped_rows import sort_by_group
from jbop.fair.solver.risks import Expansion, TrainingRisks

TOLERANCE = 1e-4
MAX_STEPS = 30
MAX_NEWTON_FEATURES = 256


@record
class Fit:
    """A fitted model.

    Attributes:
        params: `[features]`, or `[features, classes]` under softmax loss. An intercept counts as the last feature.
        risks: `[groups]` mean training losses; NaN for a group with no rows.
        malfare: The malfare of those risks.
        gradient: `[groups]` λ. Where risks tie, the subgradient that makes the model optimal.
        converged: Whether the malfare is proven within `1e-4·max(1, malfare)` of the least, up to rounding.
        gap: No model in the class has a malfare lower by more than this.
        steps: The passes over the rows that the solver took.
    """

    params: jax.Array
    risks: jax.Array
    malfare: jax.Array
    gradient: jax.Array
    converged: jax.Array
    gap: jax.Array
    steps: jax.Array


@record
class Optimum:
    """Where a minimisation of the malfare ended."""

    model: Expansion
    multipliers: jax.Array
    malfare: jax.Array
    converged: jax.Array
    gap: jax.Array
    steps: jax.Array

    @classmethod
    def first_of(cls, minima: DescentState, steps: jax.Array) -> "Optimum":
        first = jax.tree.map(lambda leaf: leaf[0], minima)
        bracket, value = first.certificate.bracket, first.certificate.malfare
        converged = bracket.gap <= TOLERANCE * jnp.maximum(1, value)
        return cls(
            first.base,
            first.certificate.prices,
            value,
            converged,
            jnp.maximum(bracket.certified + value, 0),
            steps,
        )

    @classmethod
    def unsolved(cls, model: Expansion) -> "Optimum":
        unknown = jnp.full((), jnp.inf, model.risks.dtype)
        return cls(model, jnp.zeros_like(model.risks), unknown, jnp.bool_(False), unknown, jnp.int32(0))

    def as_fit(self, malfare: Malfare, present: jax.Array) -> Fit:
        risks, gradient = _risks_and_gradient(malfare, self.model.risks, self.multipliers, present)
        return Fit(self.model.params, risks, self.malfare, gradient, self.converged, self.gap, self.steps)


def fit(
    hypotheses: LinearClass,
    malfare: Malfare,
    x: ArrayLike,
    y: ArrayLike,
    group_ids: ArrayLike,
    num_groups: int,
    *,
    max_steps: ArrayLike | None = None,
    mask: ArrayLike | None = None,
) -> Fit:
    """Minimise `M(R̂(θ))` over the class.

    Bad input raises `InputError`, or makes every result NaN where it is traced. A group with no rows is left
    out of the malfare. Only the generalization bounds need the rows to respect the class's declared bounds.

    Args:
        hypotheses: The class of models.
        malfare: A `PowerMean` or a `Gini`.
        x: `[rows, features]`. Its float type is that of the result.
        y: `[rows]`.
        group_ids: `[rows]` integers in `[0, num_groups)`, and −1 for padding.
        num_groups: Static under `jit`.
        max_steps: The most passes over the rows: by default 30 for Newton's method, and 2,000 for the gradient
            method, which serves softmax loss and more than 256 features.
        mask: `[rows]` booleans, false for padding.

    >>> from jbop.fair import L2Ball, egalitarian
    >>> constants = LinearClass(L2Ball(2), loss="squared")
    >>> model = fit(constants, egalitarian(), [[1.0]] * 3, [0.0, 0.0, 1.0], [0, 0, 1], 2)
    >>> print(model.params.round(2), model.gradient.round(2), model.converged)
    [0.5] [0.5 0.5] True
    """
    x, y, group_ids, valid = checked_rows(hypotheses, x, y, group_ids, num_groups, mask, bounded=False)
    valid &= check_malfare(malfare, num_groups) & check_steps(max_steps)
    return fit_checked(hypotheses, malfare, x, y, group_ids, num_groups, max_steps, valid)


def fit_checked(
    hypotheses: LinearClass,
    malfare: Malfare,
    x: jax.Array,
    y: jax.Array,
    group_ids: Any,
    num_groups: int,
    max_steps: Any,
    valid: Any,
) -> Fit:
    """`fit` for what `checked_rows` returns."""
    has_few_params = hypotheses.num_classes is None and x.shape[1] <= MAX_NEWTON_FEATURES
    solve, default = (_by_newton, MAX_STEPS) if has_few_params else (_by_gradients, MAX_GRADIENT_STEPS)
    max_steps = default if max_steps is None else max_steps
    return solve(hypotheses, malfare._explicit(num_groups), x, y, group_ids, num_groups, max_steps, valid)


def checked_rows(
    hypotheses: LinearClass, x: Any, y: Any, group_ids: Any, num_groups: int, mask: Any, *, bounded: bool
) -> tuple[jax.Array, jax.Array, Any, Any]:
    """`x`, `y`, the ids with the mask folded in, and whether they are valid. With `y=None`, labels are 0."""
    if not isinstance(hypotheses, LinearClass):
        raise InputError(f"must be a LinearClass, not {type(hypotheses).__name__}", "hypotheses")
    x = as_numbers(x, "x")
    require_shape(x, ("rows", "features"), "x")
    y = np.zeros(len(x)) if y is None else as_numbers(y, "y")
    require_shape(y, (len(x),), "y")
    group_ids, unused, valid = checked_groups(group_ids, num_groups, mask, len(x))
    valid &= require_rows(unused, mask) & hypotheses._check_features(x, unused, bounded=bounded)
    valid &= hypotheses._check_labels(y, unused, bounded=bounded)
    x = as_float(x)
    return x, jnp.asarray(y, x.dtype), group_ids, valid


def check_steps(max_steps: Any) -> Any:
    if max_steps is None:
        return np.True_
    require_shape(max_steps, (), "max_steps")
    return require(as_checkable(max_steps, "max_steps") >= 0, "max_steps", "must not be negative")


@partial(jax.jit, static_argnames="num_groups")
def _by_newton(
    hypotheses: LinearClass,
    malfare: Malfare,
    x: jax.Array,
    y: jax.Array,
    group_ids: jax.Array,
    num_groups: int,
    max_steps: jax.Array,
    valid: jax.Array,
) -> Fit:
    sample = TrainingRisks.of(hypotheses, sort_by_group(hypotheses._design(x), y, group_ids, num_groups))
    malfare = malfare._among(sample.rows.count > 0)
    problem = Maximisation.least_malfare(jnp.zeros((1, num_groups), x.dtype), len(sample.rows.x))
    optimum = Optimum.first_of(*descend(sample, malfare, problem, sample.origin, max_steps))
    return nan_unless(valid & jnp.isfinite(optimum.malfare), optimum.as_fit(malfare, sample.rows.count > 0))


@partial(jax.jit, static_argnames="num_groups")
def _by_gradients(
    hypotheses: LinearClass,
    malfare: Malfare,
    x: jax.Array,
    y: jax.Array,
    group_ids: jax.Array,
    num_groups: int,
    max_steps: jax.Array,
    valid: jax.Array,
) -> Fit:
    rows = sort_by_group(hypotheses._design(x), y, group_ids, num_groups)
    present = rows.count > 0
    best, steps = accelerate(hypotheses, malfare, rows, present[:, None], max_steps)
    risks, gradient = _risks_and_gradient(malfare._among(present), best.risks, best.multipliers, present)
    converged, gap = (
        best.gap <= TOLERANCE * jnp.maximum(1, best.malfare),
        jnp.maximum(best.gap + best.error, 0),
    )
    model = Fit(hypotheses._as_params(best.matrix), risks, best.malfare, gradient, converged, gap, steps)
    return nan_unless(valid & jnp.isfinite(best.malfare), model)


def _risks_and_gradient(
    malfare: Malfare, risks: jax.Array, multipliers: jax.Array, present: jax.Array
) -> tuple[jax.Array, jax.Array]:
    gradient = jax.grad(malfare._value)(risks)
    tied = multipliers.any() & (jnp.abs(multipliers - gradient).max() > 1e-3)
    gradient = jnp.where(tied & jnp.logical_not(malfare._is_smooth()), multipliers, gradient)
    return nan_unless(present, (risks, gradient))
