"""Which of a fitted estimator's outputs a measure needs, and in what form."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from jbop._errors import InputError, Option, Remedy
from jbop.auditing.inputs.labels import Label, encode_labels, plain_label
from jbop.auditing.jobs.estimator._contract import PROBABILITIES, SCORES, VALUES
from jbop.auditing.measured import Measured
from jbop.auditing.views.metric_words import words_of
from jbop.metrics import Reads


@dataclass(frozen=True)
class Outputs:
    """How a fitted estimator's predictions are taken.

    Attributes:
        method: The name of its method.
        labels: Every class, in order, if the outcome is read as classes.
        event: The one of them whose column of probabilities or scores is wanted, or None for all columns.
    """

    method: str
    labels: tuple[Label, ...] = ()
    event: Label = None

    @classmethod
    def needed_by(
        cls, measured: Measured, methods: Collection[str], labels: tuple[Label, ...], has_threshold: bool
    ) -> "Outputs":
        """Two classes give one column if it is clear which is the event. Otherwise each class has its own."""
        reads = measured.reads
        if reads is Reads.NUMBERS or (reads is Reads.ANYTHING and not labels):
            labels = ()
            usable = [VALUES]
        elif reads is Reads.SCORES:
            usable = [PROBABILITIES, SCORES]
        elif reads is Reads.ANYTHING:
            usable = [PROBABILITIES, VALUES]
        elif reads.are_decided and not has_threshold and measured.threshold is None:
            usable = [VALUES, PROBABILITIES]
        else:
            usable = [PROBABILITIES]
        method = next((name for name in usable if name in methods), None)
        if method is None:
            remedy = Remedy("choose another {} or {}", Option("loss"), Option("metric"))
            if reads.are_decided:
                remedy = Remedy("leave out {} to audit its own decisions", Option("threshold"))
            fault = f"has no {usable[0]}, which {words_of(measured).title} needs"
            raise InputError(fault, "estimator", remedy=remedy)
        if method == VALUES or len(labels) != 2:
            return cls(method, labels)
        event = measured.reading.positive
        if event is None and (method == SCORES or set(labels) in ({0, 1}, {-1, 1})):
            event = labels[-1]
        return cls(method, labels, event)

    def reading(self, measured: Measured) -> dict[str, Any]:
        """The options `positive` and `classes`, with which these outputs are read for what they are."""
        positive = measured.reading.positive
        # Beside the labels ±1, a tree's probabilities of 0 and 1 could pass for labels.
        could_pass_for_labels = measured.reads.are_decided and self.labels == (-1, 1)
        if self.method == SCORES or (could_pass_for_labels and self.event is not None):
            positive = self.event
        has_columns = measured.reads.has_classes and self.method != VALUES and self.event is None
        return {"positive": positive, "classes": list(self.labels) if has_columns else None}

    def of(self, model: Any, x: Any) -> np.ndarray:
        values = np.asarray(getattr(model, self.method)(x))
        if values.shape[1:] == (1,):
            values = values[:, 0]
        if self.method == VALUES:
            return values
        if values.ndim == 1:
            values = np.column_stack([-values if self.method == SCORES else 1 - values, values])
        own = [plain_label(label) for label in getattr(model, "classes_", self.labels)]
        if values.shape[1:] != (len(own),) or not set(own) <= set(self.labels):
            raise InputError(
                f"its {self.method} has shape {values.shape} for the classes {own}, but y has {list(self.labels)}",
                "estimator",
            )
        # A fold's training rows may lack a class.
        every = np.zeros((len(values), len(self.labels)), values.dtype)
        every[:, [self.labels.index(label) for label in own]] = values
        return every if self.event is None else every[:, self.labels.index(self.event)]

    def are_labels(self, values: np.ndarray) -> bool:
        if self.method != VALUES or not self.labels or values.ndim != 1:
            return False
        return set(encode_labels(values, "estimator").used()) <= {*self.labels, None}

    def averaged(self, by_fold: Sequence[np.ndarray]) -> np.ndarray:
        """The mean, or of labels the commonest. A tie goes to the earliest fold, so that it favours no class."""
        values = np.stack(by_fold)
        if not self.are_labels(values.ravel()):
            return values.mean(0)
        votes = np.stack([(values == each).sum(0) for each in values])
        return values[votes.argmax(0), np.arange(values.shape[1])]
