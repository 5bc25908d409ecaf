"""How often an audit of a censored outcome misses the gain that full follow-up would show.

A person's hazard is constant, and depends on one of 15 equally likely levels of risk, so the truth is a finite sum. The
first of two groups gains least, and so sets γ alone. Follow-up ends at an exponential time, or at a uniform one, as
when people enter a study at a steady rate; then few are followed to the horizon.
"""

from collections.abc import Iterator
from itertools import product

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit, logit, ndtri

import jbop
from bench.validity.batch import ALPHA
from bench.validity.table import Line, exceeds, generator, share

HORIZON, THRESHOLD, RUNS = 1.0, 0.3, 200
RISKS = ndtri((np.arange(15) + 0.5) / 15)
HAZARDS = 0.3 * np.exp(RISKS)
CHANCES = 1 - np.exp(-HAZARDS * HORIZON)
# `[groups, levels]`. The generic model misplaces some levels and is too low; in the second group it is useless.
GENERIC = np.array([expit(logit(CHANCES) - 0.5 + 0.7 * np.cos(5 * RISKS)), CHANCES[::-1]])
PERSONALIZED = np.array([expit(logit(CHANCES) + 0.5), CHANCES])
METRICS = {
    "brier": jbop.metrics.Brier(),
    "net_benefit": jbop.metrics.NetBenefit(threshold=THRESHOLD),
    "auc": jbop.metrics.Auc(),
}
# The kind of follow-up, and each group's share of rows that are censored before the horizon.
FOLLOW_UP = (
    ("exponential", (0.1, 0.1)),
    ("exponential", (0.3, 0.3)),
    ("exponential", (0.6, 0.6)),
    ("uniform", (0.6, 0.1)),
)


def figure(metric: str, predictions: np.ndarray) -> float:
    """Of the whole population, with the sign that makes higher better."""
    if metric == "brier":
        return -np.mean(CHANCES * (1 - predictions) ** 2 + (1 - CHANCES) * predictions**2)
    if metric == "net_benefit":
        return np.mean((predictions >= THRESHOLD) * (CHANCES - (1 - CHANCES) * THRESHOLD / (1 - THRESHOLD)))
    wins = (1 + np.sign(predictions[:, None] - predictions)) / 2
    return CHANCES @ wins @ (1 - CHANCES) / (CHANCES.sum() * (1 - CHANCES).sum())


def rate_of_loss(kind: str, censored: float) -> float:
    def excess(rate: float) -> float:
        hazards = HAZARDS + rate if kind == "exponential" else HAZARDS
        return np.mean(rate / hazards * (1 - np.exp(-hazards * HORIZON))) - censored

    return brentq(excess, 0, 10)


def audited(
    rng: np.random.Generator, kind: str, rates: np.ndarray, rows: int, metric: str, drops: bool
) -> jbop.Audit:
    groups = np.repeat([0, 1], rows)
    levels = rng.integers(len(RISKS), size=2 * rows)
    onset = rng.exponential(1 / HAZARDS[levels])
    end = (rng.exponential(size=2 * rows) if kind == "exponential" else rng.random(2 * rows)) / rates[groups]
    y: object = jbop.Survival(np.minimum(onset, end), onset <= end, HORIZON)
    if drops:
        y = np.where(end < np.minimum(onset, HORIZON), np.nan, onset <= HORIZON)
    models = GENERIC[groups, levels], PERSONALIZED[groups, levels]
    return jbop.audit(y, *models, groups, metric=METRICS[metric], alpha=ALPHA, missing="drop")


def censoring_lines(wanted: str, seed: int) -> Iterator[Line]:
    """The method `dropping` leaves the censored rows out, and audits the others as if there had been no more."""
    for (kind, censored), metric, rows in product(FOLLOW_UP, METRICS, (100, 1000)):
        case = f"{metric}, {kind} follow-up, {censored[0]:.0%} and {censored[1]:.0%} censored"
        if wanted not in case:
            continue
        rates = np.array([rate_of_loss(kind, each) for each in censored])
        truth = np.array(
            [
                figure(metric, new) - figure(metric, old)
                for old, new in zip(GENERIC, PERSONALIZED, strict=True)
            ]
        )
        for drops in (False, True) if metric == "brier" and rows == 1000 else (False,):
            rng = generator(seed, f"{case} {rows}")
            audits = [audited(rng, kind, rates, rows, metric, drops) for _ in range(RUNS)]
            low, high = np.transpose([(audit.gamma.low, audit.gamma.high) for audit in audits])
            bounds = np.array([[(group.low, group.high) for group in audit.groups] for audit in audits])
            covered = ((bounds[..., 0] <= truth) & (truth <= bounds[..., 1])).all(1)
            too_high = low > truth.min()
            too_low = high < truth.min()
            falls_short = (
                exceeds(too_high, ALPHA / 2) or exceeds(too_low, ALPHA / 2) or exceeds(~covered, ALPHA)
            )
            yield {
                "case": case,
                "groups": 2,
                "units": rows,
                "gamma": f"{truth.min():.3g}",
                "method": "dropping" if drops else "guarded",
                "repetitions": RUNS,
                "coverage": share(~(too_high | too_low)),
                "low_missed": share(too_high),
                "high_missed": share(too_low),
                "groups_covered": share(covered),
                "bounded": share(np.isfinite(low)),
                "falls_short": "yes" if falls_short else "",
            }
