"""The added row, the tipping loss, and what a passing verdict says."""

import json
import math
import re
from pathlib import Path

import numpy as np
import pytest
import scipy.optimize
import scipy.stats
from numpy.testing import assert_allclose

import jbop
from jbop.stats.gaffke import gaffke_p_value, gaffke_tipping_loss
from tests.auditing.guard_oracle import stretch

UNBOUNDED = json.loads((Path(__file__).parents[1] / "reference/bounds.json").read_text())["unbounded"]


def one_group(generic, personalized, **options):
    return jbop.audit_losses(generic, personalized, np.zeros(len(generic), int), **options)


def gaining(rows=400, mean=1.0, **options):
    """Two groups, whose costs are far from the unit scale."""
    benefits = np.random.default_rng(0).normal(mean, size=rows)
    return jbop.audit_losses(10 + benefits, np.full(rows, 10), np.arange(rows) % 4 > 0, **options)


@pytest.mark.parametrize("expected", UNBOUNDED)
def test_the_reference_bounds_without_a_range(expected):
    table = jbop.datasets.load_adult_predictions()
    rows = expected["rows"]
    costs = [10 * abs(table["y"] - table[model])[:rows] for model in ("generic", "personalized")]
    (group,) = one_group(*costs).groups
    tolerance = 1e-3 * (expected["high"] - expected["low"]) / 2
    assert [group.low, group.high] == pytest.approx([expected["low"], expected["high"]], abs=tolerance)
    if "tipping_loss" in expected:
        assert group.tipping_loss == pytest.approx(expected["tipping_loss"], rel=0.1)
        clustered = one_group(*costs, clusters=np.sqrt(np.arange(rows)).astype(int))
        assert clustered.gamma.low == pytest.approx(expected["clustered_low"], abs=tolerance)


@pytest.mark.parametrize(
    ("generic", "personalized", "applies"),
    [(0.3, 0.2, True), (0.011, 0.001, True), (0.009, 0.008, False), (1.2, 0.9, False), (0.3, -0.1, False)],
)
def test_given_costs_on_the_unit_scale_allow_for_a_row_that_loses_1(generic, personalized, applies):
    noise = 1e-4 * np.random.default_rng(0).exponential(size=200)
    costs = generic + noise, np.full(200, personalized)
    b = np.subtract(*costs)
    stretched = b.mean() + np.array(
        [stretch(b, 30) * (b.min() - b.mean()), stretch(-b, 30) * (b.max() - b.mean())]
    )
    (group,) = one_group(*costs).groups
    assert_allclose([group.worst, group.best], [-1, 1] if applies else stretched)
    (computed,) = jbop.audit(np.zeros(200), *costs, ["a"] * 200, loss=lambda y, cost: cost).groups
    assert_allclose([computed.worst, computed.best], stretched)


@pytest.mark.parametrize(
    ("values", "counts", "t"),
    [([-1, 0.1, 2], [3, 80, 20], 0), ([-1, 0.1, 2], [9, 60, 9], -0.08), ([1, 2, 3], [4, 0.5, 2], 0)],
)
def test_at_the_tipping_loss_a_simulation_of_gaffkes_test_just_passes(values, counts, t):
    (tipping,) = gaffke_tipping_loss(
        np.array([values], float), np.array([counts], float), np.array([t]), 0.025
    )
    means = np.random.default_rng(0).dirichlet([1, *counts], 400_000) @ [-tipping, *values]
    assert (means <= t).mean() == pytest.approx(0.025, abs=1e-3)  # four times the Monte Carlo error


def test_the_tipping_loss_is_never_overstated_at_any_size_or_scale():
    rng = np.random.default_rng(0)
    values = np.sort(rng.normal(0.3, size=(3000, 3))) * 10 ** rng.uniform(-20, 20, (3000, 1))
    counts = rng.dirichlet([0.3, 2, 0.5], 3000) * 10 ** rng.uniform(1.5, 9, (3000, 1))
    passes = gaffke_p_value(values, counts, 0.0, values[:, 0]) <= 0.025
    values, counts = values[passes], counts[passes]
    tipping = gaffke_tipping_loss(values, counts, np.zeros(len(values)), 0.025)
    assert passes.sum() > 1000
    assert (gaffke_p_value(values, counts, 0.0, -tipping) <= 0.025).all()
    assert (gaffke_p_value(values, counts, 0.0, -1.05 * tipping) > 0.025).all()


@pytest.mark.parametrize(
    ("mean", "margin", "verdict"), [(1, 0, "all_benefit"), (1, 2, "all_benefit"), (0, 2, "none_harmed")]
)
def test_a_passing_verdict_names_the_least_tipping_loss(mean, margin, verdict):
    audit = gaining(mean=mean, margin=margin)
    small = np.random.default_rng(0).normal(mean, size=400)[::4] + (margin if verdict == "none_harmed" else 0)
    shift = margin if verdict == "none_harmed" else 0
    # So far above 0, the p-value is the Gammas' moment generating function.
    expected = shift + scipy.optimize.brentq(lambda k: np.log1p(small / k).sum() + np.log(0.025), 5, 1e4)
    stated = float(
        re.search(r"counting no one person's extra loss as more than ([\d.]*\d)", audit.summary)[1]
    )
    assert audit.verdict == verdict
    assert audit.groups[0].tipping_loss == pytest.approx(expected, rel=5e-3)
    assert (
        0.99 * audit.groups[0].tipping_loss
        < stated
        <= audit.groups[0].tipping_loss
        < audit.groups[1].tipping_loss
    )
    assert jbop.Audit.from_dict(audit.to_dict()).summary == audit.summary


