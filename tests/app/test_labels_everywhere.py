"""Blends and monitors know their rows again, whichever container or file those come from."""

import csv
import datetime
import json
import os
import random
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter

import jbop
from tests.app.samples import CLEAN, EXPECTED, read
from tests.auditing.test_stored import shuffled

MODELS = "--label y --generic p0 --personalized p1"
DAYS = ["2024-01-02", "2024-01-03", "2024-02-01"]
# Each column's labels, which the personalized model helps and harms by turns.
COLUMNS = {
    "words": pd.Series(["a", "b", "é"]),
    "padded": pd.Series([" a", "b ", "c"]),
    "codes": pd.Series(["01", "02", "10"]),
    "decimals": pd.Series(["0.50", "1.10", "2.00"]),
    "whole": pd.Series([0, -1, 7]),
    "whole with a gap": pd.Series([3, 5, None], dtype="Int64"),
    "words with a gap": pd.Series(["x", "y", None]),
    "booleans": pd.Series([False, True]),
    "float32": pd.Series([0.1, 0.7, 2.5], dtype="float32"),
    "timestamps": pd.Series(pd.to_datetime(DAYS)),
    "dates": pd.Series(map(datetime.date.fromisoformat, DAYS)),
    "times": pd.Series(pd.to_datetime([f"{day} 03:04:05" for day in DAYS])),
    "twin codes": pd.Series(["01", "1", "2"]),
    "marks": pd.Series(["NA", "EU", "None"]),
    "long with a gap": pd.Series([2**60 + 1, 2**60, None], dtype="Int64"),
    "zoned": pd.Series(pd.to_datetime(DAYS).tz_localize("Europe/Berlin")),
    "durations": pd.Series(pd.to_timedelta([1, 24, 50], "h")),
}
MAY_BE_REFUSED = {"twin codes", "marks", "long with a gap", "zoned", "durations"}


def rows_of(labels, rng):
    """The table, and each row's right share."""
    level, other = np.divmod(rng.permutation(60 * len(labels)) % (2 * len(labels)), 2)
    is_helped = (level + other) % 2 == 0
    table = pd.DataFrame({"g": labels.iloc[level].reset_index(drop=True), "a": np.array(["u", "v"])[other]})
    return table.assign(y=1, p0=1 - is_helped, p1=1 * is_helped), is_helped.tolist()


def write_workbook(table, path):
    with xlsxwriter.Workbook(path, {"default_date_format": "yyyy-mm-dd"}) as book:
        sheet = book.add_worksheet()
        for i, name in enumerate(table):
            sheet.write_column(0, i, [name, *table[name].astype(object).where(table[name].notna(), None)])


def save_in_every_format(table, *, as_workbook=True):
    table.to_csv("rows.csv", index=False)
    table.to_parquet("rows.parquet")
    table.to_json("rows.jsonl", orient="records", lines=True, date_format="iso")
    if as_workbook:
        write_workbook(table, "rows.xlsx")
    return ["rows.csv", "rows.parquet", "rows.jsonl", *(["rows.xlsx"] if as_workbook else [])]


def containers(table):
    with Path("rows.csv").open(encoding="utf-8", newline="") as file:
        cells = list(csv.DictReader(file))
    return {
        "pandas": table,
        "NumPy": {name: table[name].to_numpy() for name in table},
        "lists": {name: table[name].tolist() for name in table},
        "Polars": pl.from_pandas(table),
        "Arrow": pq.read_table("rows.parquet"),
        "CSV by pandas": pd.read_csv("rows.csv"),
        "CSV by Polars": pl.read_csv("rows.csv"),
        "CSV as text": {name: [row[name] for row in cells] for name in table},
    }


@pytest.mark.parametrize("name", COLUMNS)
def test_a_blend_gives_its_rows_their_own_shares_in_any_container_or_refuses(run, name):
    seed = list(COLUMNS).index(name)
    table, expected = rows_of(COLUMNS[name], np.random.default_rng(seed))
    files = save_in_every_format(table, as_workbook=name not in MAY_BE_REFUSED)
    sources = containers(table)
    stored = {}
    for source, rows in sources.items():
        groups = {column: rows[column] for column in ("g", "a")}
        blend = jbop.safe_blend(table.y, table.p0, table.p1, groups, loss="zero_one", missing="group")
        stored[source] = blend.to_dict()
    for file in files:
        made = run(f"blend {file} {MODELS} --group g --group a --loss zero_one --missing group --json")
        assert made.status == 0, made.err
        stored[file] = made.json

    refused = []
    for source, data in stored.items():
        if len(data["groups"]) < 2 * len(COLUMNS[name]):  # Its reader had run two labels together.
            assert name in MAY_BE_REFUSED
            continue
        blend = jbop.Blend.from_dict(shuffled(json.loads(json.dumps(data)), random.Random(seed)))
        for target, rows in sources.items():
            try:
                assert blend.shares(rows).tolist() == expected, (source, target)
            except jbop.InputError:
                assert source != target
                refused.append((source, target))
    if name not in MAY_BE_REFUSED:
        # JSON Lines and workbooks write a float with other digits.
        assert [pair for pair in refused if name != "float32" or not pair[0].startswith("rows.")] == []


