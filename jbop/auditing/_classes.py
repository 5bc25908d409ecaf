"""What a classifier's predictions mean: labels or probabilities, and of which class. Nothing is guessed."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from jbop._errors import InputError
from jbop.auditing._columns import as_array, as_numbers, first_row
from jbop.auditing._labels import Label, Labels, encode_labels, holds_text, label_order
from jbop.auditing._settings import Scoring

# Probabilities that were rounded to two decimals, or computed in half precision, miss 1 by about this much.
_SUM_TOLERANCE = 0.02


@dataclass(frozen=True)
class ClassesSeen:
    """The labels met so far. A single chunk may lack a class, so some checks wait for the whole table."""

    actual: frozenset[Label] = frozenset()
    predicted: frozenset[Label] = frozenset()
    is_binary: bool = False
    """Whether some predictions were read as one class's probability or score."""

    def __or__(self, other: "ClassesSeen") -> "ClassesSeen":
        return ClassesSeen(
            self.actual | other.actual, self.predicted | other.predicted, self.is_binary or other.is_binary
        )

    def check_binary(self, positive: Label) -> None:
        if not self.is_binary:
            return
        found = listed(self.actual)
        if len(self.actual) > 2:
            raise InputError(
                f"has {len(self.actual):,} classes ({found}), but one number a row can describe only two; give "
                "[rows, classes] probabilities, or for a regression use the squared or absolute loss",
                "y",
            )
        if positive is None and not (self.actual <= {0, 1} or self.actual <= {-1, 1}):
            raise InputError(
                f"has the labels {found}; say which one the predictions are for with positive=", "y"
            )
        if positive is not None and len(self.actual) == 2 and positive not in self.actual:
            raise InputError(f"is {positive!r}, but the labels are {found}", "positive")

    def check(self, scoring: Scoring) -> list[str]:
        """Refuse what cannot be right, and return notes on what is only odd."""
        self.check_binary(scoring.positive)
        notes = []
        if self.is_binary and scoring.positive is not None and scoring.positive not in self.actual:
            notes.append(f"No row has the positive label {scoring.positive!r}.")
        if unknown := self.predicted - self.actual - set(scoring.classes or ()):
            is_mismatch = len(self.actual) <= 2 or len(unknown) > len(self.predicted) / 2
            if is_mismatch and len(self.actual | self.predicted) > 2:
                raise InputError(
                    f"the predictions hold {listed(self.predicted)}, but y holds {listed(self.actual)}. Predictions "
                    "must be labels like y's (list them all in classes= if y lacks some), or probabilities from 0 to "
                    "1 (name their class with positive=)"
                )
            notes.append(f"Predicted labels that never occur in y count as errors: {listed(unknown)}.")
        return notes


def convert_predictions(values: Any, argument: str, scoring: Scoring) -> np.ndarray | Labels:
    """Numbers, or for 0-1 loss labels where they are not numbers."""
    if scoring.loss != "zero_one":
        return as_numbers(values, argument)
    if holds_text(values):
        return encode_labels(values, argument)
    array = as_array(values, argument)
    try:
        return as_numbers(array, argument)
    except InputError:
        if array.ndim > 1:
            raise
        return encode_labels(array, argument)


def read_predictions(
    y: Labels, actual: frozenset[Label], predictions: np.ndarray | Labels, argument: str, scoring: Scoring
) -> tuple[np.ndarray, np.ndarray, ClassesSeen]:
    """`y` and the predictions as `jbop.losses` takes them. `actual` holds the labels in `y`."""
    if isinstance(predictions, np.ndarray) and _are_labels(predictions, actual, scoring):
        predictions = encode_labels(predictions, argument)
    if isinstance(predictions, Labels):
        number_of = {label: code for code, label in enumerate(y.levels)}
        return y.codes, predictions.mapped(number_of), ClassesSeen(actual, frozenset(predictions.used()))
    if predictions.ndim > 2:
        raise InputError(f"must be [rows] or [rows, classes], but has shape {predictions.shape}", argument)
    predictions = predictions if predictions.dtype.kind == "f" else predictions.astype(float)
    if scoring.loss != "auc" or predictions.ndim == 2:
        _check_probabilities(predictions, argument)
    if predictions.ndim == 2:
        return _read_matrix(y, actual, predictions, argument, scoring)
    return _read_binary(y, actual, predictions, scoring.positive)


