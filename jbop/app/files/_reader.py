"""What the readers of all formats share: the user's options, and finding the user's columns in a header."""

import codecs
import difflib
import io
import unicodedata
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

import pyarrow as pa

from jbop._errors import InputError
from jbop.app.files._parts import Part, unpacked

MAX_COLUMNS, MAX_LINE_LENGTH, BLOCK_LENGTH = 20_000, 2_000_000, 1_000_000
BATCH_CELLS = 1 << 22


class AbsentColumnError(InputError):
    """A part lacks the column `name`."""

    def __init__(self, cause: str, name: str) -> None:
        super().__init__(cause)
        self.name = name


@dataclass(frozen=True)
class ReadOptions:
    """How to read a file where it does not say so itself. None leaves the choice to the file."""

    format: str | None = None
    delimiter: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    sheet: str | None = None
    na: Sequence[str] | None = None
    spellings: str | None = None
    text_classes: bool = False
    positive: str | None = None


@dataclass
class PartReader:
    """Reads the columns `names` in batches. A part may lack the `optional` ones, and `labels` have few values."""

    part: Part
    options: ReadOptions
    names: Sequence[str]
    labels: Collection[str] = ()
    optional: Collection[str] = ()
    share_read = 0.0
    has_nulls = True  # so NA is only text
    delimiter = ""

    def __iter__(self) -> Iterator[pa.RecordBatch]:
        raise NotImplementedError

    @property
    def batch_rows(self) -> int:
        return BATCH_CELLS >> len(self.names).bit_length()

    def place(self, row: int) -> str:
        return f"{self.part}, row {row + 1:,}"

    def is_typed_text(self, column: pa.Field) -> bool:
        """Whether the file itself says that the column is text. In CSV, numbers are text too."""
        kind = column.type.value_type if pa.types.is_dictionary(column.type) else column.type
        return self.has_nulls and kind in (pa.string(), pa.large_string(), pa.string_view())

    def find(self, header: Sequence[str]) -> dict[str, int]:
        """The position of each name. An exact match wins over one that ignores case and spacing."""
        if len(header) > MAX_COLUMNS:
            raise InputError(f"{self.part} has {len(header):,} columns, and the limit is {MAX_COLUMNS:,}")
        keys, positions, file = list(map(name_key, header)), dict[str, int](), self.part
        for name, key in zip(self.names, map(name_key, self.names), strict=True):
            alike = [i for i, other in enumerate(keys) if other == key]
            match [i for i in alike if header[i].strip() == name.strip()] or alike:
                case [i, j, *_]:
                    raise InputError(f"{file}: columns {i + 1} and {j + 1} are both called {shown(name)}")
                case [i] if i in positions.values():
                    raise InputError(f"the column {shown(header[i])} is given twice, in two spellings")
                case [i]:
                    positions[name] = i
                case [] if name not in self.optional:
                    fault = f"{file} has no column {shown(name)}. {_suggest(key, header, keys)}"
                    raise AbsentColumnError(fault, name)
        return positions


class TextReader(PartReader):
    row_lines: Callable[..., Iterator[int]]
    """The line on which each row starts. It reads the file again, to say where a fault lies."""

    def place(self, row: int) -> str:
        line = next(islice(self.row_lines(), row, None))
        return f"{self.part}, line {line:,} (row {row + 1:,} of the data)"

    def blocks(self, skip_lines: int = 0) -> Iterator[str]:
        """The text, unpacked and decoded, in blocks of whole lines with plain line ends."""
        is_utf16 = self.part.start[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
        name = self.options.encoding or ("utf-16" if is_utf16 else "utf-8")
        codec = "utf-8-sig" if codecs.lookup(name).name == "utf-8" else name
        try:
            with self.part.open() as file, io.TextIOWrapper(unpacked(file), codec) as stream:
                for _ in range(skip_lines):
                    stream.readline()
                while block := stream.read(BLOCK_LENGTH) + stream.readline(MAX_LINE_LENGTH + 1):
                    if len(block[block.rfind("\n", 0, -1) + 1 :].rstrip("\n")) > MAX_LINE_LENGTH:
                        raise InputError(f"{self.part} has a line of over {MAX_LINE_LENGTH:,} characters")
                    self.share_read = file.tell() / file.size()
                    yield block if block.endswith("\n") else block + "\n"
        except UnicodeError:
            advice = "Name its encoding, such as --encoding cp1252 for a spreadsheet saved on Windows"
            raise InputError(f"{self.part} is not {name} text. {advice}") from None


def shown(*cells: object) -> str:
    """A user's text as it may stand in a message: quoted, short and free of control characters."""
    return ", ".join(repr(c[:60] + "…" if isinstance(c, str) and len(c) > 60 else c) for c in cells)


def name_key(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).casefold().replace("_", " ").split())


def _suggest(key: str, header: Sequence[str], keys: list[str]) -> str:
    close = difflib.get_close_matches(key, keys) + [other for other in keys if len(key) > 2 and key in other]
    if nearest := [shown(header[keys.index(other)].strip()) for other in dict.fromkeys(close)][:3]:
        return f"Did you mean {' or '.join(nearest)}?"
    return f"Its columns are {shown(*header[:20])}" + f" and {len(header) - 20:,} more" * (len(header) > 20)
