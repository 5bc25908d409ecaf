"""The figures of one model's risks."""

from dataclasses import dataclass

from jbop.auditing.inputs.labels import Label
from jbop.auditing.results.audit import Interval, RowCounts, SmallGroup
from jbop.auditing.results.settings import AuditSettings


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
class RiskRecord:
    """The fields of `jbop.RiskAudit`, which describes them."""

    groups: tuple[GroupRisk, ...]
    overall: GroupRisk
    worst: Interval
    too_small: tuple[SmallGroup, ...]
    unobserved: tuple[dict[str, Label], ...]
    unobserved_count: int
    rows: RowCounts
    options: AuditSettings
