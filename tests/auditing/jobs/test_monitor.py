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


@pytest.mark.parametrize("rows", [3, 300, 3000])
def test_a_batch_is_known_again_after_rounding_and_other_rows_never_are(rows):
    y, before, after, sex = Y[:rows], GENERIC[:rows], PERSONALIZED[:rows], SEX[:rows]
    monitor = jbop.Monitor(loss="brier", num_groups=2).update(y, before.astype("float32"), after, sex)
    for decimals in 6, 10:
        with pytest.raises(jbop.InputError, match="those of batch 1"):
            monitor.update(y, before.round(decimals), after.round(decimals), sex)
    for other in after[::-1], 1 - after, 0.99 * after, np.roll(after, 1):
        monitor = monitor.update(y, before, other, sex)
    assert monitor.to_frame()["n"].sum() == 5 * rows


def test_batches_that_share_their_labels_are_told_apart_by_their_scores():
    rng = np.random.default_rng(0)
    monitor = jbop.Monitor(loss="brier", num_groups=1)
    for _ in range(60):
        monitor = monitor.update(
            np.ones(300, int), GENERIC[:300], rng.permutation(PERSONALIZED[:300]), [0] * 300
        )
    assert len(monitor.to_dict()["batches"]) == 60


def test_with_few_kinds_of_rows_a_new_name_admits_the_same_rows():
    monitor = jbop.Monitor(loss="zero_one", num_groups=1)
    for day in range(100):
        is_wrong = day >= 40 and day % 5 < 3
        monitor = monitor.update([1], [1], [int(not is_wrong)], ["a"], label=f"day {day}")
    assert [alarm.batch > 40 for alarm in monitor.alarms] == [True]
    for label in None, "day 0":
        with pytest.raises(jbop.InputError, match=r"those of batch 1 .* a name of its own"):
            monitor.update([1], [1], [1], ["a"], label=label)


def test_the_classes_of_earlier_batches_are_remembered():
    def stored(monitor):
        return jbop.Monitor.from_dict(json.loads(json.dumps(monitor.to_dict())))

    three = jbop.Monitor(loss="zero_one", num_groups=1).update([0, 1, 2], [0, 1, 2], [0, 1, 2], ["a"] * 3)
    later = stored(three).update([1, 1, 2, 2], [1, 1, 2, 2], [0, 1, 2, 2], ["a"] * 4)
    assert later.to_frame()["bop"].tolist() == [0, -0.25]
    fresh = jbop.Monitor(loss="brier", num_groups=1, positive="yes")
    named = stored(fresh.update(["yes", "no"], [0.5, 0.5], [0.9, 0.1], ["a"] * 2))
    for monitor in fresh, named:
        with pytest.raises(jbop.InputError, match="'Yes'"):
            monitor.update(["Yes"] * 50, [0.5] * 50, [0.9] * 50, ["a"] * 50)


def test_a_group_whose_rows_were_all_dropped_is_not_called_watched():
    monitor = jbop.Monitor(loss="brier", num_groups=2, missing="drop").update(*week(0))
    assert monitor.unwatched == []
    for number in range(1, 5):
        y, before, after, sex = week(number)
        monitor = monitor.update(y, before, np.where(sex == "F", np.nan, after), sex)
    monitor = jbop.Monitor.from_dict(monitor.to_dict())
    assert monitor.unwatched == [{"group": "F"}]
    assert "F in 4 of 5 batches" in monitor.summary
    for text in str(monitor), monitor.to_html():
        assert "No alarm" not in text
        assert "Seen: 2" not in text


def test_a_monitor_of_version_1_still_knows_its_batches_and_its_labels():
    """The state is what 0.1.0 wrote for these rows, when the dates were pandas' timestamps."""
    monitor = jbop.Monitor.from_dict(load("monitor-1-dates.json"))
    y = np.arange(40) % 2
    scores = np.arange(1, 41) / 41
    days = pd.Series(pd.to_datetime(["2024-01-02"] * 40))
    for column in days, days.to_numpy(), days.dt.date, ["2024-01-02"] * 40:
        with pytest.raises(jbop.InputError, match="those of batch 1"):
            monitor.update(y, scores, 1 - scores, column, label="again")
        assert monitor.update(y, scores, scores, column).to_frame()["n"].tolist() == [40, 40]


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
        ({"num_groups": 4}, {"groups": ["f"] * 300}, "'f' where the monitor has 'F'"),
        ({"num_groups": 4}, {"groups": ["x", "X"] * 150}, "'X' and 'x'"),
        ({"margin": 5}, {}, "margin: of 5 would pass any model"),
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
    written = jbop.Monitor.from_dict(stored).to_dict()
    batches = [batch | {"sketch": None, "unwatched": []} for batch in stored["batches"]]
    assert {name: written[name] for name in stored} == stored | {"version": 2, "batches": batches}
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
