"""Every way of saving a table gives the same arrays, or a message that names the cause."""

import bz2
import csv
import datetime
import decimal
import gzip
import hashlib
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
from jbop.app._chunks import ColumnRoles, FileChunks
from jbop.app._file_input import sha256
from jbop.app.files import ReadOptions, _batches, _reader, find_parts
from jbop.auditing.inputs.labels import Labels

CLEAN = "g,y,p0,p1\na,1,0.5,0.75\na,0,0.625,0.25\nb,1,0.125,0.5\nb,0,0.25,0.875\n"
EXPECTED = {
    "g": ["a", "a", "b", "b"],
    "y": [1, 0, 1, 0],
    "generic": [0.5, 0.625, 0.125, 0.25],
    "personalized": [0.75, 0.25, 0.5, 0.875],
}
TABLE = pa.table(dict(zip(["g", "y", "p0", "p1"], EXPECTED.values(), strict=True)))
JSON_LINES = "".join(json.dumps(row) + "\n" for row in TABLE.to_pylist())
ROLES = ColumnRoles(
    "y", {"generic": ["p0"], "personalized": ["p1"]}, {"g": ()}, has_classes=True, may_predict_classes=True
)
REGRESSION = replace(ROLES, has_classes=False, may_predict_classes=False)
CLUSTERED = replace(ROLES, clusters="id")
GERMAN = CLEAN.replace(",", ";").replace(".", ",")


def read(source, roles=ROLES, **options):
    """Every column as a list, with None for a missing cell."""
    columns = {}
    sources = source if isinstance(source, list) else [source]
    for chunk in FileChunks(find_parts(list(map(str, sources))), roles, ReadOptions(**options)):
        for name, cells in (chunk.pop("groups") | chunk).items():
            if cells is not None:
                values = (
                    [cells.levels[c] for c in cells.codes] if isinstance(cells, Labels) else cells.tolist()
                )
                columns.setdefault(name, []).extend(v if v == v else None for v in values)
    return columns


@pytest.fixture
def save(tmp_path):
    def write(content, name="rows.csv"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, pa.Table):
            pq.write_table(content, path)
        else:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


def each_line(change, text=CLEAN):
    return "".join(change(line) + "\n" for line in text.splitlines())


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


def test_a_comma_before_three_digits_is_never_guessed(save):
    path = save("g;y;p0;p1\na;1,234;2;3\n")
    roles = REGRESSION
    with pytest.raises(InputError, match=r"'1,234' can be read in two ways.*--decimal"):
        read(path, roles)
    assert read(path, roles, decimal=",")["y"] == [1.234]
    assert read(path, roles, decimal=".")["y"] == [1234]
    found = read(save("g;y;p0;p1\na;1,234;−0,5;1.234,5\n"), roles)
    assert (found["y"], found["generic"], found["personalized"]) == ([1.234], [-0.5], [1234.5])
    assert read(save('g,y,p0,p1\na,"1,234.5",1.234,3\n'), roles)["y"] == [1234.5]


def test_labels_stay_as_typed(save):
    labels = ["01", "1", "None", "true", "=1+1", "a,b", 'x"y', "#1", "é", "e\u0301", "Total", "Total"]
    text = io.StringIO()
    csv.writer(text).writerows([["g", "y", "p0", "p1"], *([label, "01", "01", "1"] for label in labels)])
    found = read(save(text.getvalue()))
    assert found["g"] == [label.replace("e\u0301", "é") for label in labels]
    assert (found["y"][0], found["generic"][0]) == ("01", "01")
    assert read(save(CLEAN.replace("b,0", "B,0")), spellings="keep")["g"] == ["a", "a", "b", "B"]


@pytest.mark.parametrize("labels", [[10, 10, -1, None], [True, False, True, None], ["NA", "01", "1", None]])
def test_typed_formats_keep_their_types(save, labels):
    table = TABLE.set_column(0, "g", [labels])
    lines = "\n".join(json.dumps(row) for row in table.to_pylist())
    for path in save(table, "rows.parquet"), save(lines, "rows.jsonl"):
        assert repr(read(path)["g"]) == repr(labels)


def test_other_parquet_types(save):
    unused_level = pa.DictionaryArray.from_arrays([0, 0, 2, 2], ["a", "A", " b"])
    decimals = [decimal.Decimal(str(p)) for p in EXPECTED["generic"]]
    half = np.array(EXPECTED["personalized"], np.float16)
    table = pa.table({"g": unused_level, "y": [True, False] * 2, "p0": decimals, "p1": half})
    assert read(save(table)) == EXPECTED
    assert read(save(TABLE.set_column(0, "g", [[datetime.date(2024, 1, 2)] * 4])))["g"] == ["2024-01-02"] * 4
    assert read(save(TABLE.set_column(0, "g", [[1.0, np.nan, None, 2.0]])))["g"] == [1, None, None, 2]


