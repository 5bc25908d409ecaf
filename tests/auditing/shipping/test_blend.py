import json
import re
from functools import partial

import jax
import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.stats
from numpy.testing import assert_allclose, assert_array_equal

import jbop
from bench.validity import blend as simulation
from tests.auditing.tables import classifiers

SHARES = (0.1, 0.25, 0.5, 0.75, 1.0)
ROWS = 6000
Y, GENERIC, IDEAL, GROUPS = classifiers(ROWS)
IDS = 3 * (GROUPS["sex"] == "M") + GROUPS["band"]
# Right in band 0, overshooting in band 1, and the wrong way in band 2.
PERSONALIZED = np.clip(GENERIC + np.array([1, 2.5, -1])[GROUPS["band"]] * (IDEAL - GENERIC), 0.01, 0.99)
WEIGHTS = np.random.default_rng(1).uniform(0.5, 2, ROWS)


def blend(**options):
    rows = {"y": Y, "generic": GENERIC, "personalized": PERSONALIZED, "groups": GROUPS, "loss": "brier"}
    return jbop.safe_blend(**rows | options)


def figures(result, *names):
    return np.array([[getattr(group, name) for group in result.groups] for name in names])


@pytest.mark.parametrize(
    "options",
    [
        {"loss": "brier"},
        {"loss": "log", "margin": 0.01},
        {"loss": "squared", "weights": WEIGHTS, "clusters": np.arange(ROWS) // 3},
        {"loss": "brier", "out_of_fold": True},
    ],
    ids=["brier", "margin", "design", "folds"],
)
def test_each_group_gets_the_best_share_before_the_first_that_an_audit_fails(options):
    # An audit spends half of its alpha on the upper bounds.
    def audit_at(share):
        # A blend's limit lets it keep the narrow bound of Brier score, where an audit rests on the range.
        loss = jbop.metrics.Brier(tested_share=share) if options["loss"] == "brier" else options["loss"]
        mix = (1 - share) * GENERIC + share * PERSONALIZED
        return jbop.audit(Y, GENERIC, mix, GROUPS, alpha=0.1, **options | {"loss": loss})

    audits = list(map(audit_at, SHARES))
    expected = []
    for tests in zip(*(audit.groups for audit in audits), strict=True):
        best = (0, 0, 0)
        for share, test in zip(SHARES, tests, strict=True):
            if test.low <= -options.get("margin", 0):
                break
            best = max(best, (test.bop, share, test.low))
        expected.append(best)
    found = figures(blend(**options), "bop", "share", "low")
    assert_allclose(found.T, expected, atol=1e-8)
    assert len(set(found[1])) >= 3


@pytest.mark.parametrize("loss", ["brier", "log", "squared"])
def test_groups_whose_safe_shares_differ_are_seldom_harmed(loss):
    runs = 40
    found = simulation.rates(simulation.Case(loss, "shares differ"), runs)
    assert found["harmed"] * runs <= scipy.stats.binom.ppf(0.99, runs, 0.05) < found["by estimate"] * runs
    assert found["served"] > 0.05


@pytest.mark.parametrize("loss", ["brier", "log"])
def test_broken_scores_seldom_harm_a_group_and_would_without_the_limit(loss):
    runs = 40
    found = simulation.rates(simulation.Case(loss, "one group", broken=0.01), runs)
    allowed = scipy.stats.binom.ppf(0.99, runs, 0.05)
    assert found["harmed"] * runs <= allowed < found["without the limit"] * runs


def shifts_by_hand(shift, generic, personalized, share):
    """The recipe of docs/shipping.md."""
    if shift == "difference":
        return abs(personalized - generic)
    mix = (1 - share) * generic + share * personalized
    if shift == "brier":
        return np.maximum(mix**2 - generic**2, (1 - mix) ** 2 - (1 - generic) ** 2)
    return np.log(np.maximum(generic / mix, (1 - generic) / (1 - mix)))


@pytest.mark.parametrize(("loss", "shift"), [("brier", "brier"), ("log", "log"), ("squared", "difference")])
def test_a_row_beyond_the_greatest_shift_of_its_groups_share_gets_the_generic_prediction(loss, shift):
    found = blend(loss=loss)
    share, limit = figures(found, "share", "limit")
    assert ((share > 0) & (share < 1)).any()
    seen = shifts_by_hand(shift, GENERIC, PERSONALIZED, share[IDS])
    assert found.shift == shift
    assert_allclose(limit, [1.001 * seen[group == IDS].max() * (share[group] > 0) for group in range(6)])
    own_rows = found.predict(GENERIC.astype("float32"), PERSONALIZED.astype("float32"), GROUPS)
    assert_allclose(own_rows, GENERIC + share[IDS] * (PERSONALIZED - GENERIC), atol=1e-6)

    wild = np.random.default_rng(2).uniform(0.001, 0.999, ROWS)
    is_served = shifts_by_hand(shift, GENERIC, wild, share[IDS]) <= limit[IDS]
    assert 0.05 < is_served[share[IDS] > 0].mean() < 0.95
    assert_allclose(found.predict(GENERIC, wild, GROUPS), GENERIC + is_served * share[IDS] * (wild - GENERIC))


def test_a_row_without_weight_sets_no_limit():
    is_dropped = np.arange(ROWS) < 60
    weights = 1.0 * ~is_dropped
    found = blend(personalized=np.where(is_dropped, GENERIC < 0.5, PERSONALIZED), weights=weights)
    assert_array_equal(figures(found, "limit"), figures(blend(weights=weights), "limit"))


def test_a_constant_difference_is_served_in_any_precision():
    generic = np.random.default_rng(3).normal(100, 10, 200)
    found = jbop.safe_blend(generic + 0.3 * Y[:200] + 0.2, generic, generic + 0.3, [0] * 200, loss="squared")
    rounded = [x.astype("float32") for x in (generic, generic + 0.3)]
    assert_array_equal(found.predict(*rounded, [0] * 200), rounded[1])


def test_only_a_blend_with_limits_needs_schema_2():
    limited, whole = blend().to_dict(), blend(loss="zero_one").to_dict()
    assert (limited["schema"], whole["schema"]) == (2, 1)
    first, *others = limited["groups"]
    for damaged in (
        limited | {"schema": 1},
        limited | {"shift": None},
        limited | {"shift": "log"},
        limited | {"groups": [first | {"limit": None}, *others]},
        limited | {"groups": [first | {"limit": np.inf}, *others]},
    ):
        with pytest.raises(jbop.InputError, match="damaged"):
            jbop.Blend.from_dict(damaged)


def test_a_stored_blend_opens_with_its_keys_in_any_order():
    found = blend()
    loaded = jbop.Blend.from_dict(json.loads(json.dumps(found.to_dict(), sort_keys=True)))
    assert loaded.columns == ["sex", "band"]
    assert (loaded, str(loaded)) == (found, str(found))


def test_nearly_all_of_adult_gains():
    rows = jbop.datasets.load_adult_predictions()
    y, *models = (rows[name] for name in ("y", "generic", "personalized"))
    found = jbop.safe_blend(y, *models, {name: rows[name] for name in ("sex", "race")}, loss="brier")
    gains = found.shares(rows) > 0
    before, full, served = (np.mean((y - p) ** 2) for p in (*models, found.predict(*models, rows)))
    assert sum(group.verdict == "benefits" for group in found.groups) >= 5
    assert round(gains.mean(), 2) >= 0.97
    assert f"5 of 10 groups, which hold {gains.mean():.0%} of people" in found.summary
    assert found.gain_kept == pytest.approx((before - served) / (before - full))
    assert "needs each person's sex and race when it is served, and people with equal scores" in found.summary


@pytest.mark.parametrize("loss", ["brier", "log", "zero_one"])
def test_an_audit_names_both_kinds_of_blend_only_where_one_gains(loss):
    backwards = np.clip(2 * GENERIC - IDEAL, 0.01, 0.99)
    for personalized, gains in (np.where(GROUPS["band"] < 2, IDEAL, backwards), True), (backwards, False):
        text = " ".join(str(jbop.audit(Y, GENERIC, personalized, GROUPS["band"], loss=loss)).split())
        assert (blend(personalized=personalized, groups=GROUPS["band"], loss=loss).bop > 0) == gains
        assert ("A blend by group" in text) == ("A shared blend" in text) == ("blend" in text) == gains


def test_tiny_gains_have_no_exponent_and_decisions_are_counted():
    scaled = {"y": Y / 20, "generic": GENERIC / 20, "personalized": PERSONALIZED / 20}
    tiny = blend(**scaled, loss="squared", margin=1e-6)
    assert 0 < tiny.bop < 1e-4
    assert "margin of 0.000001, if no unseen row is far worse than those seen" in tiny.summary
    assert not re.search(r"\de[-−]\d", str(tiny) + tiny.to_html())
    found = blend(personalized=IDEAL, loss="zero_one", alpha=0.3)
    before, after = (np.mean((p >= 0.5) != Y) for p in (GENERIC, found.predict(GENERIC, IDEAL, GROUPS)))
    assert f"about {10_000 * (before - after):.0f} fewer wrong decisions in 10,000 people" in found.summary


def test_a_known_range_bounds_a_share_by_its_own_worst_case(x64):
    y, groups = np.ones(25), np.zeros(25, int)
    options = {"loss": "absolute", "loss_range": (0, 1)}
    (group,) = jbop.safe_blend(y, 0 * y, y, groups, **options).groups
    assert (group.share, group.low) == (1, pytest.approx(2 * 0.05 ** (1 / 25) - 1, abs=1e-4))
    # Each share gains what it risks, so five rows pass the sign test at every share and four at none.
    shares = [jbop.safe_blend(y[:n], 0 * y[:n], y[:n], groups[:n], **options).groups[0].share for n in (4, 5)]
    assert shares == [0, 1]


def test_one_hopeless_generic_probability_does_not_stop_the_tests():
    generic = GENERIC.copy()
    generic[np.flatnonzero((IDS == 0) & (Y == 1))[0]] = 1e-14
    assert blend(loss="log", generic=generic).groups[0].verdict == "benefits"


def test_decisions_get_one_model_whole_by_the_exact_sign_test():
    names = np.array(["no", "yes"])
    y, generic, personalized = (names[(x > 0.5).astype(int)] for x in (Y, GENERIC, IDEAL))
    found = blend(y=y, generic=generic, personalized=personalized, loss="zero_one", alpha=0.3)
    wins, changes = (np.bincount(IDS, (generic != personalized) & x) for x in (personalized == y, True))
    passes = scipy.stats.binom.sf(wins - 1, changes, 0.5) < 0.3 / 6
    assert 0 < passes.sum() < 6
    assert_array_equal(figures(found, "share")[0], passes)
    assert_array_equal(
        found.predict(generic, personalized, GROUPS), np.where(passes[IDS], personalized, generic)
    )


def test_class_probabilities_stay_probabilities():
    generic, personalized = (np.column_stack([1 - p, p / 2, p / 2]) for p in (GENERIC, PERSONALIZED))
    found = blend(y=Y * (1 + np.arange(ROWS) % 2), generic=generic, personalized=personalized, loss="log")
    served = found.predict(generic, personalized, GROUPS)
    assert_allclose(served.sum(1), 1)
    assert_allclose(1 - served[:, 0], blend(loss="log").predict(GENERIC, PERSONALIZED, GROUPS))


def test_groups_too_small_to_test_take_none_of_the_error_rate():
    band = np.where(np.arange(ROWS) < 20, 3, GROUPS["band"])
    found = blend(groups=GROUPS | {"band": band}, loss="squared", weights=WEIGHTS)
    without = blend(loss="squared", weights=WEIGHTS * (band < 3))
    assert [group.verdict for group in found.groups if group.key["band"] == 3] == ["untested"] * 2
    assert_allclose([g.low for g in found.groups if g.key["band"] < 3], figures(without, "low")[0], atol=1e-8)
    nothing = blend(min_rows=ROWS)
    assert "Serve the generic model to everyone" in nothing.summary
    assert f"estimated for {(figures(nothing, 'full_bop') > 0).sum()} of 6 groups" in nothing.summary


@pytest.mark.parametrize("container", [dict, pd.DataFrame, pl.DataFrame])
def test_new_and_missing_groups_get_the_generic_model(container):
    groups = container({"other": [0] * 5, "band": [0, 0, 7, 0, 2], "sex": ["F", "X", "F", None, "F"]})
    found = blend()
    served = found.predict([0.5] * 5, [0.625] * 4 + [np.nan], groups)
    assert (8 * (served - 0.5)).tolist() == [found.groups[0].share, 0, 0, 0, 0] != [0] * 5


def test_labels_match_across_text_and_numbers_and_a_near_miss_is_refused():
    found = blend()
    assert found.shares({"sex": ["F"], "band": ["0"]}).tolist() == [found.groups[0].share] != [0]
    with pytest.raises(jbop.InputError, match="'f' where the blend has 'F'"):
        found.shares({"sex": ["f"], "band": [0]})
    with pytest.raises(jbop.InputError, match="1 where the blend has labels such as 'F'"):
        found.shares({"sex": [1], "band": [0]})


def test_the_json_alone_is_enough_to_serve():
    groups = {"sex": GROUPS["sex"], "age": 20 * GROUPS["band"] + 20 + np.arange(ROWS) % 20}
    found = blend(groups=groups, bins={"age": [40, 60]})
    data = json.loads(json.dumps(found.to_dict(), allow_nan=False))
    table = {
        tuple(group["key"][name] for name in data["columns"]): group["share"] for group in data["groups"]
    }
    cuts, labels = data["bins"]["age"]["cuts"], data["bins"]["age"]["labels"]
    rows = zip(*groups.values(), strict=True)
    share = np.array([table[sex, labels[sum(age >= cut for cut in cuts)]] for sex, age in rows])
    assert_array_equal(share, blend().shares(GROUPS))
    loaded = jbop.Blend.from_dict(data)
    assert loaded == found
    assert_allclose(
        loaded.predict(GENERIC, PERSONALIZED, groups), (1 - share) * GENERIC + share * PERSONALIZED
    )


def test_every_view_has_each_group_and_keeps_labels_as_text():
    found = blend(groups={"<b>": np.char.add("<script>", IDS.astype(str))})
    assert_array_equal(found.to_frame()[["share", "low"]].T, figures(found, "share", "low"))
    for page in (found.to_html(title="<script>"), found._repr_html_()):
        assert "<script>" not in page
        assert all(f"&lt;script&gt;{group}" in page for group in range(6))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"loss": None}, "what is measured"),
        ({"personalized": 100 * PERSONALIZED}, "^personalized.*percentages"),
        ({"loss": "zero_one", "threshold": (0.3, 0.6)}, "one number"),
        ({"loss": "zero_one", "generic": np.column_stack([1 - GENERIC, GENERIC])}, "same form"),
        ({"alpha": 0}, "alpha"),
    ],
)
def test_bad_input_names_its_cause(options, message):
    with pytest.raises(jbop.InputError, match=message):
        blend(**options)


