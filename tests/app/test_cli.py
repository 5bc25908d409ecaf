"""The command as a user meets it: results, exit statuses and messages."""

import hashlib
import io
import json
import os
import sys
import time
from importlib import resources
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import jbop
from jbop.app import _output
from jbop.app.files import _reader

ADULT = Path(str(resources.files("jbop.datasets") / "data" / "adult_predictions.csv.gz"))
REFERENCE = json.loads((Path(__file__).parents[1] / "reference" / "adult_audit.json").read_text())
ADULT_FLAGS = (
    "--label y --generic generic --personalized personalized --group sex --group race --group age_band"
)
FLAGS = "--label y --generic p0 --personalized p1 --group g"


def assert_same(found, expected):
    assert found.keys() == expected.keys()
    assert found["verdict"] == expected["verdict"]
    for ours, theirs in zip(found["groups"], expected["groups"], strict=True):
        assert ours["key"] == theirs["key"]
        figures = [name for name in theirs if name != "key"]
        assert [ours[name] for name in figures] == pytest.approx([theirs[name] for name in figures], abs=1e-9)


ADULT_WRITERS = {
    "rows.csv.gz": lambda rows, path: path.write_bytes(ADULT.read_bytes()),
    "rows.tsv": lambda rows, path: rows.to_csv(path, sep="\t", index=False),
    "rows.csv": lambda rows, path: rows.to_csv(path, sep=";", decimal=",", encoding="utf-8-sig"),
    "rows.jsonl": lambda rows, path: rows.to_json(path, orient="records", lines=True),
    "rows.parquet": lambda rows, path: rows.to_parquet(path, row_group_size=5000),
    "folder": lambda rows, path: rows.to_parquet(path, partition_cols=["age_band"]),
}


@pytest.mark.parametrize(
    ("name", "loss"),
    [*((name, "brier") for name in ADULT_WRITERS), ("rows.csv", "zero_one")],
)
def test_every_format_gives_the_reference_audit(run, name, loss):
    ADULT_WRITERS[name](pd.read_csv(ADULT), Path(name))
    done, expected = run(f"audit {name} {ADULT_FLAGS} --loss {loss} --json"), REFERENCE[loss]
    assert (done.status, done.err, done.json["verdict"]) == (0, "", expected["verdict"])
    assert done.json["gamma"] == pytest.approx(expected["gamma"], abs=1e-7)
    for ours, theirs in zip(done.json["groups"], expected["groups"], strict=True):
        assert ours["key"] == theirs["key"]
        for figure in "n", "bop", "low", "high":
            assert ours[figure] == pytest.approx(theirs[figure], abs=1e-7)


@pytest.mark.parametrize(
    ("flags", "keywords"),
    [
        ("--loss auc", {"loss": "auc"}),
        ("--loss log --weights w --clusters id", {"loss": "log", "weights": "w", "clusters": "id"}),
        ("--loss brier --method bootstrap --seed 3", {"loss": "brier", "method": "bootstrap", "seed": 3}),
        ("--loss brier --positive 0 --alpha 0.1", {"loss": "brier", "positive": 0, "alpha": 0.1}),
        (
            "--loss absolute --loss-range 0 1 --margin 0.1",
            {"loss": "absolute", "loss_range": (0, 1), "margin": 0.1},
        ),
    ],
)
def test_flags_mean_what_the_keywords_do(run, table, monkeypatch, flags, keywords):
    monkeypatch.setattr(_reader, "BLOCK_LENGTH", 20_000)
    monkeypatch.setattr(_reader, "BATCH_CELLS", 64)
    keywords = keywords | {
        name: table[keywords[name]] for name in ("weights", "clusters") if name in keywords
    }
    expected = jbop.audit(table.y, table.p0, table.p1, table.g, **keywords).to_dict()
    found = run(f"audit rows.csv {FLAGS} {flags} --json").json
    assert_same(found, expected)
    assert found["settings"] == expected["settings"]


def test_loss_columns_and_bins(run, table):
    found = run("audit rows.csv --generic-loss p0 --personalized-loss p1 --group age:9,50 --json").json
    expected = (
        (table.p0 - table.p1).groupby(pd.cut(table.age, [0, 9, 50, 99], right=False), observed=True).mean()
    )
    assert [group["key"]["age"] for group in found["groups"]] == ["under 9", "9 to under 50", "50 and over"]
    assert [group["bop"] for group in found["groups"]] == pytest.approx(expected.tolist())


