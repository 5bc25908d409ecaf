"""What a column means is decided once for the whole table."""

import csv
import datetime
import io
import json
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from jbop import InputError
from jbop.app._chunks import ColumnRoles, FileChunks
from jbop.app.files import ReadOptions, _reader, find_parts
from tests.app.samples import (
    CLEAN,
    CLUSTERED,
    REGRESSION,
    ROLES,
    TABLE,
    read,
)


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


def test_spellings_and_rows_are_tracked_across_batches(save, monkeypatch):
    monkeypatch.setattr(_reader, "BATCH_CELLS", 16)
    path = save("", "rows.parquet")
    pq.write_table(TABLE.set_column(0, "g", [["a", "a", "b", "A"]]), path, row_group_size=2)
    with pytest.raises(InputError, match="row 4, column 'g': 'A' and 'a'"):
        read(path)
    pq.write_table(TABLE, path, row_group_size=2)
    rows = FileChunks(find_parts([str(path)]), ROLES, ReadOptions())
    assert len(list(rows)) == 2
    assert str(rows.locate(InputError("bad", "personalized", 2))).endswith("row 3, column 'p1': bad")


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
