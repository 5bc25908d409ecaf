"""`group_moments` beside NumPy, Polars and DuckDB, each computing count, mean and variance of data it holds."""

import duckdb
import jax
import numpy as np
import polars as pl

from bench.timing import compare, measure, slowdown
from jbop.stats import group_moments

ROWS = 1 << 24


def by_numpy(values: np.ndarray, ids: np.ndarray) -> tuple:
    """One-pass sums in cache-sized blocks: NumPy's fastest way, though the least accurate."""
    groups, sums = ids[: 1 << 16].max() + 1, 0
    for x, g in zip(values.reshape(-1, 1 << 16), ids.reshape(-1, 1 << 16), strict=True):
        sums += np.array([np.bincount(g, column, groups) for column in (None, x, x * x)])
    count, total, squares = sums
    return count, total / count, (squares - total**2 / count) / (count - 1)


def run(groups: int) -> None:
    rng = np.random.default_rng(0)
    values, ids = rng.standard_normal(ROWS, np.float32), rng.integers(groups, size=ROWS, dtype=np.int32)
    on_device = jax.device_put((values, ids))
    wide = values.astype(float), ids.astype(np.intp)
    frame = pl.DataFrame({"x": values, "g": ids})
    query = frame.lazy().group_by("g").agg(pl.len(), mean=pl.col("x").mean(), variance=pl.col("x").var())
    database = duckdb.connect()
    database.execute("CREATE TABLE t AS SELECT * FROM frame")

    ours = measure(lambda: group_moments(*on_device, groups), repeats=15)
    np.testing.assert_allclose(group_moments(*on_device, groups).variance, by_numpy(*wide)[2], rtol=1e-5)
    peers = {
        "NumPy": measure(lambda: by_numpy(*wide)),
        "Polars": measure(lambda: query.collect(engine="streaming")),
        "DuckDB": measure(
            lambda: database.sql("SELECT g, count(*), avg(x), var_samp(x) FROM t GROUP BY g").fetchall()
        ),
    }
    compare(f"2^24 rows, {groups:,} groups", ours, peers, target=3)
    read = measure(lambda: (values.max(), ids.max()))
    print(
        f"  {ours.warm / read.warm:.1f}× the {1e3 * read.warm:.1f} ms that NumPy takes to read the same bytes"
    )
    weights = jax.device_put(rng.lognormal(size=ROWS).astype(np.float32))
    weighted = measure(lambda: group_moments(*on_device, groups, weights=weights))
    slowdown("  with weights", weighted, ours, target=3)


if __name__ == "__main__":
    for groups in (4, 64, 1024):
        run(groups)
