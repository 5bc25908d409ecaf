"""A plan, and its table for a terminal or a notebook."""

import copy
import math
from collections import Counter
from dataclasses import dataclass
from typing import Any

from jbop.auditing._display import wrapped
from jbop.auditing.inputs.labels import Label
from jbop.auditing.presentation.text import counted, html_table, label_text, number, text_table

SCHEMA = 1
_MOST_GROUPS_SHOWN = 250


@dataclass(frozen=True)
class GroupPlan:
    """One group's part of a plan. A figure that cannot be computed is None.

    Attributes:
        key: The group's label in each column. Assumed groups are numbered from 1.
        n: Its rows today.
        n_needed: The rows that it needs in all.
        detectable: The true gain for which today's rows would be enough.
        units_needed: `n_needed` in independent units: clusters if there are any; for AUC, rows of the rarer class.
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
class Plan:
    """What it takes for an audit to say `all_benefit` with probability `power`, if every group gains `epsilon`.

    Attributes:
        groups: In the pilot's order.
        least_error: A lower bound on the type I plus type II error of any test at today's sizes, in
            telling "no group gains or loses" from "one group loses `epsilon`".
        family: The family of `jbop.limits` for which that bound holds: `"Ternary"` or `"Gaussian"`.
        max_attributes: The most binary attributes for which today's rows, split evenly, give the audit this power.
        max_attributes_any_test: With more than these, every test has an error over ½.
        reasons: For each of those three figures that is None, why.
        notes: The assumptions.
        settings: Those of the audit that is planned.
    """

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

    @property
    def summary(self) -> str:
        """The plan in one plain sentence."""
        planned = [group for group in self.groups if group.n_needed is not None]
        if not planned:
            return f"No plan can be made for a gain of {self.epsilon:g}; for the first group, {self.groups[0].reason}."
        total = sum(group.n_needed or 0 for group in planned)
        more = [group.n_more for group in planned if group.n_more]
        sentence = (
            f"If every group truly gains {self.epsilon:g}, an audit needs {counted(total, 'row')} for a chance of "
            f"{100 * self.power:.10g}% to show it"
        )
        if planned[0].n is not None and more:
            short = f"{len(more):,} of {counted(len(self.groups), 'group')}"
            sentence += f"; today {short} would be short, by {counted(sum(more), 'row')} in all"
        elif planned[0].n is not None:
            sentence += (
                f"; every {'' if len(planned) == len(self.groups) else 'planned '}group has enough today"
            )
        if len(planned) < len(self.groups):
            sentence += f"; this leaves out {counted(len(self.groups) - len(planned), 'group')} with no plan"
        return sentence + "."

    def to_dict(self) -> dict[str, Any]:
        """Plain JSON data."""
        groups = [vars(group) | {"key": dict(group.key), "n_more": group.n_more} for group in self.groups]
        rest = copy.deepcopy(vars(self) | {"groups": None, "notes": list(self.notes)})
        return {"schema": SCHEMA, "summary": self.summary} | rest | {"groups": groups}

    def __repr__(self) -> str:
        header, rows, text_columns = self._table()
        below = "\n".join(map(wrapped, self._footer()))
        return f"{wrapped(self.summary)}\n\n{text_table(header, rows, text_columns=text_columns)}\n\n{below}"

    def _repr_html_(self) -> str:
        header, rows, text_columns = self._table()
        return html_table(header, rows, text_columns=text_columns, above=[self.summary], below=self._footer())

    @property
    def _has_sizes(self) -> bool:
        return self.settings["pilot"] or self.groups[0].n is not None

    def _table(self) -> tuple[list[str], list[list[str]], range]:
        fields = (
            {"n": "n", "needed": "n_needed", "more": "n_more"} if self._has_sizes else {"needed": "n_needed"}
        )
        if self.settings["clustered"]:
            fields["clusters needed"] = "units_needed"
        if self._has_sizes:
            fields["detectable"] = "detectable"
        if any(group.rough for group in self.groups):
            fields["rough"] = "rough"
        groups = list(self.groups)
        if len(groups) > _MOST_GROUPS_SHOWN:
            groups.sort(key=lambda group: -(group.n_more or 0))
        rows = [
            [*map(label_text, group.key.values()), *(_cell(getattr(group, name)) for name in fields.values())]
            for group in groups[:_MOST_GROUPS_SHOWN]
        ]
        columns = list(self.groups[0].key)
        return [*columns, *fields], rows, range(len(columns))

    def _footer(self) -> list[str]:
        lines = ["Detectable is the true gain for which a group's n rows would be enough."] * self._has_sizes
        if len(self.groups) > _MOST_GROUPS_SHOWN:
            lines.append(
                f"Shown: the {_MOST_GROUPS_SHOWN} of {len(self.groups):,} groups that lack most; the JSON has all."
            )
        if any(group.rough for group in self.groups):
            lines.append("Rough: the pilot has too few rows of this group, or too little variation in them.")
        with_dash = (
            group for group in self.groups if group.reason and (self._has_sizes or group.n_needed is None)
        )
        for reason, count in Counter(group.reason for group in with_dash).items():
            lines.append(f"A dash, in {counted(count, 'group')}: {reason}.")
        if self.least_error is not None:
            lines.append(least_error_sentence(self.least_error, self.epsilon, self.family))
        if self.max_attributes_any_test is not None:
            supported = (
                "are too few for this audit even as one group"
                if self.max_attributes is None
                else f"support {counted(self.max_attributes, 'binary attribute')} in this audit"
            )
            lines.append(
                f"Split evenly, today's rows {supported}; with more than "
                f"{counted(self.max_attributes_any_test, 'attribute')}, every such test has an error over 0.5."
            )
        return [*lines, *self.notes]


def _cell(value: float | None) -> str:
    if isinstance(value, bool):
        return "yes" * value
    return f"{value:,}" if isinstance(value, int) else number(value)


def least_error_sentence(error: float, epsilon: float, family: str) -> str:
    benefits = "benefits of -1, 0 or 1" if family == "Ternary" else "Gaussian benefits"
    # Not "a gain of ε from none": for ternary benefits that is an easier question, and the bound would not hold.
    task = f"telling no effect in any group from a loss of {epsilon:g} in one ({benefits})"
    if error < 0.01:
        return f"At today's sizes, the floor on any test's error in {task} is under 0.01."
    return (
        f"At today's sizes, any test's type I plus type II error in {task} is at least "
        f"{math.floor(100 * error) / 100:.2f}, where 1 is a coin flip."
    )
