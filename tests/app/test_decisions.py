"""The flags for metrics and groups, and the commands `blend`, `gate` and `monitor`."""

import signal
import subprocess
import sys
import threading
import time

import pandas as pd
import pytest

import jbop
from jbop.app.cli import main
from jbop.app.commands import monitor as monitor_command
from tests.auditing.tables import assert_same, classifiers

MODELS = "--label y --generic p0 --personalized p1"
BLEND = f"blend rows.csv {MODELS} --group sex"
GATE = "gate rows.csv --label y --generic p0 --candidate good=p1 --candidate p2 --group sex --metric brier"
MONITOR = f"monitor --state state.json {MODELS} --group sex --loss brier --num-groups 2"


@pytest.fixture
def rows(tmp_path):
    """Saved whole, and as three weeks. In the last, the personalized model is broken."""
    y, generic, personalized, groups = classifiers(6000)
    table = pd.DataFrame({"y": y, "p0": generic, "p1": personalized, "p2": 1 - personalized, **groups})
    table["age"] = table.index % 70
    table.to_csv(tmp_path / "rows.csv", index=False)
    for week, part in enumerate([table[:300], table[300:600], table[600:900].assign(p1=table.p2)]):
        part.to_csv(tmp_path / f"{week}.csv", index=False)
    return table


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        (
            "--metric f1 --threshold 0.3,0.4 --group age:30",
            {"metric": "f1", "threshold": (0.3, 0.4), "bins": {"age": [30]}},
        ),
        (
            "--metric recall --group age:25% --depth 1 --min-rows 1500 --out-of-fold",
            {"metric": "recall", "bins": {"age": 4}, "depth": 1, "min_rows": 1500, "out_of_fold": True},
        ),
        (
            "--loss brier --group age:35 --method anytime --num-groups 6",
            {"loss": "brier", "method": "anytime", "num_groups": 6, "bins": {"age": [35]}},
        ),
    ],
)
def test_flags_give_the_librarys_audit(run, rows, flags, options):
    found = run(f"audit rows.csv {MODELS} --group sex {flags} --json --csv out.csv")
    expected = jbop.audit(rows.y, rows.p0, rows.p1, rows[["sex", "age"]], **options)
    assert_same(found.json, expected.to_dict())
    assert_same(pd.read_csv("out.csv")["low"].tolist(), [group.low for group in expected.groups])


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        ("--loss log --group age:25% --alpha 0.1", {"loss": "log", "bins": {"age": 4}, "alpha": 0.1}),
        (
            "--metric accuracy --threshold 0.4 --margin 0.05 --group age:5 --min-rows 500 --out-of-fold",
            {"metric": "accuracy", "threshold": 0.4, "margin": 0.05}
            | {"bins": {"age": [5]}, "min_rows": 500, "out_of_fold": True},
        ),
    ],
)
def test_a_blend_from_a_file_serves_what_the_librarys_does(run, rows, tmp_path, flags, options):
    found = run(f"{BLEND} {flags} --json --csv out.csv --html out.html")
    expected = jbop.safe_blend(rows.y, rows.p0, rows.p1, rows[["sex", "age"]], **options)
    assert_same(found.json, expected.to_dict())
    served = jbop.Blend.from_dict(found.json).predict(rows.p0, rows.p1, rows)
    assert served.tolist() == expected.predict(rows.p0, rows.p1, rows).tolist() != rows.p0.tolist()
    assert pd.read_csv("out.csv")["share"].tolist() == [group.share for group in expected.groups]
    assert "rows.csv" in (tmp_path / "out.html").read_text("utf-8")


def test_a_shared_blend_from_a_file_is_the_librarys(run, rows):
    found = run(f"{BLEND} --group age:50 --loss brier --depth 1 --shared --margin 0.02 --json")
    options = {"loss": "brier", "bins": {"age": [50]}, "depth": 1, "shared": True, "margin": 0.02}
    expected = jbop.safe_blend(rows.y, rows.p0, rows.p1, rows[["sex", "age"]], **options)
    assert_same(found.json, expected.to_dict())
    assert found.json["shared"]["share"] > 0


def test_a_gate_from_a_file_is_the_librarys(run, rows):
    found = run(
        f"{GATE} --metric recall auc --threshold 0.4 --margin 0.01 --margin recall=0.3 --json --html g.html"
    )
    margin = {"brier": 0.01, "recall": 0.3, "auc": 0.01}
    expected = jbop.gate(
        rows.y,
        rows.p0,
        {"good": rows.p1, "p2": rows.p2},
        rows.sex,
        metrics=list(margin),
        threshold=0.4,
        margin=margin,
    )
    assert_same(found.json, expected.to_dict())


