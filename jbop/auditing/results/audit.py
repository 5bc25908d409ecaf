"""An audit: its figures and their stored form."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, NotRequired, TypedDict

import numpy as np

from jbop.auditing.inputs.groups import columns_of, in_order
from jbop.auditing.inputs.labels import Label
from jbop.auditing.inputs.options import MISSING
from jbop.auditing.json_records import Count, check_stored, check_version, from_plain, reading, to_plain
from jbop.auditing.results.hiding import hidden_audit
from jbop.auditing.results.result import Destination, Result
from jbop.auditing.results.settings import AuditSettings
from jbop.stats.inference.intervals import GUARANTEES
from jbop.stats.inference.verdict import GROUP_VERDICTS, VERDICTS, verdict_of

SCHEMA = 3
"""Schema 1 lacks `too_small` and some settings, which are read as their defaults. Schema 2 lacks `tipping_loss`."""

_GREATEST_FIGURE = 1e60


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
        generic: The generic model's own figure: its mean cost, or the metric. Chosen labels do not give it.
        personalized: The same for the personalized model.
        bop: The benefit of personalization; positive means helped.
        low: Holds for all groups at once, as does `high`.
        p_value: Of "no difference", adjusted for the number of groups.
        verdict: `benefits`, `harmed`, `not_harmed` or `undecided`.
        guarantee: Of the bounds: `proven`, `small-sample`, `asymptotic` or `none`.
        units: Independent units: clusters if there are any, else rows whose outcome is known; for AUC, rows of the
            rarer class; for recall and specificity, those of the class that counts.
        std: The standard deviation of a row's benefit.
        standard_error: Of `bop`.
        skewness: Of the units.
        worst: The value of the unit that the guarded lower bound adds; `best` is the upper bound's.
        hidden: Whether `Audit.hide_small_groups` has removed the figures.
        tipping_loss: Where the audit passes without resting on a range: its verdict holds for this group's mean
            if no one unit's extra loss counts as more than this. Otherwise NaN.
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
    tipping_loss: float = math.nan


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
    censored: NotRequired[Count]


class AuditRows(TypedDict):
    """None if they are hidden."""

    given: Count | None
    used: Count | None
    dropped: Count | None
    censored: NotRequired[Count | None]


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
class Audit(Result):
    """Whether every group gains. Print it, or show it in a notebook.

    Attributes:
        verdict: `all_benefit`, `some_harmed`, `none_harmed` or `undecided`.
        gamma: The least BoP of any group.
        overall: All rows as one group, with a plain `1 − alpha` interval.
        groups: Sorted by key. Bins and ordered categories keep their own order.
        unobserved: Combinations of labels that have no rows, up to the first 10,000 of `unobserved_count`.
        too_small: The groups under `min_rows`, which the verdict does not cover.
        rows: How many were `given`, `used` and `dropped`. For a `Survival`, `censored` of those used
            have no known outcome.
        clipped: Rows in which log loss raised a probability to `jbop.losses.LOG_CLIP`.
        notes: The assumptions that the verdict rests on, and anything odd about the input.
        settings: The options, and what kind of input was audited.
        limits: With `epsilon`: the threshold test, and the least error that any test could have.
    """

    _job = "audit"

    verdict: str
    gamma: Interval
    overall: GroupResult
    groups: tuple[GroupResult, ...]
    unobserved: tuple[dict[str, Label], ...]
    unobserved_count: Count
    rows: AuditRows
    clipped: Count
    notes: tuple[str, ...]
    options: AuditSettings
    limits: EpsilonLimits | None = None
    too_small: tuple[SmallGroup, ...] = ()
    _cells: Any = None
    """A sample of `Cells`, if the rows were at hand. Only hiding reads it, and it is not stored."""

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
        return columns_of(group.key for group in self.every_group)

    def to_dict(self) -> dict[str, Any]:
        """Plain JSON data, in which an absent bound or an undefined figure is None."""
        data = {"schema": SCHEMA, "verdict": self.verdict, "summary": self.summary, "columns": self.columns}
        for field in fields(Audit):  # A subclass may also hold single rows, which are never stored.
            data["settings" if field.name == "options" else field.name] = getattr(self, field.name)
        del data["_cells"]
        return to_plain(data)

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> "Audit":
        """Read back what `to_dict` gave, in this release or an earlier one."""
        check_version(data, "schema", SCHEMA, "audit", "data")
        with reading("audit", "data"):
            check_stored({"verdict", "limits"} <= data.keys(), "it has no 'verdict' or no 'limits'")
            groups = from_plain(data.get("groups"), list[dict])
            settings = from_plain(data.get("settings"), dict)
            restored = {
                "gamma": _with_figures(data.get("gamma"), "min_cell" in settings),
                "overall": _with_figures(_with_tipping_loss(from_plain(data.get("overall"), dict))),
                "groups": [_with_figures(_with_tipping_loss(group)) for group in groups],
                "options": settings,
                "_cells": None,
            }
            audit = from_plain(data | restored, cls)
            audit = _with_keys_in_order(audit, from_plain(data.get("columns", audit.columns), list[str]))
            _check_audit(audit)
        return audit

    def hide_small_groups(self, min_cell: int) -> "Audit":
        """A copy without the figures of groups that have fewer than `min_cell` rows.

        Further groups are hidden until no hidden group's size or figures follow from the others by subtraction. All
        keep their names and verdicts, and still count in the audit's. γ, the extremes, the tipping losses and the
        limits are hidden too where they could be a hidden group's.
        """
        return hidden_audit(self, min_cell)

    def to_html(
        self,
        path: Destination = None,
        *,
        title: str | None = None,
        names: Sequence[str] | None = None,
        input_hash: str | None = None,
        source: Mapping[str, str] | None = None,
    ) -> str:
        """A self-contained report, also written to `path` if one is given. It needs the `cli` extra.

        Args:
            title: The page's heading.
            names: What to call the two models, as in `("champion", "challenger")`, in place of the audit's own `names`.
            input_hash: It is printed in the report, to tie it to its data.
            source: Named facts about the input, which are printed beside it.
        """
        return self._to_page(path, title=title, names=names, input_hash=input_hash, source=source)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Audit) and self.to_dict() == other.to_dict()


def _with_keys_in_order(audit: Audit, columns: list[str]) -> Audit:
    named = columns_of([*(group.key for group in audit.every_group), *audit.unobserved])
    check_stored(sorted(columns) == sorted(named), "its keys do not match its columns")
    return replace(
        audit,
        groups=tuple(replace(group, key=in_order(group.key, columns)) for group in audit.groups),
        too_small=tuple(replace(group, key=in_order(group.key, columns)) for group in audit.too_small),
        unobserved=tuple(in_order(key, columns) for key in audit.unobserved),
    )


def _with_tipping_loss(group: dict[str, Any]) -> dict[str, Any]:
    return group | {"tipping_loss": group.get("tipping_loss")}


def _with_figures(stored: Any, is_hidden: bool = False) -> dict[str, Any]:
    """Null is an absent bound, or else a hidden or undefined figure."""
    stored = from_plain(stored, dict)
    absent = {} if is_hidden or stored.get("hidden") else {"low": -math.inf, "high": math.inf}
    nulls = [name for name in ("estimate", *FIGURES) if stored.get(name, 0) is None]
    return stored | {name: absent.get(name, math.nan) for name in nulls}


def _check_audit(audit: Audit) -> None:
    options = audit.options
    gamma = audit.gamma
    options.bounded_by.check_suits(options.measured, has_design=options.has_design)
    check_stored((options.loss is None) != (options.metric is None), "it must name one loss or one metric")
    check_stored(options.missing in MISSING and options.min_rows >= 0, "its settings are impossible")
    check_stored(audit.groups and audit.verdict in VERDICTS, "it has no groups, or an unknown verdict")
    for group in (*audit.groups, audit.overall):
        _check_group(group, options)

    columns = audit.columns
    keys = [group.key for group in audit.every_group]
    for key in (*keys, *audit.unobserved):
        check_stored(list(key) == columns or 0 < len(key) <= (options.depth or 0), "its keys do not match")
    is_distinct = len({tuple(key.items()) for key in keys}) == len(keys)
    check_stored(columns and is_distinct and not audit.overall.key, "its keys repeat")
    check_stored(_counts_add_up(audit), "its counts do not add up")

    check_stored(not any(_is_impossible(x) for x in vars(gamma).values()), "a figure is impossible")
    if options.min_cell is None:
        low, high = np.array([(group.low, group.high) for group in audit.groups]).T
        verdicts = [
            GROUP_VERDICTS[code] for code in verdict_of(np.maximum(low, gamma.low), high, options.margin)
        ]
        agrees = gamma.high == high.min() and verdicts == [group.verdict for group in audit.groups]
        agrees &= audit.verdict == VERDICTS[verdict_of(np.float64(gamma.low), gamma.high, options.margin)]
        check_stored(agrees, "its verdicts do not follow from its bounds")
    found = Counter(group.verdict for group in audit.groups)
    follows = {
        "all_benefit": found.keys() == {"benefits"} and not gamma.low <= 0,
        "some_harmed": found["harmed"],
        "none_harmed": options.margin and found.keys() <= {"benefits", "not_harmed"},
        "undecided": (found["undecided"] or len(audit.groups) < (options.num_groups or 0))
        and not found["harmed"],
    }
    check_stored(follows[audit.verdict], "its verdict does not follow from those of its groups")


def _counts_add_up(audit: Audit) -> bool:
    given, used, dropped = audit.rows["given"], audit.rows["used"], audit.rows["dropped"]
    may_hide = audit.options.min_cell is not None
    if given is None or used is None or dropped is None:
        return may_hide and given is used is dropped is audit.overall.n
    sizes: Counter[frozenset[str]] = Counter()
    for each in audit.every_group:
        sizes[frozenset(each.key)] += each.n or 0
    return (
        all(n == used or (may_hide and n < used) for n in sizes.values())
        and given == used + dropped
        and audit.overall.n in (None, used)
        and audit.clipped <= used
        and ("censored" in audit.rows) == (audit.options.horizon is not None)
        and (audit.rows.get("censored") or 0) < used
        and len(audit.unobserved) <= audit.unobserved_count
    )


def _check_group(group: GroupResult, options: AuditSettings) -> None:
    check_stored(
        group.verdict in GROUP_VERDICTS and group.guarantee in GUARANTEES, "a group's verdict is unknown"
    )
    figures = [getattr(group, name) for name in FIGURES]
    if group.hidden:
        is_empty = group.n is group.units is None and all(map(math.isnan, figures))
        check_stored(options.min_cell is not None and is_empty, "a hidden group has figures")
        return
    has_counts = group.n is not None and group.units is not None and group.n >= max(1, group.units)
    has_signs = 0 <= group.p_value <= 1 and not (
        group.std < 0 or group.standard_error < 0 or group.tipping_loss < 0
    )
    is_ordered = group.low <= group.high and group.low < math.inf and group.high > -math.inf
    is_possible = not any(map(_is_impossible, figures)) and not any(
        math.isinf(x) for x in (group.bop, group.std)
    )
    if math.isnan(group.bop):
        is_possible &= group.high >= 0
    elif options.labels is None:
        is_possible &= math.isfinite(group.generic + group.personalized)
    check_stored(has_counts and has_signs and is_ordered and is_possible, "a group's figures are impossible")


def _is_impossible(figure: float) -> bool:
    return _GREATEST_FIGURE < abs(figure) < math.inf
