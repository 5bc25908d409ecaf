"""Each figure of a plan. One that cannot be computed comes with its reason."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from jbop import limits
from jbop.auditing.planning._borrowing import with_borrowing
from jbop.auditing.planning._pilot import Pilot
from jbop.auditing.planning._population import Population, Rules
from jbop.auditing.planning._power import MOST_UNITS, allowed_miss, detectable_gain, units_needed

_NO_SIZES = "no group sizes were given"
_BORROWING_ROUNDS = 3


@dataclass(frozen=True)
class Figure:
    """One value, or None; or one for each group, with NaN where there is a reason."""

    value: Any
    reason: Any = ""


def needed_units(pilot: Pilot, epsilon: float, power: float) -> Figure:
    units = np.full(len(pilot.keys), np.nan)
    if impossible := _impossible(pilot.rules, epsilon):
        return Figure(units, np.full(len(units), impossible))
    known = np.flatnonzero(pilot.obstacle == "")
    if len(known):
        units[known] = _needed_together(
            pilot.rules, pilot.population.take(known), epsilon, allowed_miss(power, len(units))
        )
    return _explained(units, pilot.obstacle, f"it would need more than {MOST_UNITS:.0e} rows")


def _needed_together(rules: Rules, population: Population, epsilon: float, miss: np.ndarray) -> np.ndarray:
    """What small groups borrow depends on all the sizes, which in turn depend on it."""
    units = units_needed(rules, population, epsilon, miss)
    for _ in range(_BORROWING_ROUNDS):
        borrowing = with_borrowing(rules, population, epsilon, units)
        if not (units < borrowing.borrows_below).any():
            break
        # The sizes only ever grow, so the rounds cannot cycle.
        units = np.maximum(units, units_needed(rules, borrowing, epsilon, miss))
    return units


def in_rows(pilot: Pilot, units: np.ndarray) -> np.ndarray:
    return np.ceil((units / pilot.population.units_per_row).round(6))


def detectable_gains(pilot: Pilot, power: float) -> Figure:
    gains = np.full(len(pilot.keys), np.nan)
    obstacle = np.where((pilot.obstacle == "") & np.isnan(pilot.units), _NO_SIZES, pilot.obstacle)
    known = np.flatnonzero(obstacle == "")
    if len(known):
        miss = allowed_miss(power, len(gains))
        population = with_borrowing(pilot.rules, pilot.population.take(known), 0.0, pilot.units[known])
        gains[known] = detectable_gain(pilot.rules, population, pilot.units[known], miss)
    return _explained(gains, obstacle, "it is too small to show any gain")


def least_error(pilot: Pilot, epsilon: float) -> Figure:
    """Groups that are left out could only raise it, so it stays a lower bound."""
    known, reason = _sized_groups(pilot, epsilon)
    if reason:
        return Figure(None, reason)
    family, gain = _family(pilot.rules, pilot.population.take(known), epsilon)
    return Figure(float(limits.error_bound(family, gain, pilot.units[known])))


def family_name(rules: Rules) -> str:
    return "Ternary" if rules.counts_wins else "Gaussian"


def most_attributes(pilot: Pilot, epsilon: float, power: float) -> tuple[Figure, Figure]:
    """For this audit, and for any test, if today's units were split evenly among groups like the average one."""
    known, reason = _sized_groups(pilot, epsilon)
    if reason:
        return Figure(None, reason), Figure(None, reason)
    total = pilot.units[known].sum()
    typical = pilot.population.take(known).typical(pilot.units[known] / total)
    groups = 2.0 ** np.arange(math.floor(math.log2(total)) + 1)
    repeated = with_borrowing(pilot.rules, typical, epsilon, np.array([total])).take(
        np.zeros(len(groups), int)
    )
    fitting = np.flatnonzero(
        groups * units_needed(pilot.rules, repeated, epsilon, allowed_miss(power, groups)) <= total
    )
    audited = (
        Figure(int(fitting[-1])) if len(fitting) else Figure(None, "the rows are too few even for one group")
    )
    family, gain = _family(pilot.rules, typical.map(np.squeeze), epsilon)
    return audited, Figure(math.floor(limits.max_attributes(family, gain, total)))


def _explained(values: np.ndarray, obstacle: np.ndarray, otherwise: str) -> Figure:
    return Figure(values, np.where(np.isnan(values) & (obstacle == ""), otherwise, obstacle))


def _impossible(rules: Rules, epsilon: float) -> str:
    width = rules.metric.width
    return f"no gain can exceed {width:g} under this loss" if epsilon > width else ""


def _sized_groups(pilot: Pilot, epsilon: float) -> tuple[np.ndarray, str]:
    known = np.flatnonzero((pilot.obstacle == "") & (pilot.units > 0))
    lacking = "" if len(known) else "no group has a plan" if pilot.obstacle[0] else _NO_SIZES
    return known, _impossible(pilot.rules, epsilon) or lacking


def _family(rules: Rules, population: Population, epsilon: float) -> tuple[limits.Family, float]:
    """Kept within float32, at limits where the error is 0 or 1 in any case."""
    if rules.counts_wins:
        gain = max(epsilon, 1e-30)
        return limits.Ternary(population.disagreement_at(gain)), gain
    sigma = np.sqrt(population.shape_at(rules, epsilon)[0])
    return limits.Gaussian(np.clip(sigma, 1e-6 * epsilon, 1e15 * epsilon) / epsilon), 1.0
