"""`jbop compare` on two shuffled files, against `jbop audit` on the joined one: as commands, and without start-up."""

import contextlib
import io
import json
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv

from bench.timing import measure, slowdown
from jbop.app.cli import main

ROWS, TARGET = 10**6, 3
FLAGS = ["--label", "y", "--group", "site", "--loss", "brier", "--json"]


def write_files(folder: Path, ids: np.ndarray) -> None:
    rng = np.random.default_rng(0)
    sites = np.array([f"site {number}" for number in range(14)])
    shared = {"id": ids, "site": rng.choice(sites, ROWS), "y": rng.integers(2, size=ROWS)}
    models = {"old": rng.random(ROWS).round(6), "new": rng.random(ROWS).round(6)}
    csv.write_csv(pa.table(shared | models), folder / "joined.csv")
    for name, predictions in models.items():
        csv.write_csv(
            pa.table(shared | {"p": predictions}).take(rng.permutation(ROWS)), folder / f"{name}.csv"
        )


def in_this_process(arguments: list[str]) -> list[float]:
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        main(arguments)
    return [group["bop"] for group in json.loads(printed.getvalue())["groups"]]


def as_a_command(arguments: list[str]) -> None:
    subprocess.run([sys.executable, "-m", "jbop", *arguments], check=True, stdout=subprocess.DEVNULL)


def time_both(folder: Path, case: str) -> None:
    old, new, joined = (str(folder / f"{name}.csv") for name in ("old", "new", "joined"))
    paired = ["compare", old, new, "--id", "id", "--prediction", "p", *FLAGS]
    plain = ["audit", joined, "--generic", "old", "--personalized", "new", *FLAGS]
    for how, run in ("as a command", as_a_command), ("without start-up", in_this_process):
        ours, base = (measure(partial(run, arguments), repeats=2) for arguments in (paired, plain))
        slowdown(f"two files of 10⁶ rows against one, {case}, {how}", ours, base, TARGET)
    np.testing.assert_allclose(in_this_process(paired), in_this_process(plain), rtol=0, atol=1e-6)


if __name__ == "__main__":
    numbers = np.arange(ROWS)
    with tempfile.TemporaryDirectory() as scratch:
        for kind, column in ("whole", numbers), ("text", np.char.add("question-", numbers.astype(str))):
            write_files(Path(scratch), column)
            time_both(Path(scratch), f"{kind} ids")
