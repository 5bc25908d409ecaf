"""Nothing that is hidden follows from what is shown."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression

import jbop


def table_of(rng, is_nested=False):
    """Two to four columns with rare labels, and costs."""
    count = int(rng.integers(200, 900))
    groups = {}
    for name in "abcd"[: rng.integers(2, 5)]:
        labels = rng.integers(2, 5)
        groups[name] = rng.choice(labels, count, p=rng.dirichlet(np.full(labels, 1.2)))
    if is_nested:
        groups["b"] = 10 * groups["a"] + groups["b"]
    return groups, *rng.uniform(size=(2, count))


def members(group, groups, rows=True):
    count = len(next(iter(groups.values())))
    return np.all([np.ones(count, bool) & rows, *(groups[name] == x for name, x in group.key.items())], 0)


def assert_underivable(audits, groups, min_cell):
    """By ranks, on the rows themselves. `audits` are pairs of an audit and the rows that it used."""
    shown, hidden = [], []
    for audit, rows in audits:
        if audit.rows["used"] is not None:
            shown.append(members(audit.overall, groups, rows))
        for group in audit.every_group:
            assert group.n is None or group.n >= min_cell
            (hidden if group.n is None else shown).append(members(group, groups, rows))
    if len(audits) > 1:  # a large group may be hidden for only one candidate
        hidden = [each for each in hidden if each.sum() < min_cell]
    vectors = np.unique(np.array(shown + hidden, float), axis=1)
    known, secret = vectors[: len(shown)], vectors[len(shown) :]
    distances = np.linalg.norm(secret - secret @ np.linalg.pinv(known, 1e-9) @ known, axis=1)
    assert (distances > 1e-6).all()
    return len(shown), len(hidden)


def stored(result):
    return type(result).from_dict(json.loads(json.dumps(result.to_dict(), allow_nan=False)))


@pytest.mark.parametrize("seed", range(60))
def test_no_hidden_group_lies_in_the_span_of_the_shown_ones(seed):
    rng = np.random.default_rng(seed)
    depth = [None, 1, 2, 2, 3][seed % 5]
    groups, generic, personalized = table_of(rng, is_nested=seed % 4 == 0)
    min_cell, min_rows = int(rng.choice([3, 10, 30])), int(rng.choice([0, 0, 20]))
    audit = jbop.audit_losses(generic, personalized, groups, depth=depth, min_rows=min_rows, method="t")
    hidden = audit.hide_small_groups(min_cell)
    shown, _ = assert_underivable([(hidden, True)], groups, min_cell)
    assert shown > 1
    assert stored(hidden) == hidden == hidden.hide_small_groups(min_cell)
    assert_underivable([(hidden.hide_small_groups(2 * min_cell), True)], groups, 2 * min_cell)


@pytest.mark.parametrize("seed", range(30))
def test_a_stored_audit_is_hidden_by_its_keys_alone(seed):
    """Pairs of columns show that one lies within another."""
    rng = np.random.default_rng(seed)
    depth = [None, 1, 2][seed % 3]
    groups, generic, personalized = table_of(rng, is_nested=depth == 2 and seed % 2 == 0)
    audit = stored(jbop.audit_losses(generic, personalized, groups, depth=depth, method="t"))
    assert_underivable([(audit.hide_small_groups(10), True)], groups, 10)


def test_a_town_does_not_follow_from_its_state_in_a_long_stream():
    town = np.repeat(["a1", "a2", "a3", "b1", "b2", "b3"], [9000, 8000, 1, 7000, 6000, 2])
    groups = {"town": town, "state": town.astype("U1")}
    costs = np.random.default_rng(0).uniform(size=len(town))
    chunks = [
        (None, costs[part], 0 * costs[part], {name: column[part] for name, column in groups.items()})
        for part in (slice(25000), slice(25000, None))
    ]
    hidden = jbop.audit_chunks(chunks, depth=1, method="t").hide_small_groups(2)
    assert [group.key for group in hidden.groups if group.hidden] == [{"town": "a2"}, {"town": "a3"}]


@pytest.mark.parametrize("seed", range(12))
def test_a_gates_audits_do_not_give_each_other_away(seed):
    rng = np.random.default_rng(seed)
    groups, generic, personalized = table_of(rng)
    y = rng.integers(2, size=len(generic))
    has_row = {"whole": np.ones(len(y), bool)} | {
        name: np.arange(len(y)) != rng.integers(len(y)) for name in "pq"
    }
    candidates = {name: np.where(rows, personalized, np.nan) for name, rows in has_row.items()}
    options = {"depth": [None, 1, 2][seed % 3], "missing": "drop", "method": "t"}
    gate = jbop.gate(y, generic, candidates, groups, metrics=["accuracy", "recall"], **options)
    hidden = gate.hide_small_groups(10)
    assert_underivable([(audit, has_row[name]) for (name, _), audit in hidden.audits.items()], groups, 10)
    whole = {str(group.key): group.n for group in hidden.audits["whole", "accuracy"].groups}
    for audit in hidden.audits["p", "accuracy"], hidden.audits["q", "accuracy"]:
        assert audit.overall.hidden
        assert all(group.n in (None, whole[str(group.key)]) for group in audit.groups)
    assert hidden.verdicts == gate.verdicts
    assert stored(hidden).to_html() == hidden.to_html()


def one_person(**options):
    """The one man in the south has losses that begin with 0.4321 and 7.654."""
    sizes = [100, 120, 140, 1, 160, 180]
    groups = {"sex": np.repeat(list("fmfmfm"), sizes), "site": np.repeat(list("nnssww"), sizes)}
    generic, personalized = np.random.default_rng(0).uniform(size=(2, sum(sizes))) + np.array([[1], [0]])
    generic[360], personalized[360] = 0.4321, 7.6543
    return jbop.audit_losses(generic, personalized, groups, **options)


def test_a_cell_is_hidden_with_the_fewest_others():
    hidden = one_person(depth=2).hide_small_groups(50)
    assert ["".join(group.key.values()) for group in hidden.groups if group.hidden] == [
        "fn",
        "fs",
        "mn",
        "ms",
    ]
    assert hidden.overall.n == 701


@pytest.mark.parametrize("options", [{"depth": 2, "min_rows": 2}, {"depth": 2, "epsilon": 0.1}, {}], ids=str)
def test_no_output_holds_a_hidden_persons_benefit(options):
    audit = one_person(**options)
    hidden = audit.hide_small_groups(50)
    assert audit.overall.worst <= 0.4321 - 7.6543
    outputs = str(hidden), hidden.to_html(), hidden.to_csv(), json.dumps(hidden.to_dict())
    assert not any(figure in text for text in outputs for figure in ("7.22", "7.654", "0.4321"))
    for group in hidden.overall, *hidden.groups:
        assert np.isnan([group.worst, group.best, group.tipping_loss]).all()
    planned = jbop.plan(hidden, epsilon=0.1)
    assert [group.n for group in planned.groups] == [group.n for group in hidden.groups]


def test_two_lone_people_do_not_hide_each_other():
    labels = np.repeat(["a", "b", "c", "d"], [70, 60, 1, 1])
    audit = jbop.audit_losses(np.arange(132.0), np.zeros(132), labels)
    assert [group.n for group in audit.hide_small_groups(5).groups] == [70, None, None, None]


def test_the_number_of_rows_is_hidden_where_it_is_small():
    hidden = jbop.audit_losses(np.arange(37.0), np.zeros(37), ["a"] * 37).hide_small_groups(50)
    assert stored(hidden).rows == {"given": None, "used": None, "dropped": None}
    assert "37" not in str(hidden)
    assert "37 rows" not in hidden.to_html()


def test_a_released_hidden_audit_can_be_hidden_again():
    path = Path(__file__).parents[1] / "stored" / "audit-1-hidden.json"
    audit = jbop.Audit.from_dict(json.loads(path.read_text()))
    again = audit.hide_small_groups(1)
    assert sum(group.hidden for group in again.groups) >= max(2, sum(group.hidden for group in audit.groups))
    assert stored(again) == again


def test_what_is_made_from_a_hidden_estimators_audit_shows_no_hidden_group():
    rng = np.random.default_rng(0)
    x = pd.DataFrame({"x": rng.normal(size=305), "site": np.repeat([0, 1, 2], [160, 140, 5])})
    audit = jbop.audit_estimator(
        LinearRegression(), x, x.x + rng.normal(size=305), attributes="site", loss="squared"
    )
    hidden = audit.hide_small_groups(50)
    (gated,) = hidden.gate(["absolute"]).audits.values()
    assert [group.n for group in gated.groups] == [160, None, None]
    with pytest.raises(jbop.InputError, match="depth: must stay as it was audited"):
        hidden.gate(["absolute"], depth=1)
    with pytest.raises(jbop.InputError, match="groups of under 50 rows are to be hidden"):
        hidden.blend()
    np.testing.assert_array_equal(hidden.predict(x), audit.predict(x))
    assert audit.hide_small_groups(5).blend() == audit.blend()
