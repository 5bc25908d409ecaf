"""Metrics that are the mean of a cost that each row has."""

import math
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

import jax.numpy as jnp

from jbop import losses
from jbop._checks import checked_number, is_traced
from jbop._numerics import AnyArray, lesser, namespace, without_rounding_past
from jbop._scalars import check_range
from jbop.metrics.protocol import (
    CellSums,
    Ends,
    Estimate,
    Guard,
    Metric,
    Reads,
    Requirement,
    RowValues,
    Terms,
    Thresholded,
    mean_costs,
)


@dataclass(frozen=True)
class MeanLoss(Metric):
    """The mean of each row's `cost(y, prediction)`, where lower is better. A subclass need only write `cost`.

    Attributes:
        loss_range: `(low, high)` that no cost can ever leave.
        tested_share: Set by a blend, while the second model is a mix with this share of the personalized one.
    """

    loss_range: Any = field(default=None, kw_only=True)
    tested_share: Any = field(default=None, kw_only=True, repr=False)

    reads = Reads.NUMBERS
    is_mean = True
    natural_width: ClassVar[float] = math.inf
    """How far apart two costs can lie, whatever the `loss_range`."""
    is_convex: ClassVar[bool] = False
    """In the prediction. A blend can then cost a row at most its share of what the personalized model would."""
    benefit_cap: ClassVar[float] = math.inf
    """A blend is tested with each row's benefit capped at its share of this."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if not is_traced(self.loss_range):
            object.__setattr__(self, "loss_range", check_range(self.loss_range))

    @abstractmethod
    def cost(self, y: AnyArray, prediction: AnyArray) -> AnyArray:
        """`[rows]`."""

    @property
    def width(self) -> AnyArray:
        if self.loss_range is None:
            return self.natural_width
        low, high = self.loss_range
        return lesser(self.natural_width, high - low)

    @property
    def guard(self) -> Guard:
        return Guard.SEEN if self.loss_range is None else Guard.RANGE

    @property
    def rests_on_range(self) -> bool:
        """An unseen row may get a broken prediction, so a range is used wherever there is one.

        A blend is the exception: it serves no row that could lose more, under any label, than those seen.
        """
        if self.guard is Guard.RANGE:
            return True
        is_limited = self.guard is Guard.EVERY_LABEL and self.tested_share is not None
        return math.isfinite(self.width) and not is_limited

    def terms(self, y: AnyArray, generic: AnyArray, personalized: AnyArray) -> list[Terms]:
        before = within_range(self.cost(y, generic), self.loss_range)
        after = within_range(self.cost(y, personalized), self.loss_range)
        extremes = None
        if self.guard is Guard.EVERY_LABEL:
            extremes = self.benefit_extremes(generic, personalized)
        elif self.guard is Guard.SEEN:
            benefit = losses.as_floating(before) - losses.as_floating(after)
            extremes = benefit, benefit
        return [self._capped(Terms(0, (before, after), extremes, self.clipped(before, after)))]

    def estimate(self, sums: CellSums) -> Estimate:
        downside = self.tested_share if self.is_convex and self.tested_share is not None else 1.0
        ends = (-downside * self.width, self.width) if self.rests_on_range else None
        values = RowValues(width=self.width, downside=downside, ends=ends)
        return Estimate(*mean_costs(sums), sums.moments.mean[:, 0], (values,))

    def benefit_extremes(self, generic: AnyArray, personalized: AnyArray) -> Ends:
        """Each row's least and greatest benefit over every label, for a loss with that guard."""
        raise NotImplementedError

    def clipped(self, generic_cost: AnyArray, personalized_cost: AnyArray) -> AnyArray:
        return None

    def _capped(self, terms: Terms) -> Terms:
        if self.tested_share is None or self.benefit_cap == math.inf:
            return terms
        assert terms.costs is not None
        before, after = terms.costs
        xp = namespace(before)
        cap = self.tested_share * self.benefit_cap
        terms = replace(terms, costs=(before, xp.maximum(after, before - cap)))
        if terms.extremes is None:
            return terms
        worst, best = terms.extremes
        return replace(terms, extremes=(xp.minimum(worst, cap), xp.minimum(best, cap)))


