"""A label is one label in every container, and from part to part."""

import datetime
import os
import stat
import threading

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import jbop
from jbop.auditing.inputs.bins import binned, quantile_cuts
from jbop.auditing.inputs.identity import identity, recognized
from jbop.auditing.inputs.labels import encode_labels
from jbop.auditing.results.atomic_write import write_whole

ROWS = [1, 0, 1, 0], [1, 1, 0, 0], [1, 0, 1, 1]


def sizes(audit):
    return {group.key["group"]: group.n for group in audit.groups}


@pytest.mark.parametrize("text", ["2024-01-02", "2024-01-02 03:04:00", "2024-01-02 03:04:05.500000"])
def test_a_time_has_one_label_in_every_container(text):
    times = pd.Series(pd.to_datetime([text]))
    arrays = [times.to_numpy().astype(f"datetime64[{unit}]") for unit in ("ms", "us", "ns")]
    for column in times, times.tolist(), pl.Series(times), pa.array(times), *arrays:
        assert encode_labels(column, "groups").levels == [text]


@pytest.mark.parametrize(
    ("known", "arriving"),
    [
        ("2024-01-02 00:00:00", "2024-01-02"),
        ("2024-01-02T00:00:00.000000000", "2024-01-02"),
        ("2024-01-02 01:00:00+01:00", "2024-01-02 00:00:00.000Z"),
        ("1 days 02:00:00", "1 day, 2:00:00"),
        ("01", 1),
        ("0.50", 0.5),
        ("0,5", 0.5),
        (False, "0"),
        ("True", "TRUE"),
        (0.7, float(np.float32(0.7))),
        ("a", " a "),
        ("", None),
        ("é", "e\u0301"),
    ],
)
def test_another_form_of_a_label_is_recognized(known, arriving):
    assert recognized({known}, {arriving}, "groups", "blend") == {arriving: known}
    assert recognized({arriving}, {known}, "groups", "blend") == {known: arriving}


@pytest.mark.parametrize(
    ("known", "arriving"),
    [
        (["01", "1"], 1),
        (["01"], "1"),
        (["250.0", "250"], 250.0),
        (["Male"], "male"),
        (["Male"], 0),
        ([1 / 3], 0.3333333333),
        ([True, False], "t"),
        (["2024-01-02"], 1704153600000),
        (["2024-01-02"], "02/01/2024"),
        (["02/01/2024"], "2024-01-02"),
        (["2024-01-02 00:00:00+01:00"], "2024-01-02"),
        (["NA", "EU"], None),
        ([None, "EU"], "NA"),
        ([2**60, 2**60 + 1], float(2**60)),
    ],
)
def test_a_label_in_doubt_is_refused(known, arriving):
    with pytest.raises(jbop.InputError, match=r"^groups"):
        recognized(set(known), {arriving}, "groups", "blend")


@pytest.mark.parametrize(
    ("known", "arriving"),
    [
        (["a"], ["b", "7", None, "NA"]),
        ([1, 2], [3, "never seen"]),
        (["01"], ["01", "1"]),
        (["2024-01-02"], ["2024-01-03", "unknown"]),
        ([2**60], [2**60 + 1]),
        (["A+"], ["A-"]),
    ],
)
def test_a_new_label_is_new(known, arriving):
    assert recognized(set(known), set(arriving), "groups", "blend") == {}


def test_different_values_have_different_identities():
    labels = [
        1e-12,
        2e-12,
        2**60,
        2**60 + 1,
        "36061000100.01",
        "36061000100.02",
        "1,000",
        1,
        "2024-13",
        "",
        None,
    ]
    labels += ["2024-01-02T00:00:00.000000001", "2024-01-02", "9" * 400 + ".5"]
    assert len(set(map(identity, labels))) == len(labels)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ([1, 2], ["1", "2"]),
        ([True, False], ["True", "False"]),
        ([0.1, 0.7], np.float32([0.1, 0.7])),
        ([datetime.date(2024, 1, 2), datetime.date(2024, 1, 3)], ["2024-01-02 00:00:00", "2024-01-03T00:00"]),
    ],
)
def test_chunks_in_different_types_have_the_same_groups(first, second):
    chunks = [(*ROWS, [labels[0]] * 2 + [labels[1]] * 2) for labels in (first, second)]
    expected = jbop.audit_chunks([chunks[0]] * 2, loss="zero_one")
    assert jbop.audit_chunks(chunks, loss="zero_one") == expected
    saved = [jbop.partial_audit([chunk], loss="zero_one").to_json() for chunk in chunks]
    assert (
        jbop.PartialAudit.from_json(saved[0]).merge(jbop.PartialAudit.from_json(saved[1])).audit() == expected
    )


