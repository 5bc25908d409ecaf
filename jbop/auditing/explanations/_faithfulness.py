"""From the costs of one metric of faithfulness to its audit, and to a point on its curves."""

import math
from dataclasses import dataclass, replace

import numpy as np

from jbop.auditing.explanations._noise import CostNoise
from jbop.auditing.inference.options import Inference
from jbop.auditing.inputs.checked_rows import CheckedRows
from jbop.auditing.inputs.scored_rows import MODELS, ScoredRows
from jbop.auditing.jobs.audit import audit_rows
from jbop.auditing.measured import Measured
from jbop.auditing.results.audit import Audit
from jbop.metrics import MeanLoss, Reads

SIGNS = {"sufficiency": 1, "incomprehensiveness": -1}
"""Each metric's cost is the loss times this."""


@dataclass(frozen=True)
class Faithfulness:
    """Sufficiency or incomprehensiveness. Its methods take `[2, refits, rows]` costs and their rounding errors."""

    name: str
    loss: Measured
    rows: CheckedRows
    rounding: float

    @property
    def cost_range(self) -> tuple[float, float]:
        least = -math.inf if self.loss.reads is Reads.ANYTHING else 0.0
        low, high = sorted(
            SIGNS[self.name] * end + 0.0 for end in self.loss.loss_range or (least, self.loss.metric.width)
        )
        return low, high

    def audit(self, inference: Inference, costs: np.ndarray, errors: np.ndarray) -> Audit:
        first, second = costs.mean(axis=1)
        return self._audit(inference, first, second, CostNoise.of(self.rows, costs, errors))

    def curve_point(self, inference: Inference, costs: np.ndarray, errors: np.ndarray) -> np.ndarray:
        """`[3, 3, groups]`: the estimate and bounds of each model's mean cost, and of the BoP."""
        noise, means = CostNoise.of(self.rows, costs, errors), costs.mean(axis=1)
        middle = sum(self.cost_range) / 2 if np.isfinite(self.cost_range).all() else 0.0

        def figures(first: np.ndarray, second: np.ndarray, noise: CostNoise) -> np.ndarray:
            audit = self._audit(inference.with_options(epsilon=None), first, second, noise)
            return np.array([(group.bop, group.low, group.high) for group in audit.groups]).T

        def mean(model: int) -> np.ndarray:
            # Against their mirror image, the costs give a benefit of 2·(cost − middle) that spans the
            # whole range of a benefit. So the audit's bounds are those of the mean cost, rescaled.
            values = figures(means[model], 2 * middle - means[model], noise.mirrored(model)) / 2 + middle
            return np.where(np.isfinite(values), np.clip(values, *self.cost_range), values)

        # First, so that a cost out of range is blamed on its own model.
        bop = figures(means[0], means[1], noise)
        return np.array([mean(0), mean(1), bop])

    def _audit(self, inference: Inference, first: np.ndarray, second: np.ndarray, noise: CostNoise) -> Audit:
        measured = self.loss
        if isinstance(measured.metric, MeanLoss) and measured.loss_range is not None:
            measured = replace(measured, metric=replace(measured.metric, loss_range=self.cost_range))
        scored = ScoredRows(self.rows, MODELS, None, (first, second), rounding=self.rounding)
        return audit_rows(
            measured, scored, replace(inference, widen=noise.widen, has_refits=noise.refits > 1)
        )