@pytest.mark.parametrize(
    ("group", "labels"), [("g:50", [70, -99]), ("g:50", [70, -99.9]), ("g", [1, -99]), ("g", ["a", "-99"])]
)
@pytest.mark.parametrize("missing", ["group", "drop"])
def test_a_mark_is_missing_when_the_blend_is_served_too(run, group, labels, missing):
    ages = [20 if labels[0] == 70 else labels[0], labels[0], labels[1]] * 40
    table = pd.DataFrame({"g": ages, "y": 1, "p0": [0, 0, 1] * 40, "p1": [1, 1, 0] * 40})
    table.to_csv("rows.csv", index=False)
    flags = f"--group {group} --loss zero_one --na={labels[1]} --missing {missing} --json"
    data = run(f"blend rows.csv {MODELS} {flags}").json
    assert (data["schema"], data["settings"]["na"]) == (2, [str(labels[1])])
    assert jbop.Blend.from_dict(data).shares(table).tolist() == [1, 1, 0] * 40
    table.assign(p0=0, p1=1).to_csv("rows.csv", index=False)
    helped = jbop.Blend.from_dict(run(f"blend rows.csv {MODELS} {flags}").json)
    assert helped.shares(table).tolist() == [1, 1, missing == "group"] * 40


def test_usual_marks_and_merged_spellings_are_served_as_they_were_read(run):
    labels = ["Male", "male", "NA", "NULL"] * 20
    pd.DataFrame({"g": labels, "y": 1, "p0": 0, "p1": 1}).to_csv("rows.csv", index=False)
    data = run(
        f"blend rows.csv {MODELS} --group g --loss zero_one --missing group --spellings merge --json"
    ).json
    assert jbop.Blend.from_dict(data).shares([*labels, "new"]).tolist() == [1] * 80 + [0]


@pytest.mark.parametrize("name", ["words", "whole", "booleans", "timestamps", "dates", "times"])
def test_a_monitor_knows_its_rows_and_its_groups_in_any_format(run, name):
    rng = np.random.default_rng(0)
    table = rows_of(COLUMNS[name], rng)[0]
    table = table.assign(y=rng.integers(2, size=len(table)), p0=rng.random(len(table)) ** 4, p1=0.3)
    monitor = f"monitor --state state.json {MODELS} --group g --loss zero_one --num-groups 3"
    for first in save_in_every_format(table):
        Path("state.json").unlink(missing_ok=True)
        assert run(f"{monitor} {first}").status == 0
        for again in save_in_every_format(table.sample(frac=1, random_state=0)):
            assert "those of batch 1" in run(f"{monitor} {again} --batch new").err, (first, again)
    for file in "rows.csv", "rows.parquet", "rows.jsonl":
        save_in_every_format(table.assign(p0=rng.random(len(table))), as_workbook=False)
        assert run(f"{monitor} {file}").status == 0
    assert len(json.loads(Path("state.json").read_bytes())["keys"]) == len(COLUMNS[name])
    assert Path("state.json.lock").stat().st_mode & 0o666 == 0o666  # so that another user can take it


@pytest.mark.parametrize("suffix", ["parquet", "jsonl"])
@pytest.mark.parametrize("codes", [("250.0", "250"), ("250.10", "250.1"), ("250", "401"), ("0", "1")])
def test_classes_that_a_format_types_as_text_stay_text(run, suffix, codes):
    a, b = codes
    table = pd.DataFrame({"g": "a", "y": [a, b, a, b], "p0": [b, b, b, b], "p1": [a, b, a, b]})
    save_in_every_format(table, as_workbook=False)
    done = run(f"audit rows.{suffix} {MODELS} --group g --loss zero_one --json")
    assert done.json["groups"][0]["bop"] == 0.5, done.err


def test_typed_text_that_was_read_as_numbers_never_merges_two_classes(save):
    parts = [
        save(pa.table({"g": ["a"], "y": [y], "p0": [250], "p1": [250]}), f"{i}.parquet")
        for i, y in enumerate(["250", "250.0"])
    ]
    with pytest.raises(jbop.InputError, match=r"'250.0' is a code.*--text-classes"):
        read(parts)
    assert (
        read(parts, text_classes=True)["y"] == read(parts[::-1], text_classes=True)["y"] == ["250", "250.0"]
    )


def test_a_hard_linked_file_is_read_once(save, tmp_path):
    os.link(save(CLEAN, "t/a.csv"), tmp_path / "t/b.csv")
    assert read(tmp_path / "t") == EXPECTED
    (tmp_path / "t/k=1").mkdir()
    os.link(tmp_path / "t/a.csv", tmp_path / "t/k=1/a.csv")
    with pytest.raises(jbop.InputError, match="one file in two partitions"):
        read(tmp_path / "t")


def workbook(path, formulas):
    """Two plain rows, and then `formulas`, each with its row, its column and its stored result."""
    with xlsxwriter.Workbook(path) as book:
        sheet = book.add_worksheet()
        for i, row in enumerate([["g", "y", "p0", "p1", "note"], ["a", 1, 0.5, 0.75], ["b", 0, 0.5, 0.25]]):
            sheet.write_row(i + 1, 1, row)
        for row, column, result in formulas:
            sheet.write_formula(row + 1, column + 1, "=1/4", None, result)
    return path


def test_a_row_of_errors_in_a_workbook_is_a_row_as_in_its_csv(run, tmp_path):
    for columns in range(4), [4]:
        path = workbook(tmp_path / "rows.xlsx", [(3, i, "#DIV/0!" if i else "#N/A") for i in columns])
        assert read(path)["g"] == ["a", "b", None]
    assert "missing value" in run(f"audit rows.xlsx {MODELS} --group g --loss zero_one").err


@pytest.mark.parametrize("placeholder", [0, ""])
def test_a_formula_that_was_never_calculated_is_refused(tmp_path, placeholder):
    path = tmp_path / "rows.xlsx"
    with pytest.raises(jbop.InputError, match=r"line 4 .*'p1': its formula was never calculated"):
        read(workbook(path, [(2, 3, placeholder)]))
    assert read(workbook(path, [(2, 4, placeholder)]))["personalized"] == [0.75, 0.25]
    assert read(workbook(path, [(1, 3, 0.25), (2, 3, 0)]))["personalized"] == [0.25, 0]
