"""Weights and clusters."""

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

import jbop
from tests.auditing.guard_oracle import lower_bound, units_and_worst
from tests.auditing.tables import assert_same, bops, small_audit

rng = np.random.default_rng(0)
CLUSTERS, IDS, WEIGHTS = rng.integers(80, size=900), rng.integers(2, size=900), rng.lognormal(0, 0.5, 900)
BENEFITS = rng.uniform(-1, 1, 80)[CLUSTERS] + rng.uniform(0, 1, 900)


def audit(**options):
    return jbop.audit_losses(BENEFITS, np.zeros(900), IDS, **options)


@pytest.mark.parametrize(("weights", "clusters"), [(WEIGHTS, None), (None, CLUSTERS), (WEIGHTS, CLUSTERS)])
def test_standard_errors_equal_statsmodels(weights, clusters):
    result = audit(weights=weights, clusters=clusters)
    for group, rows in zip([*result.groups, result.overall], [IDS == 0, IDS == 1, IDS >= 0], strict=True):
        model = sm.WLS(BENEFITS[rows], np.ones(rows.sum()), 1 if weights is None else weights[rows])
        fit = (
            model.fit(cov_type="HC1")
            if clusters is None
            else model.fit(cov_type="cluster", cov_kwds={"groups": clusters[rows]})
        )
        assert_allclose([group.bop, group.standard_error], [fit.params[0], fit.bse[0]])


@pytest.mark.parametrize("loss_range", [None, (-1, 2)])
@pytest.mark.parametrize("clusters", [None, CLUSTERS])
def test_the_lower_bound_equals_a_brute_force(clusters, loss_range):
    b, w = BENEFITS[IDS == 0], WEIGHTS[IDS == 0]
    unit = None if clusters is None else clusters[IDS == 0]
    # The mean costs lie between 0 and 1, and the rows seen reach 1 only on the upper side.
    assert 0.01 < np.average(b, weights=w) < 1 < b.max()
    values, worst = units_and_worst(b, w, unit, -3 if loss_range else None, bool(loss_range))
    if not loss_range:
        worst = min(worst, units_and_worst(b, w, unit, -1)[1])
    best = -units_and_worst(-b, w, unit, -3 if loss_range else None, bool(loss_range))[1]
    mean = values.mean()
    expected = lower_bound(values, worst, best, 0.0125)
    low = audit(weights=WEIGHTS, clusters=clusters, loss_range=loss_range).groups[0].low
    assert_allclose(mean - low, mean - expected, rtol=5e-3)  # about four times the Monte Carlo error


@pytest.mark.parametrize("effect", [0, 0.3, 3])
def test_the_added_cluster_among_very_unequal_ones(effect):
    rng = np.random.default_rng(0)
    clusters = np.repeat(np.arange(40), np.where(np.arange(40) < 16, 2, rng.integers(20, 136, 40)))
    b = rng.normal(size=len(clusters)) - effect * rng.lognormal(size=40)[clusters]
    w = rng.lognormal(0, 0.3, len(b))
    (group,) = jbop.audit_losses(b + 100, 0 * b + 100, 0 * clusters, weights=w, clusters=clusters).groups
    expected = units_and_worst(b, w, clusters)[1], -units_and_worst(-b, w, clusters)[1]
    assert_allclose([group.worst, group.best], expected)


def test_scale_of_weights_changes_nothing_and_zero_drops_a_row():
    assert_same(audit(weights=1e20 * WEIGHTS), audit(weights=WEIGHTS))
    assert_same(audit(weights=np.full(900, 0.3)), audit())
    assert_same(small_audit(weights=[2, 2, 2, 2]), small_audit())
    dropped = small_audit(weights=[1, 1, 1, 0])
    assert (dropped.rows["dropped"], bops(dropped)) == (1, [0.5, 1])


def test_the_floor_of_thirty_counts_clusters():
    result = audit(clusters=CLUSTERS % 29)
    assert (result.groups[0].units, result.gamma.low) == (29, -np.inf)


def test_repeating_rows_within_clusters_adds_no_confidence():
    def gamma(copies):
        costs = np.tile(BENEFITS + 5, copies), np.full(900 * copies, 5)
        return jbop.audit_losses(*costs, np.tile(IDS, copies), clusters=np.arange(900 * copies) % 900).gamma

    assert_allclose([gamma(5).low, gamma(5).high], [gamma(1).low, gamma(1).high])


def test_the_bootstrap_resamples_clusters():
    drawn, t = (
        audit(weights=WEIGHTS, clusters=CLUSTERS, method=method).overall for method in ("bootstrap", "t")
    )
    assert_allclose([drawn.low, drawn.high], [t.low, t.high], atol=0.3 * t.standard_error)
