"""CSV and TSV. Arrow parses the rows. The `csv` module reads the top of the file, and finds the line of a fault."""

import csv
import io
import re
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from jbop._errors import InputError
from jbop.app.files._reader import MAX_LINE_LENGTH, TextReader, name_key, shown

_DELIMITERS, _HEADER_WITHIN_ROWS = ",\t;| ", 200
_TOTALS = re.compile(r"(grand )?totals?|sum|summe|gesamt|mean|average", re.IGNORECASE)
_NUMBER = re.compile(r"\s*[+-]?\d*[.,]?\d+([eE][+-]?\d+)?\s*")
_RAGGED = "Complete the row, or remove it if it is a note", "Put quotes around a cell with a separator"
_IS_ALPHANUMERIC = np.array([bytes([code]).isalnum() for code in range(256)])
_QUOTED = r'"(?:[^"]|"")*+"'
_ESCAPED = r'"(?:[^"\\]|\\[^"])*+\\"(?:[^"\\]|\\[\s\S])*+"'  # with a quote in it as Spark and R write one


class CsvReader(TextReader):
    has_nulls = False

    def __iter__(self) -> Iterator[pa.RecordBatch]:
        if all(map(str.isspace, self.blocks())):
            return
        self.read_header()
        if all(map(str.isspace, self._body())):
            return
        body, rows, coded = _Stream(self._body()), 0, pa.dictionary(pa.int32(), pa.string())
        types = {str(i): coded if name in self.labels else pa.string() for name, i in self._positions.items()}
        try:
            for batch in arrow_csv.open_csv(
                body,
                arrow_csv.ReadOptions(column_names=[*map(str, range(len(self._header)))], block_size=1 << 24),
                arrow_csv.ParseOptions(delimiter=self.delimiter, newlines_in_values=True),
                arrow_csv.ConvertOptions(column_types=types, include_columns=list(types), check_utf8=False),
            ):
                if (row := self._repeated_header(batch)) >= 0:
                    raise InputError(f"{self.place(rows + row)}: the header comes again. Remove it")
                rows += len(batch)
                yield batch.rename_columns(list(self._positions))
        except pa.ArrowInvalid:
            deque(self.row_lines(), 0)
            raise
        if body.has_quotes and body.lines > rows:  # Arrow would let a stray quote swallow the rows below it
            deque(self.row_lines(), 0)
        if self.options.spellings != "keep" and (word := self._totals_word("".join(body.tail))):
            fault = f"the last row says {shown(word)}, so it looks like a row of totals"
            raise InputError(f"{self.place(rows - 1)}: {fault}. Remove it, or pass --spellings keep")

    def read_header(self) -> None:
        """The header is the first row that holds the most of the names. What stands above it is a title."""
        csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_LENGTH))
        lines, given = list(islice(_lines(self.blocks()), 2 * _HEADER_WITHIN_ROWS)), self.options.delimiter
        keys = {name_key(name) for name in self.names if name not in self.optional}
        best, above, header = (-1, 0), list[list[str]](), list[str]()
        for delimiter in given or _DELIMITERS:
            reader, seen = _rows("".join(lines[:_HEADER_WITHIN_ROWS]), delimiter), list[list[str]]()
            while best[0] < len(keys) and (cells := next(reader, None)) is not None:
                score = (len(keys.intersection(map(name_key, cells))), len(cells))
                # Any title has spaces, so they separate only a header that has every name.
                if score > best and (delimiter != " " or given or score[0] == len(keys)):
                    best, above, header = score, seen[:], cells
                    self.delimiter, self._header_ends = delimiter, reader.line_num
                seen.append(cells)
        if len(header) < 2:
            fault = f"has no header whose names are separated by {shown(*given or _DELIMITERS)}"
            raise InputError(f"{self.part} {fault}. Name its --delimiter, or its --format")
        self._header, used, body = header, self.find(header).values(), "".join(lines[self._header_ends :])
        if any(len(row) == len(header) and sum(_is_number(row[i]) for i in used) > 1 for row in above):
            raise InputError(f"{self.part} has rows of data above its header, on line {self._header_ends}")
        rows = list(filter(None, _rows(self._standardized(body), self.delimiter)))
        rows = rows[:-1] or rows or [header]  # the last one may be cut short
        # R writes each row's name, but no name for that column. A stray comma in every row must not pass for it.
        is_named = len({row[0] for row in rows if len(row) == len(header) + 1}) == len(rows)
        if is_named and (self.delimiter != "," or body.startswith('"')):
            header.insert(0, "")
        while not header[-1].strip() and len(header) > len(rows[0]):  # separators after the last name
            header.pop()
        self._positions = self.find(header)

    def row_lines(self) -> Iterator[int]:
        """It raises at the first malformed row."""
        reader = csv.reader(_lines(self._body()), delimiter=self.delimiter, strict=True)
        line, width = self._header_ends + 1, len(self._header)
        fault = 'a quote opens a cell but does not close at its end. Inside it, write a quote as ""'
        with suppress(csv.Error):
            for cells in reader:
                if cells and len(cells) != width:
                    fault = f"the header has {width} cells, but this row has {len(cells)}: "
                    fault += f"{shown(self.delimiter.join(cells))}. {_RAGGED[len(cells) > width]}"
                    break
                if self._header_ends + reader.line_num > line and self._holds_rows(cells):
                    fault = "a quote opens a cell that takes in the rows below it. Remove the quote"
                    break
                yield from [line] * bool(cells)
                line = self._header_ends + reader.line_num + 1
            else:
                return
        raise InputError(f"{self.part}, line {line:,}: {fault}")

    def _body(self) -> Iterator[str]:
        return map(self._standardized, self.blocks(self._header_ends))

    def _standardized(self, text: str) -> str:
        """The same lines, but with standard quotes, blank rows emptied, and no spare separators."""
        codes, separators = np.frombuffer(text.encode(), np.uint8), len(self._header) - 1
        if '"' not in text and _IS_ALPHANUMERIC[codes[np.flatnonzero(codes == ord("\n")) - 1]].all():
            return text  # each line ends in a letter or a digit, which is much quicker to see
        text, sep = _with_standard_quotes(text, self.delimiter), re.escape(self.delimiter)
        if self.delimiter + "\n" in text and text.count(self.delimiter) != separators * text.count("\n"):
            cell = rf"(?>{_QUOTED}|[^\n{sep}]*)"
            text = re.sub(rf"(?m)^((?:{cell}{sep}){{{separators}}}+{cell})(?:{sep} *+)*$", r"\1", text)
        return text

    def _repeated_header(self, batch: pa.RecordBatch) -> int:
        """The first row whose cells are the columns' own names, in any order, or −1."""
        names, is_header = [self._header[i].strip() for i in self._positions.values()], True
        if len(names) < 3 or any(map(_is_number, names)):  # then it could well be a row of data
            return -1
        for cells in sorted(batch.columns, key=lambda cells: cells.type == pa.string()):
            is_name = pc.is_in(pc.utf8_trim(getattr(cells, "dictionary", cells), " \ufeff"), pa.array(names))
            if not is_name.true_count:
                return -1
            in_rows = is_name if cells.type == pa.string() else is_name.take(cells.indices)
            is_header = pc.and_(is_header, in_rows)
        return int(pc.index(is_header, True).as_py())

    def _totals_word(self, text: str) -> str | None:
        """A word such as "Total", found only in the last row, where it cannot be an unused column's value."""
        lines, used = text.rstrip("\n").rsplit("\n", 2)[-2:], self._positions.values()
        above, last = ([cell.strip(' ":') for cell in lines[i].split(self.delimiter)] for i in (0, -1))
        has_gaps = any(not cell for i, cell in enumerate(last) if i in used)
        pairs = enumerate(zip(above, last, strict=False))
        words = (word for i, (before, word) in pairs if i in used or has_gaps or _is_number(before))
        return next((word for word in words if _TOTALS.fullmatch(word) and text.count(word) == 1), None)

    def _holds_rows(self, cells: list[str]) -> bool:
        """Two stray quotes, such as ditto marks, make valid CSV in which the rows between them are one cell."""
        first, *others = (line.split(self.delimiter) for line in self.delimiter.join(cells).split("\n"))
        as_wide = (row for row in others if len(row) == len(first) >= len(cells))
        rows = ([(first[i], row[i]) for i in self._positions.values()] for row in as_wide)
        return any(sum(a == b != "" or (_is_number(a) and _is_number(b)) for a, b in row) > 1 for row in rows)