@dataclass(frozen=True)
class ZeroOne(MeanLoss, Thresholded):
    """The error rate."""

    reads = Reads.CLASSES
    natural_width = 1.0
    is_ternary = True

    @property
    def guard(self) -> Guard:
        return Guard.RANGE

    def cost(self, y: AnyArray, prediction: AnyArray) -> AnyArray:
        # Booleans, so that unweighted errors can simply be counted.
        return y != prediction


class Accuracy(ZeroOne):
    """One minus the error rate."""

    higher_is_better = True

    def estimate(self, sums: CellSums) -> Estimate:
        errors = super().estimate(sums)
        return replace(errors, generic=1 - errors.generic, personalized=1 - errors.personalized)


class Brier(MeanLoss):
    """`jbop.losses.brier`."""

    reads = Reads.PROBABILITIES
    natural_width = 1.0
    is_convex = True

    @property
    def guard(self) -> Guard:
        return Guard.EVERY_LABEL if self.loss_range is None else Guard.RANGE

    def cost(self, y: AnyArray, prediction: AnyArray) -> AnyArray:
        return losses.unchecked_brier(y, prediction)

    def benefit_extremes(self, generic: AnyArray, personalized: AnyArray) -> Ends:
        return losses.unchecked_extremes(losses.brier, generic, personalized)


class LogLoss(MeanLoss):
    """`jbop.losses.log`."""

    reads = Reads.PROBABILITIES
    is_convex = True
    # Without a cap, one generic probability near 0 could stop a blend's tests at the first share.
    benefit_cap = 5.0

    @property
    def guard(self) -> Guard:
        return Guard.EVERY_LABEL if self.loss_range is None else Guard.RANGE

    def cost(self, y: AnyArray, prediction: AnyArray) -> AnyArray:
        return losses.unchecked_log(y, prediction)

    def benefit_extremes(self, generic: AnyArray, personalized: AnyArray) -> Ends:
        return losses.unchecked_extremes(losses.log, generic, personalized)

    def clipped(self, generic_cost: AnyArray, personalized_cost: AnyArray) -> AnyArray:
        xp = namespace(generic_cost)
        greatest = -xp.log(xp.asarray(losses.LOG_CLIP, generic_cost.dtype))
        return xp.maximum(generic_cost, personalized_cost) >= greatest


class SquaredError(MeanLoss):
    """`jbop.losses.squared`."""

    is_convex = True

    def cost(self, y: AnyArray, prediction: AnyArray) -> AnyArray:
        return losses.squared(y, prediction)


class AbsoluteError(MeanLoss):
    """`jbop.losses.absolute`. It scores predictions of the median."""

    is_convex = True

    def cost(self, y: AnyArray, prediction: AnyArray) -> AnyArray:
        return losses.absolute(y, prediction)


@dataclass(frozen=True)
class Pinball(MeanLoss):
    """Scores predictions of the quantile `q`: too low a prediction costs `q` a unit, and too high a one `1 − q`."""

    q: float

    is_convex = True

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "q", checked_number(self.q, "q", "between 0 and 1", lambda q: 0 < q < 1))

    def cost(self, y: AnyArray, prediction: AnyArray) -> AnyArray:
        excess = losses.residual(y, prediction)
        return namespace(excess).maximum((1 - self.q) * excess, -self.q * excess)


