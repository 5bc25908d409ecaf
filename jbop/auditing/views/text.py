"""Labels, numbers and tables as text. Users' text stays text."""

import math
import textwrap
import unicodedata
from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import Any

from jbop._errors import InputError
from jbop.auditing.inputs.labels import Label
from jbop.auditing.inputs.options import check_model_names

_LINE_WIDTH = 110
# Control codes could move the cursor, and the direction overrides could reorder a line.
_UNSAFE_CATEGORIES = ("Cc", "Cs", "Zl", "Zp")
_DIRECTION_OVERRIDES = "\u202a\u202b\u202c\u202d\u202e\u2066\u2067\u2068\u2069"


def printable(text: str) -> str:
    """`text` as typed, with the characters that a terminal would obey written as escapes."""
    if text.isprintable():
        return text
    return "".join(
        ascii(c)[1:-1] if unicodedata.category(c) in _UNSAFE_CATEGORIES or c in _DIRECTION_OVERRIDES else c
        for c in text
    )


def check_text(text: Any, argument: str) -> str:
    if not isinstance(text, str) or not text.strip():
        raise InputError(f"must be some text, not {text!r}", argument)
    return printable(text)


def model_names(names: Any) -> list[str]:
    return list(map(printable, check_model_names(names, "names")))


def wrapped(text: str) -> str:
    return textwrap.fill(printable(text), _LINE_WIDTH, break_long_words=False, break_on_hyphens=False)


def label_text(label: Label) -> str:
    if label is None:
        return "(missing)"
    text = printable(str(label))
    return f'"{text}"' if text != text.strip() else text or "(empty)"


def group_name(key: Mapping[str, Label], separator: str = ", ") -> str:
    """Such as `sex=Female, smoker=no`. A word in the one column that has no name of its own stands alone."""
    if len(key) == 1 and isinstance(label := key.get("group"), str) and any(c.isalpha() for c in label):
        return label_text(label)
    return separator.join(f"{printable(column)}={label_text(label)}" for column, label in key.items())


def group_names(keys: Sequence[Mapping[str, Label]], total: int) -> str:
    """`keys` are the first of `total` groups."""
    names = [group_name(key) for key in keys]
    if total > len(keys):
        names.append(f"and {total - len(keys):,} more")
    return "; ".join(names)


def joined(words: Sequence[str]) -> str:
    return " and ".join(filter(None, (", ".join(words[:-1]), words[-1])))


def number(value: float | None, *, signed: bool = False) -> str:
    """Four decimals where they show the value, else three digits. Undefined is a dash."""
    if value is None or math.isnan(value):
        return "-"
    sign = "+" if signed and value != 0 else ""
    size = abs(value)
    if size and not is_plain(size):
        return f"{value:{sign}.2e}"
    decimals = 4 if size < 10 else 2 if size < 1e7 else 0
    if 0 < size < 1e-4:
        decimals = 2 - math.floor(math.log10(size))
    return f"{value + 0.0:{sign},.{decimals}f}"


def typeset(value: float | None, *, signed: bool = False) -> str:
    """`number` for a page, with a true dash, minus sign and infinity."""
    if value is None or math.isnan(value):
        return "–"
    return number(value, signed=signed).replace("-", "−").replace("inf", "∞")


def is_plain(size: float) -> bool:
    """Whether a figure is written without an exponent: always, unless its zeros would be too many to count."""
    return 1e-12 <= size < 1e15


def plain(value: float, digits: int = 6) -> str:
    """Up to `digits` significant digits."""
    text = f"{value:.{digits}g}"
    return f"{Decimal(text):,f}" if is_plain(abs(value)) else text


def share_of(count: int, total: int) -> str:
    """Such as "2 of 5 groups"."""
    if count == total:
        return {1: "the only group", 2: "both groups"}.get(total, f"all {total:,} groups")
    return f"{count:,} of {total:,} groups"


def counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def text_table(header: Sequence[str], rows: Sequence[Sequence[str]], *, text_columns: Sequence[int]) -> str:
    """Columns padded to line up: those in `text_columns` on the left, and the numbers on the right."""
    table = [[printable(cell) for cell in row] for row in (header, *rows)]
    widths = [max(map(_width, column)) for column in zip(*table, strict=True)]
    table.insert(1, ["-" * width for width in widths])

    def padded(position: int, cell: str) -> str:
        space = " " * (widths[position] - _width(cell))
        return cell + space if position in text_columns else space + cell

    return "\n".join("  ".join(padded(*cell) for cell in enumerate(row)).rstrip() for row in table)


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    return sum(0 if unicodedata.combining(c) else 1 + (unicodedata.east_asian_width(c) in "WF") for c in text)
