"""Losses of shape `[batch, tokens]`: a sequence is one unit, weighted by its length."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import NamedSharding
from jax.sharding import PartitionSpec as P
from numpy.testing import assert_allclose

import jbop
from jbop import InputError, fair, stats

BATCH, TOKENS, GROUPS = 120, 16, 2
rng = np.random.default_rng(0)
IDS = np.arange(BATCH) % GROUPS
LENGTHS = np.r_[0, rng.integers(1, TOKENS + 1, BATCH - 1)]
MASK = np.arange(TOKENS) < LENGTHS[:, None]
GENERIC, PERSONALIZED = np.where(MASK, rng.random((2, BATCH, TOKENS), np.float32), np.nan)
WEIGHTS = rng.uniform(0.5, 2, BATCH)
MEANS = [np.nansum(costs, 1) / np.maximum(LENGTHS, 1) for costs in (GENERIC, PERSONALIZED)]


def objectives(generic, personalized, ids, **options):
    malfare = fair.tracked_malfare(fair.PowerMean(2), GROUPS)
    penalty = stats.tracked_no_harm([60, 60], standard_errors=2.0)
    _, state = penalty.update(penalty.init(), generic, personalized, ids, **options)
    return jnp.stack(
        [
            stats.overall_bop(generic, personalized, **options),
            stats.group_bop(generic, personalized, ids, GROUPS, **options)[0],
            stats.min_group_bop(generic, personalized, ids, GROUPS, **options),
            stats.no_harm_penalty(generic, personalized, ids, GROUPS, standard_errors=2.0, **options),
            fair.malfare_objective(fair.PowerMean(2), personalized, ids, GROUPS, **options),
            malfare.update(malfare.init(), personalized, ids, **options)[0],
            penalty.update(state, generic, personalized, ids, **options)[0],
        ]
    )


@jax.jit
def values_and_gradient(generic, personalized, ids, **options):
    values, pull_back = jax.vjp(lambda losses: objectives(generic, losses, ids, **options), personalized)
    return values, *pull_back(jnp.ones_like(values))


@pytest.mark.parametrize("is_sharded", [False, True])
def test_every_objective_takes_a_sequence_as_one_weighted_row(is_sharded, four_devices):
    columns = GENERIC, PERSONALIZED, IDS, WEIGHTS, MASK
    if is_sharded:
        columns = jax.device_put(columns, NamedSharding(jax.make_mesh((4,), ("data",)), P("data")))
    values, gradient = values_and_gradient(*columns[:3], weights=columns[3], mask=columns[4])
    expected, by_row = values_and_gradient(*MEANS, IDS, weights=WEIGHTS * LENGTHS)
    assert_allclose(values, expected, rtol=1e-5, atol=1e-7, equal_nan=False)
    assert_allclose(
        gradient, MASK * (by_row / np.maximum(LENGTHS, 1))[:, None], rtol=1e-4, atol=1e-8, equal_nan=False
    )


def test_a_groups_mean_is_over_its_tokens():
    over_tokens = [np.nanmean((GENERIC - PERSONALIZED)[group == IDS], dtype=float) for group in range(GROUPS)]
    assert_allclose(stats.group_bop(GENERIC, PERSONALIZED, IDS, GROUPS, mask=MASK), over_tokens, atol=1e-7)
    assert stats.group_bop([[1, 2], [3, 5]], np.zeros((2, 2)), [0, 1], 2).tolist() == [1.5, 4]
    assert stats.overall_bop([1, np.nan], [0, 0], mask=[True, False]) == 1


def test_the_audit_and_a_summary_agree_with_the_hosts_weighted_audit():
    expected = jbop.audit_losses(*MEANS, IDS, weights=LENGTHS)
    found = stats.audit(GENERIC, PERSONALIZED, IDS, GROUPS, mask=MASK)
    summary = stats.summarize(None, GENERIC, PERSONALIZED, IDS, GROUPS, mask=MASK)
    ends = [(group.low, group.high) for group in expected.groups]
    assert found.count.tolist() == [59, 60]
    assert_allclose(np.transpose([found.low, found.high]), ends, rtol=1e-4)
    assert_allclose(
        [(group.low, group.high) for group in jbop.audit_summary(summary).groups], ends, rtol=1e-4
    )


def test_the_range_holds_for_each_token_and_rounding_does_not_break_it():
    costs = np.full((BATCH, 1000), 0.3, np.float32)
    mask = np.arange(1000) < 8 * np.arange(1, BATCH + 1)[:, None]
    found = stats.audit(costs, 0 * costs, IDS, GROUPS, loss_range=(0, 0.3), mask=mask)
    assert stats.VERDICTS[found.verdict] == "all_benefit"
    costs[5, :2] = 0.1, 0.4
    with pytest.raises(InputError, match="group 1 has a loss that is not finite or leaves the loss_range"):
        stats.audit(costs, 0 * costs, IDS, GROUPS, loss_range=(0, 0.3), mask=mask)


def test_two_equal_models_seldom_get_a_verdict_unless_their_tokens_are_flattened():
    rng = np.random.default_rng(1)
    trials = 1000
    effects = rng.normal(size=(2, trials, BATCH, 1))
    costs = np.exp(0.5 * (effects + rng.normal(size=(2, trials, BATCH, TOKENS)))).astype(np.float32)
    masks = np.arange(TOKENS) < rng.integers(1, TOKENS + 1, (trials, BATCH, 1))

    def by_sequence(generic, personalized, mask):
        return stats.audit(generic, personalized, IDS, GROUPS, mask=mask).verdict

    def flattened(generic, personalized, mask):
        ids = jnp.where(mask, IDS[:, None], -1)
        return stats.audit(generic.ravel(), personalized.ravel(), ids.ravel(), GROUPS).verdict

    undecided = stats.VERDICTS.index("undecided")
    assert np.mean(jax.jit(jax.vmap(by_sequence))(*costs, masks) != undecided) <= 0.05
    assert np.mean(jax.jit(jax.vmap(flattened))(*costs, masks) != undecided) > 0.2
    # The audit is not merely silent.
    harmed = jax.jit(jax.vmap(by_sequence))(costs[0], costs[1] + 1, masks)
    assert np.mean(harmed == stats.VERDICTS.index("some_harmed")) > 0.8


@pytest.mark.parametrize(
    "call",
    [
        lambda **options: stats.audit(GENERIC, PERSONALIZED, num_groups=GROUPS, **options),
        lambda **options: stats.no_harm_penalty(GENERIC, PERSONALIZED, num_groups=GROUPS, **options),
        lambda **options: fair.malfare_objective(fair.egalitarian(), GENERIC, num_groups=GROUPS, **options),
    ],
    ids=["audit", "penalty", "malfare"],
)
@pytest.mark.parametrize(
    ("wrong", "cause"),
    [
        ({"group_ids": 0 * MASK}, r"group_ids: must have shape \[120\]"),
        ({"weights": 1.0 * MASK}, r"weights: must have shape \[120\]"),
        ({"mask": MASK[:, 0]}, r"mask: must have shape \[120, 16\]"),
        ({"mask": 1 * MASK}, "mask: must be booleans"),
    ],
)
def test_ids_and_weights_belong_to_sequences_and_the_mask_to_tokens(call, wrong, cause):
    with pytest.raises(InputError, match=cause):
        call(**{"group_ids": IDS, "mask": MASK} | wrong)


def test_costs_of_unlike_shapes_and_a_mask_of_predictions_are_refused():
    with pytest.raises(InputError, match=r"has shape \(120, 15\), but generic has \(120, 16\)"):
        stats.audit(GENERIC, PERSONALIZED[:, 1:], IDS, GROUPS)
    with pytest.raises(InputError, match="mask: applies only to costs"):
        stats.summarize([1], [1], [1], [0], 1, loss="zero_one", mask=[True])
