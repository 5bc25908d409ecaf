"""Ten times the candidates, or the subgroups, on DuckDB and lazy Polars: how the time and the memory grow.

Each case runs in a process of its own. Its time is the processor's, in the faster of two runs, and its memory is
what the process's peak gains after a tiny job has loaded every library.
"""

import json
import resource
import subprocess
import sys
import time
from collections.abc import Callable

import duckdb
import numpy as np
import polars as pl

import jbop

TARGET = 12
# Pairs of 7 columns with three labels each make 210 subgroups, and those of 22 columns make 2,145.
SIZES = {"candidates": (7, 70), "columns": (7, 22)}


def job(engine: str, grown: str, size: int, rows: int) -> Callable[[], object]:
    rng = np.random.default_rng(0)
    names = [f"x{k}" for k in range(size)]
    columns = {"y": rng.integers(2, size=rows), "old": rng.uniform(size=rows), "new": rng.uniform(size=rows)}
    for name in names:
        columns[name] = rng.uniform(size=rows) if grown == "candidates" else rng.integers(3, size=rows)
    frame = pl.DataFrame(columns | {"sex": rng.integers(2, size=rows)})
    table = frame.lazy() if engine == "Polars" else duckdb.connect().from_arrow(frame.to_arrow())
    if grown == "candidates":
        return lambda: jbop.gate("y", "old", names, "sex", table=table, metrics=["brier", "recall"])
    models = {"label": "y", "generic": "old", "personalized": "new"}
    return lambda: jbop.audit_table(table, **models, groups=names, depth=2, loss="brier")


def cost(engine: str, grown: str, size: int) -> tuple[float, float]:
    """Seconds and megabytes."""
    job(engine, grown, 3, 100)()
    work = job(engine, grown, size, 5_000 if grown == "candidates" else 15_000)
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    seconds = []
    for _ in range(2):
        start = time.process_time()
        work()
        seconds.append(time.process_time() - start)
    return min(seconds), (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / 1024


def cost_apart(engine: str, grown: str, size: int) -> list[float]:
    command = [sys.executable, "-m", __spec__.name, engine, grown, str(size)]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


def report(engine: str, grown: str) -> None:
    small, large = SIZES[grown]
    pairs = zip(cost_apart(engine, grown, small), cost_apart(engine, grown, large), strict=True)
    for unit, (before, after) in zip(("s", "MB"), pairs, strict=True):
        ratio = after / before if before else np.inf
        outcome = "met" if ratio <= TARGET else "MISSED"
        print(
            f"{engine}, {small} to {large} {grown}: {before:.2f} to {after:.2f} {unit}, "
            f"{ratio:.1f}× (target {TARGET}×: {outcome})",
            flush=True,
        )


if __name__ == "__main__":
    if sys.argv[1:]:
        print(json.dumps(cost(sys.argv[1], sys.argv[2], int(sys.argv[3]))))
    else:
        for name in "DuckDB", "Polars":
            for kind in SIZES:
                report(name, kind)
