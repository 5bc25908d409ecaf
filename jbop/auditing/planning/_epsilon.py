"""What an audit adds when it is given a gain ε that matters."""

import numpy as np

from jbop.auditing.planning._figures import family_name, in_rows, least_error, needed_units
from jbop.auditing.planning._pilot import measured
from jbop.auditing.planning._plan import DEFAULT_POWER
from jbop.auditing.results.audit import Audit, EpsilonLimits
from jbop.auditing.views.plan import limits_sentences, shortfall_clause


def limits_at(audit: Audit, epsilon: float) -> EpsilonLimits:
    pilot, passed, shortfall = measured(audit), audit.gamma.estimate >= epsilon, None
    (error, reason), family = least_error(pilot, epsilon), family_name(pilot.rules)
    if audit.verdict == "undecided":
        missing = in_rows(pilot, needed_units(pilot, epsilon, DEFAULT_POWER)[0]) - pilot.rows
        shortfall = shortfall_clause(pilot.keys, np.maximum(missing, 0).tolist(), epsilon, DEFAULT_POWER)
    return {
        "epsilon": epsilon,
        "threshold_test": passed,
        "least_error": error,
        "family": family,
        "reason": reason or None,
        "summary": limits_sentences(epsilon, passed, error, family, reason),
        "shortfall": shortfall,
    }
