"""How often `jbop.gate` passes a harmful candidate, with 3 candidates, 3 metrics and 8 groups that overlap.

Two yes-or-no attributes make four cells of equal share, and `depth=2` adds each attribute's own two groups. A model is
its chance of being right in each cell and class, and the probability that it gives to its decision.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.optimize import brentq

import jbop
from bench.validity.batch import ALPHA
from bench.validity.table import Line, exceeds, generator, share

METRICS = ("specificity", "recall", "brier")
ATTRIBUTES = dict(zip(("first", "second"), np.indices((2, 2)).reshape(2, -1), strict=True))
EVENT_RATE, ROWS, HAIR = 0.3, 2000, 1e-4


@dataclass(frozen=True)
class Model:
    """`right` is `[cells, classes]`, and `confidence` is `[cells]`."""

    right: np.ndarray
    confidence: np.ndarray

    @classmethod
    def of(cls, right: float, confidence: float) -> "Model":
        return cls(np.full((4, 2), right), np.full(4, confidence))

    def figures(self) -> dict[str, np.ndarray]:
        """Each metric in each cell, with the sign that makes higher better."""
        accuracy = self.right @ [1 - EVENT_RATE, EVENT_RATE]
        brier = accuracy * (1 - self.confidence) ** 2 + (1 - accuracy) * self.confidence**2
        return dict(zip(METRICS, (*self.right.T, -brier), strict=True))

    def gains(self, metric: str) -> np.ndarray:
        return self.figures()[metric] - GENERIC.figures()[metric]

    def predict(self, rng: np.random.Generator, cells: np.ndarray, y: np.ndarray) -> np.ndarray:
        flags = (rng.random(len(y)) < self.right[cells, y]) == y
        return np.where(flags, self.confidence[cells], 1 - self.confidence[cells])


GENERIC = Model.of(0.7, 0.7)


def harming(metric: str, cell: int, harm: float) -> Model:
    """It is far better than the generic model but for one metric in one cell, so one bound alone must stop it."""
    model = Model.of(0.97, 0.8)

    def excess(knob: float) -> float:
        if metric == "brier":
            model.confidence[cell] = knob
        else:
            model.right[cell, METRICS.index(metric)] = knob
        return model.gains(metric)[cell] + harm

    excess(brentq(excess, 0.501, 0.95))
    return model


def outcomes(rng: np.random.Generator, candidates: list[Model], margin: float) -> tuple[bool, bool, bool]:
    """Whether one gate passes any candidate, calls any harmful, and shows only intervals that cover."""
    cells, y = rng.integers(4, size=ROWS), 1 * (rng.random(ROWS) < EVENT_RATE)
    generic, *others = (model.predict(rng, cells, y) for model in (GENERIC, *candidates))
    groups = {name: column[cells] for name, column in ATTRIBUTES.items()}
    named = {str(number): predictions for number, predictions in enumerate(others)}
    gate = jbop.gate(y, generic, named, groups, metrics=METRICS, depth=2, margin=margin, alpha=ALPHA)
    covers = True
    for (name, metric), audit in gate.audits.items():
        gains = candidates[int(name)].gains(metric)
        for group in audit.groups:
            members = np.all([ATTRIBUTES[column] == label for column, label in group.key.items()], axis=0)
            covers &= bool(group.low <= gains[members].mean() <= group.high)
    verdicts = set(gate.verdicts.values())
    return bool(verdicts & {"all_benefit", "none_harmed"}), "some_harmed" in verdicts, covers


def gate_lines(wanted: str, seed: int) -> Iterator[Line]:
    """`all_benefit` is the share of gates that pass any candidate, by that verdict or by `none_harmed`."""

    def each_harming(harm: float) -> list[Model]:
        return [harming(metric, cell, harm) for cell, metric in enumerate(METRICS)]

    cases = {
        "each candidate harms one group by a hair": (each_harming(HAIR), 0.0, 500),
        "each candidate harms one group by a hair over the margin": (each_harming(0.02 + HAIR), 0.02, 200),
        "every candidate is as good as the generic model": ([GENERIC] * 3, 0.0, 100),
        "every candidate gains in every group": (each_harming(-0.12), 0.0, 30),
    }
    for case, (candidates, margin, runs) in cases.items():
        if wanted not in case:
            continue
        rng = generator(seed, case)
        gamma = min(model.gains(metric).min() for model in candidates for metric in METRICS)
        passed, harmed, covered = np.transpose([outcomes(rng, candidates, margin) for _ in range(runs)])
        is_wrong = ~covered | (passed & (gamma <= 0))
        yield {
            "case": case,
            "groups": 8,
            "units": f"{ROWS // 4} to {ROWS // 2}",
            "gamma": f"{gamma:.3g}",
            "method": "guarded",
            "repetitions": runs,
            "all_benefit": share(passed),
            "some_harmed": share(harmed),
            "groups_covered": share(covered),
            "coverage": share(~is_wrong),
            "falls_short": "yes" * exceeds(is_wrong, ALPHA),
        }
