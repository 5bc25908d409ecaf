"""A gate as a sentence and a table, for a terminal or a notebook."""

from jbop.auditing.presentation.text import html_table, text_table, wrapped
from jbop.auditing.results.gate import GateRecord


def gate_sentence(gate: GateRecord) -> str:
    return "; ".join(f"{name}: {verdict.replace('_', ' ')}" for name, verdict in gate.verdicts.items()) + "."


def as_text(gate: GateRecord) -> str:
    header, rows = _table(gate)
    return f"{wrapped(gate_sentence(gate))}\n\n{text_table(header, rows, text_columns=range(len(header)))}"


def as_html(gate: GateRecord) -> str:
    header, rows = _table(gate)
    return html_table(header, rows, text_columns=range(len(header)), above=[gate_sentence(gate)])


def _table(gate: GateRecord) -> tuple[list[str], list[list[str]]]:
    rows = [
        [name, *(gate.audits[name, metric].verdict.replace("_", " ") for metric in gate.metrics)]
        for name in gate.candidates
    ]
    return ["candidate", *gate.metrics], rows
