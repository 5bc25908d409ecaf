"""Self-contained HTML pages. Each is a template that extends `templates/base.html`."""

from jbop.auditing.views.report._audit import (
    TONES,
    audit_report,
    grouping,
    guarantees,
    headline,
    shown_settings,
)
from jbop.auditing.views.report._explanations import explanations_report
from jbop.auditing.views.report._frame import page_record, render_page, signed

__all__ = [
    "TONES",
    "audit_report",
    "explanations_report",
    "grouping",
    "guarantees",
    "headline",
    "page_record",
    "render_page",
    "shown_settings",
    "signed",
]
