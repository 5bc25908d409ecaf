"""Malfare functions, which turn the groups' risks into one number."""

from abc import ABC, abstractmethod
from functools import partial
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from jbop._checks import as_checkable, is_traced, nan_unless, require_shape
from jbop._errors import InputError
from jbop._numerics import as_float, safe_divide
from jbop._records import record
from jbop.fair._checks import as_numbers, as_parameter, require

_LEAST_SHARE = 1e-6


class Malfare(ABC):
    """The type of `PowerMean` and `Gini`: convex, increasing in every risk, and 1 when all risks are 1."""

    weights: Any

    def __call__(self, risks: ArrayLike) -> jax.Array:
        """The malfare of `[groups]` risks.

        Under a power mean with `1 < p < inf`, a negative risk is an error, or NaN where it is traced.
        """
        risks = as_numbers(risks, "risks")
        require_shape(risks, ("groups",), "risks")
        valid = self._check(risks.shape[0]) & self._check_signs(risks)
        risks = as_float(risks)
        valid &= ~jnp.isnan(risks).any()
        # Spoiling the risks too reaches the gradient where the value does not depend on them.
        return nan_unless(valid, self._differentiable_value(nan_unless(valid, risks)))

    def _differentiable_value(self, risks: jax.Array) -> jax.Array:
        """`_value`, with its derivatives in the malfare's own parameters."""
        return self._value(risks)

    def _check_signs(self, risks: Any) -> Any:
        return np.True_

    def _check(self, num_groups: int) -> Any:
        if self.weights is not None:
            require_shape(self.weights, (num_groups,), "weights")
        return self._check_parameters()

    def _check_parameters(self) -> Any:
        if self.weights is None:
            return np.True_
        weights = as_checkable(self.weights, "weights")
        valid = require((weights >= 0) & (weights < np.inf), "weights", "must be finite and not negative")
        return valid & require((weights > 0).any(), "weights", "must not all be 0")

    def _shares(self, like: jax.Array) -> jax.Array:
        weights = jnp.ones_like(like) if self.weights is None else jnp.asarray(self.weights, like.dtype)
        return weights / weights.sum()

    def _gradient_at_equal_risks(self, like: jax.Array) -> jax.Array:
        """Where ties allow many, the one that treats like groups alike."""
        return jnp.full_like(like, 1 / len(like))

    def _value_and_gradient(self, risks: jax.Array) -> tuple[jax.Array, jax.Array]:
        """The malfare and λ at finite risks, whose signs alone are checked."""
        return nan_unless(self._check_signs(risks), jax.value_and_grad(self._value)(risks))

    def _explicit(self, num_groups: int) -> Self:
        """With the default weights written out, so that it shares compiled code with a weighted one."""
        return self._with_weights(np.ones(num_groups)) if self.weights is None else self

    def _with_weights(self, weights: Any) -> Self:
        blank = jax.tree.map(lambda leaf: leaf, self)
        vars(blank)["weights"] = weights
        return blank

    @abstractmethod
    def _value(self, risks: jax.Array) -> jax.Array:
        """The malfare, unchecked."""

    @abstractmethod
    def _among(self, present: jax.Array) -> Self:
        """The malfare of the groups that are present. The others' risks must be passed as 0, or the least of all."""

    @abstractmethod
    def _dual(self, multipliers: jax.Array) -> jax.Array:
        """The dual norm `max {multipliers·u : u ≥ 0, M(u) ≤ 1}`."""

    @abstractmethod
    def _counted(self, like: jax.Array) -> jax.Array:
        """`[groups]`: whose risk can matter. The dual norm needs the others' multipliers to be 0."""

    @abstractmethod
    def _is_smooth(self) -> Any:
        """Whether the gradient can be trusted where risks are equal up to rounding."""

    @abstractmethod
    def _smoothed(
        self, risks: jax.Array, centre: jax.Array, sharpness: jax.Array
    ) -> tuple[jax.Array, jax.Array]:
        """The gradient of a smooth stand-in for the malfare, at risks of order 1, and the centre to use next.

        This is the method of multipliers: once the centre stays put, the gradient is one of the malfare itself.
        """

    @abstractmethod
    def _witness(self, like: jax.Array) -> jax.Array:
        """A positive witness for `_epigraph` to start from, at level 1."""

    @abstractmethod
    def _epigraph(self, risks: jax.Array, witness: jax.Array, level: jax.Array) -> jax.Array:
        """Smooth convex terms, all ≤ 0 for some witness ≥ 0 exactly when `M(max(0, risks)) ≤ level`."""


