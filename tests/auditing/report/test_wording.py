"""Every sentence is true of the figures beside it."""

import itertools
import math
import re
from dataclasses import replace

import msgspec
import numpy as np
import pandas as pd
import pytest

import jbop
from jbop.auditing.results.audit import Interval
from jbop.auditing.views.measure import Measure
from jbop.auditing.views.wording import confidence_at
from jbop.stats.inference.verdict import GROUP_VERDICTS, VERDICTS, verdict_of

MARGIN = 0.05
ENDS = [-math.inf, -0.2, -0.1, -MARGIN, -0.02, -0.01, 0.0, 0.1, 0.2, math.inf]


def flat(result):
    return " ".join(str(result).split())


def decisions(counts, groups="a", **options):
    """`counts` are the rows that both models, only the generic and only the personalized one get right."""
    generic, personalized = np.repeat([[1, 1, 0], [1, 0, 1]], counts, axis=1)
    labels = np.resize(groups, len(generic))
    return jbop.audit(np.ones_like(generic), generic, personalized, labels, **{"loss": "zero_one"} | options)


def with_options(audit, **options):
    return replace(audit, options=msgspec.structs.replace(audit.options, **options))


def with_intervals(audit, intervals, margin):
    groups = []
    for name, (low, high) in zip(("first", "second"), intervals, strict=True):
        bop = (max(low, -0.3) + min(high, 0.3)) / 2
        figures = {"low": low, "high": high, "bop": bop, "generic": 0.5, "personalized": 0.5 - bop}
        verdict = GROUP_VERDICTS[verdict_of(np.float64(low), high, margin)]
        groups.append(replace(audit.groups[0], key={"group": name}, verdict=verdict, **figures))
    low, high = np.min(intervals, 0)
    audit = replace(audit, groups=tuple(groups), gamma=Interval(min(g.bop for g in groups), low, high))
    return with_options(replace(audit, verdict=VERDICTS[verdict_of(low, high, margin)]), margin=margin)


def named(text, pattern):
    """The groups in the brackets at `{}`, after their count has been checked."""
    found = re.search(pattern.format(r"(1 of 2|both) groups \(([\w; ]+)\)"), text)
    names = set(found[2].split("; ")) if found else set()
    assert not found or len(names) == {"1 of 2": 1, "both": 2}[found[1]]
    return names


@pytest.mark.parametrize("margin", [0, MARGIN])
def test_every_combination_of_two_intervals_zero_and_the_margin(margin):
    start = decisions([50, 5, 5])
    for intervals in itertools.product(itertools.combinations(ENDS, 2), repeat=2):
        audit = with_intervals(start, intervals, margin)
        text, (low, high) = audit.summary, np.transpose(intervals)
        names = np.array(["first", "second"])
        harmed, loses, is_cleared = high < -margin, high < 0, (low > 0) | ((low >= -margin) & (margin > 0))
        may_exceed, within = loses & ~harmed & ~is_cleared, loses & is_cleared
        assert named(text, "harms {}") == set(names[harmed])
        assert named(text, "loss is shown for {}, and it may exceed") == set(names[may_exceed])
        assert named(text, "loss is shown for {}, but it is within") == set(names[within])
        assert ("both groups gain" in text) == (low > 0).all()
        assert ("worsens no group's" in text) == (is_cleared.all() and not (low > 0).all())
        assert ("cannot tell" in text) == (audit.verdict == "undecided" and not loses.any())
        is_open = ~loses & ~is_cleared & (audit.verdict == "undecided")
        assert named(text, "neither shown nor ruled out for {}") == set(names[is_open])
        is_unproven = ~loses & (low <= 0) & (audit.verdict == "none_harmed")
        assert named(text, "gain is not shown for {}") == set(names[is_unproven])
        assert ("also neither shown" in text) == (is_open.any() and may_exceed.any())
        assert ("A gain is shown for 1 of 2" in text) == (audit.verdict == "undecided" and (low > 0).any())
        assert ("Next step: " in text) == (audit.verdict == "undecided")
        assert ("no finding for it or against it" in text) == ("cannot tell" in text)
        assert not re.search(r"(group|them), error rate (fell|stayed)|\b(nan|inf)\b", text)

        gate = jbop.Gate({("new", "zero_one"): audit}).summary
        assert named(gate, "harms {}") == set(names[harmed])
        assert named(gate, "loss is shown for {}, and it may exceed") == set(names[may_exceed])
        assert named(gate, "loss is shown for {}, but it is within") == set(names[within])
        assert named(gate, "neither shown nor ruled out for {}") == set(names[is_open & ~may_exceed.any()])
        assert ("Other groups are undecided" in gate) == (is_open.any() and may_exceed.any())
        assert ("Next step: collect more rows" in gate) == (audit.verdict == "undecided")
        assert ("jbop.plan" in gate) == (audit.verdict == "undecided" and not loses.any())
        if audit.verdict == "undecided":
            row = re.search(r"zero_one +undecided +(\w+)", str(jbop.Gate({("new", "zero_one"): audit})))
            assert row[1] in names[~is_cleared]
        assert ("new passes" in gate) == is_cleared.all()
        assert ("No candidate passes" in gate) == harmed.any()
        assert ("No decision yet" in gate) == (audit.verdict == "undecided")


