"""What an audit adds when it is given a gain ε that matters."""

import math

import numpy as np

from jbop.auditing.planning._figures import family_name, in_rows, least_error, needed_units
from jbop.auditing.planning._pilot import Pilot, measured
from jbop.auditing.planning._plan import DEFAULT_POWER
from jbop.auditing.presentation.plan_table import least_error_sentence
from jbop.auditing.presentation.text import counted
from jbop.auditing.results.audit import AuditRecord, EpsilonLimits


def limits_at(audit: AuditRecord, epsilon: float) -> EpsilonLimits:
    pilot = measured(audit)
    passed, error = audit.gamma.estimate >= epsilon, least_error(pilot, epsilon)
    family = family_name(pilot.rules)
    outcome = "passes" if passed else "fails"
    summary = f"The threshold test at epsilon = {epsilon:g} {outcome}; it controls no error rate. "
    if error.value is None:
        summary += f"The least error of any test is not known: {error.reason}."
    else:
        summary += least_error_sentence(error.value, epsilon, family)
    return {
        "epsilon": epsilon,
        "threshold_test": passed,
        "least_error": error.value,
        "family": family,
        "reason": error.reason or None,
        "summary": summary,
        "shortfall": _shortfall(pilot, epsilon) if audit.verdict == "undecided" else None,
    }


def _shortfall(pilot: Pilot, epsilon: float) -> str | None:
    missing = in_rows(pilot, needed_units(pilot, epsilon, DEFAULT_POWER).value) - pilot.rows
    short, unplanned = missing[missing > 0], int(np.isnan(missing).sum())
    aim = f"to show a true gain of {epsilon:g} in every group {DEFAULT_POWER:.0%} of the time"
    if len(short):
        rest = f", besides {counted(unplanned, 'group')} whose need is unknown" if unplanned else ""
        rows = counted(_rounded_up(short.sum()), "more row")
        return f"{aim}, it would take about {rows} from {counted(len(short), 'group')}{rest}"
    if unplanned:
        return None
    return f"there are enough rows {aim}, so some group may well gain less than that"


def _rounded_up(rows: float) -> int:
    """Two digits: more would overstate the precision."""
    unit = 10 ** max(0, math.floor(math.log10(rows)) - 1)
    return math.ceil(rows / unit) * unit
