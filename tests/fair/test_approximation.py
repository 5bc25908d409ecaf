import jax
import numpy as np
import pytest
from scipy import stats

from jbop import InputError, fair
from tests.fair.oracle import GROUP_IDS, SHARES, SIGNS, Oracle, X, Y, from_signs

BALL, COUNTS = fair.L2Ball(3), np.bincount(GROUP_IDS)


@pytest.mark.parametrize("p", [1, 2])
def test_it_is_the_ellipsoids_formula_and_good_for_the_mean(p):
    malfare = fair.PowerMean(p, SHARES)
    bounds, oracle = from_signs(BALL, malfare), Oracle(fair.LinearClass(BALL), malfare, X, Y, GROUP_IDS)
    params, steps = np.asarray(bounds.fit.params, float), 1e-3 * np.eye(3)

    def value(step):
        return oracle.pieces(oracle.risks(params + step)).max()

    hessian = (
        np.array([[value(a + b) - value(a - b) - value(b - a) + value(-a - b) for a in steps] for b in steps])
        / 4e-6
    )
    epsilon, expected = 3 * np.sqrt(3 * np.log(60) / (2 * COUNTS)), []
    for group, room in enumerate(2 * np.asarray(bounds.fit.gradient * (bounds.global_bound + epsilon))):
        c = (SIGNS * oracle.averaging[group]) @ oracle.x
        suprema = c @ params + np.sqrt(2 * room * np.sum(c @ np.linalg.inv(hessian) * c, axis=1))
        expected.append(2 * np.minimum(suprema, 3 * np.linalg.norm(c, axis=1)).mean() + 2 * epsilon[group])
    found = fair.approximate_bounds(bounds, COUNTS)
    np.testing.assert_allclose(found, expected, rtol=2e-3)
    if p == 1:
        np.testing.assert_allclose(found, bounds.local_bound, rtol=0.03)


def test_its_gradient_matches_finite_differences():
    bounds = from_signs(BALL, fair.utilitarian(SHARES))
    slopes = jax.jit(jax.grad(lambda sizes: fair.approximate_bounds(bounds, sizes).sum()))(3.0 * COUNTS)
    above, below = (fair.approximate_bounds(bounds, factor * COUNTS) for factor in (3.03, 2.97))
    np.testing.assert_allclose(slopes, (above - below) / (0.06 * COUNTS), rtol=5e-3)


@pytest.mark.parametrize("p", [1, 4, np.inf])
@pytest.mark.parametrize("budget", [0, 7, 5000, 1_000_003])
def test_the_allocation_is_as_good_as_any_on_a_grid(p, budget):
    bounds = from_signs(BALL, fair.PowerMean(p, SHARES))
    allocation = fair.allocate_samples(bounds, budget)
    grid = np.array([(a, b, 40 - a - b) for a in range(41) for b in range(41 - a)]) * budget / 40
    splits = np.vstack([np.zeros(3), allocation.rows, grid])
    ceilings = np.asarray(bounds.fit.risks) + np.asarray(
        jax.vmap(fair.approximate_bounds, (None, 0))(bounds, COUNTS + splits)
    )
    before, after, *others = (
        ceilings.max(axis=1) if p == np.inf else stats.pmean(ceilings, p, weights=SHARES, axis=1)
    )
    assert allocation.rows.sum() == budget
    assert allocation.rows.min() >= 0
    np.testing.assert_allclose([allocation.before, allocation.after], [before, after], rtol=1e-5)
    assert after <= min(others) + 2e-3 * (before - min(others)) + 1e-6


def test_bad_sizes_and_budgets_are_refused():
    bounds = from_signs(BALL, fair.utilitarian(SHARES))
    with pytest.raises(InputError, match="group_sizes: must be positive"):
        fair.approximate_bounds(bounds, [10, 0, 10])
    for budget in (-1, 2**31, 1.5):
        with pytest.raises(InputError, match="budget: must be"):
            fair.allocate_samples(bounds, budget)
