"""Counts of people, figures without exponents, and names that do not turn on rounding."""

import re
from dataclasses import replace

import numpy as np
import pytest

import jbop
from jbop.auditing.views.findings import worst_first
from jbop.auditing.views.text import number, plain


def clinic(**options):
    """Of 2,000 people, 400 are cases. The new model finds 30 more of them, with 8 more false alarms."""
    columns = [[1, 1, 1, 0, 0, 0], [1, 0, 0, 1, 0, 0], [1, 1, 0, 1, 1, 0]]
    y, generic, personalized = np.repeat(columns, [200, 30, 170, 50, 8, 1542], axis=1)
    return jbop.audit(y, generic, personalized, ["a"] * 2000, **options)


@pytest.mark.parametrize(
    ("options", "count"),
    [
        ({"metric": "sensitivity"}, "150 more cases found in 10,000 people"),
        ({"metric": "specificity"}, "40 more false alarms in 10,000 people"),
        ({"metric": "accuracy"}, "110 fewer wrong decisions in 10,000 people"),
        ({"loss": "zero_one"}, "110 fewer wrong decisions in 10,000 people"),
        ({"metric": "net_benefit", "threshold": 0.2}, "140 more cases found in 10,000 people, net of false"),
        (
            {"metric": "precision"},
            f"{1e4 * (58 / 288 - 50 / 250):.0f} more false alarms in 10,000 people flagged",
        ),
        ({"metric": "npv"}, f"{1e4 * (200 / 1750 - 170 / 1712):.0f} fewer cases missed in 10,000 people not"),
        # With weights, the rows' share of cases is not the population's.
        ({"metric": "recall", "weights": 1 + np.arange(2000) % 2}, "750 more cases found in 10,000 cases"),
        ({"loss": "zero_one", "clusters": np.arange(2000) // 2}, "110 fewer wrong decisions in 10,000 rows"),
    ],
)
def test_an_effect_on_decisions_is_also_a_count(options, count):
    assert f"which is about {count}" in clinic(**options).summary


def test_a_count_does_not_give_the_number_of_cases_away():
    assert "750 more cases found in 10,000 cases" in clinic(metric="recall").hide_small_groups(5).summary


def test_an_alarm_counts_the_harm_in_its_batch():
    monitor = jbop.Monitor(loss="zero_one", num_groups=1)
    y = np.ones(400, int)
    monitor = monitor.update(y, y, np.arange(400) >= 100, ["a"] * 400, label="May")
    assert "In May, a had about 2,500 more wrong decisions in 10,000 people." in monitor.summary


def test_small_and_large_figures_have_no_exponent():
    assert [number(x, signed=True) for x in (6.44e-5, -1.234e-9, 2.5e8)] == [
        "+0.0000644",
        "-0.00000000123",
        "+250,000,000",
    ]
    assert [plain(x) for x in (1e-5, 0.25, 2e6, 0)] == ["0.00001", "0.25", "2,000,000", "0"]


@pytest.mark.parametrize("scale", [1e-6, 1e9])
def test_no_report_has_an_exponent(scale):
    before, after = scale * np.random.default_rng(0).random((2, 400))
    groups = np.arange(400) % 2
    options = {"margin": scale / 100, "epsilon": scale / 50}
    audit = jbop.audit_losses(before, after, groups, **options)
    gate = jbop.Gate({("new", "given"): audit})
    results = audit, gate, jbop.plan(audit, epsilon=scale / 50), jbop.audit_risk(before, groups)
    for text in *map(str, results), audit.to_html(), gate.to_html():
        assert not re.search(r"\de[-+−]\d", text)


def test_a_plan_is_offered_only_where_there_is_one():
    y, generic, personalized = np.random.default_rng(0).integers(0, 2, (3, 200))
    for metric, has_plan in ("recall", True), ("precision", False):
        audit = jbop.audit(y, generic, personalized, ["a"] * 200, metric=metric)
        assert "Next step: collect more rows" in audit.summary
        assert ("jbop.plan" in audit.summary) == ("with an epsilon" in audit.to_html()) == has_plan


def test_rounding_neither_shows_nor_decides_which_groups_are_named():
    y = np.arange(400) % 2
    audit = jbop.audit(
        y, np.arange(400) // 2 % 2, np.arange(400) // 4 % 2, np.arange(400) // 80, loss="zero_one"
    )
    assert {group.bop for group in audit.groups} == {0}
    for noise in np.random.default_rng(0).normal(0, 1e-17, (5, 5)).tolist():
        groups = tuple(replace(group, bop=bop) for group, bop in zip(audit.groups, noise, strict=True))
        noisy = replace(audit, groups=groups, gamma=replace(audit.gamma, estimate=min(noise)))
        assert str(noisy) == str(audit)
    lower = replace(audit.groups[3], bop=-1e-8)
    assert worst_first([*audit.groups[:3], lower], 2) == [lower, audit.groups[0]]
