"""What a classifier's predictions mean: labels or probabilities, and of which class. Nothing is guessed."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from jbop._errors import InputError
from jbop.auditing._settings import Scoring
from jbop.auditing.inputs.columns import as_array, as_frame, as_numbers, first_row
from jbop.auditing.inputs.labels import Label, Labels, encode_labels, holds_text, label_order, spelling

# Probabilities that were rounded to two decimals, or computed in half precision, miss 1 by about this much.
_SUM_TOLERANCE = 0.02


@dataclass(frozen=True)
class ClassesSeen:
    """The labels met so far. A single chunk may lack a class, so some checks wait for the whole table."""

    actual: frozenset[Label] = frozenset()
    predicted: frozenset[tuple[str, Label]] = frozenset()
    """Each model's name with each label that it predicts."""
    is_binary: bool = False
    """Whether some predictions were read as one class's probability or score."""
    certain: frozenset[tuple[str, Label]] = frozenset()
    """For 0-1 loss with `positive`: a model's name with each 0 or 1 read as a probability, or None for a fraction."""

    def __or__(self, other: "ClassesSeen") -> "ClassesSeen":
        return ClassesSeen(
            self.actual | other.actual,
            self.predicted | other.predicted,
            self.is_binary or other.is_binary,
            self.certain | other.certain,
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
        for model, values in _by_model(self.certain).items():
            if values <= self.actual and any((value == 1) != (value == scoring.positive) for value in values):
                raise InputError(
                    f"holds only {listed(values)}, which could be labels or probabilities of {scoring.positive!r}. "
                    "For labels, leave out positive= or give them as text; for probabilities, give one column for "
                    "each class",
                    model,
                )
        known = self.actual | set(scoring.classes or ())
        predicted = {label for _, label in self.predicted}
        for model, labels in _by_model(self.predicted).items():
            if (
                labels - known
                and len(self.actual | predicted) > 2
                and self._is_coded_otherwise(labels, known)
            ):
                raise InputError(
                    f"the predictions hold {listed(labels)}, but y holds {listed(self.actual)}. Predictions "
                    "must be labels like y's (list them all in classes= if y lacks some), or probabilities from 0 to "
                    "1 (name their class with positive=)",
                    model,
                )
        if unknown := predicted - known:
            notes.append(f"Predicted labels that never occur in y count as errors: {listed(unknown)}.")
        return notes

    def _is_coded_otherwise(self, predicted: set[Label], known: frozenset[Label]) -> bool:
        """Whether a model's unknown labels suggest another coding than y's, rather than a class that y lacks."""
        unknown = predicted - known
        if len(self.actual) <= 2 or len(unknown) > len(predicted) / 2:
            return True
        if set(map(spelling, unknown)) & set(map(spelling, self.actual)):
            return True
        # Such as an argmax, which counts from 0, beside labels that count from 1.
        return any(
            all(isinstance(label, int | float) and label + shift in self.actual for label in predicted)
            for shift in (-1, 1)
        )


def _by_model(pairs: Iterable[tuple[str, Label]]) -> dict[str, set[Label]]:
    found: dict[str, set[Label]] = {}
    for model, label in pairs:
        found.setdefault(model, set()).add(label)
    return dict(sorted(found.items()))


def check_column_order(models: Mapping[str, Any], scoring: Scoring) -> None:
    """Class probabilities are read by position, so refuse a dataframe whose column names say otherwise."""
    orders = [list(map(str, scoring.classes))] if scoring.classes else [["-1", "1"], ["False", "True"]]
    for argument, values in models.items():
        frame = as_frame(values, argument)
        names = [] if frame is None else list(map(str, frame.columns))
        numbered = list(map(str, range(len(names))))
        if names == numbered:
            continue
        is_swapped = any(
            names != order and sorted(names) == sorted(order)
            for order in (orders if scoring.classes else [*orders, numbered])
        )
        is_positive_first = (
            len(names) == 2 and scoring.positive is not None and names[0] == str(scoring.positive)
        )
        if is_swapped or (is_positive_first and not scoring.classes):
            raise InputError(
                f"its columns are read by position, but their names {names} suggest another order; give both "
                "models' columns in one order, and list their labels in that order in classes=",
                argument,
            )
        orders.append(names)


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
        predicted = frozenset((argument, label) for label in predictions.used())
        return y.codes, predictions.mapped(number_of), ClassesSeen(actual, predicted)
    if predictions.ndim > 2 or not predictions.size:
        raise InputError(f"must be [rows] or [rows, classes], but has shape {predictions.shape}", argument)
    predictions = predictions if predictions.dtype.kind == "f" else predictions.astype(float)
    if scoring.loss != "auc" or predictions.ndim == 2:
        _check_probabilities(predictions, argument)
    if predictions.ndim == 2:
        return _read_matrix(y, actual, predictions, argument, scoring)
    targets, predictions, seen = _read_binary(y, actual, predictions, scoring.positive)
    if scoring.loss == "zero_one" and scoring.positive not in (None, 1):
        values = np.unique(predictions).astype(int).tolist() if _are_whole(predictions) else [None]
        seen = replace(seen, certain=frozenset((argument, value) for value in values))
    return targets, predictions, seen


def listed(labels: Iterable[Label]) -> str:
    ordered = [repr(label) for label in sorted(labels, key=label_order)]
    return ", ".join(ordered if len(ordered) <= 6 else [*ordered[:4], "…", ordered[-1]])


def _are_labels(predictions: np.ndarray, actual: frozenset[Label], scoring: Scoring) -> bool:
    if scoring.loss != "zero_one" or predictions.ndim != 1:
        return False
    if not _are_whole(predictions):
        return False
    if scoring.positive is None:
        return True
    if any(isinstance(label, str) for label in actual):
        return False
    # A 1 means the same either way if it is the positive label. `ClassesSeen.check` refuses other doubts.
    are_integers = predictions.dtype.kind != "f" and scoring.positive != 1
    return are_integers or bool(predictions.min() < 0 or predictions.max() > 1)


def _are_whole(numbers: np.ndarray) -> bool:
    return numbers.dtype.kind != "f" or all(
        (part == np.rint(part)).all() for part in (numbers[:256], numbers)
    )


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
            # 0-1 loss keeps both columns, so that a tie goes to the first whatever the labels are.
            kept = probabilities if scoring.loss == "zero_one" else probabilities[:, 1]
            return _read_binary(y, actual, kept, positive)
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
