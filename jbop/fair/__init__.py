"""Train one model for several groups, and bound how far each group's true risk is from its training risk."""

from jbop.fair._constraints import Box, L1Ball, L2Ball
from jbop.fair._linear import LinearClass
from jbop.fair._malfare import Gini, Malfare, PowerMean, egalitarian, malfare_gradient, utilitarian
from jbop.fair._objective import malfare_objective
from jbop.fair._tracked import TrackedMalfare, TrackedMalfareState, tracked_malfare
from jbop.fair.bounds.anchored import AnchoredBounds, anchored_bounds, anchored_risk_bound
from jbop.fair.bounds.approximation import Allocation, allocate_samples, approximate_bounds
from jbop.fair.bounds.experiment import Trial, localization_experiment
from jbop.fair.bounds.finite import FiniteBounds, finite_class_bounds
from jbop.fair.bounds.generalization import GeneralizationBounds, bounds_from_signs, generalization_bounds
from jbop.fair.bounds.membership import in_localized_class
from jbop.fair.bounds.rademacher import rademacher_averages
from jbop.fair.solver.fit import Fit, fit

__all__ = [
    "Allocation",
    "AnchoredBounds",
    "Box",
    "FiniteBounds",
    "Fit",
    "GeneralizationBounds",
    "Gini",
    "L1Ball",
    "L2Ball",
    "LinearClass",
    "Malfare",
    "PowerMean",
    "TrackedMalfare",
    "TrackedMalfareState",
    "Trial",
    "allocate_samples",
    "anchored_bounds",
    "anchored_risk_bound",
    "approximate_bounds",
    "bounds_from_signs",
    "egalitarian",
    "finite_class_bounds",
    "fit",
    "generalization_bounds",
    "in_localized_class",
    "localization_experiment",
    "malfare_gradient",
    "malfare_objective",
    "rademacher_averages",
    "tracked_malfare",
    "utilitarian",
]