@record
class PowerMean(Malfare):
    """The weighted power mean `(Σ w_j R_j^p)^(1/p)` of the groups' risks.

    Attributes:
        p: From 1 (utilitarian: the mean) to `inf` (egalitarian: the maximum). It may be traced.
        weights: `[groups]`, not negative; scaled to sum to 1, and uniform by default. A group of
            weight 0 is left out, also of the maximum.

    >>> round(float(PowerMean(2)([0.1, 0.7])), 4)
    0.5
    """

    p: Any
    weights: Any = None

    def __post_init__(self) -> None:
        vars(self)["p"] = as_parameter(self.p, "p")
        if self.weights is not None:
            vars(self)["weights"] = as_parameter(self.weights, "weights")
        self._check_parameters()

    def _check_signs(self, risks: Any) -> Any:
        p, cause = as_checkable(self.p, "p"), "must not be negative, unless p is 1 or inf"
        return require(~(risks < 0) | (p == 1) | (p == np.inf), "risks", cause)

    def _check(self, num_groups: int) -> Any:
        require_shape(self.p, (), "p")
        return super()._check(num_groups)

    def _check_parameters(self) -> Any:
        return (
            require(as_checkable(self.p, "p") >= 1, "p", "must be at least 1") & super()._check_parameters()
        )

    def _value(self, risks: jax.Array) -> jax.Array:
        return _power_mean(risks, jnp.asarray(self.p, risks.dtype), self._shares(risks))

    def _differentiable_value(self, risks: jax.Array) -> jax.Array:
        if not is_traced(self.p):
            return self._value(risks)
        # At p = 1 a plain mean would hide the derivatives in p.
        return _power_mean(risks, jnp.asarray(self.p, risks.dtype), self._shares(risks), curves_at_one=True)

    def _gradient_at_equal_risks(self, like: jax.Array) -> jax.Array:
        return self._shares(like)

    def _value_and_gradient(self, risks: jax.Array) -> tuple[jax.Array, jax.Array]:
        # A known p needs one case of the general formula, which keeps a training step quick to compile.
        if is_traced(self.p):
            return super()._value_and_gradient(risks)
        p, shares = float(self.p), self._shares(risks)
        if p == 1:
            return jnp.sum(shares * risks), shares
        largest = jnp.max(risks, where=shares > 0, initial=-jnp.inf)
        is_largest = (shares > 0) & (risks == largest)
        if p == np.inf:
            ties = is_largest.astype(risks.dtype)
            return largest, ties / ties.sum()
        self._check_signs(risks)
        # λ_j = w_j·(R_j/M)^(p − 1), in ratios to the largest risk, whose powers cannot overflow.
        ratios = jnp.where(is_largest | (shares == 0), 1, risks / largest)
        leanings = jnp.where(risks < 0, jnp.nan, shares * ratios ** (p - 1))
        total = jnp.sum(leanings * ratios)
        return largest * total ** (1 / p), leanings * total ** (1 / p - 1)

    def _among(self, present: jax.Array) -> Self:
        return self._with_weights(jnp.where(present, 1.0 if self.weights is None else self.weights, 0))

    def _dual(self, multipliers: jax.Array) -> jax.Array:
        p, shares = jnp.asarray(self.p, multipliers.dtype), self._shares(multipliers)
        return _power_mean(safe_divide(multipliers, shares), 1 + 1 / (p - 1), shares)

    def _counted(self, like: jax.Array) -> jax.Array:
        return self._shares(like) > 0

    def _is_smooth(self) -> Any:
        return self.p <= 1000

    def _smoothed(
        self, risks: jax.Array, centre: jax.Array, sharpness: jax.Array
    ) -> tuple[jax.Array, jax.Array]:
        # A power mean of a lower order, whose weights lean towards the groups that have been worst.
        p, shares = jnp.asarray(self.p, risks.dtype), self._shares(risks)
        order, logs = jnp.minimum(p, sharpness), jnp.log(jnp.maximum(risks, _LEAST_SHARE**2))
        leaning = order / p * jnp.log(shares) + (1 - order / p) * jnp.log(jnp.maximum(centre, _LEAST_SHARE))
        log_weights = jax.nn.log_softmax(jnp.where(shares > 0, leaning, -jnp.inf))
        log_mean = jax.nn.logsumexp(log_weights + order * logs) / order
        gradient = jnp.exp(log_weights + (order - 1) * (logs - log_mean))
        return gradient, gradient * jnp.exp(logs - log_mean)

    def _witness(self, like: jax.Array) -> jax.Array:
        return jnp.ones_like(like)

    def _epigraph(self, risks: jax.Array, witness: jax.Array, level: jax.Array) -> jax.Array:
        # The power cone R_j ≤ r_j^(1/p)·t^(1 − 1/p), Σ w_j r_j ≤ t, stays well behaved up to p = ∞.
        shares, counted = self._shares(risks), self._counted(risks)
        caps = level * jnp.exp(jnp.log(jnp.abs(witness) / level) / jnp.asarray(self.p, risks.dtype))
        spent = jnp.sum(jnp.where(counted, shares, 1) * witness)
        return jnp.append(jnp.where(counted, risks - caps, -1), spent - level)


