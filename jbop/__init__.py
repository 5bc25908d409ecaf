"""Does every group gain from a personalized model?

Names load on first use, so that `jbop --help` does not wait for JAX.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from jbop._errors import InputError

if TYPE_CHECKING:
    from jbop import datasets, explain, fair, limits, losses, stats

__version__ = "0.1.0"

_SUBPACKAGES = ("datasets", "explain", "fair", "limits", "losses", "stats")
_MODULE_OF: dict[str, str] = {}

__all__ = [
    "InputError",
    "datasets",
    "explain",
    "fair",
    "limits",
    "losses",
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
