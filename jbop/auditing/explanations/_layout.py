"""A model's input, whatever its shape and types, as a matrix of floats to mask, and back."""

import math
from collections.abc import Callable, Hashable, Iterable
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from jbop._errors import InputError
from jbop.auditing.inputs.columns import as_array, as_frame, as_numbers, first_row, is_missing


class InputLayout:
    """How `x` is laid out. With `own_types`, its columns may hold text or categories, which are numbered.

    Attributes:
        shape: Of `x`, with the rows first.
    """

    def __init__(self, x: Any, *, own_types: bool) -> None:
        frame = as_frame(x, "x") if own_types else None
        self._columns = [] if frame is None else [frame.get_column(name) for name in frame.columns]
        self._categories = {
            j: _Categories(column.name, column.to_list(), _declared_categories(column))
            for j, column in enumerate(self._columns)
            if _is_categorical(column)
        }
        array = as_array(x, "x") if frame is None else frame
        self.shape: tuple[int, ...] = (len(array), *(array.shape[1:] or [1]))
        if 0 in self.shape:
            raise InputError(f"must have at least one row and one column, not shape {self.shape}", "x")
        if own_types and isinstance(array, np.ndarray) and array.ndim <= 2:
            columns = enumerate(array.reshape(self.shape).T)
            self._categories = {j: _Categories(j, cells) for j, cells in columns if not _holds_numbers(cells)}

    def matrix(self, values: Any, argument: str) -> np.ndarray:
        """`[rows, columns]` floats, of `x` or of baselines with the same columns. NaN is missing."""
        if self._categories:
            frame = as_frame(values, argument)
            columns = (
                as_array(values, argument).reshape(-1, self.shape[1]).T
                if frame is None
                else [
                    c.to_list() if j in self._categories else c.to_numpy()
                    for j, c in enumerate(frame.iter_columns())
                ]
            )
            readers = [
                self._categories[j].numbers if j in self._categories else as_numbers
                for j in range(len(columns))
            ]
            values = np.column_stack(
                [read(cells, argument) for read, cells in zip(readers, columns, strict=True)]
            )
        return as_floats(values, argument).reshape(-1, math.prod(self.shape[1:]))

    def column_name(self, column: int) -> str:
        """As a message should give it."""
        if self._columns:
            return f"column {self._columns[column].name!r}"
        place = ", ".join(map(str, np.unravel_index(column, self.shape[1:])))
        return f"x[:, {place}]"

    def spread_over_row(self, values: Any) -> np.ndarray | None:
        """One of `values` for each column, or None if they do not fit. An image's channels may share theirs."""
        cells, row = np.asarray(values, object), (1, *self.shape[1:])
        for shape in (cells.shape, cells.shape + (1,) * (len(row) - 1 - cells.ndim)):
            if len(shape) <= len(row) and all(
                a in (1, b) for a, b in zip(shape[::-1], row[::-1], strict=False)
            ):
                return np.broadcast_to(cells.reshape(shape), row).ravel()
        return cells if cells.shape == (math.prod(row),) else None

    def mean(self, x: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
        """`[columns]` over the values that are present. Categories have no mean, and take the commonest one."""
        means = np.ma.filled(
            np.ma.average(np.ma.masked_invalid(x.astype(float)), axis=0, weights=weights), np.nan
        )
        for j in self._categories:
            if (known := ~np.isnan(x[:, j])).any():
                means[j] = np.bincount(
                    x[known, j].astype(int), None if weights is None else weights[known]
                ).argmax()
        return means

    def restorer(self, baselines: np.ndarray) -> Callable[[np.ndarray], Any]:
        """A function from masked `[rows, columns]` to what the model takes."""
        if not self._columns:
            return self._as_array
        backend = self._columns[0].implementation
        # Decided once, so that every batch has the same types.
        keeps_type = [
            _can_hold(column, values) for column, values in zip(self._columns, baselines.T, strict=True)
        ]

        def restored(j: int, values: np.ndarray) -> nw.Series:
            column = self._columns[j]
            if j in self._categories:
                labels, codes = self._categories[j].labels(values)
                return nw.maybe_reset_index(_series_like(column, labels)[codes])
            if not keeps_type[j]:
                return nw.new_series(column.name, values, backend=backend)
            return _series_like(column, values)

        return lambda points: nw.from_dict(
            {self._columns[j].name: restored(j, values) for j, values in enumerate(points.T)}
        ).to_native()

    def _as_array(self, points: np.ndarray) -> np.ndarray:
        cells = points.astype(object) if self._categories else points
        for j, categories in self._categories.items():
            labels, codes = categories.labels(points[:, j])
            cells[:, j] = np.array(labels, object)[codes]
        return cells.reshape(len(points), *self.shape[1:])


class _Categories:
    """The labels of one column, numbered as they come. `declared` are the only ones that its type allows."""

    def __init__(self, name: Hashable, cells: Any, declared: list[Any] | None = None) -> None:
        self._name, self._declared = name, declared
        self._numbers: dict[Any, int] = {}
        self._missing = next((cell for cell in cells if is_missing(cell)), None)
        self._types = tuple({type(cell) for cell in cells})

    def numbers(self, cells: Iterable[Any], argument: str) -> np.ndarray:
        return np.array(
            [np.nan if is_missing(cell) else self._number(cell, argument) for cell in cells], float
        )

    def labels(self, numbers: np.ndarray) -> tuple[list[Any], np.ndarray]:
        """The labels that `numbers` use, and each one's position among them."""
        used, codes = np.unique(numbers, return_inverse=True)
        labels = list(self._numbers)
        return [self._missing if math.isnan(n) else labels[int(n)] for n in used], codes

    def _number(self, label: Any, argument: str) -> int:
        if not isinstance(label, Hashable):
            raise InputError(
                f"must hold numbers or labels, but column {self._name!r} holds {label!r}", argument
            )
        if label not in self._numbers and not (
            isinstance(label, self._types) if self._declared is None else label in self._declared
        ):
            raise InputError(
                f"{label!r} is not a value that column {self._name!r} can hold; give a row of values, such as one "
                "of the training rows, or 'mean', which takes the commonest category",
                argument,
            )
        return self._numbers.setdefault(label, len(self._numbers))


def as_floats(values: Any, argument: str) -> np.ndarray:
    array = as_numbers(values, argument)
    if array.dtype.kind != "f" or array.itemsize < 4:
        array = array.astype(float)
    if np.isinf(array).any():
        raise InputError("holds an infinite value", argument, first_row(np.isinf(array)))
    return array


def _holds_numbers(cells: np.ndarray) -> bool:
    try:
        return as_numbers(cells, "x").ndim == 1
    except InputError:
        return False


def _is_categorical(column: nw.Series) -> bool:
    """Whole numbers too large for a float, such as hashes, count as labels too."""
    if column.dtype.is_integer():
        return any(abs(int(end)) > 2**53 for end in (column.min(), column.max()) if not is_missing(end))
    return column.dtype in (nw.Categorical, nw.Enum) or not _holds_numbers(column.to_numpy())


def _declared_categories(column: nw.Series) -> list[Any] | None:
    is_closed = column.dtype == nw.Enum or (
        column.dtype == nw.Categorical and column.implementation.is_pandas_like()
    )
    return column.cat.get_categories().to_list() if is_closed else None


def _can_hold(column: nw.Series, baselines: np.ndarray) -> bool:
    """A column of whole numbers or flags cannot hold their mean."""
    if column.dtype == nw.Boolean:
        return bool(np.isin(baselines, (0, 1)).all())
    if not column.dtype.is_integer():
        return column.dtype.is_float()
    ends = np.iinfo(str(column.dtype).lower())
    return bool(((baselines % 1 == 0) & (baselines >= ends.min) & (baselines <= ends.max)).all())


def _series_like(column: nw.Series, values: list[Any] | np.ndarray) -> nw.Series:
    backend = column.implementation
    if backend.is_pandas_like():  # Its native type, since models read the order of a category's levels.
        native = column.to_native()
        return nw.from_native(type(native)(values, dtype=native.dtype), series_only=True)
    if isinstance(values, list) and backend.is_pyarrow():
        arrow = backend.to_native_namespace()
        return nw.from_native(arrow.chunked_array([values], column.to_native().type), series_only=True)
    if isinstance(values, list):
        return nw.new_series(column.name, values, column.dtype, backend=backend)
    numbers = nw.new_series(column.name, values, backend=backend)
    return (numbers.fill_nan(None) if column.null_count() else numbers).cast(column.dtype)
