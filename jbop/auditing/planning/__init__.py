"""How much data an audit needs. `jbop` exports `plan` and `Plan`."""

from jbop.auditing.planning._plan import plan
from jbop.auditing.planning._result import GroupPlan, Plan

__all__ = ["GroupPlan", "Plan", "plan"]
