"""Gaffke's exact bound on a mean, for tables of values and counts.

With one row added at `worst`, the p-value of "the mean is at most t" is `P(Σ Gamma(count)·(value − t) ≤ 0)`.
That is `∫ M(z)/z dz / 2πi`, with `M(z) = Π (1 + z·w)^(−count)` and `w = (value − t)/(t − worst)`, along any path
that crosses the real axis between 0 and 1. The same code serves NumPy's float64 and traced arrays.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np

from jbop._numerics import HIGHEST, AnyArray, namespace, safe_divide
from jbop.stats._blocks import as_floats
from jbop.stats._quantiles import special
from jbop.stats.one_sided import Sample

# A test of "the mean is at most t" maps `[k, cases]` values and counts, and `[cases]` t, worst and a hint, to log p,
# its first two derivatives in log(t − worst), and the hint for a nearby t. The first hint is 1.
MeanTest: TypeAlias = Callable[[AnyArray, AnyArray, AnyArray, AnyArray, AnyArray], tuple]

_MOST_STEPS = 64
_CELLS_AT_ONCE = 1 << 12
_NEGLIGIBLE = -20.0
# A saddle point nearer to 1 than this means a p-value below exp(−100,000).
_MOST_ODDS = 1e5


def _hyperbola(nodes: int, step: float, stretch: float, bend: float) -> tuple[np.ndarray, np.ndarray]:
    """The trapezoid rule's nodes and weights on the upper half of a path that leans to one side.

    Leaning damps the oscillation. The steps grow, to reach the slow tail of a table with few rows.
    """
    x = step * np.arange(nodes)
    k, dk = stretch * np.sinh(x / stretch), step * np.cosh(x / stretch) * np.where(x == 0, 0.5, 1)
    return 1j * np.sinh(k) + bend * (np.cosh(k) - 1), (1j * np.cosh(k) + bend * np.sinh(k)) * dk


_NODES, _WEIGHTS = _hyperbola(nodes=42, step=0.19, stretch=4.0, bend=0.4)
# These nodes choose the side to lean to. Far ones count for more, since there the rule cannot follow a wave.
_PROBES = slice(5, None, 3)
_PROBE_WEIGHTS = abs(_WEIGHTS * _NODES**3)[_PROBES]
_POWER_WEIGHTS = _WEIGHTS[:, None] * _NODES[:, None] ** np.arange(3)


def gaffke_p_value(values: AnyArray, counts: AnyArray, t: AnyArray, worst: AnyArray) -> AnyArray:
    """The p-value of "the mean is at most `t`", for `[..., k]` tables with no counted value below `worst`."""
    return p_value_of(_gaffke_test, values, counts, t, worst)


def gaffke_low(values: AnyArray, counts: AnyArray, level: AnyArray, worst: AnyArray) -> AnyArray:
    """The `t` at which `gaffke_p_value` is `level`; `worst` for an empty table."""
    return low_of(_gaffke_test, values, counts, level, worst)


def three_point_table(sample: Sample, worst: AnyArray, best: AnyArray) -> tuple[AnyArray, AnyArray]:
    """`[..., 3]` values and counts, on `worst`, one inner value and `best`, with the sample's three moments.

    It is the most heavy-tailed table that fits them. An infinite end gets a count of 0, and the other two
    values keep the mean and the variance.
    """
    xp = namespace(sample.mean)
    size, mean, squares, cubes, worst, best = xp.broadcast_arrays(
        *as_floats(xp, sample.size, sample.mean, sample.squares, sample.cubes, worst, best)
    )
    has_worst, has_best = xp.isfinite(worst), xp.isfinite(best)
    has_both = has_worst & has_best
    mean = _nudged(mean, worst, best)
    below, above = mean - xp.where(has_worst, worst, mean), xp.where(has_best, best, mean) - mean
    # Measured in the nearer end's distance, with reciprocals of 0 for an infinite end.
    unit = _constant(xp.where(has_both, xp.minimum(below, above), below + above))
    unit = xp.where(unit > 0, unit, 1)
    a, b = (safe_divide(unit, gap) for gap in (below, above))
    is_spread = ((below > 0) | ~has_worst) & ((above > 0) | ~has_best)
    m2 = xp.where(is_spread, safe_divide(squares, size) / unit / unit, 0)
    m3 = xp.where(is_spread, safe_divide(cubes, size) / unit / unit / unit, 0)

    room = 1 - m2 * a * b
    has_inner = room > float(xp.finfo(mean.dtype).eps) ** 0.6
    m2, m3, room = xp.where(has_inner, m2, 0), xp.where(has_inner, m3, 0), xp.where(has_inner, room, 1)
    inner = _nudged(((a - b) * m2 - m3 * a * b) / room, -m2 * b, m2 * a)
    at_worst = safe_divide(a * a * (m2 * b + inner), (1 + inner * a) * (a + b))
    at_best = safe_divide(b * b * (m2 * a - inner), (1 - inner * b) * (a + b))
    at_worst, at_best = _nudged(at_worst, 0, 1), _nudged(at_best, 0, 1)
    # The share of the end beside the inner value is the ill-conditioned one, so it gives way.
    is_low = inner < 0
    at_worst = xp.where(is_low, _nudged(at_worst, 0, 1 - at_best), at_worst)
    at_best = xp.where(is_low, at_best, _nudged(at_best, 0, 1 - at_worst))
    shares = [
        xp.where(has_inner, at_worst, safe_divide(a, a + b)),
        xp.where(has_inner, _nudged(1 - at_worst - at_best, 0, 1), 0),
        xp.where(has_inner, at_best, safe_divide(b, a + b)),
    ]
    values = [worst, _nudged(mean + unit * inner, worst, best), best]
    return xp.stack(values, -1), size[..., None] * xp.stack(shares, -1)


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


def _over_tables(
    function: Callable[..., AnyArray], values: AnyArray, counts: AnyArray, scalar: AnyArray, worst: AnyArray
) -> AnyArray:
    """`function([k, cases] values, [k, cases] counts, [cases] scalar, [cases] worst)` over the leading axes.

    Values that are not counted are made harmless. A case with a NaN in it gives NaN.
    """
    xp = namespace(values, counts, scalar, worst)
    values, counts, scalar, worst = as_floats(xp, values, counts, scalar, worst)
    table = np.broadcast_shapes(values.shape, counts.shape, (*scalar.shape, 1), (*worst.shape, 1))
    shape, cases, k = table[:-1], math.prod(table[:-1]), table[-1]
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
        result, chunk = np.empty(cases), max(1, _CELLS_AT_ONCE // (k + 1))
        with np.errstate(all="ignore"):
            for start in range(0, cases, chunk):
                parts = (
                    np.ascontiguousarray(x[..., start : start + chunk])
                    for x in (values, counts, scalar, worst)
                )
                result[start : start + chunk] = function(*parts)
    return xp.where(is_bad, xp.nan, result).reshape(shape)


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
    gradient = jax.grad(lambda *x: test(*x, jnp.ones_like(t))[0].sum(), (0, 1, 2, 3))
    by_values, by_counts, by_t, by_worst = gradient(values, counts, t, worst)
    is_above &= by_t > 0
    slope = jnp.where(is_above, by_t, 1)
    rise = (by_values * tangents[0] + by_counts * tangents[1]).sum(0) + by_worst * tangents[3]
    return low, jnp.where(is_above, (tangents[2] / level - rise) / slope, tangents[3])


def _iterate(step: Callable[..., tuple], state: tuple, fixed: tuple) -> tuple:
    """Repeat `step(*state, *fixed) -> (is_done, *state)` for each case, along the last axis, until it is done."""
    if namespace(*state) is jnp:

        def advance(carry: tuple) -> tuple:
            steps, was_done, old = carry
            is_done, *new = step(*old, *fixed)
            return steps + 1, was_done | is_done, tuple(map(partial(jnp.where, was_done), old, new))

        start = (0, jnp.zeros_like(state[0], bool), state)
        return jax.lax.while_loop(lambda c: (c[0] < _MOST_STEPS) & ~c[1].all(), advance, start)[2]

    results, cases = tuple(np.empty_like(x) for x in state), np.arange(len(state[0]))
    for steps in range(1, _MOST_STEPS + 1):
        is_done, *new = step(*state, *fixed)
        state, is_last = tuple(new), steps == _MOST_STEPS or is_done.all()
        if is_last or is_done.any():
            for result, x in zip(results, state, strict=True):
                result[cases] = x
            if is_last:
                break
            left = np.flatnonzero(~is_done)
            cases, state, fixed = cases[left], *(tuple(x.take(left, -1) for x in xs) for xs in (state, fixed))
    return results


def _p_value(test: MeanTest, values: AnyArray, counts: AnyArray, t: AnyArray, worst: AnyArray) -> AnyArray:
    xp = namespace(values)
    is_certain = (t >= _top(values, counts, worst)) | (worst == -xp.inf)
    is_open = ~is_certain & (t > worst)
    values, counts = (xp.where(is_open[None], x, 1) for x in (values, counts))
    log_p = test(values, counts, xp.where(is_open, t, 0.5), xp.where(is_open, worst, 0), xp.ones_like(t))[0]
    return xp.where(is_open, xp.exp(xp.minimum(log_p, 0)), is_certain.astype(log_p.dtype))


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
    return _iterate(step, (start, worst, top, xp.ones_like(start)), (values, counts, level, worst))[0]


def _first_guess(values: AnyArray, counts: AnyArray, level: AnyArray, worst: AnyArray, top: AnyArray) -> Any:
    """Wilson and Hilferty's quantile, from the three cumulants of the mean under Dirichlet shares."""
    xp = namespace(values)
    values, counts = _with_added_row(values, counts, worst)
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


