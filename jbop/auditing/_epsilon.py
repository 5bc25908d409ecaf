"""What an audit adds when it is given a gain ε that matters."""

from typing import Any

from jbop.auditing._result import Audit
from jbop.stats import threshold_test


def limits_at(audit: Audit, epsilon: float) -> dict[str, Any]:
    """Plain JSON for `Audit.limits`.

    `summary` is printed under the table. `shortfall`, if there is one, is the clause of an undecided verdict's
    sentence that says what is missing. Nothing here may hold a single group's figures, since
    `Audit.hide_small_groups` keeps it.
    """
    passed = bool(threshold_test(audit.gamma.estimate, epsilon))
    summary = f"The threshold test at epsilon = {epsilon:g} {'passes' if passed else 'fails'}."
    return {"epsilon": epsilon, "threshold_test": passed, "summary": summary}