def test_parts_that_the_shell_listed(run, table):
    table[:100].to_parquet("1.parquet")
    table[100:].astype({"id": float, "g": "category"}).to_parquet("2.parquet")
    for flags in f"{FLAGS} --loss log --clusters id --json", f"{FLAGS} --loss auc --json":
        assert_same(run(f"audit 1.parquet 2.parquet {flags}").json, run(f"audit rows.csv {flags}").json)


def test_named_classes(run, table):
    table.assign(y=np.where(table.y, "sick", "well"), q0=1 - table.p0, q1=1 - table.p1).to_csv("named.csv")
    expected = run(f"audit rows.csv {FLAGS} --loss brier --json").json
    assert "with --positive" in run(f"audit named.csv {FLAGS} --loss brier").err
    for flags in "--positive sick", "--generic q0 --personalized q1 --classes sick well":
        assert_same(run(f"audit named.csv {FLAGS} --loss brier --json {flags}").json, expected)


def test_missing_cells_are_located_or_counted(run, table, monkeypatch):
    monkeypatch.setattr(_reader, "BLOCK_LENGTH", 20_000)
    monkeypatch.setattr(_reader, "BATCH_CELLS", 64)
    table.loc[[700, 702], "g"] = None
    table.to_csv("rows.csv", index=False)
    command = f"audit rows.csv {FLAGS} --loss brier --json"
    for flags in "", "--method bootstrap":
        message = run(f"{command} {flags}").err
        assert "rows.csv, line 702 (row 701 of the data), column 'g': " in message
        assert "2 missing values; pass --missing drop" in message
    assert run(f"{command} --missing drop").json["rows"] == {"given": 900, "used": 898, "dropped": 2}
    assert run(f"{command} --missing group").json["groups"][-1]["key"] == {"g": None}


def test_require_gates_a_pipeline(run, table):
    worse = "--label y --generic p1 --personalized p0 --group g"
    statuses = [
        [
            run(f"audit rows.csv --loss brier {flags} {gate}").status
            for gate in ("", "--require none_harmed", "--require all_benefit")
        ]
        for flags in (FLAGS, f"{worse} --margin 0.9", worse, f"{FLAGS} --group age")
    ]
    assert statuses == [[0, 0, 0], [0, 0, 1], [0, 1, 1], [0, 1, 1]]
    failed = run(f"audit rows.csv --loss brier {worse} --require none_harmed --json --html report.html")
    assert failed.json["verdict"] == "some_harmed"
    assert "is not met" in failed.err
    assert Path("report.html").exists()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("", "required"),
        (f"audit absent.csv {FLAGS} --loss log", "there is no file at absent.csv"),
        (f"audit rows.csv {FLAGS}", "also needs --loss"),
        (f"audit rows.csv {FLAGS} --loss log --generic-loss w", "give one or the other"),
        (f"audit rows.csv {FLAGS} --loss log --group agee", "Did you mean 'age'?"),
        (f"audit rows.csv {FLAGS} --loss log --group age:50,30", "rising numbers"),
        (f"audit rows.csv {FLAGS} --loss log --group id:1 --group id", "'id' is given twice"),
        (f"audit rows.csv {FLAGS} --loss log --alpha 5", "--alpha: must be"),
        (
            f"audit rows.csv {FLAGS} --loss log --positive yes",
            "--positive: is 'yes', but the labels are numbers",
        ),
        (f"audit rows.csv {FLAGS} --loss log --method bernstein", "with --loss-range"),
        (f"audit rows.csv {FLAGS} --loss hinge", "--loss: must be"),
        (f"audit rows.csv {FLAGS} --loss log --method z", "--method: must be"),
        (f"audit rows.csv {FLAGS} --loss log --encoding nonesuch", "not a known encoding"),
        (f"audit rows.csv {FLAGS} --loss log --html rows.csv", "would overwrite the input"),
        (f"audit rows.csv {FLAGS} --loss log --html absent/report.html", "there is no folder"),
        ("audit rows.csv --label y --generic p0 --personalized y --group g --loss log", "'y' is given twice"),
        (
            "audit rows.csv --label y --generic p0 --personalized w --group g --loss log",
            "line 2 (row 1 of the data), column 'w': must be prob",
        ),
        ("plan --epsilon 0.1", "--sigma or --disagreement"),
        ("plan --epsilon 0.1 --sigma 1 --num-groups 2 --power 80", "--power: must be"),
        ("plan --epsilon 0.1 --sigma 1 --seed 0", "--seed cannot be used without a FILE"),
        ("plan --epsilon 0 --sigma 1 --num-groups 2", "give a --margin"),
        ("plan rows.csv --epsilon 0.1", "name its columns"),
        (f"plan rows.csv {FLAGS} --loss log --epsilon 0.1 --sigma 1", "--sigma cannot be used with a FILE"),
    ],
)
def test_bad_input_gets_status_2_and_its_cause(run, table, line, message):
    done = run(line)
    assert (done.status, done.out) == (2, "")
    assert message in done.err
    assert "Traceback" not in done.err


