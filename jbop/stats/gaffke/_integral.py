"""Gaffke's test, as a contour integral.

With one row added at `worst`, the p-value of "the mean is at most t" is `P(Σ Gamma(count)·(value − t) ≤ 0)`.
That is `∫ M(z)/z dz / 2πi`, with `M(z) = Π (1 + z·w)^(−count)` and `w = (value − t)/(t − worst)`, along any path
that crosses the real axis between 0 and 1.
"""

import jax.numpy as jnp
import numpy as np

from jbop._numerics import HIGHEST, AnyArray, namespace, stop_gradient
from jbop.stats.gaffke._inversion import iterate, low_of, p_value_of, returns, with_added_row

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


def _gaffke_test(values: AnyArray, counts: AnyArray, t: AnyArray, worst: AnyArray, odds: AnyArray) -> tuple:
    """A `MeanTest`, whose hint is the odds of the saddle point `s`.

    Any path gives the same integral, so holding it fixed leaves every derivative right.
    """
    xp = namespace(values)
    values, counts = with_added_row(values, counts, worst)
    w = returns(values, t, worst)
    odds = iterate(_toward_saddle, (odds,), (stop_gradient(w), stop_gradient(counts)))[0]
    s = odds / (1 + odds)
    sw = s[None] * w
    log_height = -(counts * xp.log1p(sw)).sum(0)

    # At z = s·(1 + ζ), M(z)/z is a constant times Π (1 + q·ζ)^(−count), with one more row for 1/z.
    one = xp.ones_like(s)[None]
    q, powers = xp.concatenate([sw / (1 + sw), one]), xp.concatenate([counts, one])
    scale = _signed_scale(stop_gradient(q), stop_gradient(powers))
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
