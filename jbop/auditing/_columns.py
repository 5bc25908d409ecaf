"""Users' columns, of any container type, as NumPy arrays that line up row by row."""

from collections.abc import Mapping
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from jbop._errors import InputError


def as_array(values: Any, argument: str) -> np.ndarray:
    """A NumPy array with the rows on its first axis. `[rows, 1]` becomes `[rows]`."""
    native = nw.from_native(values, allow_series=True, pass_through=True)
    if isinstance(native, nw.LazyFrame):
        raise InputError("is a lazy frame; collect it first", argument)
    try:
        if isinstance(values, list | tuple) and not _is_numeric(values):
            array = np.array(values, dtype=object)  # NumPy would turn [1, "a"] and ["a", nan] into text
        elif isinstance(values, np.ma.MaskedArray):
            array = np.where(np.ma.getmaskarray(values), None, values.data.astype(object))  # type: ignore[call-overload]
        else:
            array = native.to_numpy() if isinstance(native, nw.DataFrame) else np.asarray(values)
        if (
            array.dtype == object
            and array.ndim == 1
            and len(array)
            and isinstance(array[0], list | np.ndarray)
        ):
            array = np.stack(list(array))
    except ValueError as error:
        raise InputError("has rows of different lengths", argument) from error
    if array.ndim == 0:
        raise InputError(f"must have one value a row, but is a single {type(values).__name__}", argument)
    return array[:, 0] if array.ndim == 2 and array.shape[1] == 1 else array


def as_numbers(values: Any, argument: str) -> np.ndarray:
    """Like `as_array`, but numeric, with NaN for whatever is missing."""
    array = as_array(values, argument)
    if array.dtype.kind in "biuf":
        return array
    if array.dtype.kind == "V" and array.dtype.names is None:  # JAX's bfloat16
        return array.astype(float)
    numbers = np.full(array.size, np.nan)
    for position, value in enumerate(array.ravel().tolist()):
        if hasattr(value, "__float__") and not isinstance(value, str | complex) and not is_missing(value):
            numbers[position] = value
        elif not is_missing(value):
            row = position // (array.size // len(array))
            raise InputError(f"must hold numbers, but holds {value!r}", argument, row)
    return numbers.reshape(array.shape)


def is_missing(value: Any) -> bool:
    """None, NaN, NaT or `pd.NA`, which is neither equal nor unequal to itself."""
    differs = value != value
    return value is None or not isinstance(differs, bool | np.bool_) or bool(differs)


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
        if len(index) == len(reference) and not index.equals(reference):
            raise InputError(
                f"its pandas index differs from that of {first}, in order or in labels, so rows could be paired "
                "wrongly; align them with .loc or .reindex, or pass .to_numpy() to pair by position",
                argument,
                first_row(index.to_numpy() != reference.to_numpy()),
            )


def _is_numeric(values: list | tuple) -> bool:
    kinds = set(map(type, values))
    return kinds <= {int, float, bool} or not any(
        issubclass(kind, str | bytes | type(None)) for kind in kinds
    )
