"""`jbop compare`: two files that share an id give the audit of the joined table."""

import hashlib
import json
import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import jbop

SCORES = "--id q --score s --group g --score-range 0 1"
JARGON = re.compile(r"personali[sz]|generic|\bBoP", re.IGNORECASE)


@pytest.fixture
def rows():
    rng = np.random.default_rng(0)
    g = np.repeat(["law", "math", "music"], 200)
    y = rng.integers(2, size=600)
    right_before = rng.random(600) < 0.7
    right_after = rng.random(600) < np.where(g == "law", 0.3, 0.95)
    columns = {"s0": right_before.astype(int), "s1": right_after.astype(int)}
    columns |= {"p0": np.where(right_before, y, 1 - y), "p1": np.where(right_after, y, 1 - y)}
    return pd.DataFrame({"q": np.arange(600), "g": g, "y": y, "age": rng.integers(90, size=600), **columns})


def split(rows):
    old = rows.rename(columns={"s0": "s", "p0": "p"}).drop(columns=["s1", "p1"])
    new = rows.rename(columns={"s1": "s", "p1": "p"}).drop(columns=["s0", "p0"])
    return old.sample(frac=1, random_state=1), new.sample(frac=1, random_state=2)


@pytest.fixture
def compare(run, tmp_path):
    def call(old, new, flags):
        old.to_csv(tmp_path / "v1.csv", index=False)
        new.to_csv(tmp_path / "v2.csv", index=False)
        return run(f"compare v1.csv v2.csv --json {flags}")

    return call


def assert_same(result, expected):
    assert result.status == 0, result.err
    assert result.json["rows"] == expected.rows
    assert result.json["summary"] == expected.summary
    for found, group in zip(result.json["groups"], expected.groups, strict=True):
        assert (found["key"], found["n"], found["verdict"]) == (group.key, group.n, group.verdict)
        for name in ("generic", "personalized", "low", "high"):
            assert found[name] == pytest.approx(getattr(group, name), abs=1e-6)


def of_scores(rows, names=("v1", "v2"), name="s", group="g", **options):
    groups = {group: rows["g"]}
    return jbop.audit_scores(rows.s0, rows.s1, groups, name=name, score_range=(0, 1), names=names, **options)


def test_scores_losses_and_predictions_give_the_audit_of_the_joined_table(rows, compare):
    old, new = split(rows)
    assert_same(compare(old, new, SCORES), of_scores(rows))
    losses = jbop.audit_losses(rows.s0, rows.s1, rows[["g"]], loss_range=(0, 1), names=("v1", "v2"))
    assert_same(compare(old, new, "--id q --loss-column s --group g --loss-range 0 1"), losses)

    options = {"loss": "zero_one", "bins": {"age": [40]}, "depth": 1, "margin": 0.1, "names": ("A", "B")}
    expected = jbop.audit(rows.y, rows.p0, rows.p1, rows[["g", "age"]], **options)
    flags = "--id q --label y --loss zero_one --group g --group age:40 --depth 1 --margin 0.1 --names A B"
    assert_same(compare(old, new, f"{flags} --prediction p"), expected)
    renamed = new.rename(columns={"p": "other"})
    assert_same(compare(old, renamed, f"{flags} --generic p --personalized other"), expected)
    assert_same(compare(old.drop(columns="age"), new[["q", "p", "age"]], f"{flags} --prediction p"), expected)
    assert compare(old, new, f"{SCORES} --require all_benefit").status == 1


def test_classes_with_names_need_the_outcome_in_both_files(rows, compare):
    rows[["y", "p0", "p1"]] = np.array(["no", "yes"])[rows[["y", "p0", "p1"]]]
    old, new = split(rows)
    flags = "--id q --prediction p --label y --loss zero_one --group g"
    expected = jbop.audit(rows.y, rows.p0, rows.p1, rows[["g"]], loss="zero_one", names=("v1", "v2"))
    assert_same(compare(old, new, flags), expected)
    assert "v2.csv has no column 'y'" in compare(old, new.drop(columns="y"), flags).err


