"""Two tables' rows, paired by id, and the columns on which they must agree."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from jbop._errors import InputError, Option, Remedy
from jbop.app._chunks import FileChunks
from jbop.app.files import shown
from jbop.auditing.inputs.identity import identity
from jbop.auditing.inputs.labels import Labels

_ABSENT = -1
_FLOAT32_ROUNDING = 1e-6
# Whole numbers that are no sparser than this index a table directly, which is several times quicker than hashing.
_MOST_SLOTS_PER_ROW = 4


@dataclass(frozen=True)
class Side:
    """One model's table, read whole.

    Attributes:
        title: How the user named it.
        values, labels, ids, keys: Its columns by name, as `Table` reads them.
        rows: Those that take part.
    """

    title: str
    chunks: FileChunks
    values: dict[str, Any]
    labels: dict[str, Labels]
    ids: dict[str, Labels]
    keys: dict[str, pa.ChunkedArray]
    rows: np.ndarray

    def place(self, row: int) -> str:
        return self.chunks.table.place(int(row))

    def id_of(self, row: int, columns: Sequence[str]) -> str:
        return ", ".join(f"{name}={shown(self.keys[name][int(row)].as_py())}" for name in columns)


class Pairs:
    """Each id of either table once. `rows` says where it is in the old and the new one, or is −1."""

    def __init__(self, old: Side, new: Side, columns: Sequence[str]) -> None:
        self.sides = old, new
        self._columns = columns
        for side in self.sides:
            self._check_every_row_has_id(side)
        codes = key_codes([_stacked(old.keys[name], new.keys[name]) for name in columns])
        old_codes, new_codes = np.split(codes, [len(old.keys[columns[0]])])
        slots = int(codes.max()) + 1
        in_old = self._row_of_each_id(old, old_codes[old.rows], slots)
        in_new = self._row_of_each_id(new, new_codes[new.rows], slots)
        only_new = new.rows[in_old[new_codes[new.rows]] == _ABSENT]
        self.rows = (
            np.concatenate([old.rows, np.full(len(only_new), _ABSENT)]),
            np.concatenate([in_new[old_codes[old.rows]], only_new]),
        )
        self.is_paired = (self.rows[0] != _ABSENT) & (self.rows[1] != _ABSENT)

    def check_paired(self, *, may_drop: bool) -> None:
        old, new = self.sides
        if not self.is_paired.any():
            first_old, first_new = (side.id_of(side.rows[0], self._columns) for side in self.sides)
            raise InputError(
                f"{old.title} and {new.title} have no id in common: they begin with {first_old} and {first_new}"
            )
        if may_drop or self.is_paired.all():
            return
        faults = []
        for side, rows in zip(self.sides, self.rows, strict=True):
            if len(alone := rows[~self.is_paired & (rows != _ABSENT)]):
                count = "1 id is" if len(alone) == 1 else f"{len(alone):,} ids are"
                faults.append(f"{count} only in {side.title}, such as {side.id_of(alone[0], self._columns)}")
        remedy = Remedy("pass {} to leave such rows out", Option("missing", "drop"))
        raise InputError(", and ".join(faults), remedy=remedy)

    def shared(self, name: str, old: Any, new: Any) -> Any:
        """One column from the two tables' own, of which one may be None. Paired rows must agree."""
        if old is None or new is None:
            return taken(new, self.rows[1]) if old is None else taken(old, self.rows[0])
        if isinstance(old, Labels) != isinstance(new, Labels):
            titles = " and ".join(side.title for side in self.sides)
            raise InputError(
                f"holds names in one of {titles}, and numbers in the other", f"column {shown(name)}"
            )
        old, new = taken(old, self.rows[0]), taken(new, self.rows[1])
        is_in_old = self.rows[0] != _ABSENT
        if isinstance(old, Labels):
            both = Labels.joined([old, new])
            old_codes, new_codes = np.split(both.codes, 2)
            self.check_agree(name, old_codes != new_codes, old, new)
            return Labels(np.where(is_in_old, old_codes, new_codes), both.levels, old.is_ordered)
        self.check_agree(name, _numbers_differ(old, new), old, new)
        return np.where(is_in_old, old, new)

    def check_same_key(self, name: str, meaning: str) -> None:
        old, new = (side.keys[name] for side in self.sides)
        old_codes, new_codes = np.split(key_codes([_stacked(old, new)]), [len(old)])
        differs = self.is_paired & (old_codes[self.rows[0]] != new_codes[self.rows[1]])
        if differs.any():
            raise InputError(f"{self._disagreement(name, differs)}. {meaning}")

    def check_agree(self, name: str, differs: np.ndarray, old: Any, new: Any) -> None:
        differs = differs & self.is_paired
        if differs.any():
            pair = int(differs.argmax())
            raise InputError(
                f"{self._disagreement(name, differs)}: {_cell(old, pair)} and {_cell(new, pair)}"
            )

    def _disagreement(self, name: str, differs: np.ndarray) -> str:
        old, new = self.sides
        example = old.id_of(self.rows[0][differs.argmax()], self._columns)
        return (
            f"{old.title} and {new.title} disagree on the column {shown(name)} in {int(differs.sum()):,} of the "
            f"paired rows, such as {example}"
        )

    def _check_every_row_has_id(self, side: Side) -> None:
        for name in self._columns:
            if count := side.keys[name].null_count:
                row = side.keys[name].is_null().to_numpy().argmax()
                raise InputError(
                    f"the id is missing here, and in {count:,} of the rows in all",
                    f"{side.place(row)}, column {shown(name)}",
                )

    def _row_of_each_id(self, side: Side, codes: np.ndarray, slots: int) -> np.ndarray:
        row_of = np.full(slots, _ABSENT)
        row_of[codes] = side.rows
        if np.count_nonzero(row_of != _ABSENT) == len(codes):
            return row_of
        uses = np.bincount(codes)
        first, second = side.rows[codes == codes[(uses[codes] > 1).argmax()]][:2]
        count = np.count_nonzero(uses > 1)
        raise InputError(
            f"{side.title} repeats {count:,} of its ids, such as {side.id_of(first, self._columns)}, in "
            f"{side.place(first)} and in {side.place(second)}. If it takes several columns to name a row, "
            "repeat --id"
        )


