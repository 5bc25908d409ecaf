"""CSV and TSV, as programs and spreadsheets save them."""

import csv
import io
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.compute as pc

from jbop._errors import InputError
from jbop.app.files._table import MAX_LINE_LENGTH, Batch, Options, check_width, find_columns, name_key, shown
from jbop.app.files._text import Parser, Piece, read_pieces, sql_text

_DELIMITERS = ",\t;|"
_HEADER_WITHIN_ROWS = 200
_TOTALS = re.compile(r"(grand )?totals?|sum|summe|gesamt|mean|average", re.IGNORECASE)
_NUMBER = re.compile(r"\s*[+-]?\d*[.,]?\d+([eE][+-]?\d+)?\s*")


@dataclass(frozen=True)
class _Layout:
    delimiter: str
    header: list[str]
    header_ends: int  # the number of its last line

    def body(self, piece: Piece) -> Piece:
        """The part of a piece that lies below the header."""
        above = self.header_ends + 1 - piece.first_line
        if above <= 0:
            return piece
        return Piece(piece.text.split("\n", above)[-1], self.header_ends + 1, piece.share_read)

    @property
    def blank_row(self) -> re.Pattern[str]:
        """A line break followed by a row with nothing in any cell."""
        return re.compile(rf'\n(?:[ \t\xa0\x1a{re.escape(self.delimiter)}]|"")*+(?=\n)')

    def for_parser(self, piece: Piece) -> str:
        """The text without blank rows, and with at most the one space before a quote that DuckDB skips."""
        text = self.blank_row.sub("", "\n" + piece.text)
        if '"' in text and '  "' in text:
            text = re.sub(rf'([\n{re.escape(self.delimiter)}]) +"', r'\1 "', text)
        return text[1:]

    def rows(self, path: Path, piece: Piece, *, strict: bool = False) -> Iterator[tuple[int, list[str]]]:
        """Each row with its line number. This is slow, and serves to say where a fault lies."""
        lines = io.StringIO(piece.text).readlines()
        # DuckDB allows spaces after a closing quote, which the csv module calls an error.
        tidy = (re.sub(rf'" +(?=[\n{re.escape(self.delimiter)}])', '"', line) for line in lines)
        reader = csv.reader(tidy, delimiter=self.delimiter, skipinitialspace=True, strict=strict)
        blank_row, start = self.blank_row, 0
        try:
            for cells in reader:
                if not blank_row.match("\n" + lines[start]):
                    yield piece.first_line + start, cells
                start = reader.line_num
        except csv.Error:
            raise InputError(
                f"{path}, line {piece.first_line + start:,}: a quote opens a cell but does not close at its "
                'end. Inside a quoted cell, write a quote as ""'
            ) from None


def read_delimited(path: Path, names: Sequence[str], options: Options, parser: Parser) -> Iterator[Batch]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_LENGTH))
    pieces = read_pieces(path, options.encoding, quoted_line_breaks=True)
    first = next(pieces, None)
    if first is None or first.text.isspace():
        raise InputError(f"{path} is empty")
    layout = _find_header(path, first.text, names, options.delimiter)
    positions = find_columns(path, layout.header, names)
    width = _width(path, layout, first)
    select = ", ".join(f"c{i}" for i in positions.values())
    columns = ", ".join(f"c{i}: 'VARCHAR'" for i in range(width))
    settings = (
        f"columns = {{{columns}}}, delim = {sql_text(layout.delimiter)}, quote = '\"', escape = '\"', "
        f"header = false, auto_detect = false, strict_mode = true, max_line_size = {4 * MAX_LINE_LENGTH}, "
        f"buffer_size = {32 * MAX_LINE_LENGTH}"
    )
    rows_before = 0
    for index, piece in enumerate(map(layout.body, chain([first], pieces))):
        text = layout.for_parser(piece)
        if not text:
            continue
        try:
            cells = parser.parse(text, select, "read_csv", settings)
        except duckdb.Error as error:
            _explain(path, piece, layout, width)
            raise InputError(f"{path} cannot be read as CSV: {str(error).splitlines()[0]}") from None
        if '"' in text and text.count("\n") > len(cells[0]):
            _check_no_swallowed_rows(path, piece, layout, positions.values())
        place = partial(_place, path, options.encoding, layout, index, rows_before)
        if (row := _repeated_header(cells, [layout.header[i] for i in positions.values()])) >= 0:
            raise InputError(
                f"{place(row)}: the header comes again. Remove it, or keep the parts in files of their own"
            )
        batch = Batch(
            dict(zip(positions, cells, strict=True)),
            place,
            piece.share_read,
            has_nulls=False,
            suggests_decimal_commas=layout.delimiter == ";",
        )
        if (
            piece.share_read == 1
            and options.spellings != "keep"
            and (word := _totals_word(text, layout.delimiter))
        ):
            raise InputError(
                f"{place(len(batch) - 1)}: the last row says {shown(word)}, so it looks like a row of "
                "totals. Remove it, or pass --spellings keep if it is data"
            )
        rows_before += len(batch)
        yield batch