def test_weights_clusters_and_censoring_are_paired_too(rows, compare):
    rows = rows.assign(w=1 + rows.age / 90, c=rows.q // 2, t=rows.age + 1)
    old, new = split(rows)
    found = compare(old, new.drop(columns="w"), f"{SCORES} --weights w --clusters c")
    assert_same(found, of_scores(rows, weights=rows.w, clusters=rows.c))
    outcome = jbop.Survival(rows.t, rows.y, 30)
    expected = jbop.audit(outcome, rows.p0, rows.p1, rows[["g"]], loss="zero_one", names=("v1", "v2"))
    flags = "--id q --prediction p --time t --event y --horizon 30 --loss zero_one --group g"
    assert_same(compare(old, new, flags), expected)


@pytest.mark.parametrize(
    ("before", "after"),
    [("{}", "{}.0"), ("{}", " {} "), ("q-{}", "q-{}"), ("{}000000000000", "{}000000000000"), ("0{}", "0{}")],
)
def test_an_id_is_the_same_in_any_form(rows, compare, before, after):
    old, new = split(rows)
    old, new = old.assign(q=old.q.map(before.format)), new.assign(q=new.q.map(after.format))
    assert_same(compare(old, new, SCORES), of_scores(rows))


def test_files_of_two_formats_and_an_id_of_two_columns(rows, run, save):
    rows = rows.assign(g=rows.q // 200, q=rows.q % 200)
    old, new = split(rows)
    save(pa.Table.from_pandas(old), "v1/rows.parquet")
    save(new.assign(g=new.g.astype(float)).to_csv(index=False), "v2/rows.csv")
    assert_same(run(f"compare v1/rows.parquet v2/rows.csv --json --id g {SCORES}"), of_scores(rows))


def test_rows_without_a_partner_are_refused_or_dropped_and_counted(rows, compare):
    old, new = split(rows)
    old, new = old[old.q != 7], new[new.q < 400]
    for flags in (SCORES, f"{SCORES} --missing group"):
        refusal = compare(old, new, flags)
        assert refusal.status == 2
        assert "200 ids are only in v1.csv" in refusal.err
        assert "1 id is only in v2.csv, such as q=7; pass --missing drop" in refusal.err
    gaps = rows.assign(s0=rows.s0.where(rows.q != 7), s1=rows.s1.where(rows.q < 400))
    dropped = compare(old, new, f"{SCORES} --missing drop")
    assert_same(dropped, of_scores(gaps, missing="drop"))
    assert dropped.json["rows"] == {"given": 600, "used": 399, "dropped": 201}
    assert any("music" in note for note in dropped.json["notes"])


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [
        ("q", 5, r"v2.csv repeats 1 of its ids, such as q=5, in v2.csv, line 5 .* line 6 "),
        ("q", None, r"v2.csv, line 5 .*column 'q': the id is missing here, and in 2 of"),
        ("g", "math", r"disagree on the column 'g' in 2 of the paired rows, such as q=3: 'law' and 'math'"),
        ("g", None, r"disagree on the column 'g' in 2 .* 'law' and nothing"),
        ("y", 2, r"disagree on the column 'y' in 2 of the paired rows, such as q=3: \d and 2"),
        ("p", 7, r"v2.csv, line 5 .*column 'p'"),
    ],
)
def test_a_fault_comes_with_a_count_and_an_example(rows, compare, column, value, message):
    old, new = (side.sort_index().astype(object) for side in split(rows))
    new.loc[[3, 4], column] = value
    old = pd.concat([old[1:], old[:1]])
    result = compare(old, new, "--id q --prediction p --label y --loss brier --group g --missing drop")
    assert result.status == 2
    assert re.search(message, result.err), result.err


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (f"v1.csv ./v1.csv {SCORES}", "compared with itself"),
        ("v1.csv v2.csv --score s --group g", "also needs --id"),
        ("v1.csv v2.csv --id q --group g", "needs one of --score, --loss-column, --prediction"),
        (f"v1.csv v2.csv {SCORES} --label y", "--score, --label cannot go together"),
        (f"v1.csv v2.csv {SCORES} --group ages", "v2.csv has no column 'ages'. Did you mean 'age'"),
        (f"v1.csv v2.csv {SCORES} --filter none", "--filter: applies only"),
    ],
)
def test_flags_that_make_no_sense_are_refused(rows, compare, run, line, message):
    compare(*split(rows), SCORES)
    result = run(f"compare {line}")
    assert result.status == 2
    assert message in result.err


def log_samples(folder, rows, column, filters=("none",), time="2025-06-01T10-20-30.123456"):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / f"results_{time}.json").write_text('{\n"results": {}}')
    for task, questions in rows.groupby("g"):
        lines = []
        for name in filters if task == "exam_law" else ["none"]:
            for doc_id, row in enumerate(questions.itertuples()):
                score = float(getattr(row, column)) if name != "strict" else 0.0
                sample = {"doc_id": doc_id, "doc": {"task": "other"}, "resps": [["a"]], "filter": name}
                digest = hashlib.sha256(str(row.q).encode()).hexdigest()
                lines.append(json.dumps(sample | {"metrics": ["acc"], "doc_hash": digest, "acc": score}))
        (folder / f"samples_{task}_{time}.jsonl").write_text("\n".join(lines) + "\n")


