"""Ids of clusters. An id that is stored in two ways must stay one, or its rows would pass for independent."""

import re
from decimal import Decimal
from typing import Any

from jbop._errors import InputError
from jbop.auditing.inputs.identity import EXACT_IN_A_FLOAT
from jbop.auditing.inputs.labels import Label, Labels, encode_labels

# 7.0 as pandas writes 7 beside a gap, 1e+05 as R writes 100000, and 1.0E7 as Java writes 10000000.
_WRITTEN_AS_FLOAT = re.compile(r"-?(0|[1-9]\d*)(\.0*|,0)|-?[1-9](\.\d+[eE]\+?|[eE]\+)\d\d?")


def plain_id(label: Label) -> Label:
    """The id without padding, and with a whole number in its shortest form. `007` is not `7`; SAS's `.` is missing.

    >>> [plain_id(label) for label in (" 7.0", "1e+05", "+7", "007", "1.10", 7.0)]
    ['7', '100000', '7', '007', '1.10', 7]
    """
    if isinstance(label, str):
        if (label := label.strip()) in ("", "."):
            return None
        if label.isdigit():
            return label
        if label[0] == "+" and (label[1:].isdigit() or _WRITTEN_AS_FLOAT.fullmatch(label[1:])):
            return plain_id(label[1:])
        if not _WRITTEN_AS_FLOAT.fullmatch(label):
            return label
    elif not isinstance(label, float):
        return label
    number = Decimal(str(label).replace(",", "."))
    if abs(number) >= EXACT_IN_A_FLOAT:
        raise InputError(
            f"the id {label} was stored as a float, and has lost digits; store ids as text", "clusters"
        )
    if number != int(number):
        return label
    return str(int(number)) if isinstance(label, str) else int(number)


def encode_ids(column: Any) -> Labels:
    if isinstance(column, Labels):
        return column
    labels = encode_labels(column, "clusters")
    if set(map(type, labels.levels)) <= {int, type(None)}:
        return labels
    return labels.relabelled(plain_id)
