"""Censored outcomes."""

import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import stats as scipy_stats

import jbop
from jbop.app import plots
from jbop.app.cli import main
from jbop.auditing.inputs.survival import inverse_censoring_weights
from jbop.metrics.names import BUILT_IN

ROWS, HORIZON = 1500, 10
RNG = np.random.default_rng(0)
SEX = RNG.choice(["f", "m"], ROWS)
SITE = RNG.choice(["north", "south"], ROWS)
HAZARD = 0.05 * RNG.lognormal(0, 1, ROWS)
# Whole times make many ties, also at the horizon.
ONSET = np.ceil(RNG.exponential(1 / HAZARD))
END = np.ceil(RNG.exponential(np.where(SEX == "f", 10, 40)))
TIME = np.minimum(ONSET, END)
EVENT = ONSET <= END
NEW = 1 - np.exp(-HAZARD * HORIZON)
OLD = 0.2 + 0.4 * RNG.random(ROWS)
Y = jbop.Survival(TIME, EVENT, horizon=HORIZON)
LABELS = EVENT & (TIME <= HORIZON)
IS_CENSORED = ~EVENT & (TIME < HORIZON)


def event_rate(rows):
    """SciPy's Kaplan–Meier estimate."""
    data = scipy_stats.CensoredData.right_censored(TIME[rows], ~EVENT[rows])
    return scipy_stats.ecdf(data).cdf.evaluate(HORIZON)


def audited_rates(y, groups, **options):
    """The Brier score of a prediction of 0 is the rate of events."""
    return [group.generic for group in jbop.audit(y, 0 * NEW, NEW, groups, loss="brier", **options).groups]


def textbook_weights(strata):
    weights = np.zeros(ROWS)
    for stratum in set(strata):
        inside = strata == stratum
        staying = [1.0]
        for day in range(1, HORIZON):
            leaving = inside & ~EVENT & (day == TIME)
            staying.append(staying[-1] * (1 - leaving.sum() / (leaving | (inside & (day < TIME))).sum()))
        weights[inside] = 1 / np.take(staying, np.minimum(TIME, HORIZON).astype(int) - 1)[inside]
    return np.where(IS_CENSORED, 0, weights)


def figures(audit):
    return [[g.generic, g.personalized, g.bop, g.low, g.high] for g in (*audit.groups, audit.overall)]


def test_the_weights_are_the_reference():
    case = json.loads((Path(__file__).parents[1] / "reference/bounds.json").read_text())["censoring"]
    time = np.array(case["time"])
    is_censored = (np.array(case["event"]) == 0) & (time < case["horizon"])
    assert_allclose(inverse_censoring_weights(time, is_censored, np.ones(8)), case["weights"], rtol=1e-12)
    y = jbop.Survival(time, case["event"], horizon=case["horizon"])
    assert jbop.audit(y, case["y"], 0 * time, [0] * 8, loss="brier").overall.generic == 0


def test_event_rates_are_kaplan_and_meiers_and_a_weight_counts_as_copies():
    assert_allclose(audited_rates(Y, SEX), [event_rate(sex == SEX) for sex in "fm"], rtol=1e-12)
    copies = np.arange(ROWS) % 4
    copied = np.repeat(np.arange(ROWS), copies)
    expected = [event_rate(copied[SEX[copied] == sex]) for sex in "fm"]
    assert_allclose(audited_rates(Y, SEX, weights=copies), expected, rtol=1e-12)


