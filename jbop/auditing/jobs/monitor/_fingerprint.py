"""Knowing a batch again, whatever its container or file format."""

import hashlib
import zlib

import numpy as np

from jbop.auditing.inputs.checked_rows import CheckedRows
from jbop.auditing.inputs.labels import Label, Labels

_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_KINDS_FOR_ANY_ORDER = 32


def fingerprint(rows: CheckedRows) -> str:
    """A query that is run again may give its rows in another order, so the order is ignored.

    But with few kinds of rows, two honest batches can hold the same number of each, so then the order counts.
    """
    hashes = np.zeros(len(rows), np.uint64)
    for column in (*rows.columns.values(), *(rows.group_labels[name] for name in sorted(rows.group_labels))):
        values = (
            np.array(list(map(_number, column.levels)))[column.codes]
            if isinstance(column, Labels)
            else column
        )
        with np.errstate(over="ignore"):
            bits = (values.astype(np.float32) + np.float32(0)).view(np.uint32)
        for part in bits.reshape(len(rows), -1).T:
            hashes = hashes * _MULTIPLIER + part
    kinds, counts = np.unique(hashes, return_counts=True)
    content = hashes if len(kinds) < _KINDS_FOR_ANY_ORDER else np.r_[kinds, counts.astype(np.uint64)]
    return hashlib.sha256(content.astype("<u8").tobytes()).hexdigest()


def _number(label: Label) -> float:
    return float(label) if isinstance(label, int | float) else zlib.crc32(ascii(label).encode())
