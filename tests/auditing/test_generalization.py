import json
from dataclasses import replace

import jax
import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import stats

import jbop
from jbop import InputError, fair
from jbop.app import _demo_malfare

RNG = np.random.default_rng(0)
X = RNG.uniform(-1, 1, (4096, 3))
Y = 2 * X[:, 0] > RNG.logistic(size=len(X))
IDS = RNG.permutation(np.repeat([0, 1, 2], [100, 3993, 3]))
GROUPS = np.array(["$a_1$", "<b>x</b>", "[red]"], object)[IDS]
HYPOTHESES = fair.LinearClass(fair.L2Ball(2))


def run(x=X, y=Y, groups=GROUPS, **options):
    return jbop.audit_generalization(x, y, groups, **{"hypotheses": HYPOTHESES} | options)


def changed(array, rows, value):
    array = array.astype(object if array.dtype == object else float)
    array[rows] = value
    return array


@pytest.mark.parametrize(
    ("options", "malfare", "delta"),
    [
        ({}, fair.utilitarian(), 0.05),
        ({"malfare": "egalitarian", "simultaneous": True}, fair.egalitarian(), 0.05 / 3),
        ({"group_weights": "size", "delta": 0.2}, fair.utilitarian([100, 3993, 3]), 0.2),
        (
            {"malfare": fair.PowerMean(3), "group_weights": {"[red]": 1, "$a_1$": 2, "<b>x</b>": 5}},
            fair.PowerMean(3, [2, 5, 1]),
            0.05,
        ),
    ],
)
def test_it_reports_the_pure_functions_figures_by_label(options, malfare, delta):
    audit = run(**options, seed=7)
    pure = fair.generalization_bounds(jax.random.key(7), HYPOTHESES, malfare, X, Y, IDS, 3, delta=delta)
    assert [(group.key["group"], group.n) for group in audit.groups] == [
        ("$a_1$", 100),
        ("<b>x</b>", 3993),
        ("[red]", 3),
    ]
    found = [(group.risk, group.gradient, group.global_bound, group.local_bound) for group in audit.groups]
    np.testing.assert_allclose(
        np.transpose(found),
        [pure.fit.risks, pure.fit.gradient, pure.global_bound, pure.local_bound],
        rtol=1e-6,
    )
    np.testing.assert_array_equal(audit.params, pure.fit.params)
    anchored = fair.anchored_bounds(
        jax.random.key(7), HYPOTHESES, malfare, X, Y, IDS, 3, delta=delta, fit=pure.fit
    )
    np.testing.assert_allclose(
        np.transpose([(group.risk_bound, group.distance) for group in audit.groups]),
        [anchored.risk_bound, anchored.distance],
        rtol=1e-5,
    )
    shares = np.bincount(IDS, Y) / np.bincount(IDS)
    np.testing.assert_allclose(
        [group.constant_risk for group in audit.groups], stats.bernoulli.entropy(shares)
    )


def test_the_table_flags_bounds_that_say_nothing_or_little_and_keeps_labels_as_text():
    audit = run(X, X[:, 0] > 0, group_weights="size")
    assert [group.flag for group in audit.groups] == ["weak", "", "vacuous"]
    assert [group.vacuous for group in audit.groups] == [
        group.local_bound >= 2 * 3**0.5 for group in audit.groups
    ]
    lines = {line.split()[0]: line.split()[1:] for line in str(audit).splitlines() if line}
    first = audit.groups[0]
    risks = [f"{value:.4f}" for value in (first.risk, first.risk_bound, first.constant_risk)]
    rest = [
        f"{value:.4f}" for value in (first.gradient, first.distance, first.global_bound, first.local_bound)
    ]
    assert " ".join(lines["group"]) == "n risk risk bound constant beats it λ distance global local"
    assert lines["$a_1$"] == ["100", *risks, "yes", *rest]
    assert lines["[red]"][4:6] == ["not", "shown"]
    assert [group.risk_bound < group.constant_risk for group in audit.groups] == [True, True, False]
    assert "For 2 of 3 groups, the bound is below" in audit.summary
    assert "A local bound of 3.4641 or more says nothing" in str(audit)
    assert "&lt;b&gt;x&lt;/b&gt;" in audit._repr_html_()
    assert json.loads(json.dumps(audit.to_dict(), allow_nan=False))["groups"][2]["vacuous"] is True


def test_a_bound_that_says_nothing_of_a_good_model_points_to_held_out_rows():
    audit = run(X, X[:, 0] > 0, group_weights="size")
    tiny = audit.groups[2]
    assert "For 1 of 3 groups ([red]), the bound is too loose to say anything" in audit.summary
    assert f"it is {tiny.risk_bound:.4f}, where the training loss is {tiny.risk:.4f}" in audit.summary
    assert "jbop.audit_risk" in audit.summary

    tight = replace(tiny, risk=0.26, risk_bound=0.40, constant_risk=0.31)
    assert "audit_risk" not in replace(audit, groups=(*audit.groups[:2], tight)).summary


def test_leaving_out_the_local_bounds_keeps_the_risk_bounds():
    full, quick = run(), run(local_bounds=False)
    np.testing.assert_allclose(quick.to_frame()["risk_bound"], full.to_frame()["risk_bound"], rtol=1e-3)
    assert list(full.to_frame())[:4] == ["group", "n", "risk", "risk_bound"]
    assert "local_bound" in full.to_frame()
    assert "local" not in str(quick) + quick.to_csv()
    assert json.loads(json.dumps(quick.to_dict(), allow_nan=False))["groups"][0]["local_bound"] is None
    with pytest.raises(InputError, match="needs the local bounds"):
        quick.allocate(10)


