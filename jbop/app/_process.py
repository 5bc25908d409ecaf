"""Settings that suit a short-lived command, and that a library must not make for its host."""

import atexit
import gc
import io
import os
import re
import signal
import stat
import sys
import warnings
from contextlib import suppress
from pathlib import Path
from typing import Any

from jbop.app._output import tell
from jbop.auditing.results.atomic_write import write_whole

_DAMAGED_ENTRY = re.compile(r"Error reading persistent compilation cache entry for '(.+?)'")


class _Stop:
    """Ends the process on a signal. An exception would not: imports and callbacks swallow or rename it."""

    def __init__(self) -> None:
        self.is_held, self.status = False, 0

    def __call__(self, number: int, _: object) -> None:
        self.status = 128 + number
        if not self.is_held:
            if sys.stderr and sys.stderr.isatty():
                os.write(2, b"\x1b[?25h\n")  # the progress bar hides the cursor
            os._exit(self.status)


_stop = _Stop()


def prepare_process() -> None:
    """Call this before JAX is imported."""
    for number in signal.SIGINT, signal.SIGTERM:
        if signal.getsignal(number) is not signal.SIG_IGN:
            signal.signal(number, _stop)
    os.environ.setdefault("JAX_PLATFORMS", "cpu")  # even an idle GPU client takes time and memory
    # Imports make millions of objects and almost no garbage, so frequent collections only cost time.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)  # nor is there any use in collecting on the way out
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


def write_uninterrupted(path: Path, text: str) -> None:
    """Write a file whole. A signal waits for that, so that no draft is left behind."""
    _stop.is_held = True
    try:
        write_whole(path, text)
    finally:
        _stop.is_held = False
        if _stop.status:
            _stop(_stop.status - 128, None)


def keep_compiled_code() -> None:
    """Give JAX a cache, unless others can write to it: an entry is code that JAX would run."""
    chosen = os.environ.get("JAX_COMPILATION_CACHE_DIR")
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
    if chosen is not None and (not chosen or "://" in chosen):
        return
    os.environ.pop("JAX_COMPILATION_CACHE_DIR", None)
    with suppress(OSError, RuntimeError):  # without a writable home, compile each time
        folder = Path(
            chosen or Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "jbop")
        ).resolve()
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not _is_private(folder):
            tell(f"compiled code is not kept, because others can write to {folder}")
        elif chosen or os.access(folder, os.W_OK):
            os.environ["JAX_COMPILATION_CACHE_DIR"] = str(folder)
            _repair_entries_in(folder)


def _is_private(folder: Path) -> bool:
    if not hasattr(os, "getuid"):  # Windows keeps its permissions elsewhere
        return True
    own, above = folder.stat(), [parent.stat().st_mode for parent in folder.parents]
    if own.st_uid != os.getuid() or any(mode & stat.S_IWOTH and not mode & stat.S_ISVTX for mode in above):
        return False
    is_closed = not own.st_mode & (stat.S_IXGRP | stat.S_IXOTH)
    reachable = [own] if is_closed else [own, *(entry.stat() for entry in folder.iterdir())]
    return not any(entry.st_mode & (stat.S_IWGRP | stat.S_IWOTH) for entry in reachable)


def _repair_entries_in(folder: Path) -> None:
    """JAX only warns of a damaged entry. Once that is deleted, it stores the code anew."""
    show = warnings.showwarning

    def delete_or_show(message: Warning | str, *details: Any) -> None:
        if not (damaged := _DAMAGED_ENTRY.match(str(message))):
            return show(message, *details)
        with suppress(OSError):
            for entry in folder.iterdir():
                if entry.name.startswith(damaged[1] + "-"):
                    entry.unlink()

    warnings.filterwarnings("always", _DAMAGED_ENTRY.pattern)
    warnings.showwarning = delete_or_show  # type: ignore[assignment]