@pytest.mark.parametrize(
    ("margin", "verdict", "extent", "cell"),
    [(0.05, "undecided", "may exceed", "maybe beyond"), (0.15, "none_harmed", "is within", "within")],
)
def test_a_margin_does_not_hide_a_shown_loss(margin, verdict, extent, cell):
    audit = decisions([156, 10, 0], margin=margin, epsilon=0.01)
    assert (audit.verdict, audit.groups[0].high < 0) == (verdict, True)
    for text in flat(audit), flat(audit.to_html()):
        assert "A loss is shown for the only group (a)" in text
        assert f"it {extent} the margin of {margin}" in text
        assert "error rate rose from 0.000 to 0.060" in text
        assert f"oses, {cell} margin" in text
        assert not re.search("cannot tell|still open|gain is not shown|truly gains|true gain", text)


def test_a_loss_that_only_all_rows_together_show_is_stated():
    audit = decisions([188, 12, 0], list("abcd"))
    assert (audit.verdict, audit.overall.high < 0) == ("undecided", True)
    assert "A loss is shown for all rows together" in audit.summary
    assert "whether every group gains" not in audit.summary


@pytest.mark.parametrize(
    ("options", "least", "overall"),
    [
        ({}, "error rate falls by at least", "error rate fell from 0.39 to 0.34"),
        (
            {"loss": None, "metric": "sensitivity"},
            "sensitivity rises by",
            "sensitivity rose from 0.61 to 0.66",
        ),
    ],
)
def test_each_metric_speaks_its_own_language(options, least, overall):
    y, generic, personalized = np.repeat([[1, 1, 1], [1, 0, 0], [1, 1, 0]], [610, 50, 340], axis=1)
    audit = jbop.audit(y, generic, personalized, ["a"] * 1000, **{"loss": "zero_one"} | options)
    assert least in audit.summary
    assert overall in audit.summary
    stated = float(re.search(r"at least ([\d.]+\d)", audit.summary)[1])
    assert 0.99 * audit.gamma.low < stated <= audit.gamma.low
    assert ("is the rise in" in flat(audit)) == ("metric" in options)


def test_a_change_has_the_digits_to_show_its_direction_and_size():
    group, rng = decisions([5, 1, 1]).groups[0], np.random.default_rng(0)
    for size, share in zip(10 ** rng.uniform(-12, 12, 500), 10 ** rng.uniform(-8, 1, 500), strict=True):
        step = size * share * rng.choice([-1, 1])
        text = Measure("x", True).change(replace(group, generic=size, personalized=size + step))
        _, verb, _, before, _, after = text.replace(",", "").split()
        assert verb == ("rose" if step > 0 else "fell")
        assert float(after) - float(before) == pytest.approx(step, rel=0.5, abs=0)


@pytest.mark.parametrize(
    ("alpha", "text"),
    [(0.05, "95%"), (0.05 / 3, "98.33%"), (0.5, "50%"), (0.025, "97.5%"), (1e-6, "99.9999%")],
)
def test_confidence_is_short_and_never_overstated(alpha, text):
    assert confidence_at(alpha) == text


def test_an_undefined_metric_is_said_to_be_so():
    y, groups = np.r_[np.zeros(50, int), np.ones(50, int)], {"smoker": np.repeat(["no", "yes"], 50)}
    audit = jbop.audit(y, 0 * y, y, groups, metric="recall")
    assert (
        "Recall is undefined for 1 of 2 groups (smoker=no), as it is for any group with no events"
        in audit.summary
    )
    assert re.search(r"no +50 +0 +undefined +undefined +- +- +- +- +undecided", str(audit))
    assert not re.search("no bound|variation", str(audit))
    assert "Recall is undefined" in jbop.gate(y, 0 * y, {"a": y}, groups, metrics=["recall"]).summary