@record
class Gini(Malfare):
    """The generalized Gini malfare `Σ w_(j) R_(j)`: the largest weight goes to the largest risk, and so on.

    Attributes:
        weights: `[groups]`, not negative, in any order; scaled to sum to 1.

    >>> round(float(Gini([0.75, 0.25])([0.2, 0.6])), 4)
    0.5
    """

    weights: Any

    def __post_init__(self) -> None:
        if self.weights is None:
            raise InputError("must be one number for each group", "weights")
        vars(self)["weights"] = as_parameter(self.weights, "weights")
        self._check_parameters()

    def _value(self, risks: jax.Array) -> jax.Array:
        shares = _descending(self._shares(risks))
        return jnp.sum(shares * jnp.where(shares > 0, _descending(risks), 0))

    def _among(self, present: jax.Array) -> Self:
        return self._with_weights(
            jnp.where(jnp.arange(len(present)) < present.sum(), _descending(self.weights), 0)
        )

    def _dual(self, multipliers: jax.Array) -> jax.Array:
        return jnp.max(_descending(multipliers).cumsum() / _descending(self._shares(multipliers)).cumsum())

    def _counted(self, like: jax.Array) -> jax.Array:
        return jnp.ones(like.shape, bool)

    def _is_smooth(self) -> Any:
        return False

    def _smoothed(
        self, risks: jax.Array, centre: jax.Array, sharpness: jax.Array
    ) -> tuple[jax.Array, jax.Array]:
        # The nearest mixture of the weights' permutations, by the min-max formula of isotonic regression.
        target, place = centre + sharpness * (risks - 1), np.arange(len(risks))
        order = jnp.argsort(-target)
        sums = jnp.pad(jnp.cumsum(target[order] - _descending(self._shares(risks))), (1, 0))
        lengths = place[None, :] - place[:, None] + 1
        means = (sums[None, 1:] - sums[:-1, None]) / np.maximum(lengths, 1).astype(sums.dtype)
        levels = jnp.where(lengths > 0, jax.lax.cummax(means, axis=1, reverse=True), jnp.inf).min(axis=0)
        gradient = jnp.maximum(target - levels[jnp.argsort(order)], 0)
        return gradient, gradient

    def _witness(self, like: jax.Array) -> jax.Array:
        return (
            jnp.concatenate([self._shares(like) + 0.5 / len(like), jnp.full_like(like, 0.5 / len(like))]) / 2
        )

    def _epigraph(self, risks: jax.Array, witness: jax.Array, level: jax.Array) -> jax.Array:
        # The dual of the problem that assigns weights to risks.
        of_weight, of_risk = witness.reshape(2, -1)
        pairs = jnp.outer(self._shares(risks), risks) - of_weight[:, None] - of_risk[None, :]
        return jnp.append(pairs.ravel(), witness.sum() - level)


