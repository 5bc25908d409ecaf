"""Summaries that a table's own engine computes, through narwhals.

The engine groups the rows by their group, their fault, and the few facts that decide how they are read, such as
the label and each prediction's side of the threshold. Each line of its answer is a *bundle* of rows. The host
reads one stand-in row for each bundle with the code that reads rows in memory, so both decide alike.
"""

from jbop.auditing.summaries.tables._columns import NamedTable, listed_names
from jbop.auditing.summaries.tables._summaries import summarize_table

__all__ = ["NamedTable", "listed_names", "summarize_table"]
