"""One model's risk in each group."""

from dataclasses import dataclass
from typing import Any

from jbop.auditing.inputs.labels import Label
from jbop.auditing.json_records import to_plain
from jbop.auditing.results.audit import Interval, RowCounts, SmallGroup
from jbop.auditing.results.result import Result
from jbop.auditing.results.settings import AuditSettings

SCHEMA = 1


@dataclass(frozen=True)
class GroupRisk:
    """A group's mean loss. `low` and `high` hold for all groups at once; an absent one is ∓∞."""

    key: dict[str, Label]
    n: int | None
    risk: float
    low: float
    high: float
    guarantee: str


@dataclass(frozen=True, eq=False, repr=False)
class RiskAudit(Result):
    """Each group's risk, which is its mean loss. Print it, or show it in a notebook.

    Attributes:
        groups: Each with its `key`, `n`, `risk`, `low`, `high` and `guarantee`. The intervals hold all at once.
        overall: All rows as one group, with a plain `1 − alpha` interval.
        worst: The highest risk of any group, with its interval.
        too_small, unobserved, unobserved_count, rows: As in `Audit`.
    """

    _job = "risk"

    groups: tuple[GroupRisk, ...]
    overall: GroupRisk
    worst: Interval
    too_small: tuple[SmallGroup, ...]
    unobserved: tuple[dict[str, Label], ...]
    unobserved_count: int
    rows: RowCounts
    options: AuditSettings

    def to_dict(self) -> dict[str, Any]:
        """Plain JSON data, in which an absent bound is None."""
        fields = {"settings" if name == "options" else name: value for name, value in vars(self).items()}
        return to_plain({"schema": SCHEMA, "summary": self.summary} | fields)
