"""Confidence bounds on each group's mean, from its moments."""

from dataclasses import dataclass

import jax
from jax.typing import ArrayLike

from jbop._numerics import AnyArray, namespace, safe_divide
from jbop.stats.moments import Moments
from jbop.stats.one_sided import Sample, bernstein_low, guarded, t_low


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Bounds:
    """`[groups]` bounds, each of which misses with probability `level`. An absent bound is ∓∞."""

    low: AnyArray
    high: AnyArray


@jax.jit
def guarded_bounds(moments: Moments, level: ArrayLike, *, worst: ArrayLike, best: ArrayLike) -> Bounds:
    """Bounds that hold in small samples and for rare events, by adding one row at the worst value.

    This is Gaffke's bound, approximated from three moments. With weights, the added row is as heavy as the
    group's heaviest, and the bounds are asymptotic.

    Args:
        moments: From `group_moments`.
        level: The miss rate of each side, in (0, ½]: 0.025 gives a 95% interval. Otherwise the bounds are NaN.
        worst: The least value possible, a scalar or `[groups]`; −1 for the benefit under 0-1 loss.
        best: The greatest value possible. A mean outside `[worst, best]` gives NaN.

    >>> from jbop.stats import group_moments
    >>> five_wins = group_moments([1.0] * 5, [0] * 5, 1)
    >>> round(float(guarded_bounds(five_wins, 0.025, worst=-1, best=1).low[0]), 2)
    -0.02
    """
    sample = Sample.of(moments)
    xp = namespace(sample.mean)
    heaviest = safe_divide(moments.max_weight * sample.size, moments.weight)

    def low(side: Sample, limit: AnyArray) -> AnyArray:
        is_known = xp.isfinite(limit)
        added = side.mean + heaviest * (xp.where(is_known, limit, side.mean) - side.mean)
        return xp.maximum(limit, xp.where(is_known, guarded(side, added).quantile(level), limit))

    lows = low(sample, xp.asarray(worst)), low(sample.mirrored(), -xp.asarray(best))
    return _bounds(moments, level, *lows, is_valid=_within(moments, worst, best))


@jax.jit
def t_bounds(moments: Moments, level: ArrayLike) -> Bounds:
    """Student's `mean ∓ t·standard error`. It misses far more often than `level` for skewed values.

    A group whose values do not vary has no bounds.

    >>> from jbop.stats import group_moments
    >>> round(float(t_bounds(group_moments([1.0, 2.0, 3.0], [0, 0, 0], 1), 0.025).high[0]), 2)
    4.48
    """
    sample = Sample.of(moments)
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
    width = namespace(sample.mean).subtract(best, worst)
    is_unweighted = moments.max_weight * sample.size <= moments.weight * (1 + 1e-4)
    lows = bernstein_low(sample, level, width), bernstein_low(sample.mirrored(), level, width)
    return _bounds(moments, level, *lows, is_valid=is_unweighted & _within(moments, worst, best))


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
