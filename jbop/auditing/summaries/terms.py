"""A metric's terms of scored rows, in NumPy's float64, with errors that name the row."""

from dataclasses import replace
from typing import Any

import jax
import numpy as np

from jbop._errors import InputError
from jbop.auditing.inputs.checked_rows import rows_counted_from
from jbop.auditing.inputs.columns import check_flat, first_row
from jbop.auditing.inputs.groups import Grouping
from jbop.auditing.inputs.scored_rows import ScoredRows
from jbop.auditing.measured import Measured
from jbop.metrics import Auc, Metric, Reads
from jbop.metrics.auc import placements
from jbop.metrics.costs import FunctionLoss, GivenCosts, within_range
from jbop.metrics.protocol import Terms
from jbop.stats.units import rounding_of


def prepared(metric: Metric, rows: ScoredRows, grouping: Grouping) -> ScoredRows:
    """The rows after any work that cannot be done a part at a time."""
    if rows.targets is None:
        return rows
    if isinstance(metric, Auc):
        is_event = rows.targets == 1
        ranked = (
            placements(scores, is_event, grouping.ids, len(grouping.keys), rows.rows.weights)
            for scores in rows.predictions
        )
        return replace(rows, predictions=tuple(ranked))
    if isinstance(metric, FunctionLoss):
        costs = [_called(metric, rows.targets, values) for values in rows.predictions]
        rounding = max(rows.rounding, *(rounding_of(each.dtype) for each in costs))
        return replace(rows, targets=None, predictions=tuple(costs), rounding=rounding)
    return rows


def row_terms(measured: Measured, rows: ScoredRows, part: slice) -> list[Terms]:
    """Of some `prepared` rows. The costs are floats, or booleans for errors that need only be counted."""
    metric = measured.metric
    y = None if rows.targets is None else rows.targets[part]
    predictions = [values[part] for values in rows.predictions]
    if y is None:
        if metric.reads is not Reads.COSTS:  # a function has already made the costs
            metric = GivenCosts(loss_range=measured.loss_range)
        predictions = [check_flat(*each) for each in zip(predictions, rows.arguments, strict=True)]
    if y is not None and metric.reads is Reads.DECISIONS:
        y, *predictions = (values.astype(np.int8, copy=False) for values in (y, *predictions))
    elif not metric.reads.are_decided:
        predictions = [values.astype(float, copy=False) for values in predictions]

    with rows_counted_from(0, rows.rows.kept), rows_counted_from(part.start or 0):
        for argument, values in zip(rows.arguments, predictions, strict=True):
            _check_requirements(metric, y, values, argument)
        # The check of the costs names the row. A user's metric may call JAX, which must then keep float64.
        with np.errstate(over="ignore", invalid="ignore"), jax.enable_x64(True):
            entries = metric.terms(y, *predictions)
        return [_checked(measured, terms, rows, len(predictions[0])) for terms in entries]


def _checked(measured: Measured, terms: Terms, rows: ScoredRows, count: int) -> Terms:
    if terms.costs is None:
        return terms
    generic, personalized = (_one_for_each_row(costs, count) for costs in terms.costs)
    can_be_counted = rows.rows.weights is None and terms.extremes is None and measured.loss_range is None
    if generic.dtype == bool and can_be_counted:
        return replace(terms, costs=(generic, personalized))
    costs = generic.astype(float, copy=False), personalized.astype(float, copy=False)
    if limits := measured.cost_limits:
        for argument, each in zip(rows.arguments, costs, strict=True):
            _check_costs(measured, each, argument, *limits)
    return replace(terms, costs=costs)


def _check_requirements(metric: Metric, y: Any, predictions: np.ndarray, argument: str) -> None:
    for needed in metric.requirements(y, predictions):
        if not needed.holds.all():
            row = first_row(~needed.holds)
            name, values = ("y", y) if needed.is_of_outcome else (argument, predictions)
            raise InputError(f"must be {needed.wanted}, but holds {values[row]}", name, row)


def _check_costs(
    measured: Measured, costs: np.ndarray, argument: str, low: float, high: float, wanted: str
) -> None:
    if not low <= costs.min() <= costs.max() <= high:
        row = first_row(~((costs >= low) & (costs <= high)))
        noun = "score" if measured.are_scores else "cost"
        value = measured.as_given(costs[row])
        raise InputError(f"has a {noun} of {value:g}, but {noun}s must {wanted}", argument, row)


def _called(loss: FunctionLoss, y: np.ndarray, predictions: np.ndarray) -> np.ndarray:
    returned = loss.cost(_widened(y), _widened(predictions))
    try:
        costs = within_range(np.asarray(returned), loss.loss_range)
        costs = costs if costs.dtype.kind == "f" else costs.astype(float)
    except (TypeError, ValueError) as error:
        raise InputError(f"must return numbers ({error})", "loss") from error
    return _one_for_each_row(costs, len(y))


def _one_for_each_row(costs: Any, count: int) -> np.ndarray:
    costs = np.asarray(costs)
    if costs.shape not in ((count,), (count, 1)):
        raise InputError(f"must return one cost for each of {count:,} rows, not shape {costs.shape}", "loss")
    return costs.reshape(count)


def _widened(values: np.ndarray) -> np.ndarray:
    """In a narrow or unsigned type, a user's `(y − p)**2` would wrap round or overflow."""
    if values.dtype.kind in "iu" and values.max() <= np.iinfo(np.int64).max:
        return values.astype(np.int64, copy=False)
    return values.astype(float, copy=False) if values.dtype.kind in "uf" else values
