"""The self-contained HTML report behind `Audit.to_html` and `jbop audit --html`."""

from jbop.auditing.presentation.report._page import render

__all__ = ["render"]
