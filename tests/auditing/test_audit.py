import json
from pathlib import Path

import jax
import numpy as np
import pytest
import scipy.stats
from numpy.testing import assert_allclose
from sklearn import metrics

import jbop
from tests.auditing.tables import assert_same, bops, classifiers, small_audit

REFERENCE = json.loads((Path(__file__).parents[1] / "reference/adult_audit.json").read_text())


def shifted(means, rows=400, **options):
    benefits = np.tile([-1.0, 1.0], len(means) * rows // 2) + np.repeat(means, rows)
    return jbop.audit_losses(benefits, 0 * benefits, np.repeat(list("abcd")[: len(means)], rows), **options)


@pytest.mark.parametrize("loss", ["zero_one", "brier"])
def test_the_reference_audits(loss):
    table, expected = jbop.datasets.load_adult_predictions(), REFERENCE[loss]
    audit = jbop.audit(
        table.pop("y"), table.pop("generic"), table.pop("personalized"), table, loss=loss
    ).to_dict()
    assert audit["verdict"] == expected["verdict"]
    tolerances = [1e-4 * (group["high"] - group["low"]) / 2 for group in expected["groups"]]
    assert audit["gamma"] == pytest.approx(expected["gamma"], abs=min(tolerances))
    for group, reference, tolerance in zip(audit["groups"], expected["groups"], tolerances, strict=True):
        assert (group["key"], group["n"]) == (reference["key"], reference["n"])
        assert group["bop"] == pytest.approx(reference["bop"], abs=1e-7)
        assert [group["low"], group["high"]] == pytest.approx(
            [reference["low"], reference["high"]], abs=tolerance
        )


def test_zero_one_loss_gives_the_exact_mcnemar_test_and_a_proven_guarantee():
    wins, losses, ties = [1] * 14, [0] * 3, [1] * 149
    group = jbop.audit(
        [1] * 166, [0] * 14 + [1] * 152, wins + losses + ties, ["a"] * 166, loss="zero_one"
    ).groups[0]
    assert group.p_value == pytest.approx(scipy.stats.binomtest(14, 17).pvalue, rel=1e-4)
    assert group.guarantee == "proven"


@pytest.mark.parametrize(
    ("means", "margin", "verdict", "verdicts", "words"),
    [
        ([0.5, 0.11, 0.5, 0.5], 0, "all_benefit", ["benefits"] * 4, "all 4 groups gain"),
        ([0.5, -0.5], 0, "some_harmed", ["benefits", "harmed"], "harms 1 of 2 groups (b)"),
        ([0.5, -0.2], 0.4, "none_harmed", ["benefits", "not_harmed"], "(b), but it is within"),
        ([0.5, -0.2], 0.2, "undecided", ["benefits", "undecided"], "(b), and it may exceed"),
        ([0.0, 0.0], 0, "undecided", ["undecided"] * 2, "No gain is shown yet"),
    ],
)
def test_each_verdict(means, margin, verdict, verdicts, words):
    audit = shifted(means, margin=margin)
    assert (audit.verdict, [group.verdict for group in audit.groups]) == (verdict, verdicts)
    assert words in audit.summary


def test_levels_of_groups_gamma_and_overall_equal_scipy():
    values, ids = np.random.default_rng(0).normal(0.2, size=150), np.arange(150) % 3
    audit = jbop.audit_losses(values, 0 * values, ids, method="t", alpha=0.1)
    tests = [scipy.stats.ttest_1samp(values[ids == group], 0) for group in range(3)]
    for group, test in zip(audit.groups, tests, strict=True):
        assert_allclose([group.low, group.high], test.confidence_interval(1 - 0.1 / 3))
        assert_allclose(group.p_value, min(1, 3 * test.pvalue))
    assert_allclose(audit.gamma.low, min(test.confidence_interval(0.9).low for test in tests))
    assert audit.gamma.high == min(group.high for group in audit.groups)
    assert_allclose(
        [audit.overall.low, audit.overall.high], scipy.stats.ttest_1samp(values, 0).confidence_interval(0.9)
    )


@pytest.mark.parametrize("method", ["guarded", "t", "bootstrap", "bernstein"])
@pytest.mark.parametrize("loss_range", [None, (-3, 3)])
def test_a_p_value_is_below_alpha_exactly_when_the_interval_excludes_zero(method, loss_range):
    rng = np.random.default_rng(0)
    ids = np.repeat(np.arange(60), rng.integers(1, 400, 60))
    values = np.linspace(-1.5, 1.5, 60)[ids] ** 3 / 2 + rng.uniform(-1, 1, len(ids))
    loss_range = (-2.7, 2.7) if method == "bernstein" else loss_range
    audit = jbop.audit_losses(values, -values, ids, method=method, loss_range=loss_range, alpha=0.3)
    excludes = [group.low > 0 or group.high < 0 for group in audit.groups]
    assert [group.p_value < 0.3 for group in audit.groups] == excludes
    assert 0 < sum(excludes) < 60


def test_bootstrap_equals_scipy_and_follows_its_seed():
    values = np.random.default_rng(0).exponential(size=500)
    first, again, other = (
        jbop.audit_losses(values, 0 * values, ["a"] * 500, method="bootstrap", seed=seed)
        for seed in (0, 0, 1)
    )
    peer = scipy.stats.bootstrap(
        [values], np.mean, method="percentile", random_state=np.random.default_rng(0)
    )
    expected = peer.confidence_interval
    assert_allclose([first.gamma.low, first.gamma.high], expected, atol=0.25 * scipy.stats.sem(values))
    assert first == again
    assert first.gamma != other.gamma


@pytest.mark.parametrize("loss", ["zero_one", "squared"])
def test_a_single_row_is_undecided_and_moves_nothing_else(loss):
    audit = jbop.audit([1, 0, 1, 0, 1], [1, 1, 0, 0, 0], [1, 0, 1, 1, 1], list("aabbc"), loss=loss)
    assert bops(audit) == [0.5, 0, 1]
    assert (audit.groups[2].verdict, audit.groups[2].low < -0.9) == ("undecided", True)
    assert "nan" not in str(audit)


def test_five_wins_out_of_five_prove_nothing():
    audit = jbop.audit([1] * 20, [0] * 20, [1] * 20, np.arange(20) % 4, loss="zero_one")
    assert audit.verdict == "undecided"
    assert all(group.low < 0 < group.high for group in audit.groups)


@pytest.mark.parametrize("benefits", [np.linspace(1, 2, 29), np.full(100_000, 0.1)])
def test_an_asymptotic_bound_needs_thirty_rows_that_vary(benefits):
    base = np.random.default_rng(0).uniform(size=len(benefits))
    audit = jbop.audit_losses(base + benefits, base, ["a"] * len(benefits))
    assert (audit.verdict, audit.gamma.low, audit.groups[0].guarantee) == ("undecided", -np.inf, "none")
    declared = jbop.audit_losses(base + benefits, base, ["a"] * len(benefits), loss_range=(0, 3))
    assert (declared.verdict, declared.groups[0].guarantee) == ("all_benefit", "small-sample")


def test_multiclass_and_regression_costs_equal_scikit_learn():
    rng = np.random.default_rng(0)
    y, (generic, personalized) = rng.integers(3, size=90), rng.dirichlet([1, 1, 1], (2, 90))
    for loss, metric, predictions in [
        ("log", metrics.log_loss, (generic, personalized)),
        ("zero_one", lambda y, p: metrics.zero_one_loss(y, p.argmax(1)), (generic, personalized)),
        ("zero_one", metrics.zero_one_loss, (generic.argmax(1), personalized.argmax(1))),
        ("squared", metrics.mean_squared_error, (generic[:, 0], personalized[:, 0])),
        ("absolute", metrics.mean_absolute_error, (generic[:, 0], personalized[:, 0])),
        (
            lambda y, p: np.maximum(y - p, p - y),
            metrics.mean_absolute_error,
            (generic[:, 0], personalized[:, 0]),
        ),
    ]:
        group = jbop.audit(y, *predictions, np.arange(90) >= 50, loss=loss).groups[0]
        assert_allclose([group.generic, group.personalized], [metric(y[:50], p[:50]) for p in predictions])


def test_log_loss_guards_against_a_label_that_was_not_seen():
    audit = jbop.audit([0] * 100, np.linspace(0.04, 0.06, 100), [0.001] * 100, ["a"] * 100, loss="log")
    assert_allclose(audit.groups[0].worst, np.log(0.001 / 0.06))
    assert audit.verdict == "undecided"


def test_row_order_and_many_groups_change_nothing():
    y, generic, personalized, _ = classifiers(100_000)
    ids, order = np.arange(100_000) % 1500, np.random.default_rng(0).permutation(100_000)
    audit = jbop.audit(y, generic, personalized, ids, loss="brier")
    assert_allclose(
        bops(audit), np.bincount(ids, (generic - y) ** 2 - (personalized - y) ** 2) / np.bincount(ids)
    )
    assert_same(jbop.audit(y[order], generic[order], personalized[order], ids[order], loss="brier"), audit)


def test_another_row_count_compiles_nothing_and_the_configuration_is_untouched(caplog):
    small_audit()
    with jax.log_compiles():
        for rows in (5, 1025, 70_000):
            jbop.audit(*classifiers(rows), loss="zero_one")
        assert "Compiling" not in caplog.text
        jax.jit(lambda x: x + 1)(0)
        assert "Compiling" in caplog.text
    assert not jax.config.jax_enable_x64


def test_small_groups_that_lack_the_rare_gains_do_not_look_harmed():
    """Every group's true BoP is 0: it loses a little on 95% of rows, and gains much on the rest."""
    rng, ids = np.random.default_rng(0), np.arange(16 * 30) % 16
    samples = (rng.random((100, len(ids))) < 0.05) - 0.05 + rng.normal(0, 0.01, (100, len(ids)))
    harmed = {
        method: sum(jbop.audit_losses(x, 0 * x, ids, method=method).verdict == "some_harmed" for x in samples)
        for method in ("guarded", "t")
    }
    assert harmed["guarded"] <= scipy.stats.binom.ppf(0.999, 100, 0.025)
    assert harmed["t"] > 90


def test_a_harmed_group_is_still_found_beside_skewed_ones():
    ids = np.arange(16 * 60) % 16
    benefits = (
        (np.random.default_rng(0).random(len(ids)) < 0.05) - 0.5 * (ids == 3) + np.linspace(0, 0.01, len(ids))
    )
    verdicts = [group.verdict for group in jbop.audit_losses(benefits, 0 * benefits, ids).groups]
    assert [group for group, verdict in enumerate(verdicts) if verdict == "harmed"] == [3]
