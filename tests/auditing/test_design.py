"""Weights and clusters."""

import numpy as np
import pytest
import scipy.stats
import statsmodels.api as sm
from numpy.testing import assert_allclose

import jbop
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
    unit = np.unique(np.arange(len(b)) if clusters is None else clusters[IDS == 0], return_inverse=True)[1]
    mean, unit_weights, count = np.average(b, weights=w), np.bincount(unit, w), unit.max() + 1
    values = mean + count / w.sum() * np.bincount(unit, w * (b - mean))
    heaviest, unit_means = unit_weights.max(), np.bincount(unit, w * b) / unit_weights
    by_unit = heaviest * np.cbrt(unit_weights / heaviest) * (unit_means - mean)
    reach = heaviest * (np.array([-3, 3]) - mean) if loss_range else np.r_[by_unit, w.max() * (b - mean)]
    worst, best = mean + count / w.sum() * np.array([reach.min(), reach.max()])
    m2, m3, below, above = values.var(), scipy.stats.moment(values, 3), mean - worst, best - mean
    inner = mean + ((above - below) * m2 - m3) / (below * above - m2)
    table = np.array([worst, inner, best])
    counts = np.linalg.solve(np.vander(table, increasing=True).T, [(values**k).sum() for k in range(3)])
    guarded = np.quantile(
        np.random.default_rng(1).dirichlet(counts + np.eye(3)[0], 2_000_000) @ table, 0.0125
    )
    t = scipy.stats.ttest_1samp(values, 0).confidence_interval(0.975).low
    low = audit(weights=WEIGHTS, clusters=clusters, loss_range=loss_range).groups[0].low
    assert_allclose(mean - low, mean - min(guarded, t), rtol=5e-3)  # about four times the Monte Carlo error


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
    repeated = jbop.audit_losses(
        np.tile(BENEFITS, 5), np.zeros(4500), np.tile(IDS, 5), clusters=np.arange(4500) % 900
    )
    assert_allclose([repeated.gamma.low, repeated.gamma.high], [audit().gamma.low, audit().gamma.high])


def test_the_bootstrap_resamples_clusters():
    drawn, t = (
        audit(weights=WEIGHTS, clusters=CLUSTERS, method=method).overall for method in ("bootstrap", "t")
    )
    assert_allclose([drawn.low, drawn.high], [t.low, t.high], atol=0.3 * t.standard_error)
