"""A table's engine gives the audit that its rows give in memory."""

import datetime
import decimal
import itertools

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import jbop
from jbop.metrics.names import BUILT_IN, LOSSES
from tests.auditing.engines.cases import (
    BASIC,
    COLUMNS,
    HEAVY,
    PETS,
    ROWS,
    assert_agree,
    check_same,
    in_memory,
    spoiled,
    table,
)

MATRICES = {"generic": ["a0", "a1", "a2"], "personalized": ["b0", "b1", "b2"]}
PAIRS = {"generic": ["q0", "p0"], "personalized": ["q1", "p1"]}
SINGLES = {"generic": "single0", "personalized": "single1"}
DESIGN = {"weights": "weight", "clusters": "patient"}
WITH_PARAMETERS = ["pinball(0.9)", *(f"tweedie({power})" for power in (0, 1, 1.5, 2, 3))]

ON_EVERY_ENGINE = {
    "brier": {"loss": "brier"},
    "log": {"loss": "log", "label": "answer", "positive": "yes", "weights": "weight"},
    "absolute": {"loss": "absolute", "label": "price", "clusters": "ward"},
    "costs": {"label": None, "loss_range": (0, 1), "min_rows": 150},
    "calibration": {"metric": "calibration", "label": "flag", **DESIGN},
    "f1": {"metric": "f1", "label": "y_float", "threshold": (0.3, 0.57), **DESIGN},
    "class probabilities": {"loss": "log", "label": "pet", "classes": PETS, **MATRICES},
    "greatest class": {"loss": "zero_one", "label": "pet_number", **MATRICES},
    "predicted labels": {"metric": "accuracy", "label": "pet", "generic": "guess0", "personalized": "guess1"},
    "float32": {"metric": "recall", "threshold": 0.7, "groups": ["single1"], "bins": {"single1": [0.35, 0.7]}}
    | SINGLES,
    "depth": {
        "loss": "brier",
        "groups": ["sex", "band", "old", "p3"],
        "bins": {"p3": [0.57]},
        "depth": 2,
        **DESIGN,
    },
}
READINGS = {
    "float32 costs": {"loss": "brier", **SINGLES},
    "signed labels": {"loss": "log", "label": "signed"},
    "0 as the event": {"metric": "calibration", "positive": 0},
    "brier of classes": {"loss": "brier", "label": "pet_number", **MATRICES},
    "two columns": {"loss": "brier", **PAIRS},
    "two columns, signed": {"loss": "brier", "label": "signed", **PAIRS},
    "two columns, text": {"loss": "log", "label": "answer", "positive": "yes", **PAIRS},
    "two columns, first": {
        "metric": "npv",
        "label": "answer",
        "classes": ["yes", "no"],
        "positive": "yes",
        **PAIRS,
    },
    "two columns, bias": {"metric": "calibration", "classes": [1, 0], **PAIRS},
    "two columns, tie": {"loss": "zero_one", "label": "signed", **PAIRS},
    "two columns, threshold": {"loss": "zero_one", "threshold": (0.5, 0.3), **PAIRS},
    "numbered labels": {
        "loss": "zero_one",
        "label": "pet_number",
        "generic": "number0",
        "personalized": "number1",
    },
    "hard decisions": {"metric": "ppv", "generic": "hard0", "personalized": "hard1"},
    "labels beside probabilities": {"loss": "zero_one", "generic": "hard0", "depth": 1},
    "scores": {"metric": "recall", "generic": "score0", "personalized": "score1", "threshold": (425, -1)},
    "a function of jbop": {"loss": jbop.losses.brier, "depth": 5},
    "options": {"loss": "log", "alpha": 0.2, "margin": 0.1, "method": "t", "out_of_fold": True, "depth": 1},
}


@pytest.mark.parametrize("case", ON_EVERY_ENGINE)
def test_each_engine_agrees(engine, case):
    check_same(engine, table(), **ON_EVERY_ENGINE[case])


