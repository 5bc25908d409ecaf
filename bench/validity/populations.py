"""The populations of the study. Unless one takes a gain, or says otherwise, its BoP is exactly 0.

Where the benefit is skewed, the rare side is the harm.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit, ndtri

from bench.validity.sampling import Population
from jbop import datasets

ROWS = 100_000
Noise = Callable[[np.random.Generator, int], np.ndarray]

NOISES: dict[str, Noise] = {
    "normal": lambda rng, size: rng.normal(size=size),
    "Student t(3)": lambda rng, size: rng.standard_t(3, size),
    "exponential": lambda rng, size: rng.exponential(size=size),
    "lognormal": lambda rng, size: rng.lognormal(size=size),
}


def _rng() -> np.random.Generator:
    return np.random.default_rng(0)


def _tuned(make: Callable[[float], Population], low: float, high: float, bop: float = 0.0) -> Population:
    return make(brentq(lambda knob: make(knob).bop - bop, low, high, xtol=1e-13))


def _from_benefits(benefits: np.ndarray) -> Population:
    """Labels and predicted labels whose 0-1 benefits are these."""
    y = (np.arange(len(benefits)) % 2).astype(np.int8)
    return Population("zero_one", y, y ^ (benefits > 0), y ^ (benefits < 0))


def as_given(population: Population) -> Population:
    """The same rows as costs, from which the audit cannot tell what another label would have cost."""
    generic, personalized = population.costs()
    return replace(population, loss=None, y=None, generic=generic, personalized=personalized)


def zero_one(disagreement: float, gain: float = 0.0) -> Population:
    wins, defeats = (round(ROWS * (disagreement + sign * gain) / 2) for sign in (1, -1))
    return _from_benefits(np.repeat([1, -1, 0], [wins, defeats, ROWS - wins - defeats]))


def risks(loss: str, event_rate: float, gain: float = 0.0, spread: float = 0.0) -> Population:
    """The generic model's log-odds are 0.7 too high, and the personalized model's too low.

    So the personalized model gains a little on most rows, and loses much on an event. `spread` is the
    standard deviation of a further error of each model in each row.
    """
    rng = _rng()
    score, *errors = rng.normal(size=(3, ROWS))
    odds = score + brentq(lambda shift: expit(score + shift).mean() - event_rate, -20, 20)
    y = (rng.random(ROWS) < expit(odds)).astype(np.int8)
    generic = expit(odds + 0.7 + spread * errors[0])
    return _tuned(lambda by: Population(loss, y, generic, expit(odds - by + spread * errors[1])), 0, 9, gain)


def regression(loss: str, noise: str, gain: float = 0.0) -> Population:
    """The generic model predicts half a standard deviation too high, and the personalized model too low."""
    y = NOISES[noise](_rng(), ROWS)
    y = (y - y.mean()) / y.std()
    center = 0.0 if loss == "squared" else np.median(y)
    generic = np.full(ROWS, center + 0.5)
    return _tuned(lambda by: Population(loss, y, generic, np.full(ROWS, center - by)), 0, 9, gain)


def hidden_harm(share: float = 0.01, scale: float = 1.0) -> Population:
    """Given costs from 0 to `scale`. In its units, 1% of rows lose 0.99 and the rest gain about 0.01.

    With another `share` of harmed rows, the rest gain the same, and the BoP is no longer 0.
    """
    ordinary = _rng().uniform(0.02, 0.06, ROWS)
    is_harmed = np.arange(ROWS) < round(ROWS * share)
    cost = ordinary[~is_harmed].mean() - 0.01
    return Population(
        None, None, scale * np.where(is_harmed, 0.01, ordinary), scale * np.where(is_harmed, 1, cost)
    )


def broken_scores(name: str, share: float) -> Population:
    """For a loss or for calibration, with about 5% events.

    The personalized model gives this share of rows a score of 0.99, whatever their risk. On the others it is a little
    better than the generic model, whose scores are too high.
    """
    rng = _rng()
    odds = rng.normal(-3.3, size=ROWS)
    y = (rng.random(ROWS) < expit(odds)).astype(np.int8)
    loss, metric = (None, name) if name == "calibration" else (name, None)
    if metric:
        odds += 2  # Both models are plainly too high, so that a sample is sure of the sign of each bias.
    personalized = np.where(np.arange(ROWS) < round(ROWS * share), 0.99, expit(odds))
    return _tuned(lambda by: Population(loss, y, expit(odds + by), personalized, metric=metric), 0, 5)


def weighted(population: Population, spread: float, tilt: float = 0.0) -> Population:
    """Lognormal weights, `exp(tilt)` times as heavy where the benefit is negative. Others restore BoP 0."""
    benefits = np.subtract(*population.costs())
    weights = np.random.default_rng(1).lognormal(tilt * (benefits < 0), spread)
    gained, lost = (abs(weights * benefits)[rows].sum() for rows in (benefits > 0, benefits < 0))
    return replace(population, weights=weights * np.where(benefits > 0, lost / gained, 1))


def with_any_weights(population: Population, spread: float) -> Population:
    """Lognormal weights. The BoP is whatever it comes to."""
    return replace(population, weights=np.random.default_rng(1).lognormal(0, spread, len(population.generic)))


def undersampled(share: float, weight: float) -> Population:
    """0-1 loss. A stratum with this share of the rows has this weight, and half of its rows are harmed."""
    heavy = round(ROWS * share)
    wins = round(heavy / 2 * weight)
    benefits = np.repeat([-1, 0, 1, 0], [heavy // 2, heavy // 2, wins, ROWS - heavy - wins])
    return replace(_from_benefits(benefits), weights=np.where(np.arange(ROWS) < heavy, weight, 1.0))


def _cluster_sizes(rng: np.random.Generator, mean: int, spread: float) -> np.ndarray:
    return np.maximum(1, np.round(mean * rng.lognormal(-(spread**2) / 2, spread, 20_000))).astype(int)


def _school_sizes(rng: np.random.Generator) -> np.ndarray:
    """Two schools in five send 1 to 3 pupils, and the others 20 to 135."""
    return np.where(rng.random(10_000) < 0.4, rng.integers(1, 4, 10_000), rng.integers(20, 136, 10_000))


def clustered_costs(noise: str, size: int, size_spread: float = 0.0) -> Population:
    """Given costs, with an intra-cluster correlation of 0.5. The clusters' effects follow `noise`."""
    rng = _rng()
    return _with_cluster_effects(rng, _cluster_sizes(rng, size, size_spread), noise, 0.5)


