"""Sums about different centers must never pass for those of all rows."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import serialization
from jax.sharding import PartitionSpec

import jbop
from jbop import stats

VALUES = np.random.default_rng(0).normal(4, 1, 64).astype("float32")
IDS = np.arange(64) % 2


def test_moments_that_were_summed_over_devices_are_nan(four_devices):
    def on_device(values, ids):
        own = stats.group_moments(values, ids, 2)
        return (
            jax.lax.psum(own, "rows"),
            jax.lax.pmean(own, "rows"),
            stats.group_moments(values, ids, 2, axis_name="rows"),
        )

    mesh = jax.make_mesh((4,), ("rows",), (jax.sharding.AxisType.Auto,))
    mapped = jax.shard_map(on_device, mesh=mesh, in_specs=PartitionSpec("rows"), out_specs=PartitionSpec())
    *wrong, right = jax.device_get(jax.jit(mapped)(VALUES, IDS))
    np.testing.assert_allclose(right.mean, [VALUES[::2].mean(), VALUES[1::2].mean()], rtol=1e-6)
    for moments in wrong:
        assert np.isnan([moments.mean, moments.variance, moments.standard_error]).all()
        assert np.isnan(stats.merge(right, moments).mean).all()
        assert np.isnan(stats.t_bounds(moments, 0.025).low).all()


def test_a_summary_that_was_summed_gets_no_verdict():
    own = stats.summarize(None, VALUES, 0 * VALUES, IDS, 2)
    stacked = jax.tree.map(lambda leaf: jnp.stack([leaf, leaf]), own)
    summed = jax.vmap(lambda each: jax.lax.psum(each, "rows"), axis_name="rows", out_axes=None)(stacked)
    assert np.isnan(summed.figures.gain).all()
    for audit in (stats.audit_summary, jbop.audit_summary):
        with pytest.raises(jbop.InputError, match="axis_name"):
            audit(summed)
    found = jax.jit(stats.audit_summary)(summed)
    assert np.isnan(found.low).all()
    assert stats.VERDICTS[found.verdict] == "undecided"


def test_flax_saves_moments():
    empty = stats.empty_moments(2)
    moments = stats.group_moments(VALUES, IDS, 2)
    restored = serialization.from_bytes(empty, serialization.to_bytes(moments))
    np.testing.assert_array_equal(restored.mean, moments.mean)
    np.testing.assert_allclose(restored.variance, moments.variance, rtol=1e-6)
