"""A blend's limit: its rows say nothing of predictions that differ more than theirs did, so it serves none."""

from collections.abc import Sequence
from typing import Literal

from jbop import losses
from jbop._numerics import AnyArray, namespace
from jbop.metrics import Brier, LogLoss, Metric
from jbop.stats.inference.shares import mixed

Shift = Literal["brier", "log", "difference"]
"""How far a row's served prediction is taken to lie from the generic one."""

_ROUNDING = 1e-3
"""Where all rows have one shift, as when a model adds a constant, float32 must not put half of them past the limit."""


def shift_for(metric: Metric, shares: Sequence[float]) -> Shift | None:
    """None where a group gets one model whole. A user's own loss gets the shift that needs none of its code."""
    if len(shares) == 1:
        return None
    if type(metric) is Brier:
        return "brier"
    return "log" if type(metric) is LogLoss else "difference"


def row_shifts(shift: Shift, generic: AnyArray, personalized: AnyArray, share: AnyArray) -> AnyArray:
    """`[rows]`: the most that each row's `share` could lose under any label, or how far its predictions differ.

    The loss is that of the share served. Measured at the whole model, the limit lets a small share do harm.
    """
    if shift == "difference":
        return abs(personalized - generic).max(tuple(range(1, generic.ndim)))
    if generic.shape[1:] == (1,):
        generic, personalized = generic[:, 0], personalized[:, 0]
    loss = losses.brier if shift == "brier" else losses.log
    worst, _ = losses.benefit_extremes(loss, generic, mixed(generic, personalized, by_row(share, generic)))
    return -worst


def limit_of(greatest_shift: AnyArray, share: AnyArray) -> AnyArray:
    """For each group. It is 0 where the share is."""
    xp = namespace(greatest_shift)
    return xp.where(share > 0, xp.maximum(greatest_shift, 0) * (1 + _ROUNDING), 0)


def served(
    shift: Shift | None, generic: AnyArray, personalized: AnyArray, share: AnyArray, limit: AnyArray
) -> AnyArray:
    """The mix of each row with its `share`, or the generic prediction beyond its `limit`. A NaN is beyond none."""
    if shift is not None:
        is_beyond = row_shifts(shift, generic, personalized, share) > limit
        share = namespace(generic).where(is_beyond, 0, share)
    return mixed(generic, personalized, by_row(share, generic))


def by_row(values: AnyArray, predictions: AnyArray) -> AnyArray:
    """`[rows]` values, shaped to broadcast against predictions of any rank."""
    return namespace(values).expand_dims(values, tuple(range(1, predictions.ndim)))
