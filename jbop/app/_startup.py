"""Settings that suit a short-lived command, and that a library must not make for its host."""

import atexit
import gc
import io
import os
import sys
from contextlib import suppress
from pathlib import Path


class _WithoutPandas:
    """Arrow imports pandas, if it can, just to rule out that a list is a Series. That takes half a second."""

    def find_spec(self, name: str, *_: object) -> None:
        if name == "pandas":
            raise ModuleNotFoundError("the jbop command does not use pandas", name=name)


def prepare_process(*, reads_files: bool) -> None:
    """Call this before JAX is imported."""
    _keep_compiled_code()
    # Imports make millions of objects and almost no garbage, so frequent collections only cost time.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)  # nor is there any use in collecting on the way out
    if reads_files:
        sys.meta_path.insert(0, _WithoutPandas())
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


def _keep_compiled_code() -> None:
    if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
        with suppress(OSError, RuntimeError):  # without a writable home, compile each time
            folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "jbop"
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            if os.access(folder, os.W_OK):
                os.environ["JAX_COMPILATION_CACHE_DIR"] = str(folder)
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
