"""Metrics that are the mean of a cost that each row has."""

from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

import numpy as np

from jbop import losses
from jbop._errors import InputError
from jbop.auditing.inputs.checked_rows import rows_counted_from
from jbop.auditing.inputs.columns import check_flat, first_row
from jbop.auditing.inputs.groups import Grouping
from jbop.auditing.inputs.reading import Reads
from jbop.auditing.inputs.scored_rows import ScoredRows
from jbop.auditing.metrics.metric import CellSums, Gains, Metric, RowCosts, RowGain, mean_costs
from jbop.stats.units import RANGE_ROUNDING, Ends, rounding_of

GREATEST_COST = 1e40  # with the greatest weight, third moments stay inside float64


class MeanLoss(Metric):
    """A new loss needs only a `title`, what it `reads`, and its `cost(y, prediction)`."""

    cost: ClassVar[Any]
    is_loss = takes_range = is_mean = has_extremes = True
    guards_every_label = False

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
        if self.loss_range is not None or not self.guards_every_label:
            with rows_counted_from(0, rows.rows.kept), rows_counted_from(part.start or 0):
                for argument, costs in zip(rows.arguments, (generic, personalized), strict=True):
                    _check_costs(costs, argument, self.loss_range)
        extremes = None if self.rests_on_range else self.extremes(values, generic, personalized)
        return [RowCosts(0, (generic, personalized), extremes, self.clipped(generic, personalized))]

    def extremes(self, predictions: list[np.ndarray], generic: np.ndarray, personalized: np.ndarray) -> Ends:
        benefits = generic - personalized
        return benefits, benefits

    def clipped(self, generic: np.ndarray, personalized: np.ndarray) -> int:
        return 0

    def gains(self, sums: CellSums, *, has_design: bool) -> Gains:
        ends = (-self.width, self.width) if self.rests_on_range else None
        return Gains(*mean_costs(sums), sums.moments.mean[:, 0], (RowGain(width=self.width, ends=ends),))


class ZeroOne(MeanLoss):
    title, reads, cost = "error rate", Reads.CLASSES, staticmethod(losses.zero_one)
    natural_width, has_extremes, guards_every_label, is_ternary = 1.0, False, True, True


class Accuracy(ZeroOne):
    title, higher_is_better, is_loss, takes_range = "accuracy", True, False, False

    def gains(self, sums: CellSums, *, has_design: bool) -> Gains:
        errors = super().gains(sums, has_design=has_design)
        return replace(errors, generic=1 - errors.generic, personalized=1 - errors.personalized)


class Brier(MeanLoss):
    title, reads, cost = "Brier score", Reads.PROBABILITIES, staticmethod(losses.brier)
    natural_width, guards_every_label = 1.0, True

    def extremes(self, predictions: list[np.ndarray], generic: np.ndarray, personalized: np.ndarray) -> Ends:
        return losses.benefit_extremes(self.cost, *predictions)


class LogLoss(Brier):
    title, cost, natural_width = "log loss", staticmethod(losses.log), np.inf

    def clipped(self, generic: np.ndarray, personalized: np.ndarray) -> int:
        return int(np.count_nonzero(np.maximum(generic, personalized) >= -np.log(losses.LOG_CLIP)))


class SquaredError(MeanLoss):
    title, reads, cost = "squared error", Reads.NUMBERS, staticmethod(losses.squared)


class AbsoluteError(MeanLoss):
    title, reads, cost = "absolute error", Reads.NUMBERS, staticmethod(losses.absolute)


class GivenCosts(MeanLoss):
    title, reads = "loss", Reads.COSTS


@dataclass(frozen=True)
class FunctionLoss(MeanLoss):
    """A user's function. A stored result has only its name."""

    function: Any = field(default=None, compare=False)

    title = "loss"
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


def _widened(values: np.ndarray) -> np.ndarray:
    """In a narrow or unsigned type, a user's `(y − p)**2` would wrap round or overflow."""
    if values.dtype.kind in "iu" and values.max() <= np.iinfo(np.int64).max:
        return values.astype(np.int64, copy=False)
    return values.astype(float, copy=False) if values.dtype.kind in "uf" else values


def _check_costs(costs: np.ndarray, argument: str, loss_range: tuple[float, float] | None) -> None:
    low, high = loss_range or (-GREATEST_COST, GREATEST_COST)
    rounding = RANGE_ROUNDING * max(abs(low), abs(high))
    low, high = max(low - rounding, -GREATEST_COST), min(high + rounding, GREATEST_COST)
    if not low <= costs.min() <= costs.max() <= high:
        row = first_row(~((costs >= low) & (costs <= high)))
        wanted = (
            f"lie in the loss_range {loss_range}"
            if loss_range
            else f"be finite and within ±{GREATEST_COST:g}"
        )
        raise InputError(f"has a cost of {costs[row]:g}, but costs must {wanted}", argument, row)