def _gaffke_test(values: AnyArray, counts: AnyArray, t: AnyArray, worst: AnyArray, odds: AnyArray) -> tuple:
    """A `MeanTest`, whose hint is the odds of the saddle point `s`.

    Any path gives the same integral, so holding it fixed leaves every derivative right.
    """
    xp = namespace(values)
    values, counts = _with_added_row(values, counts, worst)
    w = returns(values, t, worst)
    odds = _iterate(_toward_saddle, (odds,), (_constant(w), _constant(counts)))[0]
    s = odds / (1 + odds)
    sw = s[None] * w
    log_height = -(counts * xp.log1p(sw)).sum(0)

    # At z = s·(1 + ζ), M(z)/z is a constant times Π (1 + q·ζ)^(−count), with one more row for 1/z.
    one = xp.ones_like(s)[None]
    q, powers = xp.concatenate([sw / (1 + sw), one]), xp.concatenate([counts, one])
    scale = _signed_scale(_constant(q), _constant(powers))
    integrals = _integrals(q * scale[None], powers)
    area = xp.maximum(integrals[:, 0], float(xp.finfo(s.dtype).eps))
    first, second = (xp.where(odds < _MOST_ODDS, scale**j * integrals[:, j] / area, 0) for j in (1, 2))
    # The j-th derivative of p is n(n − 1)…(n − j + 1) times the integral of z^(j−1)·M(z).
    n = counts[1:].sum(0)
    slope = n * s * (1 + first)
    curve = slope + n * s * (n - 1) * s * (1 + 2 * first + second) - slope**2
    return log_height + xp.log(area * abs(scale) / np.pi), slope, curve, odds


