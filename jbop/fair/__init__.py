"""Train one model for several groups, and bound how far each group's true risk is from its training risk."""

from jbop.fair._malfare import Gini, Malfare, PowerMean, egalitarian, malfare_gradient, utilitarian
from jbop.fair._objective import malfare_objective

__all__ = [
    "Gini",
    "Malfare",
    "PowerMean",
    "egalitarian",
    "malfare_gradient",
    "malfare_objective",
    "utilitarian",
]
