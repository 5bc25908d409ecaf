"""Reading tables for the command line, in batches. Nothing here is public API."""

from jbop.app.files._labels import bin_labels
from jbop.app.files._parts import Part, find_parts, sha256
from jbop.app.files._rows import Roles, Rows
from jbop.app.files._table import Options

__all__ = ["Options", "Part", "Roles", "Rows", "bin_labels", "find_parts", "sha256"]
