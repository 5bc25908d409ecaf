"""What the readers of every format share: options, limits, batches and finding columns by name."""

import difflib
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from jbop._errors import InputError

MAX_COLUMNS = 20_000
MAX_LINE_LENGTH = 2_000_000


@dataclass(frozen=True)
class Options:
    """How to read a file where it does not say so itself. None leaves the choice to the file."""

    delimiter: str | None = None
    decimal: str | None = None
    encoding: str = "utf-8"
    na: Sequence[str] | None = None
    spellings: str | None = None
    text_classes: bool = False


@dataclass(frozen=True)
class Batch:
    """Consecutive rows of one file.

    Attributes:
        columns: The cells, under the names that were asked for.
        place: Says where in the file a row of this batch stands. It holds on to no rows.
        share_read: How much of the file has been read, from 0 to 1.
        has_nulls: Whether the format can mark a missing cell, so that `NA` is only text.
        suggests_decimal_commas: Whether it was saved as in places where `1.234` is over a thousand.
    """

    columns: dict[str, pa.Array]
    place: Callable[[int], str]
    share_read: float
    has_nulls: bool = True
    suggests_decimal_commas: bool = False

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))


def shown(cell: object) -> str:
    """A user's text as it may stand in a message: quoted, short and free of control characters."""
    return repr(cell[:60] + "…" if isinstance(cell, str) and len(cell) > 60 else cell)


def name_key(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).casefold().replace("_", " ").split())


def check_width(path: Path, num_columns: int) -> None:
    if num_columns > MAX_COLUMNS:
        raise InputError(f"{path} has {num_columns:,} columns, and the limit is {MAX_COLUMNS:,}")


def find_columns(path: Path, header: Sequence[str], names: Sequence[str]) -> dict[str, int]:
    """The position of each name. An exact match wins over one that ignores case and spacing."""
    check_width(path, len(header))
    keys = [name_key(cell) for cell in header]
    positions: dict[str, int] = {}
    for name in names:
        key = name_key(name)
        alike = [i for i, other in enumerate(keys) if other == key]
        found = [i for i in alike if header[i].strip() == name.strip()] or alike
        if not found:
            raise InputError(f"{path} has no column {shown(name)}. {_suggest(key, header, keys)}")
        if len(found) > 1:
            numbers = " and ".join(str(i + 1) for i in found[:2])
            raise InputError(f"{path}: columns {numbers} are both called {shown(name)}; rename one")
        if found[0] in positions.values():
            raise InputError(f"{path}: column {shown(header[found[0]])} is named twice, in two spellings")
        positions[name] = found[0]
    return positions


def _suggest(key: str, header: Sequence[str], keys: list[str]) -> str:
    close = difflib.get_close_matches(key, keys) + [other for other in keys if len(key) > 2 and key in other]
    if close:
        nearest = [shown(header[keys.index(other)].strip()) for other in list(dict.fromkeys(close))[:3]]
        return f"Did you mean {' or '.join(nearest)}?"
    more = f" and {len(header) - 20:,} more" if len(header) > 20 else ""
    return f"Its columns are {', '.join(map(shown, header[:20]))}{more}"
