import csv
import io
import json

import pandas as pd
import pytest
from numpy.testing import assert_allclose

import jbop
from jbop.app.cli import main
from tests.auditing.tables import classifiers, small_audit

Y, GENERIC, PERSONALIZED, GROUPS = classifiers(6000)
CANDIDATES = {"good": PERSONALIZED, "bad": 1 - PERSONALIZED, "same": GENERIC}
METRICS = ["brier", "recall", "precision"]


def gate(candidates=CANDIDATES, **options):
    return jbop.gate(Y, GENERIC, candidates, GROUPS, **{"metrics": METRICS, "depth": 1} | options)


def test_each_audit_is_the_single_one_at_the_shared_levels():
    found = gate(threshold=0.4, margin={"recall": 0.2})
    for (candidate, metric), audit in found.audits.items():
        options = {"loss": metric} if metric == "brier" else {"metric": metric, "threshold": 0.4}
        shown, passing = (
            jbop.audit(Y, GENERIC, CANDIDATES[candidate], GROUPS, depth=1, alpha=0.05 / share, **options)
            for share in (9, 3)
        )
        assert_allclose(*([(g.bop, g.low, g.high) for g in a.groups] for a in (audit, shown)), atol=1e-8)
        assert audit.gamma.low == pytest.approx(passing.gamma.low)
        assert audit.settings["margin"] == (0.2 if metric == "recall" else 0)


def test_a_candidate_is_as_good_as_its_worst_metric():
    assert gate(metrics=["brier", "log"]).verdicts == {
        "good": "all_benefit",
        "bad": "some_harmed",
        "same": "undecided",
    }
    assert gate(margin=0.3).verdicts == {"good": "none_harmed", "bad": "some_harmed", "same": "none_harmed"}
    assert gate().verdicts["good"] == "some_harmed"  # it flags fewer men, which lowers their recall


def test_it_survives_json_and_refuses_a_missing_audit():
    found = gate(
        pd.DataFrame(CANDIDATES), metrics=["auc", jbop.losses.squared], loss_range={"squared": (0, 1)}
    )
    stored = json.loads(json.dumps(found.to_dict(), allow_nan=False))
    assert jbop.Gate.from_dict(stored) == found
    del stored["audits"]["bad"]["auc"]
    with pytest.raises(jbop.InputError, match="missing"):
        jbop.Gate.from_dict(stored)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"margin": {"f1": 0.1}}, "names 'f1'"),
        ({"margin": {"recall": -1}}, "0 or more"),
        ({"metrics": []}, "one or more"),
        ({"metrics": ["brier", "brier"]}, "twice"),
        ({"metrics": ["recal"]}, "must be one of"),
        ({"metrics": ["brier"], "threshold": 0.2}, "applies only"),
        ({"metrics": ["recall"], "loss_range": (0, 1)}, "does not apply"),
        ({"candidates": {}}, "1 to 1,000"),
        ({"candidates": PERSONALIZED}, "must map"),
        ({"candidates": {"a": PERSONALIZED, "b": 100 * GENERIC}}, r"candidates\['b'\].*percentages"),
    ],
)
def test_bad_input_names_its_cause(options, message):
    with pytest.raises(jbop.InputError, match=message):
        gate(**options)


def test_two_lambdas_are_two_metrics():
    metrics = [lambda y, p: abs(y - p), lambda y, p: (y - p) ** 2]
    found = jbop.gate([0, 1], [0.5, 0.5], {"a": [0.25, 0.75]}, ["f", "f"], metrics=metrics)
    assert {metric: audit.overall.bop for (_, metric), audit in found.audits.items()} == {
        "<lambda>": 0.25,
        "<lambda> 2": 0.1875,
    }
    assert str(jbop.Gate.from_dict(found.to_dict())) == str(found)


def test_gaps_in_a_file_excuse_no_other_candidate(tmp_path, capsys):
    rows = [f"{y},0.5,{0.4 + 0.2 * y},{0.4 + 0.2 * y},f" for y in [0, 1] * 300]
    rows += [f"{y},0.5,{1 - y},,f" for y in [0, 1] * 100]
    path = tmp_path / "rows.csv"
    path.write_text("\n".join(["y,old,bad,gappy,sex", *rows]))
    flags = (
        "--label y --generic old --candidate bad --candidate gappy --group sex --metric brier --missing drop"
    )
    main(["gate", str(path), *flags.split(), "--json"])
    assert json.loads(capsys.readouterr().out)["verdicts"] == {"bad": "some_harmed", "gappy": "all_benefit"}


@pytest.mark.parametrize("backend", ["pandas", "polars", "pyarrow"])
def test_frames_have_one_row_for_each_group_of_each_audit(backend):
    found = gate()
    frame = found.to_frame(backend)
    frame = frame if backend == "pandas" else frame.to_pandas()
    assert list(frame)[:6] == ["candidate", "metric", "attributes", "sex", "band", "n"]
    assert frame["low"].tolist() == [group.low for audit in found.audits.values() for group in audit.groups]
    assert frame["attributes"].tolist() == (["sex"] * 2 + ["band"] * 3) * 9


def test_labels_stay_text_in_a_spreadsheet():
    audit = small_audit(groups={"n": ["=1+1", "@x", "-1", "a,\nb"], "+y": [-1, -1, 2, 2]})
    header, *rows = csv.reader(io.StringIO(audit.to_csv()))
    assert header[:3] == ["n (group)", "'+y", "n"]
    assert [row[:2] for row in rows] == [["-1", "2"], ["'=1+1", "-1"], ["'@x", "-1"], ["a,\nb", "2"]]
    assert audit.to_frame()["n (group)"].tolist() == ["-1", "=1+1", "@x", "a,\nb"]
    planned = jbop.plan(epsilon=0.05, disagreement=0.2, num_groups=2)
    assert planned.to_frame()["n_needed"].tolist() == [group.n_needed for group in planned.groups]
