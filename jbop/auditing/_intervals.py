"""Which bound each group gets: by method, by what is known of the loss, and by the size of the group."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from jbop.auditing._evidence import Evidence
from jbop.auditing._settings import Scoring
from jbop.stats.one_sided import Sample, bernstein_low, bernstein_p_value, guarded, t_low, t_p_value

MIN_UNITS = 30
"""An asymptotic bound needs this many rows, or clusters."""

PROVEN, SMALL_SAMPLE, ASYMPTOTIC, NO_BOUND = "proven", "small-sample", "asymptotic", "none"


@dataclass(frozen=True)
class Side:
    """Each group's lower bound at any level, and the p-value of "its mean is at most 0"."""

    low: Callable[[float], np.ndarray]
    p_value: np.ndarray

    def widest(self, other: "Side") -> "Side":
        return Side(
            lambda level: np.minimum(self.low(level), other.low(level)),
            np.maximum(self.p_value, other.p_value),
        )

    def where(self, applies: np.ndarray, otherwise: "Side") -> "Side":
        return Side(
            lambda level: np.where(applies, self.low(level), otherwise.low(level)),
            np.where(applies, self.p_value, otherwise.p_value),
        )


ABSENT = Side(lambda _: np.array(-np.inf), np.array(1.0))


@dataclass(frozen=True)
class Intervals:
    """`mirrored` bounds minus the mean from below. A bound that exists is clipped to ±`width`."""

    lower: Side
    mirrored: Side
    guarantee: np.ndarray
    width: float

    def low(self, level: float) -> np.ndarray:
        return self._clipped(self.lower.low(level))

    def high(self, level: float) -> np.ndarray:
        return -self._clipped(self.mirrored.low(level))

    def _clipped(self, low: np.ndarray) -> np.ndarray:
        return np.where(np.isfinite(low), np.clip(low, -self.width, self.width), -np.inf)


def moment_intervals(evidence: Evidence, scoring: Scoring, method: str) -> Intervals:
    """For every method but the bootstrap."""
    width, sample = scoring.known_width, evidence.sample
    sides = (sample, sample.mirrored())
    if method == "t":
        lower, mirrored = (t_side(side).where(evidence.varies, ABSENT) for side in sides)
        return Intervals(lower, mirrored, np.where(evidence.varies, ASYMPTOTIC, NO_BOUND), width)
    if method == "bernstein":
        lower, mirrored = (_bernstein_side(side, 2 * width) for side in sides)
        return Intervals(lower, mirrored, np.where(sample.size > 1, PROVEN, NO_BOUND), width)

    has_enough = sample.size >= MIN_UNITS
    # A range does not limit weights, and a few units often miss a heavy kind of row or cluster altogether.
    can_use_range = (has_enough | (not evidence.has_design)) & np.isfinite(width)
    prefers_range = scoring.worst_is_known and not evidence.has_design
    is_asymptotic = has_enough & evidence.varies & (not prefers_range)

    def fallback(side: Sample, by_range: np.ndarray) -> Side:
        return _guarded_side(side, by_range).where(can_use_range, ABSENT) if np.isfinite(width) else ABSENT

    lower, mirrored = (
        _guarded_side(side, sign * added)
        .widest(t_side(side))
        .where(is_asymptotic, fallback(side, sign * by_range))
        for side, sign, added, by_range in zip(
            sides, (1, -1), evidence.added, evidence.added_by_range, strict=True
        )
    )
    of_range = ASYMPTOTIC if evidence.has_design else SMALL_SAMPLE
    guarantee = np.select([is_asymptotic, can_use_range], [ASYMPTOTIC, of_range], NO_BOUND)
    return Intervals(lower, mirrored, guarantee, width)


def t_side(sample: Sample) -> Side:
    return Side(lambda level: t_low(sample, level), t_p_value(sample))


def _guarded_side(sample: Sample, added: np.ndarray) -> Side:
    distribution = guarded(sample, added)
    return Side(distribution.quantile, distribution.share_below(0.0))


def _bernstein_side(sample: Sample, width: float) -> Side:
    return Side(lambda level: bernstein_low(sample, level, width), bernstein_p_value(sample, width))
