"""An outcome that is censored: whether an event came by a horizon, where follow-up may have ended before it."""

from dataclasses import KW_ONLY, dataclass, field
from typing import Any

import numpy as np

from jbop._errors import InputError
from jbop._scalars import check_number
from jbop.auditing.inputs.groups import Key


@dataclass(frozen=True, eq=False)
class Survival:
    """Give it in place of `y` to `audit`, `gate`, `safe_blend` or `decision_curve`.

    The label is then 1 for an event at or before `horizon`, and the predictions are the chances of that. Rows whose
    follow-up ended sooner are not dropped: the others are weighted to stand in for them, by Kaplan and Meier's
    estimate in each group. That assumes that, within a group, censoring is independent of the outcome.

    Attributes:
        time: `[rows]` time to the event, or to the end of follow-up.
        event: `[rows]` 1 or True where that time is an event's, and 0 or False where follow-up ended.
        horizon: In the unit of `time`.
        strata: Columns, given like `groups`, that censoring depends on, such as the clinic. They split each group
            further. Where groups overlap, they are required, and take the groups' place.

    >>> import jbop
    >>> y = Survival([1, 2, 2, 3, 4, 5, 5, 6], [1, 0, 1, 0, 1, 0, 1, 0], horizon=5)
    >>> result = jbop.audit(y, [0.0] * 8, [1.0] * 8, ["a"] * 8, loss="brier")
    >>> round(result.overall.generic, 4), result.rows
    (0.625, {'given': 8, 'used': 8, 'dropped': 0, 'censored': 2})
    """

    time: Any = field(repr=False)
    event: Any = field(repr=False)
    horizon: float
    _: KW_ONLY
    strata: Any = field(default=None, repr=False)

    def __post_init__(self) -> None:
        horizon = check_number(self.horizon, "horizon", "above 0, in the unit of time", lambda x: x > 0)
        object.__setattr__(self, "horizon", horizon)


@dataclass(frozen=True)
class Censoring:
    """What the sums of the known outcomes cannot say of the rows.

    Attributes:
        strata: The names of the strata's columns.
        censored: How many rows have no known outcome.
        rows: Of each group, and of all rows as one, with the censored ones.
        weight: The same rows' total sampling weight.
        unfollowed: The groups in which nobody can stand in for some censored rows, so that they have no figure.
    """

    horizon: float
    strata: tuple[str, ...]
    censored: int
    rows: dict[Key, int]
    weight: dict[Key, float]
    unfollowed: frozenset[Key]


def refuse_survival(y: Any, where: str, argument: str = "y") -> None:
    if isinstance(y, Survival):
        raise InputError(
            f"{where} cannot take a censored outcome, whose weights need all rows at once; audit them in memory",
            argument,
        )


def inverse_censoring_weights(time: np.ndarray, is_censored: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """`weights / G(time−)` for each row of one stratum, and 0 for those censored before the horizon.

    `G` is the Kaplan–Meier chance of not yet being censored. In the order of time, each censored row hands its weight
    on to the rows after it (Efron's redistribution to the right), so the last row must not be censored.
    """
    order = np.lexsort((is_censored, time))  # at a tie, the event comes first
    remaining = weights[order][::-1].cumsum()[::-1]
    growth = np.ones(len(order))
    growth[1:] = np.where(is_censored[order][:-1], remaining[:-1] / remaining[1:], 1)
    inverse = np.empty(len(order))
    inverse[order] = growth.cumprod()
    return np.where(is_censored, 0, weights * inverse)
