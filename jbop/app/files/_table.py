"""A table's columns as numbers, labels and ids.

What a column means is decided once, at the first rows that show it. Later rows that contradict it are an
error, so that the result cannot depend on how the table is split.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from typing import Any, NamedTuple

import pyarrow as pa

from jbop._errors import InputError
from jbop.app.files._batches import Batch, read_batches
from jbop.app.files._labels import LabelReader
from jbop.app.files._numbers import NumberReader, count_matches, is_text, plain
from jbop.app.files._parts import Part
from jbop.app.files._reader import ReadOptions, shown
from jbop.auditing.inputs.labels import Label


class WantedColumns(NamedTuple):
    """`outcomes` are compared with each other. They are numbers, except that the `classes` among them may be names.

    `keys` are ids that pair rows. There is one for each row, so they stay in Arrow's arrays.
    """

    outcomes: list[str]
    classes: list[str]
    numbers: list[str]
    labels: list[str]
    ids: list[str]
    keys: list[str]


class Table:
    """To be iterated once. It yields a batch's outcomes and numbers, its labels, ids and keys, each by name."""

    def __init__(self, parts: Sequence[Part], wanted: WantedColumns, options: ReadOptions) -> None:
        self.share_read, self._wanted = 0.0, wanted
        self._marks = set(options.na or ()) - {""}
        self._parser, self._converter = ThreadPoolExecutor(1), ThreadPoolExecutor(1)
        self._places, self._kinds = list[tuple[int, Batch]](), defaultdict[str, set](set)
        self._source = read_batches(parts, options, list(dict.fromkeys(chain(*wanted))), wanted.labels)
        if (first := next(self._source, None)) is None:
            raise InputError(f"{parts[0]} is empty, or has a header but no rows")
        self._batches, self._numbers = chain([first], self._source), NumberReader(options)
        self.has_usual_marks = options.na is None and not first.reader.has_nulls
        self._labels = defaultdict[str, LabelReader](lambda: LabelReader(options, self.has_usual_marks))
        classes = {name: _read(first, name, plain) for name in wanted.classes}
        self._named = self._numbers.columns_of_names(classes, first.texts) if classes else set()
        self._has_typed_classes = not first.texts.isdisjoint(classes)

    def __iter__(self) -> Iterator[tuple[dict[str, Any], ...]]:
        """While one batch is audited, the next is converted and the one after it is parsed."""
        read, start = ((batch, self._columns(batch)) for batch in _ahead(self._batches, self._parser)), 0
        for batch, columns in _ahead(read, self._converter):
            self._places.append((start, batch._replace(columns={})))
            self.share_read, start = batch.share_read, start + len(next(iter(batch.columns.values())))
            yield columns
        self.share_read = 1.0

    def close(self) -> None:
        self._converter.shutdown()
        self._parser.shutdown()
        self._source.close()

    def place(self, row: int) -> str:
        start, batch = next(each for each in reversed(self._places) if each[0] <= row)
        return batch.reader.place(batch.start + row - start)

    def class_named(self, text: str) -> Label:
        """The class that a user means by `text`, read as the outcome's cells are."""
        if self._named:
            return self._labels[""].read(pa.array([text]), self._has_typed_classes).levels[0]
        number = float(self._numbers.read(pa.array([text]))[0])
        return int(number) if number.is_integer() else number

    def marks_among_groups(self) -> list[str]:
        """The user's marks for a missing cell, and the usual ones that the group columns held."""
        return sorted(self._marks.union(*(self._labels[name].marks_met() for name in self._wanted.labels)))

    def _columns(self, batch: Batch) -> tuple[dict[str, Any], ...]:
        wanted, values = self._wanted, [*self._wanted.outcomes, *self._wanted.numbers]
        for name in batch.columns:
            _read(batch, name, self._check_kind, name)
        numbers = [_read(batch, name, plain) for name in values if name not in self._named]
        self._numbers.settle_decimal_mark(numbers, has_semicolons=batch.reader.delimiter == ";")
        return (
            {name: _read(batch, name, self._values, name, name in batch.texts) for name in values},
            {
                name: _read(batch, name, self._labels[name].read, name in batch.texts)
                for name in wanted.labels
            },
            {name: _read(batch, name, self._labels[name].read_ids) for name in wanted.ids},
            {name: _read(batch, name, self._labels[name].read_keys) for name in wanted.keys},
        )

    def _values(self, cells: pa.Array, name: str, is_typed_text: bool) -> Any:
        if name in self._named:
            return self._labels[""].read(plain(cells).cast(pa.string()), is_typed_text)
        if is_typed_text and name in self._wanted.classes[:1]:
            self._numbers.check_plain(plain(cells))
        return self._numbers.read(plain(cells), are_classes=name in self._wanted.classes)

    def _check_kind(self, cells: pa.Array, name: str) -> None:
        """A time has a unit and a zone, so it is only comparable with its like. A number has lost any leading 0."""
        kinds = self._kinds["" if name in self._wanted.outcomes else name]
        if cells.null_count == len(cells):
            return
        if pa.types.is_temporal((cells := getattr(cells, "dictionary", cells)).type):
            kinds.add("durations" if pa.types.is_duration(cells.type) else f"times of the type {cells.type}")
        elif not is_text(cells := plain(cells)) or name in self._wanted.outcomes:
            kinds.add("numbers")
        elif name in self._wanted.labels + self._wanted.ids and count_matches(cells, r"^0\d+$"):
            kinds.add("text with leading zeros")
        if len(kinds) > 1:
            raise InputError(f"{' and '.join(sorted(kinds))} cannot be compared. Use one type", row=0)


def _ahead(items: Iterator[Any], thread: ThreadPoolExecutor) -> Iterator[Any]:
    pending = thread.submit(next, items, None)
    while item := pending.result():
        pending = thread.submit(next, items, None)
        yield item


def _read(batch: Batch, name: str, read: Callable[..., Any], *more: Any) -> Any:
    try:
        return read(batch.columns[name], *more)
    except InputError as error:
        place = "" if error.row is None else f"{batch.reader.place(batch.start + error.row)}, "
        raise InputError(error.fault, f"{place}column {shown(name)}", remedy=error.remedy) from None
