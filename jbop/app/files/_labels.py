"""From cells to labels: one spelling for each group, and bins for numbers."""

import re
import unicodedata
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jbop._errors import InputError
from jbop.app.files._cells import is_text, plain
from jbop.app.files._table import shown
from jbop.auditing.inputs.bins import bin_labels

Label = str | int | float | bool


class Labels:
    """The labels met so far in a column, or in several columns that name the same classes.

    Padding and the two Unicode forms of an accent never make a new label. Labels that differ only in
    case, inner spacing or the like are an error unless `spellings` is "merge" or "keep".
    """

    def __init__(self, spellings: str | None, limit: int) -> None:
        self._spellings, self._limit = spellings, limit
        self._label_of_cell: dict[Label | None, Label | None] = {None: None}
        self._first_spelling: dict[str, Label] = {}

    def read(self, cells: pa.Array, name: str, missing: Sequence[str]) -> pa.DictionaryArray:
        """The labels, null where missing. A bad cell raises `InputError(cause, name, row)`."""
        encoded = cells if pa.types.is_dictionary(cells.type) else plain(cells).dictionary_encode()
        levels = plain(encoded.dictionary)
        if pa.types.is_floating(levels.type):
            levels = pc.if_else(pc.is_nan(levels), pa.scalar(None, levels.type), levels)
        if len(levels) > self._limit:  # refuse a continuous column before it becomes Python objects
            self._check_count(pc.count_distinct(encoded.indices).as_py(), name)
        written = levels.to_pylist()
        if not self._label_of_cell.keys() >= set(written):
            # A stored dictionary may list levels that no row uses, and those must not count.
            used = pc.unique(encoded.indices).drop_null().to_pylist()
            new = [i for i in used if written[i] not in self._label_of_cell]
            self._check_count(len(self._label_of_cell) - 1 + len(new), name)
            for i in new:
                try:
                    self._label_of_cell[written[i]] = self._label(written[i], missing)
                except InputError as error:
                    raise InputError(error.cause, name, pc.index(encoded.indices, i).as_py()) from None
        labels = [self._label_of_cell.get(cell) for cell in written]
        if labels == written and not levels.null_count and len(set(labels)) == len(labels):
            return pa.DictionaryArray.from_arrays(encoded.indices, levels, safe=False)
        if is_text(levels) or any(isinstance(label, str) for label in labels):
            levels = pa.array([label if label is None else str(label) for label in labels], pa.string())
        else:
            levels = pa.array(labels, levels.type)
        return levels.dictionary_encode().take(encoded.indices)

    def _check_count(self, count: int, name: str) -> None:
        if count > self._limit:
            raise InputError(f"it has over {self._limit:,} different values, which is the limit", name)

    def _label(self, cell: Label, missing: Sequence[str]) -> Label | None:
        label = unicodedata.normalize("NFC", cell.strip()) if isinstance(cell, str) else cell
        is_whole = isinstance(label, float) and label.is_integer()  # the mark -99 in a column of floats
        if label == "" or str(label) in missing or (is_whole and f"{label:.0f}" in missing):
            return None
        first = self._first_spelling.setdefault(_spelling_key(str(label)), label)
        if first == label or self._spellings == "keep":
            return label
        if self._spellings == "merge" and type(first) is type(label):
            return first
        if type(first) is not type(label):
            raise InputError(
                f"the label {shown(label)} is also stored as {shown(first)}. Give the column one type"
            )
        raise InputError(
            f"{shown(label)} and {shown(first)} look like one label spelled in two ways. Pass "
            "--spellings merge to count them as one, or --spellings keep to count them as two"
        )


def _spelling_key(label: str) -> str:
    """What is left of a label without case, spaces, invisible characters, quotes and a final `.` or `.0`."""
    folded = unicodedata.normalize("NFKC", label).casefold()
    visible = "".join(c for c in folded if unicodedata.category(c) not in ("Cc", "Cf", "Zs", "Zl", "Zp"))
    return re.sub(r"\.0*$", "", visible.strip("\"'")) or label


def binned(values: np.ndarray, cuts: Sequence[float]) -> pa.DictionaryArray:
    """Each value's bin, null for NaN. A value at a cut belongs to the bin above."""
    # In float32, 0.7 lies below the float64 cut 0.7, so the cuts take the column's precision.
    edges = np.asarray(cuts, values.dtype if values.dtype.kind == "f" else float)
    indices = pa.array(np.searchsorted(edges, values, side="right").astype(np.int32), mask=np.isnan(values))
    return pa.DictionaryArray.from_arrays(indices, pa.array(bin_labels(cuts)), ordered=True)
