"""Bad rows, and what a table's engine cannot do."""

import re

import duckdb
import narwhals.stable.v2 as nw
import numpy as np
import polars as pl
import pytest

import jbop
from jbop.auditing.inputs.groups import MAX_GROUPS
from tests.auditing.engines.cases import BASIC, COLUMNS, ROWS, spoiled, table

MATRICES = {"generic": ["a0", "a1", "a2"], "personalized": ["b0", "b1", "b2"]}
CATS = int((COLUMNS["pet"] == "cat").sum())

ON_EVERY_ENGINE = [
    (
        {"p1": spoiled("p1", at1=None, at400=np.nan, at800=None)},
        {},
        "personalized: the column 'p1' has 3 rows with a missing value (null or NaN); pass missing=\"drop\"",
    ),
    (
        {"p0": spoiled("p0", at1=1.5, at400=np.inf, at800=2.0)},
        {"loss": "log"},
        "generic: the column 'p0' has 3 rows with a value outside 0 to 1, such as 1.5; divide",
    ),
    (
        {"p0": spoiled("p0", at1=np.inf, at800=-np.inf), "p1": spoiled("p1", at1=np.inf)},
        {"loss": "squared"},
        "generic: the column 'p0' has 2 rows with an impossible loss, such as inf; costs must be finite",
    ),
    (
        {"p0": spoiled("p0", at1=1e200)},
        {"loss": "squared"},
        "generic: the column 'p0' has 1 row with an impossible loss, such as inf",
    ),
    (
        {"weight": spoiled("weight", at1=1e200, at2=1e-200)},
        {"weights": "weight"},
        "weights: the column 'weight' has 2 rows with a weight that is neither 0 nor",
    ),
]
ON_ONE_ENGINE = [
    (
        {"sex": spoiled("sex", at5=None)},
        {"groups": ["y", "flag", "signed", "band", "old", "pet", "sex"], "depth": 1},
        "groups['sex']: the column 'sex' has 1 row with a missing value",
    ),
    ({"sex": spoiled("sex", at5=None)}, {}, "groups['sex']: the column 'sex' has 1 row with a missing value"),
    (
        {"y": spoiled("y", at5=None)},
        {"missing": "group"},
        "label: the column 'y' has 1 row with a missing value",
    ),
    (
        {"ward": spoiled("ward", at5=" ")},
        {"clusters": "ward"},
        "clusters: the column 'ward' has 1 row with a miss",
    ),
    (
        {"weight": spoiled("weight", at5=-2.0, at700=1e60)},
        {"weights": "weight", "missing": "drop"},
        "weights: the column 'weight' has 2 rows with a weight that is neither 0 nor from 1e-50 to 1e+50, such as -2",
    ),
    (
        {"p1": spoiled("p1", at5=-0.25, at700=3.0)},
        {"loss": "zero_one", "depth": 1},
        "personalized: the column 'p1' has 2 rows with a value outside 0 to 1, such as",
    ),
    (
        {"a2": COLUMNS["a2"] * (np.arange(ROWS) > 3)},
        {"label": "pet_number", **MATRICES},
        "generic: the column 'a0' has 4 rows with a sum other than 1 over it and 'a1', 'a2', such as 0.8",
    ),
    (
        {},
        {"label": "pet", "classes": ["dog", "Cat", "o'wl"], "depth": 1, **MATRICES},
        f"label: the column 'pet' has {CATS} rows with a label that has no column of probabilities, such as 'cat'",
    ),
    (
        {},
        {"label": "price"},
        f"label: the column 'price' has {ROWS} rows with a fraction in place of a class",
    ),
    (
        {"p0": spoiled("p0", at5=1.25)},
        {"label": None, "loss": None, "loss_range": (0, 1)},
        "generic: the column 'p0' has 1 row with an impossible loss, such as 1.25; costs must lie in the loss_range",
    ),
    (
        {},
        {"loss": "zero_one", "loss_range": (0, 0.5)},
        "generic: has a cost of 1, but costs must lie in the loss",
    ),
    ({}, {"label": "answer"}, "label: has the labels 'no', 'yes' (in 'answer'); say which one"),
    ({}, {"label": "answer", "positive": 1}, "positive: is 1, but the labels are 'no', 'yes'"),
    ({}, {"positive": "1"}, "positive: is '1', but the labels are 0, 1"),
    ({}, {"generic": "sex"}, "generic: the column 'sex' must hold numbers, but its type is String"),
    ({"p0": [[0.5, 0.5]] * ROWS}, {}, "generic: the column 'p0' holds lists or records"),
    ({}, {"generic": "p00"}, "generic: the table has no column 'p00'; the closest are ['p0']"),
    ({}, {"label": COLUMNS["y"]}, "label: must be a column's name, not a ndarray"),
    ({}, {"groups": []}, "groups: must be a column's name, or a list"),
    ({}, {"groups": ["sex", "sex"]}, "groups: names a column twice"),
    ({}, {"label": None}, "label: must be None exactly when costs are given"),
    ({}, {"generic": ["q0", "p0"]}, "personalized: has 1 column, but generic has 2"),
    ({}, {"loss": "squared", **MATRICES}, "generic: must be one column for 'squared'"),
    ({}, {**MATRICES, "personalized": ["a1", "a0", "a2"]}, "personalized: its columns are read by position"),
    ({}, {"bins": {"age": [3]}}, "bins: names 'age', but the group columns are ['sex', 'band']"),
    ({}, {"bins": {"band": 2}}, "bins: cutting 'band' at its quantiles needs all rows at once"),
    ({}, {"loss": "auc"}, "'auc' needs all rows at once"),
    ({}, {"method": "bootstrap"}, "method: 'bootstrap' needs all rows at once"),
    ({}, {"loss": lambda y, p: y - p}, "loss: '<lambda>' is computed in Python"),
    ({}, {"groups": list(COLUMNS)[:20], "depth": 3}, "in 1,140 ways, and the limit is 500"),
    ({"weight": np.zeros(ROWS)}, {"weights": "weight"}, f"all {ROWS} rows were dropped"),
]


