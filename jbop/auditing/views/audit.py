"""How an audit reads."""

import math
from typing import Any

from jbop.auditing.planning import plan_for_report
from jbop.auditing.results.audit import Audit, GroupResult
from jbop.auditing.views.findings import (
    figure_cells,
    finding,
    groups_to_show,
    p_value,
    rests_on_joint_test,
)
from jbop.auditing.views.frames import GROUP_FIELDS, Columns, fields_of, group_table
from jbop.auditing.views.measure import Measure
from jbop.auditing.views.report import audit_report
from jbop.auditing.views.text import (
    counted,
    group_name,
    group_names,
    label_text,
    number,
)
from jbop.auditing.views.view import Table, View
from jbop.auditing.views.wording import MOST_NAMED, blend_advice, confidence, verdict_sentence

_MOST_GROUPS_SHOWN = 250
_MOST_LISTED = 8


def _table(audit: Audit) -> Table:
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
    return Table(header, rows, text_columns=[*range(len(columns)), len(header) - 1])


def _notes(audit: Audit) -> list[str]:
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


def _columns(audit: Audit) -> Columns:
    return group_table([group.key for group in audit.groups], fields_of(audit.groups, GROUP_FIELDS))


def _page(audit: Audit, **options: Any) -> str:
    return audit_report(audit, plan_for_report(audit), **options)


VIEW = View(
    headline=lambda audit: [verdict_sentence(audit)], table=_table, notes=_notes, columns=_columns, page=_page
)
