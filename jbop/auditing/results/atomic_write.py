"""Writing a file whole or not at all."""

import os
import uuid
from contextlib import suppress
from pathlib import Path
from typing import IO


def write_whole(path: str | os.PathLike[str], text: str) -> None:
    """Write beside `path` and rename, so that an interruption leaves the old file as it was.

    A pipe or a device is written to, since a file in its place would never reach its reader.
    """
    if Path(path).exists() and not Path(path).is_file():
        with _opened(Path(path), "w") as file:
            file.write(text)
        return
    target = Path(path).resolve()
    draft = target.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with _opened(draft, "x") as file:
            if target.exists():
                draft.chmod(target.stat().st_mode)
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
    _sync_folder(target.parent)


def _opened(path: Path, mode: str) -> IO[str]:
    # CSV has its own line ends, which Windows would otherwise double.
    return path.open(mode, encoding="utf-8", errors="backslashreplace", newline="")


def _sync_folder(folder: Path) -> None:
    """Until then, a loss of power can undo the rename."""
    with suppress(OSError):  # Windows and some network drives cannot, and the file is in place all the same.
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
