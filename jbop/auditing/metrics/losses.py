"""Metrics that are the mean of a cost that each row has."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

import narwhals.stable.v2 as nw
import numpy as np

from jbop import losses
from jbop._errors import InputError
from jbop.auditing.inputs.checked_rows import rows_counted_from
from jbop.auditing.inputs.columns import check_flat, first_row
from jbop.auditing.inputs.groups import Grouping
from jbop.auditing.inputs.reading import Reads
from jbop.auditing.inputs.scored_rows import ScoredRows
from jbop.auditing.metrics.metric import ByClass, CellSums, Gains, Metric, RowCosts, RowGain, mean_costs
from jbop.stats.decisions.shares import LOG_BENEFIT_CAP
from jbop.stats.units import RANGE_ROUNDING, Ends, rounding_of

GREATEST_COST = 1e40  # with the greatest weight, third moments stay inside float64


class MeanLoss(Metric):
    """A new loss needs only a `title`, what it `reads`, and its `cost(y, prediction)`.

    With `table_cost`, the same as an expression of two `ByClass`, it also runs in a table's engine.
    """

    cost: ClassVar[Any]
    table_cost: ClassVar[Any] = None
    is_loss = takes_range = is_mean = has_extremes = mixes = True
    guards_every_label = False
    is_convex: ClassVar[bool] = False
    """Whether a blend can cost a row at most its share of what the personalized model would."""

    @property
    def cost_limits(self) -> tuple[float, float, str] | None:
        if self.loss_range is None:
            wanted = f"be finite and within ±{GREATEST_COST:g}"
            return None if self.guards_every_label else (-GREATEST_COST, GREATEST_COST, wanted)
        low, high = self.loss_range
        rounding = RANGE_ROUNDING * max(abs(low), abs(high))
        wanted = f"lie in the loss_range {self.loss_range}"
        return max(low - rounding, -GREATEST_COST), min(high + rounding, GREATEST_COST), wanted

    def row_costs(self, rows: ScoredRows, part: slice) -> list[RowCosts]:
        values = [
            x[part] if self.reads.are_decided else x[part].astype(float, copy=False) for x in rows.predictions
        ]
        if rows.targets is None:
            generic, personalized = (check_flat(*each) for each in zip(values, rows.arguments, strict=True))
        else:
            with np.errstate(over="ignore", invalid="ignore"):  # the check below names the row
                generic, personalized = (
                    self.cost(y[part], x) for y, x in zip(rows.targets, values, strict=True)
                )
        if limits := self.cost_limits:
            with rows_counted_from(0, rows.rows.kept), rows_counted_from(part.start or 0):
                for argument, costs in zip(rows.arguments, (generic, personalized), strict=True):
                    _check_costs(costs, argument, *limits)
        extremes = None if self.rests_on_range else self.extremes(values, generic, personalized)
        clipped = self.clipped(generic, personalized)
        if self.share is not None and (cap := self.share * self.benefit_cap) < np.inf:
            personalized = np.maximum(personalized, generic - cap)
            extremes = extremes and (np.minimum(extremes[0], cap), np.minimum(extremes[1], cap))
        return [RowCosts(0, (generic, personalized), extremes, clipped)]

    def extremes(self, predictions: list[np.ndarray], generic: np.ndarray, personalized: np.ndarray) -> Ends:
        benefits = generic - personalized
        return benefits, benefits

    def clipped(self, generic: np.ndarray, personalized: np.ndarray) -> int:
        return 0

    def table_costs(self, y: ByClass, generic: ByClass, personalized: ByClass) -> Sequence[RowCosts]:
        if self.table_cost is None:
            return super().table_costs(y, generic, personalized)
        costs = self.table_cost(y, generic), self.table_cost(y, personalized)
        extremes = None if self.rests_on_range else self.table_extremes(generic, personalized, *costs)
        return [RowCosts(0, costs, extremes, self.table_clipped(y, generic, personalized))]

    def table_extremes(
        self, before: ByClass, after: ByClass, generic: nw.Expr, personalized: nw.Expr
    ) -> Ends:
        return generic - personalized, generic - personalized

    def table_clipped(self, y: ByClass, generic: ByClass, personalized: ByClass) -> Any:
        return 0

    def gains(self, sums: CellSums, *, has_design: bool) -> Gains:
        downside = self.share if self.share and self.is_convex else 1.0
        ends = (-downside * self.width, self.width) if self.rests_on_range else None
        gain = RowGain(width=self.width, ends=ends, downside=downside)
        return Gains(*mean_costs(sums), sums.moments.mean[:, 0], (gain,))


class ZeroOne(MeanLoss):
    title, reads, cost = "error rate", Reads.CLASSES, staticmethod(losses.zero_one)
    natural_width, has_extremes, guards_every_label, is_ternary = 1.0, False, True, True
    mixes = False

    def row_costs(self, rows: ScoredRows, part: slice) -> list[RowCosts]:
        if rows.targets is None or self.loss_range is not None or rows.rows.weights is not None:
            return super().row_costs(rows, part)
        generic, personalized = (
            y[part] != x[part] for y, x in zip(rows.targets, rows.predictions, strict=True)
        )
        return [RowCosts(0, (generic, personalized))]


class Accuracy(ZeroOne):
    title, higher_is_better, is_loss, takes_range = "accuracy", True, False, False

    def gains(self, sums: CellSums, *, has_design: bool) -> Gains:
        errors = super().gains(sums, has_design=has_design)
        return replace(errors, generic=1 - errors.generic, personalized=1 - errors.personalized)


class Brier(MeanLoss):
    title, reads, cost = "Brier score", Reads.PROBABILITIES, staticmethod(losses.brier)
    meaning = "the mean squared distance between the predicted probability and the outcome"
    natural_width, guards_every_label, is_convex = 1.0, True, True

    def extremes(self, predictions: list[np.ndarray], generic: np.ndarray, personalized: np.ndarray) -> Ends:
        return losses.benefit_extremes(self.cost, *predictions)

    @staticmethod
    def table_cost(y: ByClass, prediction: ByClass) -> nw.Expr:
        squares = [(p - label) * (p - label) for label, p in zip(y, prediction, strict=True)]
        return squares[0] if len(squares) == 1 else nw.sum_horizontal(squares) * 0.5

    def table_extremes(
        self, before: ByClass, after: ByClass, generic: nw.Expr, personalized: nw.Expr
    ) -> Ends:
        if len(before) == 1:
            (a,), (b,) = before, after
            shared, rises = (a - b) * (a + b), [nw.lit(0.0), 2 * (b - a)]
        else:
            shared = nw.sum_horizontal((a - b) * (a + b) for a, b in zip(before, after, strict=True)) * 0.5
            rises = [b - a for a, b in zip(before, after, strict=True)]
        return shared + nw.min_horizontal(rises), shared + nw.max_horizontal(rises)


class LogLoss(Brier):
    title, cost, natural_width = "log loss", staticmethod(losses.log), np.inf
    meaning = "a penalty that grows as a model gives the true outcome less probability"
    benefit_cap = LOG_BENEFIT_CAP

    def clipped(self, generic: np.ndarray, personalized: np.ndarray) -> int:
        return int(np.count_nonzero(np.maximum(generic, personalized) >= -np.log(losses.LOG_CLIP)))

    @staticmethod
    def table_cost(y: ByClass, prediction: ByClass) -> nw.Expr:
        return 0.0 - _of_label(y, prediction).clip(losses.LOG_CLIP).log()

    def table_extremes(
        self, before: ByClass, after: ByClass, generic: nw.Expr, personalized: nw.Expr
    ) -> Ends:
        by_class = ([1 - p[0], p[0]] if len(p) == 1 else p for p in (before, after))
        ratios = [b.clip(losses.LOG_CLIP) / a.clip(losses.LOG_CLIP) for a, b in zip(*by_class, strict=True)]
        return nw.min_horizontal(ratios).log(), nw.max_horizontal(ratios).log()

    def table_clipped(self, y: ByClass, generic: ByClass, personalized: ByClass) -> nw.Expr:
        return nw.min_horizontal(_of_label(y, generic), _of_label(y, personalized)) <= losses.LOG_CLIP


class SquaredError(MeanLoss):
    title, reads, cost = "squared error", Reads.NUMBERS, staticmethod(losses.squared)
    table_cost = staticmethod(Brier.table_cost)
    is_convex = True


class AbsoluteError(MeanLoss):
    title, reads, cost = "absolute error", Reads.NUMBERS, staticmethod(losses.absolute)
    table_cost = staticmethod(lambda y, prediction: (prediction[0] - y[0]).abs())
    is_convex = True


class GivenCosts(MeanLoss):
    title, reads = "mean loss", Reads.COSTS
    table_cost = staticmethod(lambda y, costs: costs[0])


@dataclass(frozen=True)
class FunctionLoss(MeanLoss):
    """A user's function. A stored result has only its name."""

    function: Any = field(default=None, compare=False)

    title = "mean loss"
    reads = Reads.ANYTHING

    @property
    def summary_kind(self) -> Any:
        return self, id(self.function)

    def prepared(self, rows: ScoredRows, grouping: Grouping) -> ScoredRows:
        if rows.targets is None:
            return rows
        costs = [self._called(y, values) for y, values in zip(rows.targets, rows.predictions, strict=True)]
        rounding = max(rows.rounding, *(rounding_of(each.dtype) for each in costs))
        return replace(rows, targets=None, predictions=tuple(costs), rounding=rounding)

    def _called(self, y: np.ndarray, predictions: np.ndarray) -> np.ndarray:
        returned = self.function(_widened(y), _widened(predictions))
        try:
            costs = np.asarray(returned)
            costs = costs if costs.dtype.kind == "f" else costs.astype(float)
        except (TypeError, ValueError) as error:
            raise InputError(f"must return numbers ({error})", "loss") from error
        if costs.shape not in ((len(y),), (len(y), 1)):
            raise InputError(
                f"must return one cost for each of {len(y):,} rows, not shape {costs.shape}", "loss"
            )
        return costs.ravel()


def _of_label(y: ByClass, prediction: ByClass) -> nw.Expr:
    """The probability given to the row's own class."""
    if len(y) == 1:
        return (1 - y[0] - prediction[0]).abs()
    return nw.sum_horizontal(label * p for label, p in zip(y, prediction, strict=True))


def _widened(values: np.ndarray) -> np.ndarray:
    """In a narrow or unsigned type, a user's `(y − p)**2` would wrap round or overflow."""
    if values.dtype.kind in "iu" and values.max() <= np.iinfo(np.int64).max:
        return values.astype(np.int64, copy=False)
    return values.astype(float, copy=False) if values.dtype.kind in "uf" else values


def _check_costs(costs: np.ndarray, argument: str, low: float, high: float, wanted: str) -> None:
    if not low <= costs.min() <= costs.max() <= high:
        row = first_row(~((costs >= low) & (costs <= high)))
        raise InputError(f"has a cost of {costs[row]:g}, but costs must {wanted}", argument, row)
