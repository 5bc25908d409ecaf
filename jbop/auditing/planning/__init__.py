"""How much data an audit needs. `jbop` exports `plan` and `Plan`."""

from jbop.auditing.planning._epsilon import limits_at
from jbop.auditing.planning._plan import plan
from jbop.auditing.results.plan import Plan

__all__ = ["Plan", "limits_at", "plan"]
