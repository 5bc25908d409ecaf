"""Choosing which rows to label."""

import csv
import json

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import binom

import jbop
from jbop.app.cli import main

ADULT = jbop.datasets.load_adult_predictions()
Y, MODELS = ADULT["y"], (ADULT["generic"], ADULT["personalized"])
GROUPS = {"sex": ADULT["sex"], "race": ADULT["race"]}
MEASURES = [{"loss": "zero_one"}, {"metric": "accuracy"}, {"metric": "net_benefit", "threshold": 0.7}]


def figures(audit):
    return [(g.n, g.bop, g.low, g.high, g.p_value) for g in (*audit.groups, audit.overall)]


@pytest.mark.parametrize("measure", MEASURES, ids=str)
def test_with_every_disagreement_labelled_the_bounds_are_those_of_all_rows(measure):
    choice = jbop.choose_labels(*MODELS, GROUPS, labels=5000, **measure)
    cut = measure.get("threshold", 0.5)
    assert choice.rows.tolist() == np.flatnonzero((MODELS[0] >= cut) != (MODELS[1] >= cut)).tolist()
    assert "threshold" in measure or len(choice.rows) == 1180
    found, whole = choice.audit(Y[choice.rows]), jbop.audit(Y, *MODELS, GROUPS, **measure)
    assert_allclose(figures(found), figures(whole), rtol=1e-6, atol=1e-9)
    assert [(g.key, g.verdict) for g in found.groups] == [(g.key, g.verdict) for g in whole.groups]
    assert np.isnan(found.groups[0].generic)


def test_groups_share_the_budget_equally_and_pass_on_what_they_cannot_use():
    choice = jbop.choose_labels(*MODELS, ADULT["race"], loss="zero_one", labels=100)
    labels, informative = np.array([(group.labels, group.informative) for group in choice.groups]).T
    limited = labels[labels < informative]
    assert labels.sum() == len(choice.rows) == 100
    assert informative.tolist() == [3, 40, 51, 5, 1081]
    assert len(limited) == 3
    assert limited.max() - limited.min() <= 1
    assert labels.max() == limited.max()
    larger = jbop.choose_labels(*MODELS, ADULT["race"], loss="zero_one", labels=101)
    assert set(choice.rows) < set(larger.rows)


@pytest.mark.parametrize("measure", [MEASURES[0], MEASURES[2], {"loss": "brier"}, {"loss": "log"}], ids=str)
def test_the_estimate_is_unbiased_and_the_interval_holds_its_level(measure):
    """The runs are the groups of one choice, so each has the level of a simultaneous interval: 0.5 / 2 / runs."""
    rng, runs, pool = np.random.default_rng(0), 300, 1500
    truth = jbop.audit(Y, *MODELS, 0 * Y, **measure).overall.bop
    drawn = rng.integers(len(Y), size=runs * pool)
    choice = jbop.choose_labels(
        *(p[drawn] for p in MODELS), np.arange(len(drawn)) // pool, labels=40 * runs, **measure
    )
    audit = choice.audit(Y[drawn][choice.rows], alpha=0.5)
    bop, low, high = np.array([(group.bop, group.low, group.high) for group in audit.groups]).T
    assert abs(bop.mean() - truth) < 3.5 * bop.std() / np.sqrt(runs)
    assert ((low > truth) | (high < truth)).sum() <= binom.isf(0.001, runs, 0.5 / runs)
    assert np.median(high - low) < 10 * bop.std()


def test_a_choice_is_stored_and_its_audit_is_an_ordinary_one(tmp_path):
    generic, personalized = (p.astype(np.float32) for p in MODELS)
    generic[:3] = np.nan
    groups = {"sex": ADULT["sex"], "score": MODELS[1]}
    choice = jbop.choose_labels(
        generic, personalized, groups, loss="brier", labels=400, bins={"score": 2}, missing="drop"
    )
    choice.save(tmp_path / "choice.json")
    loaded = jbop.LabelChoice.load(tmp_path / "choice.json")
    audit = loaded.audit(np.where(Y[loaded.rows], "yes", "no"), positive="yes", margin=0.01)
    assert figures(audit) == figures(choice.audit(Y[choice.rows], margin=0.01))
    assert audit.rows == {"given": len(Y), "used": len(Y) - 3, "dropped": 3}
    assert {group.guarantee for group in audit.groups} == {"small-sample"}
    assert jbop.Audit.from_dict(json.loads(json.dumps(audit.to_dict()))) == audit
    for text in (str(choice), str(audit), audit.to_html(), str(audit.hide_small_groups(3000))):
        assert "nan" not in text.split()
        assert "undefined" not in text
        assert "blend" not in text
    assert jbop.plan(audit, epsilon=0.001).groups[0].n_needed is None

    damaged = choice.to_dict()
    damaged["groups"][0]["cutoff"] = 0
    with pytest.raises(jbop.InputError, match="damaged"):
        jbop.LabelChoice.from_dict(damaged)