@pytest.mark.parametrize("name", [*sorted(BUILT_IN.keys() - {"auc", "pinball", "tweedie"}), *WITH_PARAMETERS])
@pytest.mark.parametrize("where", ["duckdb", pytest.param("postgres", marks=pytest.mark.engines)])
def test_every_metric_that_streams_agrees_in_one_query(on_engine, where, fetched, name):
    options = {"loss" if name.partition("(")[0] in LOSSES else "metric": name}
    rows = table()
    if name in WITH_PARAMETERS:
        amounts = COLUMNS["band"] + (name in ("tweedie(2)", "tweedie(3)"))
        rows = table(y=amounts * 1.5, p0=COLUMNS["p0"] + 0.5, p1=COLUMNS["p1"] + 0.25)
    audit = check_same(on_engine(where), rows, **options)
    assert (audit.clipped > 0) == (name == "log")
    assert len(fetched) == 1
    assert fetched[0] < ROWS / 10


@pytest.mark.parametrize("case", READINGS)
def test_predictions_are_read_as_in_memory(duck, case):
    check_same(duck, table(), **READINGS[case])


def test_every_coding_is_accepted_or_refused_as_in_memory(duck):
    """The stand-in rows must show the host all that it would have seen."""
    rows = table(one=np.ones(ROWS), from1=COLUMNS["y"] + 1, signed_float=COLUMNS["signed"] * 1.0).slice(0, 60)
    frame = duck(rows)
    accepted = 0
    labels = ["y", "signed", "from1", "answer", "pet_number"]
    models = ["p0", "hard0", "hard1", "one", "signed_float", "from1", "answer", "score1"]
    readings = [{"loss": "zero_one"}, {"metric": "recall", "positive": 2}]
    for label, model, reading in itertools.product(labels, models, readings):
        options = {"label": label, "generic": model, "personalized": model, "groups": ["sex"], "method": "t"}
        try:
            expected = in_memory(rows, **options, **reading)
        except jbop.InputError:
            with pytest.raises(jbop.InputError):
                jbop.audit_table(frame, **options, **reading)
        else:
            accepted += 1
            assert_agree(jbop.audit_table(frame, **options, **reading), expected)
    assert accepted == 17  # of 80


@pytest.mark.parametrize("options", [{}, {"weights": "weight", "depth": 1, "groups": ["pet", "pet_number"]}])
def test_values_far_from_zero_keep_their_variance(engine, options):
    pets = pa.array(COLUMNS["pet"], mask=COLUMNS["pet"] == "cat")
    options = {"label": None, "generic": "far", "groups": ["pet"], "missing": "group"} | options
    audit = check_same(engine, table(pet=pets), **options)
    assert all(0.8 < group.std < 1.3 for group in audit.groups)


def test_equal_benefits_have_no_spread_and_need_no_second_query(duck, fetched):
    rows = table(p0=np.full(ROWS, 1e9 + 0.1), p1=np.zeros(ROWS))
    audit = jbop.audit_table(duck(rows), **BASIC | {"label": None})
    assert ({group.std for group in audit.groups}, len(fetched)) == ({0}, 1)


@pytest.mark.parametrize("options", [{"missing": "drop", "depth": 1}, {"missing": "group"}], ids=str)
def test_nulls_and_nans_are_both_missing(engine, options):
    gaps = {
        "sex": spoiled("sex", at1=None, at500=None, at3="X"),
        "p3": spoiled("p3", at2=np.nan, at600=None),
        "hard1": spoiled("hard1", at4=np.nan, at700=None),
    }
    if options["missing"] == "drop":
        gaps |= {
            "y_float": spoiled("y_float", at3=np.nan, at5=None),
            "p0": spoiled("p0", at6=np.nan, at800=None, at3=7.0),
            "weight": spoiled("weight", at7=np.nan, at8=None),
            "ward": spoiled("ward", at9=None, at10=" ", at11="."),
        }
    options |= {
        "label": "y_float",
        "groups": ["sex", "p3", "hard1"],
        "bins": {"p3": [0.5]},
        "loss": "zero_one",
    }
    check_same(engine, table(**gaps), **options, weights="weight", clusters="ward")


