"""`jbop.audit_table` on a local Spark, against Spark's own groupBy of the benefit's mean and variance.

`python -m bench.speed.spark ROWS` changes the size of the table, which both sides read from Parquet.
"""

import sys
import tempfile

import duckdb
import numpy as np
from pyspark.sql import Column, DataFrame, functions

import jbop
from bench.local_spark import local_spark
from bench.speed.files import GENERATE
from bench.timing import measure, slowdown

COLUMNS = {"label": "y", "generic": "generic", "personalized": "personalized", "groups": ["sex", "race"]}


def cost(loss: str, model: str) -> Column:
    y, p = functions.col("y"), functions.col(model)
    return (p - y) * (p - y) if loss == "brier" else ((p >= 0.5).cast("int") != y).cast("double")


def against_group_by(table: DataFrame, loss: str, rows: int) -> None:
    benefit, results = cost(loss, "generic") - cost(loss, "personalized"), {}

    def audit() -> None:
        groups = jbop.audit_table(table, **COLUMNS, loss=loss).groups
        results["jbop"] = [(group.n, group.bop, group.std) for group in groups]

    def group_by() -> None:
        figures = functions.count("*"), functions.mean(benefit), functions.variance(benefit)
        found = sorted(table.groupBy("sex", "race").agg(*figures).collect())
        results["Spark"] = [(n, mean, variance**0.5) for _, _, n, mean, variance in found]

    slowdown(f"{loss}, {rows:,} rows", measure(audit, repeats=3), measure(group_by, repeats=3), target=2.5)
    np.testing.assert_allclose(results["jbop"], results["Spark"], rtol=1e-9, atol=1e-12)


if __name__ == "__main__":
    num_rows = int(float(sys.argv[1])) if sys.argv[1:] else 2 * 10**7
    with tempfile.TemporaryDirectory() as scratch, local_spark() as spark:
        path = f"{scratch}/rows.parquet"
        duckdb.sql(f"SET enable_progress_bar = false; COPY ({GENERATE.format(rows=num_rows)}) TO '{path}'")
        for name in "brier", "zero_one":
            against_group_by(spark.read.parquet(path), name, num_rows)
