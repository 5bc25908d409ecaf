"""Whether an audit of chosen labels holds its level."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

import jbop
from bench.validity.batch import ALPHA
from bench.validity.table import Line, generator, of_gamma
from jbop.auditing.inference.chosen import estimate_chosen
from jbop.auditing.options import Options

MEASURES: dict[str, dict[str, Any]] = {
    "0-1 loss": {"loss": "zero_one"},
    "net benefit": {"metric": "net_benefit", "threshold": 0.2},
    "Brier score": {"loss": "brier"},
    "log loss": {"loss": "log"},
}
# Rows in the pool, labels, and runs.
SIZES = ((1_000, 30, 2_000), (10_000, 100, 600), (100_000, 300, 150))
_ROWS_AT_ONCE = 3_000_000

Population = tuple[np.ndarray, np.ndarray, np.ndarray]


def adult() -> Population:
    rows = jbop.datasets.load_adult_predictions()
    return rows["y"], rows["generic"], rows["personalized"]


def rare_harm() -> Population:
    """The personalized model is a little better, but in 1% of rows it is sure of the wrong label."""
    rng = np.random.default_rng(0)
    signal = rng.normal(size=100_000)
    y = (rng.logistic(size=len(signal)) < 2 * signal - 1).astype(int)
    generic = 1 / (1 + np.exp(1 - 1.6 * signal - 0.5 * rng.normal(size=len(y))))
    personalized = 1 / (1 + np.exp(1 - 2 * signal))
    return y, generic, np.where(rng.random(len(y)) < 0.01, np.where(y == 1, 0.001, 0.999), personalized)


def chosen_lines(wanted: str, seed: int) -> Iterator[Line]:
    populations = {"Adult": adult(), "a rare harm": rare_harm()}
    for (name, population), (title, measure) in itertools.product(populations.items(), MEASURES.items()):
        truth = jbop.audit(*population, np.zeros(len(population[0]), int), **measure).overall.bop
        for pool, labels, runs in SIZES:
            case = f"{title}, {name}, {labels} labels"
            if wanted not in case:
                continue
            rng = generator(seed, case)
            batches = np.array_split(np.arange(runs), -(-runs * pool // _ROWS_AT_ONCE))
            bounds = [_bounds(rng, population, measure, pool, labels, len(batch)) for batch in batches]
            head = {"case": case, "groups": 1, "units": pool, "gamma": f"{truth:.3g}", "method": "guarded"}
            yield head | of_gamma(*np.concatenate(bounds, 1), truth)


def _bounds(
    rng: np.random.Generator,
    population: Population,
    measure: dict[str, Any],
    pool: int,
    labels: int,
    runs: int,
) -> np.ndarray:
    """`[2, runs]`. The runs are the groups of one choice."""
    drawn = rng.integers(len(population[0]), size=runs * pool)
    y, generic, personalized = (column[drawn] for column in population)
    groups = np.repeat(np.arange(runs), pool)
    seed = int(rng.integers(2**32))
    choice = jbop.choose_labels(generic, personalized, groups, labels=labels * runs, seed=seed, **measure)
    intervals = estimate_chosen(choice._summarize(y[choice.rows], Options()).sums, margin=0.0).intervals
    return np.array([intervals.low(ALPHA / 2), intervals.high(ALPHA / 2)])
