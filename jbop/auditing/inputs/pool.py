"""A pool of predictions that has no labels yet, and how much each row's label could say."""

from dataclasses import replace
from typing import Any

import numpy as np

from jbop._errors import InputError
from jbop.auditing.inputs.checked_rows import CheckedRows, check_rows
from jbop.auditing.inputs.columns import as_numbers
from jbop.auditing.inputs.groups import GroupingOptions
from jbop.auditing.inputs.labels import Labels, encode_labels
from jbop.auditing.inputs.predictions import check_column_order, convert_predictions
from jbop.auditing.inputs.reading import Reading
from jbop.auditing.inputs.scored_rows import MODELS, score_rows
from jbop.metrics import MeanLoss, Metric, NetBenefit

_ROWS_IN_CACHE = 1 << 15


def read_pool(
    generic: Any, personalized: Any, groups: Any, reading: Reading, options: GroupingOptions
) -> CheckedRows:
    models = dict(zip(MODELS, (generic, personalized), strict=True))
    check_column_order(models, reading)
    convert = convert_predictions if reading.reads.are_decided else as_numbers
    columns = {argument: convert(values, argument) for argument, values in models.items()}
    return check_rows(models, columns, groups, **vars(options))


def spreads(metric: Metric, reading: Reading, pool: CheckedRows) -> tuple[np.ndarray, float]:
    """How far apart each row's benefit could lie under different labels, and the greatest that any benefit can be."""
    if reading.reads.are_decided:
        # A changed decision wins 1 under one label, and loses the threshold's odds under the other.
        spread = 1 / (1 - metric.threshold) if isinstance(metric, NetBenefit) else 1.0
        return spread * _decisions_differ(reading, pool), metric.width

    assert isinstance(metric, MeanLoss)
    generic, personalized = _as_read(reading, pool)
    found = np.empty(len(pool))
    greatest = 0.0
    for start in range(0, len(pool), _ROWS_IN_CACHE):
        part = slice(start, start + _ROWS_IN_CACHE)
        worst, best = metric.benefit_extremes(generic[part].astype(float), personalized[part].astype(float))
        found[part] = np.maximum(best, 0) - np.minimum(worst, 0)
        greatest = max(greatest, float(best.max()), float(-worst.min()))
    return found, metric.width if np.isfinite(metric.width) else greatest


def _decisions_differ(reading: Reading, pool: CheckedRows) -> np.ndarray:
    columns = {model: pool.columns[model] for model in MODELS}
    labelled = [
        model
        for model, threshold in zip(MODELS, reading.thresholds, strict=True)
        if _holds_labels(columns[model], reading, threshold)
    ]
    if len(labelled) == len(MODELS):
        codes = Labels.joined([encode_labels(column, model) for model, column in columns.items()]).codes
        return codes[: len(pool)] != codes[len(pool) :]
    for model in labelled:
        column = columns[model]
        if isinstance(column, Labels) or column.min() < 0 or column.max() > 1:
            raise InputError("holds labels, but the other model holds scores; give both in one form", model)
        # Beside the other model's probabilities, 0 and 1 are probabilities too, and must not read as labels.
        columns[model] = column.astype(float).clip(np.finfo(float).tiny, 1 - np.finfo(float).epsneg)
    generic, personalized = _as_read(reading, replace(pool, columns=columns))
    return generic != personalized


def _holds_labels(column: np.ndarray | Labels, reading: Reading, threshold: float) -> bool:
    if isinstance(column, Labels):
        return True
    if column.ndim != 1 or reading.are_scores(threshold):
        return False
    return all((part == np.rint(part)).all() for part in (column[:256], column))


def _as_read(reading: Reading, pool: CheckedRows) -> tuple[Any, ...]:
    """The predictions as an audit will read them. Until the labels come, every row stands in with one class."""
    label = reading.positive
    if label is None:
        label = reading.classes[-1] if reading.classes else 1
    y = Labels(np.zeros(len(pool), np.int8), [label])
    return score_rows(replace(pool, columns=pool.columns | {"y": y}), MODELS, reading).predictions
