"""The parts of a table, of any format, as one stream of batches of rows."""

from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

import pyarrow as pa

from jbop._errors import InputError
from jbop.app.files._columnar import FeatherReader, ParquetReader
from jbop.app.files._csv import CsvReader
from jbop.app.files._json_lines import JsonLinesReader
from jbop.app.files._parts import Part, recognized
from jbop.app.files._reader import PartReader, ReadOptions, name_key
from jbop.app.files._workbook import WorkbookReader

_READERS = {"csv": CsvReader, "jsonl": JsonLinesReader, "parquet": ParquetReader, "feather": FeatherReader,
            "excel": WorkbookReader}  # fmt: skip
_SUFFIXES = {".parquet": "parquet", ".jsonl": "jsonl", ".ndjson": "jsonl", ".json": "jsonl"}
_FORMATS = {rb"PAR1": "parquet", rb"ARROW1|\xff{4}": "feather", rb"PK\x03\x04|\xd0\xcf\x11\xe0": "excel",
            rb'\s*\{\s*"': "jsonl"}  # fmt: skip
_NOT_READ = {rb"<stata_dta>|[n-s][\x01\x02]\x01\0": "a Stata", rb"\0{12}\xc2\xea\x81|HEADER RECORD\*": "a SAS",
             rb"\$FL[23]": "an SPSS", rb"ORC(?![ -~\t])": "an ORC", rb"\xfd7zXZ": "an xz", rb"Obj\x01": "an Avro",
             rb"SQLite format": "an SQLite", rb"X\n\0|RD[AX]\d\n": "an R", rb"FEA1": "an old Feather"}  # fmt: skip
# NA is not among them: no writer names a folder so for a null, and it is many a region's code.
_NULL_FOLDERS = ("NULL", "null", "NaN", "nan", "<NA>", r"\N")


class Batch(NamedTuple):
    """Rows of one part, from its row `start`. The file types the columns `texts` as text."""

    columns: dict[str, pa.Array]
    reader: PartReader
    start: int
    share_read: float
    texts: set[str]


def read_batches(parts: Sequence[Part], options: ReadOptions, names: list, labels: list) -> Generator:
    kinds = {options.format or _format_of(part): part for part in reversed(parts)}
    format, *others = [kind for kind in reversed(kinds) if kind] or ["csv"]
    if others:
        advice = "Choose the parts with a pattern, such as 'folder/*.parquet'"
        raise InputError(f"{kinds[format]} and {kinds[others[0]]} are different kinds of file. {advice}")
    if format == "jsonl":
        _check_keys([JsonLinesReader(part, options, names) for part in parts])
    nulls = ("__HIVE_DEFAULT_PARTITION__", *(_NULL_FOLDERS if options.na is None else ()))
    for index, part in enumerate(parts):
        # A folder below the one that was named replaces a file's column. One above only fills in for it.
        given, fixed = _partition(part, names), _partition(part, names, below_root=True)
        stored, start = [name for name in names if name not in fixed], 0
        reader = _READERS[format](part, options, stored, labels, given)
        with _named(part):
            for table in _joined(reader):
                columns = {k: pa.repeat(None if v in nulls else v, len(table)) for k, v in given.items()}
                columns |= {name: _whole(table[name]) for name in table.column_names}
                texts = {column.name for column in table.schema if reader.is_typed_text(column)}
                yield Batch(columns, reader, start, (index + reader.share_read) / len(parts), texts)
                start += len(table)


def _partition(part: Part, names: Sequence[str], *, below_root: bool = False) -> dict[str, str]:
    """The cells that folders named like `sex=F`, and the part's own name, give to every row."""
    path = part.path.relative_to(part.root) if below_root else part.path.absolute()
    pairs = (folder.split("=", 1) for folder in path.parent.parts if "=" in folder)
    cells = [*((unquote(key), unquote(value)) for key, value in pairs), *part.cells]
    return {name: value for key, value in cells for name in names if name_key(name) == name_key(key)}


def _format_of(part: Part) -> str | None:
    """None for an empty text file, which Spark writes for an empty partition."""
    with _named(part):
        if kind := recognized(part.start, _NOT_READ):
            raise InputError(f"{part} is {kind} file, which jbop does not read. Save it as CSV or Parquet")
    by_name = _SUFFIXES.get(Path(part.unpacked_name).suffix.lower(), "csv")
    return recognized(part.start, _FORMATS) or (by_name if part.start or by_name == "parquet" else None)


def _check_keys(readers: list[JsonLinesReader]) -> None:
    """A part of JSON Lines may lack a key that is null throughout it, but some part must have it."""
    keys = dict[str, str]()
    for reader in readers:
        with _named(reader.part):
            for records in islice(reader.records(), 8):
                found = dict.fromkeys(chain(_partition(reader.part, reader.names), *records))
                keys |= {name_key(key): key for key in found}
                if keys.keys() >= set(map(name_key, reader.names)):
                    return
    if keys:
        readers[0].find(list(keys.values()))


def _joined(reader: PartReader) -> Iterator[pa.Table]:
    """Readers cut at every block or row group, and the audit is twice as fast on large batches."""
    pending, rows = list[pa.RecordBatch](), 0
    for batch in filter(len, reader):
        if pending and (rows >= reader.batch_rows or batch.schema != pending[0].schema):
            yield pa.Table.from_batches(pending)
            pending, rows = [], 0
        pending.append(batch)
        rows += len(batch)
    if pending:
        yield pa.Table.from_batches(pending)


def _whole(column: pa.ChunkedArray) -> pa.Array:
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()  # which always copies


@contextmanager
def _named(part: Part) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError, UnicodeError) as error:
        cause = f"it is damaged or incomplete ({str(error).splitlines()[0]})"
        raise InputError(f"{part} cannot be read: {getattr(error, 'strerror', None) or cause}") from None