def key_codes(columns: Sequence[pa.ChunkedArray]) -> np.ndarray:
    """A small number for each row, which rows share only if they are alike in every column."""
    codes = _codes(columns[0])
    for column in columns[1:]:
        more = _codes(column)
        codes = _codes(pa.chunked_array([codes * (int(more.max()) + 1) + more]))
    return codes


def joined_keys(pieces: Sequence[pa.Array]) -> pa.ChunkedArray:
    """Whole numbers stay so only if every piece holds them."""
    if len({piece.type for piece in pieces}) > 1:
        pieces = [piece.cast(pa.large_string()) for piece in pieces]
    return pa.chunked_array(pieces)


def taken(column: Any, rows: np.ndarray) -> Any:
    """Row −1 is a missing value, so that the audit itself drops and counts a row without a partner."""
    is_absent = rows == _ABSENT
    if isinstance(column, Labels):
        levels = column.levels if None in column.levels or not is_absent.any() else [*column.levels, None]
        codes = column.codes[rows].astype(np.int32)
        if is_absent.any():
            codes[is_absent] = levels.index(None)
        return Labels(codes, levels, column.is_ordered)
    return np.where(is_absent, np.nan, column[rows]) if is_absent.any() else column[rows]


def in_forms_of(old: Labels, new: Labels) -> Labels:
    """The new table's group labels as the old one has them, where one holds 1 and the other `"1.0"`."""
    known = set(old.levels)
    form_of = {identity(label): label for label in old.levels}
    return new.renamed({x: form_of.get(identity(x), x) for x in new.levels if x not in known})


def _stacked(old: pa.ChunkedArray, new: pa.ChunkedArray) -> pa.ChunkedArray:
    return joined_keys([*old.chunks, *new.chunks])


def _codes(column: pa.ChunkedArray) -> np.ndarray:
    if pa.types.is_integer(column.type) and not column.null_count:
        numbers = column.to_numpy()
        if int(numbers.max()) - int(numbers.min()) < _MOST_SLOTS_PER_ROW * len(numbers):
            return numbers - numbers.min()
    encoded = column.dictionary_encode(null_encoding="encode")
    return np.concatenate([chunk.indices.to_numpy() for chunk in encoded.chunks], dtype=np.int64)


def _numbers_differ(old: np.ndarray, new: np.ndarray) -> np.ndarray:
    """One file may hold a fraction in float32. Whole numbers may be classes, and must be equal."""
    differs = old != new
    ours, theirs = old[differs].astype(float), new[differs].astype(float)
    are_whole = (ours == np.round(ours)) & (theirs == np.round(theirs))
    differs[differs] = are_whole | ~np.isclose(ours, theirs, rtol=_FLOAT32_ROUNDING, atol=0, equal_nan=True)
    return differs


def _cell(column: Any, row: int) -> str:
    if isinstance(column, Labels):
        label = column.levels[column.codes[row]]
        return "nothing" if label is None else shown(label)
    return "nothing" if np.isnan(column[row]) else f"{float(column[row]):.15g}"
