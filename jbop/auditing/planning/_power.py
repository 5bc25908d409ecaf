"""The size, or the gain, at which a group passes often enough."""

from collections.abc import Callable

import numpy as np
from scipy.special import betainc, ndtri

from jbop.auditing.planning._population import Population
from jbop.auditing.planning._rules import Rules
from jbop.auditing.planning._search import least_passing
from jbop.stats.one_sided import Sample, Skewed

MOST_UNITS = 1e12
# Up to this many expected losses the counts are too coarse for a smooth approximation, so they are summed over.
_FEW_LOSSES = 12
_LOSSES = np.arange(41.0)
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
            return 2 * _surplus(rules, population.take(cases), np.full(len(cases), gain), units, miss[cases])

        z, gap = -ndtri(rules.level) - ndtri(miss), gain + rules.inference.margin
        guess = (z * np.sqrt(population.shape_at(rules, gain)[0]) / gap) ** 2 + 2 * population.reach / gap
        return least_passing(surplus, guess, MOST_UNITS)

    return _once_for_equal_cases(solve, population, miss)


def detectable_gain(rules: Rules, population: Population, units: np.ndarray, miss: np.ndarray) -> np.ndarray:
    """At least 0, and NaN where no possible gain would be enough."""

    def solve(population: Population, units: np.ndarray, miss: np.ndarray) -> np.ndarray:
        step = (np.sqrt(population.shape_at(rules, 0.0)[0] / units) + population.reach / units) / _GAIN_STEPS

        def gain(cases: np.ndarray | slice, steps: np.ndarray) -> np.ndarray:
            return np.minimum((steps - 1) * step[cases], rules.metric.width)

        def surplus(cases: np.ndarray, steps: np.ndarray) -> np.ndarray:
            return _surplus(rules, population.take(cases), gain(cases, steps), units[cases], miss[cases])

        # Settle the hopeless cases in one step: they would take the longest to search.
        most = np.minimum(np.ceil(rules.metric.width / step) + 1, 1e6 * _GAIN_STEPS)
        most = np.where(surplus(np.arange(len(most)), most) > 0, most, 0)
        guess = _GAIN_STEPS * (-ndtri(rules.level) - ndtri(miss)) - rules.inference.margin / step
        return gain(slice(None), least_passing(surplus, guess, most))

    return _once_for_equal_cases(solve, population, units, miss)


@np.errstate(over="ignore")
def _once_for_equal_cases(solve: Callable, population: Population, *more: np.ndarray) -> np.ndarray:
    table = np.column_stack(np.broadcast_arrays(*vars(population).values(), *more))
    _, first, case_of = np.unique(table.view(f"V{table.strides[0]}"), return_index=True, return_inverse=True)
    return solve(population.take(first), *table[first, -len(more) :].T)[case_of.ravel()]


def _surplus(
    rules: Rules, population: Population, gain: np.ndarray, units: np.ndarray, miss: np.ndarray
) -> np.ndarray:
    """Positive where the group fails less often than `miss`, and about the share of the gain that is to spare."""
    p_value = (_unlucky_auc if rules.uses_delong else _unlucky)(rules, population, gain, units, miss)
    spare = ndtri(rules.level) - ndtri(p_value)
    losing = (population.disagreement_at(gain) - gain) / 2
    if rules.counts_wins and (few := units * losing <= _FEW_LOSSES).any():
        actual = _exact_miss(rules, units[few], gain[few] + losing[few], losing[few], miss[few])
        spare[few] = ndtri(miss[few]) - ndtri(actual)
    return spare / np.maximum(-ndtri(rules.level) - ndtri(miss), 1)


def _unlucky(
    rules: Rules, population: Population, gain: np.ndarray, units: np.ndarray, miss: np.ndarray
) -> np.ndarray:
    """The p-value of the typical sample among those whose mean is at its `miss` quantile."""
    variance, third = population.shape_at(rules, gain)
    # The estimated standard error is noisy too, which makes the bound vary more than the mean does.
    inflation = 1 + ndtri(rules.level) ** 2 * population.kurtosis_left(rules, gain) / (4 * units)
    mean = Skewed(gain, inflation * variance / units, third / units**2, -np.inf).quantile(miss)
    sample = Sample(units, mean, *((units - 1) * x for x in population.shape_seen(rules, gain, mean)))
    return rules.p_value(sample, population.ends_seen(rules, gain, mean, units))


def _unlucky_auc(
    rules: Rules, population: Population, gain: np.ndarray, units: np.ndarray, miss: np.ndarray
) -> np.ndarray:
    """The rarer class's count is itself random: it may fall below the floor, and it moves the bound's width."""
    share, least = population.units_per_row, rules.inference.method.least_in_denominator
    miss = miss - 1 + betainc(least, np.maximum(units / share - least, 0) + 1, share)
    variance, gap = population.spread**2 / units, np.minimum(gain + rules.inference.margin, 2)
    mean = gain + np.sqrt(variance + (gap / 2) ** 2 * (1 - share) / units) * ndtri(np.maximum(miss, 1e-15))
    return np.where((miss > 0) & (units >= least), rules.delong_p_value(mean, variance, units, share), 1)


def _exact_miss(
    rules: Rules, rows: np.ndarray, winning: np.ndarray, losing: np.ndarray, miss: np.ndarray
) -> np.ndarray:
    """The chance of too few wins, summed over the numbers of losses that are likely enough to matter."""
    chances = -np.diff(_at_least(_LOSSES, rows[:, None], losing[:, None]))
    case, losses = np.nonzero(chances > 1e-4 * miss[:, None])
    pairs, pair_of = np.unique(rows[case] + 1j * losses, return_inverse=True)
    wins = _wins_needed(rules, pairs.real, pairs.imag)[pair_of]
    enough = _at_least(wins, rows[case] - losses, np.minimum(winning / (1 - losing), 1)[case])
    return np.clip(1 - np.bincount(case, chances[case, losses] * enough, len(rows)), 0, 1)


def _at_least(count: np.ndarray, trials: np.ndarray, chance: np.ndarray) -> np.ndarray:
    """A binomial's upper tail, and 0 for a count of NaN."""
    tail = betainc(np.maximum(count, 1), np.maximum(trials - count, 0) + 1, chance)
    return np.where(count == 0, 1, np.where(count <= trials, tail, 0))


def _wins_needed(rules: Rules, rows: np.ndarray, losses: np.ndarray) -> np.ndarray:
    """The fewest wins with which a group passes, or NaN."""

    def surplus(cases: np.ndarray, wins_and_one: np.ndarray) -> np.ndarray:
        n, lead, split = rows[cases], wins_and_one - 1 - losses[cases], wins_and_one - 1 + losses[cases]
        mean, one = lead / n, np.ones(len(n))
        sample = Sample(n, mean, split - lead * mean, lead - 3 * mean * split + 2 * lead * mean**2)
        return (ndtri(rules.level) - ndtri(rules.p_value(sample, (-one, one)))) / np.sqrt(wins_and_one)

    z = -ndtri(rules.level)
    guess = 1 + losses + z**2 / 2 + z * np.sqrt(2 * losses + 3) - rules.inference.margin * rows
    return least_passing(surplus, guess, rows - losses + 1) - 1
