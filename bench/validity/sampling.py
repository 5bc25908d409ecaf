"""A finite table as the population, so that the truth is known exactly, and samples drawn from it."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from sklearn import metrics  # type: ignore[import-untyped]

from jbop import losses

_OF_NON_EVENTS = {"specificity": metrics.recall_score, "npv": metrics.precision_score}


@dataclass(frozen=True)
class Population:
    """Rows that are drawn with replacement.

    Attributes:
        loss: None if there is a `metric`, or if `generic` and `personalized` are costs.
        cluster_sizes: The lengths of the runs of rows that are drawn whole.
        event_share: Fixes the share of events in every sample, which is otherwise random.
    """

    loss: str | None
    y: np.ndarray | None
    generic: np.ndarray
    personalized: np.ndarray
    loss_range: tuple[float, float] | None = None
    weights: np.ndarray | None = None
    cluster_sizes: np.ndarray | None = None
    event_share: float | None = None
    metric: str | None = None
    threshold: float = 0.5

    def costs(self) -> tuple[np.ndarray, np.ndarray]:
        if self.loss is None:
            return self.generic, self.personalized
        loss = getattr(losses, self.loss)
        return loss(self.y, self.generic), loss(self.y, self.personalized)

    @cached_property
    def bop(self) -> float:
        if self.metric:
            value = self._score(self.personalized) - self._score(self.generic)
        else:
            value = np.average(np.subtract(*self.costs()), weights=self.weights)
        return round(float(value), 10) + 0.0

    def capped_bop(self, most_loss: np.ndarray) -> np.ndarray:
        """For each of these caps, the BoP of unweighted rows if no row's loss counts as more."""
        benefits = np.sort(np.subtract(*self.costs()))
        capped = np.searchsorted(benefits, -most_loss)
        lost = np.r_[0, np.cumsum(benefits)][capped]
        return self.bop + (-most_loss * capped - lost) / len(benefits)

    @property
    def options(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("loss", "loss_range", "metric", "threshold")}

    @property
    def rows_per_unit(self) -> float:
        return 1.0 if self.cluster_sizes is None else float(self.cluster_sizes.mean())

    def _score(self, predictions: np.ndarray) -> float:
        """Without jbop's own code. Higher is better."""
        assert self.y is not None
        y, weights, is_flagged = self.y, self.weights, 1 * (predictions >= self.threshold)
        if self.metric == "auc":
            return metrics.roc_auc_score(y, predictions, sample_weight=weights)
        if self.metric == "calibration":
            return -abs(np.average(predictions - y, weights=weights))
        if self.metric == "net_benefit":
            odds = self.threshold / (1 - self.threshold)
            return np.average(is_flagged * np.where(y, 1, -odds), weights=weights)
        if self.metric in _OF_NON_EVENTS:
            return _OF_NON_EVENTS[self.metric](1 - y, 1 - is_flagged, sample_weight=weights)
        return getattr(metrics, f"{self.metric}_score")(y, is_flagged, sample_weight=weights)

    def swapped(self) -> "Population":
        """With the models exchanged, so that a rare harm becomes a rare gain."""
        return replace(self, generic=self.personalized, personalized=self.generic)

    def draw(self, rng: np.random.Generator, samples: int, units: int) -> dict[str, np.ndarray]:
        """The columns of `samples` independent samples of `units` rows, or clusters. `groups` numbers them."""
        columns = {"groups": np.repeat(np.arange(samples, dtype=np.int32), units)}
        if self.cluster_sizes is not None:
            chosen = rng.integers(len(self.cluster_sizes), size=samples * units)
            sizes, ends = self.cluster_sizes[chosen], np.cumsum(self.cluster_sizes)[chosen]
            rows = np.repeat(ends - np.cumsum(sizes), sizes) + np.arange(sizes.sum())
            columns["clusters"] = np.tile(np.arange(units, dtype=np.int32), samples)
            columns = {name: np.repeat(column, sizes) for name, column in columns.items()}
        elif self.event_share is not None:
            events = round(units * self.event_share)
            strata = (np.flatnonzero(self.y == 1), events), (np.flatnonzero(self.y == 0), units - events)
            rows = np.hstack([rng.choice(members, (samples, count)) for members, count in strata]).ravel()
        else:
            rows = rng.integers(len(self.generic), size=samples * units)
        table = {name: getattr(self, name) for name in ("y", "generic", "personalized", "weights")}
        return columns | {name: column[rows] for name, column in table.items() if column is not None}


Layout = list[tuple[Population, int, int]]
"""The groups of one audit: a population, the units in a group, and the number of such groups."""


def true_bops(layout: Layout) -> np.ndarray:
    return np.concatenate([np.full(count, population.bop) for population, _, count in layout])


def expected_rows(layout: Layout) -> int:
    return round(sum(population.rows_per_unit * units * count for population, units, count in layout))


def draw_audits(rng: np.random.Generator, layout: Layout, repetitions: int) -> dict[str, Any]:
    """Arguments for `jbop.audit`, in which group `r·d + j` is group j of the d in repetition r."""
    groups, first, parts = len(true_bops(layout)), 0, []
    for population, units, count in layout:
        part = population.draw(rng, repetitions * count, units)
        numbers = np.add.outer(np.arange(repetitions) * groups, first + np.arange(count))
        parts.append(part | {"groups": numbers.astype(np.int32).ravel()[part["groups"]]})
        first += count
    columns = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    absent = dict.fromkeys(("y", "weights", "clusters"))
    return absent | columns | layout[0][0].options


def one_audit(audits: dict[str, Any], repetition: int, groups: int) -> dict[str, Any]:
    rows = np.flatnonzero(audits["groups"] // groups == repetition)
    return {name: value[rows] if isinstance(value, np.ndarray) else value for name, value in audits.items()}
