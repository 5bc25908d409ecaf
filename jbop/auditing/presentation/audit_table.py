"""An audit as a table under its verdict, for a terminal or a notebook."""

import math

from jbop.auditing.presentation.findings import finding, groups_to_show, is_undefined, rests_on_joint_test
from jbop.auditing.presentation.measure import Measure
from jbop.auditing.presentation.text import (
    counted,
    group_name,
    group_names,
    html_table,
    label_text,
    number,
    text_table,
    wrapped,
)
from jbop.auditing.presentation.wording import MOST_NAMED, blend_advice, confidence, verdict_sentence
from jbop.auditing.results.audit import AuditRecord, GroupResult

_MOST_GROUPS_SHOWN = 250
_MOST_LISTED = 8


def as_text(audit: AuditRecord) -> str:
    header, rows, text_columns = _table(audit)
    below = "\n".join(wrapped(line) for line in _footer(audit))
    return f"{wrapped(verdict_sentence(audit))}\n\n{text_table(header, rows, text_columns=text_columns)}\n\n{below}"


def as_html(audit: AuditRecord) -> str:
    header, rows, text_columns = _table(audit)
    return html_table(
        header, rows, text_columns=text_columns, above=[verdict_sentence(audit)], below=_footer(audit)
    )


def figure_cells(group: GroupResult) -> list[str]:
    """Its rows, each model's figure, the benefit and its two bounds."""
    if group.hidden:
        return ["hidden", *"-----"]
    figures = ["undefined" if math.isnan(x) else number(x) for x in (group.generic, group.personalized)]
    benefits = [number(value, signed=True) for value in (group.bop, group.low, group.high)]
    return [f"{group.n:,}", *figures, *("---" if is_undefined(group) else benefits)]


def p_value(group: GroupResult) -> str:
    """Rounded down, so that one below alpha reads so."""
    if math.isnan(group.bop) or group.guarantee == "none":
        return "-"
    return "<0.001" if group.p_value < 0.001 else f"{math.floor(1000 * group.p_value) / 1000:.3f}"


def _table(audit: AuditRecord) -> tuple[list[str], list[list[str]], list[int]]:
    # Overlapping groups would leave most cells of a column for each attribute empty.
    overlap = audit.options.depth is not None
    columns = ["group"] if overlap else list(audit.groups[0].key)
    unit = Measure.of(audit.options).unit
    header = [*columns, "n", *[f"{unit}s"] * bool(unit), "generic", "personalized", "BoP", "low", "high", "p"]
    header.append("verdict")

    def figures(group: GroupResult) -> list[str]:
        n, *rest = figure_cells(group)
        return [n, *["-" if group.hidden else f"{group.units:,}"] * bool(unit), *rest, p_value(group)]

    rows = [
        [
            *([group_name(group.key)] if overlap else map(label_text, group.key.values())),
            *figures(group),
            finding(group),
        ]
        for group in groups_to_show(audit, _MOST_GROUPS_SHOWN)
    ]
    rows.append(["all rows", *[""] * (len(columns) - 1), *figures(audit.overall), ""])
    return header, rows, [*range(len(columns)), len(header) - 1]


def _footer(audit: AuditRecord) -> list[str]:
    settings, rows, measure = audit.options, audit.rows, Measure.of(audit.options)
    estimate, low, high = (
        ("hidden" if settings.min_cell else "undefined") if math.isnan(x) else number(x, signed=True)
        for x in vars(audit.gamma).values()
    )
    in_gate = f" and the gate's {settings.comparisons:,} audits" * (settings.comparisons > 1)
    lines = [
        f"Generic and personalized are each model's {measure.described}.",
        f"BoP, the benefit of personalization, is {measure.improvement}, so positive means helped.",
        f"Low and high bound it with {confidence(audit)} confidence; "
        f"they and p allow for the number of groups{in_gate}.",
        f"Least group BoP (gamma): {estimate}, bounded by {low} and {high}.",
        f"Rows: {rows['given']:,} given, {rows['used']:,} used, {rows['dropped']:,} dropped.",
    ]
    if len(audit.groups) > _MOST_GROUPS_SHOWN:
        lines.append(
            f"Shown: the worst {_MOST_GROUPS_SHOWN} of {len(audit.groups):,} groups; to_frame() and the JSON have all."
        )
    if settings.depth is not None:
        lines.append("The worst groups come first. Groups of different columns share rows.")
    if any(rests_on_joint_test(group, settings.margin) for group in audit.groups):
        lines.append(
            "Some verdicts rest on gamma's lower bound, which covers every group and is tighter than low."
        )
    if settings.min_cell:
        lines.append(
            f"Figures of groups under {counted(settings.min_cell, 'row')} are hidden; they count in the verdict."
        )
    if len(small := audit.too_small) > MOST_NAMED:
        keys = [group.key for group in small[:_MOST_LISTED]]
        lines.append(f"Too small to judge: {group_names(keys, len(small))}.")
    if audit.unobserved:
        lines.append(f"No rows for: {group_names(audit.unobserved[:_MOST_LISTED], audit.unobserved_count)}.")
    if audit.limits:
        lines.append(audit.limits["summary"])
    return [*lines, *audit.notes, *filter(None, [blend_advice(audit)])]
