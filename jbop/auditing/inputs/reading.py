"""How the labels and predictions of a classifier are read."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from jbop._errors import InputError
from jbop.auditing.inputs.labels import Label, label_order, plain_label
from jbop.metrics import Reads
from jbop.metrics.protocol import greatest_score


@dataclass(frozen=True)
class Reading:
    """How to read the predictions. There is one threshold for each model."""

    reads: Reads
    positive: Label = None
    classes: tuple[Label, ...] | None = None
    thresholds: tuple[float, float] = (0.5, 0.5)
    takes_markers: bool = False
    given_range: tuple[float, float] | None = None
    """The declared range, where costs or scores are given in place of predictions."""

    @classmethod
    def checked(cls, reads: Reads, positive: Any, classes: Any) -> "Reading":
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
        return cls(reads, positive, labels)

    def are_scores(self, threshold: float) -> bool:
        """A threshold that no probability could sensibly have says that the predictions are on another scale."""
        return self.reads is Reads.SCORES or not 0 < threshold < 1

    def greatest_score(self, threshold: float) -> float:
        """Of one column that is cut at a threshold between 0 and 1."""
        return greatest_score(threshold) if self.takes_markers and threshold != 0.5 else 1.0

    def event_column(self, width: int) -> int:
        """Where the positive class is among class probabilities. Of two classes, a tie goes to it."""
        classes = (self.classes or ())[:width]
        if len(classes) < 2:
            return width - 1
        event = 1 if self.positive is None else self.positive
        return classes.index(event if event in classes else max(classes, key=label_order))

    def needs_one_column(self, threshold: float) -> bool:
        """Whether, of class probabilities, only those of the positive class are read."""
        return self.reads.has_one_event or threshold != 0.5
