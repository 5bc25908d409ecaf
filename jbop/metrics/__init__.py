"""What is measured. A metric is a small frozen object, whose fields are its parameters.

Wherever `loss=` or `metric=` takes a name, it takes one of these. To make your own, subclass `MeanLoss`,
`MeanOfDecisions` or `RatioOfDecisions` as a frozen dataclass, and write its one method for both NumPy and JAX arrays.

>>> Pinball(0.75).cost([1.0, 1.0], [0.0, 2.0]).tolist()
[0.75, 0.25]
"""

from jbop.metrics.auc import Auc
from jbop.metrics.calibration import Calibration
from jbop.metrics.costs import (
    AbsoluteError,
    Accuracy,
    Brier,
    LogLoss,
    MeanLoss,
    Pinball,
    SquaredError,
    Tweedie,
    ZeroOne,
)
from jbop.metrics.decisions import (
    F1,
    BalancedAccuracy,
    MeanOfDecisions,
    NegativePredictiveValue,
    NetBenefit,
    PositivePredictiveValue,
    Precision,
    RatioOfDecisions,
    Recall,
    SelectionRate,
    Sensitivity,
    Specificity,
)
from jbop.metrics.protocol import Metric, Reads

__all__ = [
    "F1",
    "AbsoluteError",
    "Accuracy",
    "Auc",
    "BalancedAccuracy",
    "Brier",
    "Calibration",
    "LogLoss",
    "MeanLoss",
    "MeanOfDecisions",
    "Metric",
    "NegativePredictiveValue",
    "NetBenefit",
    "Pinball",
    "PositivePredictiveValue",
    "Precision",
    "RatioOfDecisions",
    "Reads",
    "Recall",
    "SelectionRate",
    "Sensitivity",
    "Specificity",
    "SquaredError",
    "Tweedie",
    "ZeroOne",
]