@pytest.mark.parametrize("name", sorted(BUILT_IN.keys() - {"pinball", "tweedie"}))
@pytest.mark.parametrize("clusters", [None, np.arange(ROWS) // 3], ids=["rows", "clusters"])
def test_every_metric_is_the_audit_of_the_weighted_rows(name, clusters):
    options = {"metric": BUILT_IN[name](), "clusters": clusters}
    audit = jbop.audit(Y, OLD, NEW, SEX, **options)
    expected = jbop.audit(1 * LABELS, OLD, NEW, SEX, weights=textbook_weights(SEX), **options)
    assert_allclose(figures(audit), figures(expected), rtol=1e-6)


def test_censored_rows_are_used_and_said_and_stored():
    audit = jbop.audit(Y, OLD, NEW, SEX, loss="brier", min_rows=int((SEX == "f").sum()) - 100)
    assert audit.rows == {"given": ROWS, "used": ROWS, "dropped": 0, "censored": IS_CENSORED.sum()}
    assert [(group.n, group.units) for group in audit.groups] == [
        ((sex == SEX).sum(), (~IS_CENSORED[sex == SEX]).sum()) for sex in "fm"
    ]
    assert "independent of the outcome within each group" in audit.summary
    assert "dropped" not in audit.summary
    assert str(jbop.Audit.from_dict(json.loads(json.dumps(audit.to_dict())))) == str(audit)


def test_without_censoring_it_is_the_plain_audit():
    audit = jbop.audit(jbop.Survival(ONSET, np.ones(ROWS), HORIZON), OLD, NEW, SEX, loss="zero_one")
    assert_allclose(
        figures(audit), figures(jbop.audit(ONSET <= HORIZON, OLD, NEW, SEX, loss="zero_one")), rtol=1e-6
    )


def test_strata_split_the_groups_and_stand_in_for_those_that_overlap():
    groups = {"sex": SEX, "site": SITE}
    with pytest.raises(jbop.InputError, match=r"^depth: .*strata="):
        jbop.audit(Y, OLD, NEW, groups, loss="brier", depth=1)
    for strata, cells, options in (
        (SEX, SEX, {"depth": 2}),
        (OLD > 0.4, np.char.add(SEX, (OLD > 0.4).astype(str)), {}),
    ):
        chosen = groups if options else SEX
        audit = jbop.audit(
            jbop.Survival(TIME, EVENT, HORIZON, strata=strata), OLD, NEW, chosen, loss="brier", **options
        )
        expected = jbop.audit(
            LABELS, OLD, NEW, chosen, loss="brier", weights=textbook_weights(cells), **options
        )
        assert_allclose(figures(audit), figures(expected), rtol=1e-6)
        assert jbop.Audit.from_dict(audit.to_dict()) == audit


def with_a_new_site(**keywords):
    """Its 300 people have been followed for half the horizon at most."""
    is_new = np.arange(ROWS) < 300
    stops = is_new & (TIME > 5)
    return jbop.Survival(np.where(stops, 5, TIME), EVENT & ~stops, HORIZON, **keywords), np.where(
        is_new, "new", "old"
    )


@pytest.mark.parametrize(
    "options",
    [
        {"loss": "brier"},
        {"loss": "log", "method": "bootstrap"},
        {"loss": "auc"},
        {"metric": "f1"},
        {"metric": "calibration"},
        {"loss": "brier", "clusters": np.arange(ROWS) // 3},
        {"loss": "brier", "depth": 1},
    ],
    ids=lambda options: "-".join(map(str, options.values()))[:16],
)
def test_a_group_that_nobody_is_followed_in_has_no_figure_and_stops_a_pass(options):
    y, site = with_a_new_site(strata=SEX if "depth" in options else None)
    groups = {"site": site, "sex": SEX} if "depth" in options else site
    audit = jbop.audit(y, OLD, NEW, groups, min_rows=200, **options)
    new = audit.groups[0]
    assert (new.n, new.units, new.verdict, audit.verdict) == (300, 0, "undecided", "undecided")
    assert np.isnan(new.bop)
    assert np.isfinite([audit.groups[1].low, audit.overall.low]).all()
    assert "nobody is followed to the horizon" in audit.summary
    assert jbop.Audit.from_dict(audit.to_dict()).to_html() == audit.to_html()


def test_a_group_with_few_known_outcomes_is_hidden_however_many_rows_it_has():
    time = np.r_[np.ones(57), TIME[57:]]
    time[57:60] = 20
    y = jbop.Survival(time, EVENT & (np.arange(ROWS) >= 60), HORIZON)
    audit = jbop.audit(y, OLD, NEW, np.arange(ROWS) >= 60, loss="brier").hide_small_groups(11)
    assert [group.hidden for group in (*audit.groups, audit.overall)] == [True, True, False]


def test_gates_blends_and_decision_curves_weigh_the_rows_alike():
    weights = textbook_weights(SEX)
    gate, expected = (
        jbop.gate(y, OLD, {"new": NEW}, SEX, metrics=["brier", "auc"], weights=w)
        for y, w in ((Y, None), (LABELS, weights))
    )
    for names, audit in gate.audits.items():
        assert_allclose(figures(audit), figures(expected.audits[names]), rtol=1e-6)
    assert "censored" in str(gate).partition("\n\ncandidate")[0]

    blend = jbop.safe_blend(Y, OLD, NEW, SEX, loss="brier")
    weighted = jbop.safe_blend(LABELS, OLD, NEW, SEX, loss="brier", weights=weights)
    assert_allclose(
        *([(g.share, g.low, g.people) for g in each.groups] for each in (blend, weighted)), rtol=1e-6
    )
    assert "censored" in jbop.Blend.from_dict(blend.to_dict()).summary

    for panel, sex in zip(plots.decision_curve(Y, OLD, NEW, SEX), "fm", strict=True):
        assert panel.lines[2].get_ydata()[0] == pytest.approx(
            event_rate(sex == SEX)
        )  # treating all, for free


def test_a_blend_leaves_a_group_without_follow_up_alone():
    y, site = with_a_new_site()
    blend = jbop.Blend.from_dict(jbop.safe_blend(y, OLD, NEW, site, loss="brier").to_dict())
    assert [(group.n, group.share, group.people) for group in blend.groups] == [(300, 0, 0.2), (1200, 1, 0.8)]
    assert "Nobody in 1 group (new)" in str(blend)
    assert "no figure to test" in str(blend)
    assert jbop.safe_blend(y, OLD, NEW, site, loss="brier", shared=True).shared.share == 0
    shared = jbop.Blend.from_dict(jbop.safe_blend(y, OLD, NEW, site, loss="brier", shared=True).to_dict())
    assert [(group.share, group.stops) for group in shared.groups] == [(0, True), (0, False)]
    with pytest.raises(jbop.InputError, match="nobody in the group new"):
        plots.decision_curve(y, OLD, NEW, site)


def test_the_command_reads_censored_rows_and_a_monitor_refuses_them(tmp_path, capsys):
    blank = np.where(IS_CENSORED, np.nan, LABELS)
    columns = {"days": TIME, "died": EVENT, "old": OLD, "new": NEW, "sex": SEX, "site": SITE, "y": blank}
    pl.DataFrame(columns).fill_nan(None).write_csv(tmp_path / "rows.csv")
    shared = [
        str(tmp_path / "rows.csv"),
        *["--generic", "old", "--personalized", "new", "--group", "sex", "--loss", "brier", "--json"],
    ]
    outcome = ["--time", "days", "--event", "died", "--horizon", "10", "--strata", "site"]
    y = jbop.Survival(TIME, EVENT, HORIZON, strata={"site": SITE})
    expected = jbop.audit(y, OLD, NEW, {"sex": SEX}, loss="brier")
    for command in ("audit", "gate", "blend"):
        assert main([command, *shared, *outcome]) == 0
        printed = json.loads(capsys.readouterr().out)
        found = printed["audits"]["new"]["brier"] if command == "gate" else printed
        assert found["rows"] == expected.rows
        assert_allclose([group["bop"] for group in found["groups"]], [group.bop for group in expected.groups])
    for arguments, message in (
        (["monitor", *outcome, "--state", str(tmp_path / "state"), "--num-groups", "2"], "censored outcome"),
        (["audit", *outcome[:4]], "also needs --horizon"),
        (["audit", *outcome, "--label", "y"], "stands in for --label"),
        (["audit", "--label", "y"], "use --time, --event and --horizon; otherwise pass --missing drop"),
    ):
        assert main([arguments[0], *shared, *arguments[1:]]) == 2
        assert message in " ".join(capsys.readouterr().err.split())


def test_a_missing_label_names_censoring_first_and_many_dropped_rows_are_in_the_verdict():
    blank = np.where(IS_CENSORED, np.nan, LABELS)
    with pytest.raises(jbop.InputError, match=r'censored.*jbop\.Survival.*missing="drop"'):
        jbop.audit(blank, OLD, NEW, SEX, loss="zero_one")
    for dropped, is_said in (75, False), (76, True):
        y = np.where(np.arange(ROWS) < dropped, np.nan, LABELS)
        summary = jbop.audit(y, OLD, NEW, SEX, loss="zero_one", missing="drop").summary
        assert ("Of the 1,500 rows, 76 (5.1%) were dropped" in summary) == ("dropped" in summary) == is_said


def test_rows_with_gaps_are_dropped_before_the_weights_are_made_and_errors_name_the_row_as_given():
    y = jbop.Survival(np.where(np.arange(ROWS) < 100, np.nan, TIME), EVENT, HORIZON)
    expected = [event_rate((sex == SEX) & (np.arange(ROWS) >= 100)) for sex in "fm"]
    assert_allclose(audited_rates(y, SEX, missing="drop"), expected, rtol=1e-12)
    row = np.flatnonzero(LABELS)[-1]
    with pytest.raises(jbop.InputError, match=rf"first at row {row}\)"):
        jbop.audit(y, OLD, np.where(np.arange(ROWS) == row, 2, NEW), SEX, loss="brier", missing="drop")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: jbop.Survival(TIME, EVENT, horizon=0), "^horizon: must be"),
        (
            lambda: audited_rates(jbop.Survival(TIME, EVENT, 3650), SEX),
            "^horizon: nobody is followed to 3650",
        ),
        (lambda: audited_rates(jbop.Survival(-TIME, EVENT, 1), SEX), "^time .*negative"),
        (lambda: audited_rates(jbop.Survival(TIME, EVENT + 1, 1), SEX), "^event .*holds 2"),
        (lambda: audited_rates(jbop.Survival(TIME, EVENT[1:], 1), SEX), "^event: has 1,499 rows"),
        (lambda: audited_rates(with_a_new_site(strata=np.arange(ROWS) < 300)[0], SEX), "^strata: nobody"),
        (lambda: audited_rates(Y, SEX, method="anytime", num_groups=2), "^method: .*censored"),
        (lambda: jbop.audit(Y, ONSET, TIME, SEX, loss="absolute"), "^generic .*chance of an event"),
        (lambda: jbop.audit_chunks([(Y, OLD, NEW, SEX)], loss="brier"), "^y: an audit of chunks cannot"),
        (lambda: jbop.Monitor(loss="brier", num_groups=2).update(Y, OLD, NEW, SEX), "^y: a monitor cannot"),
        (
            lambda: jbop.audit_table(
                pl.DataFrame(), label=Y, generic="a", personalized="b", groups="c", loss="log"
            ),
            "^label: a table's engine cannot",
        ),
    ],
)
def test_what_cannot_work_is_refused_by_name(call, message):
    with pytest.raises(jbop.InputError, match=message):
        call()
