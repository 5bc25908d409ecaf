"""Reading tables for the command line, in batches. Nothing here is public API."""

from jbop.app.files._parts import Part, find_parts
from jbop.app.files._reader import ReadOptions, shown
from jbop.app.files._table import Table, WantedColumns

__all__ = ["Part", "ReadOptions", "Table", "WantedColumns", "find_parts", "shown"]
