"""All that an audit needs of some rows: sums that merge, on the device or on the host."""

from collections.abc import Callable
from dataclasses import field, replace
from typing import Any, overload

import jax
import numpy as np

from jbop._checks import is_traced
from jbop._errors import InputError
from jbop._numerics import AnyArray, namespace, numpy_rules
from jbop._records import record
from jbop.metrics import Metric
from jbop.metrics.protocol import Estimate
from jbop.stats.moments import Moments, merge_moments, pool
from jbop.stats.units import has_unequal_weights, rounding_of

FLOAT64_ROUNDING = rounding_of(np.dtype(float))
_BY_CELL = ("moments", "generic", "personalized", "worst", "best")


@record
class Summary:
    """The sums of some rows, as one metric sees them. It is a pytree, so it can be carried and checkpointed.

    Read `metric`, `count` and `figures`. The other fields are the representation, mostly `[groups, cells]`.
    """

    metric: Metric = field(metadata={"static": True})
    moments: Moments
    """Of the benefit."""
    generic: AnyArray
    """The generic model's weighted total cost."""
    personalized: AnyArray
    worst: AnyArray
    """The least benefit that a row could have had; +∞ if the metric does not ask."""
    best: AnyArray
    clipped: AnyArray = 0
    """A scalar: the rows in which a probability was clipped."""
    rounding: AnyArray = FLOAT64_ROUNDING
    """A scalar: the share of the costs by which they may differ through rounding alone. See `rounding_of`."""

    @classmethod
    def empty(cls, metric: Metric, *shape: int) -> "Summary":
        """In NumPy's float64."""
        zeros = np.zeros(shape)
        moments = Moments(np.zeros(shape, np.int64), zeros, zeros, np.zeros((*shape, 3, 4)))
        return cls(metric, moments, zeros, zeros, zeros + np.inf, zeros - np.inf)

    @property
    def count(self) -> AnyArray:
        """`[groups]`: the rows with a nonzero weight."""
        return self.moments.count.sum(-1) // self.metric.cells_per_row

    @property
    def figures(self) -> Estimate:
        """Each group's `generic` and `personalized` figure, such as a mean loss or a recall, and their `gain`."""
        with numpy_rules():
            return self.metric.estimate(self)

    @property
    def is_sound(self) -> AnyArray:
        """`[groups]`: whether no bad row was summed, no count has overflowed, and only `merge` has joined parts."""
        moments = self.moments
        is_finite = namespace(moments.sums).isfinite(moments.sums).all((-2, -1))
        return (is_finite & (moments.count >= 0) & ~moments.was_added_up).all(-1)

    def check_sound(self) -> None:
        """Raise, if that is known to be false."""
        is_sound = self.is_sound
        if not is_traced(is_sound) and not is_sound.all():
            if self.moments.was_added_up.any():
                raise InputError(
                    "these sums were added up leaf by leaf, as by lax.psum; pass axis_name= where they are made, "
                    "or use jbop.stats.merge"
                )
            raise InputError(
                f"group {is_sound.argmin()} has a loss that is not finite or leaves the loss_range, a negative weight, "
                "a label or prediction that its metric cannot read, or 2³¹ rows; or some group id was out of range"
            )

    @property
    def is_weighted(self) -> AnyArray:
        """Constant weights are the same as none."""
        return has_unequal_weights(pool(self.reshaped(-1).moments))[0]

    def map_cells(self, function: Callable[..., AnyArray], *others: "Summary") -> "Summary":
        """With `function` applied to each array that has groups, and to the same array of the `others`."""
        mapped = {
            name: jax.tree.map(function, *(getattr(each, name) for each in (self, *others)))
            for name in _BY_CELL
        }
        return replace(self, **mapped)

    def take(self, index: Any) -> "Summary":
        return self.map_cells(lambda leaf: leaf[index])

    def reshaped(self, *shape: int) -> "Summary":
        return self.map_cells(lambda leaf: leaf.reshape(*shape, *leaf.shape[self.worst.ndim :]))

    def plus(self, other: "Summary") -> "Summary":
        """`merge`, for callers who know that both measure the same."""
        xp = namespace(self.worst, other.worst)
        return Summary(
            metric=self.metric,
            moments=merge_moments(self.moments, other.moments),
            generic=self.generic + other.generic,
            personalized=self.personalized + other.personalized,
            worst=xp.minimum(self.worst, other.worst),
            best=xp.maximum(self.best, other.best),
            clipped=self.clipped + other.clipped,
            rounding=xp.maximum(self.rounding, other.rounding),
        )


@overload
def merge(a: Moments, b: Moments) -> Moments: ...
@overload
def merge(a: Summary, b: Summary) -> Summary: ...
def merge(a: Moments | Summary, b: Moments | Summary) -> Moments | Summary:
    """The `Summary`, or the `Moments`, of the rows of `a` and `b` together. It is associative and commutative.

    >>> from jbop.stats import group_moments
    >>> a, b = group_moments([1.0, 2.0], [0, 0], 1), group_moments([6.0], [0], 1)
    >>> merge(a, b).mean.tolist(), merge(a, b).variance.tolist()
    ([3.0], [7.0])
    """
    if isinstance(a, Moments) and isinstance(b, Moments):
        return merge_moments(a, b)
    if not (isinstance(a, Summary) and isinstance(b, Summary)):
        raise InputError(f"cannot merge a {type(a).__name__} with a {type(b).__name__}")
    if a.metric != b.metric:
        raise InputError(f"cannot merge a summary of {a.metric} with one of {b.metric}")
    if a.worst.shape != b.worst.shape:
        raise InputError(f"cannot merge a summary of shape {a.count.shape} with one of shape {b.count.shape}")
    return a.plus(b)
