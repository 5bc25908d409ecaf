"""The folds' fitted models, and their predictions for the rows that each did not see."""

import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from jbop.auditing.inputs.labels import Label, encode_labels
from jbop.auditing.inputs.scored_rows import MODELS
from jbop.auditing.jobs.estimator._models import Pair, Training
from jbop.auditing.jobs.estimator._outputs import Outputs
from jbop.auditing.measured import Measured

_BAR = 20


@dataclass(frozen=True, eq=False)
class Validation:
    """An estimator that has been cross-validated. Each kind of output is computed when it is first needed.

    Attributes:
        pairs: One for each fold.
        fold: For each row that was given, the fold in which it was held out, or −1 if it was dropped.
        labels: Every class, in order, if the outcome was read as classes.
    """

    training: Training
    pairs: list[Pair]
    fold: np.ndarray
    labels: tuple[Label, ...]
    _found: dict[Outputs, dict[str, np.ndarray]] = field(default_factory=dict)

    def outputs_for(self, measured: Measured, has_threshold: bool) -> Outputs:
        return Outputs.needed_by(measured, shared_methods(self.pairs), self.labels, has_threshold)

    def out_of_fold(self, outputs: Outputs) -> dict[str, np.ndarray]:
        """Each model's predictions, with a missing value for each dropped row."""
        if outputs not in self._found:
            kept = self.fold[self.fold >= 0]
            parts = [
                pair.outputs(self.training.x[np.flatnonzero(kept == held_out)].to_native(), outputs)
                for held_out, pair in enumerate(self.pairs)
            ]
            by_model = zip(MODELS, zip(*parts, strict=True), strict=True)
            self._found[outputs] = {name: self._in_place(np.concatenate(each)) for name, each in by_model}
        return self._found[outputs]

    def columns(self, outputs: Outputs, measured: Measured) -> dict[str, Any]:
        """The same with labels marked as such, so that 0 and 1 are never taken for probabilities."""
        found = self.out_of_fold(outputs)
        if measured.reads.are_decided and all(map(outputs.are_labels, found.values())):
            return {name: encode_labels(values, name) for name, values in found.items()}
        return found

    def averaged(self, x: Any, outputs: Outputs) -> tuple[np.ndarray, np.ndarray]:
        """The generic and the personalized models' predictions for new rows, each over all folds."""
        generic, personalized = zip(*(pair.outputs(x, outputs) for pair in self.pairs), strict=True)
        return outputs.averaged(generic), outputs.averaged(personalized)

    def _in_place(self, by_fold: np.ndarray) -> np.ndarray:
        rows = np.argsort(self.fold, kind="stable")[len(self.fold) - len(by_fold) :]
        shape = (len(self.fold), *by_fold.shape[1:])
        if len(rows) == len(self.fold):
            every = np.empty(shape, by_fold.dtype)
        else:
            every = np.full(shape, np.nan, by_fold.dtype if by_fold.dtype.kind == "f" else object)
        every[rows] = by_fold
        return every


def shared_methods(pairs: list[Pair]) -> frozenset[str]:
    """Only a fitted meta-estimator knows its methods, and a search may pick another model in each fold."""
    return frozenset.intersection(*(pair.methods for pair in pairs))


def fit_folds(
    training: Training, fold: np.ndarray, check: Callable[[list[Pair]], Any], progress: bool
) -> list[Pair]:
    """`check` sees the pairs so far after each fold, so that it can refuse early."""
    folds = int(fold.max()) + 1
    pairs: list[Pair] = []

    def draw(end: str = "") -> None:
        if progress:
            bar = "#" * (_BAR * len(pairs) // folds)
            text = f"\rFitting [{bar:<{_BAR}}] {len(pairs)}/{folds} folds"
            print(text, end=end, file=sys.stderr, flush=True)

    try:
        for held_out in range(folds):
            draw()
            try:
                pairs.append(training.fit(np.flatnonzero(fold != held_out), held_out))
            except Exception as error:
                error.add_note(f"jbop.audit_estimator was fitting fold {held_out + 1} of {folds}.")
                raise
            check(pairs)
    finally:
        draw("\n")
    return pairs