def test_missing_cells_are_passed_on_to_be_counted(save):
    path = save("id,g,y,p0,p1\n1,NA,1,#DIV/0!,-99\n2,,n/a, ,NaN\n3,,,,\n")
    found = read(path)
    assert found == {
        "g": [None] * 3,
        "y": [1, None, None],
        "generic": [None] * 3,
        "personalized": [-99, None, None],
    }
    found = read(save("g,y,p0,p1\nNA,1,-99.0,\n-99,1,0.5,0\n"), na=["-99"])
    assert (found["g"], found["generic"], found["personalized"]) == (["NA", None], [None, 0.5], [None, 0])


def test_named_classes_and_probabilities(save):
    found = read(save("g,y,p0,p1\na,yes,no,0.5\na,no, no,0.25\n"))
    assert (found["y"], found["generic"], found["personalized"]) == (["yes", "no"], ["no"] * 2, [0.5, 0.25])
    with pytest.raises(InputError, match="column 'p0': 'Yes' and 'yes'"):
        read(save("g,y,p0,p1\na,yes,Yes,no\n"))
    found = read(save("g,y,p0,p1\na,1,1,2\na,2,2,2\na,other,other,1\n"), text_classes=True)
    assert found["personalized"] == ["2", "2", "1"]


def test_numbers_to_bin_weights_and_clusters(save):
    roles = replace(CLUSTERED, groups={"age": (30,)}, weights="w")
    found = read(
        save("age,w,id,y,p0,p1\n29.9,1,01,1,1,1\n30,2, 1,1,1,1\n50.5,3,,1,1,1\nNA,4,x,1,1,1\n"), roles
    )
    assert found["age"] == [29.9, 30, 50.5, None]
    assert (found["weights"], found["clusters"]) == ([1, 2, 3, 4], ["01", "1", None, "x"])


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


def test_folders_globs_and_partitions(save, tmp_path):
    paths = [save(TABLE[2 * i : 2 * i + 2].drop(["g"]), f"t/g={g}/0.parquet") for i, g in enumerate("ab")]
    save("", "t/_SUCCESS"), save("x", "t/g=a/.0.parquet.crc"), save(TABLE, "t/_temporary/0.parquet")
    for source in "t", "t/*", "t/**/*.parquet":
        assert read(tmp_path / source) == EXPECTED
    whole = hashlib.sha256(b"".join(path.read_bytes() for path in paths)).hexdigest()
    assert sha256(find_parts([str(tmp_path / "t"), str(paths[0])])) == whole

    save(CLEAN[: CLEAN.index("b")], "c/1.csv"), save("p1;p0;y;g\n0.5;0.125;1;b\n0.875;0.25;0;b\n", "c/2.csv")
    assert read(tmp_path / "c") == EXPECTED
    save(TABLE, "c/3.parquet")
    with pytest.raises(InputError, match="different kinds of file"):
        read(tmp_path / "c")
    with pytest.raises(InputError, match="there is no file"):
        read(tmp_path / "*.tsv")


@pytest.mark.parametrize("seed", range(3))
def test_cutting_into_pieces_loses_nothing_and_keeps_line_numbers(save, monkeypatch, seed):
    monkeypatch.setattr(_reader, "BLOCK_LENGTH", 150)
    monkeypatch.setattr(_batches, "BATCH_CELLS", 64)
    rng = random.Random(seed)
    notes = ["".join(rng.choices('x,"\n ', k=rng.randrange(12))) for _ in range(60)]
    text = io.StringIO()
    rows = [[note, "a", 1, i / 100, 0] for i, note in enumerate(notes)]
    csv.writer(text, lineterminator="\n").writerows([["note", "g", "y", "p0", "p1"], *rows])
    assert read(save(text.getvalue()))["generic"] == [row[3] for row in rows]
    line = 2 + 55 + "".join(notes[:55]).count("\n")
    with pytest.raises(InputError, match=rf"line {line} \(row 56 "):
        read(save(text.getvalue().replace(",0.55,", ",x,")))


def test_spellings_and_rows_are_tracked_across_batches(save, monkeypatch):
    monkeypatch.setattr(_batches, "BATCH_CELLS", 16)
    path = save("", "rows.parquet")
    pq.write_table(TABLE.set_column(0, "g", [["a", "a", "b", "A"]]), path, row_group_size=2)
    with pytest.raises(InputError, match="row 4, column 'g': 'A' and 'a'"):
        read(path)
    pq.write_table(TABLE, path, row_group_size=2)
    rows = FileChunks(find_parts([str(path)]), ROLES, ReadOptions())
    assert len(list(rows)) == 2
    assert str(rows.locate(InputError("bad", "personalized", 2))).endswith("row 3, column 'p1': bad")


