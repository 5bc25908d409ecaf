from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from jbop._platform import CPU
from jbop.stats.rows.mesh import split_of
from jbop.stats.rows.slots import RowTerms, slot_totals

ROWS, SLOTS = 1003, 6


def log_loss_by_class(scale, ids, columns):
    """Each class of each group has a slot. The id −1 would land in one too."""
    y, generic, personalized = columns
    before, after = -jnp.log(generic) * scale, -jnp.log(personalized) * scale
    own_before, own_after = (jnp.where(y == 1, costs[:, 1], costs[:, 0]) for costs in (before, after))
    return RowTerms(2 * abs(ids) + y, own_before, own_after, (before - after).min(1), (before - after).max(1))


@pytest.mark.parametrize("is_split", [False, True])
def test_slot_totals_and_their_gradient_equal_numpys(is_split, x64, run_as, request):
    run_as(replace(CPU, rows_per_block=100))
    mesh = None
    if is_split:
        request.getfixturevalue("four_devices")
        mesh = jax.make_mesh((4,), ("rows",))
    rng = np.random.default_rng(0)
    ids, y, weights = rng.integers(-1, 3, ROWS), rng.integers(2, size=ROWS), rng.integers(3, size=ROWS) / 2
    generic, personalized = rng.dirichlet([2, 2], (2, ROWS))

    def total(scale, *columns):
        split = split_of(columns, mesh)
        found = slot_totals(log_loss_by_class, scale, ids, columns, SLOTS, weights=weights, split=split)
        return (found.moments.mean + found.generic + found.personalized + found.worst).sum(), found

    gradient, found = jax.jit(jax.grad(total, has_aux=True))(2.0, y, generic, personalized)
    before, after = -2 * np.log(generic), -2 * np.log(personalized)
    expected = []
    for slot in range(SLOTS):
        own = (2 * ids + y == slot) & (weights > 0)
        w, costs = weights[own], (before[own, slot % 2], after[own, slot % 2])
        possible = (before - after)[own]
        mean = np.average(costs[0] - costs[1], weights=w)
        expected.append([mean, w @ costs[0], w @ costs[1], possible.min(), possible.max()])
        assert_array_equal(found.moments.count[slot], own.sum())
    assert_allclose(
        [found.moments.mean, found.generic, found.personalized, found.worst, found.best],
        np.transpose(expected),
    )
    # Every total is proportional to the scale.
    assert_allclose(gradient, np.array(expected)[:, :4].sum() / 2)
