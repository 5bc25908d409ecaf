"""What a monitor keeps of a batch, to know its rows again in any container or file without holding them."""

import hashlib
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated

import msgspec
import numpy as np

from jbop.auditing.inputs.checked_rows import CheckedRows
from jbop.auditing.inputs.identity import resemblance
from jbop.auditing.inputs.labels import Label, Labels

FEW_KINDS = 32
"""With fewer kinds of rows, two honest batches can hold the same number of each."""

_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_WAVES = 8
# Between independent batches of n rows, each wave's mean differs by about 1/√n. So one agrees to within this
# share of that about once in 100 times, and all eight hardly ever. Rounding to six decimals moves them far less.
_TOLERANCE = 0.01
_SIZE_STEP = 1e-4
_GREATEST = 1e30


@dataclass(frozen=True)
class Sketch:
    """It survives the rounding of fractions, which changes any exact hash.

    Attributes:
        digest: Of the labels and whole numbers, and the rough size of each column of fractions.
        waves: Means over the rows of cosines of all their cells: random Fourier features.
    """

    digest: str
    waves: Annotated[
        list[Annotated[float, msgspec.Meta(ge=-1, le=1)]], msgspec.Meta(min_length=_WAVES, max_length=_WAVES)
    ]

    def matches(self, other: "Sketch", rows: int) -> bool:
        if self.digest != other.digest:
            return False
        return bool(abs(np.subtract(self.waves, other.waves)).max() <= _TOLERANCE / np.sqrt(rows))


@dataclass(frozen=True)
class Fingerprint:
    """A query that is run again may give its rows in another order, so the order counts only with few kinds of rows.

    Attributes:
        exact: A hash of the rows in float32.
    """

    exact: str
    sketch: Sketch
    has_few_kinds: bool

    @classmethod
    def of(cls, rows: CheckedRows) -> "Fingerprint":
        """Stored monitors hold these, so the arithmetic must never change."""
        hashes = _row_hashes(_numbers(rows, _as_typed), len(rows))
        kinds, counts = np.unique(hashes, return_counts=True)
        has_few_kinds = len(kinds) < FEW_KINDS
        exact = _digest(hashes if has_few_kinds else np.r_[kinds, counts.astype(np.uint64)])
        return cls(exact, _sketch(rows, is_ordered=has_few_kinds), has_few_kinds)


def _sketch(rows: CheckedRows, *, is_ordered: bool) -> Sketch:
    wholes = [np.arange(len(rows))] if is_ordered else []
    fractions: list[np.ndarray] = []
    for column in _numbers(rows, _in_any_type):
        values = column.astype(float).clip(-_GREATEST, _GREATEST)
        (wholes if (values == np.rint(values)).all() else fractions).append(values)
    hashes = _row_hashes(wholes, len(rows))
    sizes = [np.sqrt(np.mean(values**2)) + 1 / _GREATEST for values in fractions]
    steps = np.rint(np.log(sizes) / _SIZE_STEP).astype(np.int64).view(np.uint64)
    # The floor keeps rounding noise from passing for spread.
    scores = [(x - x.mean()) / (x.std() + 1e-4 * size) for x, size in zip(fractions, sizes, strict=True)]
    mixed = (hashes ^ (hashes >> np.uint64(32))) * _MULTIPLIER
    phases = (mixed >> np.uint64(40)) * (2 * np.pi / 2**24)
    waves = []
    for wave in range(1, _WAVES + 1):
        angles = wave * phases + wave
        for place, score in enumerate(scores, 1):
            angles += 2 * np.sin(wave * wave * place + place * place) * score
        waves.append(float(np.cos(angles).mean()))
    return Sketch(_digest(np.r_[np.sort(hashes), steps]), waves)


def _numbers(rows: CheckedRows, number_of: Callable[[Label], float]) -> list[np.ndarray]:
    """Each column, and each class's column of a model."""
    numbers: list[np.ndarray] = []
    for column in (*rows.columns.values(), *(rows.group_labels[name] for name in sorted(rows.group_labels))):
        if isinstance(column, Labels):
            numbers.append(np.array(list(map(number_of, column.levels)))[column.codes])
        else:
            numbers.extend(column.reshape(len(rows), -1).T)
    return numbers


def _as_typed(label: Label) -> float:
    return float(label) if isinstance(label, int | float) else zlib.crc32(ascii(label).encode())


def _in_any_type(label: Label) -> float:
    value = resemblance(label)
    return _as_typed(str(value) if isinstance(value, int) and abs(value) > _GREATEST else value)


def _row_hashes(columns: list[np.ndarray], rows: int) -> np.ndarray:
    hashes = np.zeros(rows, np.uint64)
    for values in columns:
        with np.errstate(over="ignore"):
            bits = (values.astype(np.float32) + np.float32(0)).view(np.uint32)  # the sum turns −0 into 0
        hashes = hashes * _MULTIPLIER + bits
    return hashes


def _digest(content: np.ndarray) -> str:
    return hashlib.sha256(content.astype("<u8").tobytes()).hexdigest()
