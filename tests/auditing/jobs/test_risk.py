import json

import numpy as np
import pytest
import scipy.stats
from numpy.testing import assert_allclose

import jbop

GROUPS = np.repeat(["a", "b", "c"], [5, 40, 400])


def test_an_error_rate_gets_clopper_and_pearsons_interval():
    errors = np.random.default_rng(0).random(445) < 0.2
    risks = jbop.audit_risk(errors, GROUPS, loss_range=(0, 1))
    tests = [scipy.stats.binomtest(errors[name == GROUPS].sum(), (name == GROUPS).sum()) for name in "abc"]
    for group, test in zip(risks.to_dict()["groups"], tests, strict=True):
        expected = [test.n, test.statistic, *test.proportion_ci(1 - 0.05 / 3)]
        assert_allclose([group[name] for name in ("n", "risk", "low", "high")], expected, atol=1e-5)
    assert risks.worst.high == pytest.approx(max(test.proportion_ci().high for test in tests), abs=1e-5)
    assert risks.worst.high <= float(risks.summary.split()[-1].rstrip(".")) < risks.worst.high + 1e-4


def test_without_a_range_small_groups_have_no_bound_and_the_others_are_wider_than_t():
    losses = np.random.default_rng(0).exponential(size=445)
    risks = jbop.audit_risk(losses, GROUPS)
    small, _, large = json.loads(json.dumps(risks.to_dict(), allow_nan=False))["groups"]
    t = scipy.stats.ttest_1samp(losses[45:], 0).confidence_interval(1 - 0.05 / 3)
    assert (small["low"], small["high"], large["risk"]) == (None, None, pytest.approx(losses[45:].mean()))
    assert t.low - 0.01 < large["low"] <= t.low + 1e-12 < t.high < large["high"]
    assert "no limit can be put on the true risk of 1 group" in str(risks).replace("\n", " ")
    assert "does not cover 1 group under 30 rows" in jbop.audit_risk(losses, GROUPS, min_rows=30).summary


def test_a_loss_outside_its_range_is_refused():
    with pytest.raises(jbop.InputError, match=r"losses \(first at row 1\): has a cost of 3"):
        jbop.audit_risk([1, 3], ["a", "a"], loss_range=(1, 2))
