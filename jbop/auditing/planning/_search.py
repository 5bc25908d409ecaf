"""Many one-dimensional searches at once, in few evaluations."""

import itertools
from collections.abc import Callable

import numpy as np

_TOLERANCE = 2e-4
_SECANT_STEPS = 12


def least_passing(
    surplus: Callable[[np.ndarray, np.ndarray], np.ndarray], guess: np.ndarray, most: np.ndarray | float
) -> np.ndarray:
    """For each case, the least whole `x` in `[1, most]` with a positive surplus, or NaN if there is none.

    `surplus(cases, x)` rises with `x`, and the search is quickest where it is close to a line in `log x`.
    A large `x` may come out 0.02% too high.
    """
    beyond = np.broadcast_to(np.floor(most) + 1, guess.shape)
    fails, passes = np.zeros(guess.shape), beyond.copy()
    aim, last_x, last_value = np.clip(guess, 1, beyond), *np.full((2, *guess.shape), np.nan)
    for steps in itertools.count():
        gap = np.maximum(1, np.floor(_TOLERANCE * fails))
        cases = np.flatnonzero(passes - fails > gap)
        if not len(cases):
            break
        low, high, wanted = fails[cases], passes[cases], aim[cases]
        is_usable = (wanted > low / 2) & (wanted < 2 * high) & (steps < _SECANT_STEPS)
        x = np.ceil(np.where(is_usable, wanted, np.sqrt((low + 1) * high)))
        x = np.minimum(np.maximum(x, low + gap[cases]), np.maximum(high - gap[cases], low + 1))
        value = surplus(cases, x)
        fails[cases], passes[cases] = np.where(value > 0, low, x), np.where(value > 0, x, high)
        with np.errstate(all="ignore"):
            slope = (value - last_value[cases]) / np.log(x / last_x[cases])
            slope = np.where(np.isfinite(slope) & (slope > 0), slope, 1)
            aim[cases] = x * np.exp(np.clip(-value / slope, -3, 3))
        last_x[cases], last_value[cases] = x, value
    return np.where(passes < beyond, passes, np.nan)
