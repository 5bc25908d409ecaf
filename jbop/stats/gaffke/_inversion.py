"""From a test of a mean to its p-values and lower bounds, for many tables at once."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np

from jbop._numerics import AnyArray, namespace
from jbop.stats._blocks import as_floats
from jbop.stats._quantiles import special

# A test of "the mean is at most t" maps `[k, cases]` values and counts, and `[cases]` t, worst and a hint, to log p,
# its first two derivatives in log(t − worst), and the hint for a nearby t. The first hint is 1.
MeanTest: TypeAlias = Callable[[AnyArray, AnyArray, AnyArray, AnyArray, AnyArray], tuple]

_MOST_STEPS = 64
_CELLS_AT_ONCE = 1 << 12


def p_value_of(test: MeanTest, values: AnyArray, counts: AnyArray, t: AnyArray, worst: AnyArray) -> AnyArray:
    """The test's p-value for `[..., k]` tables."""
    return _over_tables(partial(_p_value, test), values, counts, t, worst)


def low_of(test: MeanTest, values: AnyArray, counts: AnyArray, level: AnyArray, worst: AnyArray) -> AnyArray:
    """The `t` at which the test's p-value is `level`, with derivatives of every order from that equation."""
    return _over_tables(partial(_low, test), values, counts, level, worst)


def returns(values: AnyArray, t: AnyArray, worst: AnyArray) -> AnyArray:
    """What a stake of 1 on "the mean exceeds t" wins on each value; at `worst` it is lost whole."""
    xp = namespace(values)
    return xp.minimum((values - t[None]) / (t - worst)[None], float(xp.finfo(values.dtype).max) / 4)


def with_added_row(values: AnyArray, counts: AnyArray, worst: AnyArray) -> tuple[AnyArray, AnyArray]:
    xp = namespace(values)
    return xp.concatenate([worst[None], values]), xp.concatenate([xp.ones_like(worst)[None], counts])


def iterate(step: Callable[..., tuple], state: tuple, fixed: tuple) -> tuple:
    """Repeat `step(*state, *fixed) -> (is_done, *state)` for each case, along the last axis, until it is done."""
    if namespace(*state) is jnp:

        def advance(carry: tuple) -> tuple:
            steps, was_done, old = carry
            is_done, *new = step(*old, *fixed)
            return steps + 1, was_done | is_done, tuple(map(partial(jnp.where, was_done), old, new))

        start = (0, jnp.zeros_like(state[0], bool), state)
        return jax.lax.while_loop(lambda c: (c[0] < _MOST_STEPS) & ~c[1].all(), advance, start)[2]

    results = tuple(np.empty_like(x) for x in state)
    cases = np.arange(len(state[0]))
    for steps in range(1, _MOST_STEPS + 1):
        is_done, *new = step(*state, *fixed)
        state = tuple(new)
        is_last = steps == _MOST_STEPS or is_done.all()
        if is_last or is_done.any():
            for result, x in zip(results, state, strict=True):
                result[cases] = x
            if is_last:
                break
            # Drop the cases that have converged.
            left = np.flatnonzero(~is_done)
            cases = cases[left]
            state = tuple(x.take(left, -1) for x in state)
            fixed = tuple(x.take(left, -1) for x in fixed)
    return results


