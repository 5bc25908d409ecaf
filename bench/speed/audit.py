"""A whole `jbop.audit` with two text columns, beside a pandas groupby."""

from functools import partial

import numpy as np
import pandas as pd
import polars as pl

import jbop
from bench.timing import compare, measure

SEXES = ["Female", "Male"]
RACES = ["Amer-Indian-Eskimo", "Asian-Pac-Islander", "Black", "Other", "White"]
GROUPS = ["sex", "race"]


def table(rows: int) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    generic, personalized = rng.uniform(0.01, 0.99, (2, rows))
    y = (rng.uniform(size=rows) < personalized).astype(int)
    labels = {"sex": rng.choice(SEXES, rows), "race": rng.choice(RACES, rows)}
    return pd.DataFrame({"y": y, "generic": generic, "personalized": personalized} | labels)


def audit(frame: pd.DataFrame, groups: object, loss: str) -> jbop.Audit:
    return jbop.audit(frame.y, frame.generic, frame.personalized, groups, loss=loss)


def with_benefits(frame: pd.DataFrame, loss: str) -> pd.DataFrame:
    generic, personalized = (
        getattr(jbop.losses, loss)(frame.y.values, frame[m].values) for m in ("generic", "personalized")
    )
    return frame.assign(benefit=generic - personalized)


def by_pandas(frame: pd.DataFrame) -> tuple:
    """It starts from benefits that are already computed, and checks nothing."""
    grouped = frame.groupby(GROUPS, sort=False).benefit
    return grouped.mean(), grouped.var()


if __name__ == "__main__":
    large = table(10**6)
    for loss in ("zero_one", "log", "squared"):
        frame = with_benefits(large, loss)
        ours, peer = (
            measure(partial(audit, frame, frame[GROUPS], loss), 15),
            measure(partial(by_pandas, frame), 15),
        )
        compare(f"10^6 rows, {loss}", ours, {"pandas": peer}, target=2)
    objects = with_benefits(large, "zero_one").astype(dict.fromkeys(GROUPS, object))
    ours = measure(partial(audit, objects, objects[GROUPS], "zero_one"))
    compare(
        "10^6 rows, zero_one, object columns",
        ours,
        {"pandas": measure(partial(by_pandas, objects))},
        target=2,
    )
    for name, groups in {
        "pandas categories": large[GROUPS].astype("category"),
        "Polars text": pl.from_pandas(large[GROUPS]),
        "NumPy text": {column: large[column].to_numpy(str) for column in GROUPS},
        "lists": {column: large[column].tolist() for column in GROUPS},
    }.items():
        print(f"  groups as {name}: {1e3 * measure(partial(audit, large, groups, 'zero_one')).warm:.1f} ms")
