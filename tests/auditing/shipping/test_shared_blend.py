import json
from functools import partial

import jax
import numpy as np
import pytest
import scipy.stats
from numpy.testing import assert_allclose, assert_array_equal

import jbop
from bench.validity import blend as simulation
from tests.auditing.tables import classifiers

SHARES = (0.1, 0.25, 0.5, 0.75, 1.0)
ROWS = 6000
Y, GENERIC, IDEAL, GROUPS = classifiers(ROWS)
# Right in bands 0 and 1, and overshooting in band 2.
PERSONALIZED = np.clip(GENERIC + np.array([1, 1, 3])[GROUPS["band"]] * (IDEAL - GENERIC), 0.01, 0.99)
IDS = np.column_stack([GROUPS["sex"] == "M", 2 + GROUPS["band"]])


def blend(**options):
    rows = {"y": Y, "generic": GENERIC, "personalized": PERSONALIZED, "groups": GROUPS}
    return jbop.safe_blend(**rows | {"loss": "brier", "shared": True, "depth": 1} | options)


def adult(**options):
    rows = jbop.datasets.load_adult_predictions()
    models = {name: rows[name] for name in ("y", "generic", "personalized")}
    return blend(**models, groups={name: rows[name] for name in ("sex", "race")}, **options), models


def test_adult_by_sex_and_by_race():
    found, rows = adult(min_rows=400)
    served = found.predict(rows["generic"], rows["personalized"])
    before, full, after = (
        np.mean((rows["y"] - p) ** 2) for p in (rows["generic"], rows["personalized"], served)
    )
    assert found.shared.share == 0.75
    assert found.gain_kept == pytest.approx((before - after) / (before - full))
    assert round(found.gain_kept, 2) == 0.96
    assert "does not cover 2 groups of under 400 rows (race=Amer-Indian-Eskimo; race=Other)" in found.summary
    assert "harms no tested group" in found.to_html()
    assert adult(margin=0.005)[0].shared.share == 0.1


def test_a_group_that_allows_no_share_is_named():
    found, rows = adult()
    assert_array_equal(found.predict(rows["generic"], rows["personalized"]), rows["generic"])
    assert "A share of 10% is not shown to be safe for" in found.summary
    assert "race=Other" in found.summary
    assert "No group has the 99,999 rows" in blend(min_rows=99_999).summary


@pytest.mark.parametrize(
    ("options", "borrows"),
    [({"depth": 1}, False), ({"depth": 2, "margin": 0.01}, False), ({"depth": None}, True)],
)
def test_everyone_gets_the_best_share_before_the_first_that_an_audit_does_not_pass(options, borrows):
    """`borrows` says whether the group that decides takes its worst row from another, which an audit does not do."""
    # An audit's least gain is bounded at half of its alpha, undivided among the groups.
    best = (0, 0)
    for share in SHARES:
        mix = GENERIC + share * (PERSONALIZED - GENERIC)
        audit = jbop.audit(Y, GENERIC, mix, GROUPS, loss="squared", alpha=0.1, **options)
        if audit.gamma.low <= -options.get("margin", 0):
            break
        best = max(best, (audit.overall.bop, share, audit.gamma.low))
    found = blend(loss="squared", **options)
    assert 0 < found.shared.share < 1
    assert_allclose((found.bop, found.shared.share), best[:2], atol=1e-8)
    least = min(group.low for group in found.groups)
    if borrows:
        assert 0 < least < best[2]
    else:
        assert_allclose(least, best[2], atol=1e-8)


def test_a_group_without_a_bound_stops_every_share_unless_it_is_left_uncovered():
    groups = GROUPS | {"band": np.where(np.arange(ROWS) < 20, 3, GROUPS["band"])}
    stopped, uncovered = (blend(groups=groups, loss="log", margin=0.01, min_rows=least) for least in (0, 21))
    assert [group.key for group in stopped.groups if group.stops] == [{"band": 3}]
    assert stopped.shared.share == 0 < uncovered.shared.share
    assert [(group.key, group.low) for group in uncovered.groups if group.verdict == "untested"] == [
        ({"band": 3}, None)
    ]
    assert jbop.Blend.from_dict(uncovered.to_dict()) == uncovered


@pytest.mark.parametrize(
    "case",
    [
        simulation.Case("brier", "one of four has no safe share", shared=True),
        simulation.Case("brier", "one of four is small", broken=0.01, shared=True),
    ],
    ids=["overlapping", "broken"],
)
def test_some_group_is_seldom_harmed(case):
    runs = 40
    found = simulation.rates(case, runs)
    assert found["harmed"] * runs <= scipy.stats.binom.ppf(0.99, runs, 0.05) < found["by estimate"] * runs


