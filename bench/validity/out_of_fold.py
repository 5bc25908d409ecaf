"""How often an out-of-fold bound misses the mean gain of the folds' models, for 5, 10 and 20 folds.

The generic model is the personalized one without its group column, which is the hardest case: where that column is
nearly useless, the two differ by little more than the noise of fitting. The runs are the groups of one audit.
"""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import lightgbm
import numpy as np
from scipy.special import expit, xlogy

from bench.validity.batch import ALPHA, estimates_of, summary_of
from bench.validity.table import Line, exceeds, generator, share

FOLDS = (5, 10, 20)
GROUP_SHARES = np.array([0.4, 0.3, 0.2, 0.1])
EFFECTS = np.array([0.5, -0.5, 1.0, -1.0])
GROUPS = len(EFFECTS)
FRESH_ROWS = 500


@dataclass(frozen=True)
class Nested:
    """`effect` is 0 for a useless attribute. A slight one about pays for the noise of estimating it."""

    model: str
    loss: str
    effect: float
    runs: int
    rows: int = 600


CASES = [
    *(Nested("linear", "squared", effect, 1000) for effect in (0.0, 0.1)),
    # With more rows the guard for tails adds little, and the widening alone must hold.
    *(Nested("linear", "squared", effect, 400, rows=4000) for effect in (0.0, 0.04)),
    Nested("linear", "log", 0.0, 300),
    Nested("linear", "brier", 0.25, 300),
    *(Nested("boosted", "squared", effect, 100) for effect in (0.0, 0.15)),
    Nested("boosted", "log", 0.25, 100),
]


def out_of_fold_lines(wanted: str, seed: int) -> Iterator[Line]:
    """`low_missed` and `high_missed` are those of the group whose own bound at α/2 misses most often."""
    for case, folds in itertools.product(CASES, FOLDS):
        name = f"{case.model} models, {case.loss} loss, effect {case.effect}, {folds} folds"
        if wanted not in name:
            continue
        head = {"case": name, "groups": GROUPS, "units": f"{case.rows // 10} to {case.rows * 4 // 10}"}
        for method, line in misses(generator(seed, f"{name} {case.rows}"), case, folds).items():
            yield head | {"method": method, "repetitions": case.runs} | line


def misses(rng: np.random.Generator, case: Nested, folds: int) -> dict[str, Line]:
    runs = [_cross_validated(rng, case, folds) for _ in range(case.runs)]
    rows = {name: np.concatenate([run[name] for run in runs]) for name in runs[0]}
    truth = rows.pop("truth")
    rows["groups"] += np.repeat(GROUPS * np.arange(case.runs), case.rows)
    summary = summary_of(rows | {"loss": case.loss})

    lines: dict[str, Line] = {}
    for method, out_of_fold in ("guarded", True), ("not widened", False):
        intervals = estimates_of(summary, "guarded", GROUPS, out_of_fold)[0].intervals
        below = (intervals.low(ALPHA / 2) > truth).reshape(-1, GROUPS)
        above = (intervals.high(ALPHA / 2) < truth).reshape(-1, GROUPS)
        below, above = (missed[:, missed.sum(0).argmax()] for missed in (below, above))
        low, high = intervals.low(ALPHA / 2 / GROUPS), intervals.high(ALPHA / 2 / GROUPS)
        covers = ((low <= truth) & (truth <= high)).reshape(-1, GROUPS).all(1)
        is_short = exceeds(below, ALPHA / 2) or exceeds(above, ALPHA / 2) or exceeds(~covers, ALPHA)
        lines[method] = {
            "low_missed": share(below),
            "high_missed": share(above),
            "groups_covered": share(covers),
            "bounded": share(np.isfinite(high - low)),
            "width": f"{np.median(high - low):.3g}",
            "falls_short": "yes" if is_short else "",
        }
    return lines


def _cross_validated(rng: np.random.Generator, case: Nested, folds: int) -> dict[str, np.ndarray]:
    """The audit's columns, and under `truth` each group's mean gain over the folds' models, on fresh rows."""
    groups = rng.choice(GROUPS, case.rows, p=GROUP_SHARES)
    x, mean = _people(rng, case, groups)
    y = mean + rng.normal(size=case.rows) if case.loss == "squared" else 1 * (rng.random(case.rows) < mean)
    fresh, expected = _people(rng, case, np.repeat(np.arange(GROUPS), FRESH_ROWS))
    fold = rng.permutation(case.rows) % folds

    found = {"y": y, "groups": groups, "truth": np.zeros(GROUPS)}
    for name, sign, columns in ("generic", 1, slice(GROUPS - 1, None)), ("personalized", -1, slice(None)):
        found[name] = np.empty(case.rows)
        for held_out in range(folds):
            is_held = fold == held_out
            predict = _fitted(case, x[~is_held, columns], y[~is_held])
            found[name][is_held] = predict(x[is_held, columns])
            risk = _expected_cost(case, expected, predict(fresh[:, columns]))
            found["truth"] += sign * risk.reshape(GROUPS, -1).mean(1) / folds
    return found


def _people(rng: np.random.Generator, case: Nested, groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Their indicators of all groups but the first, a constant and three features; and their expected outcomes."""
    features = rng.normal(size=(len(groups), 3))
    signal = features @ [1.0, 0.5, 0.0] + case.effect * EFFECTS[groups]
    x = np.column_stack([groups[:, None] == np.arange(1, GROUPS), np.ones(len(groups)), features])
    return x, signal if case.loss == "squared" else expit(signal - 0.5)


def _fitted(case: Nested, x: np.ndarray, y: np.ndarray) -> Callable:
    is_regression = case.loss == "squared"
    if case.model == "boosted":
        settings = {"num_leaves": 4, "learning_rate": 0.25, "max_bin": 31, "num_threads": 1, "verbose": -1}
        objective = {"objective": "regression" if is_regression else "binary"}
        booster = lightgbm.train(settings | objective, lightgbm.Dataset(x, y), 20, keep_training_booster=True)
        return lambda rows: booster.predict(rows, num_threads=1)
    if is_regression:
        slopes = np.linalg.solve(x.T @ x, x.T @ y)
        return lambda rows: rows @ slopes
    slopes = np.zeros(x.shape[1])
    for _ in range(5):  # Newton's steps
        chance = expit(x @ slopes)
        slopes += np.linalg.solve(x.T * (chance * (1 - chance)) @ x, x.T @ (y - chance))
    return lambda rows: expit(rows @ slopes)


def _expected_cost(case: Nested, expected: np.ndarray, predictions: np.ndarray) -> np.ndarray:
    """But for a term that is the same for every model."""
    if case.loss == "log":
        return -xlogy(expected, predictions) - xlogy(1 - expected, 1 - predictions)
    return (expected - predictions) ** 2