@dataclass(frozen=True)
class Tweedie(MeanLoss):
    """The Tweedie deviance, which scores predictions of the mean of a skewed outcome, such as a cost or a count.

    `power` 0 is squared error, 1 Poisson's deviance and 2 the Gamma's. One between 1 and 2 suits an outcome that is
    often exactly 0. The formula is Jørgensen's unit deviance.
    """

    power: float

    def __post_init__(self) -> None:
        super().__post_init__()
        power = checked_number(self.power, "power", "of at most 0 or at least 1", lambda p: not 0 < p < 1)
        object.__setattr__(self, "power", power)

    def requirements(self, y: AnyArray, prediction: AnyArray) -> list[Requirement]:
        if self.power == 0:
            return []
        purpose = f"for the Tweedie deviance with power {self.power:g}"
        needs = [Requirement(False, prediction > 0, f"above 0 {purpose}")]
        if self.power >= 2:
            needs.append(Requirement(True, y > 0, f"above 0 {purpose}"))
        elif self.power >= 1:
            needs.append(Requirement(True, y >= 0, f"0 or more {purpose}"))
        return needs

    def cost(self, y: AnyArray, prediction: AnyArray) -> AnyArray:
        power = self.power
        if power == 0:
            return losses.squared(y, prediction)
        xp = namespace(y, prediction)
        mean = losses.as_floating(xp.asarray(prediction))
        ratio = xp.asarray(y).astype(mean.dtype) / mean
        # In the ratio y/mean the terms are of order 1 and cancel less than the textbook's powers of y do.
        log_ratio = xp.log(xp.where(ratio > 0, ratio, 1))
        if power == 1:
            half = ratio * log_ratio - (ratio - 1)
        elif power == 2:
            half = (ratio - 1) - log_ratio
        else:
            growth = xp.where(ratio > 0, xp.expm1((2 - power) * log_ratio), -1) / (2 - power)
            half = (growth - (ratio - 1)) / (1 - power)
        return 2 * mean ** (2 - power) * half


class GivenCosts(MeanLoss):
    """Costs that are already computed."""

    reads = Reads.COSTS

    def cost(self, y: None, prediction: AnyArray) -> AnyArray:
        return prediction


class GivenScores(GivenCosts):
    """Scores that are already computed, where higher is better.

    A row's cost is minus its score, so `loss_range` is the scores' range, `mirrored`.
    """

    higher_is_better = True

    def cost(self, y: None, prediction: AnyArray) -> AnyArray:
        return -losses.as_floating(prediction)

    def estimate(self, sums: CellSums) -> Estimate:
        costs = super().estimate(sums)
        return replace(costs, generic=0 - costs.generic, personalized=0 - costs.personalized)


def mirrored(ends: Ends) -> Ends:
    """The range of costs from that of scores, and back. Subtraction gives no −0."""
    low, high = ends
    return 0 - high, 0 - low


@dataclass(frozen=True)
class FunctionLoss(MeanLoss):
    """A user's `function(y, predictions)`."""

    function: Callable[[Any, Any], Any]

    reads = Reads.ANYTHING

    def cost(self, y: AnyArray, prediction: AnyArray) -> AnyArray:
        return self.function(y, prediction)


def takes_range(metric: Metric) -> bool:
    """Whether the figure is a mean cost, in the units of the costs."""
    return isinstance(metric, MeanLoss) and not metric.higher_is_better


def declared_range(metric: Metric) -> Ends | None:
    return metric.loss_range if isinstance(metric, MeanLoss) else None


def given_range(metric: Metric) -> Ends | None:
    """Of costs or scores as the user gives them."""
    ends = declared_range(metric)
    return mirrored(ends) if ends is not None and isinstance(metric, GivenScores) else ends


def within_range(values: AnyArray, ends: Ends | None) -> AnyArray:
    """Half precision cannot hold most ends of a range: a bfloat16 cost that was clipped at 0.6 is 0.6016."""
    dtype = getattr(values, "dtype", None)
    if ends is None or dtype not in (jnp.bfloat16, jnp.float16):
        return values
    wider = values.astype(jnp.float32 if namespace(values) is jnp else float)
    return without_rounding_past(ends, wider, float(jnp.finfo(dtype).eps))


def can_be_mixed(metric: Metric) -> bool:
    """Whether a blend may take a part of each model's prediction, rather than one of them whole."""
    return isinstance(metric, MeanLoss) and not metric.reads.are_decided
