import json
import re

import numpy as np
import pytest
from scipy import optimize, stats

import jbop
from jbop import InputError, limits
from jbop.auditing.planning._pilot import measured
from jbop.auditing.planning._search import least_passing
from jbop.datasets import load_adult_predictions
from jbop.metrics.names import METRICS


@pytest.fixture(scope="module")
def adult():
    table = load_adult_predictions()
    groups = {name: table[name] for name in ("sex", "race", "age_band")}
    return lambda **options: jbop.audit(
        table["y"], table["generic"], table["personalized"], groups, **options
    )


def needed(plan):
    return [group.n_needed for group in plan.groups]


@pytest.mark.parametrize("loss", ["zero_one", "log", "brier", "auc"])
def test_adult_with_its_tiny_groups(adult, loss):
    audit = adult(loss=loss)
    plan = jbop.plan(audit, epsilon=0.01)
    assert [(g.key, g.n) for g in plan.groups] == [(g.key, g.n) for g in audit.groups]
    for group in plan.groups:
        assert (group.reason is None) == (None not in (group.n_needed, group.detectable))
        assert group.rough or group.n >= 30
        if group.reason is None and group.status != "open":
            assert (group.detectable <= 0.01) == (group.n_needed <= group.n)
        assert group.status != "open" or group.n_more != 0
    assert all(group.reason is None for group in plan.groups if group.n >= 1000)
    assert 0.5 < plan.least_error <= 1  # one group has seven rows
    assert plan.max_attributes <= plan.max_attributes_any_test
    saved = json.loads(json.dumps(audit.to_dict()))
    assert jbop.plan(jbop.Audit.from_dict(saved), epsilon=0.01) == plan
    assert json.loads(json.dumps(plan.to_dict(), allow_nan=False)) == plan.to_dict()
    assert "Amer-Indian-Eskimo" in str(plan)


def test_t_method_agrees_with_the_noncentral_t():
    (rows,) = set(needed(jbop.plan(epsilon=0.3, sigma=1.0, num_groups=4, method="t", power=0.9)))
    sizes = np.arange(100, 300)
    powers = stats.nct.sf(stats.t.ppf(0.975, sizes - 1), sizes - 1, 0.3 * np.sqrt(sizes)) ** 4
    assert rows == pytest.approx(sizes[powers >= 0.9][0], abs=1)


def test_the_floor_of_thirty_rows_and_what_lifts_it():
    plan = jbop.plan(epsilon=5.0, sigma=1.0, group_sizes=[29, 30])
    assert needed(plan) == [30, 30]
    assert (plan.groups[0].detectable, plan.groups[0].reason) == (None, "it is too small to show any gain")
    assert plan.groups[1].detectable > 0
    assert max(needed(jbop.plan(epsilon=5.0, sigma=1.0, num_groups=2, loss_range=(0, 10)))) < 30


def test_given_errors_are_planned_like_zero_one_loss():
    generic, personalized = np.random.default_rng(0).random((2, 400)) < [[0.06], [0.02]]
    groups = np.arange(400) % 2
    given = jbop.plan(jbop.audit_losses(generic, personalized, groups, loss_range=(0, 1)), epsilon=0.05)
    rates = [np.mean((generic != personalized)[groups == g]) for g in (0, 1)]
    kurtosis = [stats.kurtosis((1.0 * generic - personalized)[groups == g], fisher=False) for g in (0, 1)]
    allowance = 1 + 0.84 * np.sqrt((np.array(kurtosis) - 1) / 200)
    assumed = needed(jbop.plan(epsilon=0.05, disagreement=rates))
    assert needed(given) == np.ceil(allowance * assumed).tolist()
    assert given.least_error == pytest.approx(
        float(limits.error_bound(limits.Ternary(rates), 0.05, [200, 200]))
    )
    halved = jbop.audit_losses(generic / 2, personalized / 2, groups, loss_range=(0, 1))
    assert jbop.plan(halved, epsilon=0.05).family == "Gaussian"


