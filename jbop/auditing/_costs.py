"""From labels and predictions to both models' checked per-row costs, in float64."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from jbop import losses
from jbop._errors import InputError
from jbop.auditing._settings import GIVEN, Scoring
from jbop.auditing.inputs.checked_rows import CheckedRows, check_rows, rows_counted_from
from jbop.auditing.inputs.classes import (
    ClassesSeen,
    check_column_order,
    convert_predictions,
    read_predictions,
)
from jbop.auditing.inputs.columns import as_array, as_numbers, check_flat, first_row
from jbop.auditing.inputs.labels import Labels, encode_labels

MODELS = ("generic", "personalized")
_CLASSIFICATION = ("zero_one", "log", "brier", "auc")
_GREATEST_COST = 1e40  # with the greatest weight, third moments stay inside float64
_CLIPPED_COST = -np.log(losses.LOG_CLIP)


@dataclass(frozen=True)
class Costs:
    """Some rows' costs, and unless the range decides it, the least and greatest benefit each could have had."""

    generic: np.ndarray
    personalized: np.ndarray
    extremes: tuple[np.ndarray, np.ndarray] | None
    clipped: int


@dataclass(frozen=True)
class Outcomes:
    """For each model, the targets and predictions of checked rows. Given costs have no targets."""

    rows: CheckedRows
    scoring: Scoring
    arguments: tuple[str, str]
    targets: tuple[Any, ...]
    predictions: tuple[np.ndarray, ...]
    classes: ClassesSeen

    def costs(self, part: slice) -> Costs:
        """Computed a part at a time, so that the intermediate arrays stay in the cache."""
        name = self.scoring.loss
        loss = None if self.targets[0] is None else getattr(losses, name)
        predictions = [_widened(values[part], keep_classes=name == "zero_one") for values in self.predictions]
        with np.errstate(over="ignore", invalid="ignore"):  # _check_costs names the row
            generic, personalized = (
                values if loss is None else loss(targets[part], values)
                for targets, values in zip(self.targets, predictions, strict=True)
            )
        if self.scoring.loss_range is not None or name not in _CLASSIFICATION:
            with rows_counted_from(0, self.rows.kept), rows_counted_from(part.start or 0):
                for argument, costs in zip(self.arguments, (generic, personalized), strict=True):
                    _check_costs(costs, argument, self.scoring.loss_range)
        clipped = np.count_nonzero(np.maximum(generic, personalized) >= _CLIPPED_COST) if name == "log" else 0
        if self.scoring.worst_is_known:
            extremes = None
        elif loss in (losses.log, losses.brier):
            extremes = losses.benefit_extremes(loss, *predictions)
        else:
            extremes = (generic - personalized,) * 2
        return Costs(generic, personalized, extremes, int(clipped))

    def benefits(self) -> np.ndarray:
        if not len(self.rows):
            return np.zeros(0)
        costs = self.costs(slice(None))
        return costs.generic - costs.personalized


def read_outcomes(
    scoring: Scoring, y: Any, generic: Any, personalized: Any, groups: Any, weights: Any, clusters: Any
) -> Outcomes:
    arguments = ("generic_loss", "personalized_loss") if scoring.loss == GIVEN else MODELS
    models = dict(zip(arguments, (generic, personalized), strict=True))
    if (y is None) != (scoring.loss == GIVEN):
        raise InputError("must be None exactly when loss is None, which means that costs are given", "y")
    if scoring.loss in _CLASSIFICATION:
        check_column_order(models, scoring)
    columns: dict[str, Any] = {} if y is None else {"y": _convert_y(y, scoring)}
    columns |= {argument: _convert_model(values, argument, scoring) for argument, values in models.items()}
    rows = check_rows(
        {"y": y, **models}, columns, groups, weights=weights, clusters=clusters, missing=scoring.missing
    )
    y, predictions = rows.columns.get("y"), tuple(rows.columns[argument] for argument in arguments)
    targets, classes = (y, y), ClassesSeen()
    with rows_counted_from(0, rows.kept):
        if len(rows) and scoring.function is not None:
            targets = (None, None)
            predictions = tuple(_call(scoring.function, y, values) for values in predictions)
        elif len(rows) and scoring.loss in _CLASSIFICATION:
            targets, predictions, classes = _read_classifiers(y, predictions, scoring)
    return Outcomes(rows, scoring, arguments, targets, predictions, classes)


def _convert_y(y: Any, scoring: Scoring) -> np.ndarray | Labels:
    if scoring.loss in _CLASSIFICATION:
        return encode_labels(y, "y")
    if scoring.function is not None:
        return _numbers_or_labels(y, "y")
    return check_flat(as_numbers(y, "y"), "y")


def _convert_model(values: Any, argument: str, scoring: Scoring) -> np.ndarray | Labels:
    if scoring.loss in _CLASSIFICATION:
        return convert_predictions(values, argument, scoring)
    if scoring.function is not None:
        return _numbers_or_labels(values, argument)
    return check_flat(as_numbers(values, argument), argument)


def _numbers_or_labels(values: Any, argument: str) -> np.ndarray | Labels:
    array = as_array(values, argument)
    try:
        return as_numbers(array, argument)
    except InputError:
        return encode_labels(array, argument)


def _read_classifiers(y: Any, predictions: tuple, scoring: Scoring) -> tuple[tuple, tuple, ClassesSeen]:
    actual = frozenset(y.used())
    if fractions := {label for label in actual if isinstance(label, float) and not label.is_integer()}:
        raise InputError(
            f"must hold class labels for the {scoring.loss} loss, but holds {min(fractions):g}; "
            "for a regression use the squared or absolute loss",
            "y",
            y.first_row_of(fractions),
        )
    targets, (generic, personalized), seen = zip(
        *(read_predictions(y, actual, *model, scoring) for model in zip(predictions, MODELS, strict=True)),
        strict=True,
    )
    if scoring.loss != "zero_one" and generic.shape != personalized.shape:
        raise InputError(f"has shape {personalized.shape}, but generic has {generic.shape}", "personalized")
    return targets, (generic, personalized), seen[0] | seen[1]


def _call(loss: Callable[[Any, Any], Any], *inputs: Any) -> np.ndarray:
    arrays = [np.array(x.levels, object)[x.codes] if isinstance(x, Labels) else x for x in inputs]
    returned = loss(*arrays)
    try:
        costs = np.asarray(returned, float)
    except (TypeError, ValueError) as error:
        raise InputError(f"must return numbers ({error})", "loss") from error
    if costs.shape not in ((len(arrays[0]),), (len(arrays[0]), 1)):
        raise InputError(
            f"must return one cost for each of {len(arrays[0]):,} rows, not shape {costs.shape}", "loss"
        )
    return costs.ravel()


def _widened(values: np.ndarray, *, keep_classes: bool) -> np.ndarray:
    return values if keep_classes else values.astype(float, copy=False)


def _check_costs(costs: np.ndarray, argument: str, loss_range: tuple[float, float] | None) -> None:
    low, high = loss_range or (-_GREATEST_COST, _GREATEST_COST)
    rounding = 1e-7 * max(abs(low), abs(high))  # a float32 cost at the end of its range
    low, high = max(low - rounding, -_GREATEST_COST), min(high + rounding, _GREATEST_COST)
    if not low <= costs.min() <= costs.max() <= high:
        row = first_row(~((costs >= low) & (costs <= high)))
        wanted = (
            f"lie in loss_range={loss_range}" if loss_range else f"be finite and within ±{_GREATEST_COST:g}"
        )
        raise InputError(f"has a cost of {costs[row]:g}, but costs must {wanted}", argument, row)
