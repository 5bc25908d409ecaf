"""Filling in the report's template."""

import hashlib
import json
import math
from collections import Counter
from collections.abc import Mapping
from typing import Any

from jbop import __version__
from jbop._errors import INSTALL_EXTRA
from jbop.auditing.presentation.forest import COLOURS, VERDICTS, Scale, groups_to_show
from jbop.auditing.presentation.report._needs import data_needs
from jbop.auditing.presentation.text import counted, group_name, number, printable
from jbop.auditing.presentation.wording import confidence, measure_name, rests_on_joint_test, verdict_sentence
from jbop.auditing.results.audit import AuditRecord, GroupResult
from jbop.auditing.results.audit_json import audit_to_dict
from jbop.auditing.results.plan import PlanRecord

_MOST_UNOBSERVED = 50
_HEADLINES = {
    "all_benefit": ("Every group gains", "benefits"),
    "some_harmed": ("At least one group is harmed", "harmed"),
    "none_harmed": ("No group is harmed beyond the margin", "not_harmed"),
    "undecided": ("Undecided", "undecided"),
}
_SETTINGS = {
    "loss": "Loss",
    "method": "Interval method",
    "alpha": "Error rate allowed (alpha)",
    "epsilon": "Gain that matters (epsilon)",
    "missing": "On a missing value",
    "positive": "Positive class",
    "min_cell": "Least group size shown",
}


def render(
    audit: AuditRecord,
    planned: PlanRecord | None,
    *,
    input_hash: str | None = None,
    source: Mapping[str, str] | None = None,
) -> str:
    """One HTML page with no scripts and no outside resources. `source` holds named facts about the input."""
    try:
        import jinja2
    except ModuleNotFoundError as error:
        message = f"the HTML report needs jinja2. {INSTALL_EXTRA}"
        raise ModuleNotFoundError(message, name="jinja2") from error
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, ""),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    environment.filters.update(
        count="{:,}".format,
        counted=counted,
        interval=_interval,
        name=group_name,
        number=_number,
        p_value=_p_value,
        signed=_signed,
    )
    groups, margin = groups_to_show(audit), audit.options.margin
    headline, tone = _HEADLINES[audit.verdict]
    return environment.get_template("report.html").render(
        audit=audit,
        summary=verdict_sentence(audit),
        attributes=_listed([printable(name) for name in audit.columns]),
        colours=COLOURS,
        confidence=confidence(audit),
        gamma=_gamma(audit),
        groups=groups,
        guarantees=_guarantees(audit),
        has_joint_finding=any(rests_on_joint_test(group, margin) for group in groups),
        has_mixed_guarantees=len({group.guarantee for group in audit.groups}) > 1,
        has_unbounded=any(group.guarantee == "none" and not group.hidden for group in groups),
        headline=headline,
        margin=margin,
        measure=measure_name(audit),
        needs=data_needs(audit, groups, planned),
        record=_record(audit, input_hash, source or {}),
        scale=Scale.of([*groups, audit.overall], margin),
        score=_score(audit),
        tally=Counter(group.verdict for group in audit.groups),
        tone=tone,
        unobserved=audit.unobserved[:_MOST_UNOBSERVED],
        verdicts=VERDICTS,
    )


def _number(value: float, *, signed: bool = False) -> str:
    return "–" if math.isnan(value) else number(value, signed=signed).replace("-", "−").replace("inf", "∞")


def _signed(value: float) -> str:
    return _number(value, signed=True)


def _interval(group: GroupResult) -> str:
    return "no bound" if group.guarantee == "none" else f"{_signed(group.low)} to {_signed(group.high)}"


def _p_value(group: GroupResult) -> str:
    return "–" if group.guarantee == "none" else "<0.001" if group.p_value < 0.001 else f"{group.p_value:.3f}"


def _gamma(audit: AuditRecord) -> str:
    absent = "hidden" if audit.options.min_cell else "unknown"
    estimate, low, high = (absent if math.isnan(x) else _signed(x) for x in vars(audit.gamma).values())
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


def _record(audit: AuditRecord, input_hash: str | None, source: Mapping[str, str]) -> dict[str, str]:
    def written(value: Any) -> str:
        return ("no", "yes")[value] if isinstance(value, bool) else printable(str(value))

    settings = {
        _SETTINGS.get(name, name.replace("_", " ").capitalize()): value
        for name, value in audit.settings.items()
        if value is not None and (name != "seed" or audit.options.bounded_by.needs_all_rows)
    }
    if input_hash is None:
        figures = hashlib.sha256(
            json.dumps(audit_to_dict(audit, verdict_sentence(audit)), sort_keys=True).encode()
        ).hexdigest()
        input_hash = f"{figures} (SHA-256 of this audit's JSON; the rows themselves were not hashed)"
    facts = {"Version": f"jbop {__version__}", **source, "Hash of the input": input_hash}
    return {name: written(value) for name, value in (facts | settings).items()}
