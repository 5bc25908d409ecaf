"""Measure how often an audit is wrong. The whole study takes about 7 minutes of CPU time."""

import argparse
import csv
from collections.abc import Iterator
from pathlib import Path

from bench.validity.cells import SECTIONS
from bench.validity.table import COLUMNS, Line, cell_lines, exact_lines

NAMES = [*SECTIONS, "exact"]
_SHOWN = (
    "groups",
    "units",
    "method",
    "coverage",
    "low_missed",
    "high_missed",
    "all_benefit",
    "some_harmed",
    "width",
)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.validity", description=__doc__)
    parser.add_argument("sections", nargs="*", help=f"any of: {', '.join(NAMES)} (default: all)")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--case", default="", help="run only the cases whose name holds this text")
    parser.add_argument("--table", type=Path, help="replace the cases that are run in this CSV file")
    options = parser.parse_args()
    if unknown := set(options.sections) - set(NAMES):
        parser.error(f"there is no section {min(unknown)!r}; choose from {', '.join(NAMES)}")

    print(*(f"{name:>11}" for name in _SHOWN), " case")
    count = 0
    for section in options.sections or NAMES:
        lines = []
        for line in _lines(section, options.case, options.seed):
            flag = " (FALLS SHORT)" if line["falls_short"] else ""
            print(*(f"{line.get(name, ''):>11}" for name in _SHOWN), f" {line['case']}{flag}", flush=True)
            lines.append({"section": section} | line)
        count += len(lines)
        if options.table:
            _replace(options.table, section, options.case, lines)
    if not count:
        parser.error(f"no case's name holds {options.case!r}")


def _lines(section: str, case: str, seed: int) -> Iterator[Line]:
    if section == "exact":
        yield from (line for line in exact_lines() if case in str(line["case"]))
        return
    for cell in SECTIONS[section]():
        if case in cell.case:
            yield from cell_lines(cell, seed)


def _replace(path: Path, section: str, case: str, lines: list[Line]) -> None:
    stored = csv.DictReader(path.read_text("utf-8").splitlines() if path.exists() else [])
    merged = [*(line for line in stored if line["section"] != section or case not in line["case"]), *lines]
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, COLUMNS, lineterminator="\n")
        writer.writeheader()
        writer.writerows(sorted(merged, key=lambda line: NAMES.index(str(line["section"]))))


if __name__ == "__main__":
    main()
