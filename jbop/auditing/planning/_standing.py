"""What the pilot has already shown about each group, so that a plan asks only for what is open."""

from dataclasses import dataclass

import numpy as np

from jbop.auditing.results.audit import Audit
from jbop.stats.inference.verdict import GROUP_VERDICTS, verdict_of


@dataclass(frozen=True)
class Standing:
    """Each group's gain is known to lie from `low` to `high`. `width` is that of its own interval."""

    low: np.ndarray
    high: np.ndarray
    width: np.ndarray

    @classmethod
    def of(cls, audit: Audit) -> "Standing":
        """A hidden group has no bounds, but keeps its verdict, and so what that verdict implies."""
        low, high = np.array([(group.low, group.high) for group in audit.groups]).T
        verdicts = np.array([group.verdict for group in audit.groups])
        margin = audit.options.margin
        least = np.select(
            [verdicts == "benefits", verdicts == "not_harmed"], [np.spacing(0), -margin], -np.inf
        )
        most = np.where(verdicts == "harmed", np.nextafter(-margin, -np.inf), np.inf)
        return cls(np.fmax(np.fmax(low, audit.gamma.low), least), np.fmin(high, most), high - low)

    def verdicts(self, margin: float) -> np.ndarray:
        return np.take(GROUP_VERDICTS, verdict_of(self.low, self.high, margin))

    def statuses(self, epsilon: float, margin: float) -> np.ndarray:
        """As in `GroupPlan.status`. With a margin the question is harm, which a small gain does not settle."""
        lesser = "ruled_out" if margin else "too_small_to_matter"
        return np.select(
            [self.verdicts(margin) != "undecided", self.high < epsilon], ["decided", lesser], "open"
        )
