"""Every way of saving a table gives the same arrays, or a message that names the cause."""

import bz2
import csv
import datetime
import decimal
import gzip
import io
import json
import random
import uuid
from dataclasses import replace

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter
from pyarrow import feather

from jbop import InputError
from jbop.app.files import _reader
from tests.app.samples import (
    CLEAN,
    EXPECTED,
    GERMAN,
    JSON_LINES,
    ROLES,
    TABLE,
    each_line,
    read,
)

ORDINARY = {
    "clean": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2),
    "no final line end": CLEAN.rstrip(),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "decimal commas": GERMAN,
    "quoted decimal commas": each_line(lambda line: '"' + line.replace(";", '","') + '"', GERMAN),
    "blank rows": CLEAN.replace("\nb", '\n\n  \n,,,\n"","","",""\nb') + "\n,,,\n",
    "title": 'Results, "final"; v2\n\nExported,2024-01-02,,\n' + CLEAN,
    "sep line": "sep=;\n" + GERMAN,
    "two-row header": ",truth,model,model\n" + CLEAN,
    "padded": each_line(lambda line: " " + line.replace(",", " \xa0,  ") + " "),
    "padded and quoted": each_line(lambda line: '"' + line.replace(",", '" ,   "') + '"'),
    "header in capitals": CLEAN.replace("g,y,p0,p1", "G,Y,P0,P1"),
    "unnamed index": "," + CLEAN.replace("\n", "\n7,", 4),
    "trailing separator": each_line(lambda line: line + ","),
    "trailing separator in the header only": CLEAN.replace("p1", "p1,,"),
    "trailing separator in the rows only": each_line(lambda line: line + ",").replace("p1,", "p1"),
    "notes with line breaks": each_line(lambda line: line + ',"x,\n\n""y"""'),
    "inch marks": each_line(lambda line: line + ',5" tall'),
    "separators after some rows": CLEAN.replace("0.75", "0.75,,").replace("0.875", "0.875,"),
    "space before a quoted separator": each_line(lambda line: line + ', "x,y"'),
    "blank line in a quoted cell": each_line(lambda line: '"x\n\n,\n",' + line),
    "Spark's quotes": each_line(lambda line: r'"say \"a\", \\ 5\"",' + line + r',"5\""'),
    "backslash before a closing quote": each_line(lambda line: r'"C:\",' + line + r',"x\"""'),
    "spaces": CLEAN.replace(",", " "),
    "R's write.table": '"g" "y" "p0" "p1"\n'
    + "".join(f'"{i}" {line}\n'.replace(",", " ") for i, line in enumerate(CLEAN.split()[1:])),
    "UTF-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "mean in an unused column": each_line(lambda line: line + ",median")[:-7] + "mean\n",
    "bz2": bz2.compress(CLEAN.encode()),
    "zstd": pa.compress(CLEAN.encode(), "zstd", asbytes=True),
    "exponents": CLEAN.replace("0.5,", "5.0E-01,"),
    "whole numbers with a point": CLEAN.replace(",1,", ",1.0,"),
    "booleans": CLEAN.replace(",1,", ",TRUE,").replace(",0,", ",false,"),
    "gzip": gzip.compress(CLEAN.encode()),
    "everything at once": "\ufeffTitle;;;\r\n\r\n" + GERMAN.replace(";", " ; ").replace("\n", "\r\n;;;\r\n"),
}


@pytest.mark.parametrize("content", ORDINARY.values(), ids=ORDINARY)
def test_ordinary_files_give_the_clean_rows(save, content):
    assert read(save(content)) == EXPECTED


@pytest.mark.parametrize(
    ("content", "name"),
    [
        (TABLE, "rows.parquet"),
        (TABLE, "no extension"),
        (JSON_LINES, "rows.JSONL"),
        ("\ufeff" + JSON_LINES.replace("\n", "\r\n \r\n"), "rows.json"),
        (JSON_LINES.replace("0.75", '" 0.75"'), "rows.jsonl"),
        (gzip.compress(JSON_LINES.encode()), "rows.ndjson.gz"),
        (CLEAN, "it's [1]*/x=1/'); DROP TABLE t; --.csv"),
    ],
    ids=range(7),
)
def test_other_formats_and_names(save, content, name):
    assert read(save(content, name)) == EXPECTED