def test_depth_needs_no_table_of_the_full_intersection(duck, fetched):
    rng = np.random.default_rng(1)
    groups = {f"g{k}": rng.integers(5, size=ROWS) for k in range(12)}
    audit = check_same(duck, table(**groups), loss="squared", groups=list(groups), depth=1)
    assert (fetched, len(audit.groups)) == ([30, 30], 60)


@pytest.mark.parametrize("missing", ["drop", "group"])
def test_many_columns_take_several_queries(engine, missing):
    rng = np.random.default_rng(1)
    groups = {
        f"g{k}": pa.array(rng.choice(["a", "b"], ROWS), mask=rng.uniform(size=ROWS) < 0.15) for k in range(7)
    }
    options = {
        "groups": [*groups, "p3"],
        "bins": {"p3": [0.5]},
        "depth": 2,
        "missing": missing,
        "method": "t",
    }
    check_same(engine, table(**groups), loss="squared", **options)


def test_names_and_labels_are_never_parsed(engine):
    names = ['a"; DROP TABLE t; --', "b.c `d`", "^e.*$", "it's (f)", "fault", "c0"]
    labels = np.array(["'); --", 'x"\\', "%s {0} $1 ?", "é\n"])
    columns = [labels[COLUMNS["y"]], *(COLUMNS[name] for name in ("p0", "p1")), labels[COLUMNS["band"] + 1]]
    rows = pa.table([*columns, COLUMNS["sex"], COLUMNS["weight"]], names)
    options = dict(zip(("label", "generic", "personalized"), names, strict=False))
    options |= {"groups": names[3:5], "weights": "c0", "depth": 1, "loss": "brier"}
    for positive in labels[:2].tolist():
        check_same(engine, rows, **options, positive=positive)


@pytest.mark.parametrize("name", ["duckdb", "polars", "arrow", *HEAVY])
def test_dates_and_decimals(on_engine, name):
    days = [datetime.date(2024, 1, 1 + band) for band in COLUMNS["band"].tolist()]
    cents = pa.array([decimal.Decimal(f"{p:.2f}") for p in COLUMNS["p0"]], pa.decimal128(5, 2))
    check_same(on_engine(name), table(band=days, p0=cents), loss="brier")


def test_a_declared_order_is_kept():
    order, frame = ["M", "unused", "F"], table().to_pandas()
    frame = frame.assign(sex=pd.Categorical(frame.sex, order, ordered=True), y=frame.y.astype("category"))
    for each in (frame, pl.from_arrow(table()).lazy().with_columns(pl.col("sex").cast(pl.Enum(order)))):
        audit = jbop.audit_table(each, **BASIC | {"groups": "sex"}, loss="brier")
        assert [group.key["sex"] for group in audit.groups] == ["M", "F"]


@pytest.mark.parametrize("case", ["log", "f1", "depth", "calibration"])
def test_a_partial_audit_is_stored_and_merges_with_one_of_chunks(duck, case):
    rows, options = table(), BASIC | ON_EVERY_ENGINE[case]
    stored = jbop.partial_audit_table(duck(rows.slice(0, 500)), **options).to_json()
    rest, named = rows.slice(500), ("label", "generic", "personalized", "groups", "weights", "clusters")
    chunk = [rest.select(x) if isinstance(x, list) else x and rest[x] for x in map(options.get, named)]
    other = jbop.partial_audit([chunk], **{name: options[name] for name in options.keys() - named})
    assert_agree(jbop.PartialAudit.from_json(stored).merge(other).audit(), in_memory(rows, **options))


@pytest.mark.engines
@pytest.mark.parametrize("case", ["brier", "f1", "depth"])
def test_spark_runs_one_job(spark, on_engine, case):
    """Adaptive execution would report each shuffle as a job of its own."""
    frame, context = on_engine("spark")(table()), spark.sparkContext
    assert frame.rdd.getNumPartitions() > 1
    spark.conf.set("spark.sql.adaptive.enabled", "false")
    context.setJobGroup(case, "")
    try:
        jbop.audit_table(frame, **BASIC | ON_EVERY_ENGINE[case])
        assert len(context.statusTracker().getJobIdsForGroup(case)) == 1
    finally:
        spark.conf.unset("spark.sql.adaptive.enabled")
        context.setJobGroup("others", "")
