"""Self-contained HTML pages. Each is a template that extends `templates/base.html`."""

from jbop.auditing.presentation.report._audit import audit_report
from jbop.auditing.presentation.report._blend import blend_report
from jbop.auditing.presentation.report._explanations import explanations_report
from jbop.auditing.presentation.report._frame import page_record, render_page
from jbop.auditing.presentation.report._gate import gate_report
from jbop.auditing.presentation.report._monitor import monitor_report

__all__ = [
    "audit_report",
    "blend_report",
    "explanations_report",
    "gate_report",
    "monitor_report",
    "page_record",
    "render_page",
]