def schools(noise: str, correlation: float) -> Population:
    """The same, with cluster sizes like those of real schools."""
    rng = _rng()
    return _with_cluster_effects(rng, _school_sizes(rng), noise, correlation)


def schools_zero_one(disagreement: float) -> Population:
    """0-1 loss, with no cluster effects."""
    rng = _rng()
    sizes = _school_sizes(rng)
    benefits = rng.choice([-1, 0, 1], sizes.sum(), p=[disagreement / 2, 1 - disagreement, disagreement / 2])
    return replace(_from_benefits(np.r_[benefits, -benefits]), cluster_sizes=np.tile(sizes, 2))


def _with_cluster_effects(
    rng: np.random.Generator, sizes: np.ndarray, noise: str, correlation: float
) -> Population:
    effects = NOISES[noise](rng, len(sizes))
    effects *= (correlation / (1 - correlation)) ** 0.5 / effects.std()
    cost = np.repeat(effects, sizes) + rng.normal(size=sizes.sum())
    return Population(None, None, np.full(len(cost), cost.mean()), cost, cluster_sizes=sizes)


def clustered_zero_one(disagreement: float, size: int, size_spread: float = 0.0) -> Population:
    """A row repeats its cluster's benefit with probability √0.5: an intra-cluster correlation of 0.5."""
    rng = _rng()
    sizes = _cluster_sizes(rng, size, size_spread)
    chances = [disagreement / 2, 1 - disagreement, disagreement / 2]
    shared, own = (rng.choice([-1, 0, 1], count, p=chances) for count in (len(sizes), sizes.sum()))
    benefits = np.where(rng.random(len(own)) < 0.5**0.5, np.repeat(shared, sizes), own)
    return replace(_from_benefits(np.r_[benefits, -benefits]), cluster_sizes=np.tile(sizes, 2))


def harmed_clusters(share: float, size: int, times_larger: int = 1) -> Population:
    """0-1 loss. In this share of the clusters half of the rows are harmed; gains are spread over the rest."""
    rng, clusters = _rng(), 20_000
    is_harmed = np.arange(clusters) < clusters * share
    sizes = np.where(is_harmed, size * times_larger, size)
    in_harmed = np.repeat(is_harmed, sizes)
    benefits = -(in_harmed & (rng.random(sizes.sum()) < 0.5)).astype(int)
    benefits[rng.choice(np.flatnonzero(~in_harmed), -benefits.sum(), replace=False)] = 1
    return replace(_from_benefits(benefits), cluster_sizes=sizes)


