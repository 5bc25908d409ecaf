"""Users' columns, of any container type, as NumPy arrays that line up row by row."""

import math
from collections.abc import Mapping
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from jbop._errors import InputError


def as_frame(values: Any, argument: str) -> nw.DataFrame | None:
    """None unless `values` is a dataframe."""
    if isinstance(values, np.ndarray):  # Narwhals would try every library that it knows, in each chunk.
        return None
    try:
        frame = nw.from_native(values, allow_series=True, pass_through=True)
    except nw.exceptions.DuplicateError:
        raise InputError("two columns have the same name", argument) from None
    if isinstance(frame, nw.LazyFrame):
        raise InputError(
            "is a lazy frame; give it to jbop.audit_table with its columns' names, or collect it first",
            argument,
        )
    return frame if isinstance(frame, nw.DataFrame) else None


def as_array(values: Any, argument: str) -> np.ndarray:
    """A NumPy array with the rows on its first axis. `[rows, 1]` becomes `[rows]`."""
    frame = as_frame(values, argument)
    try:
        if isinstance(values, list | tuple) and not _is_numeric(values):
            array = np.array(values, dtype=object)  # NumPy would turn [1, "a"] and ["a", nan] into text
        elif isinstance(values, np.ma.MaskedArray):
            array = np.where(np.ma.getmaskarray(values), None, values.data.astype(object))  # type: ignore[call-overload]
        elif frame is not None:
            array = _stacked_columns(frame)
        else:
            array = np.asarray(_readable(values))
        if array.dtype == object and array.ndim == 1:
            array = _stacked(array)
    except ValueError as error:
        raise InputError("has rows of different lengths", argument) from error
    if array.ndim == 0:
        raise InputError(f"must have one value a row, but is a single {type(values).__name__}", argument)
    if array.dtype.names:
        raise InputError("is a structured array; pass its fields as columns", argument)
    return array[:, 0] if array.ndim == 2 and array.shape[1] == 1 else array


def as_numbers(values: Any, argument: str) -> np.ndarray:
    """Like `as_array`, but numeric, with NaN for whatever is missing."""
    array = as_array(values, argument)
    if array.dtype.kind in "biuf":
        return array
    if array.dtype.kind == "V":  # JAX's bfloat16
        return array.astype(float)
    if array.dtype.kind in "mM":
        raise InputError(
            f"must hold numbers, but holds {array.dtype}; convert it to a unit such as days", argument
        )
    numbers, width = np.full(array.size, np.nan), math.prod(array.shape[1:])
    for position, value in enumerate(array.ravel().tolist()):
        if hasattr(value, "__float__") and not isinstance(value, str | complex) and not is_missing(value):
            try:
                numbers[position] = value
            except (OverflowError, TypeError, ValueError) as error:
                raise InputError(f"must hold numbers ({error})", argument, position // width) from None
        elif not is_missing(value):
            raise InputError(f"must hold numbers, but holds {value!r}", argument, position // width)
    return numbers.reshape(array.shape)


def is_missing(value: Any) -> bool:
    """None, NaN, NaT or `pd.NA`, which is neither equal nor unequal to itself."""
    differs = value != value
    if isinstance(differs, bool | np.bool_):
        return value is None or bool(differs)
    return differs is value or (getattr(differs, "ndim", None) == 0 and bool(differs))


def missing_rows(numbers: np.ndarray) -> np.ndarray | None:
    """Which rows hold a NaN; None if none does."""
    if numbers.dtype.kind != "f" or not numbers.size or not np.isnan(numbers.min()):
        return None
    return any_in_row(np.isnan(numbers))


def any_in_row(flags: np.ndarray) -> np.ndarray:
    return np.asarray(flags.reshape(len(flags), -1).any(1))


def first_row(flags: np.ndarray) -> int:
    return int(any_in_row(flags).argmax())


def check_flat(array: np.ndarray, argument: str) -> np.ndarray:
    if array.ndim != 1:
        raise InputError(f"must have one value a row, but has shape {array.shape}", argument)
    return array


def check_same_length(columns: Mapping[str, Any]) -> int:
    (first, rows), *others = ((argument, len(column)) for argument, column in columns.items())
    for argument, length in others:
        if length != rows:
            raise InputError(f"has {length:,} rows, but {first} has {rows:,}", argument)
    return rows


def check_same_index(columns: Mapping[str, Any]) -> None:
    """Refuse pandas inputs that pairing by position and pairing by index would treat differently."""
    indexed = [
        (argument, column.index)
        for argument, column in columns.items()
        if nw.dependencies.is_pandas_like_series(column) or nw.dependencies.is_pandas_like_dataframe(column)
    ]
    for argument, index in indexed[1:]:
        first, reference = indexed[0]
        if len(index) != len(reference) or index.equals(reference):
            continue
        # Equal labels may be stored in different types.
        labels = ((None if is_missing(label) else label for label in each) for each in (index, reference))
        row = next((row for row, (a, b) in enumerate(zip(*labels, strict=True)) if a != b), None)
        if row is not None:
            raise InputError(
                f"its pandas index differs from that of {first}, in order or in labels, so rows could be paired "
                "wrongly; align them with .loc or .reindex, or pass .to_numpy() to pair by position",
                argument,
                row,
            )


def _readable(values: Any) -> Any:
    """What NumPy would refuse or misread, in a form that it reads."""
    if hasattr(values, "detach") and hasattr(values, "is_floating_point"):  # a torch tensor
        values = values.detach().cpu()
        return values.float() if values.is_floating_point() and values.element_size() < 4 else values
    if hasattr(
        getattr(values, "type", None), "index_type"
    ):  # an Arrow dictionary, whose nulls NumPy fills in
        return values.cast(values.type.value_type)
    return values


def _stacked_columns(frame: nw.DataFrame) -> np.ndarray:
    if frame.implementation.is_pyarrow() and frame.columns:
        return np.column_stack([np.asarray(_readable(column)) for column in frame.to_native().columns])
    return frame.to_numpy()


def _stacked(cells: np.ndarray) -> np.ndarray:
    """A column of lists as a matrix, with NaNs where a whole list is missing."""
    first = next((cell for cell in cells if not is_missing(cell)), None)
    if not isinstance(first, list | np.ndarray):
        return cells
    gap = np.full(np.shape(first), np.nan, object if np.asarray(first).dtype.kind in "OSU" else float)
    return np.stack(
        [cell if isinstance(cell, list | np.ndarray) or not is_missing(cell) else gap for cell in cells]
    )


def _is_numeric(values: list | tuple) -> bool:
    kinds = set(map(type, values))
    return kinds <= {int, float, bool} or not any(
        issubclass(kind, str | bytes | type(None)) for kind in kinds
    )
