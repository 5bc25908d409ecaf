"""Settings that suit a short-lived command, and that a library must not make for its host."""

import atexit
import gc
import io
import os
import signal
import sys
from pathlib import Path

from jbop.auditing.results.atomic_write import write_whole


class _Stop:
    """Ends the process on a signal. An exception would not: imports and callbacks swallow or rename it."""

    def __init__(self) -> None:
        self.is_held = False
        self.status = 0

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
