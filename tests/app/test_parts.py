"""Folders, patterns and lists of parts give each live row once."""

import gzip
import hashlib
import io

import pytest

from jbop import InputError
from jbop.app._file_input import sha256
from jbop.app.files import find_parts
from tests.app.samples import CLEAN, EXPECTED, JSON_LINES, TABLE, read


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
    save(TABLE, "out/_temporary/0.parquet")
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


def test_standard_input(monkeypatch):
    for content in CLEAN.encode(), gzip.compress(JSON_LINES.encode()):
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(content)))
        assert read("-") == EXPECTED
