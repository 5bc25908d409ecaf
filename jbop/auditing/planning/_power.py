"""The size, or the gain, at which a group's lower bound clears 0 often enough."""

from collections.abc import Callable

import numpy as np
from scipy.special import betainc, ndtri, xlog1py, xlogy

from jbop.auditing.planning._population import Population, Rules
from jbop.auditing.planning._search import least_passing
from jbop.stats.one_sided import Sample, Skewed

MOST_UNITS = 1e12
# Up to this many expected losses the counts are too coarse for a smooth approximation, so they are summed over.
_FEW_LOSSES = 12
_LOSSES = np.arange(40.0)
_GAIN_STEPS = 1e4  # to a standard error


def allowed_miss(power: float, groups: np.ndarray | int) -> np.ndarray:
    """How often one group may fail, if independent groups are all to pass with probability `power`."""
    return -np.expm1(np.log(power) / groups)


def units_needed(rules: Rules, population: Population, gain: float, miss: np.ndarray) -> np.ndarray:
    """NaN where `MOST_UNITS` are too few."""
    if np.isinf(rules.metric.width):
        gain = min(gain, 1e6 * population.spread.max())  # Any more would overflow, and change nothing.

    def solve(population: Population, miss: np.ndarray) -> np.ndarray:
        def surplus(cases: np.ndarray, units: np.ndarray) -> np.ndarray:
            return _surplus(rules, population.take(cases), np.full(len(cases), gain), units, miss[cases])

        z = -ndtri(rules.alpha / 2) - ndtri(miss)
        with np.errstate(over="ignore"):
            guess = (
                z * np.sqrt(population.shape_at(rules, gain)[0]) / gain
            ) ** 2 + 2 * population.reach / gain
        return least_passing(surplus, np.minimum(guess, MOST_UNITS), MOST_UNITS)

    return _once_for_equal_cases(solve, population, miss)


def detectable_gain(rules: Rules, population: Population, units: np.ndarray, miss: np.ndarray) -> np.ndarray:
    """NaN where no possible gain would be shown."""

    def solve(population: Population, units: np.ndarray, miss: np.ndarray) -> np.ndarray:
        width = rules.metric.width
        step = (np.sqrt(population.shape_at(rules, 0.0)[0] / units) + population.reach / units) / _GAIN_STEPS

        def gain(cases: np.ndarray | slice, steps: np.ndarray) -> np.ndarray:
            return np.minimum(steps * step[cases], width)

        def surplus(cases: np.ndarray, steps: np.ndarray) -> np.ndarray:
            return _surplus(rules, population.take(cases), gain(cases, steps), units[cases], miss[cases])

        # Settle the hopeless cases in one step: they would take the longest to search.
        most = np.minimum(np.ceil(width / step), 1e6 * _GAIN_STEPS)
        most = np.where(surplus(np.arange(len(most)), most) > 0, most, 0)
        guess = _GAIN_STEPS * (-ndtri(rules.alpha / 2) - ndtri(miss))
        return gain(slice(None), least_passing(surplus, np.minimum(guess, most), most))

    return _once_for_equal_cases(solve, population, units, miss)


def _once_for_equal_cases(
    solve: Callable[..., np.ndarray], population: Population, *more: np.ndarray
) -> np.ndarray:
    table = np.column_stack(np.broadcast_arrays(*vars(population).values(), *more))
    _, first, case_of = np.unique(table.view(f"V{table.strides[0]}"), return_index=True, return_inverse=True)
    return solve(population.take(first), *table[first, -len(more) :].T)[case_of.ravel()]


def _surplus(
    rules: Rules, population: Population, gain: np.ndarray, units: np.ndarray, miss: np.ndarray
) -> np.ndarray:
    """Positive where the bound fails less often than `miss`, and about the log of how much gain is to spare."""
    if rules.metric.needs_all_rows:
        return _log_ratio(gain, _unlucky_auc_bound(rules, population, gain, units, miss))
    surplus = _log_ratio(gain, _unlucky_bound(rules, population, gain, units, miss))
    if rules.counts_wins:
        losing = (population.disagreement_at(gain) - gain) / 2
        few = units * losing <= _FEW_LOSSES
        if few.any():
            actual = _exact_miss(rules, units[few], gain[few] + losing[few], losing[few])
            surplus[few] = (ndtri(miss[few]) - ndtri(actual)) / 4
    return surplus


