"""The figures of an audit."""

from dataclasses import dataclass, fields
from typing import Any, TypedDict

from jbop.auditing.inputs.labels import Label
from jbop.auditing.json_records import Count, to_plain
from jbop.auditing.results.settings import AuditSettings


@dataclass(frozen=True)
class Interval:
    """An estimate and its bounds. An absent bound is ∓∞; a hidden or undefined figure is NaN."""

    estimate: float
    low: float
    high: float


@dataclass(frozen=True)
class GroupResult:
    """One group's figures. An absent bound is ∓∞; a hidden or undefined figure is NaN, or for a count None.

    Attributes:
        key: The group's label in each of its columns, as typed. None is the missing label.
        n: Rows.
        generic: The generic model's own figure: its mean cost, or the metric.
        personalized: The same for the personalized model.
        bop: The benefit of personalization; positive means helped.
        low: Holds for all groups at once, as does `high`.
        p_value: Of "no difference", adjusted for the number of groups.
        verdict: `benefits`, `harmed`, `not_harmed` or `undecided`.
        guarantee: Of the bounds: `proven`, `small-sample`, `asymptotic` or `none`.
        units: Independent units: clusters if there are any, else rows; for AUC, rows of the rarer class; for
            recall and specificity, those of the class that counts.
        std: The standard deviation of a row's benefit.
        standard_error: Of `bop`.
        skewness: Of the units.
        worst: The value of the unit that the guarded lower bound adds; `best` is the upper bound's.
        hidden: Whether `Audit.hide_small_groups` has removed the figures.
    """

    key: dict[str, Label]
    n: Count | None
    generic: float
    personalized: float
    bop: float
    low: float
    high: float
    p_value: float
    verdict: str
    guarantee: str
    units: Count | None
    std: float
    standard_error: float
    skewness: float
    worst: float
    best: float
    hidden: bool = False


FIGURES = tuple(field.name for field in fields(GroupResult) if field.type is float)


@dataclass(frozen=True)
class SmallGroup:
    """A group under `min_rows`, which the verdict does not cover. `n` is None if it is hidden."""

    key: dict[str, Label]
    n: Count | None


class RowCounts(TypedDict):
    given: Count
    used: Count
    dropped: Count


class EpsilonLimits(TypedDict):
    """`summary` is printed under the table. `shortfall` is what an undecided verdict says is missing."""

    epsilon: float
    threshold_test: bool
    least_error: float | None
    family: str
    reason: str | None
    summary: str
    shortfall: str | None


@dataclass(frozen=True, eq=False, repr=False)
class AuditRecord:
    """The fields of `jbop.Audit`, which describes them."""

    verdict: str
    gamma: Interval
    overall: GroupResult
    groups: tuple[GroupResult, ...]
    unobserved: tuple[dict[str, Label], ...]
    unobserved_count: Count
    rows: RowCounts
    clipped: Count
    notes: tuple[str, ...]
    options: AuditSettings
    limits: EpsilonLimits | None = None
    too_small: tuple[SmallGroup, ...] = ()

    @property
    def settings(self) -> dict[str, Any]:
        """The options, and what kind of input was audited."""
        return to_plain(self.options)

    @property
    def every_group(self) -> list[GroupResult | SmallGroup]:
        """Those that have rows, whether or not the verdict covers them."""
        return [*self.groups, *self.too_small]

    @property
    def columns(self) -> list[str]:
        """The names of the group columns."""
        return list(dict.fromkeys(name for group in self.every_group for name in group.key))
