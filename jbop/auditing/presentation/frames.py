"""Results as dataframes and as CSV, with one row a group."""

import csv
import io
import math
import os
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from jbop.auditing.inputs.labels import Label
from jbop.auditing.inputs.options import check_choice
from jbop.auditing.results.atomic_write import write_whole

Columns = dict[str, list[Any]]

_BACKENDS = ("pandas", "polars", "pyarrow")
_FORMULA = re.compile(r"(?![+-]?[\d.]+$)\s*[=+\-@]|[\t\r]")


class Tabular(ABC):
    """A result with one row a group."""

    @abstractmethod
    def _columns(self) -> Columns: ...

    def to_frame(self, backend: str = "pandas") -> Any:
        """One row a group, as a `"pandas"`, `"polars"` or `"pyarrow"` table. An absent bound is ∓∞."""
        chosen: Any = check_choice(backend, _BACKENDS, "backend")
        columns = {name: _of_one_type(values, backend) for name, values in self._columns().items()}
        return nw.from_dict(columns, backend=chosen).to_native()

    def to_csv(self, path: str | os.PathLike[str] | None = None) -> str:
        """The same table as CSV, also written to `path` if one is given. An absent figure is an empty cell.

        Text that a spreadsheet would run as a formula gets an apostrophe in front.
        """
        columns, text = self._columns(), io.StringIO()
        csv.writer(text).writerows(map(_cell, row) for row in (columns, *zip(*columns.values(), strict=True)))
        if path is not None:
            write_whole(path, text.getvalue())
        return text.getvalue()


def group_table(
    keys: Sequence[Mapping[str, Label]], figures: Columns, leading: Columns | None = None
) -> Columns:
    """The groups' labels between the `leading` columns and the figures.

    Where groups overlap, `attributes` says which columns define each, since the others are empty.
    """
    names, leading = list(dict.fromkeys(name for key in keys for name in key)), dict(leading or {})
    if any(len(key) < len(names) for key in keys):
        leading["attributes"] = [" × ".join(key) for key in keys]
    for name in names:
        title = name
        while title in figures or title in leading or (title != name and title in names):
            title += " (group)"
        leading[title] = [key.get(name) for key in keys]
    return leading | figures


def fields_of(records: Sequence[Any], names: Iterable[str]) -> Columns:
    return {name: [getattr(record, name) for record in records] for name in names}


def _of_one_type(values: list[Any], backend: str) -> Any:
    """Labels are never retyped, where the library can hold a mixture."""
    kinds = set(map(type, values))
    if backend == "pandas":
        return np.array(values, object) if len(kinds) > 1 and kinds != {float, type(None)} else values
    return [x if x is None else str(x) for x in values] if len(kinds - {type(None)}) > 1 else values


def _cell(value: Any) -> Any:
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value
