"""The columns that the user named. They are picked by position and renamed, so no name is ever parsed."""

from collections.abc import Collection, Hashable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from difflib import get_close_matches
from itertools import chain
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from jbop._errors import InputError
from jbop.auditing.inputs.columns import as_numbers
from jbop.auditing.inputs.groups import group_argument, group_columns
from jbop.auditing.inputs.ids import encode_ids
from jbop.auditing.inputs.labels import Label, Labels, declared_order, encode_labels, plain_label
from jbop.auditing.inputs.survival import refuse_survival
from jbop.auditing.summaries.tables._engines import Frame, as_float, has_operation, picked, still_collated


@dataclass(frozen=True)
class TableColumn:
    """The user's column `name`, which the query calls `alias`."""

    argument: str
    name: Any
    alias: str
    dtype: Any
    has_nan: bool = True

    @property
    def expr(self) -> nw.Expr:
        return nw.col(self.alias)

    @property
    def aliases(self) -> list[str]:
        return [self.alias]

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
        if self.dtype == nw.Boolean:
            return as_float(self.expr)
        return self.expr if self.dtype == nw.Float64 else self.expr.cast(nw.Float64)

    @property
    def is_missing(self) -> nw.Expr:
        if self.dtype.is_float() and self.has_nan:
            return self.expr.is_null() | self.expr.is_nan()
        return self.expr.is_null()

    @property
    def is_missing_id(self) -> nw.Expr:
        """As in `plain_id`."""
        if self.holds_numbers:
            return self.is_missing
        return self.is_missing | self.expr.cast(nw.String).str.strip_chars().is_in(["", "."])

    @property
    def order(self) -> list[Label] | None:
        return list(map(plain_label, self.dtype.categories)) if isinstance(self.dtype, nw.Enum) else None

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
            is_label = self.expr.is_null() & ~self.expr.is_null()
        return as_float(is_label)

    def restored(self, values: nw.Series) -> Any:
        """What the engine brought back of this column, as it is stored."""
        return values.to_native()

    def labels(self, values: nw.Series) -> Labels:
        """The same with the identity that it has in memory."""
        if self.argument == "clusters":
            return encode_ids(self.restored(values))
        return encode_labels(self.restored(values), self.argument)

    def error(self, fault: str, **remedy: Any) -> InputError:
        return InputError(f"the column {self.name!r} {fault}", self.argument, **remedy)


@dataclass(frozen=True, kw_only=True, eq=False)
class CodedColumn(TableColumn):
    """A column that was in memory, and that the engine sees as positions in `levels`.

    Attributes:
        numbers_alias: The column with its values as floats, if they are numbers.
    """

    levels: list[Label]
    declared: list[Label] | None
    numbers_alias: str | None

    @property
    def aliases(self) -> list[str]:
        return [self.alias] if self.numbers_alias is None else [self.alias, self.numbers_alias]

    @property
    def holds_numbers(self) -> bool:
        return self.numbers_alias is not None

    @property
    def numbers(self) -> nw.Expr:
        return super().numbers if self.numbers_alias is None else nw.col(self.numbers_alias)

    @property
    def is_missing(self) -> nw.Expr:
        return self._holds(None)

    @property
    def is_missing_id(self) -> nw.Expr:
        return self.is_missing

    @property
    def order(self) -> list[Label] | None:
        return self.declared

    def indicator(self, label: Label) -> nw.Expr:
        return as_float(self._holds(label))

    def restored(self, values: nw.Series) -> Labels:
        return Labels(values.to_numpy().astype(np.int32), self.levels)

    def _holds(self, label: Label) -> nw.Expr:
        return self.expr == (self.levels.index(label) if label in self.levels else -1)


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
        refuse_survival(label, "a table's engine", label_argument)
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
        frame = picked(frame, [_position(names, name, argument) for argument, name in found])
        collated = still_collated(frame)
        has_nan = has_operation(frame, "IsNan")
        columns: dict[str, list[TableColumn]] = {argument: [] for argument in wanted}
        for (argument, name), (alias, dtype) in zip(found, frame.collect_schema().items(), strict=True):
            column = TableColumn(argument, name, alias, dtype, has_nan)
            if dtype.is_nested():
                raise column.error("holds lists or records; give each value a column of its own")
            if alias in collated:
                raise column.error(
                    "has a collation under which its engine takes different text for one label; "
                    "give it a binary collation"
                )
            if isinstance(frame, nw.DataFrame):
                is_scored = argument in (label_argument, "weights", *models)
                frame, column = _read_in_memory(frame, column, is_scored)
            columns[argument].append(column)
        label, weights, clusters = (columns.get(argument, [None])[0] for argument in single)
        return cls(
            frame.lazy(),
            isinstance(frame, nw.DataFrame),
            label,
            {argument: columns[argument] for argument in models},
            {str(name): columns[group_argument(str(name))][0] for name in group_names},
            weights,
            clusters,
        )

    def with_models(self, models: Collection[str]) -> "NamedTable":
        return replace(self, models={name: each for name, each in self.models.items() if name in models})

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


def _read_in_memory(
    frame: nw.DataFrame, column: TableColumn, is_scored: bool
) -> tuple[nw.DataFrame, TableColumn]:
    """pandas and Arrow hold more types than they can compute with, so `jbop.audit`'s own code reads those.

    `is_scored` says that the column names no group or cluster, so that its numbers need no labels.
    """
    native = frame.get_column(column.alias).to_native()
    is_plain = column.holds_numbers and not column.dtype.is_decimal()
    if frame.implementation.is_pandas_like():
        is_plain = is_plain and isinstance(native.dtype, np.dtype)
    if is_plain:
        return frame, column

    def added(frame: nw.DataFrame, alias: str, values: np.ndarray) -> nw.DataFrame:
        return frame.with_columns(nw.new_series(alias, values, backend=frame.implementation))

    numbers = None
    if column.dtype != nw.String:
        with suppress(InputError):
            numbers = as_numbers(native, column.argument).astype(column.precision)
    # As floats, long whole numbers would run together.
    if (
        is_scored
        and numbers is not None
        and not (column.dtype.is_integer() and (abs(numbers) >= 2**53).any())
    ):
        frame = added(frame, column.alias, numbers)
        return frame, replace(column, dtype=frame.schema[column.alias])
    labels = column.labels(frame.get_column(column.alias))
    frame = added(frame, column.alias, labels.codes.astype(np.int32))
    numbers_alias = None
    if numbers is not None:
        numbers_alias = f"{column.alias}_numbers"
        frame = added(frame, numbers_alias, numbers.astype(float))
    return frame, CodedColumn(
        **vars(column), levels=labels.levels, declared=declared_order(native), numbers_alias=numbers_alias
    )


def _as_table(table: Any) -> Frame:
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
