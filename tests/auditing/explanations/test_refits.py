from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

import jbop
from bench.validity.refits import verdicts
from jbop import InputError, PythonModel, audit_explanations
from tests.auditing.explanations.test_explanations import GROUPS, ROWS, X, linear_pair
from tests.explain.models import masked_rows

_rng = np.random.default_rng(1)
# `[models, refits, columns]`
SLOPES = np.array([1.0, 1.6])[:, None, None] * _rng.normal(1, 0.05, (2, 4, 6))
SIDES = [
    [PythonModel(lambda x, w=w: x @ w, X, baseline=0, attributions=X * w) for w in side] for side in SLOPES
]
COSTS = np.array([[((X - masked_rows(X, X * w, 2, 0)[0]) @ w) ** 2 for w in side] for side in SLOPES])


def sufficiency(**options):
    return audit_explanations(*SIDES, GROUPS, r=2, loss="squared", **options).sufficiency


@pytest.mark.parametrize("options", [{}, {"weights": 1 + np.arange(ROWS) % 3}, {"method": "bootstrap"}])
def test_each_bound_moves_out_by_the_spread_of_the_refits(options):
    found, plain = sufficiency(**options), jbop.audit_losses(*COSTS.mean(1), GROUPS, **options)
    members = [GROUPS["sex"] == "F", GROUPS["sex"] == "M", np.ones(ROWS)]
    cases = zip(
        (*found.groups, found.overall), (*plain.groups, plain.overall), members, (4, 4, 2), strict=True
    )
    for group, narrow, rows, tails in cases:
        means = np.average(COSTS, 2, rows * options.get("weights", 1))
        reach = stats.t.isf(0.05 / tails, 3) * np.sqrt(means.var(1, ddof=1).sum() / 4)
        expected = narrow.bop + np.hypot(np.array([narrow.low, narrow.high]) - narrow.bop, reach) * [-1, 1]
        np.testing.assert_allclose([group.low, group.high], expected)
    assert found.settings["refits"] == 4
    assert jbop.Audit.from_dict(found.to_dict()) == found


def test_a_p_value_is_the_alpha_at_which_the_interval_reaches_zero():
    for place, group in enumerate(sufficiency().groups):
        assert 1e-4 < group.p_value < 0.4
        above, below = (
            sufficiency(alpha=group.p_value * factor).groups[place].high for factor in (0.999, 1.001)
        )
        assert below < 0 < above


def test_curves_include_the_noise_of_training():
    result = audit_explanations(*SIDES, GROUPS, r=2, loss="squared", curves=[2], method="t")
    curves, own = result.curves["sufficiency"], COSTS[1][:, GROUPS["sex"] == "F"]
    np.testing.assert_allclose(curves.bop.low[0], [group.low for group in result.sufficiency.groups])
    reach = [stats.t.isf(0.05 / 4, len(means) - 1) * stats.sem(means) for means in (own.mean(0), own.mean(1))]
    assert curves.personalized.high[0, 0] == pytest.approx(own.mean() + np.hypot(*reach))
    np.testing.assert_allclose(result.benefits["sufficiency"], (COSTS[0] - COSTS[1]).mean(0))
    np.testing.assert_allclose(result.attributions["generic"], X[None] * SLOPES[0][:, None])


def test_the_result_says_what_it_covers():
    generic, personalized = linear_pair(outputs="logits")
    one, copies = (
        audit_explanations(*sides, GROUPS, r=2, loss="zero_one").sufficiency
        for sides in ((generic, personalized), ([generic] * 3, [personalized] * 3))
    )
    assert any("describe these two fits" in note for note in one.notes)
    assert not any("these two fits" in note for note in copies.notes)
    assert sum("show no noise of training" in note for note in copies.notes) == 2
    assert {group.guarantee for group in copies.groups} == {"asymptotic"}
    np.testing.assert_allclose(
        *([(g.low, g.high, g.p_value) for g in audit.groups] for audit in (one, copies))
    )


def test_refits_keep_the_level_that_one_pair_loses_and_find_a_real_effect():
    def decided(runs, refits, has_effect):
        counts = verdicts(runs, refits, "squared", 2000, has_effect=has_effect)
        return [runs - count["undecided"] for count in counts.values()]

    assert min(decided(15, 1, False)) > stats.binom.isf(0.01, 15, 0.05)
    assert max(decided(40, 3, False)) <= stats.binom.isf(0.05, 40, 0.05)
    assert verdicts(5, 5, "squared", 2000, has_effect=True)["incomprehensiveness"]["all_benefit"] >= 4


@pytest.mark.parametrize(
    ("generic", "personalized", "message"),
    [
        (SIDES[0][:2], SIDES[1][:2], "at least 3 refits, not 2 and 2"),
        (SIDES[0], SIDES[1][0], "not 4 and 1"),
        ([], [], "not 0 and 0"),
        (SIDES[0], [*SIDES[1][:3], len], r"personalized\[3\]: must be a jbop.JaxModel"),
        (SIDES[0], [*SIDES[1][:3], replace(SIDES[1][3], x=X[:, :4])], r"personalized\[3\].x.*must be alike"),
        (SIDES[0], [*SIDES[1][:3], replace(SIDES[1][3], baseline="mean")], "has mean where .* has given"),
    ],
)
def test_unusable_refits_are_named(generic, personalized, message):
    with pytest.raises(InputError, match=message):
        audit_explanations(generic, personalized, GROUPS, r=2, loss="squared")
