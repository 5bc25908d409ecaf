"""An audit that keeps its out-of-fold predictions."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from jbop.auditing.jobs.blend import safe_blend
from jbop.auditing.jobs.estimator._models import FittedPair, Training
from jbop.auditing.jobs.gate import gate
from jbop.auditing.results.audit import Audit
from jbop.auditing.results.blend import Blend
from jbop.auditing.results.gate import Gate
from jbop.metrics.names import Loss

_MEASURE = ("loss", "metric", "threshold", "loss_range", "margin")


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class EstimatorAudit(Audit):
    """An `Audit` of out-of-fold predictions. Its JSON and its report hold nothing about single rows.

    Attributes:
        predictions: `y`, `generic`, `personalized`, `groups`, `out_of_fold` and whatever else describes the rows,
            as keywords: `jbop.audit(**predictions, metric="auc")`. A dropped row has no prediction.
        fold: `[rows]`: the fold in which each row was held out, or −1 if it was dropped.
    """

    predictions: dict[str, Any]
    fold: np.ndarray
    _asked: dict[str, Any]
    _training: Training

    def blend(self, **options: Any) -> Blend:
        """`jbop.safe_blend` of these predictions. The options are the audit's, unless they are given here.

        Its groups are those of all columns at once, whatever the audit's `depth`.
        """
        is_remeasured = "loss" in options or "metric" in options
        asked = {name: x for name, x in self._asked.items() if not (is_remeasured and name in _MEASURE)}
        return safe_blend(**self.predictions | asked | options)

    def gate(self, metrics: Sequence[Loss], **options: Any) -> Gate:
        """`jbop.gate` of these predictions, with the one candidate `"personalized"`."""
        rows = dict(self.predictions)
        asked = {name: x for name, x in self._asked.items() if name not in _MEASURE}
        rows["candidates"] = {"personalized": rows.pop("personalized")}
        asked["depth"] = self.options.depth
        return gate(metrics=metrics, **rows | asked | options)

    def refit(self) -> FittedPair:
        """Both models fitted on all rows, to serve: `blend.predict(*pair.predict(x), x)`.

        The audit and its blend describe the folds' models, which saw fewer rows than these.
        """
        return self._training.fit(np.arange(len(self._training.y)))

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> Audit:
        """A plain `Audit`, since the predictions are not stored."""
        return Audit.from_dict(data)
