"""The columns that the user named. They are picked by position and renamed, so no name is ever parsed."""

from collections.abc import Collection, Hashable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from difflib import get_close_matches
from itertools import chain
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from jbop._errors import InputError
from jbop.auditing.inputs.groups import group_argument, group_columns
from jbop.auditing.inputs.labels import Label


@dataclass(frozen=True)
class TableColumn:
    """The user's column `name`, which the query calls `alias`."""

    argument: str
    name: Any
    alias: str
    dtype: Any

    @property
    def expr(self) -> nw.Expr:
        return nw.col(self.alias)

    @property
    def holds_numbers(self) -> bool:
        return self.dtype.is_numeric() or self.dtype == nw.Boolean

    @property
    def holds_fractions(self) -> bool:
        return self.dtype.is_float() or self.dtype.is_decimal()

    @property
    def precision(self) -> np.dtype:
        """In float32, 0.7 lies below the float64 0.7, so cuts and thresholds are rounded to this."""
        return np.dtype(str(self.dtype).lower() if self.dtype.is_float() else float)

    @property
    def numbers(self) -> nw.Expr:
        if not self.holds_numbers:
            raise self.error(f"must hold numbers, but its type is {self.dtype}; cast it")
        return self.expr if self.dtype == nw.Float64 else self.expr.cast(nw.Float64)

    @property
    def is_missing(self) -> nw.Expr:
        return self.expr.is_null() | self.expr.is_nan() if self.dtype.is_float() else self.expr.is_null()

    @property
    def is_whole(self) -> nw.Expr:
        bounded = self.numbers.clip(-(2.0**62), 2.0**62)  # some engines' floor is a 64-bit integer
        return bounded.floor() == bounded

    def indicator(self, label: Label) -> nw.Expr:
        """1.0 where it holds the label, else 0.0."""
        if not self.holds_numbers:
            is_label = self.expr.cast(nw.String) == nw.lit(str(label))
        elif isinstance(label, int | float):
            is_label = self.numbers == float(label)
        else:
            return nw.lit(0.0)
        return is_label.cast(nw.Float64)

    def error(self, fault: str, **remedy: Any) -> InputError:
        return InputError(f"the column {self.name!r} {fault}", self.argument, **remedy)


@dataclass(frozen=True)
class NamedTable:
    """A table with only the columns that an audit reads. A model has one column, or one for each class."""

    frame: nw.LazyFrame
    is_eager: bool
    label: TableColumn | None
    models: dict[str, list[TableColumn]]
    groups: dict[str, TableColumn]
    weights: TableColumn | None
    clusters: TableColumn | None

    @classmethod
    def checked(
        cls,
        table: Any,
        label: Any,
        models: Mapping[str, Any],
        groups: Any,
        weights: Any,
        clusters: Any,
        label_argument: str = "label",
    ) -> "NamedTable":
        """`models` has each model's column or columns under the name of its argument."""
        frame = _as_table(table)
        group_names = listed_names(groups, "groups")
        if len(group_columns(dict.fromkeys(group_names))) < len(group_names):
            raise InputError("names a column twice", "groups")
        single = {label_argument: label, "weights": weights, "clusters": clusters}
        wanted = {argument: [name] for argument, name in single.items() if name is not None}
        wanted |= {argument: listed_names(names, argument) for argument, names in models.items()}
        wanted |= {group_argument(str(name)): [name] for name in group_names}
        found = [(argument, name) for argument, names in wanted.items() for name in names]
        names = frame.columns
        picked = _picked(frame, [_position(names, name, argument) for argument, name in found])
        columns: dict[str, list[TableColumn]] = {argument: [] for argument in wanted}
        for (argument, name), typed in zip(found, picked.collect_schema().items(), strict=True):
            columns[argument].append(column := TableColumn(argument, name, *typed))
            if column.dtype.is_nested():
                raise column.error("holds lists or records; give each value a column of its own")
        label, weights, clusters = (columns.get(argument, [None])[0] for argument in single)
        return cls(
            picked.lazy(),
            isinstance(frame, nw.DataFrame),
            label,
            {argument: columns[argument] for argument in models},
            {str(name): columns[group_argument(str(name))][0] for name in group_names},
            weights,
            clusters,
        )

    def columns(self) -> list[TableColumn]:
        every = [
            self.label,
            *chain(*self.models.values()),
            *self.groups.values(),
            self.weights,
            self.clusters,
        ]
        return [column for column in every if column is not None]

    @contextmanager
    def named_in_errors(self) -> Iterator[None]:
        """Code that is shared with audits in memory knows no column's name, and its rows are not the table's."""
        try:
            yield
        except InputError as error:
            argument = self.label.argument if self.label and error.argument == "y" else error.argument
            names = ", ".join(repr(each.name) for each in self.columns() if each.argument == argument)
            is_named = not names or error.fault.startswith("the column")
            fault = error.fault if is_named else f"{error.fault} (in {names})"
            raise InputError(fault, argument, remedy=error.remedy) from None


def _as_table(table: Any) -> nw.DataFrame | nw.LazyFrame:
    try:
        frame = nw.from_native(table, pass_through=True)
    except nw.exceptions.DuplicateError:
        raise InputError("two columns have the same name", "table") from None
    if not isinstance(frame, nw.DataFrame | nw.LazyFrame):
        raise InputError(
            "must be a PySpark, DuckDB, Polars, Ibis, pandas or Arrow table, "
            f"not a {type(table).__name__}; for arrays use jbop.audit",
            "table",
        )
    return frame


def listed_names(names: Any, argument: str) -> list[Any]:
    listed = list(names) if isinstance(names, list | tuple) else [names]
    if not listed or not all(isinstance(name, str | int) for name in listed):
        raise InputError("must be a column's name, or a list of one or more names", argument)
    return listed


def _position(names: list[Any], name: Any, argument: str) -> int:
    if not isinstance(name, Hashable) or (isinstance(name, Collection) and not isinstance(name, str)):
        raise InputError(f"must be a column's name, not a {type(name).__name__}", argument)
    if names.count(name) > 1:
        raise InputError(f"the table has {names.count(name)} columns named {name!r}", argument)
    if name not in names:
        close = get_close_matches(str(name), list(map(str, names)), 3)
        hint = f"; the closest are {close}" if close else f"; the first are {names[:10]}"
        raise InputError(f"the table has no column {name!r}{hint}", argument)
    return names.index(name)


def _picked(frame: nw.DataFrame | nw.LazyFrame, positions: list[int]) -> nw.DataFrame | nw.LazyFrame:
    """narwhals would look a position up by its name, in which DuckDB and Spark parse dots and quotes."""
    native: Any = frame.to_native()
    if frame.implementation.is_duckdb():
        return nw.from_native(
            native.project(", ".join(f"#{at + 1} AS c{i}" for i, at in enumerate(positions)))
        )
    if frame.implementation.is_spark_like():
        frame = nw.from_native(native.toDF(*(f"at{at}" for at in range(len(frame.columns)))))
    return frame.select(nw.nth(at).alias(f"c{i}") for i, at in enumerate(positions))
