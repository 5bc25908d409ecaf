"""JSON Lines: one object a line."""

import io
import json
import re
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa
import pyarrow.compute as pc

from jbop._errors import InputError
from jbop.app.files._table import Batch, Options, find_columns, shown
from jbop.app.files._text import Parser, Piece, read_pieces, sql_text
from jbop.auditing.inputs.columns import is_missing

_SAMPLE_ROWS = 1_000
_BARE_NAN = re.compile(r'"\s*:\s*NaN\s*[,}]')
_KEPT_TYPES = {frozenset({int}): pa.int64(), frozenset({bool}): pa.bool_()}


def read_json_lines(path: Path, names: Sequence[str], options: Options, parser: Parser) -> Iterator[Batch]:
    pieces = read_pieces(path, options.encoding, quoted_line_breaks=False)
    first = next(pieces, None)
    if first is None or first.text.isspace():
        raise InputError(f"{path} is empty")
    records = _records(path, first)
    sample = list(islice(records, _SAMPLE_ROWS))
    seen = dict.fromkeys(key for record in sample for key in record)
    if not seen.keys() >= set(names):  # writers may leave out a key whose value is missing
        seen.update((key, None) for record in records for key in record)
    header = list(seen)
    keys = [header[i] for i in find_columns(path, header, names).values()]
    types = [_KEPT_TYPES.get(frozenset(type(r[k]) for r in sample if not is_missing(r.get(k)))) for k in keys]
    columns = ", ".join(f"{sql_text(key)}: 'VARCHAR'" for key in keys)
    settings = f"columns = {{{columns}}}, format = 'newline_delimited', records = true"
    rows_before = 0
    for index, piece in enumerate(chain([first], pieces)):
        try:
            cells = parser.parse(piece.text, "*", "read_json", settings)
        except duckdb.Error as error:
            for _ in _records(path, piece):
                pass
            raise InputError(f"{path} cannot be read as JSON Lines: {str(error).splitlines()[0]}") from None
        # Python writes a missing value as a bare NaN, which DuckDB hands over as text.
        if "NaN" in piece.text and _BARE_NAN.search(piece.text):
            cells = [pc.if_else(pc.equal(cell, "NaN"), pa.scalar(None, cell.type), cell) for cell in cells]
        place = partial(_place, path, options.encoding, index, rows_before)
        yield Batch(dict(zip(names, map(_typed, cells, types), strict=True)), place, piece.share_read)
        rows_before += len(cells[0])


def _typed(cells: pa.Array, kind: pa.DataType | None) -> pa.Array:
    """Whole numbers and booleans get their type back. DuckDB would round 1.5 to do so, and Arrow refuses."""
    try:
        return cells.cast(kind) if kind else cells
    except pa.ArrowInvalid:
        return cells


def _lines(piece: Piece) -> Iterator[tuple[int, str]]:
    numbered = enumerate(io.StringIO(piece.text), piece.first_line)
    return ((number, line) for number, line in numbered if not line.isspace())


def _records(path: Path, piece: Piece) -> Iterator[dict[str, Any]]:
    for number, line in _lines(piece):
        try:
            record = json.loads(line)
        except (ValueError, RecursionError):
            record = None
        if not isinstance(record, dict):
            raise InputError(
                f"{path}, line {number:,}: {shown(line.strip())} is not one whole JSON object. "
                "JSON Lines has an object on each line, with no commas or brackets between them"
            )
        yield record


def _place(path: Path, encoding: str, piece_index: int, rows_before: int, row: int) -> str:
    piece = next(islice(read_pieces(path, encoding, quoted_line_breaks=False), piece_index, None))
    line, _ = next(islice(_lines(piece), row, None))
    return f"{path}, line {line:,} (row {rows_before + row + 1:,} of the data)"
