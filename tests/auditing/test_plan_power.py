"""The planner keeps its word: audits at the planned sizes pass as often as planned."""

import numpy as np
import pytest
from scipy import special

import jbop
from bench.validity import plans
from bench.validity.batch import estimates_of, summary_of

MODELS = ("generic", "personalized")


def errors(rng, rows, gain, rate=0.1):
    rate = max(rate, gain)
    benefit = rng.choice([1, -1, 0], rows, p=[(rate + gain) / 2, (rate - gain) / 2, 1 - rate])
    return {"y": np.ones(rows, int), "generic": 1 * (benefit <= 0), "personalized": 1 * (benefit >= 0)}


def rare_errors(rng, rows, gain):
    return errors(rng, rows, gain, rate=0.0)


def regression(rng, rows, gain, noise=0.5):
    """Each model errs in its own way, and the generic one by more."""
    y, before, after = rng.normal(size=(3, rows))
    return {"y": y, "generic": np.sqrt(noise + gain) * before, "personalized": np.sqrt(noise) * after}


def weighted_errors(rng, rows, gain):
    return errors(rng, rows, gain) | {"weights": rng.choice([1.0, 2.0, 5.0], rows)}


def gaussian(rng, rows, gain):
    """Under absolute loss the benefit is `gain` plus a standard normal."""
    return {
        "y": np.zeros(rows),
        "generic": 20 + gain + rng.normal(size=rows),
        "personalized": np.full(rows, 20.0),
    }


def clustered(rng, rows, gain):
    """Clusters of four rows with a correlation of one half."""
    clusters = np.arange(rows) // 4
    return gaussian(rng, rows, gain + rng.normal(size=rows)[clusters]) | {"clusters": clusters}


def rankings(rng, rows, gain):
    y = rng.random(rows) < 0.3
    shared, before, after = rng.normal(size=(3, rows))
    lift = 2 * special.ndtri([0.7, 0.7 + gain])
    return {"y": y, "generic": shared + before + lift[0] * y, "personalized": shared + after + lift[1] * y}


def weighted_rankings(rng, rows, gain):
    return rankings(rng, rows, gain) | {"weights": rng.choice([1.0, 2.0], rows)}


def alerts(rng, rows, gain):
    """Three rows in ten are events, and on those the recall rises by `gain`."""
    y = 1 * (rng.random(rows) < 0.3)
    on_events, on_others = errors(rng, rows, gain), errors(rng, rows, 0.0)
    return {"y": y} | {name: np.where(y, on_events[name], 1 - on_others[name]) for name in MODELS}


def net_alerts(rng, rows, gain):
    return alerts(rng, rows, gain / 0.3)


