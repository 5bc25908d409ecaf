"""An audit's page."""

import math
from collections import Counter
from collections.abc import Mapping

from jbop.auditing.presentation.forest import groups_to_show
from jbop.auditing.presentation.report._frame import page_record, render_page, signed
from jbop.auditing.presentation.report._needs import data_needs
from jbop.auditing.presentation.text import counted, printable
from jbop.auditing.presentation.wording import confidence, measure_name, rests_on_joint_test, verdict_sentence
from jbop.auditing.results.audit import AuditRecord
from jbop.auditing.results.audit_json import audit_to_dict
from jbop.auditing.results.plan import PlanRecord

_MOST_UNOBSERVED = 50
_HEADLINES = {
    "all_benefit": ("Every group gains", "benefits"),
    "some_harmed": ("At least one group is harmed", "harmed"),
    "none_harmed": ("No group is harmed beyond the margin", "not_harmed"),
    "undecided": ("Undecided", "undecided"),
}


def audit_report(
    audit: AuditRecord,
    planned: PlanRecord | None,
    *,
    input_hash: str | None = None,
    source: Mapping[str, str] | None = None,
) -> str:
    """`source` holds named facts about the input."""
    groups, margin = groups_to_show(audit), audit.options.margin
    headline, tone = _HEADLINES[audit.verdict]
    uses_seed = audit.options.bounded_by.needs_all_rows
    settings = {name: value for name, value in audit.settings.items() if name != "seed" or uses_seed}
    return render_page(
        "audit.html",
        title="Does every group gain from the personalized model?",
        audit=audit,
        summary=verdict_sentence(audit),
        attributes=_listed([printable(name) for name in audit.columns]),
        confidence=confidence(audit),
        gamma=_gamma(audit),
        groups=groups,
        guarantees=_guarantees(audit),
        has_joint_finding=any(rests_on_joint_test(group, margin) for group in groups),
        has_unbounded=any(group.guarantee == "none" and not group.hidden for group in groups),
        headline=headline,
        margin=margin,
        measure=measure_name(audit),
        needs=data_needs(audit, groups, planned),
        record=page_record(
            settings, audit_to_dict(audit, verdict_sentence(audit)), input_hash=input_hash, source=source
        ),
        score=_score(audit),
        tone=tone,
        unobserved=audit.unobserved[:_MOST_UNOBSERVED],
    )


def _gamma(audit: AuditRecord) -> str:
    absent = "hidden" if audit.options.min_cell else "unknown"
    estimate, low, high = (absent if math.isnan(x) else signed(x) for x in vars(audit.gamma).values())
    return f"{estimate} ({confidence(audit)} lower bound {low}, upper bound {high})"


def _guarantees(audit: AuditRecord) -> str:
    counts = Counter(group.guarantee for group in audit.groups)
    if len(counts) == 1:
        return audit.groups[0].guarantee
    return _listed([f"{kind} for {counted(count, 'group')}" for kind, count in counts.most_common()])


def _score(audit: AuditRecord) -> str:
    metric = audit.options.measured
    direction = "higher" if metric.higher_is_better else "lower"
    return f"{audit.options.measure or metric.title}, where {direction} is better"


def _listed(names: list[str]) -> str:
    return " and ".join(filter(None, (", ".join(names[:-1]), names[-1])))