def listed(labels: Iterable[Label]) -> str:
    ordered = [repr(label) for label in sorted(labels, key=label_order)]
    return ", ".join(ordered if len(ordered) <= 6 else [*ordered[:4], "…", ordered[-1]])


def _are_labels(predictions: np.ndarray, actual: frozenset[Label], scoring: Scoring) -> bool:
    if scoring.loss != "zero_one" or predictions.ndim != 1:
        return False
    is_float = predictions.dtype.kind == "f"
    if is_float and any((part != np.rint(part)).any() for part in (predictions[:256], predictions)):
        return False
    if scoring.positive is None:
        return True
    if scoring.positive == 1:  # a 1 means the same either way
        return bool(predictions.min() < 0 or predictions.max() > 1)
    return not is_float and not any(isinstance(label, str) for label in actual)


def _check_probabilities(probabilities: np.ndarray, argument: str) -> None:
    least, greatest = probabilities.min(), probabilities.max()
    if least < 0 or greatest > 1:
        is_percent = least >= 0 and greatest <= 100
        raise InputError(
            f"must be probabilities from 0 to 1, but ranges from {least:.9g} to {greatest:.9g}; "
            + "divide percentages by 100, and " * bool(is_percent)
            + "pass logits through a sigmoid or softmax",
            argument,
            first_row((probabilities < 0) | (probabilities > 1)),
        )
    if probabilities.ndim == 2:
        totals = probabilities.sum(1, dtype=float)
        if (is_off := abs(totals - 1) > _SUM_TOLERANCE).any():
            row = first_row(is_off)
            raise InputError(
                f"a row of class probabilities must sum to 1, not {totals[row]:.4g}", argument, row
            )


def _read_binary(
    y: Labels, actual: frozenset[Label], predictions: np.ndarray, positive: Label
) -> tuple[np.ndarray, np.ndarray, ClassesSeen]:
    seen = ClassesSeen(actual, is_binary=True)
    seen.check_binary(positive)
    positive = 1 if positive is None else positive
    return y.mapped({label: int(label == positive) for label in y.levels}), predictions, seen


def _read_matrix(
    y: Labels, actual: frozenset[Label], probabilities: np.ndarray, argument: str, scoring: Scoring
) -> tuple[np.ndarray, np.ndarray, ClassesSeen]:
    width, positive = probabilities.shape[1], scoring.positive
    if scoring.classes is not None and len(scoring.classes) != width:
        raise InputError(f"has {width} columns, but classes lists {len(scoring.classes)}", argument)
    if scoring.loss == "auc" and width != 2:
        raise InputError(f"has {width} columns, but AUC is for two classes", argument)
    if scoring.classes is None and width == 2 and not (actual <= {0, 1} and positive in (None, 1)):
        # Without classes=, the second column is the positive class only if sorting the labels says so too.
        last = max(actual | {1 if positive is None else positive}, key=label_order)
        if last == positive or (positive is None and actual <= {-1, 1}):
            return _read_binary(y, actual, probabilities[:, 1], positive)
        if positive is not None:
            raise InputError(f"say which of its columns is for {positive!r} with classes=", argument)
    column_of: dict[Label, int] = {
        label: column for column, label in enumerate(scoring.classes or range(width))
    }
    if unknown := set(actual - column_of.keys()):
        raise InputError(
            f"holds {listed(unknown)}, but the columns of {argument} stand for {listed(column_of)}; "
            "list the label of each column in classes=",
            "y",
            y.first_row_of(unknown),
        )
    predictions = probabilities[:, 1] if scoring.loss == "auc" else probabilities
    return y.mapped(column_of), predictions, ClassesSeen(actual)
