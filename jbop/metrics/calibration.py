"""Calibration in the large."""

from jbop._numerics import AnyArray
from jbop.metrics.protocol import (
    CellSums,
    DistanceEstimate,
    Metric,
    Reads,
    RowValues,
    Terms,
    mean_costs,
)


class Calibration(Metric):
    """How far a group's mean prediction lies from its rate of events.

    With errors `e = p − y`, the gain is `|E e0| − |E e1|`, which is ± the mean of `e0 − e1` or of `e0 + e1`.
    Every row goes into one cell for that difference and one for that sum.
    """

    reads = Reads.CHANCES
    cells = 2
    cells_per_row = 2

    @property
    def width(self) -> float:
        return 1.0

    def terms(self, y: AnyArray, generic: AnyArray, personalized: AnyArray) -> list[Terms]:
        return [Terms(0, (generic - y, personalized - y)), Terms(1, (generic - y, y - personalized))]

    def estimate(self, sums: CellSums) -> DistanceEstimate:
        generic, personalized = map(abs, mean_costs(sums))
        difference = RowValues(cells=(0,), width=1.0, ends=(-1.0, 1.0))
        total = RowValues(cells=(1,), width=2.0, ends=(-2.0, 2.0))
        return DistanceEstimate(generic, personalized, generic - personalized, (difference, total))
