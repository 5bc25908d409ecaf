"""`depth`, `min_rows` and `bins`."""

import itertools

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import jbop
from tests.auditing.tables import assert_same, classifiers

Y, GENERIC, PERSONALIZED, GROUPS = classifiers(3000)
TABLE = pd.DataFrame(GROUPS | {"age": np.random.default_rng(1).integers(18, 90, 3000)})
CUTS = {"age": [30, 50]}


def audit(**options):
    return jbop.audit(Y, GENERIC, PERSONALIZED, TABLE, **{"loss": "brier", "bins": CUTS} | options)


@pytest.mark.parametrize(
    "options",
    [{}, {"loss": None, "metric": "f1"}, {"loss": "auc"}, {"clusters": np.arange(3000) % 97, "method": "t"}],
)
def test_overlapping_groups_are_the_separate_audits_at_a_shared_level(options):
    found = audit(depth=2, **options)
    subsets = [list(names) for size in (1, 2) for names in itertools.combinations(TABLE, size)]
    assert len(found.groups) == 2 + 3 + 3 + 6 + 6 + 9
    for names in subsets:
        ours = [group for group in found.groups if list(group.key) == names]
        alpha, bins = 0.05 * len(ours) / len(found.groups), CUTS if "age" in names else None
        alone = jbop.audit(
            Y, GENERIC, PERSONALIZED, TABLE[names], alpha=alpha, bins=bins, **{"loss": "brier"} | options
        )
        assert [(group.key, group.n) for group in ours] == [(group.key, group.n) for group in alone.groups]
        assert_allclose(
            *([(g.bop, g.low, g.high) for g in groups] for groups in (ours, alone.groups)), atol=1e-8
        )
    assert_same(found.to_dict()["overall"], audit(**options).to_dict()["overall"])
    assert jbop.Audit.from_dict(found.to_dict()) == found


def test_streams_and_saved_parts_take_depth_and_cuts_but_not_quantiles():
    chunks = [
        (Y[rows], GENERIC[rows], PERSONALIZED[rows], TABLE[rows]) for rows in (slice(5), slice(5, None))
    ]
    saved = jbop.partial_audit(chunks, loss="brier", bins=CUTS, depth=2).to_json()
    assert_same(jbop.PartialAudit.from_json(saved).audit(min_rows=200), audit(depth=2, min_rows=200))
    with pytest.raises(jbop.InputError, match="needs all rows"):
        jbop.audit_chunks(chunks, loss="brier", bins={"age": 4})


def test_bins_equal_pandas():
    def sizes(cuts):
        found = jbop.audit(Y, GENERIC, PERSONALIZED, {"x": values}, loss="brier", bins={"x": cuts})
        return {group.key["x"]: group.n for group in found.groups}

    values = TABLE["age"]
    expected = pd.cut(values, [0, 30, 100, 999], right=False).value_counts(sort=False).tolist()
    assert sizes([30, 100]) == {"under 30": expected[0], "30 to under 100": expected[1]}
    values = GENERIC
    assert list(sizes(4).values()) == pd.qcut(values, 4).value_counts().tolist()


def test_small_groups_are_listed_and_left_out_of_the_verdict():
    benefits, groups = np.r_[np.ones(100), -np.ones(7)], ["a"] * 50 + ["b"] * 50 + ["other"] * 7
    found = jbop.audit_losses(benefits, 0 * benefits, groups, loss_range=(-1, 1), min_rows=8)
    assert (found.verdict, found.overall.n) == ("all_benefit", 107)
    assert found.to_dict()["too_small"] == [{"key": {"group": "other"}, "n": 7}]
    assert jbop.Audit.from_dict(found.to_dict()) == found
    assert (
        jbop.audit_losses(benefits, 0 * benefits, groups, loss_range=(-1, 1), min_rows=7).verdict
        != "all_benefit"
    )
    with pytest.raises(jbop.InputError, match="the largest has 50"):
        jbop.audit_losses(benefits, 0 * benefits, groups, min_rows=51)


@pytest.mark.parametrize("harm", [0.0, 0.1])
def test_a_search_over_pairs_finds_a_planted_harm_and_nothing_else(harm):
    rng = np.random.default_rng(0)
    table = {f"x{i}": rng.normal(size=50_000) for i in range(10)}
    is_planted = (table["x3"] >= 0.6745) & (table["x7"] < -0.6745)
    benefits = rng.normal(size=50_000) * 0.5 - harm * is_planted
    found = jbop.audit_losses(benefits, 0 * benefits, table, bins=dict.fromkeys(table, 4), depth=2)
    harmed = sorted(
        (group for group in found.groups if group.verdict == "harmed"), key=lambda group: group.high
    )
    assert len(found.groups) == 40 + 45 * 16
    assert [list(group.key) for group in harmed[:1]] == ([["x3", "x7"]] if harm else [])
    assert all(group.key.keys() & {"x3", "x7"} for group in harmed)


def test_too_many_subgroups_are_refused():
    table = {f"x{i}": np.random.default_rng(i).integers(250, size=3000) for i in range(30)}
    for depth in (2, 15):
        with pytest.raises(jbop.InputError, match="limit of 131,072 groups"):
            jbop.audit(Y, GENERIC, PERSONALIZED, table, loss="brier", depth=depth)
