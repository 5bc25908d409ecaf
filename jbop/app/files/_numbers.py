"""From cells to numbers: padding, marks for a missing value, decimal commas, and classes that are not numbers."""

import re
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jbop._errors import InputError
from jbop.app.files._reader import ReadOptions, shown
from jbop.auditing.inputs.marks import MISSING_NUMBERS, value_of

_PLAIN = r"(?i)^[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf|infinity|nan)$"
_NUMBER_LIKE = r"(?i)^([+−-]?[\d.,]*\d\.?(e[+-]?\d+)?|true|false)$"
_COULD_BE_THOUSANDS = r"^\s*[+−-]?[1-9]\d{0,2}[.,]\d{3}\s*$"
_THOUSANDS = r"^\s*[+−-]?[1-9]\d{0,2}(\.\d{3})+\s*$"
_CODE = r"^\s*(0\d+|-?\d{16,})\s*$"  # as numbers, these would run together with others
_PLAIN_CLASS = r"(?i)^(0|-?[1-9]\d*|true|false)$"  # text that shares its number with no other
_BINARY_CLASS = r"(?i)^(0|-?1|true|false)$"
_FRACTION_OVER_1 = r"^0*[1-9]\d*[.,]\d*[1-9]"
_TEXT_CLASSES = ". If it is the name of a class, pass --text-classes"
_TICKS_A_SECOND = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}


def plain(cells: pa.Array) -> pa.Array:
    """The cells as numbers, booleans or strings, whatever other type a file gave them."""
    if pa.types.is_dictionary(kind := cells.type):
        return plain(cells.dictionary).take(cells.indices)
    if pa.types.is_integer(kind) or pa.types.is_floating(kind) or kind == pa.bool_():
        return cells.cast(pa.float32()) if kind == pa.float16() else cells
    if pa.types.is_duration(kind):
        return pc.divide(cells.cast(pa.int64()).cast(pa.float64(), safe=False), _TICKS_A_SECOND[kind.unit])
    if kind == pa.uuid():
        return pa.array([cell and str(cell) for cell in cells.to_pylist()], pa.string())
    with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
        return cells.cast(pa.string())
    raise InputError(f"holds {kind}, and not one number or UTF-8 text a row")


def is_text(cells: pa.Array) -> bool:
    return bool(cells.type == pa.string())


def tidy(cells: pa.Array, missing: Sequence[str]) -> pa.Array:
    """Text without its padding, and null where it is empty or marks a missing value."""
    trimmed = pc.utf8_trim_whitespace(cells)
    return pc.if_else(pc.is_in(trimmed, pa.array(["", *missing])), pa.scalar(None, pa.string()), trimmed)


def count_matches(cells: pa.Array, pattern: str) -> int:
    return int(pc.match_substring_regex(cells, pattern).true_count) if is_text(cells) else 0


