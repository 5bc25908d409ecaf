"""The labels met in the outcome and the predictions, and whether they can belong together."""

from collections.abc import Iterable
from dataclasses import dataclass

from jbop._errors import InputError, Option, Remedy
from jbop.auditing.inputs.identity import resemblance
from jbop.auditing.inputs.labels import Label, label_order
from jbop.auditing.inputs.reading import Reading

_POSITIVE, _CLASSES = Option("positive"), Option("classes")


@dataclass(frozen=True)
class ClassesSeen:
    """The labels met so far. A single chunk may lack a class, so some checks wait for the whole table."""

    actual: frozenset[Label] = frozenset()
    predicted: frozenset[tuple[str, Label]] = frozenset()
    """Each model's name with each label that it predicts."""
    is_binary: bool = False
    """Whether some predictions were read as one class's probability or score."""
    certain: frozenset[tuple[str, Label]] = frozenset()
    """Where labels would do too: a model's name with each 0 or 1 read as a probability, or None for other scores."""
    beyond: frozenset[str] = frozenset()
    """The models with a score outside 0 to 1."""

    def __or__(self, other: "ClassesSeen") -> "ClassesSeen":
        return ClassesSeen(
            *(ours | theirs for ours, theirs in zip(vars(self).values(), vars(other).values(), strict=True))
        )

    def check_binary(self, positive: Label) -> None:
        if not self.is_binary:
            return
        found = listed(self.actual)
        if len(self.actual) > 2:
            raise InputError(
                f"has {len(self.actual):,} classes ({found}), but these predictions can describe only two",
                "y",
                remedy=Remedy(
                    "with accuracy or a loss, give [rows, classes] probabilities, or labels that are listed in {}; "
                    "for a regression use the squared or absolute loss",
                    _CLASSES,
                ),
            )
        if positive is None and not (self.actual <= {0, 1} or self.actual <= {-1, 1}):
            remedy = Remedy("say which one the predictions are for with {}", _POSITIVE)
            raise InputError(f"has the labels {found}", "y", remedy=remedy)
        if positive is None or positive in self.actual:
            return
        if len(self.actual) == 2 or resemblance(positive) in map(resemblance, self.actual):
            raise InputError(f"is {positive!r}, but the labels are {found}", "positive")

    def check(self, reading: Reading, models: tuple[str, str]) -> None:
        """Refuse what cannot be right of a whole table."""
        self.check_binary(reading.positive)
        for model, threshold in zip(models, reading.thresholds, strict=True):
            labels, certain = self.labels_of(model), {value for name, value in self.certain if name == model}
            if not 0 <= threshold <= 1 and model not in self.beyond:
                raise InputError(f"is {threshold:g}, but {model} holds no score outside 0 to 1", "threshold")
            if None in certain and not labels <= ({0, 1} if self.actual <= {0, 1} else {1}):
                remedy = Remedy(
                    "give one form throughout, and name the class of probabilities with {}", _POSITIVE
                )
                raise InputError(
                    f"holds the labels {listed(labels)} in some rows and probabilities in others",
                    model,
                    remedy=remedy,
                )
            if certain and None not in certain:
                self._check_certain(model, certain, reading)
            if self._is_coded_otherwise(labels, reading):
                raise self._another_coding(model, labels)

    def labels_of(self, model: str) -> set[Label]:
        return {label for name, label in self.predicted if name == model}

    def unknown(self, reading: Reading) -> set[Label]:
        """Predicted labels that never occur in the outcome."""
        return {label for _, label in self.predicted} - self.actual - set(reading.classes or ())

    def _check_certain(self, model: str, values: set[Label], reading: Reading) -> None:
        if reading.positive is None:
            raise self._another_coding(model, values | self.labels_of(model))
        if values <= self.actual and any((value == 1) != (value == reading.positive) for value in values):
            raise InputError(
                f"holds only {listed(values)}, which could be labels or probabilities of {reading.positive!r}",
                model,
                remedy=Remedy(
                    "for labels, leave out {} or give them as text; for probabilities, give one column for each class",
                    _POSITIVE,
                ),
            )

    def _is_coded_otherwise(self, predicted: set[Label], reading: Reading) -> bool:
        """Whether a model's unknown labels suggest another coding than y's, rather than a class that y lacks."""
        unknown = predicted & self.unknown(reading)
        if set(map(resemblance, unknown)) & set(map(resemblance, self.actual)):
            return True
        if not unknown or len(self.actual | {label for _, label in self.predicted}) <= 2:
            return False
        if len(self.actual) <= 2 or len(unknown) > len(predicted) / 2:
            return True
        # Such as an argmax, which counts from 0, beside labels that count from 1.
        return any(
            all(isinstance(label, int | float) and label + shift in self.actual for label in predicted)
            for shift in (-1, 1)
        )

    def _another_coding(self, model: str, labels: set[Label]) -> InputError:
        remedy = Remedy(
            "they must be labels like y's (list them all in {} if y lacks some), or probabilities from 0 to 1 "
            "(name their class with {})",
            _CLASSES,
            _POSITIVE,
        )
        fault = f"the predictions hold {listed(labels)}, but y holds {listed(self.actual)}, which is another coding"
        return InputError(fault, model, remedy=remedy)


def listed(labels: Iterable[Label]) -> str:
    ordered = [repr(label) for label in sorted(labels, key=label_order)]
    return ", ".join(ordered if len(ordered) <= 6 else [*ordered[:4], "…", ordered[-1]])
