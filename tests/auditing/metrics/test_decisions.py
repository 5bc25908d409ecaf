"""The metrics that count decisions, and calibration."""

import json
from functools import partial

import numpy as np
import pytest
import scipy.stats
from numpy.testing import assert_allclose
from sklearn import metrics

import jbop
from tests.auditing.tables import assert_same, classifiers

Y, GENERIC, PERSONALIZED, GROUPS = classifiers(3000)
SEX, THRESHOLD = GROUPS["sex"], 0.4
WEIGHTS, CLUSTERS = np.random.default_rng(0).lognormal(0, 0.5, 3000), np.arange(3000) % 211


def net_benefit(y, decisions, sample_weight):
    _, false, _, true = metrics.confusion_matrix(
        y, decisions, sample_weight=sample_weight, normalize="all"
    ).ravel()
    return true - false * THRESHOLD / (1 - THRESHOLD)


ORACLES = {
    "accuracy": metrics.accuracy_score,
    "recall": metrics.recall_score,
    "sensitivity": metrics.recall_score,
    "specificity": partial(metrics.recall_score, pos_label=0),
    "precision": metrics.precision_score,
    "ppv": metrics.precision_score,
    "npv": partial(metrics.precision_score, pos_label=0),
    "f1": metrics.f1_score,
    "balanced_accuracy": metrics.balanced_accuracy_score,
    "net_benefit": net_benefit,
    "auc": metrics.roc_auc_score,
    "calibration": lambda y, p, sample_weight: abs(np.average(p - y, weights=sample_weight)),
}
OF_SCORES = ("auc", "calibration")


def options(metric):
    return {"metric": metric} | ({} if metric in OF_SCORES else {"threshold": THRESHOLD})


def figures(metric, rows, weights):
    models = (p if metric in OF_SCORES else p >= THRESHOLD for p in (GENERIC, PERSONALIZED))
    before, after = (ORACLES[metric](Y[rows], p[rows], sample_weight=weights[rows]) for p in models)
    return before, after, (before - after if metric == "calibration" else after - before)


@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["plain", "weighted"])
@pytest.mark.parametrize("metric", ORACLES)
def test_every_estimate_equals_scikit_learns(metric, weights):
    audit = jbop.audit(Y, GENERIC, PERSONALIZED, SEX, weights=weights, **options(metric))
    for group, rows in zip([*audit.groups, audit.overall], [SEX == "F", SEX == "M", Y >= 0], strict=True):
        expected = figures(metric, rows, np.ones(3000) if weights is None else weights)
        assert_allclose([group.generic, group.personalized, group.bop], expected, atol=1e-12)
        assert group.n == rows.sum()
        assert -1 < group.low < group.bop < group.high < 1
        assert (group.p_value < 0.05) == (group.low > 0 or group.high < 0)
    assert jbop.Audit.from_dict(json.loads(json.dumps(audit.to_dict()))) == audit


@pytest.mark.parametrize("metric", ["recall", "precision", "f1", "balanced_accuracy", "net_benefit", "auc"])
def test_clustered_standard_errors_equal_finite_differences_in_each_clusters_weight(metric):
    rows, clusters = np.arange(3000) < 600, np.arange(3000) % 31
    gain = figures(metric, rows, WEIGHTS)[2]
    slopes = [
        (figures(metric, rows, WEIGHTS * (1 + 1e-6 * (clusters == c)))[2] - gain) / 1e-6 for c in range(31)
    ]
    design = {"weights": WEIGHTS[rows], "clusters": clusters[rows]}
    audit = jbop.audit(Y[rows], GENERIC[rows], PERSONALIZED[rows], 0 * Y[rows], **design, **options(metric))
    assert audit.overall.standard_error == pytest.approx(
        np.sqrt(np.sum(np.square(slopes)) * 31 / 30), rel=1e-4
    )