def test_a_pilot_that_does_not_vary_gets_no_allowance_for_its_noise():
    y = np.ones(50, int)
    plan = jbop.plan(jbop.audit(y, y, y, y, loss="zero_one"), epsilon=0.02)
    assert needed(plan) == needed(jbop.plan(epsilon=0.02, disagreement=0.0, num_groups=1))


@pytest.mark.parametrize("rows", [100, 1000])
def test_the_allowance_for_noise_rests_on_the_extremes_seen(rows):
    benefit = np.random.default_rng(0).gamma(20, size=rows)
    x = stats.zscore(benefit)
    # Of all distributions between these extremes with these three moments, the one with the greatest fourth.
    grid = np.linspace(x.min(), x.max(), 2001)
    moments = grid ** np.arange(4)[:, None]
    kurtosis = -optimize.linprog(-(grid**4), A_eq=moments, b_eq=[1, 0, 1, np.mean(x**3)]).fun
    seen = measured(jbop.audit_losses(benefit, 0 * benefit, [0] * rows)).allowance
    assert seen == pytest.approx(1 + 0.84 * np.sqrt((kurtosis - 1) / rows), rel=1e-4)
    ranged = measured(jbop.audit_losses(benefit, 0 * benefit, [0] * rows, loss_range=(0, 1000))).allowance
    # On the ends of this range the kurtosis would be the greatest that so many rows can have.
    on_the_ends = 1 + 0.84 * np.sqrt((rows - 1) / rows)
    assert seen < ranged < (1 + on_the_ends) / 2


def test_least_error_is_below_the_planned_audits_own():
    (rows,) = needed(jbop.plan(epsilon=0.1, power=0.1, sigma=2.0, num_groups=1))
    plan = jbop.plan(epsilon=0.1, sigma=2.0, group_sizes=[rows, rows])
    assert plan.least_error == pytest.approx(1 - np.sqrt(np.expm1(rows / 400) / 2) / 2, rel=1e-5)
    assert 0 < plan.least_error < 0.025 + 1 - 0.1**2


def test_attributes_are_the_most_whose_groups_have_enough_rows():
    assumed = {"epsilon": 0.05, "disagreement": 0.2}
    k = jbop.plan(group_sizes=[20_000, 30_000], **assumed).max_attributes
    assert sum(needed(jbop.plan(num_groups=2**k, **assumed))) <= 50_000
    assert sum(needed(jbop.plan(num_groups=2 ** (k + 1), **assumed))) > 50_000


def test_scale_does_not_matter():
    plans = [jbop.plan(epsilon=0.1 * unit, sigma=unit, group_sizes=[50, 500]) for unit in (1.0, 1e-40, 1e40)]
    assert needed(plans[0]) == needed(plans[1]) == needed(plans[2])
    assert plans[2].groups[0].detectable == pytest.approx(1e40 * plans[0].groups[0].detectable, rel=1e-3)


@pytest.mark.parametrize(
    ("audit", "epsilon", "reason"),
    [
        (lambda: jbop.audit_losses([1.0] * 80, [0.5] * 80, [0, 1] * 40), 0.1, "no group's benefit varies"),
        (
            lambda: jbop.audit_losses([1, 0, 2, 0], [0] * 4, [0, 0, 1, 1]),
            1e-9,
            "more than 1,000,000,000,000 rows",
        ),
        (lambda: jbop.audit([1, 0], [1, 1], [1, 0], [0, 1], loss="zero_one"), 1.5, "no gain can exceed 1"),
        (lambda: jbop.audit([1, 0], [0.2, 0.4], [0.3, 0.1], [0, 1], loss="auc"), 0.1, "only one class"),
        (
            lambda: jbop.audit([1, 0], [1, 1], [1, 0], [0, 1], loss="zero_one").hide_small_groups(5),
            0.1,
            "hidden",
        ),
    ],
)
def test_what_cannot_be_computed_has_a_reason(audit, epsilon, reason):
    plan = jbop.plan(audit(), epsilon=epsilon)
    assert needed(plan) == [None, None]
    assert reason in plan.groups[0].reason
    assert reason in (plan.summary if plan.groups[0].status == "open" else str(plan))
    figures = ("least_error", "max_attributes", "max_attributes_any_test")
    assert set(plan.reasons) == {name for name in figures if getattr(plan, name) is None}
    json.dumps(plan.to_dict(), allow_nan=False)


