import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.special
import scipy.stats

from jbop import InputError, stats

ROWS, GROUPS = 24, 4
rng = np.random.default_rng(0)
GENERIC, PERSONALIZED = rng.exponential(size=(2, ROWS))
BATCHES = {
    "every group": np.arange(ROWS) % 4,
    "lacks a group": np.arange(ROWS) % 3,
    "one row of a group": np.r_[3, np.arange(ROWS - 1) % 2],
    "padded": np.r_[np.arange(ROWS - 4) % 4, [-1] * 4],
}


@jax.jit
@jax.value_and_grad
def penalty(personalized, ids, margin=0.0, temperature=0.0, standard_errors=0.0):
    options = {"margin": margin, "temperature": temperature, "standard_errors": standard_errors}
    generic = GENERIC.astype(personalized.dtype)
    return stats.no_harm_penalty(generic, personalized, ids, GROUPS, **options)


def by_hand(personalized, ids, margin, temperature, standard_errors):
    benefits = [(GENERIC - personalized)[ids == group] for group in range(GROUPS) if group in ids]
    lows = np.array(
        [b.mean() - standard_errors * (scipy.stats.sem(b) if len(b) > 1 else 0) for b in benefits]
    )
    least = -temperature * scipy.special.logsumexp(-lows / temperature) if temperature else lows.min()
    return max(0, -margin - least)


@pytest.mark.parametrize("batch", BATCHES)
@pytest.mark.parametrize("options", [(-1.0, 0.0, 0.0), (-1.0, 0.5, 0.0), (0.05, 0.0, 2.0), (0.0, 0.5, 2.0)])
def test_value_and_gradient_match_the_formula(batch, options, x64):
    ids = BATCHES[batch]
    value, gradient = penalty(PERSONALIZED, ids, *options)
    assert value > 0
    assert value == pytest.approx(by_hand(PERSONALIZED, ids, *options), rel=1e-12)
    up, down = (
        [by_hand(row, ids, *options) for row in PERSONALIZED + h * np.eye(ROWS)] for h in (1e-6, -1e-6)
    )
    np.testing.assert_allclose(gradient, np.subtract(up, down) / 2e-6, atol=1e-8)


@pytest.mark.parametrize("batch", BATCHES)
@pytest.mark.parametrize("scale", [0.0, 1e-7, 1e4])
def test_the_gradient_is_finite_in_float32_when_the_models_agree_or_differ_greatly(batch, scale):
    value, gradient = penalty(GENERIC + scale * PERSONALIZED, BATCHES[batch], 0.0, 0.01, 2.0)
    assert np.isfinite([value, *gradient]).all()
    assert gradient.sum() == pytest.approx(1, abs=1e-3)


@pytest.mark.parametrize(
    ("harm", "ids", "margin"),
    [(-0.5, BATCHES["every group"], 0.0), (0.1, BATCHES["every group"], 0.5), (1.0, np.full(ROWS, -1), -1.0)],
    ids=["all gain", "within the margin", "only padding"],
)
def test_no_harm_costs_nothing(harm, ids, margin):
    value, gradient = penalty(GENERIC + harm, ids, margin, 0.01, 2.0)
    assert value == 0
    np.testing.assert_array_equal(gradient, 0)


def test_a_nan_loss_shows_unless_its_row_is_padding():
    spoilt = np.r_[PERSONALIZED[:-1], np.nan]
    assert np.isnan(penalty(spoilt, BATCHES["every group"], 0.0, 0.01, 2.0)[0])
    value, gradient = penalty(spoilt, BATCHES["padded"], 0.0, 0.01, 2.0)
    assert np.isfinite([value, *gradient]).all()


def test_weights_and_vmap():
    def weighted(weights):
        return stats.no_harm_penalty([1.0, 1.0, 1.0], [2.0, 1.0, 0.0], [0, 0, 1], 2, weights=weights)

    weights = jnp.array([[1.0, 1.0, 1.0], [3.0, 1.0, 1.0], [0.0, 1.0, 1.0]])
    np.testing.assert_allclose(jax.jit(jax.vmap(weighted))(weights), [0.5, 0.75, 0.0])


def test_each_group_may_have_its_own_margin():
    def with_margin(margin):
        return stats.no_harm_penalty([0.0, 0.0], [0.2, 0.6], [0, 1], 2, margin=margin)

    assert with_margin([0.0, 0.7]).shape == ()
    found = [with_margin(margin) for margin in ([0.0, 0.7], [0.3, 0.1], [0.0, np.inf], np.inf)]
    np.testing.assert_allclose(found, [0.2, 0.5, 0.2, 0], rtol=1e-6)
    with pytest.raises(InputError, match="one for each of 2 groups"):
        with_margin([0.0, 0.1, 0.2])
