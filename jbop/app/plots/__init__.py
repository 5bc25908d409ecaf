"""Plots that take and return matplotlib axes. They need the `cli` extra."""

from jbop.app.plots._forest import forest
from jbop.app.plots._limits import error_against_attributes, error_against_epsilon

__all__ = [
    "error_against_attributes",
    "error_against_epsilon",
    "forest",
]