def test_sensitivity_shows_how_few_events_it_rests_on():
    y = np.arange(600) < 8
    audit = jbop.audit(y, y, np.arange(600) < 3, ["a"] * 600, metric="sensitivity")
    assert re.search(r"n +events .* a +600 +8 +1.0000 +0.3750", flat(audit))
    assert "In 600 rows with 8 events, sensitivity fell from 1.0 to 0.4" in audit.to_html()
    assert "Sensitivity is the share of events that a model flags." in audit.to_html()
    assert "8 events" not in audit.hide_small_groups(10).to_html()


def test_groups_too_small_to_judge_are_counted_with_their_rows():
    audit = decisions([0, 0, 100], ["a"] * 93 + ["b"] * 4 + ["c"] * 3, min_rows=10)
    assert "does not cover 2 groups of under 10 rows (b; c), which hold 7 of the 100 rows" in audit.summary
    assert "Too small to judge: b; c; d; e." in str(
        decisions([0, 0, 100], ["a"] * 96 + [*"bcde"], min_rows=10)
    )
    assert "Every group of enough rows gains" in audit.to_html()
    assert "7 of" not in audit.hide_small_groups(4).summary


def test_a_search_leads_with_the_worst_group_and_does_not_count_rows_twice():
    u, v = np.indices((3, 3)).reshape(2, -1).repeat([100] * 8 + [5], axis=1)
    personalized = 1 - ((u == 1) & (v == 2))
    audit = jbop.audit(
        0 * u + 1, 0 * u + 1, personalized, {"u": u, "v": v}, loss="zero_one", depth=2, min_rows=10
    )
    assert re.search(r"-\n(.*?)  ", str(audit))[1] == "u=1, v=2"
    assert "(u=1, v=2; " in audit.summary
    audit = jbop.audit(
        0 * u + 1, 0 * u + 1, personalized, {"u": u, "v": v}, loss="zero_one", depth=1, min_rows=250
    )
    assert "which hold at most 410 of the 805 rows" in audit.summary


def test_past_250_groups_a_hidden_harmed_group_is_first_in_the_table():
    groups = np.r_[np.arange(300).repeat(40), [999] * 25]
    y = np.ones_like(groups)
    audit = jbop.audit(y, y, groups < 999, groups, loss="zero_one").hide_small_groups(30)
    assert re.search(r"-\n999 +hidden[- ]+harmed\n", str(audit))
    assert "Harmed; figures hidden" in audit.to_html()


def test_a_number_with_many_values_gets_advice_to_bin_it():
    y, ages = np.ones(200, int), {"age": np.arange(200) % 50}
    assert "'age' holds 50 different numbers" in flat(jbop.audit(y, y, y, ages, loss="zero_one"))
    assert "bins" not in str(jbop.audit(y, y, y, ages, loss="zero_one", bins={"age": 25}))


def test_only_an_audit_that_a_blend_can_mend_points_to_it():
    for counts in [50, 5, 5], [50, 50, 0], [50, 0, 50]:
        assert "blend" not in str(decisions(counts))
    # The personalized model is right more often in one group, and less often in the other.
    generic = np.repeat([0, 1], 50)
    rows = generic, 1 - generic, np.repeat(["a", "b"], 50)
    mixed = jbop.audit(np.ones(100, int), *rows, loss="zero_one")
    assert "jbop.safe_blend" in str(mixed)
    assert "jbop.safe_blend" in mixed.to_html()
    assert "blend" not in str(jbop.audit_losses(*rows))
    assert "blend" not in str(with_options(mixed, threshold=[0.2, 0.3]))
    assert "blend" not in str(with_options(mixed, candidates=2, comparisons=2))


