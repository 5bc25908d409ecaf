"""How much data an audit needs. Its public names are exported by `jbop`."""

from jbop.auditing.planning._plan import plan
from jbop.auditing.planning._result import GroupPlan, Plan

__all__ = ["GroupPlan", "Plan", "plan"]
