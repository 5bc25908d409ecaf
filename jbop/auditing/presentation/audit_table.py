"""An audit as a table under its verdict, for a terminal or a notebook."""

import math

from jbop.auditing.presentation.text import (
    counted,
    group_name,
    html_table,
    label_text,
    number,
    text_table,
    wrapped,
)
from jbop.auditing.presentation.wording import confidence, measure_name, rests_on_joint_test, verdict_sentence
from jbop.auditing.results.audit import AuditRecord, GroupResult

_MOST_GROUPS_SHOWN = 250
_MOST_UNOBSERVED_SHOWN = 8


def as_text(audit: AuditRecord) -> str:
    header, rows, text_columns = _table(audit)
    below = "\n".join(wrapped(line) for line in _footer(audit))
    return f"{wrapped(verdict_sentence(audit))}\n\n{text_table(header, rows, text_columns=text_columns)}\n\n{below}"


def as_html(audit: AuditRecord) -> str:
    header, rows, text_columns = _table(audit)
    return html_table(
        header, rows, text_columns=text_columns, above=[verdict_sentence(audit)], below=_footer(audit)
    )


def _table(audit: AuditRecord) -> tuple[list[str], list[list[str]], list[int]]:
    columns = audit.columns
    header = [*columns, "n", "generic", "personalized", "BoP", "low", "high", "p", "verdict"]
    groups = list(audit.groups)
    if len(groups) > _MOST_GROUPS_SHOWN:
        groups.sort(
            key=lambda group: (group.hidden, group.verdict != "harmed", 0 if group.hidden else group.low)
        )
    rows = [
        [*(label_text(group.key[c]) if c in group.key else "" for c in columns), *_cells(group)]
        for group in groups[:_MOST_GROUPS_SHOWN]
    ]
    rows.append(["all rows", *[""] * (len(columns) - 1), *_cells(audit.overall)[:-1], ""])
    return header, rows, [*range(len(columns)), len(header) - 1]


def _cells(group: GroupResult) -> list[str]:
    verdict = group.verdict.replace("_", " ")
    if group.hidden:
        return ["hidden", *"------", verdict]
    costs = map(number, (group.generic, group.personalized))
    benefits = (number(value, signed=True) for value in (group.bop, group.low, group.high))
    p_value = "<0.001" if group.p_value < 0.001 else f"{group.p_value:.3f}"
    return [f"{group.n:,}", *costs, *benefits, p_value, verdict]


def _footer(audit: AuditRecord) -> list[str]:
    gamma, settings, rows = audit.gamma, audit.options, audit.rows
    estimate, low, high = (
        "hidden" if math.isnan(x) and settings.min_cell else number(x, signed=True)
        for x in vars(gamma).values()
    )
    lines = [
        f"Least group BoP (gamma): {estimate}, {confidence(audit)} interval {low} to {high}.",
        f"BoP is the gain in {measure_name(audit)}; positive means helped. "
        "Low, high and p allow for the number of groups.",
        f"Rows: {rows['given']:,} given, {rows['used']:,} used, {rows['dropped']:,} dropped.",
    ]
    if len(audit.groups) > _MOST_GROUPS_SHOWN:
        lines.append(
            f"Shown: the {_MOST_GROUPS_SHOWN} of {len(audit.groups):,} groups most at risk; the JSON has all."
        )
    if any(rests_on_joint_test(group, settings.margin) for group in audit.groups):
        lines.append(
            "Some verdicts rest on gamma's lower bound, which covers every group and is tighter than low."
        )
    if settings.min_cell:
        lines.append(
            f"Figures of groups under {counted(settings.min_cell, 'row')} are hidden; they count in the verdict."
        )
    if audit.unobserved:
        names = [group_name(key) for key in audit.unobserved[:_MOST_UNOBSERVED_SHOWN]]
        more = audit.unobserved_count - len(names)
        lines.append(f"No rows for: {'; '.join(names)}{f'; and {more:,} more' if more else ''}.")
    if audit.limits:
        lines.append(audit.limits["summary"])
    return [*lines, *audit.notes]
