"""The result of an audit."""

import copy
import math
import os
from dataclasses import dataclass, fields, replace
from typing import Any

from jbop._errors import InputError
from jbop.auditing import _display
from jbop.auditing._settings import check_number
from jbop.auditing._wording import verdict_sentence
from jbop.auditing.inputs.labels import Label
from jbop.auditing.results.atomic_write import write_whole

SCHEMA = 1
# The least error and the missing rows are mostly those of the smallest group.
_HIDDEN_LIMITS = {
    "least_error": None,
    "shortfall": None,
    "reason": "it would give away the size of a hidden group",
    "summary": "The least error of any test is hidden, since it would give away the size of a hidden group.",
}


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
        key: The group's label in each column, as typed. None is the missing label.
        n: Rows.
        generic: The generic model's mean cost, or its AUC.
        personalized: The same for the personalized model.
        bop: The benefit of personalization; positive means helped.
        low: Holds for all groups at once, as does `high`.
        p_value: Of "no difference", adjusted for the number of groups.
        verdict: `benefits`, `harmed`, `not_harmed` or `undecided`.
        guarantee: Of the bounds: `proven`, `small-sample`, `asymptotic` or `none`.
        units: Independent units: clusters if there are any, else rows; for AUC, rows of the rarer class.
        std: The standard deviation of a row's benefit.
        standard_error: Of `bop`.
        skewness: Of the units.
        worst: The value of the unit that the guarded lower bound adds; `best` is the upper bound's.
        hidden: Whether `Audit.hide_small_groups` has removed the figures.
    """

    key: dict[str, Label]
    n: int | None
    generic: float
    personalized: float
    bop: float
    low: float
    high: float
    p_value: float
    verdict: str
    guarantee: str
    units: int | None
    std: float
    standard_error: float
    skewness: float
    worst: float
    best: float
    hidden: bool = False


_FIGURES = tuple(field.name for field in fields(GroupResult) if field.type is float)


@dataclass(frozen=True, eq=False, repr=False)
class Audit:
    """Whether every group gains. Print it, or show it in a notebook.

    Attributes:
        verdict: `all_benefit`, `some_harmed`, `none_harmed` or `undecided`.
        gamma: The least BoP of any group.
        overall: All rows as one group, with a plain `1 − alpha` interval.
        groups: Sorted by key; the command line puts bins in their own order.
        unobserved: Combinations of labels that have no rows, up to the first 10,000 of `unobserved_count`.
        rows: How many were `given`, `used` and `dropped`.
        clipped: Rows in which log loss raised a probability to `jbop.losses.LOG_CLIP`.
        notes: The assumptions that the verdict rests on, and anything odd about the input.
        settings: The options, and what kind of input was audited.
        limits: With `epsilon`: the threshold test, and the least error that any test could have.
    """

    verdict: str
    gamma: Interval
    overall: GroupResult
    groups: tuple[GroupResult, ...]
    unobserved: tuple[dict[str, Label], ...]
    unobserved_count: int
    rows: dict[str, int]
    clipped: int
    notes: tuple[str, ...]
    settings: dict[str, Any]
    limits: dict[str, Any] | None = None

    @property
    def summary(self) -> str:
        """The verdict in one plain sentence."""
        return verdict_sentence(self)

    def to_dict(self) -> dict[str, Any]:
        """Plain JSON data, in which an absent bound or an undefined figure is None."""
        return {
            "schema": SCHEMA,
            "verdict": self.verdict,
            "summary": self.summary,
            "gamma": _plain(self.gamma),
            "overall": _plain(self.overall),
            "groups": [_plain(group) for group in self.groups],
            "unobserved": [dict(key) for key in self.unobserved],
            "unobserved_count": self.unobserved_count,
            "rows": dict(self.rows),
            "clipped": self.clipped,
            "notes": list(self.notes),
            "settings": copy.deepcopy(self.settings),
            "limits": copy.deepcopy(self.limits),
        }

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> "Audit":
        """Read back what `to_dict` gave, in this release or an earlier one."""
        if not isinstance(data, dict) or "schema" not in data or "verdict" not in data:
            raise InputError("is not a saved audit: it has no 'schema' or no 'verdict'", "data")
        if data["schema"] != SCHEMA:
            raise InputError(
                f"has schema {data['schema']!r}, but this jbop reads schema {SCHEMA}; upgrade it", "data"
            )
        try:
            stored = copy.deepcopy({field.name: data[field.name] for field in fields(cls)})
            is_partly_hidden = any(group["hidden"] for group in stored["groups"])
            restored: dict[str, Any] = {
                "gamma": Interval(**_figures(stored["gamma"], ("estimate", "low", "high"), is_partly_hidden)),
                "overall": _group(stored["overall"]),
                "groups": tuple(_group(group) for group in stored["groups"]),
                "unobserved": tuple(stored["unobserved"]),
                "notes": tuple(stored["notes"]),
            }
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(f"is a damaged audit ({type(error).__name__}: {error})", "data") from error
        return cls(**(stored | restored))

    def hide_small_groups(self, min_cell: int) -> "Audit":
        """A copy without the figures of groups that have fewer than `min_cell` rows.

        They keep their names and verdicts, and still count in the audit's. γ, the overall figures and the limits
        are hidden too where they would give a hidden figure away.
        """
        check_number(min_cell, "min_cell", "of rows, 0 or more", lambda x: x >= 0 and x.is_integer())
        small = [group for group in self.groups if group.n is not None and group.n < min_cell]
        if not small:
            return self
        groups = tuple(_hidden(group) if (group.n or 0) < min_cell else group for group in self.groups)
        shown = [group for group in groups if not group.hidden]
        # γ's bounds come from one group each. The lower one is at another level than the groups', so it
        # is known to come from a shown group only if it lies below every hidden group's simultaneous bound.
        gamma = Interval(
            self.gamma.estimate if any(group.bop == self.gamma.estimate for group in shown) else math.nan,
            self.gamma.low if all(self.gamma.low < group.low for group in small) else math.nan,
            self.gamma.high if any(group.high == self.gamma.high < math.inf for group in shown) else math.nan,
        )
        gamma = gamma if math.isfinite(gamma.low) else replace(gamma, low=math.nan)
        hidden_rows = self.rows["used"] - sum(group.n or 0 for group in shown)
        # The extremes of all rows may each be one row of a hidden group.
        overall = replace(self.overall, worst=math.nan, best=math.nan)
        return replace(
            self,
            gamma=gamma,
            overall=overall if hidden_rows >= min_cell else _hidden(self.overall),
            groups=groups,
            settings=self.settings | {"min_cell": int(min_cell)},
            limits=self.limits and self.limits | _HIDDEN_LIMITS,
        )

    def to_html(self, path: str | os.PathLike[str] | None = None, *, input_hash: str | None = None) -> str:
        """A self-contained report, also written to `path` if one is given. It needs the `cli` extra.

        `input_hash` is printed in it, to tie the report to its data.
        """
        from jbop.auditing.report import render

        page = render(self, input_hash=input_hash)
        if path is not None:
            write_whole(path, page)
        return page

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Audit) and self.to_dict() == other.to_dict()

    def __repr__(self) -> str:
        return _display.as_text(self)

    def _repr_html_(self) -> str:
        return _display.as_html(self)


def _hidden(group: GroupResult) -> GroupResult:
    figures: dict[str, Any] = dict.fromkeys(_FIGURES, math.nan)
    return replace(group, n=None, units=None, hidden=True, **figures)


def _plain(record: Interval | GroupResult) -> dict[str, Any]:
    return {
        name: None if isinstance(value, float) and not math.isfinite(value) else copy.copy(value)
        for name, value in vars(record).items()
    }


def _group(stored: dict[str, Any]) -> GroupResult:
    return GroupResult(**(stored | _figures(stored, _FIGURES, stored["hidden"])))


def _figures(stored: dict[str, Any], names: tuple[str, ...], is_hidden: bool) -> dict[str, Any]:
    absent = {} if is_hidden else {"low": -math.inf, "high": math.inf}
    return {
        name: absent.get(name, math.nan) if stored[name] is None else float(stored[name]) for name in names
    }