@pytest.mark.parametrize(
    ("delta", "text"),
    [(0.05, "95%"), (0.05 / 3, "98.33%"), (0.025, "97.5%"), (0.2, "80%"), (1e-6, "99.9999%")],
)
def test_the_confidence_is_short_and_never_overstated(delta, text):
    assert run(delta=delta).summary.startswith(f"With {text} confidence")


def test_under_jit_it_names_the_pure_function():
    with pytest.raises(InputError, match=r"jbop\.fair\.anchored_bounds"):
        jax.jit(run)(X)


def test_stopping_early_is_said():
    text = " ".join(str(run(max_steps=1, group_weights="size")).split())
    assert "The fit stopped up to" in text
    assert "The solver left a gap" in text


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_dataframes_and_several_group_columns(frame):
    groups = frame({"sex": np.where(IDS == 0, "F", "M"), "old": IDS == 2})
    audit = run(frame({f"x{k}": X[:, k] for k in range(3)}), Y[:, None], groups)
    assert [group.local_bound for group in audit.groups] == [group.local_bound for group in run().groups]
    allocation = audit.allocate(1000)
    assert list(allocation) == [("F", False), ("M", False), ("M", True)]
    assert sum(allocation.values()) == 1000
    assert allocation["M", True] > allocation["F", False] > allocation["M", False]


def test_rows_with_missing_values_are_counted_and_padding_changes_nothing():
    rows = np.flatnonzero(IDS == 1)[:96]
    audit = run(changed(X, (rows, 0), np.nan), missing="drop")
    assert audit.rows == {"given": 4096, "used": 4000, "dropped": 96}
    assert "Left out 96 rows" in str(audit)
    scores = np.delete(X, rows, axis=0) @ audit.params
    losses = np.logaddexp(0, scores) - np.delete(Y, rows) * scores
    np.testing.assert_allclose(audit.groups[1].risk, losses[np.delete(IDS, rows) == 1].mean(), rtol=1e-6)
    assert run(groups=changed(GROUPS, IDS == 2, None), missing="group").groups[2].key == {"group": None}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"x": changed(X, (9, 1), 1.2)}, r"x \(first at row 9\): lies outside the declared feature_bound"),
        (
            {"x": changed(changed(X, 2, np.nan), 9, 2), "missing": "drop"},
            r"x \(first at row 9\): lies outside",
        ),
        ({"x": changed(X, 4, np.nan)}, r"x \(first at row 4\): 1 missing value"),
        ({"x": X[:0], "y": Y[:0], "groups": GROUPS[:0]}, r"x: must have shape \[rows, features\]"),
        ({"x": np.zeros((1, 2049))}, "2,049 features, and the limit is 2,048"),
        ({"x": np.zeros((1, 257)), "local_bounds": True}, "at most 256 features; pass local_bounds=False"),
        (
            {"hypotheses": fair.LinearClass(fair.L2Ball(1), "softmax", num_classes=10**7)},
            "30,000,000 parameters for 3 groups, and the limit is",
        ),
        ({"y": 2 * Y - 1}, "must be 0 or 1"),
        ({"y": Y[1:]}, "y: has 4,095 rows"),
        ({"y": pd.Series(Y)[::-1], "groups": pd.Series(GROUPS)}, "pandas index differs"),
        ({"y": changed(Y, IDS == 2, np.nan), "missing": "drop"}, r"the group '\[red\]' is empty"),
        ({"groups": X[:, 0]}, "4,096 groups, and the limit is 64"),
        ({"groups": np.arange(4096) % 17, "malfare": fair.Gini(np.ones(17))}, "the limit is 16"),
        ({"group_weights": dict.fromkeys([*GROUPS, "other"], 1)}, "the group 'other' is empty"),
        ({"group_weights": {"[red]": 1}}, "has no weight for the group"),
        ({"group_weights": "size", "malfare": fair.Gini([1, 1, 1])}, "applies only to a power mean"),
        ({"malfare": fair.utilitarian([1, 1, 1, 1])}, "has 4 weights, but 3 groups have rows"),
        ({"malfare": "rawlsian"}, "malfare: must be one of"),
        ({"hypotheses": fair.L2Ball(1)}, "hypotheses: must be a LinearClass"),
        ({"hypotheses": fair.LinearClass(fair.L2Ball(1e38), feature_bound=10)}, "overflow"),
        ({"delta": 5}, "delta: must be a finite number between 0 and 1"),
        ({"delta": 0}, "delta"),
        ({"num_draws": 0}, "num_draws"),
        ({"num_draws": 10**6}, "the limit is 10,000"),
        ({"seed": -1}, "seed"),
    ],
)
def test_bad_input_is_refused_with_its_cause(options, message):
    with pytest.raises(InputError, match=message):
        run(**options)


def test_the_demo_bounds_every_group_of_the_census():
    audit = _demo_malfare.run()
    assert audit.bounds.fit.converged
    assert sum(group.n for group in audit.groups) == 32_561
    assert all(group.local_bound < group.global_bound and group.gap < 0.01 for group in audit.groups)
    assert all(group.risk_bound - group.risk < 0.15 * group.local_bound for group in audit.groups)
