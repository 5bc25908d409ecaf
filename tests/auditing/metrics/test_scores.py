"""Given scores, where higher is better, and the selection rate."""

import json

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import stats as scipy_stats

import jbop
from jbop.app import plots
from jbop.app.cli import main

RNG = np.random.default_rng(0)
GROUPS = RNG.choice(["a", "b"], 600)
OLD = RNG.beta(2, 8, 600)
NEW = np.clip(OLD + RNG.normal(0.1, 0.1, 600), 0, 1)
NAMED = {"name": "nDCG", "score_range": (0, 1)}


def figures(audit, names=("generic", "personalized", "bop", "low", "high", "p_value")):
    return [[getattr(group, name) for name in names] for group in (*audit.groups, audit.overall)]


@pytest.mark.parametrize("options", [{}, {"out_of_fold": True}, {"weights": 1 + OLD}], ids=list)
def test_scores_of_correctness_are_the_audit_of_accuracy(options):
    rows = jbop.datasets.load_adult_predictions()
    y, generic, personalized = (rows[name][:600] for name in ("y", "generic", "personalized"))
    right = [(model >= 0.5) == y for model in (generic, personalized)]
    scores = jbop.audit_scores(*right, GROUPS, score_range=(0, 1), **options)
    accuracy = jbop.audit(y, generic, personalized, GROUPS, metric="accuracy", **options)
    assert_allclose(figures(scores), figures(accuracy), rtol=1e-7, atol=1e-12)
    assert scores.verdict == accuracy.verdict


def test_scores_mirror_costs_under_the_unit_rule_and_state_their_tipping_loss():
    scores = jbop.audit_scores(OLD, NEW, GROUPS, name="nDCG")
    costs = jbop.audit_losses(1 - OLD, 1 - NEW, GROUPS, name="regret")
    bounds = ("bop", "low", "high", "worst", "best")
    assert_allclose(figures(scores, bounds), figures(costs, bounds), rtol=1e-7)
    assert scores.groups[0].worst == -1
    assert scores.groups[0].tipping_loss == pytest.approx(costs.groups[0].tipping_loss, rel=1e-4)
    assert scores.overall.personalized == pytest.approx(NEW.mean())
    assert "no one person's drop in nDCG as more than" in scores.summary
    assert "no one person's rise in regret as more than" in costs.summary
    assert "loss" not in str(scores)


def test_scores_that_differ_by_rounding_show_no_gain():
    large = (1e6 * (1 + OLD)).astype(np.float32)
    assert jbop.audit_scores(large, np.nextafter(large, np.inf), GROUPS).verdict == "undecided"


def test_the_name_stays_text_and_is_stored():
    name = "<b>$x_$ {0}\x1b"
    audit = jbop.audit_scores(OLD, NEW, GROUPS, name=name, score_range=(0, 1))
    stored = jbop.Audit.from_dict(json.loads(json.dumps(audit.to_dict())))
    assert stored == audit
    assert (stored.settings["name"], stored.settings["score_range"]) == (name, [0, 1])
    assert "<b>$x_$ {0}\\x1b rose from" in str(stored)
    assert "<b>$x" not in audit.to_html()
    assert "&lt;b&gt;$x_$" in audit.to_html()
    label = plots.forest(audit).xaxis.label
    assert "the rise in <b>$x_$" in label.get_text()
    assert not label.get_parse_math()


def test_chunks_tables_gates_and_files_give_the_same_audit(tmp_path, capsys):
    expected = jbop.audit_scores(OLD, NEW, GROUPS, **NAMED)
    halves = [
        jbop.partial_audit([(None, OLD[part], NEW[part], GROUPS[part])], metric="score", **NAMED)
        for part in (slice(300), slice(300, None))
    ]
    frame = pl.DataFrame({"old": OLD, "new": NEW, "group": GROUPS})
    frame.write_csv(tmp_path / "rows.csv")
    shared = [
        str(tmp_path / "rows.csv"),
        *["--group", "group", "--name", "nDCG", "--score-range", "0", "1", "--json"],
    ]

    def printed(command, flags):
        assert main([command, *shared, *flags.split()]) == 0
        return json.loads(capsys.readouterr().out)

    for audit in (
        jbop.PartialAudit.from_json(halves[0].to_json()).merge(halves[1]).audit(),
        jbop.audit_table(
            frame.lazy(), generic="old", personalized="new", groups="group", metric="score", **NAMED
        ),
        jbop.gate(None, OLD, {"new": NEW}, GROUPS, metrics=["score"], **NAMED).audits["new", "nDCG"],
        jbop.Audit.from_dict(printed("audit", "--generic-score old --personalized-score new")),
        jbop.Gate.from_dict(printed("gate", "--generic old --candidate new --metric score")).audits[
            "new", "nDCG"
        ],
    ):
        assert_allclose(figures(audit), figures(expected), rtol=1e-7)
        assert audit.summary == expected.summary


def test_a_monitor_raises_an_alarm_when_scores_fall_and_not_when_they_rise():
    fresh = jbop.Monitor(metric="score", num_groups=2, **NAMED)
    stored = jbop.Monitor.from_dict(fresh.to_dict())
    assert not stored.update(None, OLD, NEW, GROUPS).alarms
    assert "got a worse nDCG" in stored.update(None, NEW, OLD, GROUPS).summary


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (
            lambda: jbop.audit_scores([0.5, 0.5], [0.5, 1.5], [0, 0], **NAMED),
            r"personalized \(first at row 1\): has a score of 1.5, but scores must lie in the score_range \(0.0, 1.0\)",
        ),
        (lambda: jbop.audit_scores(OLD, NEW, GROUPS, name=""), "name: must be some text"),
        (lambda: jbop.audit_scores(OLD, NEW, GROUPS, loss_range=(0, 1)), "loss_range: does not apply"),
        (lambda: jbop.audit_chunks([], score_range=(0, 1)), "score_range: applies only to scores"),
        (lambda: jbop.audit_chunks([], loss="brier", name="x"), "name: applies only"),
        (lambda: jbop.Monitor(metric="score", num_groups=1), "score_range="),
        (lambda: jbop.gate(None, OLD, {"a": NEW}, GROUPS, metrics=["score", "log"]), "nothing beside"),
    ],
)
def test_bad_scores_and_options_are_refused_by_name(call, message):
    with pytest.raises(jbop.InputError, match=message):
        call()


def test_the_selection_rate_ignores_labels_and_has_mcnemars_exact_test():
    before, after = OLD >= 0.3, NEW >= 0.37
    audit = jbop.audit(GROUPS == "a", OLD, NEW, [0] * 600, metric="selection_rate", threshold=(0.3, 0.37))
    (group,) = audit.groups
    assert (group.generic, group.personalized) == pytest.approx((before.mean(), after.mean()))
    exact = scipy_stats.binom.sf((after & ~before).sum() - 1, (after != before).sum(), 0.5)
    # The row that the bound adds makes it the exact test.
    assert group.p_value == pytest.approx(2 * exact, rel=1e-3)
    assert group.guarantee == "proven"
