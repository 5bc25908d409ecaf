"""γ's interval holds its level, by simulation. `python -m bench.validity` is the full study."""

from dataclasses import replace

import numpy as np
import pytest

import jbop
from bench.validity import gates, looks, out_of_fold
from bench.validity import populations as pop
from bench.validity.batch import check_against_audit, simulate
from bench.validity.exact import greatest_miss
from bench.validity.sampling import draw_audits, true_bops
from bench.validity.table import exceeds
from jbop.stats.inference.estimates import MIN_IN_DENOMINATOR


def audits(layout, repetitions, **options):
    rng = np.random.default_rng(0)
    return [jbop.audit(**(draw_audits(rng, layout, 1) | options)) for _ in range(repetitions)]


def holds_its_level(layout, repetitions, method="guarded", **options):
    """Each end may miss 2.5% of the time, within Monte Carlo error. Having no bound does not count."""
    gamma = true_bops(layout).min()
    found = simulate(np.random.default_rng(0), layout, repetitions, [method], **options)[method]
    low, high = found.low, found.high
    assert np.isfinite(high - low).mean() > 0.95
    return not (exceeds(low > gamma, 0.025) or exceeds(high < gamma, 0.025))


def test_sixteen_tied_groups_of_100():
    assert holds_its_level([(pop.zero_one(0.2), 100, 16)], 400)


def test_groups_of_10_beside_groups_of_10_000():
    assert holds_its_level([(pop.zero_one(0.5), 10, 2), (pop.zero_one(0.5), 10_000, 2)], 300)


@pytest.mark.parametrize(("method", "holds"), [("guarded", True), ("t", False)])
def test_log_loss_on_rare_events_where_the_t_method_fails(method, holds):
    rare = pop.risks("log", 0.05)
    assert holds_its_level([(rare, 100, 1)], 400, method=method) == holds
    assert holds_its_level([(rare.swapped(), 100, 8)], 100, method=method) == holds


def test_a_clear_gain_or_harm_is_found():
    gaining = pop.zero_one(0.3, gain=0.15)
    assert {audit.verdict for audit in audits([(gaining, 500, 4)], 30)} == {"all_benefit"}
    harmed = audits([(gaining.swapped(), 500, 1), (gaining, 500, 3)], 30)
    assert {(audit.verdict, audit.groups[0].verdict) for audit in harmed} == {("some_harmed", "harmed")}


def test_clusters_with_a_correlation_of_one_half():
    layout = [(pop.clustered_costs("normal", 5), 30, 1)]
    assert holds_its_level(layout, 300)
    assert not holds_its_level(layout, 100, clusters=None)


def test_weights():
    layout = [(pop.weighted(pop.zero_one(0.5, gain=0.3), 0.5, tilt=1.5), 100, 1)]
    assert holds_its_level(layout, 300)
    assert not holds_its_level(layout, 50, weights=None)


@pytest.mark.parametrize("population", [pop.undersampled(0.05, 10), pop.harmed_clusters(0.05, 4, 10)])
def test_a_range_gives_no_bound_for_a_few_weighted_or_clustered_units(population):
    audit = audits([(population, 29, 8), (population, 30, 1)], 1, loss_range=(0, 1))[0]
    assert [group.guarantee for group in audit.groups] == ["none"] * 8 + ["asymptotic"]
    assert [np.isfinite(group.low) for group in audit.groups] == [False] * 8 + [True]
    assert "it takes 30" in " ".join(audit.notes)


def test_auc_at_its_least_class_count():
    unequal = pop.scores((0.5, 0.995), 0, event_share=0.5)
    assert holds_its_level([(unequal, 2 * MIN_IN_DENOMINATOR, 1)], 600)
    assert audits([(unequal, 2 * MIN_IN_DENOMINATOR - 2, 1)], 1)[0].gamma.low == -np.inf


def test_auc_of_a_model_that_fails_on_rare_events_where_delong_fails():
    layout = [(pop.scores((0.85, 0.85), 0.99, event_share=0.2, missed=0.02), 300, 1)]
    assert holds_its_level(layout, 300)
    assert not holds_its_level(layout, 100, method="t")


