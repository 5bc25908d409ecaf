"""Confidence bounds on each group's mean, from its moments."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from jbop._numerics import AnyArray, as_float, namespace
from jbop._records import record
from jbop.stats._blocks import like
from jbop.stats.anytime import anytime_low
from jbop.stats.gaffke import gaffke_low, three_point_table
from jbop.stats.moments import Moments
from jbop.stats.one_sided import Sample, bernstein_low, t_low
from jbop.stats.units import added_row, has_unequal_weights


@record
class Bounds:
    """`[groups]` bounds, each of which misses with probability `level`. An absent bound is ∓∞."""

    low: AnyArray
    high: AnyArray


@jax.jit
def gaffke_bounds(
    values: ArrayLike, counts: ArrayLike, level: ArrayLike, *, worst: ArrayLike, best: ArrayLike
) -> Bounds:
    """Gaffke's exact bounds on the mean of independent rows, given as tables of values and their counts.

    The lower bound is the `t` at which `P(Σ Gamma(count)·(value − t) ≤ 0) = level`, after one row is added at
    `worst`. It holds for every distribution and sample size. For two values it is Clopper and Pearson's.

    Args:
        values: `[..., k]`. A counted value outside `[worst, best]` gives NaN.
        counts: `[..., k]`, not negative; they may be fractions. An empty table gives `worst` and `best`.
        level: The miss rate of each side, in (0, ½]. Otherwise the bounds are NaN.
        worst: The least value possible, which may be −∞. Like `level` and `best`, a scalar or `[...]`.
        best: The greatest value possible.

    >>> bounds = gaffke_bounds([0.0, 1.0], [7, 3], 0.025, worst=0, best=1)
    >>> round(float(bounds.low), 4), round(float(bounds.high), 4)
    (0.0667, 0.6525)
    """
    values, counts = as_float(values), jnp.asarray(counts)
    worst, best, level = like(values, worst, best, level)
    shape = jnp.broadcast_shapes(values.shape, counts.shape, *((*x.shape, 1) for x in (worst, best, level)))
    values, counts = (jnp.broadcast_to(x, shape).astype(values.dtype) for x in (values, counts))
    worst, best, level = (jnp.broadcast_to(x, shape[:-1]) for x in (worst, best, level))
    is_within = ((counts == 0) | ((values >= worst[..., None]) & (values <= best[..., None]))).all(-1)
    lows = _both_sides(gaffke_low, values, counts, level, worst, best)
    low, mirrored_low = (jnp.where(is_within & (worst <= best) & (level <= 0.5), x, jnp.nan) for x in lows)
    return Bounds(low, -mirrored_low)


@jax.jit
def guarded_bounds(moments: Moments, level: ArrayLike, *, worst: ArrayLike, best: ArrayLike) -> Bounds:
    """Bounds that hold in small samples and for rare events, by adding one row at the worst value.

    They are `gaffke_bounds` of the most heavy-tailed table that has the group's three moments, which under 0-1
    loss is the rows themselves. With weights, the added row is as heavy as the group's heaviest, and the bounds
    are asymptotic.

    Args:
        moments: From `group_moments`.
        level: The miss rate of each side, in (0, ½]: 0.025 gives a 95% interval. Otherwise the bounds are NaN.
        worst: The least value possible, a scalar or `[groups]`; −1 for the benefit under 0-1 loss.
        best: The greatest value possible. A mean outside `[worst, best]` gives NaN.

    >>> from jbop.stats import group_moments
    >>> five_wins = group_moments([1.0] * 5, [0] * 5, 1)
    >>> round(float(guarded_bounds(five_wins, 0.025, worst=-1, best=1).low[0]), 2)
    -0.04
    """
    sample = Sample.of(moments)
    worst, best, level = like(sample.mean, worst, best, level)
    ends = [jnp.where(has_unequal_weights(moments), added_row(moments, end), end) for end in (worst, best)]
    low, mirrored_low = _both_sides(gaffke_low, *three_point_table(sample, *ends), level, *ends)
    lows = jnp.where(low < worst, worst, low), jnp.where(mirrored_low < -best, -best, mirrored_low)
    return _bounds(moments, level, *lows, is_valid=_within(moments, worst, best))


@jax.jit
def anytime_bounds(moments: Moments, level: ArrayLike, *, worst: ArrayLike, best: ArrayLike) -> Bounds:
    """Proven bounds that hold at every sample size at once, so one may look after each batch and stop at will.

    The chance that a side ever misses is at most `level`. They are about 1.5 to 2 times as wide as
    `guarded_bounds`, whose arguments they take. Unequal weights give NaN.

    >>> from jbop.stats import group_moments
    >>> moments = group_moments([0.0, 1.0] * 500, [0] * 1000, 1)
    >>> round(float(anytime_bounds(moments, 0.025, worst=-1, best=1).low[0]), 2)
    0.45
    """
    sample = Sample.of(moments)
    worst, best, level = like(sample.mean, worst, best, level)
    lows = _both_sides(anytime_low, *three_point_table(sample, worst, best), level, worst, best)
    return _bounds(
        moments, level, *lows, is_valid=~has_unequal_weights(moments) & _within(moments, worst, best)
    )


@jax.jit
def t_bounds(moments: Moments, level: ArrayLike) -> Bounds:
    """Student's `mean ∓ t·standard error`. It misses far more often than `level` for skewed values.

    A group whose values do not vary has no bounds.

    >>> from jbop.stats import group_moments
    >>> round(float(t_bounds(group_moments([1.0, 2.0, 3.0], [0, 0, 0], 1), 0.025).high[0]), 2)
    4.48
    """
    sample = Sample.of(moments)
    (level,) = like(sample.mean, level)
    return _bounds(moments, level, t_low(sample, level), t_low(sample.mirrored(), level), is_valid=True)


@jax.jit
def bernstein_bounds(moments: Moments, level: ArrayLike, *, worst: ArrayLike, best: ArrayLike) -> Bounds:
    """The proven empirical Bernstein bounds, `mean ∓ (√(2s²L/n) + 7(best − worst)L/(3(n − 1)))`, `L = ln(2/level)`.

    They need two rows. The proof does not cover unequal weights, which give NaN.

    >>> from jbop.stats import group_moments
    >>> moments = group_moments([0.0, 1.0] * 500, [0] * 1000, 1)
    >>> round(float(bernstein_bounds(moments, 0.025, worst=-1, best=1).low[0]), 3)
    0.433
    """
    sample = Sample.of(moments)
    worst, best, level = like(sample.mean, worst, best, level)
    width = best - worst
    lows = bernstein_low(sample, level, width), bernstein_low(sample.mirrored(), level, width)
    return _bounds(
        moments, level, *lows, is_valid=~has_unequal_weights(moments) & _within(moments, worst, best)
    )


def _both_sides(
    low: Callable[..., jax.Array],
    values: jax.Array,
    counts: jax.Array,
    level: jax.Array,
    worst: jax.Array,
    best: jax.Array,
) -> jax.Array:
    """The lower bounds of a table and of its mirror image, in one call, which compiles once."""
    shape = jnp.broadcast_shapes(values.shape[:-1], level.shape)
    values = jnp.broadcast_to(values, (*shape, values.shape[-1]))
    ends = jnp.stack([jnp.broadcast_to(end, shape) for end in (worst, -best)])
    return low(jnp.stack([values, -values]), counts, level, ends)


def _within(moments: Moments, worst: AnyArray, best: AnyArray) -> AnyArray:
    rounding = 1e-6 * abs(moments.mean)
    return (moments.mean + rounding >= worst) & (moments.mean - rounding <= best)


def _bounds(
    moments: Moments, level: AnyArray, low: AnyArray, mirrored_low: AnyArray, *, is_valid: AnyArray
) -> Bounds:
    xp = namespace(low)
    is_valid = is_valid & (level > 0) & (level <= 0.5) & ~xp.isnan(moments.mean)
    low, mirrored_low = (
        xp.where(moments.count == 0, -xp.inf, xp.where(is_valid, side, xp.nan))
        for side in (low, mirrored_low)
    )
    return Bounds(low, -mirrored_low)
