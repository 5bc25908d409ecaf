"""However a table is stored, split and ordered, it gives the library's audit, or a refusal that is listed here."""

import csv
import gzip
import io
import json
import random
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter
from pyarrow import feather

import jbop

ROWS = 48
SETTINGS = {"loss": "zero_one", "missing": "drop", "method": "t"}
GROUPS = [
    ["01", "1", "001"], [1, 2, 10], ["a", "A", "b"], ["None", "-", "x"], ["1.10", "1.1", "1e1"], [True, False],
    ["a,b", 'c"d', "e\nf", "=1+1"], [0.1, 0.25, 2.0], ["NA", "EU", "null"], ["1", "2", "other"], [-1, 0, 2**40],
]  # fmt: skip
IDS = [
    range(12), [f"{i:03}" for i in range(6)] + list("012345"), [10**5 * i for i in range(12)],
    [2**60 + i for i in range(12)], [f"p{i}" for i in range(6)] + [f"P{i}" for i in range(6)],
    [f"1.{i}" for i in range(1, 13)],
]  # fmt: skip
CLASSES = [
    [0, 1], [-1, 1], [True, False], ["yes", "no"], ["231", "0231", "7"], ["01", "02", "10"], [1, 2, 3],
    ["1", "2", "other"], [10**17, 10**17 + 1, 3],
]  # fmt: skip
NAMES = ["g", "id", "y", "p0", "p1"]


def awkward_table(rng, case):
    """Sorted by one column, so that a part seldom shows all that a column holds."""
    pools = [GROUPS[case % len(GROUPS)], IDS[case % len(IDS)], *[CLASSES[case % len(CLASSES)]] * 3]
    rows = [[None if rng.random() < 0.04 else rng.choice(pool) for pool in pools] for _ in range(ROWS)]
    column = rng.randrange(3)
    return sorted(rows, key=lambda row: str(row[column]))


def stored(rng, rows):
    """The columns of a part. As in pandas, whole numbers may have become floats."""
    columns = {}
    for name, cells in zip(NAMES, zip(*rows, strict=True), strict=True):
        is_whole = all(cell is None or (type(cell) is int and cell < 2**53) for cell in cells)
        as_floats = is_whole and rng.random() < 0.3
        columns[name] = [float(cell) if as_floats and cell is not None else cell for cell in cells]
    return columns


def write_csv(path, columns, mark):
    rows = ([mark if cell is None else cell for cell in row] for row in zip(*columns.values(), strict=True))
    csv.writer(text := io.StringIO(), delimiter="\t" if ".tsv" in path.name else ",").writerows(
        [NAMES, *rows]
    )
    path.write_bytes((gzip.compress if path.suffix == ".gz" else bytes)(text.getvalue().encode()))


def write_json_lines(path, columns, _):
    rows = ({k: v for k, v in row.items() if v is not None} for row in pa.table(columns).to_pylist())
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))


def write_workbook(path, columns, mark):
    with xlsxwriter.Workbook(path, {"strings_to_formulas": False}) as book:
        sheet = book.add_worksheet()
        for i, (name, cells) in enumerate(columns.items()):
            # A spreadsheet's numbers are floats, so long ones are kept as text.
            cells = [str(cell) if type(cell) is int and cell > 2**53 else cell for cell in cells]
            sheet.write_column(0, i, [name, *(mark if cell is None else cell for cell in cells)])


WRITERS = {
    "csv": write_csv,
    "tsv.gz": write_csv,
    "jsonl": write_json_lines,
    "parquet": lambda path, columns, _: pq.write_table(pa.table(columns), path, row_group_size=7),
    "feather": lambda path, columns, _: feather.write_feather(pa.table(columns), path),
    "xlsx": write_workbook,
}


