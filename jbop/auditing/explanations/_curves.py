"""Each group's mean costs and BoP over r, with intervals."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from jbop.auditing.inputs.labels import Label
from jbop.auditing.jobs.audit_result import Audit


@dataclass(frozen=True, eq=False)
class Band:
    """`[points, groups]` arrays. The bounds hold for all groups at once, at one r. An absent one is ∓∞."""

    estimate: np.ndarray
    low: np.ndarray
    high: np.ndarray


@dataclass(frozen=True, eq=False)
class Curves:
    """One metric over r.

    Attributes:
        r: `[points]` numbers of top features.
        keys: The groups, in the audit's order.
        generic: The generic model's mean cost.
        personalized: The personalized model's.
        bop: Their paired difference; positive means helped.
    """

    r: np.ndarray
    keys: tuple[dict[str, Label], ...]
    generic: Band
    personalized: Band
    bop: Band

    def to_dict(self) -> dict[str, Any]:
        """Plain JSON data, in which an absent bound is None."""
        return {"r": self.r.tolist(), "keys": [dict(key) for key in self.keys]} | {
            name: {
                part: [[x if math.isfinite(x) else None for x in point] for point in values.tolist()]
                for part, values in vars(getattr(self, name)).items()
            }
            for name in ("generic", "personalized", "bop")
        }


def curve_point(
    audit: Callable[[np.ndarray, np.ndarray], Audit],
    generic: np.ndarray,
    personalized: np.ndarray,
    cost_range: tuple[float, float],
) -> np.ndarray:
    """`[3, 3, groups]`: the estimate and bounds of each model's mean cost, and of the BoP."""
    middle = sum(cost_range) / 2 if np.isfinite(cost_range).all() else 0.0

    def figures(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return np.array([(group.bop, group.low, group.high) for group in audit(first, second).groups]).T

    def mean(costs: np.ndarray) -> np.ndarray:
        # Against their mirror image, the costs give a benefit of 2·(cost − middle) that spans the
        # whole range of a benefit. So the audit's bounds are those of the mean cost, rescaled.
        values = figures(costs, 2 * middle - costs) / 2 + middle
        return np.where(np.isfinite(values), np.clip(values, *cost_range), values)

    bop = figures(generic, personalized)  # First, so that a cost out of range is blamed on its own model.
    return np.array([mean(generic), mean(personalized), bop])


def join_points(r: np.ndarray, audit: Audit, points: Sequence[np.ndarray]) -> Curves:
    bands = (Band(*figures) for figures in np.stack(points, axis=2))
    return Curves(r, tuple(group.key for group in audit.groups), *bands)