def _over_tables(
    function: Callable[..., AnyArray], values: AnyArray, counts: AnyArray, scalar: AnyArray, worst: AnyArray
) -> AnyArray:
    """`function([k, cases] values, [k, cases] counts, [cases] scalar, [cases] worst)` over the leading axes.

    Values that are not counted are made harmless. A case with a NaN in it gives NaN.
    """
    xp = namespace(values, counts, scalar, worst)
    values, counts, scalar, worst = as_floats(xp, values, counts, scalar, worst)
    table = np.broadcast_shapes(values.shape, counts.shape, (*scalar.shape, 1), (*worst.shape, 1))
    *shape, k = table
    cases = math.prod(shape)
    values, counts = (xp.broadcast_to(x, table).reshape(cases, k).T for x in (values, counts))
    scalar, worst = (xp.broadcast_to(x, shape).reshape(cases) for x in (scalar, worst))

    is_bad = ~((counts == 0) | ((counts > 0) & xp.isfinite(values) & xp.isfinite(counts))).all(0)
    is_bad = is_bad | xp.isnan(scalar) | xp.isnan(worst)
    floor = xp.where(xp.isfinite(worst), worst, 0)[None]
    values = xp.where(xp.isfinite(values) & (values >= floor), values, floor)
    counts = xp.where(is_bad[None], 0, counts)
    if xp is jnp:
        result = function(values, counts, scalar, worst)
    else:
        result = np.empty(cases)
        chunk = max(1, _CELLS_AT_ONCE // (k + 1))
        with np.errstate(all="ignore"):
            for start in range(0, cases, chunk):
                parts = (
                    np.ascontiguousarray(x[..., start : start + chunk])
                    for x in (values, counts, scalar, worst)
                )
                result[start : start + chunk] = function(*parts)
    return xp.where(is_bad, xp.nan, result).reshape(shape)


def _p_value(test: MeanTest, values: AnyArray, counts: AnyArray, t: AnyArray, worst: AnyArray) -> AnyArray:
    xp = namespace(values)
    is_certain = (t >= _top(values, counts, worst)) | (worst == -xp.inf)
    is_open = ~is_certain & (t > worst)
    values, counts = (xp.where(is_open[None], x, 1) for x in (values, counts))
    log_p = test(values, counts, xp.where(is_open, t, 0.5), xp.where(is_open, worst, 0), xp.ones_like(t))[0]
    return xp.where(is_open, xp.exp(xp.minimum(log_p, 0)), is_certain.astype(log_p.dtype))


def _low(test: MeanTest, values: AnyArray, counts: AnyArray, level: AnyArray, worst: AnyArray) -> AnyArray:
    xp = namespace(values)
    is_level = (level > 0) & (level < 1)
    is_open = is_level & xp.isfinite(worst) & (_top(values, counts, worst) > worst)
    values, counts = (xp.where(is_open[None], x, 1) for x in (values, counts))
    arguments = values, counts, xp.where(is_open, level, 0.5), xp.where(is_open, worst, 0)
    low = (_solve if xp is np else _root)(test, *arguments)
    return xp.where(is_open, low, xp.where(is_level, worst, xp.nan))


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def _root(test: MeanTest, *arguments: jax.Array) -> jax.Array:
    return _solve(test, *arguments)


@_root.defjvp
def _root_jvp(test: MeanTest, primals: tuple, tangents: tuple) -> tuple[jax.Array, jax.Array]:
    values, counts, level, worst = primals
    low = _root(test, *primals)
    # A bound that rounds to `worst` moves with it alone.
    is_above = low > worst
    t = jnp.where(is_above, low, _top(values, counts, worst))
    gradient = jax.grad(lambda v, c, at, w: test(v, c, at, w, jnp.ones_like(t))[0].sum(), (0, 1, 2, 3))
    by_values, by_counts, by_t, by_worst = gradient(values, counts, t, worst)
    is_above &= by_t > 0
    slope = jnp.where(is_above, by_t, 1)
    rise = (by_values * tangents[0] + by_counts * tangents[1]).sum(0) + by_worst * tangents[3]
    return low, jnp.where(is_above, (tangents[2] / level - rise) / slope, tangents[3])


def _solve(test: MeanTest, values: AnyArray, counts: AnyArray, level: AnyArray, worst: AnyArray) -> AnyArray:
    """Halley's method on `log p` against `log(t − worst)`, with bisection where a step leaves the bracket."""
    xp = namespace(values)
    top = _top(values, counts, worst)

    def step(
        t: Any, low: Any, high: Any, hint: Any, values: Any, counts: Any, level: Any, worst: Any
    ) -> tuple:
        log_p, slope, curve, hint = test(values, counts, t, worst, hint)
        excess = log_p - xp.log(level)
        low, high = xp.where(excess > 0, low, t), xp.where(excess > 0, t, high)
        damping = xp.clip(1 - excess * curve / slope**2 / 2, 0.5, 2)
        ahead = t + (t - worst) * xp.expm1(-excess / slope / damping)
        is_close = (abs(excess) < 0.01 * (1 - level)) & (slope > 0)
        is_inside = ((ahead > low) & (ahead < high)) | (ahead == t) | is_close
        ahead = xp.where(is_inside, ahead, low + (high - low) / 2)
        # Where the floats run out, the safe side is the answer.
        is_stuck = ~is_inside & ((ahead <= low) | (ahead >= high))
        return is_close | is_stuck | (ahead == t), xp.where(is_stuck, low, ahead), low, high, hint

    start = _first_guess(values, counts, level, worst, top)
    return iterate(step, (start, worst, top, xp.ones_like(start)), (values, counts, level, worst))[0]


def _first_guess(values: AnyArray, counts: AnyArray, level: AnyArray, worst: AnyArray, top: AnyArray) -> Any:
    """Wilson and Hilferty's quantile, from the three cumulants of the mean under Dirichlet shares."""
    xp = namespace(values)
    values, counts = with_added_row(values, counts, worst)
    width, total = top - worst, counts.sum(0)
    shares = counts / total[None]
    mean = (shares * values).sum(0)
    deviations = xp.clip((values - mean[None]) / width[None], -1, 1)
    squares = shares * deviations**2
    variance = squares.sum(0)
    sd = xp.sqrt(variance / (total + 1))
    skew = 2 * (squares * deviations).sum(0) / variance / (total + 2) / sd
    v = special(level).ndtri(level) / 6 - skew / 36
    u = skew * v
    guess = xp.maximum(mean + width * 2 * sd * v * (3 + 3 * u + u**2), worst + (mean - worst) * level)
    guess = xp.where(guess < top, guess, mean)
    return xp.where((guess > worst) & (guess < top), guess, worst + width / 2)


def _top(values: AnyArray, counts: AnyArray, worst: AnyArray) -> AnyArray:
    xp = namespace(values)
    return xp.maximum(worst, xp.where(counts > 0, values, -xp.inf).max(0, initial=-xp.inf))