def check_refused(engine, changes, options, message):
    with pytest.raises(jbop.InputError, match=re.escape(message)) as caught:
        jbop.audit_table(engine(table(**changes)), **BASIC | {"loss": "brier"} | options)
    assert caught.value.row is None


@pytest.mark.parametrize("case", ON_EVERY_ENGINE, ids=lambda case: case[2][:60])
def test_each_engine_counts_bad_rows(engine, case):
    check_refused(engine, *case)


@pytest.mark.parametrize("case", ON_ONE_ENGINE, ids=lambda case: case[2][:60])
def test_bad_input_is_named(duck, case):
    check_refused(duck, *case)


def test_an_empty_table(engine):
    with pytest.raises(jbop.InputError, match="there are no rows to audit"):
        jbop.audit_table(engine(table().slice(0, 0)), **BASIC, metric="recall", depth=1)


def test_too_many_groups_are_not_all_fetched(monkeypatch):
    frame = duckdb.connect().sql(f"SELECT range AS id, 1.0 AS a, 0.5 AS b FROM range({5 * MAX_GROUPS})")
    sizes, collect = [], nw.LazyFrame.collect
    monkeypatch.setattr(nw.LazyFrame, "collect", lambda lazy: sizes.append(len(x := collect(lazy))) or x)
    with pytest.raises(jbop.InputError, match="more than the limit of 131,072 groups"):
        jbop.audit_table(frame, generic="a", personalized="b", groups="id")
    assert sizes == [2 * MAX_GROUPS + 1]


def test_too_many_labels_are_refused_rather_than_cut_off():
    frame = pl.LazyFrame({"y": np.arange(5 * MAX_GROUPS)}).with_columns(p=0.5, site=0)
    with pytest.raises(jbop.InputError, match="more than 524,288 combinations"):
        jbop.audit_table(frame, label="y", generic="p", personalized="p", groups="site", loss="brier")


def test_each_kind_of_input_points_to_its_function():
    with pytest.raises(jbop.InputError, match=r"is a lazy frame; give it to jbop\.audit_table"):
        jbop.audit([1], [1], [1], pl.LazyFrame({"sex": ["F"]}), loss="brier")
    with pytest.raises(jbop.InputError, match=r"not a dict; for arrays use jbop\.audit"):
        jbop.audit_table(COLUMNS, **BASIC, loss="brier")
