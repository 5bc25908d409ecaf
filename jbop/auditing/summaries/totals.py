"""The sums of each group's rows."""

from typing import Any

import jax
import numpy as np

from jbop._numerics import AnyArray, namespace, safe_divide
from jbop._records import record
from jbop.stats.moments import Moments, merge, offset, shifted_sums


@record
class GroupTotals:
    """The benefit's moments and extremes, and each model's weighted total cost.

    In a summary they are `[groups, cells]`, with the cells of its metric.
    """

    moments: Moments
    generic: AnyArray
    personalized: AnyArray
    worst: AnyArray
    best: AnyArray

    @classmethod
    def empty(cls, *shape: int) -> "GroupTotals":
        zeros = np.zeros(shape)
        moments = Moments(np.zeros(shape, np.int64), zeros, zeros, np.zeros((*shape, 3, 4)))
        return cls(moments, zeros, zeros, zeros + np.inf, zeros - np.inf)

    def merge(self, other: "GroupTotals") -> "GroupTotals":
        xp = namespace(self.worst, other.worst)
        return GroupTotals(
            merge(self.moments, other.moments),
            self.generic + other.generic,
            self.personalized + other.personalized,
            xp.minimum(self.worst, other.worst),
            xp.maximum(self.best, other.best),
        )

    def take(self, groups: Any) -> "GroupTotals":
        return jax.tree.map(lambda leaf: leaf[groups], self)

    def reshaped(self, *shape: int) -> "GroupTotals":
        return jax.tree.map(lambda leaf: leaf.reshape(*shape, *leaf.shape[self.worst.ndim :]), self)

    def placed(self, positions: Any, groups: int) -> "GroupTotals":
        """These groups at `positions` among `groups`, the rest of which are empty."""

        def place(empty: np.ndarray, leaf: np.ndarray) -> np.ndarray:
            placed = empty.copy()
            placed[positions] = leaf
            return placed

        return jax.tree.map(place, GroupTotals.empty(groups, *self.worst.shape[1:]), self)

    def pooled(self, new_group: np.ndarray, groups: int) -> "GroupTotals":
        """With the groups that share a `new_group` added up."""

        def reduced(values: np.ndarray, how: np.ufunc = np.add, initial: float = 0) -> np.ndarray:
            totals = np.full((groups, *values.shape[1:]), initial, values.dtype)
            how.at(totals, new_group, values)
            return totals

        moments = self.moments
        # Measured from one of the centers, equal centers pool to exactly that center.
        origin = reduced(np.where(moments.count > 0, moments.center, -np.inf), np.maximum, -np.inf)
        origin = np.where(np.isfinite(origin), origin, 0)
        distance = moments.weight * (moments.center - origin[new_group] + offset(moments))
        center = origin + safe_divide(reduced(distance), reduced(moments.weight))
        sums = reduced(shifted_sums(moments.sums, center[new_group] - moments.center))
        return GroupTotals(
            Moments(reduced(moments.count), reduced(moments.max_weight, np.maximum), center, sums),
            reduced(self.generic),
            reduced(self.personalized),
            reduced(self.worst, np.minimum, np.inf),
            reduced(self.best, np.maximum, -np.inf),
        )
