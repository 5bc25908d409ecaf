"""The audits that ask many questions at once: a gate, a search over pairs of attributes, and many groups."""

import itertools
from functools import partial

import numpy as np
import pandas as pd

import jbop
from bench.speed.audit import GROUPS, table
from bench.timing import compare, measure, slowdown

ROWS = 10**6


def time_gate() -> None:
    frame, rng = table(ROWS), np.random.default_rng(1)
    candidates = {name: (frame.personalized + rng.normal(0, 0.05, ROWS)).clip(0.01, 0.99) for name in "abc"}
    rows = frame.y, frame.generic
    gate = partial(jbop.gate, *rows, candidates, frame[GROUPS], metrics=["brier", "recall", "precision"])
    one = partial(jbop.audit, *rows, candidates["a"], frame[GROUPS], loss="brier")
    slowdown(
        "gate of 3 candidates and 3 metrics, against one audit",
        measure(partial(gate, depth=2)),
        measure(partial(one, depth=2)),
        target=4,
    )


def time_search() -> None:
    rng = np.random.default_rng(0)
    labels = np.array(["north", "east", "south", "west"])
    attributes = pd.DataFrame({f"a{i}": labels[rng.integers(4, size=ROWS)] for i in range(10)})
    generic, personalized = rng.random((2, ROWS))
    subsets = [[*names] for depth in (1, 2) for names in itertools.combinations(attributes, depth)]

    def by_pandas() -> list:
        """Encoding the text once, rather than in each groupby, is its best setting."""
        frame = attributes.astype("category").assign(benefit=generic - personalized)
        return [frame.groupby(names, sort=False).benefit.agg(["mean", "var"]) for names in subsets]

    ours = measure(partial(jbop.audit_losses, generic, personalized, attributes, depth=2), 3)
    compare("depth=2 over 10 attributes, 760 groups", ours, {"pandas": measure(by_pandas, 3)}, target=2)


def time_many_groups() -> None:
    rng = np.random.default_rng(0)
    costs, ids = rng.random((2, ROWS)), rng.integers(10_000, size=ROWS)
    timing = measure(partial(jbop.audit_losses, *costs, ids), 3)
    print(f"whole audit of 10,000 groups: {timing.warm:.2f} s (target 2 s), compile {timing.compile:.2f} s")


if __name__ == "__main__":
    time_gate()
    time_search()
    time_many_groups()
