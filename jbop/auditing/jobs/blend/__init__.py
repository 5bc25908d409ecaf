"""A model that harms no group: for each, as much of the personalized model as is shown to be safe."""

from jbop.auditing.jobs.blend._choice import safe_blend
from jbop.auditing.results.blend import Blend

__all__ = ["Blend", "safe_blend"]