EVERY_FOLDER = [f"{suffix}-{count}" for suffix in WRITERS for count in (1, 3)]
UNTYPED_FOLDERS = [folder for folder in EVERY_FOLDER if folder.startswith(("csv", "tsv", "xlsx"))]
# The words of a refusal, and the flag with which a user who knows the table settles it.
TWO_CASES = "look like one label spelled two ways", "--spellings keep"  # a and A
AS_FLOAT = "look like one label spelled two ways", "--spellings merge"  # 2 in one part, and 2.0 in another
A_WORD = "'other' is not a number", "--text-classes"
A_CODE = "is a code among numbers", "--text-classes"
TWO_TYPES = "Give the column one type", None
# By case and folder. Every other run must succeed. Whether a word or a code is a surprise depends on the first part.
REFUSALS = {
    1: {"csv-3": AS_FLOAT, "tsv.gz-3": AS_FLOAT, "jsonl-3": TWO_TYPES},
    2: dict.fromkeys(EVERY_FOLDER, TWO_CASES),
    7: dict.fromkeys(UNTYPED_FOLDERS, A_WORD),
    8: {"csv-3": AS_FLOAT, "tsv.gz-3": AS_FLOAT, "feather-3": A_CODE},
    10: {"tsv.gz-3": AS_FLOAT},
    12: {"csv-3": AS_FLOAT, "tsv.gz-3": AS_FLOAT},
    13: dict.fromkeys(EVERY_FOLDER, TWO_CASES),
    16: dict.fromkeys(UNTYPED_FOLDERS, A_WORD),
    17: {"parquet-3": A_CODE},
    21: {"csv-3": AS_FLOAT, "tsv.gz-3": AS_FLOAT, "jsonl-3": TWO_TYPES},
}


def figures(audit):
    """Labels are left out, since a CSV file gives them as text."""
    names = "n", "units", "bop", "generic", "low", "high"
    groups = [
        [str(None if group[name] is None else round(group[name], 9) + 0.0) for name in names]
        for group in audit["groups"]
    ]
    return audit["verdict"], audit["rows"], sorted(groups)


@pytest.mark.parametrize("case", range(22))
def test_one_table_never_gives_two_audits(run, case):
    rng = random.Random(case)
    rows = awkward_table(rng, case)
    g, ids, y, p0, p1 = map(list, zip(*rows, strict=True))
    expected = figures(jbop.audit(y, p0, p1, g, clusters=ids, **SETTINGS).to_dict())
    chunks = [[list(cells) for cells in zip(*rows[i : i + 10], strict=True)] for i in range(0, ROWS, 10)]
    chunks = [(y, p0, p1, g, None, ids) for g, ids, y, p0, p1 in rng.sample(chunks, len(chunks))]
    assert figures(jbop.audit_chunks(chunks, **SETTINGS).to_dict()) == expected

    # A file without nulls cannot tell the label NA from a missing one, so then the user names the mark.
    mark = "-99" if "NA" in g else rng.choice(["", "NA", "NULL", "#N/A", "-99"])
    flags = "--label y --generic p0 --personalized p1 --group g --clusters id --loss zero_one --missing drop"
    flags += " --json --method t" + " --na=-99" * (mark == "-99")
    for suffix, write in WRITERS.items():
        for count in 1, 3:
            ends = [0, *sorted(rng.sample(range(1, ROWS), count - 1)), ROWS]
            (folder := Path(f"{suffix}-{count}")).mkdir()
            for i, name in enumerate(rng.sample(range(count), count)):
                write(folder / f"{name}.{suffix}", stored(rng, rows[ends[i] : ends[i + 1]]), mark)
            done = run(f"audit {folder} {flags}")
            if refusal := REFUSALS.get(case, {}).get(folder.name):
                words, remedy = refusal
                assert done.status == 2, folder
                assert words in done.err
                if remedy is None:
                    continue
                assert remedy in done.err
                done = run(f"audit {folder} {flags} {remedy}")
            assert done.status == 0, done.err
            assert figures(done.json) == expected, folder
