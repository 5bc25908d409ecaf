"""A table with a column of every kind, and its audit in memory."""

import numpy as np
import pyarrow as pa
import pytest

import jbop

HEAVY = [pytest.param(name, marks=pytest.mark.engines) for name in ("ibis", "postgres", "spark")]
ROWS = 900
BASIC = {"label": "y", "generic": "p0", "personalized": "p1", "groups": ["sex", "band"]}
PETS = ["dog", "cat", "o'wl"]


def _columns():
    rng = np.random.default_rng(0)
    p0, p1, p2, p3, p4 = rng.uniform(size=(5, ROWS)).round(2)  # so that some are 0, 1 or a threshold
    y, pet = (rng.uniform(size=ROWS) < p1).astype(int), rng.integers(3, size=ROWS)
    y[np.argmin(p0)] = 1  # a probability that log loss clips
    by_class = rng.dirichlet([1, 1, 1], (2, ROWS)).round(2)
    by_class[0, :20] = [0.4, 0.4, 0.2]
    return {
        **{"y": y, "p0": p0, "p1": p1, "p2": p2, "p3": p3, "p4": p4},
        **{"q0": 0.99 - 0.99 * p0, "q1": 1 - p1, "signed": 2 * y - 1, "flag": y == 1, "y_float": y * 1.0},
        **{"answer": np.array(["no", "yes"])[y], "pet": np.array(PETS)[pet], "pet_number": pet},
        **{f"{model}{k}": by_class[at, :, k] for at, model in enumerate("ab") for k in range(3)},
        **{"guess0": np.array(PETS)[by_class[0].argmax(1)], "guess1": np.array(PETS)[by_class[1].argmax(1)]},
        **{"number0": by_class[0].argmax(1), "number1": by_class[1].argmax(1) * 1.0},
        **{
            "hard0": p0 > 0.3,
            "hard1": (p1 > 0.5) * 1.0,
            "score0": (850 * p0).astype(int),
            "score1": 9 * p1 - 4,
        },
        **{"single0": p0.astype(np.float32), "single1": p1.astype(np.float32)},
        **{"price": rng.normal(size=ROWS), "far": 1e9 * (1 + pet) + rng.exponential(size=ROWS)},
        **{"sex": rng.choice(["F", "M"], ROWS), "band": rng.integers(3, size=ROWS), "old": p2 > 0.5},
        "weight": rng.exponential(size=ROWS) * (rng.uniform(size=ROWS) > 0.05),
        "patient": rng.integers(150, size=ROWS),
        "ward": rng.choice([f"{n}{end}" for n in range(40) for end in ("", ".0", " ")], ROWS),
    }


COLUMNS = _columns()


def table(**changes):
    return pa.table(COLUMNS | changes)


def spoiled(name, **values):
    """The column with other values in some rows: `spoiled("p0", at7=None)`."""
    column = COLUMNS[name].tolist()
    for row, value in values.items():
        column[int(row.removeprefix("at"))] = value
    return pa.array(column)


def picked(rows, names):
    if isinstance(names, list):
        return np.column_stack([rows[name].to_numpy() for name in names])
    return None if names is None else rows[names]


def in_memory(rows, *, label=None, generic, personalized, groups, weights=None, clusters=None, **options):
    return jbop.audit(
        *(picked(rows, names) for names in (label, generic, personalized)),
        rows.select(groups),
        weights=picked(rows, weights),
        clusters=picked(rows, clusters),
        **options,
    )


def assert_agree(actual, expected, path="audit"):
    """To 1e-9, and with labels of the same type."""
    if isinstance(expected, jbop.Audit):
        assert_agree(actual.to_dict(), expected.to_dict())
    elif isinstance(expected, dict):
        assert actual.keys() == expected.keys(), path
        for name, value in expected.items():
            assert_agree(actual[name], value, f"{path}.{name}")
    elif isinstance(expected, list):
        assert len(actual) == len(expected), path
        for at, pair in enumerate(zip(actual, expected, strict=True)):
            assert_agree(*pair, f"{path}[{at}]")
    else:
        assert type(actual) is type(expected), path
        close = pytest.approx(expected, rel=1e-9, abs=1e-13) if isinstance(expected, float) else expected
        assert actual == close, path


def check_same(engine, rows, **options):
    audit = jbop.audit_table(engine(rows), **BASIC | options)
    assert_agree(audit, in_memory(rows, **BASIC | options))
    return audit