def test_a_bare_nan_in_json_lines_is_a_missing_label(save):
    rows = [row | {"g": g} for row, g in zip(TABLE.to_pylist(), [1, 1, float("nan"), 2], strict=True)]
    assert read(save("".join(json.dumps(row) + "\n" for row in rows), "rows.jsonl"))["g"] == [1, 1, None, 2]


@pytest.mark.parametrize("header", ["g,y,p0,p1", "\ufeffg,y,p1,p0"])
def test_a_second_header_is_not_a_row_of_labels(save, header):
    with pytest.raises(InputError, match=r"line 3.*header comes again"):
        read(save(f"g,y,p0,p1\na,yes,no,yes\n{header}\nb,no,no,yes\n"))


def test_points_between_semicolons_could_be_thousands(save):
    path, roles = (
        save("g;l0;l1\na;1.234;12\na;987;1.100\n"),
        ColumnRoles(None, {"generic": ["l0"], "personalized": ["l1"]}, {"g": ()}),
    )
    with pytest.raises(InputError, match="two ways"):
        read(path, roles)
    assert [read(path, roles, decimal=mark)["generic"] for mark in ",."] == [[1234, 987], [1.234, 987]]
    assert read(save("g;l0;l1\na;1.234;0.125\n"), roles)["generic"] == [1.234]


def test_predicted_codes_stay_codes_even_if_mostly_wrong(save):
    assert read(save("g,y,p0,p1\na,01,03,01\na,02,03,02\n"))["generic"] == ["03", "03"]


def test_uuids_in_parquet_are_labels(save):
    ids = [uuid.UUID(int=2**128 - n) for n in (1, 1, 2, 2)]
    path = save(TABLE.append_column("id", pa.array([i.bytes for i in ids], pa.uuid())), "rows.parquet")
    assert read(path, replace(ROLES, clusters="id"))["clusters"] == list(map(str, ids))


def test_a_whole_mark_is_missing_among_float_labels(save):
    path = save(TABLE.set_column(0, "g", pa.array([1.0, -99.0, 2.0, 2.0])), "rows.parquet")
    assert read(path, na=["-99"])["g"] == [1, None, 2, 2]


def test_any_number_of_models(save):
    roles = replace(ROLES, models={"generic": ["p0"], "a": ["p1"], "b": ["p2", "p3"]})
    found = read(save("g,y,p0,p1,p2,p3\na,1,0.5,0.25,0.125,0.875\n"), roles)
    assert (found["a"], found["b"]) == ([0.25], [[0.125, 0.875]])


def test_an_id_is_one_however_it_is_written(save):
    ids = ["7", "7.0", "7,0", "100000", "1e+05", "1.0E5", "1e5", "007", "1.10", "1.1", ".", "None"]
    path = save("id;g;y;p0;p1\n" + "".join(f"{i};a;1;1;1\n" for i in ids))
    assert read(path, CLUSTERED)["clusters"] == ["7"] * 3 + ["100000"] * 3 + ids[6:10] + [None] * 2
    typed = [
        save(TABLE.append_column("id", [[i] * 4]), f"{n}.parquet")
        for n, i in enumerate([10**14, 1e14, "07", 1e17])
    ]
    assert set(read(typed[:2], CLUSTERED)["clusters"]) == {str(10**14)}
    with pytest.raises(InputError, match="leading zeros"):
        read(typed[1:3], CLUSTERED)
    with pytest.raises(InputError, match="lost digits"):
        read(typed[3], CLUSTERED)


def test_a_code_among_later_classes_stops_the_reading(save):
    parts = [save(f"g,y,p0,p1\na,{y},231,{y}\n", f"{n}.csv") for n, y in enumerate(["231", "0231"])]
    with pytest.raises(InputError, match=r"1.csv, line 2 .*'0231'.*--text-classes"):
        read(parts)
    found = read(parts, text_classes=True)
    assert (found["y"], found["generic"]) == (["231", "0231"], ["231", "231"])
    assert read(save(f"g,y,p0,p1\na,{10**17},{10**17 + 1},{10**17}\n"))["generic"] == [str(10**17 + 1)]


def test_a_label_is_not_a_number_in_one_part_and_a_code_in_another(save):
    parts = [save(TABLE.set_column(0, "g", [[g] * 4]), f"{n}.parquet") for n, g in enumerate([1, "01"])]
    with pytest.raises(InputError, match="numbers and text with leading zeros"):
        read(parts)


def test_the_decimal_mark_waits_for_a_cell_that_shows_it(save):
    parts = [save(f"g;y;p0;p1\na;{y};2;3\n", f"{n}.csv") for n, y in enumerate(["1", "0,5", "1.234"])]
    assert read(parts[:2], REGRESSION)["y"] == [1, 0.5]
    with pytest.raises(InputError, match="two ways"):
        read(parts[::2], REGRESSION)