def test_the_harness_s_folders_need_no_flags(rows, run, tmp_path):
    rows = rows.assign(g="exam_" + rows.g)
    log_samples(tmp_path / "a" / "org__small", rows, "s0")
    log_samples(tmp_path / "b" / "org__large", rows, "s1")
    expected = of_scores(rows, ("org/small", "org/large"), "acc", "task")
    assert_same(run("compare a b --json"), expected)
    assert_same(run("compare a b --json --id doc_id --score acc"), expected)

    table = pd.DataFrame({"task": rows.g, "doc_id": rows.q % 200, "acc": rows.s1})
    table.to_csv(tmp_path / "mine.csv", index=False)
    assert_same(run("compare a mine.csv --json"), of_scores(rows, ("org/small", "mine"), "acc", "task"))

    log_samples(tmp_path / "c", rows.assign(q=rows.q.replace({3: -1})), "s1")
    assert "'doc_hash' in 1 of the paired rows, such as task='exam_law', doc_id=3" in run("compare a c").err
    log_samples(tmp_path / "b" / "org__large", rows, "s1", time="2025-06-02T08-00-00")
    assert "two runs of the task 'exam_law'" in run("compare a b").err
    assert_same(run("compare a b/*/samples_*_2025-06-02T* --json"), expected)


def test_a_question_under_two_filters_counts_once(rows, run, tmp_path):
    rows = rows.assign(g="exam_" + rows.g)
    log_samples(tmp_path / "a", rows, "s0", ("strict", "flexible"))
    log_samples(tmp_path / "b", rows, "s1", ("flexible", "strict"))
    law = run("compare a b --json").json["groups"][0]
    assert (law["n"], law["units"]) == (400, 200)
    assert_same(run("compare a b --json --filter flexible"), of_scores(rows, ("a", "b"), "acc", "task"))
    assert "which has 'strict', 'flexible'" in run("compare a b --filter loose").err

    # A task that is dropped for want of the score must not cost the others their small-sample guarantee.
    for path in tmp_path.glob("?/samples_exam_law_*"):
        path.write_text(path.read_text().replace('"acc"', '"exact_match"'))
    assert "no metric is listed for every task" in run("compare a b").err
    dropped = run("compare a b --json --score acc --missing drop").json
    assert (dropped["rows"]["dropped"], dropped["settings"]["clustered"]) == (400, False)


@pytest.mark.parametrize("subjects", [["law", "math"], ["math"]])
@pytest.mark.parametrize("count", [12, 200])
def test_named_models_are_never_called_generic_or_personalized(rows, subjects, count):
    rows = rows[rows.g.isin(subjects) & (rows.q % 200 < count)]
    options = {"loss": "zero_one", "epsilon": 0.05, "names": ("<v1>", "v2\x1b")}
    audit = jbop.audit(rows.y, rows.p0, rows.p1, rows.g, **options)
    stored = jbop.Audit.from_dict(json.loads(json.dumps(audit.to_dict())))
    assert stored.settings["names"] == ["<v1>", "v2\x1b"]
    assert r"replacing <v1> with v2\x1b" in stored.summary
    page = re.sub(r"(?s)<style>.*</style>", "", stored.to_html())
    for text in (str(stored), stored._repr_html_(), stored.to_dict()["summary"], page):
        assert JARGON.findall(text) == []
        assert "v2" in text
        assert "\x1b" not in text
    assert "<v1>" not in page
    assert "replacing x with y" in stored.to_html(names=("x", "y"))


def test_the_commands_use_the_names_in_every_output(rows, compare, run, tmp_path):
    rows.to_csv(tmp_path / "rows.csv", index=False)
    compare(*split(rows), SCORES)
    joined = "audit rows.csv --generic-score s0 --personalized-score s1 --group g --names v1 v2"
    for line in (joined, f"compare v1.csv v2.csv {SCORES}"):
        printed = run(f"{line} --html page.html").out
        page = re.sub(r"(?s)<style>.*</style>", "", (tmp_path / "page.html").read_text())
        for text in (printed, page):
            assert "replacing v1 with v2" in text
            assert JARGON.findall(text) == []
    assert hashlib.sha256((tmp_path / "v2.csv").read_bytes()).hexdigest() in page
    with pytest.raises(jbop.InputError, match=r"^names: must be a pair"):
        of_scores(rows, names="ab")
