"""Summaries and audits of predictions on the device."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import orbax.checkpoint as orbax
import pytest
from flax import serialization
from jax.sharding import NamedSharding, PartitionSpec
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, logit, softmax

import jbop
from jbop import stats

ROWS, GROUPS = 400, 4


def sample(seed=0):
    rng = np.random.default_rng(seed)
    signal = rng.normal(size=ROWS)
    y = (rng.logistic(size=ROWS) < 2 * signal).astype(int)
    return y, signal + rng.normal(size=ROWS), 2 * signal, rng.integers(GROUPS, size=ROWS)


def with_probabilities(y, generic, personalized, ids):
    return y, expit(generic), expit(personalized), ids


def assert_same_figures(summary, host):
    found = jbop.audit_summary(summary)
    for name in ("n", "generic", "personalized", "low", "high"):
        expected = [getattr(group, name) for group in host.groups]
        assert_allclose([getattr(group, name) for group in found.groups], expected, rtol=2e-4, atol=1e-5)


def test_rare_events_get_the_hosts_verdicts():
    """A model that predicts far too few events looks better in any sample that has none."""
    rng, samples, rows = np.random.default_rng(0), 400, 60
    y = (rng.random((samples, rows)) < 0.02).astype(int)
    generic = expit(logit(0.02) + 0.2 * rng.normal(size=y.shape))
    personalized = expit(logit(0.0005) + 0.2 * rng.normal(size=y.shape))
    ids = np.zeros(rows, int)
    audit = partial(stats.audit_predictions, group_ids=ids, num_groups=1, loss="log")
    found = [stats.VERDICTS[code] for code in jax.vmap(audit)(y, generic, personalized).verdict.tolist()]
    hosts = [
        jbop.audit(*each, ids, loss="log").verdict for each in zip(y, generic, personalized, strict=True)
    ]
    assert (y.sum(1) == 0).sum() > 100
    assert found == hosts
    assert "all_benefit" not in found


@pytest.mark.parametrize(
    "options", [{"loss": "log"}, {"metric": "calibration"}, {"metric": "f1", "threshold": 0.3}]
)
def test_logits_and_two_columns_mean_the_same_as_probabilities(options):
    y, generic, personalized, ids = sample()
    host = jbop.audit(*with_probabilities(*sample()), **options)
    assert_same_figures(stats.summarize(y, generic, personalized, ids, GROUPS, logits=True, **options), host)
    columns = [np.c_[7 + 0 * z, 7 + z] for z in (generic, personalized)]
    assert_same_figures(stats.summarize(y, *columns, ids, GROUPS, logits=True, **options), host)


@pytest.mark.parametrize("loss", ["log", "zero_one"])
def test_many_classes(loss):
    rng = np.random.default_rng(0)
    y, logits, ids = rng.integers(5, size=ROWS), rng.normal(size=(2, ROWS, 5)), sample()[3]
    host = jbop.audit(y, *softmax(logits, -1), ids, loss=loss)
    assert_same_figures(stats.summarize(y, *logits, ids, GROUPS, loss=loss, logits=True), host)


def test_a_large_logit_keeps_its_loss_and_a_clipped_row_is_counted():
    summary = stats.summarize(
        [0, 0, 0], [20.0, 50.0, 50.0], [0.0] * 3, [0, 1, -1], 2, loss="log", logits=True
    )
    assert_allclose(summary.figures.generic, [20, -np.log(jbop.losses.LOG_CLIP)], rtol=1e-6)
    assert jbop.audit_summary(summary).clipped == 1


@pytest.mark.parametrize(
    ("column", "value", "words"),
    [
        (0, 2, r"y \(first at row 5\): must hold class numbers"),
        (1, -3.0, r"generic \(first at row 5\): must be probabilities from 0 to 1; for logits"),
        (2, np.nan, r"personalized \(first at row 5\)"),
        (3, GROUPS, r"group_ids \(first at row 5\): must be from 0 to 3"),
        (3, -2, r"group_ids \(first at row 5\)"),
    ],
)
def test_a_bad_row_raises_or_under_jit_spoils_every_later_audit(column, value, words):
    good = with_probabilities(*sample())
    rows = [each.copy() for each in good]
    rows[column][5] = value
    with pytest.raises(jbop.InputError, match=words):
        summarize_accuracy(*rows)

    merged = stats.merge(jitted_accuracy(*rows), summarize_accuracy(*good))
    found = jitted_audit(merged)
    assert stats.VERDICTS[found.verdict] == "undecided"
    assert np.isnan([found.gamma, found.gamma_low]).all()
    with pytest.raises(jbop.InputError, match="not finite"):
        jbop.audit_summary(merged)

    rows[3][5] = -1
    assert summarize_accuracy(*rows).count.sum() == ROWS - 1


summarize_accuracy = partial(stats.summarize, num_groups=GROUPS, metric="balanced_accuracy")
jitted_accuracy = jax.jit(summarize_accuracy)
jitted_audit = jax.jit(stats.audit_summary)


def test_a_group_without_events_keeps_the_verdict_open_and_one_without_rows_does_not():
    y, ids = np.arange(ROWS) // GROUPS % 2, np.arange(ROWS) % GROUPS

    def verdict(y, ids):
        return stats.VERDICTS[jitted_audit(summarize_accuracy(y, np.full(ROWS, 0.1), 1.0 * y, ids)).verdict]

    assert verdict(y, np.where(ids == 0, -1, ids)) == "all_benefit"
    assert verdict(np.where(ids == 0, 0, y), ids) == "undecided"


def test_summaries_of_different_things_do_not_merge():
    with pytest.raises(jbop.InputError, match="cannot merge a summary of"):
        stats.merge(
            stats.empty_summary(2, metric="recall"), stats.empty_summary(2, metric="recall", threshold=0.3)
        )
    with pytest.raises(jbop.InputError, match="shape"):
        stats.merge(stats.empty_summary(2, loss="log"), stats.empty_summary(1, loss="log"))
    with pytest.raises(jbop.InputError, match="make it static"):
        jax.jit(lambda threshold: stats.empty_summary(2, metric="recall", threshold=threshold))(0.3)


def test_checkpoints_restore_a_summary(tmp_path):
    summary = summarize_accuracy(*with_probabilities(*sample()))
    empty = stats.empty_summary(GROUPS, metric="balanced_accuracy")
    with orbax.StandardCheckpointer() as checkpointer:
        checkpointer.save(tmp_path / "state", {"evaluation": summary})
        checkpointer.wait_until_finished()
        by_orbax = checkpointer.restore(tmp_path / "state", {"evaluation": empty})["evaluation"]
    by_flax = serialization.from_bytes(empty, serialization.to_bytes(summary))
    for restored in (by_orbax, by_flax):
        jax.tree.map(assert_array_equal, restored, summary)
        assert jbop.audit_summary(restored) == jbop.audit_summary(summary)


def test_sharded_rows_give_one_devices_summary(four_devices):
    rows = with_probabilities(*sample())
    host = jbop.audit(*rows, loss="log")
    mesh = jax.make_mesh((4,), ("rows",))
    placed = jax.device_put(rows, NamedSharding(mesh, PartitionSpec("rows")))
    summarize = partial(stats.summarize, num_groups=GROUPS, loss="log")
    mapped = jax.shard_map(
        partial(summarize, axis_name="rows"),
        mesh=mesh,
        in_specs=PartitionSpec("rows"),
        out_specs=PartitionSpec(),
    )
    assert_same_figures(jax.jit(summarize)(*placed), host)
    assert_same_figures(jax.jit(mapped)(*placed), host)


def test_auc_with_ties_and_padding_on_a_mesh(four_devices):
    y, generic, personalized, ids = sample()
    rows = y, generic.round(), personalized.round(1), ids - 1
    host = jbop.audit(*(column[ids > 0] for column in rows), metric="auc")
    mesh = jax.make_mesh((4,), ("rows",))
    placed = jax.device_put(rows, NamedSharding(mesh, PartitionSpec("rows")))
    audit = partial(stats.audit_predictions, num_groups=GROUPS - 1, metric="auc")
    mapped = jax.shard_map(
        partial(audit, axis_name="rows"), mesh=mesh, in_specs=PartitionSpec("rows"), out_specs=PartitionSpec()
    )
    for run in (audit, mapped):
        assert_allclose(jax.jit(run)(*placed).low, [group.low for group in host.groups], atol=1e-5)


def test_a_traced_threshold_draws_a_decision_curve():
    rows, thresholds = with_probabilities(*sample()), [0.25, 0.75]
    audit = partial(stats.audit_predictions, *rows, GROUPS, metric="net_benefit")
    found = jax.vmap(lambda threshold: audit(threshold=threshold).gamma_low)(jnp.array(thresholds))
    expected = [jbop.audit(*rows, metric="net_benefit", threshold=each).gamma.low for each in thresholds]
    assert_allclose(found, expected, atol=1e-4)


def test_the_gradient_in_the_logits_equals_finite_differences_of_the_host(x64):
    y, generic, personalized, ids = sample()
    direction = np.random.default_rng(1).normal(size=ROWS)

    def bound(logits):
        return stats.audit_predictions(y, generic, logits, ids, GROUPS, loss="log", logits=True).gamma_low

    ahead, behind = (
        jbop.audit(y, expit(generic), expit(personalized + step * direction), ids, loss="log").gamma.low
        for step in (1e-4, -1e-4)
    )
    assert jax.jit(jax.grad(bound))(personalized) @ direction == pytest.approx(
        (ahead - behind) / 2e-4, rel=1e-3
    )


def test_labels_subgroups_and_a_report():
    y, generic, personalized, ids = with_probabilities(*sample())
    labels = {"sex": np.array(["f", "f", "m", "m", "x"]), "age": np.array([20, 60, 20, 60, 20])}
    summary = stats.summarize(y, generic, personalized, ids, GROUPS + 1, loss="brier")
    for options in ({}, {"depth": 2, "bins": {"age": [40]}}):
        found = jbop.audit_summary(summary, labels, **options)
        host = jbop.audit(
            y, generic, personalized, {k: v[ids] for k, v in labels.items()}, loss="brier", **options
        )
        assert [group.key for group in found.groups] == [group.key for group in host.groups]
        assert_allclose([g.low for g in found.groups], [g.low for g in host.groups], atol=1e-5)
        assert "without rows: sex=x" in found.notes[0]
        assert jbop.Audit.from_dict(found.to_dict()) == found
        assert "Brier" in found.to_html()
    with pytest.raises(jbop.InputError, match="one label for each of 5 group ids, not 2"):
        jbop.audit_summary(summary, ["a", "b"])


def test_a_blend_by_a_metric_is_the_hosts():
    rows = with_probabilities(*sample())
    host = jbop.safe_blend(*rows, metric="accuracy", margin=0.05)
    found = stats.safe_blend(*rows, GROUPS, metric="accuracy", margin=0.05)
    assert found.share.tolist() == [group.share for group in host.groups]
    assert found.share.any()
    assert_allclose(found.low, [group.low for group in host.groups], atol=1e-4)