def _toward_saddle(odds: AnyArray, w: AnyArray, counts: AnyArray) -> tuple[AnyArray, AnyArray]:
    """A step to the least `M(s)/s`: the root of a model with poles at 0 and 1 that matches two derivatives."""
    xp = namespace(w)
    rest = 1 / (1 + odds)
    s = odds * rest
    sw = s[None] * w
    q = sw / (1 + sw)
    weighted = counts * q
    squares = weighted * q
    first, second = 1 + weighted.sum(0), 1 + squares.sum(0)
    right = rest * (squares / (1 + sw)).sum(0)
    left = xp.maximum(second - right, 1)
    middle = (first / rest - left + right) / (2 * xp.sqrt(left) * xp.sqrt(right))
    ahead = xp.clip(odds * xp.sqrt(left) / xp.sqrt(right) * xp.exp(xp.arcsinh(middle)), 1e-15, _MOST_ODDS)
    return ~(abs(ahead - odds) * rest * xp.sqrt(second) > 0.3 * odds), ahead


def _signed_scale(q: AnyArray, counts: AnyArray) -> AnyArray:
    """The integrand's width at the saddle point, negative if the path should lean to the left."""
    xp = namespace(q)
    scale = 1 / xp.sqrt((counts * q**2).sum(0))
    both = xp.stack([scale, -scale])[None] * q[:, None]
    sizes = _log_sizes(both, counts[:, None], _PROBES)
    right, left = _product(_sizes(sizes, _PROBES), _PROBE_WEIGHTS)
    return xp.where(right <= left, scale, -scale)