REFUSED = {
    "empty": ("", "is empty"),
    "header only": ("g,y,p0,p1\n", "no rows"),
    "mistyped column": (CLEAN.replace("p1", "p_1"), "no column 'p1'. Did you mean 'p_1'"),
    "no header": (CLEAN.partition("\n")[2], "no column 'y'"),
    "repeated name": (each_line(lambda line: line + ",y"), "columns 2 and 5 are both called 'y'"),
    "bad cell": ("T\n" + CLEAN.replace("\nb,1,0.125", "\n\nb,1,abc"), r"line 6 \(row 3 .*'p0': 'abc' is not"),
    "percent": (CLEAN.replace("0.125", "12.5%"), "'12.5%' is not a number"),
    "word among labels": (CLEAN.replace("b,1", "b,one"), "column 'y'.*--text-classes"),
    "repeated header": (CLEAN + CLEAN, r"line 6 .*header comes again"),
    "header among the rows": ("a,1,0.5,0.5\n" + CLEAN, "data above its header"),
    "long row": (CLEAN.replace("0.125", "0,125"), "line 4: the header has 4 cells, but this row has 5"),
    "short row": (CLEAN[:-7], "line 5: the header has 4 cells, but this row has 3"),
    "quote never closed": (CLEAN.replace("0.75", '"0.75'), "line 2: a quote"),
    "stray quotes": (CLEAN.replace("0.75", '"0.75').replace("0.875", '"0.875"'), "line 2: a quote"),
    "ditto marks": (each_line(lambda line: line + ',"').replace('p1,"', "p1,x"), "line 2: .* rows below it"),
    "totals": (CLEAN + "Total,1,1,1\n", "line 6.*row of totals"),
    "mixed decimal marks": (GERMAN.replace("0,125", "0.125"), "line 4.*--decimal"),
    "case": (CLEAN.replace("b,0", "B,0"), "line 5.*'B' and 'b'.*--spellings merge"),
    "inner spaces": (CLEAN.replace("a,1", "a b,1").replace("a,0", "a\xa0 b,0"), "--spellings"),
    "invisible character": (CLEAN.replace("a,0", "a\u200b,0"), "--spellings"),
    "1 and 1.0": (CLEAN.replace("a,1", "1,1").replace("a,0", "1.0,0"), "--spellings"),
    "another encoding": (CLEAN.replace("a", "é").encode("cp1252"), "--encoding"),
    "another separator": (CLEAN.replace(",", "~"), "--delimiter"),
    "a stray comma in every row": ("g,y,p0,p1\na,1,0,5,1\nb,0,0,25,1\n", "the header has 4 cells"),
    "quote never closed in an unused column": (
        each_line(lambda line: line + ",x").replace("5,x", '5,"x', 1),
        "line 2: a quote",
    ),
    "totals under ids": ("id," + CLEAN.replace("\n", "\n7,", 4) + "mean,a,1,1,1\n", "row of totals"),
    "xz": (b"\xfd7zXZ\0", "is an xz file"),
    "Stata": (b"<stata_dta><header>", "is a Stata file"),
    "old Stata": (b"r\x02\x01\x00\x04\x00", "is a Stata file"),
    "SAS": (bytes(12) + b"\xc2\xea\x81\x60", "is a SAS file"),
    "SPSS": (b"$FL2@(#)", "is an SPSS file"),
    "ORC": (b"ORC\x11\0", "is an ORC file"),
    "workbook": (b"PK\x03\x04", "workbook"),
    "gzip cut short": (gzip.compress(CLEAN.encode())[:-12], "damaged or incomplete"),
    "gzip checksum": (gzip.compress(CLEAN.encode())[:-8] + bytes(8), "damaged or incomplete"),
    "Parquet cut short": (b"PAR1" + bytes(50), "damaged or incomplete"),
    "nested Parquet": (TABLE.set_column(2, "p0", [[[0.1]] * 4]), "'p0': holds list"),
    "bytes in Parquet": (TABLE.set_column(0, "g", [[b"\xff"] * 4]), "column 'g': holds binary"),
    "too many columns": ("g,y,p0,p1" + ",x" * 20_000 + "\n", "20,004 columns, and the limit is 20,000"),
    "too long a line": (CLEAN + "x" * 2_000_001, "a line of over 2,000,000"),
    "too many labels": (CLEAN + "".join(f"{i},1,0,0\n" for i in range(140_000)), "limit of 131,072"),
}