def test_durations_are_seconds_whatever_their_unit(save):
    def waits(*kinds):
        columns = (pa.array([datetime.timedelta(seconds=4)], pa.duration(k)) if k else [4] for k in kinds)
        return save(pa.table([["a"], *columns], ["g", "y", "p0", "p1"]), "rows.parquet")

    assert read(waits("ms", "ns", "us"), REGRESSION) == {
        "g": ["a"],
        "y": [4],
        "generic": [4],
        "personalized": [4],
    }
    with pytest.raises(InputError, match="column 'p1': durations and numbers cannot be compared"):
        read(waits("ms", "ms", None), REGRESSION)


@pytest.mark.parametrize(
    ("mark", "cell"), [("1e9", "1e9"), ("1e9", "1000000000"), ("-99", "-99.0"), ("-9.9", "-9.90")]
)
def test_a_numeric_mark_is_missing_in_every_column_and_spelling(save, mark, cell):
    text = save(f"id,g,y,p0,p1\n{cell},{cell},{cell},{cell},{cell}\n")
    typed = save(pa.table(dict.fromkeys(["id", "g", "y", "p0", "p1"], np.float32([cell]))), "rows.parquet")
    for path in text, typed:
        assert list(read(path, CLUSTERED, na=[mark]).values()) == [[None]] * 5


def test_a_dot_is_missing_among_numeric_codes_only(save):
    codes, words = (save(f"g,y,p0,p1\n.,1,1,1\n{g},1,1,1\n", f"{g}.csv") for g in ("1", "a"))
    assert (read(codes)["g"], read(codes, na=[""])["g"], read(words)["g"]) == (
        [None, "1"],
        [".", "1"],
        [".", "a"],
    )
    with pytest.raises(InputError, match="--na"):
        read([codes, words])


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


@pytest.mark.parametrize(
    "log", ["_delta_log/0.json", ".hoodie/x", "_spark_metadata/0", "metadata/v1.metadata.json"]
)
def test_a_folder_with_dead_files_is_refused_however_it_is_named(save, tmp_path, monkeypatch, log):
    save("", f"t/{log}")
    part = save(TABLE, "t/a/0.parquet")
    (tmp_path / "link").symlink_to(part.parent)
    monkeypatch.chdir(part.parent)
    for source in tmp_path / "t", tmp_path / "t/*/*.parquet", tmp_path, tmp_path / "link", "0.parquet", ".":
        with pytest.raises(InputError, match="not every file is live"):
            read(source)


def test_no_part_is_read_twice_or_lost(save, tmp_path):
    save(CLEAN, "t/a.csv"), save(gzip.compress(CLEAN.encode()), "t/a.csv.gz")
    with pytest.raises(InputError, match="one file twice"):
        read(tmp_path / "t")
    (tmp_path / "t/a.csv").unlink()
    (tmp_path / "t/b.csv").symlink_to("gone.csv")
    with pytest.raises(InputError, match="broken link"):
        read(tmp_path / "t")
    save(TABLE, "p/0.parquet"), save("", "p/1.parquet")
    with pytest.raises(InputError, match=r"1\.parquet cannot be read"):
        read(tmp_path / "p")


def test_what_spark_writes(save, tmp_path):
    for i, g in enumerate(["a", "NULL", "__HIVE_DEFAULT_PARTITION__", "NA"]):
        save(TABLE[:1].drop(["g"]), f"out/g={g}/{i}.parquet")
    save("", "out/_SUCCESS"), save("<html>", "out/report.html")
    for pattern in "*", "*/*.parquet":
        assert read(list((tmp_path / "out").glob(pattern)))["g"] == ["NA", None, None, "a"]
    assert read(save(TABLE, "y=2024/rows.parquet")) == EXPECTED

    save("", "csv/0.csv"), save(gzip.compress(b""), "csv/1.csv.gz"), save("g,y,p0,p1\n", "csv/2.csv")
    save(CLEAN, "csv/3.csv")
    assert read(tmp_path / "csv") == EXPECTED
    (
        save("", "json/0.json"),
        save('{"y": 1, "p0": 1, "p1": 1}', "json/1.json"),
        save(JSON_LINES, "json/2.json"),
    )
    assert read(tmp_path / "json")["g"] == [None, *EXPECTED["g"]]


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


def test_standard_input(monkeypatch):
    for content in CLEAN.encode(), gzip.compress(JSON_LINES.encode()):
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(content)))
        assert read("-") == EXPECTED


def test_inch_marks_in_many_blocks(save, monkeypatch):
    monkeypatch.setattr(_reader, "BLOCK_LENGTH", 10)
    assert read(save(each_line(lambda line: line + ',5" tall'))) == EXPECTED
