"""What a forest plot shows, whether it is drawn as SVG or with matplotlib."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from jbop.auditing.results.audit import GroupResult

# Okabe and Ito's colours, which stay apart in colour blindness. Shapes repeat them for grey print.
COLOURS = {"benefits": "#0072b2", "harmed": "#d55e00", "not_harmed": "#009e73", "undecided": "#555555"}
VERDICTS = {"benefits": "Benefits", "harmed": "Harmed", "not_harmed": "Not harmed", "undecided": "Undecided"}


@dataclass(frozen=True)
class Scale:
    """The range of the axis. It holds zero, the margin and every estimate, and all but a few very wide intervals."""

    low: float
    high: float

    @classmethod
    def of(cls, groups: Sequence[GroupResult], margin: float) -> "Scale":
        estimates = [group.bop for group in groups if math.isfinite(group.bop)]
        bounded = [group for group in groups if math.isfinite(group.high - group.low)]
        # Among many groups, a tiny one's interval would otherwise squeeze all the others into dots.
        widest = 4 * np.quantile([g.high - g.low for g in bounded], 0.9, method="higher") if bounded else 0
        ends = [end for g in bounded if g.high - g.low <= widest or g.high < 0 for end in (g.low, g.high)]
        low = min(0, -margin, *estimates, *ends)
        high = max(0, -margin, *estimates, *ends)
        padding = 0.06 * (high - low) or 1.0
        return cls(low - padding, high + padding)

    def clip(self, value: float) -> float:
        return min(max(value, self.low), self.high)

    def percent(self, value: float) -> str:
        return f"{100 * (self.clip(value) - self.low) / (self.high - self.low):.2f}%"

    def ticks(self) -> list[float]:
        """Up to five round values, zero among them."""
        least = (self.high - self.low) / 4.9
        unit = 10.0 ** math.floor(math.log10(least))
        step = next(unit * factor for factor in (1, 2, 2.5, 5, 10) if unit * factor >= least)
        return [step * i for i in range(math.ceil(self.low / step), math.floor(self.high / step) + 1)]
