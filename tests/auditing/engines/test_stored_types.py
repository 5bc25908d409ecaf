"""A table gives the audit in memory however it stores and compares its values."""

import decimal
import sqlite3
from contextlib import closing

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import jbop
from tests.auditing.engines.cases import (
    BASIC,
    COLUMNS,
    ROWS,
    assert_agree,
    check_same,
    in_memory,
    spoiled,
    table,
)

CENTS = [decimal.Decimal(f"{p:.2f}") for p in COLUMNS["p0"]]
BLANK = np.arange(ROWS) == 5
MISSPELLED = table(
    sex=spoiled("sex", at0="f", at1="m"),
    ward=spoiled("ward", at0="a", at1="A"),
    answer=spoiled("answer", at3="YES"),
    said=spoiled("answer", at3="YES", at4="YES", at5="no", at6="yes"),
)
COLLATED = [
    {"loss": "brier", "clusters": "ward", "depth": 1},
    {"loss": "zero_one", "label": "answer", "generic": "answer", "personalized": "said"},
]


@pytest.mark.parametrize(
    "changes",
    [
        {"y": np.where(BLANK, None, COLUMNS["flag"])},
        {"y": pd.array(np.where(BLANK, None, COLUMNS["flag"]), "boolean")},
        {"y": pd.Categorical(COLUMNS["flag"]), "band": pd.Categorical(COLUMNS["old"])},
        {"p0": CENTS, "band": [decimal.Decimal(int(x)) / 2 for x in COLUMNS["band"]]},
        {"p0": pd.Categorical(COLUMNS["p0"]), "sex": np.where(BLANK, 7, COLUMNS["sex"].astype(object))},
        {"band": pd.array(np.where(BLANK, None, COLUMNS["band"]), "Int64")},
        {"band": pd.to_datetime(COLUMNS["band"], unit="D"), "p1": pd.array(COLUMNS["p1"], "Float32")},
    ],
    ids=range(7),
)
def test_pandas_columns_that_audit_takes(changes):
    frame = table().to_pandas().assign(**changes).set_axis(np.arange(ROWS)[::-1] // 2)
    for options in {"loss": "brier"}, {"metric": "recall", "depth": 1}:
        options |= {"missing": "drop"}
        expected = jbop.audit(frame.y, frame.p0, frame.p1, frame[["sex", "band"]], **options)
        assert_agree(jbop.audit_table(frame, **BASIC, **options), expected)


def test_decimals_in_memory_can_be_binned():
    check_same(pa.Table.to_pandas, table(band=CENTS), loss="brier", bins={"band": [0.25]})


@pytest.mark.parametrize(
    "stored",
    [
        lambda values: pa.array(values.tolist(), pa.string_view()),
        lambda values: pa.chunked_array(pa.array(x).dictionary_encode() for x in np.split(values, [1, 400])),
    ],
    ids=["views", "dictionaries"],
)
def test_arrow_text(stored):
    rows = table(**{name: stored(COLUMNS[name]) for name in ("sex", "answer", "ward")})
    options = BASIC | {"loss": "brier", "label": "answer", "positive": "yes", "clusters": "ward"}
    assert_agree(jbop.audit_table(rows, **options), in_memory(table(), **options))


@pytest.mark.parametrize("options", [{"loss": "brier"}, {"loss": "squared", "weights": "light"}], ids=str)
def test_products_may_underflow(engine, options):
    tiny = {"at1": 1e-60, "at2": 1e-200, "at3": 5e-324, "at4": 1e-40}
    rows = table(
        y=spoiled("y", **dict.fromkeys(tiny, 0)),
        p0=spoiled("p0", **tiny),
        p1=spoiled("p1", **dict.fromkeys(tiny, 0.0)),
        light=spoiled("weight", **dict.fromkeys(tiny, 1e-50), at5=0.0),
    )
    check_same(engine, rows, **options)


def collated_duckdb(rows, is_default=False):
    connection = duckdb.connect()
    connection.register("given", rows)
    if is_default:
        connection.execute("SET default_collation = 'nocase'")
    columns = ", ".join(f"{name} COLLATE NOCASE AS {name}" for name in ("sex", "ward", "answer"))
    connection.execute(
        f"CREATE TABLE t AS SELECT * {'' if is_default else f'REPLACE ({columns})'} FROM given"
    )
    assert len(connection.sql("SELECT DISTINCT sex FROM t").fetchall()) == 2
    return connection


@pytest.mark.parametrize("options", COLLATED, ids=range(2))
@pytest.mark.parametrize("is_default", [False, True])
def test_duckdb_collations(options, is_default):
    connection = collated_duckdb(MISSPELLED, is_default)
    check_same(lambda _: connection.table("t"), MISSPELLED, **options)


@pytest.mark.engines
def test_duckdb_collations_through_ibis():
    import ibis

    def through_ibis(rows, is_default=False):
        return ibis.duckdb.from_connection(collated_duckdb(rows, is_default)).table("t")

    check_same(through_ibis, MISSPELLED, **COLLATED[0])
    with pytest.raises(jbop.InputError, match="the column 'sex' has a collation"):
        jbop.audit_table(through_ibis(MISSPELLED, is_default=True), **BASIC, loss="brier")


@pytest.mark.engines
@pytest.mark.parametrize("options", COLLATED, ids=range(2))
def test_postgres_collations(postgres, on_engine, options):
    rows = on_engine("postgres")(MISSPELLED)
    with postgres.con.cursor() as cursor:
        cursor.execute(
            "CREATE COLLATION IF NOT EXISTS nocase (provider=icu, locale='und-u-ks-level2', deterministic=false)"
        )
        for name in "sex", "ward", "answer":
            cursor.execute(f"ALTER TABLE {rows.get_name()} ALTER {name} TYPE text COLLATE nocase")
    assert rows.sex.nunique().to_pyarrow().as_py() == 2
    check_same(lambda _: rows, MISSPELLED, **options)


@pytest.mark.engines
@pytest.mark.parametrize("options", COLLATED, ids=range(2))
def test_spark_collations(on_engine, options):
    from pyspark.sql.functions import collate

    rows = on_engine("spark")(MISSPELLED)
    rows = rows.withColumns({name: collate(name, "UTF8_LCASE") for name in ("sex", "ward", "answer")})
    assert rows.select("sex").distinct().count() == 2
    check_same(lambda _: rows, MISSPELLED, **options)


@pytest.mark.engines
@pytest.mark.parametrize("options", [{"loss": "log"}, {"metric": "recall", "depth": 1}], ids=range(2))
def test_sqlite_has_no_nan(options, tmp_path):
    import ibis

    rows = table(p0=spoiled("p0", at1=None))
    with closing(sqlite3.connect(tmp_path / "rows.db")) as connection:
        rows.to_pandas().to_sql("t", connection)
    stored = ibis.sqlite.connect(tmp_path / "rows.db").table("t")
    check_same(lambda _: stored, rows, missing="drop", **options)
