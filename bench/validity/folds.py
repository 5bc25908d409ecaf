"""How often `audit_estimator` is wrong about its folds' models: `python -m bench.validity.folds`."""

import argparse
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import lightgbm
import numpy as np
import pandas as pd
from scipy.special import expit

import jbop
from bench.validity.out_of_fold import EFFECTS, GROUP_SHARES, Nested

FRESH_ROWS = 1000

CASES = [
    *(Nested("linear", "squared", effect, 300) for effect in (0.0, 0.1, 0.5)),
    *(Nested("linear", "brier", effect, 180) for effect in (0.0, 0.25)),
    *(Nested("boosted", "squared", effect, 90) for effect in (0.0, 0.15)),
    Nested("boosted", "brier", 0.25, 90),
    # With more rows the guard for tails adds little, and the widening alone must hold.
    Nested("linear", "squared", 0.04, 200, rows=5000),
    Nested("linear", "squared", 0.5, 40, rows=5000),
]


@dataclass
class Recorded:
    """Least squares, logistic regression or boosted trees. Each fit leaves its predictions for fresh rows in `fits`."""

    case: Nested
    fresh: pd.DataFrame
    fits: list[np.ndarray] = field(default_factory=list)
    fitted: Any = None

    def __sklearn_clone__(self) -> "Recorded":
        return type(self)(self.case, self.fresh, self.fits)

    def fit(self, x: pd.DataFrame, y: np.ndarray) -> None:
        values, is_regression = x.to_numpy(), self.case.loss == "squared"
        if self.case.model == "boosted":
            settings = {"num_leaves": 4, "learning_rate": 0.2, "num_threads": 1, "verbose": -1}
            objective = {"objective": "regression" if is_regression else "binary"}
            self.fitted = lightgbm.train(settings | objective, lightgbm.Dataset(values, y), 25).predict
        else:
            design, link = _design(values), (lambda z: z) if is_regression else expit
            slopes = np.zeros(design.shape[1])
            for _ in range(1 if is_regression else 6):  # Newton's steps
                mean = link(design @ slopes)
                curvature = design.T * (1 if is_regression else mean * (1 - mean)) @ design
                slopes += np.linalg.lstsq(curvature, design.T @ (y - mean))[0]
            self.fitted = lambda values: link(_design(values) @ slopes)
        fresh = self.fresh.to_numpy(copy=True)
        if np.ptp(values[:, 0]) == 0:  # the generic model
            fresh[:, 0] = values[0, 0]
        self.fits.append(self.fitted(fresh))

    def predict(self, x: pd.DataFrame) -> np.ndarray:
        return self.fitted(x.to_numpy())


class RecordedClassifier(Recorded):
    def predict_proba(self, x: pd.DataFrame) -> np.ndarray:
        chance = self.predict(x)
        return np.column_stack([1 - chance, chance])


def _design(values: np.ndarray) -> np.ndarray:
    return np.column_stack([values[:, :1] == np.arange(len(EFFECTS)), values[:, 1:]])


def _people(case: Nested, rng: np.random.Generator, groups: np.ndarray) -> tuple[pd.DataFrame, np.ndarray]:
    """Their columns, and their expected outcomes."""
    x = rng.normal(size=(len(groups), 3))
    signal = x @ [1.0, 0.5, 0.0] + case.effect * EFFECTS[groups]
    frame = pd.DataFrame(np.column_stack([groups, x]), columns=["group", "a", "b", "c"])
    return frame, signal if case.loss == "squared" else expit(signal - 0.5)


def rates(case: Nested, runs: int, seed: int = 0) -> dict[str, float]:
    """The true BoP of a group is the folds' models' mean gain on fresh rows, against their expected outcomes."""
    rng, counts, groups = np.random.default_rng(seed), Counter[str](), len(EFFECTS)
    for run in range(runs):
        fresh, expected = _people(case, rng, np.repeat(np.arange(groups), FRESH_ROWS))
        x, truth = _people(case, rng, rng.choice(groups, case.rows, p=GROUP_SHARES))
        is_regression = case.loss == "squared"
        y = (
            truth + rng.normal(size=case.rows)
            if is_regression
            else (rng.random(case.rows) < truth).astype(int)
        )
        model = (Recorded if is_regression else RecordedClassifier)(case, fresh)
        audit = jbop.audit_estimator(
            model, x, y, attributes="group", loss=case.loss, seed=run, progress=False
        )
        plain = jbop.audit(**audit.predictions | {"out_of_fold": False}, loss=case.loss)

        errors = (np.array(model.fits) - expected).reshape(-1, 2, groups, FRESH_ROWS)
        generic, personalized = errors[:, 0], errors[:, 1]
        bop = (generic**2 - personalized**2).mean((0, 2))
        share = np.array([group.share for group in audit.blend().groups])[:, None]
        blend_bop = (generic**2 - (generic + share * (personalized - generic)) ** 2).mean((0, 2))

        is_false = {"benefits": bop <= 0, "harmed": bop >= 0, "undecided": np.zeros(groups, bool)}
        counts["false verdict"] += audit.verdict == ("all_benefit" if bop.min() <= 0 else "some_harmed")
        counts["false finding"] += any(is_false[g.verdict][i] for i, g in enumerate(audit.groups))
        for name, result in (("interval missed", audit), ("if not widened", plain)):
            counts[name] += not all(
                g.low <= true <= g.high for g, true in zip(result.groups, bop, strict=True)
            )
        counts["blend harmed"] += blend_bop.min() < 0
        counts["gain found"] += any(group.verdict == "benefits" for group in audit.groups)
    return {name: count / runs for name, count in counts.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1.0, help="times each case's number of runs")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    for case in CASES:
        runs = max(1, round(options.scale * case.runs))
        found = ", ".join(f"{name} {rate:.1%}" for name, rate in rates(case, runs, options.seed).items())
        name = f"{case.model}, {case.loss}, effect {case.effect}, {case.rows:,} rows, {runs} runs"
        print(f"{name}: {found}", flush=True)


if __name__ == "__main__":
    main()
