"""A gate on a table is the gate of its rows in memory."""

import re

import numpy as np
import pytest

import jbop
from tests.auditing.engines.cases import COLUMNS, PETS, ROWS, assert_agree, picked, spoiled, table

MANY = {"p1": "p1", "p2": "p2", "p3": "p3", "p4": "p4", "one less": "q1"}
MATRICES = {"b": ["b0", "b1", "b2"], "reversed": ["c0", "c1", "c2"]}


def check_same_gate(engine, rows, y, generic, candidates, groups, **options):
    gate = jbop.gate(y, generic, candidates, groups, table=engine(rows), **options)
    design = {name: rows[options[name]] for name in ("weights", "clusters") if name in options}
    columns = {name: picked(rows, each) for name, each in candidates.items()}
    expected = jbop.gate(rows[y], picked(rows, generic), columns, rows.select(groups), **options | design)
    assert_agree(gate.to_dict(), expected.to_dict())
    return gate


def test_each_engine_agrees_in_one_query(engine, fetched):
    options = {"metrics": ["brier", "recall", "ppv"], "margin": {"recall": 0.02}, "threshold": 0.3}
    gate = check_same_gate(engine, table(), "y", "p0", {"a": "p1", "b": "p2"}, ["sex"], **options)
    assert len(set(gate.verdicts.values())) == 2
    assert len(fetched) == 1


def test_many_candidates_with_a_design_and_gaps(duck):
    rows, design = (
        table(p4=spoiled("p4", at3=None, at600=np.nan)),
        {"weights": "weight", "clusters": "patient"},
    )
    options = {
        "metrics": ["log", "f1", "zero_one", "calibration"],
        "depth": 1,
        "missing": "drop",
        "method": "t",
    }
    check_same_gate(duck, rows, "y", "p0", MANY, ["sex", "band"], **design, **options)


def test_one_candidates_gaps_do_not_excuse_another(engine):
    y, is_spoiled = COLUMNS["y"], np.arange(ROWS) < 200
    good = 0.4 + 0.2 * y
    rows = table(
        p0=np.full(ROWS, 0.5), p1=np.where(is_spoiled, 1 - y, good), p2=np.where(is_spoiled, np.nan, good)
    )
    candidates = {"gappy": "p2", "bad": "p1"}
    gate = check_same_gate(engine, rows, "y", "p0", candidates, ["sex"], metrics=["brier"], missing="drop")
    assert gate.verdicts == {"gappy": "all_benefit", "bad": "some_harmed"}
    assert [audit.rows["used"] for audit in gate.audits.values()] == [ROWS - 200, ROWS]
    assert "which leaves fewer rows for gappy." in gate.summary
    assert "900 rows given, 700 used" in gate.to_html()


def test_one_metric_at_two_thresholds(duck):
    metrics = [jbop.metrics.Recall(threshold=0.2), jbop.metrics.Recall(threshold=0.7)]
    check_same_gate(duck, table(), "y", "p0", {"a": "p1"}, ["sex"], metrics=metrics)


def test_no_query_grows_with_the_candidates(duck, fetched):
    jbop.gate("y", "p0", dict.fromkeys("abc", "p1"), "sex", table=duck(table()), metrics="recall")
    jbop.gate("y", "p0", dict.fromkeys("abcdefghi", "p1"), "sex", table=duck(table()), metrics="recall")
    assert fetched == fetched[:1] * 4


def test_candidates_with_a_column_for_each_class(duck):
    rows = table(**{f"c{k}": COLUMNS[f"b{2 - k}"] for k in range(3)})
    options = {"metrics": ["brier", "accuracy"], "classes": PETS, "method": "t"}
    check_same_gate(duck, rows, "pet", ["a0", "a1", "a2"], MATRICES, ["sex"], **options)


def test_listed_columns_name_their_candidates(duck):
    gate = jbop.gate("y", "p0", ["p1", "p2"], "sex", table=duck(table()), metrics="brier", method="t")
    assert list(gate.verdicts) == ["p1", "p2"]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"candidates": {"a": "score1"}}, "candidates['a']: the column 'score1' has"),
        ({"candidates": {"a": "p9"}}, "candidates['a']: the table has no column 'p9'"),
        ({"candidates": ["p1", "p1"]}, "candidates: names a column twice"),
        ({"y": "answer"}, "y: has the labels 'no', 'yes' (in 'answer')"),
        ({"y": COLUMNS["y"]}, "y: must be a column's name"),
        ({"metrics": ["recall", "auc"]}, "'auc' needs all rows at once"),
        ({"method": "bootstrap"}, "'bootstrap' needs all rows at once"),
        ({"table": None}, "y: is the text 'y', not a column of values; give the table"),
    ],
    ids=range(8),
)
def test_bad_input_is_named(duck, changes, message):
    arguments = {"y": "y", "generic": "p0", "candidates": {"a": "p1"}, "groups": "sex", "metrics": ["brier"]}
    with pytest.raises(jbop.InputError, match=re.escape(message)):
        jbop.gate(**arguments | {"table": duck(table())} | changes)
