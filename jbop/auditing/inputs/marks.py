"""Text that stands for a missing value.

In a format without nulls, such as CSV, it is missing. Elsewhere it stays a label, and the audit says so.
"""

import re
from decimal import Decimal
from string import ascii_letters

# "None" and "-" are absent from the marks for labels, where they are often real answers.
MISSING_LABELS = ("", "NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "<NA>", r"\N",
                  "#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NAME?", "#NULL!")  # fmt: skip
MISSING_CODES = ("?", ".", *(f".{letter}" for letter in "_" + ascii_letters))
"""Missing only among numbers, as in SAS and Stata."""
MISSING_NUMBERS = (*MISSING_LABELS, *MISSING_CODES, "na", "None")

_NUMBER = re.compile(r"(?i)[+-]?(inf|(?=\.?\d)(?!0\d)\d*(\.\d*|,(?!\d{3}$)\d+)?(e[+-]?\d{1,3})?)")


def value_of(label: object) -> Decimal | None:
    """The number that a label is, so that the mark -99 finds -99.0. A code such as 099 is not one."""
    return Decimal(text.replace(",", ".")) if _NUMBER.fullmatch(text := str(label)) else None


def is_word(label: object) -> bool:
    """Whether it is neither a number nor a code. A column with a word in it has no `MISSING_CODES`."""
    return value_of(label) is None and not str(label).isdigit()


def mark_among(labels: set[object]) -> str | None:
    """A label of one column that would be missing in a CSV file.

    >>> mark_among({"EU", "NA"}), mark_among({"1", "."}), mark_among({"a", "."})
    ('NA', '.', None)
    """
    marks, codes = ({*each} & labels for each in (MISSING_LABELS, MISSING_CODES))
    if codes and not any(map(is_word, labels - codes - {None})):
        marks |= codes
    return min(marks, default=None)
