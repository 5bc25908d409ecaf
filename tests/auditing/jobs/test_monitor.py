import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

import jbop
from bench.validity import alarms
from tests.auditing.tables import classifiers
from tests.auditing.test_stored import edited, edits, load

Y, GENERIC, PERSONALIZED, GROUPS = classifiers(3000)
SEX = GROUPS["sex"]


def week(number, harms_women=False):
    rows = slice(300 * number, 300 * (number + 1))
    return (
        Y[rows],
        GENERIC[rows],
        np.where((SEX == "F") & harms_women, 1 - PERSONALIZED, PERSONALIZED)[rows],
        SEX[rows],
    )


def test_the_evidence_equals_a_bet_on_each_row():
    monitor = jbop.Monitor(metric="recall", threshold=0.4, num_groups=3, margin=0.01)
    stakes, prior, wealth = (
        np.r_[0.95, 0.85, 0.7 * 2 ** (-np.arange(26) / 2)],
        1 / np.arange(4, 32),
        np.zeros((2, 28)),
    )
    for k in range(1, 6):
        y, before, after, sex = week(k)
        # Women join in the third batch, and men miss the fourth.
        sex = np.full_like(sex, "M") if k < 3 else np.full_like(sex, "F") if k == 4 else sex
        monitor = monitor.update(y, before, after, sex)
        gains = (after >= 0.4).astype(int) - (before >= 0.4)
        for group, label in enumerate("MF"):
            payoffs = 1 - stakes * (gains[(sex == label) & (y == 1), None] + 0.01) / 1.01
            wealth[group] = (wealth[group] + 10 / ((k + 9) * (k + 10))) * payoffs.prod(0)
    assert_allclose(monitor.to_frame()["log_evidence"][-2:], np.log(wealth @ prior / prior.sum()), rtol=1e-9)


def test_an_alarm_names_the_group_and_the_batch_and_stays(tmp_path):
    monitor = first = jbop.Monitor(loss="brier", num_groups=2)
    for number in range(6):
        monitor.update(*week(number, harms_women=number == 3), label=f"<week {number}>").save(
            tmp_path / "state.json"
        )
        monitor = jbop.Monitor.load(tmp_path / "state.json")
        assert [(alarm.key, alarm.label) for alarm in monitor.alarms] == [({"group": "F"}, "<week 3>")] * (
            number >= 3
        )
        assert monitor.summary.startswith("Alarm for" if number >= 3 else "No alarm")
    assert "<week 3>" in str(monitor)
    assert "&lt;week 3&gt;" in monitor.to_html()
    assert monitor.to_html().count("<circle") == 2 * 2 * 6
    assert (first.alarms, "No batch" in first.to_html()) == ((), True)


def test_a_batch_is_known_again_in_any_order_and_container():
    monitor = jbop.Monitor(loss="brier", num_groups=2).update(*week(0), label="a").update(*week(1))
    y, before, after, sex = (column[::-1] for column in week(0))
    with pytest.raises(jbop.InputError, match=r"those of batch 1 \('a'\)"):
        monitor.update(y == 1, pl.Series(before), after.astype(np.float32), pd.Categorical(sex), label="b")
    with pytest.raises(jbop.InputError, match="the name is that of batch 1"):
        monitor.update(*week(2), label="a")
    few_kinds = jbop.Monitor(loss="zero_one", num_groups=1).update([0, 1], [0, 0], [0, 1], [0, 0])
    assert few_kinds.update([1, 0], [0, 0], [1, 0], [0, 0]).to_frame()["n"].tolist() == [2, 2]


@pytest.mark.parametrize(
    ("settings", "batch", "message"),
    [
        ({"loss": "log"}, {}, "known range; declare .* loss_range="),
        ({"loss": None, "metric": "precision"}, {}, "precision cannot be monitored.*net_benefit"),
        ({"loss": "auc"}, {}, "AUC cannot"),
        ({"bins": {"group": 4}}, {}, "list the cuts"),
        ({"out_of_fold": True}, {}, "independent rows"),
        ({}, {"weights": Y[:300]}, "weights: cannot"),
        ({}, {"clusters": Y[:300]}, "clusters: cannot"),
        ({}, {"groups": ["X"] * 300}, "3 groups, but 2 were declared; .* num_groups="),
        ({"num_groups": 4}, {"groups": ["f"] * 300}, "'F' and 'f'"),
        ({}, {"groups": {"sex": SEX[:300]}}, "earlier batches had"),
        ({"missing": "drop"}, {"y": [None] * 300}, "all 300 rows were dropped"),
    ],
)
def test_what_the_proof_excludes_is_refused(settings, batch, message):
    rows = dict(zip(("y", "generic", "personalized", "groups"), week(1), strict=True)) | batch
    with pytest.raises(jbop.InputError, match=message):
        jbop.Monitor(**{"loss": "brier", "num_groups": 2} | settings).update(*week(0)).update(**rows)


def test_a_users_own_loss_must_be_given_again():
    def capped(y, p):
        return np.minimum(abs(y - p), 0.5)

    monitor = jbop.Monitor(loss=capped, loss_range=(0, 0.5), num_groups=2).update(*week(0))
    with pytest.raises(jbop.InputError, match="load it with loss="):
        jbop.Monitor.from_dict(monitor.to_dict()).update(*week(1))
    assert jbop.Monitor.from_dict(monitor.to_dict(), loss=capped).update(*week(1)) == monitor.update(*week(1))


def test_a_stored_monitor_opens_whole_and_no_edit_of_one_field_raises_anything_but_input_error():
    stored, refused = load("monitor-1.json"), set()
    assert jbop.Monitor.from_dict(stored).to_dict() == stored
    assert [alarm.label for alarm in jbop.Monitor.from_dict(stored).update(*week(5)).alarms] == ["week 1"]
    for place, value in edits(stored):
        try:
            monitor = jbop.Monitor.from_dict(edited(stored, place, value)).update(*week(5))
        except jbop.InputError:
            refused.add((place, repr(value)))
        else:
            assert json.dumps(monitor.to_dict(), allow_nan=False) != "" != str(monitor)
    assert {(("alarms",), "[]"), (("log_wealth", 0, 0), "nan"), (("settings", "num_groups"), "0")} <= refused


@pytest.mark.parametrize("draw", [alarms.wins_and_losses, alarms.rare_large_gains])
def test_false_alarms_are_rarer_than_alpha(draw):
    assert (
        np.isfinite(alarms.first_alarms(np.random.default_rng(0), draw, 200, 2, 50, 30)).any(1).mean() <= 0.05
    )


def test_a_late_harm_is_found_within_weeks():
    assert (
        19
        <= np.median(alarms.first_alarms(np.random.default_rng(0), alarms.late_harm, 31, 2, 250, 26)[:, 0])
        <= 25
    )