def _log_ratio(mean: np.ndarray, low: np.ndarray) -> np.ndarray:
    """The log of the mean over its distance to the bound. It has the sign of `low`."""
    with np.errstate(divide="ignore", over="ignore"):
        return -np.log1p(-np.minimum(low / mean, 1))


def _unlucky_bound(
    rules: Rules, population: Population, gain: np.ndarray, units: np.ndarray, miss: np.ndarray
) -> np.ndarray:
    """The audit's bound on the typical sample among those whose mean is at its `miss` quantile."""
    variance, third = population.shape_at(rules, gain)
    # The estimated standard error is noisy too, which makes the bound vary more than the mean does.
    inflation = 1 + ndtri(rules.alpha / 2) ** 2 * population.kurtosis_left(rules, gain) / (4 * units)
    mean = Skewed(gain, inflation * variance / units, third / units**2, -np.inf).quantile(miss)
    seen_variance, seen_third = population.shape_seen(rules, gain, mean)
    sample = Sample(units, mean, (units - 1) * seen_variance, (units - 1) * seen_third)
    return rules.lower_bound(sample, np.minimum(population.worst_seen(rules, gain, mean, units), mean))


def _unlucky_auc_bound(
    rules: Rules, population: Population, gain: np.ndarray, units: np.ndarray, miss: np.ndarray
) -> np.ndarray:
    """The rarer class's count is itself random: it may fall below the floor, and it moves the bound's width."""
    share, least = population.units_per_row, rules.method.least_in_denominator
    miss = miss - 1 + betainc(least, np.maximum(units / share - least, 0) + 1, share)
    variance = population.spread**2 / units
    noise = np.sqrt(variance + (gain / 2) ** 2 * (1 - share) / units)
    low = rules.auc_lower_bound(gain + noise * ndtri(np.maximum(miss, 1e-15)), variance, units, share)
    return np.where((miss > 0) & (units >= least), low, -np.inf)


def _exact_miss(rules: Rules, rows: np.ndarray, winning: np.ndarray, losing: np.ndarray) -> np.ndarray:
    """The chance of too few wins, summed over the number of losses."""
    sizes, size_of = np.unique(rows, return_inverse=True)
    wins = _wins_needed(rules, sizes)[size_of]
    log_chance = _log_binomial(_LOSSES, rows[:, None], losing[:, None])
    case, losses = np.nonzero(np.isfinite(wins) & (log_chance > -30))
    needed, others = wins[case, losses], rows[case] - losses
    enough = betainc(needed, others - needed + 1, np.minimum(winning / (1 - losing), 1)[case])
    return np.clip(1 - np.bincount(case, np.exp(log_chance[case, losses]) * enough, len(rows)), 0, 1)


def _log_binomial(count: np.ndarray, trials: np.ndarray, chance: np.ndarray) -> np.ndarray:
    rest = np.maximum(trials - count, 0)
    # The ways to choose, as a running product: differences of log-gammas lose digits at large sizes.
    ways = np.cumsum(np.log(np.where(count > 0, (rest + 1) / np.maximum(count, 1), 1)), axis=-1)
    return ways + xlogy(count, chance) + xlog1py(rest, -chance)


def _wins_needed(rules: Rules, sizes: np.ndarray) -> np.ndarray:
    """`[sizes, losses]`: the fewest wins at which the audit's bound is above 0, or NaN."""
    rows, losses = map(np.ravel, np.broadcast_arrays(sizes[:, None], _LOSSES))

    def surplus(cases: np.ndarray, lead: np.ndarray) -> np.ndarray:
        n, disagreements = rows[cases], 2 * losses[cases] + lead
        mean = lead / n
        sample = Sample(
            n, mean, disagreements - lead * mean, lead - 3 * mean * disagreements + 2 * lead * mean**2
        )
        return _log_ratio(mean, rules.lower_bound(sample, np.full(len(n), -1.0)))

    z = -ndtri(rules.alpha / 2)
    lead = least_passing(surplus, z**2 / 2 + z * np.sqrt(2 * losses + 3), np.maximum(rows - 2 * losses, 0))
    return (losses + lead).reshape(len(sizes), -1)