def test_the_notes_state_what_each_guarantee_rests_on():
    assert "proven for any sample size; it rests on Gaffke's bound" in flat(decisions([50, 5, 5]))
    assert "Gaffke" not in flat(decisions([50, 5, 5], method="bernstein"))
    folds = flat(decisions([50, 5, 5], out_of_fold=True))
    assert "square root of 2" in folds
    assert "further in a small group" in folds
    assert "proven" not in folds
    clustered = decisions([50, 5, 5], loss=None, metric="recall", clusters=np.arange(60) // 2)
    assert "unseen cluster" in flat(clustered)
    assert "loss range" not in flat(clustered)


def test_an_anytime_audit_says_why_it_waits_for_a_declared_group():
    audit = decisions([0, 0, 200], method="anytime", num_groups=2)
    assert (audit.verdict, audit.groups[0].verdict) == ("undecided", "benefits")
    assert "Only 1 of the 2 declared groups has rows so far" in audit.summary
    assert "stop at any time" in flat(audit)


def test_an_audit_of_explanations_defines_its_measure_and_what_it_is_about():
    audit = with_options(decisions([50, 50, 0]), measure="incomprehensiveness", r=2)
    assert "top 2 features are removed, with a minus sign; lower means a more faithful" in audit.summary
    assert "these two fits, and not the effect of the group attributes" in audit.summary
    assert "incomprehensiveness cost rose from" in audit.summary
    assert "personalization harms" not in audit.summary
    assert "blend" not in str(audit)
    refitted = with_options(audit, measure="sufficiency", r=1, refits=5).summary
    assert "only its top feature is kept" in refitted
    assert "5 fits of each model" in refitted
    assert "two fits" not in refitted


def test_a_gate_counts_the_candidates_that_it_does_not_describe():
    y = np.arange(200) % 2
    candidates = {f"m{i}": y if i == 6 else 1 - y for i in range(7)}
    gate = jbop.gate(y, np.arange(200) // 2 % 2, candidates, ["a"] * 200, metrics=["accuracy"])
    assert "1 of 7 candidates passes: m6." in gate.summary
    assert gate.summary.count(" fails.") == 4
    assert "Of the other candidates, 2 fail." in gate.summary
    assert re.search(r"m5 +accuracy +some harmed +a +200 +0.5000 +0.0000 +-0.5000", str(gate))


def test_a_gate_states_a_loss_that_only_all_rows_together_show():
    gate = jbop.Gate({("new", "zero_one"): decisions([388, 12, 0], [*"abcd"], margin=0.2)})
    assert gate.verdicts == {"new": "none_harmed"}
    for text in gate.summary, gate.to_html():
        assert "A loss is shown for all rows together: error rate rose from 0.000 to 0.030" in text
    assert "None harmed, loss shown" in gate.to_html()


def test_models_that_never_differ_are_not_sent_for_more_rows():
    assert "equally well on every undecided row" in decisions([50, 0, 0]).summary
    for audit in decisions([50, 1, 1]), decisions([50, 0, 0], margin=0.01):
        assert "Next step: collect more rows" in audit.summary


def test_a_margin_in_percent_is_refused_but_a_stored_one_opens():
    y = np.arange(50) % 2
    audit = decisions([0, 0, 50], margin=0.05)
    for job in (
        lambda: decisions([0, 50, 0], margin=5),
        lambda: jbop.gate(y, y, {"new": 1 - y}, y, metrics=["accuracy", "recall"], margin={"recall": 1}),
        lambda: jbop.safe_blend(y, y, 1 - y, y, loss="brier", margin=1),
        lambda: jbop.Monitor(loss="zero_one", num_groups=2, margin=5),
        lambda: jbop.plan(audit, epsilon=0, margin=5),
        lambda: jbop.plan(epsilon=0, margin=5, disagreement=0.1, num_groups=2),
    ):
        with pytest.raises(jbop.InputError, match="would pass any model"):
            job()
    assert jbop.Audit.from_dict(with_options(audit, margin=5.0).to_dict()).options.margin == 5


def test_biases_that_cancel_over_all_rows_are_explained():
    y, is_high = np.arange(400) % 2, np.arange(400) < 200
    audit = jbop.audit(y, np.where(is_high, 0.8, 0.2), [0.52] * 400, is_high, metric="calibration")
    assert audit.verdict == "all_benefit"
    assert audit.overall.bop < 0
    assert "the bias of all rows can be smaller than that of any group" in flat(audit)


def test_the_default_threshold_is_stated():
    assert "recall at a threshold of 0.5," in flat(decisions([50, 5, 5], loss=None, metric="recall"))


def test_ordered_categories_keep_their_order():
    ages = pd.cut(pd.Series([110, 30, 2] * 2), [0, 5, 18, 65, 100, 120])
    audit = jbop.audit_losses(np.arange(6), np.zeros(6), ages)
    for text in str(audit).split("\n\n")[1], audit.to_html().split("<tbody>")[1]:
        assert re.findall(r"\((\d+), ", text)[:3] == ["0", "18", "100"]
