"""The outcome and two models' predictions of checked rows, in the form that a metric takes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from jbop._errors import InputError, Option, Remedy
from jbop._numerics import without_rounding_past
from jbop.auditing.inputs.censored_rows import check_censored_rows
from jbop.auditing.inputs.checked_rows import CheckedRows, check_rows, rows_counted_from
from jbop.auditing.inputs.classes import ClassesSeen
from jbop.auditing.inputs.columns import as_array, as_numbers, check_flat, first_row
from jbop.auditing.inputs.groups import GroupingOptions
from jbop.auditing.inputs.labels import Labels, encode_labels
from jbop.auditing.inputs.predictions import check_column_order, convert_predictions, read_predictions
from jbop.auditing.inputs.reading import Reading
from jbop.auditing.inputs.survival import Survival
from jbop.metrics import Reads
from jbop.stats.summary import FLOAT64_ROUNDING
from jbop.stats.units import rounding_of

MODELS = ("generic", "personalized")


@dataclass(frozen=True)
class ScoredRows:
    """The outcome, and for each of two models its argument's name and its predictions.

    Attributes:
        targets: None if `predictions` are already costs.
        rounding: The share of the costs by which they may differ through rounding alone. It follows the coarsest
            precision that made them: see `rounding_of`.
    """

    rows: CheckedRows
    arguments: tuple[str, str]
    targets: np.ndarray | None
    predictions: tuple[Any, ...]
    classes: ClassesSeen = field(default_factory=ClassesSeen)
    rounding: float = FLOAT64_ROUNDING


def read_models(
    y: Any,
    models: Mapping[str, Any],
    groups: Any,
    weights: Any,
    clusters: Any,
    readings: Sequence[Reading],
    options: GroupingOptions,
) -> CheckedRows:
    """Convert and line up the columns once, for every way in which they will be read."""
    kinds = {reading.reads for reading in readings}
    if (y is None) != (kinds == {Reads.COSTS}):
        remedy = Remedy(
            "name what is measured with {} or {}, or give costs without y", Option("loss"), Option("metric")
        )
        raise InputError(
            "must be None exactly when costs are given in place of predictions", "y", remedy=remedy
        )
    has_classes = any(kind.has_classes for kind in kinds)
    if has_classes:
        check_column_order(models, readings[0])
    if isinstance(y, Survival):
        predictions = {argument: _converted(values, argument, kinds) for argument, values in models.items()}
        if Reads.NUMBERS in kinds:
            _check_chances(predictions)
        rows = check_censored_rows(y, models, predictions, groups, weights, clusters, options)
        if has_classes:
            return replace(
                rows, columns=rows.columns | {"y": Labels(rows.columns["y"].astype(np.int32), [0, 1])}
            )
        return rows
    columns: dict[str, Any] = {}
    if has_classes:
        columns["y"] = encode_labels(y, "y")
    elif y is not None:
        columns["y"] = _converted(y, "y", kinds)
    columns |= {argument: _converted(values, argument, kinds) for argument, values in models.items()}
    if len(readings) == 1 and (ends := readings[0].given_range):
        columns |= {name: _within(ends, columns[name], values) for name, values in models.items()}
    return check_rows(
        {"y": y, **models}, columns, groups, weights=weights, clusters=clusters, **vars(options)
    )


def score_rows(
    rows: CheckedRows, arguments: tuple[str, str], reading: Reading, known: ClassesSeen | None = None
) -> ScoredRows:
    """`known` holds the classes of the rows that came before these."""
    y: Any = rows.columns.get("y")
    predictions = tuple(rows.columns[argument] for argument in arguments)
    types = [x.dtype for x in predictions if isinstance(x, np.ndarray) and x.dtype.kind == "f"]
    rounding = (
        FLOAT64_ROUNDING
        if reading.reads.are_decided
        else max(map(rounding_of, types), default=FLOAT64_ROUNDING)
    )
    if y is None or not len(rows):
        return ScoredRows(rows, arguments, None, predictions, rounding=rounding)
    with rows_counted_from(0, rows.kept):
        if reading.reads.has_classes:
            return ScoredRows(
                rows, arguments, *_classified(y, predictions, arguments, reading, known), rounding
            )
        y, *values = (
            _decoded(x, name, reading) for x, name in zip((y, *predictions), ("y", *arguments), strict=True)
        )
    return ScoredRows(rows, arguments, y, tuple(values), rounding=rounding)


def _check_chances(predictions: Mapping[str, Any]) -> None:
    """A loss of numbers would otherwise compare a predicted time with a label of 0 or 1."""
    for argument, values in predictions.items():
        if (is_outside := (values < 0) | (values > 1)).any():
            fault = (
                "must be the chance of an event by the horizon, from 0 to 1, since the outcome is censored"
            )
            raise InputError(fault, argument, first_row(is_outside))


def _converted(values: Any, argument: str, kinds: set[Reads]) -> np.ndarray | Labels:
    if kinds == {Reads.ANYTHING}:
        array = as_array(values, argument)
        try:
            return as_numbers(array, argument)
        except InputError:
            return encode_labels(array, argument)
    if all(kind.are_decided for kind in kinds):
        return convert_predictions(values, argument)
    return as_numbers(values, argument)


def _within(ends: tuple[float, float], costs: np.ndarray, original: Any) -> np.ndarray:
    """`within_range` for any container, whose half precision is lost when it becomes an array."""
    kind = str(getattr(original, "dtype", getattr(original, "type", ""))).lower()
    if "float16" not in kind and "halffloat" not in kind:
        return costs
    return without_rounding_past(ends, costs.astype(float), 2.0**-7 if "bfloat16" in kind else 2.0**-10)


def _decoded(values: np.ndarray | Labels, argument: str, reading: Reading) -> np.ndarray:
    if isinstance(values, Labels):
        levels = np.array(values.levels, object)
        is_text = reading.reads is Reads.ANYTHING and any(isinstance(level, str) for level in levels)
        values = (levels if is_text else as_numbers(levels, argument))[values.codes]
    return values if reading.reads is Reads.ANYTHING else check_flat(values, argument)


def _classified(
    y: Labels, predictions: tuple, arguments: tuple[str, str], reading: Reading, known: ClassesSeen | None
) -> tuple[np.ndarray, tuple, ClassesSeen]:
    actual = frozenset(y.used())
    if fractions := {label for label in actual if isinstance(label, float) and not label.is_integer()}:
        raise InputError(
            f"must hold class labels, but holds {min(fractions):g}; for a regression use the squared or absolute loss",
            "y",
            y.first_row_of(set(fractions)),
        )
    seen = ClassesSeen(actual) | (known or ClassesSeen())
    models = zip(predictions, arguments, reading.thresholds, strict=True)
    targets, (generic, personalized), found = zip(
        *(read_predictions(y, actual, *model, reading, seen) for model in models), strict=True
    )
    if not reading.reads.are_decided and generic.shape != personalized.shape:
        raise InputError(f"has shape {personalized.shape}, but generic has {generic.shape}", arguments[1])
    if targets[0] is not targets[1] and not np.array_equal(*targets):
        if reading.reads is not Reads.CLASSES:
            raise InputError(
                "scores another class than generic does; give both in the same form", arguments[1]
            )
        # Labels and probabilities number the classes differently, and only right or wrong matters.
        personalized = np.where(personalized == targets[1], targets[0].astype(np.int64), -1)
    return targets[0], (generic, personalized), found[0] | found[1]
