"""Plots that take and return matplotlib axes. They need the `cli` extra."""

from jbop.app.plots._decision_curve import decision_curve
from jbop.app.plots._explanations import explanation_curves
from jbop.app.plots._forest import forest
from jbop.app.plots._generalization import (
    anchored_against_gradient,
    bounds_against_sample_size,
    global_against_local,
)
from jbop.app.plots._histograms import benefit_histograms
from jbop.app.plots._limits import error_against_attributes, error_against_epsilon

__all__ = [
    "anchored_against_gradient",
    "benefit_histograms",
    "bounds_against_sample_size",
    "decision_curve",
    "error_against_attributes",
    "error_against_epsilon",
    "explanation_curves",
    "forest",
    "global_against_local",
]
