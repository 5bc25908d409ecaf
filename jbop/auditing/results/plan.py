"""The figures of a plan."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from jbop.auditing.inputs.labels import Label


@dataclass(frozen=True)
class GroupPlan:
    """One group's part of a plan. A figure that cannot be computed is None.

    Attributes:
        key: The group's label in each column. Assumed groups are numbered from 1.
        n: Its rows today.
        n_needed: The rows that it needs in all.
        detectable: The true gain for which today's rows would be enough.
        units_needed: `n_needed` in independent units: clusters if there are any; else as in `GroupResult.units`.
        rough: Whether the pilot has too little of this group for its figures to be relied on.
        reason: Why `n_needed` or `detectable` is None.
    """

    key: dict[str, Label]
    n: int | None
    n_needed: int | None
    detectable: float | None
    units_needed: int | None
    rough: bool
    reason: str | None

    @property
    def n_more(self) -> int | None:
        """The rows still to collect."""
        return None if self.n_needed is None else max(0, self.n_needed - (self.n or 0))


@dataclass(frozen=True, repr=False)
class PlanRecord:
    """The fields of `jbop.Plan`, which describes them."""

    epsilon: float
    power: float
    groups: tuple[GroupPlan, ...]
    least_error: float | None
    family: str
    max_attributes: int | None
    max_attributes_any_test: int | None
    reasons: dict[str, str]
    notes: tuple[str, ...]
    settings: dict[str, Any]
    margin: float = 0.0


def overlap(keys: Iterable[dict[str, Label]]) -> bool:
    """Whether a row can lie in several of these groups, as it does when they go by different columns."""
    return len(set(map(tuple, keys))) > 1
