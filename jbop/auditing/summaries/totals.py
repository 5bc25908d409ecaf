"""Moving and pooling the groups of a summary on the host."""

from dataclasses import replace
from typing import Any

import numpy as np

from jbop._numerics import safe_divide
from jbop.stats.moments import Moments, offset, shifted_sums
from jbop.stats.summary import Summary


def placed(totals: Summary, positions: Any, groups: int) -> Summary:
    """These groups at `positions` among `groups`, the rest of which are empty."""

    def place(leaf: np.ndarray, empty: np.ndarray) -> np.ndarray:
        filled = empty.copy()
        filled[positions] = leaf
        return filled

    return totals.map_cells(place, Summary.empty(totals.metric, groups, *totals.worst.shape[1:]))


def stacked(parts: list[Summary]) -> Summary:
    """The groups of one part after those of another."""
    return parts[0].map_cells(lambda *leaves: np.concatenate(leaves), *parts[1:])


def pooled(totals: Summary, new_group: np.ndarray, groups: int) -> Summary:
    """With the groups that share a `new_group` added up."""

    def reduced(values: np.ndarray, how: np.ufunc = np.add, initial: float = 0) -> np.ndarray:
        result = np.full((groups, *values.shape[1:]), initial, values.dtype)
        how.at(result, new_group, values)
        return result

    moments = totals.moments
    # Measured from one of the centers, equal centers pool to exactly that center.
    origin = reduced(np.where(moments.count > 0, moments.center, -np.inf), np.maximum, -np.inf)
    origin = np.where(np.isfinite(origin), origin, 0)
    distance = moments.weight * (moments.center - origin[new_group] + offset(moments))
    center = origin + safe_divide(reduced(distance), reduced(moments.weight))
    sums = reduced(shifted_sums(moments.sums, center[new_group] - moments.center))
    return replace(
        totals,
        moments=Moments(reduced(moments.count), reduced(moments.max_weight, np.maximum), center, sums),
        generic=reduced(totals.generic),
        personalized=reduced(totals.personalized),
        worst=reduced(totals.worst, np.minimum, np.inf),
        best=reduced(totals.best, np.maximum, -np.inf),
    )
