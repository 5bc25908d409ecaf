"""Measure how often an audit is wrong. With no part named, it runs all that make the table."""

import argparse
import csv
import subprocess
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from bench.validity.alarms import alarm_lines
from bench.validity.cells import SECTIONS
from bench.validity.censoring import censoring_lines
from bench.validity.chosen import chosen_lines
from bench.validity.gates import gate_lines
from bench.validity.looks import look_lines
from bench.validity.out_of_fold import out_of_fold_lines
from bench.validity.table import COLUMNS, Line, exact_lines, section_lines

# From the text that a case's name must hold, and a seed, to lines of the table.
TABLE_PARTS: dict[str, Callable[[str, int], Iterator[Line]]] = {
    **{section: partial(section_lines, section) for section in SECTIONS},
    "exact": exact_lines,
    "out_of_fold": out_of_fold_lines,
    "censoring": censoring_lines,
    "gate": gate_lines,
    "looks": look_lines,
    "alarms": alarm_lines,
    "chosen": chosen_lines,
}
# These fit models, and print tables of their own.
OTHER_PARTS = ("blend", "folds", "plans", "refits")
_SHOWN = (
    "groups",
    "units",
    "method",
    "coverage",
    "low_missed",
    "high_missed",
    "all_benefit",
    "some_harmed",
    "tipping_false",
    "bounded",
    "width",
    "times_t",
)


def main() -> None:
    names = ", ".join([*TABLE_PARTS, *OTHER_PARTS])
    parser = argparse.ArgumentParser(prog="python -m bench.validity", description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of: {names}")
    parser.add_argument("--seed", type=int, default=0, help="for the parts of the table")
    parser.add_argument("--case", default="", help="run only the table's cases whose name holds this text")
    parser.add_argument("--table", type=Path, help="replace the cases that are run in this CSV file")
    options = parser.parse_args()
    if unknown := set(options.parts) - {*TABLE_PARTS, *OTHER_PARTS}:
        parser.error(f"there is no part {min(unknown)!r}; choose from {names}")

    has_run = False
    for part in options.parts or TABLE_PARTS:
        if part in OTHER_PARTS:
            subprocess.run([sys.executable, "-m", f"bench.validity.{part}"], check=True)
        elif not (lines := _printed(part, TABLE_PARTS[part](options.case, options.seed))):
            continue
        elif options.table:
            _replace(options.table, part, options.case, lines)
        has_run = True
    if not has_run:
        parser.error(f"no case's name holds {options.case!r}")


def _printed(part: str, found: Iterator[Line]) -> list[Line]:
    lines: list[Line] = []
    for line in found:
        if not lines:
            print(*(f"{name:>11}" for name in _SHOWN), f" case ({part})")
        flag = " (FALLS SHORT)" if line.get("falls_short") else ""
        print(*(f"{line.get(name, ''):>11}" for name in _SHOWN), f" {line['case']}{flag}", flush=True)
        lines.append({"section": part} | line)
    return lines


def _replace(path: Path, section: str, case: str, lines: list[Line]) -> None:
    stored = csv.DictReader(path.read_text("utf-8").splitlines() if path.exists() else [])
    merged = [*(line for line in stored if line["section"] != section or case not in line["case"]), *lines]
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, COLUMNS, lineterminator="\n")
        writer.writeheader()
        writer.writerows(sorted(merged, key=lambda line: list(TABLE_PARTS).index(str(line["section"]))))


if __name__ == "__main__":
    main()