def test_labels_of_many_classes_and_models_in_two_forms():
    rng = np.random.default_rng(0)
    y, generic, personalized = rng.choice(["cat", "dog", "fox"], (3, 200))
    choice = jbop.choose_labels(generic, personalized, [0] * 200, metric="accuracy", labels=200)
    assert choice.rows.tolist() == np.flatnonzero(generic != personalized).tolist()
    whole = jbop.audit(y, generic, personalized, [0] * 200, metric="accuracy")
    assert_allclose(figures(choice.audit(y[choice.rows])), figures(whole), rtol=1e-6, atol=1e-9)

    mixed = jbop.choose_labels([0, 1, 1, 0], [0.2, 0.2, 0.9, 0.5], [0] * 4, loss="zero_one", labels=4)
    assert mixed.rows.tolist() == [1, 3]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"metric": "recall"}, "also depends on the labels of the rows on which the models agree"),
        ({"loss": "squared"}, "nothing says before a row has its label"),
        ({}, "needs to know what is measured"),
        ({"loss": "brier", "labels": 19}, "labels: must be at least 20"),
        ({"loss": "brier", "weights": Y}, "weights: does not apply"),
    ],
)
def test_what_cannot_be_chosen_for_is_refused_with_the_reason(options, words):
    with pytest.raises(jbop.InputError, match=words):
        jbop.choose_labels(*MODELS, GROUPS, **{"labels": 100} | options)


def test_a_chosen_row_without_a_label_is_an_error():
    choice = jbop.choose_labels(*MODELS, GROUPS, loss="log", labels=100)
    with pytest.raises(jbop.InputError, match=r"first at row 1\): has no label for 1 of the chosen rows"):
        choice.audit([1, None, *Y[choice.rows[2:]]])
    with pytest.raises(jbop.InputError, match="each of the 100 chosen rows, not 16,281"):
        choice.audit(Y)


@pytest.mark.parametrize("column", ["row", "patient"])
def test_the_commands_write_the_rows_and_read_them_back_in_any_order(tmp_path, capsys, column):
    pool, saved, table = (str(tmp_path / name) for name in ("pool.csv", "choice.json", "rows.csv"))
    ids = [f"=p{row}" for row in range(3000)]

    def write(path, *rows):
        with open(path, "w", newline="") as file:  # noqa: PTH123
            csv.writer(file).writerows(rows)

    def audit(*rows):
        write(table, [column, "label"], *rows)
        capsys.readouterr()
        return main(["audit", table, "--chosen", saved, "--json"]), *capsys.readouterr()

    write(pool, ["patient", "a", "b", "sex"], *zip(ids, *MODELS, ADULT["sex"], strict=False))
    flags = f"--generic a --personalized b --group sex --loss brier --labels 120 --save {saved} --out {table}".split()
    assert main(["choose", pool, *flags, *(["--id", column] if column != "row" else [])]) == 0
    assert "Label 120 of the pool's 3,000 rows" in capsys.readouterr().out

    choice = jbop.choose_labels(
        *(p[:3000] for p in MODELS), {"sex": ADULT["sex"][:3000]}, loss="brier", labels=120
    )
    header, *written = csv.reader((tmp_path / "rows.csv").read_text().splitlines())
    names = [str(row + 1) if column == "row" else f"'{ids[row]}" for row in choice.rows]
    assert (header, written) == ([column, "label"], [[name, ""] for name in names])

    labelled = list(zip(names, Y[choice.rows], strict=True))[::-1]
    status, printed, _ = audit(*labelled)
    assert (status, json.loads(printed)) == (0, choice.audit(Y[choice.rows]).to_dict())
    for rows, words in [
        (labelled[1:], "lacks 1 of the chosen rows"),
        ([*labelled, labelled[0]], "whose id repeats"),
        ([*labelled, ("99999", 1)], "not chosen, such as '99999'"),
        ([(labelled[0][0], ""), *labelled[1:]], "line 2 (row 1 of the data), column 'label': has no label"),
    ]:
        status, _, error = audit(*rows)
        assert status == 2
        assert words in error
