"""From cells to numbers: padding, marks for a missing value, and decimal commas."""

import uuid
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jbop._errors import InputError
from jbop.app.files._table import shown

# "None" and "-" are absent from the marks for labels, where they are often real answers.
MISSING_LABELS = (
    "NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "<NA>", r"\N",
    "#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NAME?", "#NULL!",
)  # fmt: skip
MISSING_NUMBERS = (*MISSING_LABELS, "na", "None", ".", "?")

_PLAIN = r"(?i)^[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf|infinity|nan)$"
_COULD_BE_THOUSANDS = r"^[+-]?[1-9]\d{0,2}[.,]\d{3}$"


def plain(cells: pa.Array) -> pa.Array:
    """The cells as numbers, booleans or strings, whatever other type a file gave them."""
    if pa.types.is_dictionary(cells.type):
        return plain(cells.dictionary).take(cells.indices)
    if isinstance(cells.type, pa.BaseExtensionType) and cells.type.extension_name == "arrow.uuid":
        encoded = cells.storage.dictionary_encode()
        texts = [str(uuid.UUID(bytes=level)) for level in encoded.dictionary.to_pylist()]
        return pa.array(texts, pa.string()).take(encoded.indices)
    if pa.types.is_float16(cells.type):
        return cells.cast(pa.float32())
    is_kept = pa.types.is_integer(cells.type) or pa.types.is_floating(cells.type) or cells.type == pa.bool_()
    return cells if is_kept else cells.cast(pa.string())


def is_text(cells: pa.Array) -> bool:
    return bool(cells.type == pa.string())


def tidy(cells: pa.Array, missing: Sequence[str]) -> pa.Array:
    """Text without its padding, and null where it is empty or marks a missing value."""
    trimmed = pc.utf8_trim_whitespace(cells)
    return pc.if_else(pc.is_in(trimmed, pa.array(["", *missing])), pa.scalar(None, pa.string()), trimmed)


def count_matches(cells: pa.Array, pattern: str) -> int:
    return int(pc.match_substring_regex(cells, pattern).true_count)


class Numbers:
    """Reads the numbers of one table.

    Args:
        decimal: The decimal mark, if the user gave it. Only then does `1,234` count as a thousand.
        missing: The marks for a missing value.
        sample: Text columns of numbers, whose unambiguous cells settle the decimal mark.
        doubts_points: Whether `1.234` is ambiguous too, unless other cells show a decimal point.
    """

    def __init__(
        self, decimal: str | None, missing: Sequence[str], sample: Sequence[pa.Array], *, doubts_points: bool
    ) -> None:
        self._missing, self._is_declared = missing, decimal is not None
        if decimal is None:
            has_commas = any(map(_has_decimal_commas, sample))
            decimal = "," if has_commas or (doubts_points and _all_points_could_group(sample)) else "."
        self._decimal = decimal

    def read(self, cells: pa.Array, name: str) -> np.ndarray:
        """`[rows]` numbers, NaN where missing. A bad cell raises `InputError(cause, name, row)`."""
        cells = plain(cells)
        if is_text(cells):
            cells = self._parse(cells, name)
        elif cells.type == pa.bool_():
            cells = cells.cast(pa.int8())
        values: np.ndarray = cells.to_numpy(zero_copy_only=False)
        codes = [float(mark) for mark in self._missing if mark.lstrip("-").replace(".", "", 1).isdecimal()]
        return np.where(np.isin(values, codes), np.nan, values) if codes else values

    def _parse(self, cells: pa.Array, name: str) -> pa.Array:
        if self._decimal == ".":
            try:
                return cells.cast(pa.float64())
            except pa.ArrowInvalid:
                pass
        written = tidy(cells, self._missing)
        text = self._with_decimal_points(pc.replace_substring(written, "−", "-"))
        for word, digit in (("true", "1"), ("false", "0")):
            text = pc.if_else(pc.equal(pc.ascii_lower(text), word), digit, text)
        row = pc.index(pc.match_substring_regex(text, _PLAIN), False).as_py()
        if row < 0:
            return text.cast(pa.float64())
        cause = f"{shown(written[row].as_py())} is not a number"
        if not self._is_declared and count_matches(written[row : row + 1], r"^[+-]?\d+([.,]\d+)+$"):
            cause = (
                f"{shown(written[row].as_py())} can be read in two ways. Pass --decimal , if a comma is the "
                "decimal mark, or --decimal . if a point is"
            )
        raise InputError(cause, name, row)

    def _with_decimal_points(self, text: pa.Array) -> pa.Array:
        thousands = "," if self._decimal == "." else "."
        grouped = rf"^[+-]?[1-9]\d{{0,2}}([{thousands} '\x{{a0}}\x{{202f}}]\d{{3}})+([{self._decimal}]\d*)?$"
        is_grouped = pc.match_substring_regex(text, grouped)
        if not self._is_declared:
            is_grouped = pc.and_not(is_grouped, pc.match_substring_regex(text, _COULD_BE_THOUSANDS))
        if is_grouped.true_count:
            text = pc.if_else(
                is_grouped, pc.replace_substring_regex(text, rf"[^\d+\-{self._decimal}]", ""), text
            )
        if self._decimal == ".":
            return text
        # A point that is left does not belong in this file: make sure that its cell is refused.
        return pc.replace_substring(pc.replace_substring(text, ".", "?"), ",", ".")


def _all_points_could_group(sample: Sequence[pa.Array]) -> bool:
    """Whether some cells have a point, and each of them could be thousands."""
    with_points = sum(count_matches(cells, r"\.\d") for cells in sample)
    grouped = sum(count_matches(cells, r"^\s*[+−-]?[1-9]\d{0,2}(\.\d{3})+\s*$") for cells in sample)
    return with_points == grouped > 0


def _has_decimal_commas(cells: pa.Array) -> bool:
    """Whether more of the cells can only have a decimal comma than can only have a decimal point."""
    if not pc.match_substring(cells, ",").true_count:
        return False
    cells = pc.utf8_trim_whitespace(cells)
    cells = cells.filter(pc.invert(pc.match_substring_regex(cells, _COULD_BE_THOUSANDS)))
    commas, points = (count_matches(cells, rf"^[^{mark}]*[{mark}]\d+([eE][+-]?\d+)?$") for mark in ",.")
    return commas > points