def test_a_continuous_group_is_told_how_to_bin(run):
    Path("rows.csv").write_text("g,y,p0,p1\n" + "".join(f"{i / 7},1,0,1\n" for i in range(1001)))
    assert "--group g:30,50" in run(f"audit rows.csv {FLAGS} --loss zero_one").err


def test_a_crash_is_neither_a_pass_nor_a_failed_gate(run, table, monkeypatch):
    monkeypatch.setattr("jbop.app._file_input.audit_chunks", lambda *_, **__: 1 / 0)
    done = run(f"audit rows.csv {FLAGS} --loss log --require all_benefit")
    assert (done.status, done.out) == (70, "")
    assert "ZeroDivisionError" in done.err


def test_a_failed_write_leaves_the_old_report(run, table, monkeypatch):
    def full_disk(_):
        raise OSError(28, "No space left on device")

    Path("report.html").write_text("old")
    monkeypatch.setattr(os, "fsync", full_disk)
    done = run(f"audit rows.csv {FLAGS} --loss brier --html report.html")
    assert (done.status, done.out) == (2, "")
    assert {path.name for path in Path().iterdir()} == {"report.html", "rows.csv"}
    assert Path("report.html").read_text() == "old"


def test_labels_are_shown_as_typed_but_cannot_steer_the_terminal(run):
    labels = ["<b>x</b>", "[red]", "$a_1$", "=1+1", "\x1b[2J"]
    Path("rows.csv").write_text("g,y,p0,p1\n" + "".join(f"{label},1,0,1\n" for label in labels))
    printed = run(f"audit rows.csv {FLAGS} --loss zero_one").out
    assert all(label in printed for label in labels[:4])
    assert "\x1b" not in printed + run(f"audit \x1b[2J.csv {FLAGS} --loss log").err


def test_min_cell_hides_figures_in_every_output(run, table):
    table.loc[:36, "g"] = "rare"
    table.to_csv("rows.csv.gz", index=False)
    flags = f"rows.csv.gz {FLAGS} --loss brier --epsilon 0.01"
    plain = run(f"audit {flags} --json --html plain.html")
    Path("audit.json").write_text(plain.out)
    figure = f"{plain.json['groups'][2]['bop']:+.4f}"
    assert figure in Path("plain.html").read_text()

    hidden = run(f"audit {flags} --min-cell 40 --json --html report.html").json
    page = Path("report.html").read_text()
    assert hidden["verdict"] == plain.json["verdict"]
    assert (hidden["groups"][2]["n"], hidden["groups"][2]["bop"]) == (None, None)
    assert figure not in page + run(f"audit {flags} --min-cell 40").out
    assert hashlib.sha256(Path("rows.csv.gz").read_bytes()).hexdigest() in page
    for source in flags, "audit.json --epsilon 0.01":
        assert run(f"plan {source} --min-cell 40 --json").json["groups"][2]["n"] is None