def _find_header(path: Path, text: str, names: Sequence[str], delimiter: str | None) -> _Layout:
    """The first row that holds the most of the names. What stands above it is a title."""
    wanted = set(map(name_key, names))
    best, best_score, above = _Layout(",", [], 0), (-1, 0), []
    lines = list(islice(io.StringIO(text[: 2 * MAX_LINE_LENGTH]), _HEADER_WITHIN_ROWS))
    for candidate in delimiter or _DELIMITERS:
        reader = csv.reader(lines, delimiter=candidate, skipinitialspace=candidate != " ")
        seen: list[list[str]] = []
        try:
            for cells in reader:
                check_width(path, len(cells))
                score = (len(wanted.intersection(map(name_key, cells))), len(cells))
                if score > best_score:
                    best, best_score, above = _Layout(candidate, cells, reader.line_num), score, seen[:]
                if score[0] == len(wanted):
                    break
                seen.append(cells)
        except csv.Error:  # a quote that never closes, under this delimiter
            continue
        if best_score[0] == len(wanted):
            break
    if len(best.header) < 2:
        tried = ", ".join(map(repr, delimiter or _DELIMITERS))
        raise InputError(
            f"{path} has no header whose names are separated by {tried}. "
            "Name the separator with --delimiter, or the kind of file with --format"
        )
    positions = find_columns(path, best.header, names).values()
    for cells in above:
        if len(cells) == len(best.header) and sum(bool(_NUMBER.fullmatch(cells[i])) for i in positions) > 1:
            raise InputError(f"{path} has rows of data above its header, on line {best.header_ends}")
    return best


def _width(path: Path, layout: _Layout, first: Piece) -> int:
    """Cells in a row. Separators after the header's last name need not be repeated in the rows."""
    named = max(i + 1 for i, name in enumerate(layout.header) if name.strip())
    if named == len(layout.header):
        return named
    _, cells = next(layout.rows(path, layout.body(first)), (0, layout.header))
    return max(named, min(len(cells), len(layout.header)))


def _repeated_header(cells: Sequence[pa.Array], names: Sequence[str]) -> int:
    """The first row whose cells are the columns' own names, in any order, or −1."""
    wanted, is_header = pa.array([name.strip() for name in names]), None
    if len(names) < 3 or any(map(_NUMBER.fullmatch, names)):  # then it could well be a row of data
        return -1
    for column in cells:
        is_name = pc.is_in(pc.utf8_trim(column, " \ufeff"), wanted)
        is_header = is_name if is_header is None else pc.and_(is_header, is_name)
        if not is_header.true_count:
            return -1
    return int(pc.index(is_header, True).as_py())


def _totals_word(text: str, delimiter: str) -> str | None:
    """A word such as "Total" that is a cell of the last row and occurs nowhere else."""
    last_row = text[text.rfind("\n", 0, -1) + 1 :]
    words = (cell.strip(' "\n:') for cell in last_row.split(delimiter))
    return next((word for word in words if _TOTALS.fullmatch(word) and text.count(word) == 1), None)


def _explain(path: Path, piece: Piece, layout: _Layout, width: int) -> None:
    """Raise for the first malformed row."""
    for line, cells in layout.rows(path, piece, strict=True):
        if len(cells) < width or any(cells[width:]):
            advice = (
                f"Put quotes around a cell that holds {layout.delimiter!r}"
                if len(cells) > width
                else "Complete the row, or remove it if it is a note"
            )
            raise InputError(
                f"{path}, line {line:,}: the header has {width} cells, but this row has {len(cells)}: "
                f"{shown(layout.delimiter.join(cells))}. {advice}"
            )


def _check_no_swallowed_rows(path: Path, piece: Piece, layout: _Layout, positions: Collection[int]) -> None:
    """Two stray quotes, such as ditto marks, make valid CSV in which the rows between them are one cell."""

    def are_alike(a: str, b: str) -> bool:
        return a == b != "" or bool(_NUMBER.fullmatch(a) and _NUMBER.fullmatch(b))

    for line, cells in layout.rows(path, piece):
        first, *others = (text.split(layout.delimiter) for text in layout.delimiter.join(cells).split("\n"))
        for other in others:
            is_as_wide = len(other) == len(first) >= len(cells)
            if is_as_wide and sum(are_alike(first[i], other[i]) for i in positions) > 1:
                raise InputError(
                    f"{path}, line {line:,}: a quote opens a cell that takes in the rows below it. "
                    "Remove the quote"
                )


def _place(path: Path, encoding: str, layout: _Layout, piece_index: int, rows_before: int, row: int) -> str:
    piece = next(islice(read_pieces(path, encoding, quoted_line_breaks=True), piece_index, None))
    line, _ = next(islice(layout.rows(path, layout.body(piece)), row, None))
    return f"{path}, line {line:,} (row {rows_before + row + 1:,} of the data)"