@pytest.mark.parametrize(
    ("personalized", "groups", "message"),
    [
        ([0.5], {"sex": ["F"]}, "no column 'band'"),
        ([50.0], {"sex": ["F"], "band": [0]}, "probabilities"),
        ([0.5, 0.5], {"sex": ["F"], "band": [0]}, "rows"),
        ([[0.5, 0.5]], {"sex": ["F"], "band": [0]}, "shape"),
    ],
)
def test_bad_rows_to_serve_name_their_cause(personalized, groups, message):
    with pytest.raises(jbop.InputError, match=message):
        blend().predict([0.5], personalized, groups)


@pytest.mark.parametrize(("loss", "weights"), [("log", None), ("squared", WEIGHTS)], ids=["log", "weighted"])
def test_the_pure_form_agrees_under_jit_and_serves_the_generic_model_after_bad_input(loss, weights):
    choose = partial(jbop.stats.safe_blend, num_groups=7, loss=getattr(jbop.losses, loss), weights=weights)

    @jax.jit
    def run(personalized, ids):
        chosen = choose(Y, GENERIC, personalized, ids, margin=0.001)
        return chosen, chosen.predict(GENERIC, personalized[::-1], ids)

    kept = np.arange(ROWS) >= 10
    pure, served = run(np.where(kept, PERSONALIZED, np.nan), np.where(kept, IDS, -1))
    host = blend(loss=loss, margin=0.001, weights=kept * (1 if weights is None else weights))
    names = ("share", "bop", "low", "limit")
    assert_allclose([getattr(pure, name)[:6] for name in names], figures(host, *names), atol=1e-5)
    # Reversed, many of the personalized predictions lie beyond the limit.
    expected = host.predict(GENERIC, np.where(kept, PERSONALIZED, np.nan)[::-1], GROUPS)
    assert (expected == GENERIC)[host.shares(GROUPS) > 0].any()
    assert_allclose(served, np.where(kept, expected, GENERIC), atol=1e-6)

    pure, served = run(np.where(kept, PERSONALIZED, np.nan), IDS)
    assert np.isnan(pure.low).all()
    assert_allclose(served, GENERIC, atol=1e-6)