class NumberReader:
    """Reads the numbers of one table. Only if the user gave the decimal mark does `1,234` count as a thousand."""

    def __init__(self, options: ReadOptions) -> None:
        self._options, self._decimal = options, options.decimal
        self._marks = [*MISSING_NUMBERS, *(options.na or ())]
        self._missing_values = [float(v) for v in map(value_of, options.na or ()) if v is not None]

    def settle_decimal_mark(self, columns: Sequence[pa.Array], *, has_semicolons: bool) -> None:
        """The first cells that have a mark decide. Between semicolons, `1.234` is ambiguous too."""
        columns = list(filter(is_text, columns)) if self._decimal is None else []
        if any(map(_has_decimal_commas, columns)):
            self._decimal = ","
        elif any(count_matches(cells[:n], r"\.\d") for n in (99, None) for cells in columns):
            could_group = (count_matches(c, r"\.\d") == count_matches(c, _THOUSANDS) for c in columns)
            self._decimal = "," if has_semicolons and all(could_group) else "."

    def read(self, cells: pa.Array, *, are_classes: bool = False) -> np.ndarray:
        """`[rows]` numbers, NaN where missing."""
        advice = _TEXT_CLASSES if are_classes else ""
        if are_classes and _has_codes(cells):
            row = pc.index(pc.match_substring_regex(cells.cast(pa.string()), _CODE), True).as_py()
            raise InputError(f"{shown(cells[row].as_py())} is a code among numbers{advice}", row=row)
        cells = self._parse(cells, advice) if is_text(cells) else cells
        values: np.ndarray = (cells.cast(pa.int8()) if cells.type == pa.bool_() else cells).to_numpy(False)
        with np.errstate(over="ignore"):  # in float32, -99.9 is not the mark unless that is rounded too
            marks = np.array(self._missing_values, values.dtype if values.dtype.kind == "f" else float)
        return np.where(np.isin(values, marks), np.nan, values) if marks.size else values

    def check_plain(self, classes: pa.Array) -> None:
        """For typed text that is read as numbers, which must not make one class of two."""
        if odd := [x for x in self._written(classes.unique()).to_pylist() if not re.match(_PLAIN_CLASS, x)]:
            row = pc.index(pc.utf8_trim_whitespace(classes), odd[0]).as_py()
            fault = "is not a number" if value_of(odd[0]) is None else "is a code among numbers"
            raise InputError(f"{shown(odd[0])} {fault}{_TEXT_CLASSES}", row=row)

    def columns_of_names(self, columns: Mapping[str, pa.Array], texts: Collection[str]) -> set[str]:
        """Which of the outcome and then each model hold names. A few words among numbers are bad cells.

        The file types the columns `texts` as text.
        """
        (label, y), *models = columns.items()
        is_declared = self._options.text_classes and (is_text(y) or models)
        if label in texts:
            # Where it loses nothing, "0" and "1" are numbers, so that 1 is the positive class without a flag.
            as_numbers = _BINARY_CLASS if any(name in texts for name, _ in models) else _PLAIN_CLASS
            levels = self._written(y.unique())
            is_declared = is_declared or count_matches(levels, as_numbers) < len(levels)
        if not (is_declared or self._are_words(y) or any(map(_has_codes, columns.values()))):
            return set()
        names, has_positive = {label}, self._options.positive is not None
        for name, cells in ((name, self._written(cells)) for name, cells in models):
            are_labels = 2 * pc.is_in(cells, self._written(y)).true_count >= len(cells) > 0
            may_be_probabilities = has_positive or count_matches(cells, r"[.,]\d*[1-9]")
            are_codes = _has_codes(cells) or (name in texts and count_matches(cells, _FRACTION_OVER_1))
            if are_labels or self._are_words(cells) or are_codes or not may_be_probabilities:
                names.add(name)
        return names

    def _written(self, cells: pa.Array) -> pa.Array:
        return tidy(cells.cast(pa.string()), self._marks).drop_null()

    def _are_words(self, cells: pa.Array) -> bool:
        levels = self._written(cells.unique() if is_text(cells) else cells[:0])
        has_any = count_matches(levels, _NUMBER_LIKE) < len(levels)
        return has_any and 2 * count_matches(written := self._written(cells), _NUMBER_LIKE) < len(written)

    def _parse(self, cells: pa.Array, advice: str) -> pa.Array:
        with suppress(pa.ArrowInvalid):
            if self._decimal != "," and not self._options.na:
                return cells.cast(pa.float64())
        written = tidy(cells, self._marks)
        with suppress(pa.ArrowInvalid):
            if self._decimal != ",":
                return written.cast(pa.float64())
        text = self._with_decimal_points(pc.replace_substring(written, "−", "-"), self._decimal or ".")
        for word, digit in (("true", "1"), ("false", "0")):
            text = pc.if_else(pc.equal(pc.ascii_lower(text), word), digit, text)
        if (row := pc.index(pc.match_substring_regex(text, _PLAIN), False).as_py()) < 0:
            return text.cast(pa.float64())
        cell, cause = written[row].as_py(), "is not a number" + advice
        if not self._options.decimal and re.fullmatch(r"[+-]?\d+([.,]\d+)+", cell):
            cause = "can be read in two ways. Name the decimal mark: --decimal , or --decimal ."
        raise InputError(f"{shown(cell)} {cause}", row=row)

    def _with_decimal_points(self, text: pa.Array, decimal: str) -> pa.Array:
        thousands = "," if decimal == "." else "."
        grouped = rf"^[+-]?[1-9]\d{{0,2}}([{thousands} '\x{{a0}}\x{{202f}}]\d{{3}})+([{decimal}]\d*)?$"
        is_grouped = pc.match_substring_regex(text, grouped)
        if not self._options.decimal:
            is_grouped = pc.and_not(is_grouped, pc.match_substring_regex(text, _COULD_BE_THOUSANDS))
        if is_grouped.true_count:
            text = pc.if_else(is_grouped, pc.replace_substring_regex(text, rf"[^\d+\-{decimal}]", ""), text)
        if decimal == ",":  # A point that is left does not belong: make sure that its cell is refused.
            text = pc.replace_substring(pc.replace_substring(text, ".", "?"), ",", ".")
        return text


def _has_codes(cells: pa.Array) -> bool:
    if pa.types.is_integer(cells.type) and cells.null_count:  # the gap would make floats of them
        cells = cells.cast(pa.string())
    is_long = is_text(cells) and (pc.max(pc.binary_length(cells)).as_py() or 0) > 1
    return is_long and count_matches(cells, _CODE) > 0


def _has_decimal_commas(cells: pa.Array) -> bool:
    """Whether more of the cells can only have a decimal comma than can only have a decimal point."""
    if b"," not in (cells.buffers()[2] or pa.py_buffer(b"")).to_pybytes():
        return False
    cells = cells.filter(pc.invert(pc.match_substring_regex(cells, _COULD_BE_THOUSANDS)))
    commas, points = (count_matches(cells, rf"^[^{mark}]*[{mark}]\d+([eE][+-]?\d+)?\s*$") for mark in ",.")
    return commas > points