def scores(
    aucs: tuple[float, float],
    correlation: float,
    event_share: float,
    *,
    event_spread: float = 1.0,
    levels: int | None = None,
    missed: float = 0.0,
) -> Population:
    """Binormal scores with about these AUCs. Equal ones are tuned to a BoP of 0, unless there are `levels`.

    Args:
        event_spread: Of the personalized model's scores for events, relative to non-events.
        levels: Cut the generic model's scores to this many values, and the personalized model's too.
        missed: The share of events that the personalized model alone ranks last.
    """
    rng, y = _rng(), (np.arange(ROWS) % 2).astype(np.int8)
    first, other = rng.normal(size=(2, ROWS))
    second = (correlation * first + (1 - correlation**2) ** 0.5 * other) * np.where(y, event_spread, 1)
    second[(y == 1) & (rng.random(ROWS) < missed)] = -20

    def cut(values: np.ndarray) -> np.ndarray:
        if levels is None:
            return expit(values / 4)
        return np.digitize(values, np.quantile(values, np.arange(1, levels) / levels)) / levels

    generic = cut(first + y * 2**0.5 * ndtri(aucs[0]))

    def make(shift: float) -> Population:
        return Population(None, y, generic, cut(second + y * shift), event_share=event_share, metric="auc")

    if aucs[0] == aucs[1] and levels is None:
        return make(brentq(lambda shift: make(shift).bop, 0, 15, xtol=1e-7))
    return make(np.hypot(1, event_spread) * ndtri(aucs[1]))


def alerts(metric: str, event_rate: float, shift: float = 0.0, cluster_size: int = 1) -> Population:
    """Two noisy estimates of a risk, which flag a row from 0.2 on. The BoP is whatever it comes to.

    Args:
        shift: Added to the personalized model's log-odds, so that it flags other numbers of rows.
        cluster_size: The rows of a cluster share half of the variance of their risks and of each model's errors.
    """
    rng, is_clustered = _rng(), cluster_size > 1
    score, *errors = draws = rng.normal(size=(3, ROWS))
    if is_clustered:
        draws[:] = (draws + np.repeat(rng.normal(size=(3, ROWS // cluster_size)), cluster_size, 1)) / 2**0.5
    odds = 1.5 * score + brentq(lambda by: expit(1.5 * score + by).mean() - event_rate, -20, 20)
    return Population(
        None,
        (rng.random(ROWS) < expit(odds)).astype(np.int8),
        expit(odds + 0.6 * errors[0]),
        expit(odds + 0.6 * errors[1] + shift),
        cluster_sizes=np.full(ROWS // cluster_size, cluster_size) if is_clustered else None,
        metric=metric,
        threshold=0.5 if metric in ("auc", "calibration") else 0.2,
    )


def adult(loss: str, columns: tuple[str, ...]) -> list[Population]:
    """The groups of the bundled predictions, largest first."""
    table = datasets.load_adult_predictions()
    whole = Population(loss, table["y"].astype(np.int8), table["generic"], table["personalized"])
    whole = replace(whole, loss=None, metric=loss) if loss == "auc" else whole
    if not columns:
        return [whole]
    return _groups(whole, np.unique(np.rec.fromarrays([table[c] for c in columns]), return_inverse=True)[1])


def nhanes(loss: str) -> list[Population]:
    """Held-out sex × race groups, largest first, under least squares without and with an intercept for each."""
    data = datasets.load_nhanes()

    def predictions(intercepts: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        train, test = (np.c_[split.x, intercepts(split.group_ids)] for split in (data.train, data.test))
        return test @ np.linalg.lstsq(train, data.train.y)[0]

    generic, personalized = (
        predictions(lambda ids: np.ones(len(ids))),
        predictions(lambda ids: np.eye(ids.max() + 1)[ids]),
    )
    return _groups(Population(loss, data.test.y.astype(float), generic, personalized), data.test.group_ids)


def _groups(whole: Population, ids: np.ndarray) -> list[Population]:
    columns = {name: getattr(whole, name) for name in ("y", "generic", "personalized")}
    return [
        replace(whole, **{name: column[ids == group] for name, column in columns.items()})
        for group in np.argsort(-np.bincount(ids), kind="stable")
    ]
