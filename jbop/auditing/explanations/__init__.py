"""Audits of explanations. The public names are exported by `jbop`."""

from jbop.auditing.explanations._audit import audit_explanations
from jbop.auditing.explanations._jax_model import JaxModel
from jbop.auditing.explanations._python_model import PythonModel
from jbop.auditing.results.explanations import Comparison, ExplanationAudit

__all__ = ["Comparison", "ExplanationAudit", "JaxModel", "PythonModel", "audit_explanations"]
