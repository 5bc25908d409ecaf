"""Each engine, as a function from an Arrow table to its own kind of table, in several partitions."""

import os
import uuid

import duckdb
import narwhals.stable.v2 as nw
import polars as pl
import pyarrow.parquet as pq
import pytest

from tests.auditing.engines.cases import HEAVY


@pytest.fixture(scope="session")
def spark():
    from bench.local_spark import local_spark

    with local_spark() as session:
        yield session


@pytest.fixture(scope="session")
def postgres():
    import ibis

    from bench.local_postgres import local_postgres

    with local_postgres() as login:
        connection = ibis.postgres.connect(**login)
        yield connection
        connection.disconnect()


@pytest.fixture
def on_engine(request, tmp_path):
    def files(table):
        folder, step = tmp_path / uuid.uuid4().hex, len(table) // 3 + 1
        folder.mkdir()
        for part in range(3):
            pq.write_table(table.slice(part * step, step), folder / f"{part}.parquet")
        return os.fspath(folder / "*.parquet")

    def ibis(table):
        import ibis

        return ibis.duckdb.connect().read_parquet(files(table))

    def postgres(table):
        """Copied in, since Ibis would turn NaN into null."""
        import ibis

        server, name = request.getfixturevalue("postgres"), f"t{uuid.uuid4().hex}"
        created = server.create_table(name, schema=ibis.Schema.from_pyarrow(table.schema))
        with server.con.cursor() as cursor, cursor.copy(f"COPY {name} FROM STDIN") as copy:
            for row in zip(*table.to_pydict().values(), strict=True):
                copy.write_row(row)
        return created

    connection = duckdb.connect()
    engines = {
        "duckdb": lambda table: connection.read_parquet(files(table)),
        "polars": lambda table: pl.scan_parquet(files(table)),
        "pandas": lambda table: table.to_pandas(),
        "arrow": lambda table: pq.read_table(os.path.dirname(files(table))),  # noqa: PTH120
        "ibis": ibis,
        "postgres": postgres,
        "spark": lambda table: request.getfixturevalue("spark").read.parquet(files(table)),
    }
    return engines.__getitem__


@pytest.fixture(params=["duckdb", "polars", "pandas", "arrow", *HEAVY])
def engine(request, on_engine):
    return on_engine(request.param)


@pytest.fixture
def duck(on_engine):
    """For what the host decides, whatever the engine."""
    return on_engine("duckdb")


@pytest.fixture
def fetched(monkeypatch):
    """The number of rows that each query brings back."""
    sizes, collect = [], nw.LazyFrame.collect

    def counting(frame):
        sizes.append(len(result := collect(frame)))
        return result

    monkeypatch.setattr(nw.LazyFrame, "collect", counting)
    return sizes
