"""The files that make one table."""

import glob
import os
import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile
from pathlib import Path

import pyarrow as pa

from jbop._errors import InputError

_CODECS = {rb"\x1f\x8b": "gzip", rb"\x28\xb5\x2f\xfd": "zstd", rb"BZh\d(1AY|\x17rE)": "bz2"}
# What lies beside the parts, and is among the names where the shell has expanded `out/*`.
_BESIDE_PARTS = re.compile(r"(^|/)_(SUCCESS|temporary(/.*)?|(common_)?metadata|(started|committed)_[^/]*)$"
                           r"|(?i:\.(crc|html?))$")  # fmt: skip
# What marks a folder in which old or unfinished files lie beside the live ones.
_LOGS = {"_delta_log": "a Delta table", ".hoodie": "a Hudi table", "_spark_metadata": "a Spark stream's output",
         "metadata/*.metadata.json": "an Iceberg table"}  # fmt: skip


@dataclass(frozen=True)
class Part:
    """One file. `root` is the folder that the user named, and `content` what came through a pipe.

    `cells` are columns that the file's name gives to all its rows, each with its value.
    """

    path: Path
    root: Path
    content: bytes | None = None
    cells: tuple[tuple[str, str], ...] = ()

    def __str__(self) -> str:
        return "standard input" if self.path == Path("-") else str(self.path)

    def open(self) -> pa.NativeFile:
        # Given a name in place of an open file, Arrow might take it for a URL.
        return pa.OSFile(os.fsencode(self.path)) if self.content is None else pa.BufferReader(self.content)

    @cached_property
    def start(self) -> bytes:
        with self.open() as file:
            return bytes(unpacked(file).read(64))

    @property
    def unpacked_name(self) -> str:
        return re.sub(r"(?i)\.(gz|gzip|zst|zstd|bz2)$", "", str(self.path))


def find_parts(sources: Sequence[str]) -> list[Part]:
    """Every file that the names, folders and patterns lead to, once each, in the order of their paths."""
    named = [name for name in sources if not _BESIDE_PARTS.search(Path(name).as_posix())] or sources
    found = {part.path.resolve(): part for name in dict.fromkeys(named) for part in _expand(name)}
    parts = _without_hard_links(sorted(found.values(), key=lambda part: part.path))
    first_with = dict[str, Part]()
    paths = [*found, *(part.path.absolute() for part in parts)] if list(sources) != ["-"] else []
    for folder in {folder for path in paths for folder in path.parents}:
        for log, kind in _LOGS.items():
            if glob.glob(log, root_dir=folder):  # noqa: PTH207 (a folder above may be closed to us)
                raise InputError(f"{folder} is {kind}, in which not every file is live. Export it first")
    for part in parts:
        if (other := first_with.setdefault(part.unpacked_name, part)) is not part:
            raise InputError(f"{other} and {part} look like one file twice. Name only one of them")
    return parts


def _without_hard_links(parts: list[Part]) -> list[Part]:
    def partition(part: Part) -> list[str]:
        return [folder for folder in part.path.absolute().parent.parts if "=" in folder]

    first_with = dict[object, Part]()
    for part in parts:
        status = part.path.stat() if part.content is None else None
        # Some network drives give every file the number 0.
        first = first_with.setdefault(
            (status.st_dev, status.st_ino) if status and status.st_ino else part.path, part
        )
        if partition(first) != partition(part):
            raise InputError(f"{first} and {part} are one file in two partitions. Name only one, or copy it")
    return list(first_with.values())


def _expand(source: str) -> list[Part]:
    path = Path(source)
    if source == "-" or path.is_fifo():
        return [Part(path, path.parent, sys.stdin.buffer.read() if source == "-" else path.read_bytes())]
    if source and path.exists():
        root, base, matches = path.parent, path, [path]
    else:
        root = base = Path(*takewhile(lambda name: glob.escape(name) == name, path.parts))
        matches = list(map(Path, glob.glob(source, recursive=True)))  # noqa: PTH207 (it may be absolute)
    files = [file for match in matches for file in (_listed(match) if match.is_dir() else [match])]
    if not (files := [file for file in files if not any(map(_is_passed_over, file.relative_to(base).parts))]):
        raise InputError(f"there is no file at {source}")
    if odd := next((file for file in files if not file.is_file()), None):
        raise InputError(f"{odd} is a device or a broken link, not an ordinary file")
    return [Part(file, root) for file in files]


def _listed(folder: Path) -> list[Path]:
    from pyarrow import dataset, fs

    base = folder.resolve()
    found = dataset.dataset(base, pa.schema([]), "csv", fs.LocalFileSystem(), ignore_prefixes=[]).files
    broken = [link for link in folder.rglob("*") if not link.exists()]  # Arrow would leave these parts out
    return [folder / Path(file).relative_to(base) for file in found] + broken


def _is_passed_over(name: str) -> bool:
    return "=" not in name and (name.startswith((".", "_")) or bool(_BESIDE_PARTS.search(name)))


def recognized(start: bytes, kinds: dict[bytes, str]) -> str | None:
    return next((kind for magic, kind in kinds.items() if re.match(magic, start)), None)


def unpacked(file: pa.NativeFile) -> pa.NativeFile:
    codec = recognized(file.read(8), _CODECS)
    file.seek(0)
    return pa.CompressedInputStream(file, codec) if codec else file