def test_the_json_serves_everyone_alike_up_to_one_limit():
    found = blend(depth=2, margin=0.01)
    data = json.loads(json.dumps(found.to_dict(), allow_nan=False, sort_keys=True))
    share, limit = data["shared"]["share"], data["shared"]["limit"]

    def mix_and_shift(personalized):
        mix = (1 - share) * GENERIC + share * personalized
        return mix, np.maximum(mix**2 - GENERIC**2, (1 - mix) ** 2 - (1 - GENERIC) ** 2)

    assert limit == pytest.approx(1.001 * mix_and_shift(PERSONALIZED)[1].max())
    wild = np.random.default_rng(0).random(ROWS)
    mix, shift = mix_and_shift(wild)
    assert (shift > limit).any()
    loaded = jbop.Blend.from_dict(data)
    assert (loaded, str(loaded), loaded.to_csv()) == (found, str(found), found.to_csv())
    assert_allclose(loaded.predict(GENERIC, wild), np.where(shift > limit, GENERIC, mix))
    for damage in ({"shared": None}, {"shared": data["shared"] | {"share": 1.0}}, {"schema": 1}):
        with pytest.raises(jbop.InputError, match="damaged"):
            jbop.Blend.from_dict(data | damage)


@pytest.mark.parametrize("metric", ["auc", "balanced_accuracy"])
def test_a_metric_gives_everyone_one_model_whole(metric):
    found = blend(personalized=IDEAL, loss=None, metric=metric, margin=0.05)
    audit = jbop.audit(Y, GENERIC, IDEAL, GROUPS, metric=metric, depth=1)
    assert (found.to_dict()["schema"], found.bop) == (2, pytest.approx(audit.overall.bop))
    assert_array_equal(jbop.Blend.from_dict(found.to_dict()).predict(GENERIC, IDEAL), IDEAL)


def test_each_kind_refuses_what_belongs_to_the_other():
    with pytest.raises(jbop.InputError, match=r"^depth.*shared=True"):
        blend(shared=False)
    with pytest.raises(jbop.InputError, match=r"^groups: must be given"):
        blend(shared=False, depth=None).predict(GENERIC, PERSONALIZED)
    with pytest.raises(jbop.InputError, match=r"blend\.shared\.share"):
        blend().shares(GROUPS)
    with pytest.raises(jbop.InputError, match=r"^group_ids.*shared=True"):
        jbop.stats.safe_blend(Y, GENERIC, PERSONALIZED, IDS, 5, loss="brier")


def test_the_pure_form_agrees_and_refuses_a_group_that_is_in_two_columns():
    choose = partial(jbop.stats.safe_blend, Y, GENERIC, PERSONALIZED, num_groups=7, loss="brier", shared=True)
    ids = IDS.copy()
    ids[:20, 1] = 5
    ids[-10:] = -1
    host = blend(groups={"a": ids[:, 0], "b": ids[:, 1]}, weights=1.0 * (ids[:, 0] >= 0), min_rows=21)
    pure = choose(ids, min_rows=21)
    assert host.shared.share > 0
    assert_allclose(
        [pure.share, pure.limit], np.tile([[host.shared.share], [host.shared.limit]], 7), rtol=1e-5
    )
    groups = sorted(host.groups, key=lambda group: [*group.key.values()])
    assert_allclose(pure.bop[:6], [group.bop for group in groups], atol=1e-6)
    assert_allclose(pure.low[:6], [group.low or -np.inf for group in groups], atol=1e-5)
    wild = PERSONALIZED[::-1]
    assert_allclose(
        jax.jit(lambda found: found.predict(GENERIC, wild))(pure), host.predict(GENERIC, wild), atol=1e-6
    )
    assert not choose(ids, min_rows=0).share.any()

    for bad, message in (IDS - [0, 1], "id 1 in several columns"), (IDS + np.array([0, 3]), "from 0 to 6"):
        with pytest.raises(jbop.InputError, match=message):
            choose(bad, min_rows=21)


def test_far_predictions_that_are_right_in_one_group_do_not_clear_another():
    """The small group's sample lacks its broken scores, which the large group's limit would let through."""
    rng = np.random.default_rng(0)
    groups = np.repeat(["small", "large"], [50, 2000])
    truth = 0.2 * rng.normal(size=len(groups))
    truth[50:70] = 20
    y = truth + 0.01 * rng.normal(size=len(groups))
    assert jbop.safe_blend(y, 0 * y, truth, groups, loss="squared").groups[1].share == 1
    assert jbop.safe_blend(y, 0 * y, truth, groups, loss="squared", shared=True).groups[1].share == 0
