"""Bounds and alarms that hold however often one looks, from a mixture of bets on each row.

A bet stakes a fixed share of its wealth on every row. If the hypothesis is true, the chance that the wealth ever
reaches `1/level` is at most `level`. Tables are `[..., k]`, in NumPy's float64 or traced, as in `gaffke`.
"""

import numpy as np

from jbop._numerics import AnyArray, namespace
from jbop.stats._blocks import as_floats
from jbop.stats.gaffke import low_of, p_value_of, returns

STAKES = np.r_[0.95, 0.85, 0.7 * 2 ** (-np.arange(26) / 2)]
_PRIOR = 1 / (np.arange(len(STAKES)) + 4)
_LOG_PRIOR = np.log(_PRIOR / _PRIOR.sum())


def anytime_p_value(values: AnyArray, counts: AnyArray, t: AnyArray, worst: AnyArray) -> AnyArray:
    """The p-value of "the mean is at most `t`": the reciprocal of the wealth, and at most 1."""
    return p_value_of(_betting_test, values, counts, t, worst)


def anytime_low(values: AnyArray, counts: AnyArray, level: AnyArray, worst: AnyArray) -> AnyArray:
    """The `t` at which `anytime_p_value` is `level`; `worst` for an empty table."""
    return low_of(_betting_test, values, counts, level, worst)


def alarm_step(
    log_wealth: AnyArray,
    batch_number: AnyArray,
    values: AnyArray,
    counts: AnyArray,
    margin: AnyArray,
    best: AnyArray,
) -> AnyArray:
    """`[..., stakes]`: the log wealth of bets that the mean is below `−margin`, after one more batch.

    The wealth starts at a log of −∞. Batch k = 1, 2, … first adds `10/((k + 9)(k + 10))` to it, which sums to 1,
    so that a long run of gains cannot hide a new harm. No counted value may exceed `best`.
    """
    xp = namespace(log_wealth, values, counts)
    log_wealth, values, counts, *scalars = as_floats(
        xp, log_wealth, values, counts, batch_number, margin, best
    )
    cases = np.broadcast_shapes(
        *(x.shape[:-1] for x in (log_wealth, values, counts)), *(x.shape for x in scalars)
    )
    log_wealth, values, counts = (
        xp.broadcast_to(x, (*cases, x.shape[-1])) for x in (log_wealth, values, counts)
    )
    k, margin, best = (xp.broadcast_to(x, cases)[..., None] for x in scalars)
    losses = xp.minimum((xp.where(counts == 0, best, values) + margin) / (best + margin), 1)
    growth = (counts[..., None] * xp.log1p(-losses[..., None] * _along_last(STAKES, counts[..., None]))).sum(
        -2
    )
    return xp.logaddexp(log_wealth, xp.log(10 / ((k + 9) * (k + 10)))) + growth


def log_evidence(log_wealth: AnyArray) -> AnyArray:
    """The log of the wealth mixed over the stakes. With d groups, the alarm is due once it reaches `log(d/α)`."""
    xp = namespace(log_wealth)
    weighted = log_wealth + _along_last(_LOG_PRIOR, log_wealth)
    peak = weighted.max(-1)
    is_finite = xp.isfinite(peak)
    total = xp.exp(xp.where(is_finite[..., None], weighted, 0) - xp.where(is_finite, peak, 0)[..., None]).sum(
        -1
    )
    return peak + xp.log(total)


def _betting_test(values: AnyArray, counts: AnyArray, t: AnyArray, worst: AnyArray, hint: AnyArray) -> tuple:
    """A `MeanTest`, which needs no hint."""
    xp = namespace(values)
    w, counts = returns(values, t, worst)[..., None], counts[..., None]
    stakes = _along_last(STAKES, w)
    log_wealth = (counts * xp.log1p(stakes * w)).sum(0)
    evidence = log_evidence(log_wealth)
    shares = xp.exp(log_wealth + _along_last(_LOG_PRIOR, log_wealth) - evidence[:, None])
    # How fast each row's log payoff falls as log(t − worst) rises.
    rates = stakes * (1 + w) / (1 + stakes * w)
    slopes, bends = (counts * rates).sum(0), (counts * rates * (1 - rates)).sum(0)
    slope = (shares * slopes).sum(-1)
    return -evidence, slope, -(shares * (bends + (slopes - slope[:, None]) ** 2)).sum(-1), hint


def _along_last(by_stake: np.ndarray, like: AnyArray) -> AnyArray:
    return namespace(like).asarray(by_stake.reshape((1,) * (like.ndim - 1) + (-1,)), like.dtype)
