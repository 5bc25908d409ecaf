"""Fitting one model for many groups, with a bound on each group's risk."""

from jbop.auditing.generalization._audit import audit_generalization
from jbop.auditing.results.generalization import GeneralizationAudit, GroupBound

__all__ = ["GeneralizationAudit", "GroupBound", "audit_generalization"]