@pytest.mark.parametrize(("content", "message"), REFUSED.values(), ids=REFUSED)
def test_faults_are_named(save, content, message):
    with pytest.raises(InputError, match=message):
        read(save(content))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (JSON_LINES[:-9], "line 4 .* is not one whole JSON object"),
        (json.dumps(TABLE.to_pylist()), "line 1 .* no commas or brackets"),
        ("\n" + JSON_LINES.replace("0.125", '"x"'), r"line 4 \(row 3 .*'p0': 'x' is not a number"),
        (JSON_LINES * 300 + "{\n", "line 1,201"),
    ],
    ids=range(4),
)
def test_faults_in_json_lines_are_named(save, content, message):
    with pytest.raises(InputError, match=message):
        read(save(content, "rows.jsonl"))


@pytest.mark.parametrize(
    ("content", "options"),
    [
        (CLEAN.replace(",", "\t").encode("utf-16"), {"encoding": "utf-16"}),
        (("Résumé – 2024\n" + CLEAN).encode("cp1252"), {"encoding": "cp1252"}),
        (CLEAN.replace(",", "~"), {"delimiter": "~"}),
        (CLEAN.replace("b,0", "B,0"), {"spellings": "merge"}),
        (JSON_LINES, {"format": "jsonl"}),
    ],
    ids=range(5),
)
def test_flags_settle_what_a_file_leaves_open(save, content, options):
    assert read(save(content), **options) == EXPECTED


def test_other_parquet_types(save):
    unused_level = pa.DictionaryArray.from_arrays([0, 0, 2, 2], ["a", "A", " b"])
    decimals = [decimal.Decimal(str(p)) for p in EXPECTED["generic"]]
    half = np.array(EXPECTED["personalized"], np.float16)
    table = pa.table({"g": unused_level, "y": [True, False] * 2, "p0": decimals, "p1": half})
    assert read(save(table)) == EXPECTED
    assert read(save(TABLE.set_column(0, "g", [[datetime.date(2024, 1, 2)] * 4])))["g"] == ["2024-01-02"] * 4
    assert read(save(TABLE.set_column(0, "g", [[1.0, np.nan, None, 2.0]])))["g"] == [1, None, None, 2]


def test_column_names_stay_text(save):
    name = """g'": 'INT'}); SELECT 1; --.a/*"""
    roles = replace(ROLES, groups={name: ()})
    header = '"' + name.replace('"', '""') + '"'
    paths = [
        save(CLEAN.replace("g", header)),
        save(JSON_LINES.replace('"g"', json.dumps(name)), "rows.jsonl"),
        save(TABLE.rename_columns({"g": name}), "rows.parquet"),
    ]
    assert [read(path, roles)[name] for path in paths] == [EXPECTED["g"]] * 3


@pytest.mark.parametrize("seed", range(3))
def test_cutting_into_pieces_loses_nothing_and_keeps_line_numbers(save, monkeypatch, seed):
    monkeypatch.setattr(_reader, "BLOCK_LENGTH", 150)
    monkeypatch.setattr(_reader, "BATCH_CELLS", 64)
    rng = random.Random(seed)
    notes = ["".join(rng.choices('x,"\n ', k=rng.randrange(12))) for _ in range(60)]
    text = io.StringIO()
    rows = [[note, "a", 1, i / 100, 0] for i, note in enumerate(notes)]
    csv.writer(text, lineterminator="\n").writerows([["note", "g", "y", "p0", "p1"], *rows])
    assert read(save(text.getvalue()))["generic"] == [row[3] for row in rows]
    line = 2 + 55 + "".join(notes[:55]).count("\n")
    with pytest.raises(InputError, match=rf"line {line} \(row 56 "):
        read(save(text.getvalue().replace(",0.55,", ",x,")))


