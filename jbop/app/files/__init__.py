"""Reading tables for the command line, in batches. Nothing here is public API."""

from jbop.app.files._harness import (
    DOC_HASH,
    DOC_ID,
    FILTER,
    SHARES_CORRECT,
    TASK,
    common_metrics,
    logged_samples,
)
from jbop.app.files._parts import Part, find_parts
from jbop.app.files._reader import AbsentColumnError, ReadOptions, shown
from jbop.app.files._table import Table, WantedColumns

__all__ = [
    "DOC_HASH",
    "DOC_ID",
    "FILTER",
    "SHARES_CORRECT",
    "TASK",
    "AbsentColumnError",
    "Part",
    "ReadOptions",
    "Table",
    "WantedColumns",
    "common_metrics",
    "find_parts",
    "logged_samples",
    "shown",
]
