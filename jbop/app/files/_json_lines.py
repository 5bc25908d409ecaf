"""JSON Lines: one object a line. Arrow's own reader refuses a key that holds both numbers and text."""

import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import msgspec
import pyarrow as pa

from jbop._errors import InputError
from jbop.app.files._reader import PartReader, TextReader, name_key, shown

_DECODER = msgspec.json.Decoder(dict[str, Any])


class JsonLinesReader(TextReader):
    def __iter__(self) -> Iterator[pa.RecordBatch]:
        self._with_numbers = set[str]()
        for records in filter(None, self.records()):
            keys, columns = sorted(set().union(*records)), {}
            for name in self.names:
                alike = [key for key in keys if name_key(key) == name_key(name)]
                if len(alike) > 1 and any(len(record.keys() & alike) > 1 for record in records):
                    alike = [alike[PartReader(self.part, self.options, [name]).find(alike)[name]]]
                cells = [None] * len(records)
                for key in alike:  # rows may spell one key in several ways
                    cells = list(map(dict.get, records, [key] * len(records), cells))
                if alike or name not in self.optional:
                    columns[name] = self._column(name, cells)
            yield pa.record_batch(columns)

    def is_typed_text(self, column: pa.Field) -> bool:
        return super().is_typed_text(column) and column.name not in self._with_numbers

    def row_lines(self) -> Iterator[int]:
        lines = (line for block in self.blocks() for line in block.split("\n")[:-1])
        return (number for number, line in enumerate(lines, 1) if line.strip())

    def records(self) -> Iterator[list[dict[str, Any]]]:
        self._rows_before = 0
        for block in self.blocks():
            records = list(map(_record, lines := list(filter(str.strip, block.split("\n")))))
            if None in records:
                place = self.place(self._rows_before + (row := records.index(None)))
                fault = "is not one whole JSON object, with no commas or brackets around it"
                raise InputError(f"{place}: {shown(lines[row].strip())} {fault}")
            yield records
            self._rows_before += len(records)

    def _column(self, name: str, cells: list[Any]) -> pa.Array:
        kinds = set(map(type, cells)) - {type(None)}
        if kinds & {list, dict}:
            place = self.place(self._rows_before + [isinstance(c, list | dict) for c in cells].index(True))
            raise InputError(f"{place}: column {shown(name)} holds a list or an object, not one value")
        if len(kinds) < 2 and not (float in kinds and name in self.labels):
            with suppress(OverflowError):
                return pa.array(cells)
        self._with_numbers.add(name)
        return pa.array([cell if cell is None or type(cell) is str else json.dumps(cell) for cell in cells])


def _record(line: str) -> Any:
    try:
        return _DECODER.decode(line)
    except (msgspec.DecodeError, ValueError, RecursionError):
        # Python writes a missing value as a bare NaN, which only its own parser takes.
        with suppress(ValueError, RecursionError):
            record = json.loads(line, parse_constant=lambda word: None if word == "NaN" else float(word))
            return record if isinstance(record, dict) else None
