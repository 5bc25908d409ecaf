"""What an audit adds when it is given a gain ε that matters."""

from jbop.auditing.planning._figures import family_name, least_error
from jbop.auditing.planning._pilot import measured
from jbop.auditing.planning._plan import DEFAULT_POWER, group_needs
from jbop.auditing.results.audit import Audit, EpsilonLimits
from jbop.auditing.views.plan import limits_sentences, shortfall_clause


def limits_at(audit: Audit, epsilon: float) -> EpsilonLimits:
    pilot = measured(audit)
    passed = audit.gamma.estimate >= epsilon
    error, reason = least_error(pilot, epsilon)
    family = family_name(pilot.rules)
    shortfall = None
    if audit.verdict == "undecided":
        shortfall = shortfall_clause(group_needs(pilot, epsilon, DEFAULT_POWER), epsilon, DEFAULT_POWER)
    return {
        "epsilon": epsilon,
        "threshold_test": passed,
        "least_error": error,
        "family": family,
        "reason": reason or None,
        "summary": limits_sentences(epsilon, passed, error, family, reason),
        "shortfall": shortfall,
    }