def test_models_that_never_disagree_need_the_rows_of_the_rule_of_three():
    plan = jbop.plan(epsilon=0, margin=0.01, disagreement=0.0, group_sizes=[367, 368])
    assert needed(plan) == [np.ceil(np.log(0.025) / np.log(0.99))] * 2
    assert [group.detectable > 0 for group in plan.groups] == [True, False]
    assert "no group loses more than 0.01, an audit needs 1 more row from 1 of the 2 groups" in plan.summary


def test_a_margin_counts_like_a_gain_for_the_t_method():
    plans = [
        jbop.plan(epsilon=epsilon, margin=0.3 - epsilon, sigma=1.0, group_sizes=[50, 90], method="t")
        for epsilon in (0.3, 0.1, 0.0)
    ]
    assert needed(plans[0]) == needed(plans[1]) == needed(plans[2])
    assert plans[2].least_error == pytest.approx(plans[0].least_error)
    assert plans[2].groups[0].detectable == pytest.approx(plans[0].groups[0].detectable - 0.3, abs=1e-3)


def test_a_pilots_margin_is_used_only_for_a_gain_of_zero(adult):
    plain, tolerant = adult(loss="zero_one"), adult(loss="zero_one", margin=0.02)
    assert jbop.plan(tolerant, epsilon=0.01).groups == jbop.plan(plain, epsilon=0.01).groups
    assert "give the plan a margin" in " ".join(jbop.plan(tolerant, epsilon=0.01).notes)
    assert jbop.plan(tolerant, epsilon=0) == jbop.plan(plain, epsilon=0, margin=0.02)


