"""A column of labels as small integer codes. This costs more than the statistics, so each container has its way."""

import math
import os
import re
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from typing import Any, TypeAlias

import narwhals.stable.v2 as nw
import numpy as np

from jbop._errors import InputError
from jbop.auditing.inputs.columns import as_array, check_flat, is_missing

Label: TypeAlias = str | int | float | bool | None

_DIRECT_RANGE = 1 << 20
_CACHED_RANGE = 1 << 18
_CACHED_ROWS = 1 << 14
_HASH_BITS = 16
_LEAST_ROWS_FOR_THREADS = 1 << 17
THREADS = min(4, os.cpu_count() or 1)


@dataclass(frozen=True)
class Labels:
    """`levels[codes[i]]` is row i's label. A level may be unused, and None is the missing label."""

    codes: np.ndarray
    levels: list[Label]
    is_ordered: bool = False

    @classmethod
    def joined(cls, parts: Sequence["Labels"]) -> "Labels":
        levels = dict.fromkeys(level for part in parts for level in part.levels)
        code_of = {level: code for code, level in enumerate(levels)}
        codes = [part.mapped(code_of) for part in parts]
        return cls(codes[0] if len(codes) == 1 else np.concatenate(codes), list(levels), parts[0].is_ordered)

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: np.ndarray) -> "Labels":
        return Labels(self.codes[rows], self.levels)

    def missing_rows(self) -> np.ndarray | None:
        if None not in self.levels:
            return None
        flags = self.codes == self.levels.index(None)
        return flags if flags.any() else None

    def used(self) -> list[Label]:
        if len(self.levels) <= 4:
            return [level for code, level in enumerate(self.levels) if (self.codes == code).any()]
        return [self.levels[code] for code in np.flatnonzero(np.bincount(self.codes))]

    def first_row_of(self, labels: set[Label]) -> int:
        return int(np.array([level in labels for level in self.levels])[self.codes].argmax())

    def relabelled(self, label_of: Callable[[Any], Label]) -> "Labels":
        """Levels that get the same label become one."""
        return Labels.joined([Labels(self.codes, list(map(label_of, self.levels)))])

    def renamed(self, new_labels: Mapping[Label, Label]) -> "Labels":
        return self.relabelled(lambda label: new_labels.get(label, label)) if new_labels else self

    def mapped(self, number_of: dict[Label, int]) -> np.ndarray:
        """Each row's number; −1 where its label has none."""
        numbers = [number_of.get(level, -1) for level in self.levels]
        return (
            self.codes
            if numbers == list(range(len(numbers)))
            else np.array(numbers, np.int32).take(self.codes)
        )


