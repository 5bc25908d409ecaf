"""One page for a whole gate."""

from collections.abc import Mapping
from typing import Any

from jbop.auditing.presentation import gate_table
from jbop.auditing.presentation.findings import audit_finding
from jbop.auditing.presentation.measure import Measure, capitalized
from jbop.auditing.presentation.report._audit import TONES, grouping, guarantees, headline, shown_settings
from jbop.auditing.presentation.report._frame import page_record, render_page
from jbop.auditing.presentation.text import check_text, counted, printable
from jbop.auditing.presentation.wording import confidence
from jbop.auditing.results.audit import AuditRecord
from jbop.auditing.results.gate import GateRecord

# The audits share this many rows of plots, so that the page stays one that can be read and printed.
_GROUPS_IN_ALL = 300
_FEWEST_GROUPS = 12


def gate_report(
    gate: GateRecord,
    figures: Any,
    title: str | None,
    generic_name: str | None,
    input_hash: str | None,
    source: Mapping[str, str] | None,
) -> str:
    """`figures` is the gate's JSON."""
    generic = None if generic_name is None else check_text(generic_name, "generic_name")
    verdicts, first, metrics = gate_table.best_first(gate), gate_table.first_audit(gate), gate.metrics
    candidates = [
        {
            "name": printable(name),
            "tone": TONES[verdict],
            "outcome": gate_table.outcome(verdict),
            "reasons": " ".join(gate_table.reasons(gate, name, verdict)),
            "sections": [_section(gate.audits[name, metric]) for metric in metrics],
        }
        for name, verdict in verdicts.items()
    ]
    passing = [printable(name) for name, verdict in verdicts.items() if verdict in gate_table.PASSING]
    winners = (
        f"Candidate {passing[0]} passes"
        if len(passing) == 1
        else f"{counted(len(passing), 'candidate')} pass"
    )
    return render_page(
        "gate.html",
        title=f"Which candidates may replace {generic or 'the generic model'}?" if title is None else title,
        headline=winners if passing else "No candidate passes",
        tone=TONES[next(iter(verdicts.values()))],
        summary=gate_table.decision(gate).removeprefix("No candidate passes. "),
        record=page_record(_settings(gate), figures, input_hash=input_hash, source=source),
        advice=gate_table.advice(gate),
        audits=gate.audits.values(),
        candidates=candidates,
        confidence=confidence(first),
        first=first,
        generic=generic,
        grouping=grouping(first),
        guarantees=guarantees(
            (group for audit in gate.audits.values() for group in audit.groups), "interval"
        ),
        limits=" ".join(gate_table.limits(gate)),
        most=max(_FEWEST_GROUPS, _GROUPS_IN_ALL // len(gate.audits)),
        notes=gate_table.gate_notes(gate),
    )


def _section(audit: AuditRecord) -> dict[str, Any]:
    measure = Measure.of(audit.options)
    return {
        "audit": audit,
        "measure": measure,
        "title": capitalized(measure.name),
        "headline": headline(audit),
        "finding": capitalized(audit_finding(audit)),
        "tone": TONES[audit.verdict],
    }


def _settings(gate: GateRecord) -> dict[str, Any]:
    """A setting on which the metrics differ is given for each of them."""
    own = {metric: shown_settings(gate.audits[gate.candidates[0], metric]) for metric in gate.metrics}
    settings: dict[str, Any] = {"metrics": ", ".join(own)}
    for name in dict.fromkeys(
        name for each in own.values() for name in each if name not in ("loss", "metric")
    ):
        values = {metric: each[name] for metric, each in own.items() if each.get(name) is not None}
        if len(values) == len(own) and len(set(map(str, values.values()))) == 1:
            settings[name] = values[gate.metrics[0]]
        elif values:
            settings[name] = values
    return settings
