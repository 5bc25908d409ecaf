"""A file, a folder or a glob of parts, read as one table."""

import glob
import hashlib
from collections.abc import Collection, Generator, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from itertools import takewhile
from pathlib import Path
from urllib.parse import unquote

import pyarrow as pa

from jbop._errors import InputError
from jbop.app.files._table import Batch, Options, name_key

_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"
_JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")


@dataclass(frozen=True)
class Part:
    """One file, with the columns that folders named like `sex=F` give to all of its rows."""

    path: Path
    format: str
    partition: dict[str, str]


def find_parts(sources: Sequence[str], format: str | None) -> list[Part]:
    """Every file that the names, folders and patterns lead to, once each, in the order of their paths."""
    found: dict[Path, Part] = {}
    for source in sources:
        root, paths = _expand(source)
        if not paths:
            raise InputError(f"there is no file at {source}")
        for path in paths:
            if not path.is_file():
                raise InputError(f"{path} is a pipe, a device or a broken link, not an ordinary file")
            part = Part(path, format or _format_of(path), _partition(path.relative_to(root)))
            found.setdefault(path.resolve(), part)
    parts = sorted(found.values(), key=lambda part: part.path)
    if other := next((part for part in parts if part.format != parts[0].format), None):
        raise InputError(
            f"{parts[0].path} and {other.path} are different kinds of file. "
            "Choose the parts with a pattern, such as 'folder/*.parquet'"
        )
    return parts


def _expand(source: str) -> tuple[Path, list[Path]]:
    """The files, and the folder below which the names of folders may be columns."""
    path = Path(source)
    if source and path.exists():
        return path.parent, list(_walk(path))
    root = Path(*takewhile(lambda name: glob.escape(name) == name, path.parts))
    matches = map(Path, glob.glob(source, recursive=True))  # noqa: PTH207 (the pattern may be absolute)
    visible = (match for match in matches if not any(map(_is_hidden, match.relative_to(root).parts)))
    return root, [file for match in visible for file in _walk(match)]


def _walk(path: Path) -> Iterator[Path]:
    """Unlike `rglob`, this follows links and fails on a folder that it cannot list."""
    if path.is_dir():
        if (path / "_delta_log").exists():
            raise InputError(f"{path} is a Delta table, whose folder keeps deleted rows. Export it first")
        for child in path.iterdir():
            if not _is_hidden(child.name):
                yield from _walk(child)
    else:
        yield path


def _is_hidden(name: str) -> bool:
    """Spark and Hadoop leave `_SUCCESS`, `_temporary` and `.crc` files beside the parts."""
    return name.startswith((".", "_")) and "=" not in name


def _partition(path: Path) -> dict[str, str]:
    pairs = (name.split("=", 1) for name in path.parent.parts if "=" in name)
    return {
        name_key(unquote(key)): "" if value == _NULL_PARTITION else unquote(value) for key, value in pairs
    }


def _format_of(path: Path) -> str:
    with path.open("rb") as file:
        start = file.read(4)
    name = path.name.lower().removesuffix(".gz")
    if start == b"PAR1" or name.endswith(".parquet"):
        return "parquet"
    if start in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"):
        raise InputError(f"{path} is a workbook or a zip archive. Save the table as CSV or Parquet")
    return "jsonl" if name.endswith(_JSON_SUFFIXES) else "csv"


def read_batches(
    parts: Sequence[Part], names: Sequence[str], labels: Collection[str], options: Options
) -> Generator[Batch, None, None]:
    """Yield the named columns of every part. `labels` names those that have few distinct values."""
    with ExitStack() as stack:
        # A format's library is imported only when it is needed: start-up is most of a small audit.
        if parts[0].format == "parquet":
            from jbop.app.files._parquet import read_parquet

            def read(path: Path, stored: Sequence[str]) -> Iterator[Batch]:
                return read_parquet(path, stored, labels)
        else:
            from jbop.app.files._delimited import read_delimited
            from jbop.app.files._json_lines import read_json_lines
            from jbop.app.files._text import open_parser

            parser = stack.enter_context(open_parser())
            read_text = read_delimited if parts[0].format == "csv" else read_json_lines

            def read(path: Path, stored: Sequence[str]) -> Iterator[Batch]:
                return read_text(path, stored, options, parser)

        for index, part in enumerate(parts):
            fixed = {
                name: part.partition[name_key(name)] for name in names if name_key(name) in part.partition
            }
            for batch in read(part.path, [name for name in names if name not in fixed]):
                if len(batch):
                    columns = batch.columns | {
                        name: pa.repeat(cell, len(batch)) for name, cell in fixed.items()
                    }
                    yield replace(batch, columns=columns, share_read=(index + batch.share_read) / len(parts))


def sha256(parts: Sequence[Part]) -> str:
    """The hash of the parts' bytes, one after another in the order of their paths."""
    digest = hashlib.sha256()
    for part in parts:
        with part.path.open("rb") as file:
            hashlib.file_digest(file, lambda: digest)
    return digest.hexdigest()
