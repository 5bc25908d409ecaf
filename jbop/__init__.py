"""Does every group gain from a personalized model?

Names load on first use, so that `jbop --help` does not wait for JAX.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from jbop._errors import InputError

if TYPE_CHECKING:
    from jbop import datasets, explain, fair, limits, losses, stats
    from jbop.auditing._audit import audit, audit_losses
    from jbop.auditing._result import Audit
    from jbop.auditing._streams import PartialAudit, audit_chunks, partial_audit

__version__ = "0.1.0"

_SUBPACKAGES = ("datasets", "explain", "fair", "limits", "losses", "stats")
_MODULE_OF = {
    "Audit": "jbop.auditing._result",
    "PartialAudit": "jbop.auditing._streams",
    "audit": "jbop.auditing._audit",
    "audit_chunks": "jbop.auditing._streams",
    "audit_losses": "jbop.auditing._audit",
    "partial_audit": "jbop.auditing._streams",
}

__all__ = [
    "Audit",
    "InputError",
    "PartialAudit",
    "audit",
    "audit_chunks",
    "audit_losses",
    "datasets",
    "explain",
    "fair",
    "limits",
    "losses",
    "partial_audit",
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