def encode_labels(column: Any, argument: str, *, threads: int = THREADS) -> Labels:
    if isinstance(column, Labels):
        return column
    if threads > 1 and is_long_text(column):
        step = -(-len(column) // threads)
        pieces = [
            getattr(column, "iloc", column)[start : start + step] for start in range(0, len(column), step)
        ]
        with ThreadPoolExecutor(threads) as pool:
            found = list(pool.map(_factorize, pieces, [argument] * len(pieces)))
    else:
        found = [(codes, levels)] = [_factorize(column, argument)]
        if _is_numpy_number(getattr(column, "dtype", None)) and set(map(type, levels)) == {int}:
            return Labels(codes, levels)  # plain and distinct already, and there may be millions
    # Levels may repeat: between pieces, or as None beside NaN.
    return Labels.joined([Labels(codes, list(map(plain_label, levels))) for codes, levels in found])


def declared_order(column: Any) -> list[Label] | None:
    """The categories of an ordered pandas Categorical, a Polars Enum or an ordered Arrow dictionary."""
    kind: Any = getattr(column, "dtype", getattr(column, "type", None))
    if isinstance(column, Labels):
        levels = [level for level in column.levels if level is not None] if column.is_ordered else None
    elif nw.dependencies.is_polars_series(column):
        levels = kind.categories.to_list() if isinstance(kind, nw.dependencies.get_polars().Enum) else None
    elif hasattr(kind, "pyarrow_dtype"):
        return declared_order(getattr(column, "array", column).__arrow_array__())
    elif not getattr(kind, "ordered", False):
        levels = None
    elif hasattr(kind, "categories"):
        levels = kind.categories.tolist()
    else:
        chunks = getattr(column, "chunks", [column])
        levels = [level for chunk in chunks for level in chunk.dictionary.to_pylist()]
    return None if levels is None else list(dict.fromkeys(map(plain_label, levels)))


def holds_text(column: Any) -> bool:
    """Whether the column's type alone says so, which spares turning it into Python objects."""
    kind = str(getattr(column, "dtype", getattr(column, "type", ""))).lower()
    return isinstance(column, Labels) or kind.startswith(("str", "large_string", "<u"))


def is_long_text(column: Any) -> bool:
    """Whether encoding it is worth a thread."""
    return holds_text(column) and not isinstance(column, Labels) and len(column) >= _LEAST_ROWS_FOR_THREADS


def plain_label(value: Any) -> Label:
    """The label as JSON can hold it: numbers, booleans and text as typed, and anything else as its text."""
    if type(value) in (str, int, bool):
        return value
    if hasattr(value, "as_py"):
        return plain_label(value.as_py())
    if is_missing(value):
        return None
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if isinstance(value, datetime | np.datetime64):
        return _time_text(value)
    if isinstance(value, Decimal | np.longdouble) and math.isfinite(value):
        if value == int(value):
            return int(value)
        if str(float(value)) == str(value).rstrip("0"):
            return float(value)
    elif getattr(value, "ndim", None) == 0 and hasattr(value, "item"):
        value = value.item()
    return (
        value if type(value) in (int, bool) or (type(value) is float and math.isfinite(value)) else str(value)
    )


def _time_text(value: datetime | np.datetime64) -> str:
    """As Python writes it. Midnight is the date alone, since pandas and spreadsheets store a date so."""
    text = str(value)
    if isinstance(value, np.datetime64) and "T" in text:
        digits = text.partition(".")[2].rstrip("0")
        fraction = f".{digits:0<6}" if len(digits) <= 6 else f".{digits:0<9}"
        text = np.datetime_as_string(value, "s").replace("T", " ") + (fraction if digits else "")
    return text.removesuffix(" 00:00:00")


def spelling(label: Label) -> str:
    """What is left of a label without its type, case, spaces, invisible characters, quotes and a final `.0`."""
    folded = "".join(unicodedata.normalize("NFKC", str(label)).casefold().split())
    if not folded.isprintable():
        folded = "".join(c for c in folded if unicodedata.category(c) not in ("Cc", "Cf"))
    return re.sub(r"\.0*$", "", folded.strip("\"'")) or folded


def label_order(label: Label) -> tuple[int, Any]:
    """Numbers, then text, then the missing label."""
    return (2, 0) if label is None else (isinstance(label, str), label)


def compact(codes: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Renumber codes in `[0, size)` without gaps. Returns the new codes, and the old code of each."""
    if size > max(_DIRECT_RANGE, 4 * len(codes)):
        used, codes = np.unique(codes, return_inverse=True)
        return codes, used
    occurs = np.zeros(size, bool)
    occurs[codes] = True
    used = np.flatnonzero(occurs)
    if len(used) == size:
        return codes, used
    if size <= _CACHED_RANGE:
        return (np.cumsum(occurs, dtype=np.int32) - 1).take(codes), used
    return _flags_before(occurs, codes), used


def _flags_before(flags: np.ndarray, places: np.ndarray) -> np.ndarray:
    """`(cumsum(flags) − flags)[places]`. Packed 64 to a word, flags fit the cache where their sums would not."""
    packed = np.packbits(flags, bitorder="little")
    words = np.pad(packed, (0, -len(packed) % 8)).view("<u8")
    in_word = np.bitwise_count(words)
    before_word = np.cumsum(in_word, dtype=np.int32) - in_word
    counts = np.empty_like(places)
    for start in range(0, len(places), _CACHED_ROWS):
        rows = slice(start, start + _CACHED_ROWS)
        word = places[rows] >> 6
        lower_bits = (np.uint64(1) << (places[rows] & 63).astype(np.uint64)) - np.uint64(1)
        counts[rows] = before_word.take(word) + np.bitwise_count(words.take(word) & lower_bits)
    return counts


def _factorize(column: Any, argument: str) -> tuple[np.ndarray, list[Any]]:
    if hasattr(column, "factorize") and not _is_numpy_number(column.dtype):
        return _factorize_pandas(column, argument)
    if hasattr(column, "dictionary_encode"):
        return _factorize_arrow(column, argument)
    if nw.dependencies.is_polars_series(column):
        if str(column.dtype) in ("Null", "Object", "Int128", "UInt128"):
            return _factorize_objects(column.to_list(), argument)
        if str(column.dtype).startswith(("String", "Categorical", "Enum")):
            return _factorize_polars_text(column.cast(str))
        if column.has_nulls() or not column.dtype.is_numeric():
            levels = column.unique().sort()
            return levels.search_sorted(column).to_numpy().astype(np.int32), levels.to_list()
    if isinstance(column, list) and column and isinstance(column[0], str):
        return _factorize_objects(column, argument)
    array = check_flat(as_array(column, argument), argument)
    if isinstance(column, list | tuple) and array.dtype.kind == "f" and (abs(array) >= 2.0**53).any():
        array = np.array(column, object).ravel()  # as floats, long whole numbers would run together
    if array.dtype.kind in "OT":
        return _factorize_objects(array.tolist(), argument)
    return _factorize_array(array.astype(float) if array.dtype.kind == "V" else array)


def _is_numpy_number(dtype: Any) -> bool:
    return isinstance(dtype, np.dtype) and dtype.kind in "biuf"


def _with_missing(codes: np.ndarray, levels: list[Any]) -> tuple[np.ndarray, list[Any]]:
    """Give the code −1 a level."""
    if len(codes) and codes.min() < 0:
        return np.where(codes < 0, np.int32(len(levels)), codes), [*levels, None]
    return codes, levels


def _factorize_pandas(column: Any, argument: str) -> tuple[np.ndarray, list[Any]]:
    """A Series, an Index or an extension array."""
    column = column.to_flat_index() if hasattr(column, "to_flat_index") else column
    array = getattr(column, "array", column)
    if array.dtype == "category":
        return _with_missing(array.codes, array.categories.tolist())
    if getattr(array.dtype, "storage", None) == "pyarrow":
        return _factorize_arrow(array.__arrow_array__(), argument)
    try:
        codes, levels = column.factorize()  # for objects, a fifth faster than the array's own
    except TypeError:
        return _factorize_objects(array.tolist(), argument)
    return _with_missing(codes, levels.tolist())


def _factorize_arrow(column: Any, argument: str) -> tuple[np.ndarray, list[Any]]:
    try:
        # Encoding a chunked dictionary again would turn its nulls into a level.
        encoded = column if hasattr(column.type, "index_type") else column.dictionary_encode()
        encoded = encoded.combine_chunks() if hasattr(encoded, "combine_chunks") else encoded
    except (NotImplementedError, ValueError):  # such as for UUIDs, or dictionaries that hold a null
        return _factorize_objects(column.to_pylist(), argument)
    indices = encoded.indices.cast("int32")
    indices = indices.fill_null(-1) if indices.null_count else indices
    return _with_missing(indices.to_numpy(), encoded.dictionary.to_pylist())


def _factorize_polars_text(column: Any) -> tuple[np.ndarray, list[Any]]:
    levels = column.unique().drop_nulls()
    enum = nw.dependencies.get_polars().Enum(levels)
    return _with_missing(column.cast(enum).to_physical().cast(int).fill_null(-1).to_numpy(), levels.to_list())


def _factorize_objects(values: list[Any], argument: str) -> tuple[np.ndarray, list[Any]]:
    try:
        code_of = {level: code for code, level in enumerate(dict.fromkeys(values))}
    except TypeError as error:
        raise InputError(f"must hold labels such as text or numbers ({error})", argument) from error
    return np.fromiter(map(code_of.__getitem__, values), np.int32, len(values)), list(code_of)


def _factorize_array(array: np.ndarray) -> tuple[np.ndarray, list[Any]]:
    if not len(array):
        return np.zeros(0, np.int32), []
    if array.dtype.kind in "biuf":
        least, greatest = array.min().item(), array.max().item()
        if -_DIRECT_RANGE < least <= greatest < _DIRECT_RANGE:
            whole = array.astype(np.int32)
            if array.dtype.kind != "f" or (whole == array).all():
                whole -= int(least)
                size = int(greatest - least) + 1
                codes, used = (whole, np.arange(size)) if size <= 4 else compact(whole, size)
                return codes, (used + int(least)).astype(array.dtype).tolist()
    if array.dtype.kind == "U" and len(array) > 1 << 12:
        return _factorize_text(np.ascontiguousarray(array))
    levels, codes = np.unique(array, return_inverse=True)
    return codes, levels.tolist() if array.dtype.kind in "iu" else list(levels)


def _factorize_text(array: np.ndarray) -> tuple[np.ndarray, list[Any]]:
    """Bucket by a hash, which is much faster than sorting, and sort only the rows whose hashes collide."""
    characters = array.view(np.uint32).reshape(len(array), -1)
    multipliers = np.random.default_rng(0).integers(2**32, size=characters.shape[1], dtype=np.uint32)
    buckets = np.einsum("ij,j->i", characters, multipliers) >> (32 - _HASH_BITS)
    codes, used = compact(buckets.astype(np.intp), 1 << _HASH_BITS)
    example = np.empty(len(used), np.intp)
    example[codes] = np.arange(len(array))
    expected, step = characters[example], 1 << 13
    collided = [
        start + np.flatnonzero(differs.any(1))
        for start in range(0, len(array), step)
        if (
            differs := expected.take(codes[start : start + step], 0) != characters[start : start + step]
        ).any()
    ]
    rows = np.concatenate([np.zeros(0, np.intp), *collided])
    others, other_codes = np.unique(array[rows], return_inverse=True)
    codes[rows] = len(used) + other_codes
    return codes, array[example].tolist() + others.tolist()
