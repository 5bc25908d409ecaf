import json

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jbop import InputError, fair
from tests.fair.oracle import GROUP_IDS, REFERENCE, SHARES, SIGNS, Oracle, X, Y, from_signs

CASES = json.loads((REFERENCE / "localization.json").read_text())["cases"]
each_case = pytest.mark.parametrize("case", CASES, ids=[f"{c['constraint']}-{c['p']}" for c in CASES])
BALL, UTILITARIAN = fair.L2Ball(2), fair.utilitarian(SHARES)
FIRST_ROWS = np.arange(len(X)) < 2000


def run(case, **options):
    ball = getattr(fair, case["constraint"])(case["radius"])
    return from_signs(ball, fair.PowerMean(float(case["p"]), SHARES), **options)


def assert_just_above(found, exact, by=0.01):
    np.testing.assert_array_less(exact * (1 - 1e-6) - 1e-9, found)
    np.testing.assert_array_less(found, exact * (1 + by) + 1e-9)


@each_case
def test_reference_values(case):
    bounds = run(case)
    for name in ("global_rademacher", "global_bound", "threshold"):
        np.testing.assert_allclose(getattr(bounds, name), case[name], rtol=1e-4)
    for name in ("local_rademacher", "local_bound"):
        assert_just_above(getattr(bounds, name), np.array(case[name]), by=1e-3)
    assert bounds.gap.max() < 1e-4
    assert bounds.fit.converged


@each_case
@pytest.mark.parametrize("max_steps", [0, 1, 2])
def test_stopping_early_only_loosens_a_bound(case, max_steps):
    bounds = run(case, max_steps=max_steps)
    assert (bounds.local_rademacher >= np.array(case["local_rademacher"]) * (1 - 1e-6)).all()
    assert (bounds.local_bound <= bounds.global_bound).all()
    assert bounds.fit.steps <= max_steps
    if max_steps == 0:
        assert not bounds.fit.converged
        np.testing.assert_allclose(bounds.local_bound, bounds.global_bound, rtol=1e-6)


@each_case
def test_lambda_is_its_closed_form(case):
    model, p = run(case).fit, float(case["p"])
    risks = np.asarray(model.risks, float)
    if p < np.inf:
        expected = SHARES * (risks / (SHARES @ risks**p) ** (1 / p)) ** (p - 1)
        np.testing.assert_allclose(model.gradient, expected, rtol=1e-5)
    else:
        np.testing.assert_allclose(model.gradient @ risks, risks.max(), rtol=1e-5)
        np.testing.assert_allclose(model.gradient.sum(), 1, rtol=1e-5)


def test_the_certified_method_pays_for_the_draws_and_the_tolerance():
    bounds, counts = from_signs(BALL, UTILITARIAN, method="certified"), np.bincount(GROUP_IDS)
    largest_score = 2 * np.sqrt(3)
    epsilon = largest_score * np.sqrt(np.log(80) / (2 * counts))
    monte_carlo = largest_score * np.sqrt(2 * np.log(80) / (len(SIGNS) * counts))
    eta = 2 * (np.array(CASES[0]["global_rademacher"]) + monte_carlo + epsilon)
    oracle = Oracle(fair.LinearClass(BALL), UTILITARIAN, X, Y, GROUP_IDS)
    local = oracle.local_rademacher(SIGNS, epsilon, eta, tolerance=1e-4)
    assert_just_above(bounds.global_bound, eta, by=1e-5)
    assert_just_above(bounds.local_rademacher, local, by=2e-4)
    assert_just_above(bounds.local_bound, 2 * (local + monte_carlo + epsilon), by=1e-4)


@pytest.mark.parametrize("seed", range(6))
def test_the_certificate_holds_on_awkward_problems(seed):
    # Large and small balls, steep powers, collinear or separable rows, and a group that the clip at 0 reaches.
    rng = np.random.default_rng(seed)
    ball = (fair.L2Ball, fair.L1Ball, fair.Box)[seed % 3]([20, 0.3, 8, 4, 30, 1][seed])
    malfare = fair.PowerMean([1, 1.2, np.inf, 12, 3, 1][seed], [30, 10, 1])
    x = X[:, [0, 0, 2]] if seed % 2 else X
    y = (x @ rng.normal(size=3) * [1, 2, 3, 1e6, 1, 5][seed] > rng.logistic(size=len(x))).astype(Y.dtype)
    group_ids = rng.choice(3, len(x), p=[0.75, 0.23, 0.02]).astype(GROUP_IDS.dtype)
    bounds = from_signs(ball, malfare, x, y, group_ids, mask=FIRST_ROWS)

    oracle = Oracle(fair.LinearClass(ball), malfare, x[:2000], y[:2000], group_ids[:2000])
    epsilon = float(bounds.loss_range) * np.sqrt(np.log(60) / (2 * np.bincount(oracle.group_ids)))
    exact = oracle.local_rademacher(SIGNS[:, :2000], epsilon, np.asarray(bounds.global_bound, float))
    np.testing.assert_array_less(exact - 1e-6 * bounds.global_rademacher, bounds.local_rademacher)
    np.testing.assert_array_less(bounds.local_rademacher, exact + 0.01 * bounds.global_rademacher)
    assert (bounds.local_bound <= bounds.global_bound).all()
    assert bounds.fit.converged
    assert -1e-6 < bounds.fit.malfare - oracle.least_malfare()[0] <= bounds.fit.gap


