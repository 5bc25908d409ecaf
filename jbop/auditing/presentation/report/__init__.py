"""Self-contained HTML pages. Each is a template that extends `templates/base.html`."""

from jbop.auditing.presentation.report._audit import audit_report
from jbop.auditing.presentation.report._frame import page_record, render_page

__all__ = ["audit_report", "page_record", "render_page"]
