"""Text files as pieces of whole rows, which DuckDB parses one at a time.

Left to read a whole file, DuckDB must either refuse mixed line ends or let a stray quote swallow
rows, and it does not check a gzip checksum. So Python decodes, and DuckDB parses strictly.
"""

import codecs
import gzip
import io
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import duckdb
import pyarrow as pa

from jbop._errors import InputError
from jbop.app.files._table import MAX_LINE_LENGTH

PIECE_LENGTH = 8_000_000


@dataclass(frozen=True)
class Piece:
    text: str
    first_line: int
    share_read: float


def read_pieces(path: Path, encoding: str, *, quoted_line_breaks: bool) -> Iterator[Piece]:
    """Yield the file's text with plain line ends, cut only between rows."""
    is_utf8 = codecs.lookup(encoding).name == "utf-8"
    size, first_line = path.stat().st_size, 1
    with path.open("rb") as raw:
        unpacked = gzip.open(raw) if raw.peek(2)[:2] == b"\x1f\x8b" else raw  # noqa: SIM115
        try:
            with io.TextIOWrapper(unpacked, "utf-8-sig" if is_utf8 else encoding) as stream:
                while text := stream.read(PIECE_LENGTH):
                    text += stream.readline(MAX_LINE_LENGTH + 1)
                    if quoted_line_breaks and '"' in text and text.count('"') % 2:
                        text += _until_quote_closes(stream)
                    piece = Piece(text if text.endswith("\n") else text + "\n", first_line, raw.tell() / size)
                    _check_line_length(path, piece)
                    yield piece
                    first_line += text.count("\n")
        except UnicodeError:
            raise InputError(
                f"{path} is not {encoding} text. Name its encoding, such as --encoding cp1252 for a "
                "spreadsheet saved on Windows, or --encoding utf-16 for Excel's 'Unicode text'"
            ) from None
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise InputError(f"{path} is a damaged or incomplete gzip file: {error}") from None


def _until_quote_closes(stream: io.TextIOWrapper) -> str:
    lines, length = [], 0
    while length <= MAX_LINE_LENGTH and (line := stream.readline(MAX_LINE_LENGTH + 1)):
        lines.append(line)
        length += len(line)
        if line.count('"') % 2:
            break
    return "".join(lines)


def _check_line_length(path: Path, piece: Piece) -> None:
    start = 0
    while start < len(piece.text):
        end = piece.text.rfind("\n", start, start + MAX_LINE_LENGTH + 1)
        if end < 0:
            line = piece.first_line + piece.text.count("\n", 0, start)
            raise InputError(f"{path}, line {line:,} is over the limit of {MAX_LINE_LENGTH:,} characters")
        start = end + 1


def sql_text(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


class Parser:
    """A DuckDB that can reach one scratch file and nothing else: no extensions and no network."""

    def __init__(self, scratch: Path) -> None:
        self._scratch = scratch
        settings = ("autoinstall_known_extensions", "autoload_known_extensions", "python_enable_replacements")
        self.connection = duckdb.connect(config=dict.fromkeys(settings, False))
        self.connection.execute(
            f"SET allowed_paths = [{sql_text(str(scratch))}]; SET enable_external_access = false; "
            "SET enable_external_file_cache = false; SET enable_progress_bar = false"
        )

    def parse(self, text: str, select: str, function: str, options: str) -> list[pa.Array]:
        self._scratch.write_bytes(text.encode())
        source = f"{function}({sql_text(str(self._scratch))}, hive_partitioning = false, {options})"
        table = self.connection.sql(f"SELECT {select} FROM {source}").to_arrow_table()
        self._scratch.unlink()  # rows should not outlive a process that is killed between pieces
        return [column.combine_chunks() for column in table.columns]


@contextmanager
def open_parser() -> Iterator[Parser]:
    with tempfile.TemporaryDirectory(prefix="jbop-") as folder:
        parser = Parser(Path(folder) / "piece")
        with parser.connection:
            yield parser
