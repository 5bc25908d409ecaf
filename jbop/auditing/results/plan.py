"""A plan: the rows that each group needs."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from jbop.auditing.inputs.labels import Label
from jbop.auditing.json_records import to_plain
from jbop.auditing.results.result import Result

SCHEMA = 1


@dataclass(frozen=True)
class GroupPlan:
    """One group's part of a plan. A figure that cannot be computed is None.

    Attributes:
        key: The group's label in each column. Assumed groups are numbered from 1.
        n: Its rows today.
        n_needed: The rows that it needs in a new audit, whatever its status.
        detectable: The true gain for which today's rows would be enough.
        units_needed: `n_needed` in independent units: clusters if there are any; else as in `GroupResult.units`.
        rough: Whether the pilot has too little of this group for its figures to be relied on.
        reason: Why `n_needed` or `detectable` is None.
        status: `decided` by the pilot; `too_small_to_matter`, if the pilot rules out a gain of `epsilon`; or else
            `open`. In a plan with a margin, that second kind is `ruled_out`, since it may still be harmed.
        verdict: The pilot's, at the plan's margin.
        greatest_gain: The pilot's upper bound.
    """

    key: dict[str, Label]
    n: int | None
    n_needed: int | None
    detectable: float | None
    units_needed: int | None
    rough: bool
    reason: str | None
    status: str = "open"
    verdict: str = "undecided"
    greatest_gain: float | None = None

    @property
    def n_more(self) -> int | None:
        """The rows still to collect: 0 unless the group is open, and None if the plan does not fit it."""
        if self.status in ("decided", "too_small_to_matter"):
            return 0
        if self.status == "ruled_out" or self.n_needed is None:
            return None
        return max(0, self.n_needed - (self.n or 0))


@dataclass(frozen=True, repr=False)
class Plan(Result):
    """What it takes for an audit to say `all_benefit` with probability `power`, if every group gains `epsilon`.

    Attributes:
        margin: If it is above 0, the verdict `none_harmed` will do too.
        groups: In the pilot's order.
        least_error: In telling "no group gains or loses" from "one group loses `epsilon + margin`" with today's
            rows, any test's chances of a false alarm and of a miss add up to at least this.
        family: The family of `jbop.limits` for which that bound holds: `"Ternary"` or `"Gaussian"`.
        max_attributes: The most binary attributes for which today's rows, split evenly, give the audit this power.
        max_attributes_any_test: With more than these, every test has an error over ½.
        reasons: For each of those three figures that is None, why.
        notes: The assumptions.
        settings: Those of the audit that is planned.
    """

    _job = "plan"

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

    def to_dict(self) -> dict[str, Any]:
        """Plain JSON data."""
        groups = [vars(group) | {"n_more": group.n_more} for group in self.groups]
        return to_plain({"schema": SCHEMA, "summary": self.summary} | vars(self) | {"groups": groups})


def overlap(keys: Iterable[dict[str, Label]]) -> bool:
    """Whether a row can lie in several of these groups, as it does when they go by different columns."""
    return len(set(map(tuple, keys))) > 1
