"""Each figure of a plan, and beside it the reason where it cannot be computed."""

import math

import numpy as np

from jbop import limits
from jbop.auditing.devices import on_audit_device
from jbop.auditing.planning._borrowing import with_borrowing
from jbop.auditing.planning._pilot import Pilot
from jbop.auditing.planning._population import Population
from jbop.auditing.planning._power import MOST_UNITS, allowed_miss, detectable_gain, units_needed
from jbop.auditing.planning._rules import Rules
from jbop.auditing.results.plan import overlap
from jbop.stats.inference.intervals import MIN_UNITS

_NO_SIZES = "no group sizes were given"
_BORROWING_ROUNDS = 3


def needed_units(pilot: Pilot, epsilon: float, power: float) -> tuple[np.ndarray, np.ndarray]:
    rules, units, miss = pilot.rules, np.full(len(pilot.keys), np.nan), allowed_miss(power, pilot.num_groups)
    obstacle = np.where(pilot.obstacle == "", _impossible(rules, epsilon), pilot.obstacle)
    if len(known := np.flatnonzero(obstacle == "")):
        population = pilot.population.take(known)
        units[known] = units_needed(rules, population, epsilon, miss)
        # What small groups borrow depends on all the sizes. Those only ever grow, so the rounds cannot cycle.
        for _ in range(_BORROWING_ROUNDS):
            borrowing = with_borrowing(rules, population, epsilon, units[known])
            if not (units[known] < borrowing.borrows_below).any():
                break
            units[known] = np.maximum(units[known], units_needed(rules, borrowing, epsilon, miss))
    # A need that the floor on the units sets does not depend on the pilot's spread.
    units = np.where(units > MIN_UNITS, np.ceil(units * pilot.allowance), units)
    return _explained(units, obstacle, f"it would need more than {MOST_UNITS:,.0f} rows")


def units_to_settle(pilot: Pilot, epsilon: float, power: float) -> tuple[np.ndarray, np.ndarray]:
    """`needed_units`, but more for a group that has that many and is still open.

    Such a group was unlucky, or gains less than was supposed. Its interval holds both the margin and `epsilon`, so it
    is given the units at which an interval is too short for that, and must settle one question or the other.
    """
    units, obstacle = needed_units(pilot, epsilon, power)
    if pilot.standing is None:
        return units, obstacle
    margin = pilot.rules.inference.margin
    is_stuck = (pilot.standing.statuses(epsilon, margin) == "open") & (units <= pilot.units)
    with np.errstate(over="ignore", invalid="ignore"):
        settling = np.floor(pilot.units * (pilot.standing.width / (epsilon + margin)) ** 2) + 1
    units = np.where(is_stuck, np.where(settling <= MOST_UNITS, settling, np.nan), units)
    return _explained(units, obstacle, "its benefit varies too little in the pilot to be bounded")


def in_rows(pilot: Pilot, units: np.ndarray) -> np.ndarray:
    rows = np.ceil((units / pilot.population.units_per_row).round(6))
    return np.maximum(rows, pilot.rules.inference.options.min_rows)


def detectable_gains(pilot: Pilot, power: float) -> tuple[np.ndarray, np.ndarray]:
    gains, miss = np.full(len(pilot.keys), np.nan), allowed_miss(power, pilot.num_groups)
    obstacle = np.where((pilot.obstacle == "") & np.isnan(pilot.units), _NO_SIZES, pilot.obstacle)
    if len(known := np.flatnonzero(obstacle == "")):
        units = _counted_on(pilot.units[known], pilot.allowance[known])
        population = with_borrowing(pilot.rules, pilot.population.take(known), 0.0, pilot.units[known])
        gains[known] = detectable_gain(pilot.rules, population, units, miss)
    return _explained(gains, obstacle, "it is too small to show any gain")


@on_audit_device()
def least_error(pilot: Pilot, epsilon: float) -> tuple[float | None, str]:
    """Groups that are left out could only raise it, so it stays a lower bound."""
    known, reason = _sized_groups(pilot, epsilon)
    if reason:
        return None, reason
    family, gap = _family(pilot.rules, pilot.population.take(known), epsilon)
    return float(limits.error_bound(family, gap, pilot.units[known])), ""


def family_name(rules: Rules) -> str:
    return "Ternary" if rules.counts_wins else "Gaussian"


@on_audit_device()
def most_attributes(pilot: Pilot, epsilon: float, power: float) -> list[tuple[int | None, str]]:
    """For this audit, and for any test, if today's units were split evenly among groups like the average one."""
    known, reason = _sized_groups(pilot, epsilon)
    if reason:
        return [(None, reason)] * 2
    rules, total = pilot.rules, pilot.units[known].sum()
    typical = pilot.population.take(known).typical(pilot.units[known] / total)
    groups = 2.0 ** np.arange(math.floor(math.log2(total)) + 1)
    repeated = with_borrowing(rules, typical, epsilon, np.array([total])).take(np.zeros(len(groups), int))
    each = _counted_on(total / groups, np.average(pilot.allowance[known], weights=pilot.units[known]))
    fitting = np.flatnonzero(units_needed(rules, repeated, epsilon, allowed_miss(power, groups)) <= each)
    by_any_test = math.floor(limits.max_attributes(*_family(rules, typical.map(np.squeeze), epsilon), total))
    by_audit = (int(fitting[-1]), "") if len(fitting) else (None, "the rows are too few even for one group")
    return [by_audit, (by_any_test, "")]


def _counted_on(units: np.ndarray, allowance: np.ndarray) -> np.ndarray:
    """The greatest need that these units still meet once the allowance for the pilot's noise is added to it."""
    return np.maximum(np.floor(units / allowance), np.minimum(units, MIN_UNITS))


def _explained(values: np.ndarray, obstacle: np.ndarray, otherwise: str) -> tuple[np.ndarray, np.ndarray]:
    return values, np.where(np.isnan(values) & (obstacle == ""), otherwise, obstacle)


def _impossible(rules: Rules, gain: float) -> str:
    width = rules.metric.width
    return f"no gain can exceed {width:g} under this loss" if gain > width else ""


def _sized_groups(pilot: Pilot, epsilon: float) -> tuple[np.ndarray, str]:
    known = np.flatnonzero((pilot.obstacle == "") & (pilot.units > 0))
    if not len(known):
        return known, str(pilot.obstacle[0]) or _NO_SIZES
    if overlap(pilot.keys):
        return known, "the groups overlap, and the limits of any test are for separate groups"
    return known, _impossible(pilot.rules, epsilon + pilot.rules.inference.margin)


def _family(rules: Rules, population: Population, epsilon: float) -> tuple[limits.Family, float]:
    """With the gap to be told from none. Kept within float32, at limits where the error is 0 or 1 in any case."""
    gap = epsilon + rules.inference.margin
    if rules.counts_wins:
        return limits.Ternary(population.disagreement_at(max(gap, 1e-30))), max(gap, 1e-30)
    sigma = np.sqrt(population.shape_at(rules, gap)[0])
    return limits.Gaussian(np.clip(sigma, 1e-6 * gap, 1e15 * gap) / gap), 1.0
