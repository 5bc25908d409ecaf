"""From three moments to a table of three values."""

import numpy as np

from jbop._numerics import AnyArray, namespace, safe_divide, stop_gradient
from jbop.stats._blocks import as_floats
from jbop.stats.one_sided import Sample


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
    unit = stop_gradient(xp.where(has_both, xp.minimum(below, above), below + above))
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


def _nudged(x: AnyArray, low: AnyArray, high: AnyArray) -> AnyArray:
    """`x` clipped where rounding took it past a limit, with its gradient kept."""
    xp = namespace(x)
    clipped = xp.minimum(xp.maximum(x, low), high)
    return clipped if xp is np else stop_gradient(clipped) + (x - stop_gradient(x))