def test_a_plan_from_rows_can_be_for_repeated_looks(run, rows):
    found = run(
        f"plan rows.csv {MODELS} --group sex --loss brier --method anytime --num-groups 3 --epsilon 0.05 --json"
    )
    pilot = jbop.audit(rows.y, rows.p0, rows.p1, rows.sex, loss="brier", method="anytime", num_groups=3)
    assert_same(found.json, jbop.plan(pilot, epsilon=0.05).to_dict())


def test_every_candidate_must_meet_the_requirement_unless_any_will_do(run, rows):
    failed = run(f"{GATE} --require all_benefit")
    assert (failed.status, failed.err) == (1, "jbop: --require all_benefit is not met: 'p2' is some_harmed\n")
    assert run(f"{GATE} --require all_benefit --any").status == 0
    assert run(f"{GATE} --require all_benefit --any --metric recall").status == 1


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (BLEND, "also needs --loss"),
        (f"{BLEND} --loss brier --depth 1", "pass --shared for one share"),
        (f"{BLEND.replace('p1', 'age')} --loss brier", "(row 3 of the data), column 'age'"),
        (f"{BLEND} --metric f1 --threshold 0.3,0.4", "--threshold: must be one number"),
        (f"{GATE} --candidate age", "(row 3 of the data), column 'age': must be probabilities"),
        (f"{GATE} --margin f1=0.1", "--margin: names 'f1'"),
        (f"{GATE} --metric brir", "--metric: must be one of 'zero_one', "),
        (f"{GATE} --depth 0", "--depth: must be a whole number of at least 1"),
        (f"{GATE} --missing skip", "--missing: must be one of 'raise', 'drop', 'group'"),
        (f"{GATE} --csv rows.csv", "overwrite the input"),
        (f"{GATE} --metric recall --threshold 0,2", "one number or two"),
        (f"{MONITOR} 0.csv --loss log", "with --loss-range"),
        (f"{MONITOR} 0.csv --num-groups 1", "with a --num-groups"),
        (f"{MONITOR} 0.csv --weights age", "only for independent, unweighted rows"),
        (f"{MONITOR} 0.csv --html state.json", "the same file"),
    ],
)
def test_bad_input_names_its_cause(run, rows, line, message):
    refused = run(line)
    assert (refused.status, message in refused.err) == (2, True), refused.err


def test_a_scheduled_job(run, rows, tmp_path):
    assert [run(f"{MONITOR} {week}.csv").status for week in (0, 0)] == [0, 2]
    before = (tmp_path / "state.json").read_bytes()
    assert "started with alpha 0.05, not 0.1" in run(f"{MONITOR} 1.csv --alpha 0.1").err
    assert (tmp_path / "state.json").read_bytes() == before
    alarm = run(f"{MONITOR} 2.csv --batch May")
    assert (alarm.status, "F, raised by May" in alarm.err) == (1, True)
    assert "which raised an alarm" in run(f"{MONITOR} 2.csv").err
    assert run("monitor --state state.json --html state.html").status == 1
    assert "May" in (tmp_path / "state.html").read_text("utf-8")


def test_two_runs_at_once_lose_nothing(run, rows, monkeypatch):
    def slow_write(*arguments, write=monitor_command.write_uninterrupted):
        time.sleep(0.5)  # long enough for the other run to read a stale state, were there no lock
        write(*arguments)

    monkeypatch.setattr(monitor_command, "write_uninterrupted", slow_write)
    runs = [threading.Thread(target=main, args=[f"{MONITOR} {week}.csv".split()]) for week in (0, 1)]
    for step in (threading.Thread.start, threading.Thread.join):
        for thread in runs:
            step(thread)
    assert jbop.Monitor.load("state.json").to_frame()["n"].sum() == 600


def test_a_run_that_is_killed_while_it_writes_leaves_the_old_state_and_no_lock(run, rows, tmp_path):
    run(f"{MONITOR} 0.csv")
    before = (tmp_path / "state.json").read_bytes()
    code = "import os, jbop.app.cli; os.fsync = lambda _: os.kill(os.getpid(), 9); jbop.app.cli.main()"
    assert (
        subprocess.run([sys.executable, "-c", code, *MONITOR.split(), "1.csv"]).returncode == -signal.SIGKILL
    )
    assert (tmp_path / "state.json").read_bytes() == before
    assert run(f"{MONITOR} 1.csv").status == 0