class _Stream(io.BytesIO):
    """Blocks of text as a file for Arrow. It counts the lines that pass, and keeps the last of them."""

    def __init__(self, blocks: Iterator[str]) -> None:
        self._blocks, self.lines, self.has_quotes, self.tail = blocks, 0, False, deque[str](maxlen=9)

    def read(self, size: int | None = -1) -> bytes:
        block = next((block for block in self._blocks if not block.isspace()), "")
        self.lines += int(np.count_nonzero(np.frombuffer(data := block.encode(), np.uint8) == ord("\n")))
        self.has_quotes |= '"' in block
        self.tail.append(block)
        return data


def _with_standard_quotes(text: str, delimiter: str) -> str:
    """Quotes lose their padding, and those inside a cell are doubled. Blank rows are emptied."""

    def standard(match: re.Match[str]) -> str:
        unescaped = match[1] and re.sub(r'\\([\\"])', lambda pair: pair[1].replace('"', '""'), match[1])
        return unescaped or match[2] or "\n"

    sep, pad = re.escape(delimiter), "" if delimiter == " " else " *+"
    blank = rf'\n(?:[ \t\xa0\x1a{sep}]|"")++(?=\n)'
    cell = rf"(?<=[\n{sep}]){pad}(?:({_ESCAPED})|({_QUOTED})){pad}(?=[\n{sep}])"
    is_odd = re.search(blank, text := "\n" + text) or ' "' in text or '" ' in text or '\\"' in text
    return (re.sub(f"{blank}|{cell}", standard, text) if is_odd else text)[1:]


def _is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell))


def _lines(blocks: Iterable[str]) -> Iterator[str]:
    return chain.from_iterable(map(io.StringIO, blocks))


def _rows(text: str, delimiter: str) -> Any:
    lines = io.StringIO(_with_standard_quotes(text, delimiter))
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=delimiter != " ")