def test_a_bare_nan_in_json_lines_is_a_missing_label(save):
    rows = [row | {"g": g} for row, g in zip(TABLE.to_pylist(), [1, 1, float("nan"), 2], strict=True)]
    assert read(save("".join(json.dumps(row) + "\n" for row in rows), "rows.jsonl"))["g"] == [1, 1, None, 2]


@pytest.mark.parametrize("header", ["g,y,p0,p1", "\ufeffg,y,p1,p0"])
def test_a_second_header_is_not_a_row_of_labels(save, header):
    with pytest.raises(InputError, match=r"line 3.*header comes again"):
        read(save(f"g,y,p0,p1\na,yes,no,yes\n{header}\nb,no,no,yes\n"))


def test_uuids_in_parquet_are_labels(save):
    ids = [uuid.UUID(int=2**128 - n) for n in (1, 1, 2, 2)]
    path = save(TABLE.append_column("id", pa.array([i.bytes for i in ids], pa.uuid())), "rows.parquet")
    assert read(path, replace(ROLES, clusters="id"))["clusters"] == list(map(str, ids))


def test_json_keys_and_values(save):
    def rows(*labels):
        return save("".join(f'{{{g}, "y": 1, "p0": 1, "p1": 1, "x": NaN}}\n' for g in labels), "rows.jsonl")

    assert read(rows('"g": "NaN"', '"G": "a"', '"h": 0'))["g"] == ["NaN", "a", None]
    assert read(rows('"g": "a", "G": "b"', '"G": "c"'))["g"] == ["a", None]
    assert read(rows(f'"g": {10**20}', '"g": 1'))["g"] == [str(10**20), "1"]
    with pytest.raises(InputError, match=r"line 2 .*column 'g' holds a list"):
        read(rows('"g": "a"', '"g": ["a"]'))
    with pytest.raises(InputError, match="no column 'g'"):
        read(rows('"h": "a"'))


def test_other_writers_of_parquet(save, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    source = save(CLEAN)
    duckdb.sql(f"COPY (FROM '{source}') TO 'v2.parquet' (PARQUET_VERSION V2)")
    pq.write_table(TABLE, "delta.parquet", use_dictionary=False, column_encoding={"g": "DELTA_BYTE_ARRAY"})
    clean = save(TABLE, "preds-10:30.parquet").read_bytes()
    # In Thrift, the file's count of 4 rows stands just before the list of row groups.
    save(clean.replace(b"\x16\x08\x19\x1c\x19", b"\x16\x00\x19\x1c\x19"), "uncounted.parquet")
    assert pq.read_metadata("uncounted.parquet").num_rows == 0
    feather.write_feather(TABLE, "rows.feather", chunksize=3)
    with pa.ipc.new_stream("rows.arrows", TABLE.schema) as stream:
        stream.write(TABLE)
    for path in set(tmp_path.iterdir()) - {source}:
        assert read(path.name) == EXPECTED


def test_workbooks(tmp_path):
    def workbook(*sheets):
        with xlsxwriter.Workbook(tmp_path / "rows.xlsx") as book:
            book.add_worksheet("empty")
            book.add_worksheet("notes").write_row(0, 0, ["made", "today"])
            for name in sheets:
                sheet = book.add_worksheet(name)
                rows = [
                    ["Title"],
                    [],
                    ["g", "y", "p0", "p1"],
                    ["01", True, 1e-12, 1 / 3],
                    [],
                    [1, 0, 0.5, name],
                ]
                for i, row in enumerate(rows):
                    sheet.write_row(i + 1, 1, row)
        return tmp_path / "rows.xlsx"

    found = read(workbook("NA"))
    assert found == {"g": ["01", "1"], "y": [1, 0], "generic": [1e-12, 0.5], "personalized": [1 / 3, None]}
    with pytest.raises(InputError, match="--sheet"):
        read(workbook("NA", "x"))
    with pytest.raises(InputError, match=r"line 7 .*'x' is not a number"):
        read(workbook("NA", "x"), sheet="x")


def test_inch_marks_in_many_blocks(save, monkeypatch):
    monkeypatch.setattr(_reader, "BLOCK_LENGTH", 10)
    assert read(save(each_line(lambda line: line + ',5" tall'))) == EXPECTED