@pytest.mark.parametrize("design", [(), (WEIGHTS, CLUSTERS)], ids=["plain", "design"])
@pytest.mark.parametrize("metric", ["accuracy", "recall", "f1", "net_benefit", "calibration"])
def test_saved_parts_merge_to_the_audit_in_memory(metric, design):
    def part(rows):
        chunk = (Y[rows], GENERIC[rows], PERSONALIZED[rows], SEX[rows], *(x[rows] for x in design))
        return jbop.PartialAudit.from_json(jbop.partial_audit([chunk], **options(metric)).to_json())

    whole = jbop.audit(
        Y,
        GENERIC,
        PERSONALIZED,
        SEX,
        **dict(zip(("weights", "clusters"), design, strict=False)),
        **options(metric),
    )
    assert_same(part(slice(7)).merge(part(slice(7, None))).audit(), whole)


def test_recall_is_mcnemars_test_on_the_events():
    group = jbop.audit(Y, GENERIC, PERSONALIZED, 0 * Y, **options("recall")).groups[0]
    change = (PERSONALIZED >= THRESHOLD).astype(int)[Y == 1] - (GENERIC >= THRESHOLD)[Y == 1]
    expected = scipy.stats.binomtest((change > 0).sum(), (change != 0).sum()).pvalue
    assert (group.p_value, group.units, group.guarantee) == (
        pytest.approx(expected, rel=1e-4),
        Y.sum(),
        "proven",
    )


def test_calibration_follows_its_formula():
    audit = jbop.audit(Y, GENERIC, PERSONALIZED, 0 * Y, metric="calibration", method="t").groups[0]

    def interval(s0, s1):
        return scipy.stats.ttest_1samp(s0 * (GENERIC - Y) - s1 * (PERSONALIZED - Y), 0).confidence_interval(
            0.975
        )

    low = min(max(interval(s0, s1).low for s0 in (1, -1)) for s1 in (1, -1))
    high = max(min(interval(s0, s1).high for s1 in (1, -1)) for s0 in (1, -1))
    assert_allclose([audit.low, audit.high], [low, high])


def test_a_bias_that_shrinks_and_changes_sign_is_a_gain():
    y = np.arange(20_000) % 5 == 0
    jitter = np.random.default_rng(0).uniform(-0.01, 0.01, (2, 20_000))
    audit = jbop.audit(y, 0.1 + jitter[0], 0.23 + jitter[1], 0 * y, metric="calibration")
    assert (audit.verdict, audit.gamma.estimate) == ("all_benefit", pytest.approx(0.07, abs=1e-3))


@pytest.mark.parametrize("metric", ["recall", "precision", "f1", "balanced_accuracy"])
def test_an_undefined_metric_never_counts_as_zero(metric):
    y, before, after = np.repeat([[1, 0, 1], [1, 1, 1], [0, 1, 0], [0, 0, 0], [0, 0, 0]], 100, 0).T
    audit = jbop.audit(y, before, after, ["a"] * 400 + ["b"] * 100, metric=metric, margin=0.5)
    gaining, empty = audit.to_dict()["groups"]
    assert (audit.verdict, gaining["verdict"], audit.gamma.estimate) == (
        "undecided",
        "benefits",
        gaining["bop"],
    )
    assert [empty[name] for name in ("generic", "personalized", "bop", "low", "high")] == [None] * 5


def test_thresholds():
    def flagged(threshold, scores=(0.2, 0.1, 0.3, 0.7), **options):
        group = jbop.audit(
            [1] * 4, scores, scores, [0] * 4, threshold=threshold, **options or {"metric": "recall"}
        ).overall
        return 4 * group.generic, 4 * group.personalized

    assert flagged(0.2) == (3, 3)
    assert flagged(0.7, np.float32([0.2, 0.1, 0.3, 0.7])) == (1, 1)
    assert flagged((0.1, 0.3)) == (4, 2)
    assert flagged(0.2, loss="zero_one") == (1, 1)
    assert flagged(0.0, (-2.0, -1.0, 0.0, 3.0)) == (2, 2)
    for threshold, options, message in [
        ((0.1, 0.3), {"metric": "net_benefit"}, "one number"),
        (0.2, {"loss": "brier"}, "applies only"),
        (20, {}, "no score outside"),
        (0.5, {"loss": "brier", "metric": "recall"}, "one thing"),
        (0.5, {"loss": "recall"}, 'metric="recall"'),
    ]:
        with pytest.raises(jbop.InputError, match=message):
            flagged(threshold, **options)
