"""A prediction means the same in every shape and on every path, and a non-probability is never scored as one."""

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jbop
from jbop import losses, stats
from jbop.app.cli import main

Y = np.array([0, 0, 0, 1] * 25)
P = np.array([0.5, 0.5, 0.25, 0.75] * 25)
BOTH = np.c_[1 - P, P]
GROUPS = np.zeros(100, int)
TABLE = pl.DataFrame({"y": Y, "g": GROUPS, "p": P, "old_0": 1 - P, "old_1": P, "new_0": 1 - P, "new_1": P})


def in_table(table, generic, personalized, **options):
    return jbop.audit_table(
        table, label="y", generic=generic, personalized=personalized, groups="g", **options
    )


@pytest.mark.parametrize(
    ("labels", "columns", "options"),
    [
        ([0, 1], BOTH, {}),
        ([0, 1], BOTH * 0.99 + [0, 0.005], {}),
        ([-1, 1], BOTH, {}),
        ([0, 1], BOTH[:, ::-1], {"classes": [1, 0]}),
        (["no", "yes"], BOTH, {"positive": "yes"}),
        (["yes", "no"], BOTH, {"positive": "no", "classes": ["yes", "no"]}),
        (["yes", "no"], BOTH[:, ::-1], {"positive": "no", "classes": ["no", "yes"]}),
    ],
)
def test_a_tie_goes_to_the_positive_class_in_one_column_or_two(labels, columns, options):
    y = np.array(labels)[Y]
    table = TABLE.with_columns(y=y, left=columns[:, 0], right=columns[:, 1])
    for found in (
        jbop.audit(y, columns, P, GROUPS, metric="accuracy", **options),
        in_table(table, ["left", "right"], "p", metric="accuracy", **options),
    ):
        assert (found.overall.generic, found.overall.personalized, found.overall.bop) == (0.5, 0.5, 0)


def test_a_tie_does_not_depend_on_the_order_of_named_classes():
    y = np.array(["no", "yes"])[Y]
    for columns, classes in ((BOTH, ["no", "yes"]), (BOTH[:, ::-1], ["yes", "no"])):
        assert (
            jbop.audit(y, columns, columns, GROUPS, loss="zero_one", classes=classes).overall.generic == 0.5
        )


def test_a_tie_is_the_same_in_the_pure_functions():
    assert_array_equal(losses.zero_one(Y, BOTH), losses.zero_one(Y, P))
    figures = stats.summarize(Y, BOTH, P, GROUPS, 1, metric="accuracy").figures
    assert (figures.generic[0], figures.personalized[0]) == (0.5, 0.5)


def test_a_gate_on_a_table_cuts_each_metric_at_its_own_threshold():
    metrics = [jbop.metrics.Specificity(threshold=each) for each in (0.2, 0.3, 0.6)]
    gate = jbop.gate("y", "p", ["new_1"], "g", metrics=metrics, table=TABLE)
    assert_allclose([each.overall.generic for each in gate.audits.values()], [0, 1 / 3, 1])


@pytest.mark.parametrize(
    ("first", "second", "options"),
    [
        (["old_0", "old_1"], ["new_1", "new_0"], {}),
        (["p1_old", "p0_old"], ["p1_new", "p0_new"], {}),
        (["oldCat", "oldDog"], ["new_dog", "new_cat"], {}),
        (["p_no", "p_yes"], ["q_no", "q_yes"], {"classes": ["yes", "no"]}),
        (["p_sick", "p_other"], ["q_sick", "q_other"], {"positive": "sick"}),
    ],
)
def test_names_in_another_order_are_refused(first, second, options):
    frames = [pd.DataFrame(BOTH, columns=names) for names in (first, second)]
    with pytest.raises(jbop.InputError, match="suggest another order"):
        jbop.audit(Y, *frames, GROUPS, loss="brier", **options)


def test_names_in_another_order_are_refused_in_a_table_and_a_file(tmp_path, capsys):
    with pytest.raises(jbop.InputError, match="suggest another order"):
        in_table(TABLE, ["old_0", "old_1"], ["new_1", "new_0"], metric="accuracy")
    found = in_table(TABLE, ["old_1", "old_0"], ["new_1", "new_0"], metric="accuracy", classes=[1, 0])
    assert found.overall.generic == 0.5
    TABLE.write_csv(tmp_path / "rows.csv")
    flags = "--label y --group g --metric accuracy --generic old_0 --generic old_1"
    flags += " --personalized new_1 --personalized new_0"
    assert main(["audit", str(tmp_path / "rows.csv"), *flags.split()]) != 0
    assert "suggest another order" in " ".join(capsys.readouterr().err.split())


