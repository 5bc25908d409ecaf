"""Results as dataframes and as CSV, with one row a group."""

import csv
import io
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from jbop.auditing.inputs.labels import Label
from jbop.auditing.inputs.options import check_choice

Columns = dict[str, list[Any]]

GROUP_FIELDS = ("n", "generic", "personalized", "bop", "low", "high", "p_value", "verdict", "guarantee")
"""The columns of an audit's group."""

_BACKENDS = ("pandas", "polars", "pyarrow")
_FORMULA = re.compile(r"(?![+-]?[\d.]+$)\s*[=+\-@]|[\t\r]")


def frame_of(columns: Columns, backend: str) -> Any:
    chosen: Any = check_choice(backend, _BACKENDS, "backend")
    typed = {name: _of_one_type(values, backend) for name, values in columns.items()}
    return nw.from_dict(typed, backend=chosen).to_native()


def csv_of(columns: Columns) -> str:
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(map(as_cell, columns))
    writer.writerows(map(as_cell, row) for row in zip(*columns.values(), strict=True))
    return text.getvalue()


def group_table(
    keys: Sequence[Mapping[str, Label]], figures: Columns, leading: Columns | None = None
) -> Columns:
    """The groups' labels between the `leading` columns and the figures.

    Where groups overlap, `attributes` says which columns define each, since the others are empty.
    """
    names = list(dict.fromkeys(name for key in keys for name in key))
    leading = dict(leading or {})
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


def as_cell(value: Any) -> Any:
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value