@pytest.mark.parametrize("design", [None, "weights", "clusters"])
@pytest.mark.parametrize("name", METRICS)
def test_every_metric_has_a_plan_or_a_reason(adult, name, design):
    rows = np.arange(len(load_adult_predictions()["y"]))
    options = {None: {}, "weights": {"weights": 1 + rows % 3}, "clusters": {"clusters": rows // 2}}[design]
    audit = adult(metric=name, epsilon=0.02, **options)
    plan = jbop.plan(audit, epsilon=0.02)
    json.dumps(plan.to_dict(), allow_nan=False)
    if name in ("accuracy", "recall", "sensitivity", "specificity", "net_benefit", "selection_rate", "auc"):
        assert [group.n_needed is None for group in plan.groups] == [np.isnan(g.bop) for g in audit.groups]
    else:
        assert set(needed(plan)) == {None}
        assert "needs a value for each row" in plan.summary
        assert "needs a value for each row" in audit.limits["reason"]


def test_recall_is_planned_in_events(adult):
    audit = adult(metric="recall")
    for seen, group in zip(audit.groups, jbop.plan(audit, epsilon=0.05).groups, strict=True):
        if seen.units:
            assert group.n_needed == pytest.approx(group.units_needed * seen.n / seen.units, abs=1)
        else:
            assert group.reason == "recall is undefined in a group with no events"


def test_the_needs_of_overlapping_groups_are_not_added_up(adult):
    audit = adult(loss="zero_one", depth=1, epsilon=0.01)
    plan = jbop.plan(audit, epsilon=0.01)
    most = f"{max(group.n_more for group in plan.groups):,} more rows from one group"
    assert most in plan.summary
    assert most in audit.limits["shortfall"]
    assert "overlap" in plan.reasons["least_error"]
    assert {"sex", "race", "age_band"} <= set(plan.to_frame().columns) & set(str(plan).split())


def test_declared_groups_and_min_rows_raise_the_need(adult):
    few, many = (adult(loss="zero_one", method="anytime", num_groups=count) for count in (40, 400))
    assert needed(jbop.plan(few, epsilon=0.05))[0] < needed(jbop.plan(many, epsilon=0.05))[0]
    assert set(needed(jbop.plan(adult(loss="zero_one", min_rows=500), epsilon=0.5))) == {500}


def test_labels_stay_text():
    plan = jbop.plan(
        jbop.audit([1, 0], [1, 1], [1, 0], ["<b>x</b>", "\x1b[2J"], loss="zero_one"), epsilon=0.1
    )
    assert "<b>x</b>" in str(plan)
    assert "\x1b" not in str(plan)
    assert "<b>" not in plan._repr_html_()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "exactly one of sigma and disagreement"),
        ({"sigma": 1, "disagreement": 0.1}, "exactly one"),
        ({"sigma": 1}, "num_groups: is needed"),
        ({"sigma": -1, "num_groups": 2}, "sigma: must be positive"),
        ({"disagreement": 20, "num_groups": 2}, "a rate from 0 to 1"),
        ({"sigma": [1, 2], "group_sizes": [1, 2, 3]}, "numbers of groups differ"),
        ({"sigma": 1, "group_sizes": [10, 2.5]}, "whole numbers"),
        ({"sigma": 1, "num_groups": 10**9}, "1 to 131,072"),
        ({"sigma": 1, "num_groups": 2, "power": 80}, "power"),
        ({"sigma": 1, "num_groups": 2, "epsilon": 0}, "epsilon: must be above 0.*margin"),
        ({"sigma": 1, "num_groups": 2, "margin": -1}, "margin"),
        ({"sigma": 1, "num_groups": 2, "method": "bernstein"}, "needs a bounded loss"),
        ({"audit": {"schema": 1}}, "from_dict"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(InputError, match=message):
        jbop.plan(**{"epsilon": 0.1} | arguments)


def test_assumptions_do_not_mix_with_a_pilot(adult):
    with pytest.raises(InputError, match="alpha: is for planning without a pilot"):
        jbop.plan(adult(loss="zero_one"), epsilon=0.1, alpha=0.01)


def test_an_audit_with_epsilon_says_what_is_missing(adult):
    audit = adult(loss="zero_one", epsilon=0.01)
    plan = jbop.plan(audit, epsilon=0.01)
    assert audit.limits["threshold_test"] is False
    assert audit.limits["least_error"] == plan.least_error
    assert f"about {sum(group.n_more for group in plan.groups):,} more rows" in audit.summary
    assert jbop.Audit.from_dict(audit.to_dict()).summary == audit.summary


def tallied(counts, **options):
    """`counts` gives each group's wins, losses and ties."""
    benefit = np.concatenate([np.repeat([1, -1, 0], each) for each in counts.values()])
    groups = np.repeat(list(counts), [sum(each) for each in counts.values()])
    return jbop.audit(np.ones_like(benefit), benefit <= 0, benefit >= 0, groups, loss="zero_one", **options)


UNLIKE = {"gains": (150, 30, 120), "loses": (5, 60, 235), "open": (12, 9, 279), "tiny": (10, 10, 4980)}


def test_a_plan_asks_only_for_what_the_pilot_left_open():
    plan = jbop.plan(tallied(UNLIKE), epsilon=0.02)
    gains, _, still_open, _ = plan.groups
    assert [group.status for group in plan.groups] == ["decided", "decided", "open", "too_small_to_matter"]
    assert gains.n_needed == max(needed(plan))
    assert [group.n_more for group in plan.groups] == [0, 0, still_open.n_needed - 300, 0]
    assert plan.to_frame()["status"].tolist() == [group["status"] for group in plan.to_dict()["groups"]]
    for text in (
        "shows a loss for 1 of 4 groups (loses)",
        "already shows a gain for 1 of 4 groups",
        "rules out a gain of 0.02 for 1 of 4 groups (tiny)",
        f"needs {still_open.n_more:,} more rows from 1 of the 4 groups",
    ):
        assert text in plan.summary
    assert "but it is under" not in plan.summary
    assert "a gain for 1 of 4 groups, but it is under 0.6" in jbop.plan(tallied(UNLIKE), epsilon=0.6).summary
    assert plan.least_error is not None
    assert not re.search("any test|no test|good test", " ".join(str(plan).split()))


def test_with_a_margin_a_small_gain_leaves_the_harm_open():
    audit = tallied(UNLIKE)
    tolerant = jbop.plan(audit, epsilon=0, margin=0.2)
    assert [group.status for group in tolerant.groups] == ["decided", "ruled_out", "decided", "decided"]
    assert tolerant.groups[1].n_more is None
    assert "shows a loss for 1 of 4 groups (loses), which may exceed the margin" in tolerant.summary
    strict = jbop.plan(audit, epsilon=0.02, margin=0.001)
    assert [group.status for group in strict.groups] == ["decided", "decided", "open", "ruled_out"]
    assert "plan for an epsilon of 0" in strict.summary


def test_a_gain_that_the_pilot_rules_out_is_not_planned_for():
    counts = {"a": (100, 100, 0), "b": (110, 90, 0)}
    audit = tallied(counts, epsilon=0.3)
    assert audit.verdict == "undecided"
    assert "No group can gain as much as 0.3" in audit.summary
    assert "not worth collecting" in audit.summary
    assert "more rows" not in audit.summary
    assert "rules out a gain of 0.3 for both groups" in jbop.plan(audit, epsilon=0.3).summary
    assert "needs no more rows" not in jbop.plan(audit, epsilon=0.3).summary
    assert audit.groups[0].high < 0.2 < audit.groups[1].high
    assert "No group can gain" not in tallied(counts, epsilon=0.2).summary
    assert "No group can gain" not in tallied(counts, epsilon=0.9, method="anytime", num_groups=3).summary


def test_an_open_group_that_has_its_planned_rows_is_given_enough_to_settle_it():
    (group,) = jbop.plan(tallied({"a": (110, 90, 0)}), epsilon=0.23).groups
    assert (group.status, group.detectable < 0.23, group.n_more > 0) == ("open", True, True)
    # Whatever the new audit's wins, it shows a gain or rules out this one.
    rows = group.n_needed
    audits = (tallied({"a": (wins, rows - wins, 0)}) for wins in range(rows // 2, 2 * rows // 3))
    assert all(audit.groups[0].low > 0 or audit.groups[0].high < 0.23 for audit in audits)


def test_a_hidden_group_keeps_its_verdict_in_a_plan_and_nothing_else():
    counts = {"a": (20, 0, 0), "b": (1, 1, 18), "c": (30, 25, 400)}
    gains, flat, _ = jbop.plan(tallied(counts).hide_small_groups(30), epsilon=0.5).groups
    assert (gains.status, flat.status) == ("decided", "open")
    assert {gains.n_needed, gains.greatest_gain, flat.n_more, flat.greatest_gain} == {None}


def test_a_page_plans_only_for_a_gain_that_was_named():
    counts = {"a": (101, 100, 9000)}
    assert "Rows now" not in tallied(counts).to_html()
    assert "Rows now" in tallied(counts, epsilon=0.001).to_html()


def test_search_finds_each_first_pass():
    first = np.array([1, 2, 30, 977, 1000, 1001])
    for surplus in (
        lambda i, x: np.log(x / (first[i] - 0.5)),
        lambda i, x: np.where(x >= first[i], 1, -np.inf),
    ):
        found = least_passing(surplus, np.full(6, 50.0), 1000)
        np.testing.assert_array_equal(found, [*first[:-1], np.nan])
