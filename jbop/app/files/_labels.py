"""From cells to the labels of groups and classes, and to ids."""

from contextlib import suppress
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from jbop._errors import InputError
from jbop.app.files._numbers import is_text, plain, tidy
from jbop.app.files._reader import ReadOptions, shown
from jbop.auditing.inputs.groups import MAX_GROUPS, check_group_count
from jbop.auditing.inputs.identity import trimmed
from jbop.auditing.inputs.ids import encode_ids
from jbop.auditing.inputs.labels import Label, Labels, encode_labels, spelling
from jbop.auditing.inputs.marks import MISSING_CODES, MISSING_LABELS, MISSING_NUMBERS, is_word, value_of

_NUMBER_LIKE = r"^[\d.,+-][\d.,eE+-]*$"


class LabelReader:
    """Reads one column, or several that name the same classes. Padding and Unicode forms make no new label."""

    def __init__(self, options: ReadOptions, has_usual_marks: bool) -> None:
        self._spellings, self._has_usual_marks = options.spellings, has_usual_marks
        self._marks = ["", *(MISSING_LABELS if has_usual_marks else options.na or ())]
        self._missing_values = set(map(value_of, options.na or ())) - {None}
        self._label_of_cell, self._first_spelling = dict[Label, Label]({None: None}), dict[str, Label]()
        self._has_words, self._missing_code = False, ""

    def read(self, cells: pa.Array, is_typed_text: bool = False) -> Labels:
        coded = cells if pa.types.is_dictionary(cells.type) else _plain_or_times(cells).dictionary_encode()
        if len(levels := _plain_or_times(coded.dictionary)) > MAX_GROUPS:  # before they become Python objects
            check_group_count(pc.count_distinct(coded.indices).as_py())
        if levels.type == pa.float32():  # so that 0.1 is the 0.1 of a part in float64
            levels = levels.cast(pa.string()).cast(pa.float64())
        written = encode_labels(pa.DictionaryArray.from_arrays(coded.indices, levels, safe=False), "")
        if not self._label_of_cell.keys() >= set(written.levels):
            # A stored dictionary may list levels that no row uses, and those must not count.
            new = [cell for cell in written.used() if cell not in self._label_of_cell]
            for cell in sorted(new, key=lambda cell: str(cell).strip() in MISSING_CODES):
                try:
                    self._label_of_cell[cell] = self._label(cell, is_typed_text)
                except InputError as error:
                    raise InputError(error.cause, row=written.first_row_of({cell})) from None
        labels = written.relabelled(lambda cell: self._label_of_cell.get(cell, cell))
        return replace(labels, is_ordered=coded.type.ordered)

    def read_ids(self, cells: pa.Array) -> Labels:
        """As text, so that a cluster stays one where parts store its number in different types."""
        levels = (coded := plain(cells).dictionary_encode()).dictionary
        marks = MISSING_NUMBERS if self._has_usual_marks else self._marks
        texts = tidy(levels.cast(pa.string()), [*marks, *["nan"] * pa.types.is_floating(levels.type)])
        ids = encode_ids(texts.dictionary_encode().take(coded.indices))
        if self._missing_values:
            return ids.relabelled(lambda label: None if value_of(label) in self._missing_values else label)
        return ids

    def read_keys(self, cells: pa.Array) -> pa.Array:
        """The same ids as `read_ids` gives: whole numbers if they all are, or else text."""
        cells = plain(cells)
        if not self._missing_values and (numbers := _as_whole_numbers(cells)) is not None:
            return numbers
        marks = MISSING_NUMBERS if self._has_usual_marks else self._marks
        texts = tidy(cells.cast(pa.string()), [*marks, *["nan"] * pa.types.is_floating(cells.type)])
        # Only what looks like a number can have another form, so the rest never become Python objects.
        may_change = pc.match_substring_regex(texts, _NUMBER_LIKE).fill_null(False)
        if not self._missing_values:
            may_change = pc.and_not(may_change, pc.ascii_is_decimal(texts).fill_null(False))
        if may_change.true_count:
            ids = self.read_ids(texts.filter(may_change))
            texts = pc.replace_with_mask(texts, may_change, pa.array(ids.levels, pa.string()).take(ids.codes))
        return texts

    def marks_met(self) -> set[str]:
        """The text that was read as missing, other than blanks."""
        cells = (cell for cell, label in self._label_of_cell.items() if label is None)
        return {trimmed(cell) for cell in cells if isinstance(cell, str)} - {""}

    def _label(self, cell: Label, is_typed_text: bool) -> Label:
        label = trimmed(cell) if isinstance(cell, str) else cell
        if str(label) in self._marks or value_of(label) in self._missing_values:
            return None
        if self._has_usual_marks and label in MISSING_CODES and not self._has_words:
            self._missing_code = shown(label)
            return None
        self._has_words |= is_word(label)
        if self._has_words and (code := self._missing_code):
            advice = f"Pass --na {code} if it is missing, or --na '' if it is a label"
            raise InputError(f"{code} was missing among numbers, but now comes {shown(label)}. {advice}")
        first = self._first_spelling.setdefault(spelling(label), label)
        if first == label or self._spellings == "keep":
            return label
        if isinstance(first, str) != isinstance(label, str):
            raise InputError(f"{shown(label)} is also stored as {shown(first)}. Give the column one type")
        if self._spellings == "merge":
            return first
        if is_typed_text and value_of(label) is not None and value_of(first) is not None:
            return label  # Only without types can 250.0 be how another part wrote 250.
        advice = "Pass --spellings merge to count them as one, or --spellings keep to count them as two"
        raise InputError(f"{shown(label)} and {shown(first)} look like one label spelled two ways. {advice}")


def _as_whole_numbers(cells: pa.Array) -> pa.Array | None:
    """None unless every cell is one that fits in 64 bits. `007` is text."""
    if is_text(cells):
        has_leading_zero = pc.and_(pc.starts_with(cells, "0"), pc.greater(pc.binary_length(cells), 1))
        if pc.ascii_is_decimal(cells).false_count or has_leading_zero.true_count:
            return None
    elif not pa.types.is_integer(cells.type):
        return None
    with suppress(pa.ArrowInvalid):
        return cells.cast(pa.int64())
    return None


def _plain_or_times(cells: pa.Array) -> pa.Array:
    """Times keep their type, so that they get the labels that the library gives them."""
    return (
        cells if pa.types.is_temporal(cells.type) and not pa.types.is_duration(cells.type) else plain(cells)
    )
