"""What a metric takes the predictions to be."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

from jbop._errors import InputError
from jbop.auditing.inputs.labels import Label, plain_label
from jbop.auditing.inputs.options import check_number, is_pair

DEFAULT_THRESHOLDS = (0.5, 0.5)


class Reads(Enum):
    COSTS = auto()
    """Each row's cost, with no outcome."""
    NUMBERS = auto()
    """One number a row, like the outcome."""
    ANYTHING = auto()
    """Numbers or labels, for a user's function."""
    PROBABILITIES = auto()
    """Of the positive class, or of each class."""
    SCORES = auto()
    """Of the positive class, on any scale."""
    CHANCES = auto()
    """Probabilities of the positive class alone."""
    CLASSES = auto()
    """One of any number of classes: a label, or probabilities that choose it."""
    DECISIONS = auto()
    """Positive or not: a label, or a score at a threshold."""

    @property
    def has_classes(self) -> bool:
        return self not in (Reads.COSTS, Reads.NUMBERS, Reads.ANYTHING)

    @property
    def are_decided(self) -> bool:
        """Whether only the predicted class counts, so that labels will do and a threshold applies."""
        return self in (Reads.CLASSES, Reads.DECISIONS)

    @property
    def has_one_event(self) -> bool:
        return self in (Reads.SCORES, Reads.CHANCES, Reads.DECISIONS)


@dataclass(frozen=True)
class Reading:
    """How to read the predictions. There is one threshold for each model."""

    reads: Reads
    positive: Label = None
    classes: tuple[Label, ...] | None = None
    thresholds: tuple[float, float] = DEFAULT_THRESHOLDS

    @classmethod
    def checked(cls, reads: Reads, positive: Any, classes: Any, threshold: Any) -> "Reading":
        positive = plain_label(positive)
        if classes is not None and (
            isinstance(classes, str | set | frozenset) or not isinstance(classes, Iterable)
        ):
            raise InputError(f"must list the labels in the order of the columns, not {classes!r}", "classes")
        labels = None if classes is None else tuple(plain_label(label) for label in classes)
        if labels is not None and (len(set(labels)) != len(labels) or len(labels) < 2):
            raise InputError(f"must list at least two labels, each once, but is {labels!r}", "classes")
        if not reads.has_classes and (positive is not None or labels is not None):
            argument = "classes" if positive is None else "positive"
            raise InputError("applies only to the built-in losses and metrics of a classifier", argument)
        first, second = (
            check_number(each, "threshold", "or a pair of them, one for each model", lambda _: True)
            for each in (threshold if is_pair(threshold) else (threshold, threshold))
        )
        if not reads.are_decided and (first, second) != DEFAULT_THRESHOLDS:
            raise InputError("applies only to 0-1 loss and to the metrics that count decisions", "threshold")
        return cls(reads, positive, labels, (first, second))

    def are_scores(self, threshold: float) -> bool:
        """A threshold that no probability could sensibly have says that the predictions are on another scale."""
        return self.reads is Reads.SCORES or not 0 < threshold < 1

    def needs_one_column(self, threshold: float) -> bool:
        """Whether, of class probabilities, only those of the positive class are read."""
        return self.reads.has_one_event or threshold != 0.5
