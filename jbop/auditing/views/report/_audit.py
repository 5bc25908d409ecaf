"""An audit's page."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from jbop.auditing.results.audit import Audit, GroupResult
from jbop.auditing.results.plan import Plan
from jbop.auditing.views.findings import groups_to_show, has_loss, shows_loss, worst_first
from jbop.auditing.views.measure import Measure
from jbop.auditing.views.report._frame import page_record, render_page, signed
from jbop.auditing.views.report._needs import data_needs
from jbop.auditing.views.text import counted, joined, model_names, printable
from jbop.auditing.views.wording import blend_advice, verdict_sentence

TONES = {
    "all_benefit": "benefits",
    "some_harmed": "harmed",
    "none_harmed": "not_harmed",
    "undecided": "undecided",
}
_MOST_BEHIND = 5


def audit_report(
    audit: Audit,
    planned: Plan | None,
    title: str | None,
    names: Sequence[str] | None,
    input_hash: str | None,
    source: Mapping[str, str] | None,
) -> str:
    names = None if names is None else model_names(names)
    challenger = names[1] if names else None
    groups, margin = groups_to_show(audit), audit.options.margin
    figures = audit.to_dict() if input_hash is None else None
    return render_page(
        "audit.html",
        title=f"Does every group gain from {challenger or 'the personalized model'}?"
        if title is None
        else title,
        headline=headline(audit),
        tone=TONES[audit.verdict],
        summary=verdict_sentence(audit, challenger),
        record=page_record(shown_settings(audit), figures, input_hash=input_hash, source=source),
        advice=blend_advice(audit).replace("`", ""),
        audit=audit,
        behind=_behind(audit),
        gamma=_gamma(audit),
        grouping=grouping(audit),
        groups=groups,
        guarantees=guarantees(audit.groups, "group"),
        margin=margin,
        measure=Measure.of(audit.options),
        names=names,
        needs=data_needs(audit, groups, planned),
    )


def headline(audit: Audit) -> str:
    group = "group of enough rows" if audit.too_small else "group"
    if audit.verdict == "all_benefit":
        return f"Every {group} gains"
    if audit.verdict == "some_harmed":
        return "At least one group is harmed"
    but = ", but a loss is shown" * shows_loss(audit)
    return ("Undecided" if audit.verdict == "undecided" else f"No {group} is harmed beyond the margin") + but


def grouping(audit: Audit) -> str:
    columns, depth = joined([printable(name) for name in audit.columns]), audit.options.depth
    if depth is None or len(audit.columns) == 1:
        return columns
    return f"{columns}, each alone" + f" and in every combination of up to {depth}" * (depth > 1)


def guarantees(groups: Iterable[GroupResult], noun: str) -> str:
    counts = Counter(group.guarantee for group in groups).most_common()
    return joined([kind + f" for {counted(count, noun)}" * (len(counts) > 1) for kind, count in counts])


def shown_settings(audit: Audit) -> dict[str, Any]:
    uses_seed = audit.options.bounded_by.needs_all_rows
    return {name: value for name, value in audit.settings.items() if name != "seed" or uses_seed}


def _behind(audit: Audit) -> list[GroupResult]:
    """The groups that the verdict turns on."""
    worst = worst_first(audit.groups, _MOST_BEHIND)
    cause = TONES[audit.verdict]
    return [
        group
        for group in worst
        if group.verdict != "benefits" and (group.verdict == cause or has_loss(group))
    ]


def _gamma(audit: Audit) -> str:
    absent = "hidden" if audit.options.min_cell else "undefined"
    estimate, low, high = (absent if math.isnan(x) else signed(x) for x in vars(audit.gamma).values())
    return f"{estimate} (lower bound {low}, upper bound {high})"