def test_gini_with_squared_loss_and_an_intercept_in_float64_under_vmap(x64):
    x, group_ids = X[::6, :2].astype(float) * [1, 0.5], GROUP_IDS[::6]
    y = np.clip(0.4 * x[:, 0] + 0.1 * group_ids + 0.1 * X[::6, 2], -0.75, 0.75)
    hypotheses = fair.LinearClass(fair.Box(1.5), "squared", [1, 0.5], label_bound=0.75, intercept=True)
    signs, weights = SIGNS[:4, ::6], np.array([[3.0, 2, 1], [1, 1, 0]])

    def bound(weights):
        return fair.bounds_from_signs(
            signs, hypotheses, fair.Gini(weights), x, y, group_ids, 3, delta=0.1, method="published"
        )

    bounds, reach = jax.jit(jax.vmap(bound))(weights), 1.5 * 2.5 + 0.75
    assert bounds.local_bound.dtype == jnp.float64
    assert bounds.gap.max() < 1e-7
    epsilon = reach**2 * np.sqrt(np.log(60) / (2 * np.bincount(group_ids)))
    for index, row in enumerate(weights):
        oracle = Oracle(hypotheses, fair.Gini(row), x, y, group_ids)
        whole = np.array(
            [1.5 * abs((signs * mean) @ oracle.x).sum(axis=1).mean() for mean in oracle.averaging]
        )
        eta = 4 * reach * whole + 2 * epsilon
        np.testing.assert_allclose(bounds.global_bound[index], eta, rtol=1e-12)
        exact = oracle.local_rademacher(signs, epsilon, eta, lipschitz=2 * reach)
        assert (exact < 0.99 * 2 * reach * whole).any()
        assert_just_above(bounds.local_rademacher[index], exact, by=1e-5)


def test_tied_risks_get_the_multipliers_that_make_the_fit_optimal():
    y = np.where(GROUP_IDS == 1, 1 - Y, Y)
    model = from_signs(BALL, fair.egalitarian(), y=y).fit
    oracle = Oracle(fair.LinearClass(BALL), fair.egalitarian(), X, y, GROUP_IDS)
    assert (model.gradient > 0.1).sum() >= 2
    np.testing.assert_allclose(model.risks[model.gradient > 0.1], model.malfare, atol=1e-4)
    np.testing.assert_allclose(model.gradient @ oracle.jacobian(model.params), 0, atol=1e-5)


def test_an_empty_group_is_nan_and_leaves_the_others_as_if_it_had_no_weight():
    absent = from_signs(BALL, UTILITARIAN, mask=GROUP_IDS != 1)
    unweighted = from_signs(BALL, fair.utilitarian(SHARES * [1, 0, 1]))
    for name in ("global_bound", "local_bound", "local_rademacher", "threshold"):
        assert np.isnan(getattr(absent, name)[1])
        np.testing.assert_allclose(getattr(absent, name)[::2], getattr(unweighted, name)[::2], rtol=1e-4)
    np.testing.assert_allclose(absent.fit.gradient, [0.75, np.nan, 0.25], rtol=1e-6)
    assert fair.allocate_samples(absent, 100).rows[1] == 0


def test_masked_rows_may_hold_anything():
    clean = from_signs(BALL, UTILITARIAN, mask=np.arange(len(X)) % 2 == 0)
    x, y, group_ids = X.copy(), Y.copy(), GROUP_IDS.copy()
    x[1::2], y[1::2], group_ids[1::2] = np.nan, 7, -1
    dirty = from_signs(BALL, UTILITARIAN, x, y, group_ids, mask=np.arange(len(X)) % 2 == 0)
    np.testing.assert_array_equal(dirty.local_bound, clean.local_bound)
    assert np.isfinite(dirty.local_bound).all()
    np.testing.assert_array_equal(
        from_signs(BALL, UTILITARIAN, x, y, group_ids).local_bound, clean.local_bound
    )


def test_features_that_are_all_zero_leave_only_the_sampling_term():
    bounds = from_signs(BALL, UTILITARIAN, x=0 * X)
    np.testing.assert_allclose(
        bounds.local_bound, 4 * np.sqrt(3 * np.log(60) / (2 * np.bincount(GROUP_IDS))), rtol=1e-5
    )
    assert bounds.fit.converged
    assert not bounds.gap.any()