def test_codes_stay_apart_between_chunks_and_a_number_for_either_is_refused():
    chunks = [(*ROWS, [label] * 4) for label in ("01", "1", 1)]
    assert sizes(jbop.audit_chunks(chunks[:2], loss="zero_one")) == {"01": 4, "1": 4}
    with pytest.raises(jbop.InputError, match="'01' and '1' in one part and 1 in another"):
        jbop.audit_chunks(chunks, loss="zero_one")


def test_one_column_has_one_group_for_a_time_or_a_float():
    times = ["2024-01-02", "2024-01-02 00:00:00"] * 2
    assert sizes(jbop.audit(*ROWS, times, loss="zero_one")) == {"2024-01-02": 4}
    assert sizes(jbop.audit(*ROWS, [0.1, float(np.float32(0.1))] * 2, loss="zero_one")) == {0.1: 4}


def test_a_signed_id_is_the_same_cluster():
    audit = jbop.audit(*ROWS, ["a"] * 4, loss="zero_one", clusters=["+7", "7", "+8.0", "8"])
    assert audit.groups[0].units == 2


def test_a_value_keeps_its_range_in_any_precision():
    cuts = tuple(np.arange(1, 100) / 100)
    single = np.float32(cuts)
    for values in single, single.astype(float), single.astype(float).round(10), np.array(cuts):
        assert binned(values, cuts).codes.tolist() == list(range(1, 100))
    assert binned(np.array([np.nextafter(0.7, 0), 0.5]), (0.5000000001, 0.7)).codes.tolist() == [1, 0]


def test_an_engine_finds_the_same_groups():
    table = pl.DataFrame(dict(zip(("y", "p0", "p1"), ROWS, strict=True)))
    table = table.with_columns(g=np.array([0.7, np.float32(0.7), 0.1, np.float32(0.1)], float))
    for bins in None, {"g": [0.7]}:
        audit = jbop.audit_table(
            table.lazy(), label="y", generic="p0", personalized="p1", groups=["g"], loss="zero_one", bins=bins
        )
        assert [(group.n, group.bop) for group in audit.groups] == [(2, 0), (2, 0.5)]


def test_quantile_ranges_differ_by_at_most_one_row():
    for rows, ranges in (101, 20), (100, 20), (201, 100), (57, 7), (1001, 1000):
        for values in np.arange(rows, dtype=float), np.float32(np.arange(rows) / 10).astype(float):
            counts = np.bincount(binned(values, quantile_cuts(values, ranges)).codes)
            assert (len(counts), np.ptp(counts) <= 1) == (ranges, True)


def test_a_row_of_weight_0_may_have_gaps():
    y, generic, personalized = ([*column, None] for column in ROWS)
    options = {"loss": "zero_one", "clusters": [0, 1, 2, 3, None]}
    groups = ["a", "a", "b", "b", None]
    audit = jbop.audit(y, generic, personalized, groups, weights=[1, 1, 1, 1, 0], **options)
    assert ([group.bop for group in audit.groups], audit.rows["dropped"]) == ([0.5, 0], 1)
    with pytest.raises(jbop.InputError, match="1 missing value"):
        jbop.audit(y, generic, personalized, groups, weights=[0, 1, 1, 1, 1], **options)


def test_a_pipe_is_written_to_and_stays_a_pipe(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    received = []
    reader = threading.Thread(target=lambda: received.append(pipe.read_bytes()), daemon=True)
    reader.start()
    text = jbop.audit(*ROWS, ["a"] * 4, loss="zero_one").to_csv(pipe)
    reader.join(30)
    assert (pipe.is_fifo(), received) == (True, [text.encode()])


def test_a_save_keeps_its_line_ends_and_syncs_the_folder_last(tmp_path, monkeypatch):
    def as_on_windows(path, mode, newline=None, **options):
        return open(path, mode, newline="\r\n" if newline is None else newline, **options)  # noqa: PTH123

    path = tmp_path / "out.csv"
    synced = []
    with monkeypatch.context() as patch:
        patch.setattr(type(path), "open", as_on_windows)
        patch.setattr(
            os, "fsync", lambda fd: synced.append((stat.S_ISDIR(os.fstat(fd).st_mode), path.exists()))
        )
        write_whole(path, "a\r\nb\r\n")
    assert (path.read_bytes(), synced) == (b"a\r\nb\r\n", [(False, False), (True, True)])
