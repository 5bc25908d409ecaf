"""Printing results, checking where a file will go, and showing progress."""

import json
import os
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from jbop._errors import InputError

_QUIET_SECONDS = 1.0


def show(result: Any, as_json: bool) -> None:
    print(json.dumps(result.to_dict(), indent=2, allow_nan=False) if as_json else result, flush=True)


def tell(message: str) -> None:
    """Write a line to standard error. A user's text in it cannot steer the terminal."""
    printable = "".join(c if c.isprintable() else repr(c)[1:-1] for c in message)
    with suppress(OSError):  # the exit status must still say what happened
        print(f"jbop: {printable}", file=sys.stderr)


def check_writable(path: Path, inputs: Iterable[Path]) -> None:
    """Refuse now what would fail after the work is done."""
    if path.exists() and any(source.exists() and path.samefile(source) for source in inputs):
        raise InputError(f"writing {path} would overwrite the input")
    if path.exists() and not path.is_file():
        raise InputError(f"cannot write {path}: it is not an ordinary file")
    if not path.resolve().parent.is_dir():
        raise InputError(f"cannot write {path}: there is no folder {path.parent}")
    if not os.access(path.resolve().parent, os.W_OK):
        raise InputError(f"cannot write {path}: its folder is read-only")


@contextmanager
def progress(share_done: Callable[[], float]) -> Iterator[None]:
    """Show a bar on standard error once the work has taken a while, if that is a terminal."""
    if not sys.stderr.isatty():
        yield
        return
    from rich.console import Console
    from rich.progress import Progress

    finished = threading.Event()

    def draw() -> None:
        if finished.wait(_QUIET_SECONDS):
            return
        with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
            task = bar.add_task("Reading", total=1)
            while (share := share_done()) < 1 and not finished.wait(0.1):
                bar.update(task, completed=share)
            bar.remove_task(task)
            bar.add_task("Auditing", total=None)
            finished.wait()

    drawer = threading.Thread(target=draw, daemon=True)
    drawer.start()
    try:
        yield
    finally:
        finished.set()
        drawer.join()