@pytest.mark.parametrize("loss", [losses.log, losses.brier, losses.zero_one])
@pytest.mark.parametrize("wrap", [lambda loss: loss, jax.jit], ids=["numpy", "jit"])
def test_a_loss_of_what_cannot_be_a_probability_or_a_class_is_nan(loss, wrap):
    one = wrap(loss)(np.array([1, 0, 1, -1, 2, 1]), np.array([-9.0, 9.0, 50.0, 0.5, 0.5, 1.0]))
    assert_array_equal(one, [np.nan] * 5 + [0])
    several = np.array([[-1, 2, 0], [0.5, 0.5, 0.5], [1, 0, 0], [1, 0, 0]])
    assert_array_equal(wrap(loss)(np.array([1, 0, 3, 0]), several), [np.nan] * 3 + [0])


def test_logits_get_no_extremes_and_no_verdict():
    assert np.isnan(losses.benefit_extremes(losses.log, np.array([0.5]), np.array([9.0]))).all()
    logits = np.random.default_rng(0).normal(0, 9, 100)
    with pytest.raises(jbop.InputError, match="not finite"):
        stats.audit(losses.log(Y, P), losses.log(Y, logits), GROUPS, 1)


MARKER = np.r_[0.03, 2.07, 2.0, 1.0, np.random.default_rng(0).uniform(0.03, 0.6, 96)]


@pytest.mark.parametrize("metric", ["accuracy", "recall"])
def test_a_marker_above_1_is_cut_at_its_threshold(metric):
    y = np.r_[0, 1, 1, 1, Y[4:]]
    expected = jbop.audit(y, MARKER >= 0.2, P >= 0.2, GROUPS, metric=metric).overall.generic
    options = {"metric": metric, "threshold": 0.2}
    assert jbop.audit(y, MARKER, P, GROUPS, **options).overall.generic == expected
    assert in_table(TABLE.with_columns(y=y, m=MARKER), "m", "p", **options).overall.generic == expected
    assert stats.summarize(y, MARKER, P, GROUPS, 1, **options).figures.generic[0] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("scores", "options", "remedy"),
    [
        (100 * P + 0.5, {"metric": "recall", "threshold": 0.2}, "threshold=0"),
        (MARKER - 1, {"metric": "recall", "threshold": 0.2}, "threshold=0"),
        (MARKER, {"metric": "recall"}, "sigmoid"),
        (MARKER, {"metric": "net_benefit", "threshold": 0.2}, "sigmoid"),
    ],
)
def test_what_may_be_percentages_or_logits_is_still_refused(scores, options, remedy):
    with pytest.raises(jbop.InputError, match=remedy):
        jbop.audit(Y, scores, P, GROUPS, **options)
    with pytest.raises(jbop.InputError, match=remedy):
        in_table(TABLE.with_columns(m=scores), "m", "p", **options)
    if options == {"metric": "recall", "threshold": 0.2}:
        with pytest.raises(jbop.InputError, match="probabilities"):
            stats.summarize(Y, scores, P, GROUPS, 1, **options)


def test_a_verdict_on_auc_says_that_it_ranks_across_clusters():
    users = np.arange(100) // 2
    for job in (jbop.audit, jbop.safe_blend):
        assert "across clusters" in job(Y, MARKER, P, GROUPS, metric="auc", clusters=users).summary
        assert "across clusters" not in job(Y, MARKER, P, GROUPS, metric="auc").summary
    gate = jbop.gate(Y, P, {"new": P + users / 200}, GROUPS, metrics=["accuracy", "auc"], clusters=users)
    assert "across clusters" in gate.summary


@pytest.mark.parametrize("dtype", [jnp.bfloat16, jnp.float16])
def test_half_precision_costs_may_be_clipped_at_the_end_of_their_range(dtype):
    costs = np.minimum(P, 0.6).astype(dtype), np.zeros(100, dtype)
    assert float(costs[0].max()) > 0.6
    expected = jbop.audit_losses(np.minimum(P, 0.6), 0 * P, GROUPS, loss_range=(0, 0.6)).groups[0]
    assert jbop.audit_losses(*costs, GROUPS, loss_range=(0, 0.6)).groups[0].low == pytest.approx(expected.low)
    scores = jbop.audit_scores(*costs[::-1], GROUPS, score_range=(0, 0.6))
    assert scores.groups[0].low == pytest.approx(expected.low)

    def clipped(y, prediction):
        return np.minimum(prediction, 0.6).astype(dtype)

    found = jbop.audit(Y, P, 0 * P, GROUPS, loss=clipped, loss_range=(0, 0.6))
    assert found.groups[0].low == pytest.approx(expected.low)
    with pytest.raises(jbop.InputError, match="loss_range"):
        jbop.audit_losses(*costs, GROUPS, loss_range=(0, 0.59))

    assert stats.audit(*costs, GROUPS, 1, loss_range=(0, 0.6)).low[0] == pytest.approx(expected.low, rel=1e-4)
    with pytest.raises(jbop.InputError, match="loss_range"):
        stats.audit(*costs, GROUPS, 1, loss_range=(0, 0.59))