def test_membership_follows_the_definition():
    bounds = from_signs(BALL, UTILITARIAN)
    oracle = Oracle(fair.LinearClass(BALL), UTILITARIAN, X, Y, GROUP_IDS)
    assert fair.in_localized_class(bounds, bounds.fit.params, X, Y, GROUP_IDS).all()
    seen = set()
    for params in np.random.default_rng(0).uniform(-1.5, 1.5, (100, 3)):
        lowered = oracle.risks(params) - 2 * np.diag(CASES[0]["global_bound"])
        expected = (np.maximum(lowered, 0) @ SHARES <= CASES[0]["threshold"]) & (params @ params <= 4)
        np.testing.assert_array_equal(fair.in_localized_class(bounds, params, X, Y, GROUP_IDS), expected)
        seen.add(int(expected.sum()))
    assert seen == {0, 1, 2, 3}
    with pytest.raises(InputError, match="not those that the bounds were computed from"):
        fair.in_localized_class(bounds, bounds.fit.params, X, Y, GROUP_IDS, mask=FIRST_ROWS)


def test_a_model_that_was_stopped_early_is_in_its_own_classes():
    bounds = from_signs(fair.L2Ball(30), UTILITARIAN, y=(X[:, 0] > 0).astype(Y.dtype), max_steps=1)
    assert not bounds.fit.converged
    assert (bounds.threshold > bounds.fit.malfare).all()


def changed(array, row, value):
    array = array.copy()
    array[row] = value
    return array


BAD_INPUTS = [
    ({"x": changed(X, 7, 1.001)}, r"x \(first at row 7\): lies outside the declared feature_bound"),
    ({"x": changed(X, 7, np.nan)}, r"x \(first at row 7\): must be finite"),
    ({"y": changed(Y, 3, -1)}, r"y \(first at row 3\): must be 0 or 1"),
    ({"group_ids": changed(GROUP_IDS, 5, 3)}, r"group_ids \(first at row 5\): must lie in"),
    ({"group_ids": changed(GROUP_IDS, 5, -2)}, r"group_ids \(first at row 5\): must lie in"),
    ({"signs": changed(SIGNS, 0, 0)}, "signs .*must be −1 or 1"),
    ({"delta": 0.0}, "delta: must lie strictly between"),
    ({"delta": 1.5}, "delta: must lie strictly between"),
    ({"radius": -2.0}, "radius: must be positive"),
    ({"p": 0.5}, "p: must be at least 1"),
]


def run_with(signs, radius, p, x, y, group_ids, delta):
    hypotheses, malfare = fair.LinearClass(fair.L2Ball(radius)), fair.PowerMean(p, SHARES)
    return fair.bounds_from_signs(signs, hypotheses, malfare, x, y, group_ids, 3, delta=delta)


GOOD = {"signs": SIGNS, "radius": 2.0, "p": 1.0, "x": X, "y": Y, "group_ids": GROUP_IDS, "delta": 0.1}
# This one checks flags and not speed, so it need not wait for optimised code.
run_traced = jax.jit(run_with, compiler_options={"xla_backend_optimization_level": 0})


@pytest.mark.parametrize(("change", "message"), BAD_INPUTS)
def test_bad_input_raises_or_is_nan_throughout_when_traced(change, message):
    with pytest.raises(InputError, match=message):
        run_with(**GOOD | change)
    bounds = run_traced(**GOOD | change)
    for name in ("global_bound", "local_bound", "global_rademacher", "local_rademacher", "gap", "threshold"):
        assert np.isnan(getattr(bounds, name)).all()
    assert np.isnan(bounds.fit.params).all()
    assert not bounds.fit.converged
    assert np.isnan(fair.approximate_bounds(bounds, np.ones(3))).all()
    assert (fair.allocate_samples(bounds, 10).rows == -1).all()


def test_good_traced_input_gives_the_same_bounds():
    np.testing.assert_allclose(run_traced(**GOOD).local_bound, run_with(**GOOD).local_bound, rtol=1e-4)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"y": Y[:, None]}, r"y: must have shape \[12000\], not \[12000, 1\]"),
        ({"x": X[:, 0]}, r"x: must have shape \[rows, features\]"),
        ({"group_ids": GROUP_IDS * 1.0}, "group_ids: must be integers"),
        ({"method": "exact"}, "method: must be 'certified' or 'published'"),
        ({"max_steps": -1}, "max_steps: must not be negative"),
        ({"mask": np.zeros(len(X), bool)}, "mask: leaves no rows"),
    ],
)
def test_malformed_arguments_are_named(options, message):
    with pytest.raises(InputError, match=message):
        from_signs(BALL, UTILITARIAN, **options)
