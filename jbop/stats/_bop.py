"""The benefit of personalization (BoP) of a row, a group, all rows and the worst-off group."""

import chex
import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from jbop._numerics import as_float, namespace
from jbop.stats._blocks import as_floats, like
from jbop.stats.batches.means import batch_means
from jbop.stats.batches.sums import AxisName


def individual_bop(generic_loss: ArrayLike, personalized_loss: ArrayLike) -> jax.Array:
    """`[rows]`: the generic cost minus the personalized one, so that positive means helped.

    NumPy's and Python's float64 is subtracted before it is cast to JAX's precision. `jit` casts its arguments
    first, so subtract large, close losses outside it.

    >>> individual_bop([1.0, 0.0], [0.0, 0.5]).tolist()
    [1.0, -0.5]
    """
    leaves = jax.tree.leaves((generic_loss, personalized_loss))
    xp = jnp if any(isinstance(leaf, jax.Array) for leaf in leaves) else np
    generic, personalized = xp.asarray(generic_loss), xp.asarray(personalized_loss)
    chex.assert_equal_shape([generic, personalized])
    benefits = xp.subtract(*as_floats(xp, generic, personalized))
    is_single = generic.dtype == personalized.dtype == np.float32
    return as_float(benefits.astype(np.float32) if is_single else benefits)


def group_bop(
    generic_loss: ArrayLike,
    personalized_loss: ArrayLike,
    group_ids: ArrayLike,
    num_groups: int,
    *,
    weights: ArrayLike | None = None,
    mask: ArrayLike | None = None,
    axis_name: AxisName = None,
) -> jax.Array:
    """`[groups]`: the mean benefit of each group, NaN for a group without rows. `weights` are `group_moments`'.

    Losses may be `[batch, tokens]`, with one id and weight for each sequence; the mean is then over tokens. `mask`
    has the losses' shape, and is false for padding.

    The rows may be sharded. Inside `shard_map`, name the axis or axes that split them in `axis_name`.

    >>> group_bop([0, 1, 1, 0], [0, 0, 0, 1], [0, 0, 1, 1], 2).tolist()
    [0.5, 0.0]
    """
    benefits = individual_bop(generic_loss, personalized_loss)
    means = batch_means(benefits, group_ids, num_groups, weights, mask, axis_name)
    return jnp.where(means.present, means.mean, jnp.nan)


def overall_bop(
    generic_loss: ArrayLike,
    personalized_loss: ArrayLike,
    *,
    weights: ArrayLike | None = None,
    mask: ArrayLike | None = None,
    axis_name: AxisName = None,
) -> jax.Array:
    """The mean benefit over all rows.

    >>> float(overall_bop([0, 1, 1, 0], [0, 0, 0, 1]))
    0.25
    """
    benefits = individual_bop(generic_loss, personalized_loss)
    means = batch_means(benefits, jnp.zeros(benefits.shape[:1], jnp.int32), 1, weights, mask, axis_name)
    return jnp.where(means.present, means.mean, jnp.nan)[0]


def min_group_bop(
    generic_loss: ArrayLike,
    personalized_loss: ArrayLike,
    group_ids: ArrayLike,
    num_groups: int,
    *,
    temperature: ArrayLike = 0.0,
    weights: ArrayLike | None = None,
    mask: ArrayLike | None = None,
    axis_name: AxisName = None,
) -> jax.Array:
    """γ, the least BoP of the groups that have rows.

    At a `temperature` T > 0 it is the smooth `−T·logsumexp(−bop/T)`, at most `T·ln(groups)` below γ and never
    above it. T may be traced; a negative one gives NaN.

    >>> float(min_group_bop([0, 1, 1, 0], [0, 0, 0, 1], [0, 0, 1, 1], 3))
    0.0
    """
    benefits = individual_bop(generic_loss, personalized_loss)
    means = batch_means(benefits, group_ids, num_groups, weights, mask, axis_name)
    least, _ = smooth_minimum(means.mean, means.present, temperature)
    return jnp.where(means.present.any(), least, jnp.nan)


def smooth_minimum(
    values: jax.Array, present: jax.Array, temperature: ArrayLike
) -> tuple[jax.Array, jax.Array]:
    """`−T·logsumexp(−values/T)` over the entries present, +∞ if there is none; and its gradient, their shares."""
    (temperature,) = like(values, temperature)
    least = jnp.min(jnp.where(present, values, jnp.inf))
    is_smooth = temperature > 0
    # Any shift gives the same smooth minimum, so this one needs no gradient.
    shift = jax.lax.stop_gradient(least)
    is_least = values == shift
    excess = jnp.where(present & is_smooth, values - shift, 0) / jnp.where(is_smooth, temperature, 1)
    terms = jnp.where(present & (is_smooth | is_least), jnp.exp(-excess), 0)
    # The least entry's term is 1, if there is one.
    total = terms.sum()
    total = jnp.where(total == 0, 1, total)
    minimum = jnp.where(is_smooth, shift - temperature * jnp.log(total), least)
    return jnp.where(temperature >= 0, minimum, jnp.nan), terms / total


def threshold_test(gamma: ArrayLike, epsilon: ArrayLike) -> jax.Array:
    """The rule "every group gains if the estimate of γ is at least ε". It controls no error rate.

    >>> bool(threshold_test(0.02, 0.01))
    True
    """
    xp = namespace(gamma, epsilon)
    return xp.greater_equal(*((gamma, epsilon) if xp is np else as_floats(jnp, gamma, epsilon)))
