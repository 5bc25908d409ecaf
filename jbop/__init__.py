"""Does every group gain from a personalized model?

Names load on first use, so that `jbop --help` does not wait for JAX.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from jbop._errors import InputError

if TYPE_CHECKING:
    from jbop import datasets, explain, fair, limits, losses, stats
    from jbop.auditing._audit import audit, audit_losses
    from jbop.auditing._generalization_result import GeneralizationAudit
    from jbop.auditing._processes import merge_across_processes
    from jbop.auditing._result import Audit
    from jbop.auditing._streams import PartialAudit, audit_chunks, partial_audit
    from jbop.auditing.explanations import (
        Comparison,
        ExplanationAudit,
        JaxModel,
        PythonModel,
        audit_explanations,
    )
    from jbop.auditing.generalization import audit_generalization
    from jbop.auditing.planning import Plan, plan

__version__ = "0.1.0"

_SUBPACKAGES = ("datasets", "explain", "fair", "limits", "losses", "stats")
_MODULE_OF = {
    "Plan": "jbop.auditing.planning",
    "plan": "jbop.auditing.planning",
    "Audit": "jbop.auditing._result",
    "GeneralizationAudit": "jbop.auditing._generalization_result",
    "PartialAudit": "jbop.auditing._streams",
    "audit": "jbop.auditing._audit",
    "audit_chunks": "jbop.auditing._streams",
    "audit_generalization": "jbop.auditing.generalization",
    "audit_losses": "jbop.auditing._audit",
    "merge_across_processes": "jbop.auditing._processes",
    "partial_audit": "jbop.auditing._streams",
    "Comparison": "jbop.auditing.explanations",
    "ExplanationAudit": "jbop.auditing.explanations",
    "JaxModel": "jbop.auditing.explanations",
    "PythonModel": "jbop.auditing.explanations",
    "audit_explanations": "jbop.auditing.explanations",
}

__all__ = [
    "Audit",
    "Comparison",
    "ExplanationAudit",
    "GeneralizationAudit",
    "InputError",
    "JaxModel",
    "PartialAudit",
    "Plan",
    "PythonModel",
    "audit",
    "audit_chunks",
    "audit_explanations",
    "audit_generalization",
    "audit_losses",
    "datasets",
    "explain",
    "fair",
    "limits",
    "losses",
    "merge_across_processes",
    "partial_audit",
    "plan",
    "stats",
]


def __getattr__(name: str) -> Any:
    if name in _SUBPACKAGES:
        return import_module(f"jbop.{name}")
    if name in _MODULE_OF:
        return getattr(import_module(_MODULE_OF[name]), name)
    raise AttributeError(f"module 'jbop' has no attribute {name!r}")


def __dir__() -> list[str]:
    return list(__all__)
