"""`jbop audit` on files: start-up on a small one, time and memory on a large one, and time on wide ones.

`python -m bench.speed.files ROWS` changes the size of the large file, which takes 17 bytes a row.
"""

import contextlib
import io
import json
import os
import subprocess
import sys
import tempfile
import time
from importlib import resources
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa
from pyarrow import csv, parquet

from bench.timing import compare, measure, peak_megabytes
from jbop.app.cli import main

FLAGS = "--label y --generic generic --personalized personalized --group sex --group race --loss brier --json"

GENERATE = """
    SELECT ['Female', 'Male'][1 + (hash(i) % 2)::INT] AS sex,
           ['Asian', 'Black', 'Hispanic', 'Other', 'White'][1 + (hash(-i) % 5)::INT] AS race,
           (random() < 0.3)::TINYINT AS y, random() AS generic, random() AS personalized
    FROM range({rows}) AS t(i)
"""
GROUP_BY = """
    SELECT count(*), avg(benefit), var_samp(benefit)
    FROM (SELECT sex, race, (generic - y) * (generic - y) - (personalized - y) * (personalized - y) AS benefit
          FROM rows)
    GROUP BY sex, race ORDER BY sex, race
"""


def cold_start(folder: Path) -> None:
    """With JAX's cache turned on as the manual shows, so the first run is also what every run takes without it."""
    environment = os.environ | {
        "JAX_COMPILATION_CACHE_DIR": str(folder / "compiled"),
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
    }

    def seconds(*arguments: str) -> float:
        start = time.perf_counter()
        subprocess.run([sys.executable, *arguments], check=True, stdout=subprocess.DEVNULL, env=environment)
        return time.perf_counter() - start

    file = str(resources.files("jbop.datasets") / "data" / "adult_predictions.csv.gz")
    command = ("-m", "jbop", "audit", file, *FLAGS.split())
    first = seconds(*command)
    later, import_jax = np.min([(seconds(*command), seconds("-c", "import jax")) for _ in range(4)], axis=0)
    print(
        f"start-up: a later run takes {later - import_jax:.2f} s more than importing JAX "
        f"(target 1 s: {'met' if later - import_jax <= 1 else 'MISSED'}); first run {first:.2f} s, later run "
        f"{later:.2f} s, import jax {import_jax:.2f} s, --help {seconds('-m', 'jbop', '--help'):.2f} s",
        flush=True,
    )


def audited(path: Path) -> list[tuple[int, float]]:
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        main(["audit", str(path), *FLAGS.split()])
    return [(group["n"], group["bop"]) for group in json.loads(printed.getvalue())["groups"]]


def large_file(path: Path, rows: int, target: float) -> None:
    connection = duckdb.connect()
    connection.execute(f"SET enable_progress_bar = false; COPY ({GENERATE.format(rows=rows)}) TO '{path}'")
    connection.execute(f"CREATE VIEW rows AS FROM '{path}'")
    arguments = ["audit", str(path), *FLAGS.split()]
    results = {}

    def audit() -> None:
        results["jbop"] = audited(path)

    def group_by() -> None:
        results["DuckDB"] = [row[:2] for row in connection.sql(GROUP_BY).fetchall()]

    case = f"{path.suffix[1:]}, {rows:,} rows"
    compare(case, measure(audit, repeats=2), {"DuckDB GROUP BY": measure(group_by, repeats=2)}, target)
    np.testing.assert_allclose(results["jbop"], results["DuckDB"], rtol=0, atol=1e-6)
    start = time.perf_counter()
    peak = peak_megabytes(
        "import contextlib, io\nfrom jbop.app.cli import main\n"
        f"with contextlib.redirect_stdout(io.StringIO()): assert main({arguments!r}) == 0"
    )
    print(
        f"{case}: peak memory {peak:,.0f} MB (target 1,000 MB: {'met' if peak < 1000 else 'MISSED'}); "
        f"{time.perf_counter() - start:.1f} s in a new process, compilation included",
        flush=True,
    )


def unused_columns(path: Path, rows: int = 5000) -> None:
    used, rng, seconds = duckdb.sql(GENERATE.format(rows=rows)).to_arrow_table(), np.random.default_rng(0), []
    for width in 500, 5000:
        unused = {f"x{i}": rng.random(rows).round(4) for i in range(width)}
        table = pa.table(unused | dict(zip(used.column_names, used.columns, strict=True)))
        (csv.write_csv if path.suffix == ".csv" else parquet.write_table)(table, path)
        seconds.append(measure(lambda: audited(path), repeats=3).warm)
    ratio = seconds[1] / seconds[0]
    print(
        f"{path.suffix[1:]}, from 500 to 5,000 unused columns: {ratio:.1f} times the time "
        f"(target 12: {'met' if ratio <= 12 else 'MISSED'}); {seconds[0]:.2f} s and {seconds[1]:.2f} s",
        flush=True,
    )


if __name__ == "__main__":
    num_rows = int(float(sys.argv[1])) if sys.argv[1:] else 10**8
    with tempfile.TemporaryDirectory() as scratch:
        cold_start(Path(scratch))
        large_file(Path(scratch) / "rows.parquet", num_rows, target=0.7)
        large_file(Path(scratch) / "rows.csv", num_rows // 20, target=0.5)
        for suffix in "csv", "parquet":
            unused_columns(Path(scratch) / f"wide.{suffix}")