def test_plans_from_rows_a_saved_audit_and_assumptions(run, table):
    saved = run(f"audit rows.csv {FLAGS} --loss zero_one --json")
    Path("audit.json").write_text(saved.out)
    expected = jbop.plan(jbop.Audit.from_dict(saved.json), epsilon=0.05, power=0.9)
    for source in f"rows.csv {FLAGS} --loss zero_one", "audit.json":
        assert run(f"plan {source} --epsilon 0.05 --power 0.9 --json").json == expected.to_dict()
    harmless = jbop.plan(jbop.Audit.from_dict(saved.json), epsilon=0, margin=0.05)
    for source in f"rows.csv {FLAGS} --loss zero_one", "audit.json":
        assert run(f"plan {source} --epsilon 0 --margin 0.05 --json").json == harmless.to_dict()
    assert "--alpha cannot be used" in run("plan audit.json --epsilon 0.05 --alpha 0.1").err
    assumed = jbop.plan(epsilon=0.05, disagreement=0.2, group_sizes=[450, 90], alpha=0.1)
    assert (
        run("plan --epsilon 0.05 --disagreement 0.2 --group-sizes 450 90 --alpha 0.1").out == f"{assumed}\n"
    )


def test_demo_is_handed_its_flag(run, monkeypatch):
    calls = []
    monkeypatch.setattr("jbop.app.demo.run", lambda as_json: calls.append(as_json))
    assert [run("demo").status, run("demo --json").status] == [0, 0]
    assert calls == [False, True]


@pytest.mark.parametrize("is_terminal", [True, False])
def test_progress_shows_on_a_terminal_only(monkeypatch, is_terminal):
    screen = type("Screen", (io.StringIO,), {"isatty": lambda _: is_terminal})()
    monkeypatch.setattr(sys, "stderr", screen)
    monkeypatch.setattr(_output, "_QUIET_SECONDS", 0)
    monkeypatch.setenv("TERM", "xterm")
    deadline = time.monotonic() + (10 if is_terminal else 0.2)
    with _output.progress(lambda: 0.5):
        while "50%" not in screen.getvalue() and time.monotonic() < deadline:
            time.sleep(0.02)
    assert "50%" in screen.getvalue() if is_terminal else not screen.getvalue()


def test_patients_in_two_parts_count_once(run):
    for part, form in ("1.csv", "{}"), ("2.csv", "{}.0"):
        rows = (f"{form.format(i)},a,1,{int(i > 5)},1\n" for i in range(25))
        Path(part).write_text("id,g,y,p0,p1\n" + "".join(rows))
    (group,) = run(f"audit 1.csv 2.csv {FLAGS} --loss zero_one --clusters id --json").json["groups"]
    assert (group["n"], group["units"]) == (50, 25)


@pytest.mark.parametrize("order", ["y,p0,p1", "y,p1,p0", "p0,p1,y"])
def test_codes_with_and_without_their_zero_are_another_coding(run, order):
    rows = (f"a,{code},{code},{int(code)}\n" for code in ["01", "02", "10", "11"] * 10)
    Path("rows.csv").write_text(f"g,{order}\n" + "".join(rows))
    done = run(f"audit rows.csv {FLAGS} --loss zero_one")
    assert (done.status, "another coding" in done.err) == (2, True)


def test_a_mark_is_missing_without_any_other_in_its_batch(run):
    Path("rows.csv").write_text("g,l0,l1\na,1e9,1\n" + "a,1,2\na,1,3\n" * 20)
    command = "audit rows.csv --generic-loss l0 --personalized-loss l1 --group g --na=1e9 --json"
    assert "1 missing value" in run(command).err
    done = run(f"{command} --missing drop --loss-range -1e3 5")
    assert (done.json["verdict"], done.json["rows"]["dropped"]) == ("undecided", 1)
    assert done.json["groups"][0]["bop"] == pytest.approx(-1.5)


def test_a_report_in_the_folder_of_parts_is_not_a_part(run, table):
    command = f"audit . {FLAGS} --loss brier --json --html report.html"
    assert run(command).json["rows"] == run(command).json["rows"] == {"given": 900, "used": 900, "dropped": 0}


def test_an_ordered_category_keeps_its_order(run, table):
    order = ["low", "mid", "high"]
    table.assign(g=pd.Categorical(order[::-1] * 300, order, ordered=True)).to_parquet("rows.parquet")
    for loss in "brier", "auc":
        groups = run(f"audit rows.parquet {FLAGS} --loss {loss} --json").json["groups"]
        assert [group["key"]["g"] for group in groups] == order
