"""Calibration in the large: how far a group's mean prediction lies from its rate of events."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from jbop._numerics import AnyArray
from jbop.auditing.inputs.reading import Reads
from jbop.auditing.inputs.scored_rows import ScoredRows
from jbop.auditing.metrics.metric import ByClass, CellSums, Gains, Metric, RowCosts, RowGain, mean_costs
from jbop.stats.decisions.intervals import Intervals


class Calibration(Metric):
    """With errors `e = p − y`, the gain is `|E e0| − |E e1|`, which is ± the mean of `e0 − e1` or of `e0 + e1`.

    Every row goes into one cell for that difference and one for that sum.
    """

    title, reads, natural_width = "calibration bias", Reads.CHANCES, 1.0
    meaning = "the distance between the mean predicted probability and the actual rate of events"
    caveat = (
        "Predictions that are too high cancel those that are too low. So a small bias does not show that each "
        "probability is right, and the bias of all rows can be smaller than that of any group."
    )
    cells = cells_per_row = 2
    has_extremes = True

    def row_costs(self, rows: ScoredRows, part: slice) -> list[RowCosts]:
        assert rows.targets is not None
        before, after = (x[part].astype(float, copy=False) for x in rows.predictions)
        return self._in_both_cells(rows.targets[0][part], before, after)

    def table_costs(self, y: ByClass, generic: ByClass, personalized: ByClass) -> list[RowCosts]:
        return self._in_both_cells(y[0], generic[0], personalized[0])

    @staticmethod
    def _in_both_cells(y: Any, before: Any, after: Any) -> list[RowCosts]:
        difference, total = before - after, before + after
        return [
            RowCosts(0, (before - y, after - y), (difference, difference)),
            RowCosts(1, (before - y, y - after), (total - 2, total)),
        ]

    def gains(self, sums: CellSums, *, has_design: bool) -> Gains:
        generic, personalized = np.abs(mean_costs(sums))
        return Gains(
            generic, personalized, generic - personalized, (RowGain((0,), width=1), RowGain((1,), width=2))
        )

    def combine(self, parts: Sequence[Intervals]) -> Intervals:
        """The better of two signs for one model's bias, at half the level each, against the worse for the other's."""
        difference, total = parts

        def best_of_worst(of: Callable[[Intervals, AnyArray], AnyArray], sign: AnyArray) -> np.ndarray:
            return np.maximum(*(np.minimum(of(difference, s), of(total, s * sign)) for s in (1.0, -1.0)))

        return Intervals(
            lambda sign, level: best_of_worst(lambda part, s: part.lower(s, level / 2), sign),
            lambda sign, value: np.minimum(
                1, -2 * best_of_worst(lambda part, s: -part.p_value(s, value), sign)
            ),
            np.minimum(difference.guarantee, total.guarantee),
        )