def utilitarian(weights: ArrayLike | None = None) -> PowerMean:
    """The weighted mean of the risks, `PowerMean(1, weights)`.

    >>> float(utilitarian([3, 1])([0.25, 0.75]))
    0.375
    """
    return PowerMean(1, weights)


def egalitarian() -> PowerMean:
    """The largest risk, `PowerMean(inf)`.

    >>> float(egalitarian()([0.25, 0.75]))
    0.75
    """
    return PowerMean(np.inf)


def malfare_gradient(malfare: Malfare, risks: ArrayLike) -> jax.Array:
    """λ = ∇M(R), `[groups]`: how much the malfare rises with each group's risk.

    For a power mean it is `w_j (R_j/M)^(p − 1)`. Where risks tie under `p = inf` or `Gini` it is one of
    many subgradients; `fit` reports the one that makes its model optimal.

    >>> print(malfare_gradient(egalitarian(), [0.1, 0.7]))
    [0. 1.]
    """
    risks = as_numbers(risks, "risks")
    if isinstance(malfare, Malfare):
        malfare._check_signs(risks)
    if not callable(malfare):
        raise InputError(f"must be a function of the risks, such as PowerMean(2), not {malfare!r}", "malfare")
    return jax.grad(malfare)(as_float(risks))


def check_malfare(malfare: Any, num_groups: int) -> Any:
    if not isinstance(malfare, Malfare):
        raise InputError(f"must be a PowerMean or a Gini, not {type(malfare).__name__}", "malfare")
    return malfare._check(num_groups)


def _descending(values: jax.Array) -> jax.Array:
    return -jnp.sort(-values)


@partial(jax.jit, static_argnames="curves_at_one")
def _power_mean(values: jax.Array, p: jax.Array, shares: jax.Array, curves_at_one: bool = False) -> jax.Array:
    values = jnp.where(shares > 0, values, 0)
    largest = jnp.max(jnp.where(shares > 0, values, -jnp.inf))
    is_plain = (p == 1) & (values < 0).any() if curves_at_one else p == 1
    linear = is_plain | (values == 0).all() | (largest == jnp.inf)
    unbounded = p > 100 / jnp.finfo(values.dtype).eps  # from here on, the maximum up to rounding
    curved = _curved_mean(jnp.where(linear | unbounded, 1, values), jnp.where(unbounded, 1, p), shares)
    return jnp.where(linear, jnp.sum(shares * values), jnp.where(unbounded, largest, curved))


def _curved_mean(values: jax.Array, p: jax.Array, shares: jax.Array) -> jax.Array:
    # Powers of ratios to the largest value cannot overflow. That value's own ratio must be exactly 1,
    # which a division does not promise once it is compiled.
    top = jax.lax.stop_gradient(values.max())
    ratios = jnp.where(values > top / 2, 1 + (values - top) / top, values / top)
    # Only these two powers have a slope or a curvature at 0 that is neither 0 nor infinite.
    at_zero = jnp.where(p == 1, ratios, jnp.where(p == 2, ratios**2, 0))
    terms = jnp.where(ratios > 0, jnp.where(ratios > 0, ratios, 1) ** p, at_zero)
    return top * jnp.sum(shares * terms) ** (1 / p)
