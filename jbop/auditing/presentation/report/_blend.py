"""A blend's page."""

from collections.abc import Mapping

import numpy as np

from jbop.auditing.presentation.blend_table import (
    FINDINGS,
    blend_sentences,
    groups_shown,
    measure_of,
    percent,
)
from jbop.auditing.presentation.forest import Scale
from jbop.auditing.presentation.measure import Measure
from jbop.auditing.presentation.report._frame import page_record, render_page, signed
from jbop.auditing.presentation.text import group_name
from jbop.auditing.results.blend import BlendRecord, GroupShare, blend_to_dict

_MOST_GROUPS = 1000


def blend_report(
    blend: BlendRecord,
    *,
    title: str | None = None,
    input_hash: str | None = None,
    source: Mapping[str, str] | None = None,
) -> str:
    """`source` holds named facts about the input."""
    groups, summary, margin = groups_shown(blend, _MOST_GROUPS), blend_sentences(blend), blend.options.margin
    if not any(group.share for group in blend.groups):
        headline, tone = "Keep the generic model", "undecided"
    elif margin:
        headline, tone = "A blend that harms no group beyond the margin", "not_harmed"
    else:
        headline, tone = "A blend that harms no group", "benefits"
    settings = {name: value for name, value in blend.settings.items() if name != "seed"}
    return render_page(
        "blend.html",
        title=title or "How much of the personalized model should each group get?",
        headline=headline,
        tone=tone,
        summary=summary,
        record=page_record(settings, blend_to_dict(blend, summary), input_hash=input_hash, source=source),
        blend=blend,
        cells=list(map(_cells, groups)),
        groups=groups,
        margin=margin,
        measure=measure_of(blend),
        meaning=Measure.of(blend.options).meaning,
        scale=_scale(groups, margin),
    )


def _cells(group: GroupShare) -> list[str]:
    figures = [*((group.bop, group.low) if group.share else (None, None)), group.full_bop]
    return [
        group_name(group.key),
        FINDINGS[group.verdict].capitalize(),
        f"{group.n:,}",
        percent(group.people),
        f"{group.share:.0%}",
        *(signed(np.nan if figure is None else figure) for figure in figures),
    ]


def _scale(groups: list[GroupShare], margin: float) -> Scale:
    values = [0, -margin, *(x for group in groups for x in (group.bop, group.low, group.full_bop or 0))]
    padding = 0.06 * (max(values) - min(values))
    padding = padding if padding > 1e-300 else 1.0
    return Scale(min(values) - padding, max(values) + padding)
