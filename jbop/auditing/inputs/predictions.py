"""What a classifier's predictions mean: labels or probabilities, and of which class. Nothing is guessed."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import takewhile
from typing import Any

import numpy as np

from jbop._errors import InputError, Option, Remedy
from jbop.auditing.inputs.classes import ClassesSeen, listed
from jbop.auditing.inputs.columns import as_array, as_frame, as_numbers, first_row, missing_rows
from jbop.auditing.inputs.labels import Label, Labels, encode_labels, holds_text, label_order
from jbop.auditing.inputs.reading import Reading
from jbop.losses import SUM_TOLERANCE
from jbop.metrics import Reads

_CLASSES = Option("classes")
_USUAL_ORDERS = [("-1", "1"), ("false", "true"), ("no", "yes"), ("neg", "pos"), ("negative", "positive")]
_WORD = re.compile(r"\d+|[^\W\d_]+")
_ON_OWN_SCALE = Remedy(
    "for a score on a scale of its own, subtract the threshold from it and pass {}", Option("threshold", 0)
)

Read = tuple[np.ndarray, np.ndarray, ClassesSeen]


def check_column_order(models: Mapping[str, Any], reading: Reading) -> None:
    """Class probabilities are read by position, so refuse a dataframe whose column names say otherwise."""
    frames = {argument: as_frame(values, argument) for argument, values in models.items()}
    check_name_order(
        {argument: each.columns for argument, each in frames.items() if each is not None}, reading
    )


def check_name_order(models: Mapping[str, list[Any]], reading: Reading) -> None:
    """Names are compared by what differs among them, so that `new_1, new_0` is in another order than `old_0, old_1`."""
    orders = [_differences(each) for each in ([reading.classes] if reading.classes else _USUAL_ORDERS)]
    for argument, columns in models.items():
        names = list(map(str, columns))
        numbered = list(map(str, range(len(names))))
        if names == numbered:
            continue
        own = _differences(names)
        is_swapped = any(
            own != order and sorted(own) == sorted(order)
            for order in (orders if reading.classes else [*orders, numbered])
        )
        if is_swapped or (not reading.classes and _is_positive_first(names, reading.positive)):
            raise InputError(
                f"its columns are read by position, but their names {names} suggest another order",
                argument,
                remedy=Remedy(
                    "give both models' columns in one order, and list their labels in that order in {}",
                    _CLASSES,
                ),
            )
        orders.append(own)


def _differences(names: Sequence[Any]) -> list[str]:
    """The names without their case, and without the start and the end that all of them share."""
    texts = [str(name).casefold() for name in names]
    if len(set(texts)) < len(texts):
        texts = list(map(str, names))
    start = _shared_start(texts)
    backwards = [text[start:][::-1] for text in texts]
    end = _shared_start(backwards)
    return [text[end:][::-1] for text in backwards]


def _shared_start(texts: list[str]) -> int:
    alike = takewhile(lambda letters: len(set(letters)) == 1, zip(*texts, strict=False))
    return len(list(alike))


def _is_positive_first(names: list[str], positive: Label) -> bool:
    if len(names) != 2 or positive is None:
        return False
    first, second, wanted = (set(_WORD.findall(str(each).casefold())) for each in (*names, positive))
    return names[0] == str(positive) or (wanted <= first and not wanted <= second)


def convert_predictions(values: Any, argument: str) -> np.ndarray | Labels:
    """Numbers, or labels where they are not numbers."""
    if holds_text(values):
        return encode_labels(values, argument)
    array = as_array(values, argument)
    try:
        numbers = as_numbers(array, argument)
    except InputError:
        if array.ndim > 1:
            raise
        return encode_labels(array, argument)
    # A gap makes floats of whole numbers, and long ones would then run together.
    has_lost_digits = (
        numbers.ndim == 1 and missing_rows(numbers) is not None and (abs(numbers) >= 2.0**53).any()
    )
    return encode_labels(values, argument) if has_lost_digits else numbers


def read_predictions(
    y: Labels,
    actual: frozenset[Label],
    predictions: np.ndarray | Labels,
    argument: str,
    threshold: float,
    reading: Reading,
    known: ClassesSeen,
) -> Read:
    """`y` as class numbers, and the predictions as `reading` asks: for decisions, class numbers too.

    `actual` holds the labels in `y`, and `known` those of earlier rows as well.
    """
    are_scores = reading.are_scores(threshold)
    if (
        isinstance(predictions, np.ndarray)
        and not are_scores
        and _are_labels(predictions, argument, reading, known)
    ):
        predictions = encode_labels(predictions, argument)
    if isinstance(predictions, Labels):
        return _read_labels(y, actual, predictions, argument, reading)
    if predictions.ndim > 2 or not predictions.size:
        raise InputError(f"must be [rows] or [rows, classes], but has shape {predictions.shape}", argument)
    predictions = predictions if predictions.dtype.kind == "f" else predictions.astype(float)
    if predictions.ndim == 2:
        _check_probabilities(predictions, argument)
    elif not are_scores:
        remedy = _ON_OWN_SCALE if reading.takes_markers else None
        _check_probabilities(predictions, argument, reading.greatest_score(threshold), remedy)
    if predictions.ndim == 2:
        targets, predictions, seen = _read_matrix(y, actual, predictions, argument, threshold, reading)
    else:
        targets, predictions, seen = _read_binary(y, actual, predictions, reading.positive)
        if reading.reads.are_decided:
            seen = _with_values(seen, predictions, argument, are_scores)
    if reading.reads.are_decided:
        predictions = _decided(predictions, threshold, reading)
    return targets, predictions, seen


def _decided(scores: np.ndarray, threshold: float, reading: Reading) -> np.ndarray:
    if scores.ndim == 1:
        return (scores >= threshold).view(np.int8)
    if scores.shape[1] != 2:
        return scores.argmax(1)
    # Two columns decide as the positive class's column alone would.
    event = reading.event_column(2)
    return np.where(scores[:, event] >= threshold, event, 1 - event)


def _are_labels(predictions: np.ndarray, argument: str, reading: Reading, known: ClassesSeen) -> bool:
    if not reading.reads.are_decided or predictions.ndim != 1 or not _are_whole(predictions):
        return False
    are_floats = predictions.dtype.kind == "f"
    if reading.positive is None:
        # Beside the labels ±1, a chunk's 0.0 is a probability unless other rows show that 0 is a class.
        is_signed = -1 in known.actual and known.actual <= {-1, 1} and reading.classes is None
        may_be_probabilities = is_signed and are_floats and known.labels_of(argument) <= {1}
        return not (may_be_probabilities and predictions.min() == 0 and predictions.max() <= 1)
    if any(isinstance(label, str) for label in known.actual):
        return False
    # A 1 means the same either way if it is the positive label. `ClassesSeen.check` refuses other doubts.
    return (not are_floats and reading.positive != 1) or bool(predictions.min() < 0 or predictions.max() > 1)


def _are_whole(numbers: np.ndarray) -> bool:
    return numbers.dtype.kind != "f" or all(
        (part == np.rint(part)).all() for part in (numbers[:256], numbers)
    )


def _with_values(seen: ClassesSeen, scores: np.ndarray, argument: str, are_scores: bool) -> ClassesSeen:
    values = np.unique(scores).astype(int).tolist() if not are_scores and _are_whole(scores) else [None]
    is_beyond = are_scores and (scores.min() < 0 or scores.max() > 1)
    return replace(
        seen, certain=frozenset((argument, x) for x in values), beyond=frozenset([argument] * bool(is_beyond))
    )


def _check_probabilities(
    probabilities: np.ndarray, argument: str, limit: float = 1.0, remedy: Remedy | None = None
) -> None:
    """A `limit` above 1 lets a marker pass too."""
    least, greatest = probabilities.min(), probabilities.max()
    if least < 0 or greatest > limit:
        advice = "pass logits through a sigmoid or softmax"
        if least >= 0 and greatest <= 100:
            advice = f"divide percentages by 100, and {advice}"
        raise InputError(
            f"must be probabilities from 0 to 1, but ranges from {least:.9g} to {greatest:.9g}; {advice}",
            argument,
            first_row((probabilities < 0) | (probabilities > 1)),
            remedy=remedy,
        )
    if probabilities.ndim == 2:
        totals = probabilities.sum(1, dtype=float)
        if (is_off := abs(totals - 1) > SUM_TOLERANCE).any():
            row = first_row(is_off)
            raise InputError(
                f"a row of class probabilities must sum to 1, not {totals[row]:.4g}", argument, row
            )


def _read_labels(
    y: Labels, actual: frozenset[Label], labels: Labels, argument: str, reading: Reading
) -> Read:
    predicted = frozenset((argument, label) for label in labels.used())
    if reading.reads is Reads.CLASSES:
        number_of = {label: code for code, label in enumerate(y.levels)}
        return y.codes, labels.mapped(number_of), ClassesSeen(actual, predicted)
    targets, decisions, seen = _read_binary(
        y, actual, _is_positive(labels, reading.positive), reading.positive
    )
    return targets, decisions, replace(seen, predicted=predicted)


def _is_positive(labels: Labels, positive: Label) -> np.ndarray:
    return labels.mapped(
        {label: int(label == (1 if positive is None else positive)) for label in labels.levels}
    )


def _read_binary(y: Labels, actual: frozenset[Label], predictions: np.ndarray, positive: Label) -> Read:
    seen = ClassesSeen(actual, is_binary=True)
    seen.check_binary(positive)
    return _is_positive(y, positive), predictions, seen


def _read_matrix(
    y: Labels,
    actual: frozenset[Label],
    probabilities: np.ndarray,
    argument: str,
    threshold: float,
    reading: Reading,
) -> Read:
    width, positive, classes = probabilities.shape[1], reading.positive, reading.classes
    needs_one_column = reading.needs_one_column(threshold)
    if classes is not None and len(classes) != width:
        raise InputError(f"has {width} columns, but classes lists {len(classes)}", argument)
    if needs_one_column and width != 2:
        raise InputError(f"has {width} columns, but this metric or threshold is for two classes", argument)
    if classes is None and width == 2 and not (actual <= {0, 1} and positive in (None, 1)):
        # Without classes=, the second column is the positive class only if sorting the labels says so too.
        last = max(actual | {1 if positive is None else positive}, key=label_order)
        if last == positive or (positive is None and actual <= {-1, 1}):
            return _read_binary(y, actual, probabilities[:, 1], positive)
        if positive is not None:
            remedy = Remedy("list the label of each column in {}", _CLASSES)
            raise InputError(
                f"does not say which of its columns is for {positive!r}", argument, remedy=remedy
            )
    column_of: dict[Label, int] = {label: column for column, label in enumerate(classes or range(width))}
    if unknown := set(actual - column_of.keys()):
        raise InputError(
            f"holds {listed(unknown)}, but the columns of {argument} stand for {listed(column_of)}",
            "y",
            y.first_row_of(unknown),
            remedy=Remedy("list the label of each column in {}", _CLASSES),
        )
    if not needs_one_column:
        return y.mapped(column_of), probabilities, ClassesSeen(actual)
    if positive is None and reading.reads is Reads.SCORES:
        positive = list(column_of)[1]  # AUC is the same for either class.
    if (column := column_of.get(1 if positive is None else positive)) is None:
        remedy = Remedy("say which of them is the event with {}", Option("positive"))
        raise InputError(f"has columns for {listed(column_of)}", argument, remedy=remedy)
    return _is_positive(y, positive), probabilities[:, column], ClassesSeen(actual)