def test_a_hidden_harm_needs_a_range_or_the_unit_scale_but_the_tipping_loss_stays_true():
    assert holds_its_level([(pop.hidden_harm(), 100, 1)], 400)
    large = pop.hidden_harm(scale=100)
    assert holds_its_level([(large, 100, 1)], 400, loss_range=(0, 100))
    found = simulate(np.random.default_rng(0), [(large, 100, 1)], 400)["guarded"]
    caps = found.tipping_loss[found.low > 0]
    assert exceeds(found.low > 0, 0.025)
    benefits = large.generic - large.personalized
    assert not exceeds(np.array([np.maximum(benefits, -cap).mean() <= 0 for cap in caps]), 0.025)


@pytest.mark.parametrize("name", ["brier", "calibration"])
def test_broken_scores_where_the_t_method_fails(name):
    broken = pop.broken_scores(name, 0.01)
    assert holds_its_level([(broken, 100, 1)], 400)
    assert holds_its_level([(pop.with_any_weights(broken, 0.5), 100, 1)], 400)
    assert not holds_its_level([(broken, 100, 1)], 400, method="t")


def test_out_of_fold_bounds_of_nested_models_with_20_folds():
    case = out_of_fold.Nested("linear", "squared", 0.0, runs=150, rows=1000)
    found = out_of_fold.misses(np.random.default_rng(0), case, 20)
    assert {method: line["falls_short"] for method, line in found.items()} == {
        "guarded": "",
        "not widened": "yes",
    }


def test_a_skewed_loss_holds_its_level():
    assert holds_its_level([(pop.regression("squared", "lognormal").swapped(), 30, 16)], 60)


def test_stopping_at_the_first_gain_is_safe_only_with_the_anytime_method():
    cell = looks.Looks("", looks.wins_and_losses, groups=1, rows=40, looks=15, runs=400)
    bounds = looks.gamma_bounds(np.random.default_rng(0), cell)
    is_short = {method: exceeds((low > 0).any(0), 0.025) for method, (low, _) in bounds.items()}
    assert is_short == {"anytime": False, "guarded": True}


@pytest.mark.parametrize("harm", [0.19, -0.12])
def test_the_gates_of_the_study_know_their_true_gains(harm):
    candidates = [gates.harming(metric, cell, harm) for cell, metric in enumerate(gates.METRICS[:2])]
    assert gates.outcomes(np.random.default_rng(0), candidates, 0.0) == (harm < 0, harm > 0, True)


def test_the_exact_chance_of_a_false_gain_under_zero_one_loss():
    assert 0.015 < greatest_miss(9, 0.025, bop=0.0) <= 0.025


@pytest.mark.parametrize("groups", [1, 16, 256])
@pytest.mark.parametrize("rows", [5, 20])
def test_no_exact_miss_rate_exceeds_its_level_under_zero_one_loss(rows, groups):
    level = 0.025 / groups
    assert 0.5 * level < greatest_miss(rows, level) <= level * (1 + 1e-4)  # the integral's accuracy


@pytest.mark.parametrize(
    "make",
    [
        lambda: pop.risks("brier", 0.05),
        lambda: pop.with_any_weights(pop.alerts("specificity", 0.3), 1),
        lambda: pop.weighted(pop.clustered_zero_one(0.2, 3), 0.5),
        lambda: pop.scores((0.7, 0.8), 0.5, event_share=0.5),
    ],
)
def test_the_batches_of_the_study_equal_single_audits(make):
    layout = [(make(), 60, 2), (make(), 12, 1)]
    samples, truth = draw_audits(np.random.default_rng(1), layout, 5), true_bops(layout)
    for method, batch in simulate(np.random.default_rng(1), layout, 5, ["guarded", "t"]).items():
        check_against_audit(batch, samples, truth, method)
        with pytest.raises(AssertionError):
            check_against_audit(replace(batch, high=batch.high + 1e-4), samples, truth, method)