def pilot_of(draw, rng, gain, options):
    declared = {"num_groups": 2} if options.get("method") == "anytime" else {}
    return jbop.audit(**draw(rng, 40_000, gain), groups=np.arange(40_000) // 20_000, **options, **declared)


def share_passing(draw, rng, rows, gain, options, margin=0.0, level=0.025, repeats=2500):
    """Audit many samples as the groups of one call, and read off the bound that the verdict rests on."""
    samples = draw(rng, rows * repeats, gain) | {"groups": np.repeat(np.arange(repeats), rows)} | options
    method = options.get("method", "guarded")
    estimates, _ = estimates_of(summary_of(samples), method, None, "out_of_fold" in options)
    lows = estimates.intervals.low(level)
    assert lows.shape == (repeats,)
    return np.mean(lows > -margin)


def check_power(draw, gain, options, margin=0.0):
    """A plan gives its power to within 0.05. Only the allowance for the pilot's noise may add more than that."""
    rng = np.random.default_rng(0)
    pilot = pilot_of(draw, rng, gain, options)
    rows = jbop.plan(pilot, epsilon=gain, margin=margin).groups[0].n_needed
    power = share_passing(draw, rng, rows, gain, options, margin) ** 2
    assert power >= 0.75
    if power > 0.85:
        rows = plans.trusting_size(pilot, gain, margin)
        assert share_passing(draw, rng, rows, gain, options, margin) ** 2 == pytest.approx(0.8, abs=0.05)


CASES = {
    "zero_one": (errors, 0.05, {"loss": "zero_one"}),
    "no_losses": (rare_errors, 0.05, {"loss": "zero_one"}),
    "squared": (regression, 0.6, {"loss": "squared"}),
    "t": (regression, 0.8, {"loss": "squared", "method": "t"}),
    "bernstein": (errors, 0.2, {"loss": "zero_one", "method": "bernstein"}),
    "declared_range": (regression, 3.0, {"loss": "squared", "loss_range": (0, 200)}),
    "weights": (weighted_errors, 0.08, {"loss": "zero_one"}),
    "clusters": (clustered, 0.45, {"loss": "absolute"}),
    "auc": (rankings, 0.11, {"loss": "auc"}),
    "weighted_auc": (weighted_rankings, 0.13, {"loss": "auc"}),
    "recall": (alerts, 0.08, {"metric": "recall"}),
    "net_benefit": (net_alerts, 0.025, {"metric": "net_benefit", "threshold": 0.2}),
    "anytime": (errors, 0.09, {"loss": "zero_one", "method": "anytime"}),
    "out_of_fold": (errors, 0.08, {"loss": "zero_one", "out_of_fold": True}),
}


@pytest.mark.parametrize("name", CASES)
def test_the_planned_size_has_the_planned_power(name):
    draw, gain, options = CASES[name]
    check_power(draw, gain, options)


@pytest.mark.parametrize(
    ("name", "gain", "margin"),
    [
        ("zero_one", 0.0, 0.05),
        ("zero_one", 0.0, 0.12),
        ("zero_one", 0.03, 0.03),
        ("squared", 0.0, 0.3),
        ("clusters", 0.0, 0.45),
        ("auc", 0.0, 0.11),
        ("recall", 0.0, 0.1),
    ],
)
def test_the_planned_size_has_the_planned_power_with_a_margin(name, gain, margin):
    draw, _, options = CASES[name]
    check_power(draw, gain, options, margin)


def test_few_plans_from_a_hundred_rows_fall_well_short():
    rng, case = np.random.default_rng(0), plans.CASES["squared loss, normal errors"]
    powers = plans.delivered_power(rng, case, plans.planned_sizes(rng, case, 100), 800)
    trusting, allowing = (powers < 0.7).mean(1)
    assert allowing <= 0.18 < trusting
    assert np.median(powers[1]) < 0.93


def test_a_candidate_of_a_gate_is_planned_at_the_gates_level():
    rng, options = np.random.default_rng(0), {"loss": "zero_one"}
    y, generic, personalized = errors(rng, 20_000, 0.06).values()
    gate = jbop.gate(y, generic, dict.fromkeys("abcd", personalized), 0 * y, metrics=["zero_one"])
    rows = jbop.plan(gate.audits["a", "zero_one"], epsilon=0.06).groups[0].n_needed
    assert share_passing(errors, rng, rows, 0.06, options, level=0.025 / 4) == pytest.approx(0.8, abs=0.03)


@pytest.mark.parametrize(
    ("draw", "assumed", "options"),
    [
        (errors, {"disagreement": 0.1}, {"loss": "zero_one"}),
        (gaussian, {"sigma": 1.0}, {"loss": "absolute"}),
    ],
)
def test_the_detectable_gain_has_the_planned_power(draw, assumed, options):
    gain = jbop.plan(epsilon=0.1, power=0.6, group_sizes=[150], **assumed).groups[0].detectable
    assert share_passing(draw, np.random.default_rng(1), 150, gain, options) == pytest.approx(0.6, abs=0.03)


def test_whole_audits_of_unlike_groups():
    rng, rates = np.random.default_rng(2), [0.0, 0.15, 0.4]
    sizes = [group.n_needed for group in jbop.plan(epsilon=0.1, disagreement=rates).groups]

    def verdict():
        parts = [errors(rng, rows, 0.1, rate) for rows, rate in zip(sizes, rates, strict=True)]
        columns = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        return jbop.audit(**columns, groups=np.repeat(np.arange(3), sizes), loss="zero_one").verdict

    assert np.mean([verdict() == "all_benefit" for _ in range(400)]) == pytest.approx(0.8, abs=0.05)


def test_a_plan_allows_for_the_rare_losses_that_small_groups_borrow():
    rng = np.random.default_rng(3)

    def audit(steady, skewed):
        noise = np.concatenate([rng.normal(size=steady), 3 * (1 - rng.chisquare(1, skewed))])
        return jbop.audit_losses(0.5 + noise, 0 * noise, np.repeat([0, 1], [steady, skewed]))

    sizes = [group.n_needed for group in jbop.plan(audit(20_000, 20_000), epsilon=0.5).groups]
    assert 0.75 < np.mean([audit(*sizes).verdict == "all_benefit" for _ in range(300)]) < 0.93
    # Alone, 60 steady rows would show a gain of 0.5.
    assert jbop.plan(audit(60, 20_000), epsilon=0.5).groups[0].detectable > 1