def _integrals(slopes: AnyArray, counts: AnyArray) -> AnyArray:
    """`[cases, 3]`: the imaginary parts of `∫ η^j·Π (1 + slope·η)^(−count) dη` along the path."""
    xp = namespace(slopes)
    x, y = (xp.asarray(part[None, None], slopes.dtype) for part in (_NODES.real, _NODES.imag))
    sizes = _sizes(_log_sizes(slopes, counts, slice(None)), slice(None))
    phases = _weighted_sum(counts, xp.arctan2(slopes[..., None] * y, 1 + slopes[..., None] * x))
    real, imaginary = sizes * xp.cos(phases), -sizes * xp.sin(phases)
    return _product(real, _POWER_WEIGHTS.imag) + _product(imaginary, _POWER_WEIGHTS.real)


def _product(by_node: AnyArray, weights: np.ndarray) -> AnyArray:
    if namespace(by_node) is np:
        return by_node @ weights
    return jnp.matmul(by_node, weights.astype(by_node.dtype), precision=HIGHEST)


def _log_sizes(slopes: AnyArray, counts: AnyArray, nodes: slice) -> AnyArray:
    xp, slopes = namespace(slopes), slopes[..., None]
    twice_x, square = (
        xp.asarray(part, slopes.dtype)[(None,) * (slopes.ndim - 1)]
        for part in (2 * _NODES[nodes].real, abs(_NODES[nodes]) ** 2)
    )
    return _weighted_sum(-counts / 2, xp.log1p(slopes * (twice_x + slopes * square)))


def _sizes(log_sizes: AnyArray, nodes: slice) -> AnyArray:
    """The path ends where the integrand is negligible: straight up from there, it only falls."""
    xp = namespace(log_sizes)
    reach = xp.asarray(np.log1p(abs(_NODES[nodes])), log_sizes.dtype)[(None,) * (log_sizes.ndim - 1)]
    is_spent = xp.cumsum(log_sizes + reach < _NEGLIGIBLE, -1) > 0
    return xp.where(is_spent, 0, xp.exp(xp.clip(log_sizes, -60, 30)))


def _weighted_sum(counts: AnyArray, terms: AnyArray) -> AnyArray:
    if namespace(terms) is np:
        return np.einsum("k...,k...n->...n", counts, terms)
    return (counts[..., None] * terms).sum(0)


def _with_added_row(values: AnyArray, counts: AnyArray, worst: AnyArray) -> tuple[AnyArray, AnyArray]:
    xp = namespace(values)
    return xp.concatenate([worst[None], values]), xp.concatenate([xp.ones_like(worst)[None], counts])


def _top(values: AnyArray, counts: AnyArray, worst: AnyArray) -> AnyArray:
    xp = namespace(values)
    return xp.maximum(worst, xp.where(counts > 0, values, -xp.inf).max(0, initial=-xp.inf))


def _constant(x: AnyArray) -> AnyArray:
    return x if namespace(x) is np else jax.lax.stop_gradient(x)


def _nudged(x: AnyArray, low: AnyArray, high: AnyArray) -> AnyArray:
    """`x` clipped where rounding took it past a limit, with its gradient kept."""
    xp = namespace(x)
    clipped = xp.minimum(xp.maximum(x, low), high)
    return clipped if xp is np else _constant(clipped) + (x - _constant(x))
