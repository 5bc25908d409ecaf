"""How far out the added row may lie before Gaffke's test stops passing."""

from jbop._numerics import AnyArray, namespace, safe_divide, stop_gradient
from jbop.stats.gaffke._integral import gaffke_p_value
from jbop.stats.gaffke._inversion import iterate

# In log p. The search comes from the failing side, so it aims this far past the level, and stops halfway there.
_OVERSHOOT = 2e-3


def gaffke_tipping_loss(values: AnyArray, counts: AnyArray, t: AnyArray, level: AnyArray) -> AnyArray:
    """The largest `K` at which "the mean is at most `t`" is still rejected, with the added row at `−K`.

    It is for `[cases, k]` tables that pass with the added row at their least value, with one `t` each. It has no
    gradient.

    With `S = Σ Gamma(count)·(value − t)` and `x = 1/(K + t)`, the p-value is `E exp(−x·max(S, 0))`. Its logarithm is
    convex in `x` and 0 at 0, so secants from the left rise to the root and never pass it.
    """
    xp = namespace(values, counts)
    excess = stop_gradient(values - t[:, None]).T
    counts = stop_gradient(counts).T
    target = stop_gradient(xp.log(level)) - _OVERSHOOT
    scale = abs(excess).max(0)
    excess = safe_divide(excess, scale)
    greatest = safe_divide(1.0, xp.maximum(-excess.min(0), 0), xp.inf)

    def step(x: AnyArray, last: AnyArray, last_log_p: AnyArray, *table: AnyArray) -> tuple:
        excess, counts, greatest = table
        log_p = xp.log(gaffke_p_value(excess.T, counts.T, 0 * x, -1 / x))
        is_done = ~(log_p > target + _OVERSHOOT / 2) | (x >= greatest)
        ahead = x + (x - last) * safe_divide(log_p - target, xp.maximum(last_log_p - log_p, 0), 1.0)
        return is_done, xp.where(is_done, x, xp.minimum(ahead, greatest)), x, log_p

    # By Jensen's inequality, this start lies to the left of the root.
    size = xp.sqrt((counts * excess).sum(0) ** 2 + (counts * excess**2).sum(0))
    start = xp.minimum(safe_divide(-target, size, 1.0), greatest)
    x = iterate(step, (start, 0 * start, 0 * start), (excess, counts, greatest))[0]
    return scale / x - stop_gradient(t)
