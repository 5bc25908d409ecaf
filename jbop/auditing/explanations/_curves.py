"""Each group's mean costs and BoP over r, with intervals."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from jbop.auditing.inputs.labels import Label


@dataclass(frozen=True, eq=False)
class CurveBand:
    """`[points, groups]` arrays. The bounds hold for all groups at once, at one r. An absent one is ∓∞."""

    estimate: np.ndarray
    low: np.ndarray
    high: np.ndarray


@dataclass(frozen=True, eq=False)
class GroupCurves:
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
    generic: CurveBand
    personalized: CurveBand
    bop: CurveBand

    def to_dict(self) -> dict[str, Any]:
        """Plain JSON data, in which an absent bound is None."""
        return {"r": self.r.tolist(), "keys": [dict(key) for key in self.keys]} | {
            name: {
                part: [[x if math.isfinite(x) else None for x in point] for point in values.tolist()]
                for part, values in vars(getattr(self, name)).items()
            }
            for name in ("generic", "personalized", "bop")
        }