def test_with_clusters_the_verdict_names_an_assumption():
    audit = gaining(clusters=np.arange(400) // 8)
    stated = re.search(
        r"if no unseen cluster would move a group's mean by more than ([\d.]*\d)", audit.summary
    )
    assert float(stated[1]) == pytest.approx(min(group.tipping_loss for group in audit.groups) / 50, rel=0.01)


def test_without_a_tipping_loss_a_passing_verdict_still_states_what_it_assumes():
    stored = gaining().to_dict() | {"schema": 2}
    for group in (*stored["groups"], stored["overall"]):
        del group["tipping_loss"]
    for audit in (
        jbop.Audit.from_dict(stored),
        gaining().hide_small_groups(101),
        gaining(out_of_fold=True),
        gaining(method="t"),
    ):
        assert math.isnan(audit.groups[0].tipping_loss)
        assert "gain from personalization, if no unseen row is far worse than those seen" in audit.summary


def test_a_gate_states_the_tipping_loss_of_each_metric_that_has_no_range():
    rng = np.random.default_rng(0)
    chances = rng.uniform(0.05, 0.95, 1000)
    y = 1 * (rng.random(1000) < chances)
    gate = jbop.gate(y, np.full(1000, 0.5), {"new": chances}, np.arange(1000) % 2, metrics=["brier", "log"])
    ((name, stated),) = re.findall(r"That holds on (.+?), counting no one .+? than ([\d.]*\d)", gate.summary)
    least = min(group.tipping_loss for group in gate.audits["new", "log"].groups)
    assert (name, float(stated)) == ("log loss", pytest.approx(least, rel=0.01))


def test_there_is_no_tipping_loss_with_a_range_or_without_a_pass():
    for audit in gaining(loss_range=(5, 15)), gaining(mean=0.0), gaining(mean=-1.0):
        assert all(math.isnan(group.tipping_loss) for group in audit.groups)
        assert not re.search("counting no one|unseen", audit.summary)


def test_a_brier_audit_says_when_only_the_range_keeps_it_from_passing():
    def audit(rows, lean):
        y = np.arange(rows) % 2
        step = lean * np.linspace(0.5, 1, rows) * (2 * y - 1)
        return jbop.audit(y, np.full(rows, 0.5), 0.5 + step, ["a"] * rows, loss="brier")

    found = [audit(100, 0.02), audit(1000, 0.02), audit(100, -0.02), audit(10, 0.02)]
    assert [each.verdict for each in found] == ["undecided", "all_benefit", "undecided", "undecided"]
    assert ["can serve this model safely" in str(each) for each in found] == [True, False, False, False]
    assert (found[0].groups[0].worst, found[0].groups[0].guarantee) == (-1, "small-sample")


def test_identical_models_are_equally_calibrated():
    rng = np.random.default_rng(0)
    chances = rng.uniform(size=2000)
    audit = jbop.audit(
        rng.random(2000) < chances, chances, chances, ["a"] * 2000, metric="calibration", margin=0.02
    )
    assert audit.verdict == "none_harmed"
    # Clopper and Pearson's bound for no event in 2,000 rows, at half the level.
    assert_allclose([-audit.gamma.low, audit.gamma.high], 1 - 0.0125 ** (1 / 2000), rtol=1e-3)


def test_a_small_group_borrows_no_more_than_its_size_calls_for_and_the_audit_says_so():
    rng = np.random.default_rng(0)
    benefits = rng.normal(size=20_050)
    benefits[-3:] = -1000
    ids = np.where(np.arange(20_050) < 50, "small", "large")
    audit = jbop.audit_losses(100 + benefits, np.full(20_050, 100), ids)
    small = audit.groups[1]
    pooled = np.sqrt((50 * benefits[:50].var() + 20_000 * benefits[50:].var()) / 20_050)
    assert small.worst == pytest.approx(small.bop - np.sqrt(50) * pooled)
    assert small.worst > -100
    assert [note for note in audit.notes if "Other groups" in note] == [
        "Other groups have rare large losses, which a small group can miss by chance. So the lower bound of 1 group "
        "(small) allows for such a row, and is wider than from its own rows alone."
    ]


@pytest.mark.parametrize("loss", ["squared", "log"])
def test_out_of_fold_bounds_allow_for_the_noise_of_what_was_fitted(loss):
    rng = np.random.default_rng(0)
    generic = rng.uniform(0.3, 0.7, 600)
    personalized = generic + rng.normal(0, 0.002, 600)
    rows = 1 * (rng.random(600) < generic), generic, personalized, np.arange(600) % 3
    plain, widened = (jbop.audit(*rows, loss=loss, out_of_fold=flag) for flag in (False, True))
    for before, after in zip(plain.groups, widened.groups, strict=True):
        noise = scipy.stats.norm.isf(0.025 / 3) * (0.5 if loss == "log" else before.generic) / 200
        distances = np.array([before.bop - before.low, before.high - before.bop])
        assert_allclose(
            [after.bop - after.low, after.high - after.bop], np.sqrt(2 * (distances**2 + noise**2))
        )


def test_an_out_of_fold_p_value_is_the_alpha_at_which_the_bound_reaches_zero():
    costs = 10 + np.random.default_rng(0).normal(0.5, size=100), np.full(100, 10)
    p_value = one_group(*costs, out_of_fold=True).groups[0].p_value
    assert 1e-4 < p_value < 0.5
    assert one_group(*costs, out_of_fold=True, alpha=p_value).gamma.low == pytest.approx(0, abs=1e-4)
