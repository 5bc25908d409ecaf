"""Metrics of yes-or-no decisions. A row falls in one of 8 cells, by its label and the two models' decisions."""

import math
from abc import abstractmethod
from dataclasses import replace

import numpy as np

from jbop._checks import is_traced
from jbop._errors import InputError
from jbop._numerics import AnyArray, greater, namespace, safe_divide
from jbop.metrics.protocol import CellSums, Estimate, Reads, RowValues, Terms, Thresholded, influence_values

# Cell 4·y + 2·generic + personalized holds the rows with that label and those decisions.
_Y, _GENERIC, _PERSONALIZED = np.indices((2, 2, 2)).reshape(3, -1)

Ratio = tuple[np.ndarray, np.ndarray]
"""What a row adds to the numerator, and to the denominator."""


class DecisionMetric(Thresholded):
    reads = Reads.DECISIONS
    higher_is_better = True
    cells = len(_Y)

    @property
    def width(self) -> AnyArray:
        return 1.0

    def terms(self, y: AnyArray, generic: AnyArray, personalized: AnyArray) -> list[Terms]:
        return [Terms(4 * y + 2 * generic + personalized)]


class MeanOfDecisions(DecisionMetric):
    """The mean of `value(y, decision)` over the rows that count, where higher is better. Its bound is proven."""

    is_mean = True

    @abstractmethod
    def value(self, y: np.ndarray, decision: np.ndarray) -> AnyArray:
        """For arrays of 0 and 1."""

    def counts(self, y: np.ndarray) -> np.ndarray:
        """Whether a row with this label is part of the mean."""
        return np.ones(len(y), bool)

    @property
    def width(self) -> AnyArray:
        """The most that changing one decision changes a row's value."""
        labels = np.flatnonzero(self.counts(np.arange(2)))
        flagged = self.value(labels, np.ones_like(labels))
        unflagged = self.value(labels, np.zeros_like(labels))
        return float(abs(1.0 * flagged - unflagged).max())

    def estimate(self, sums: CellSums) -> Estimate:
        cells = np.flatnonzero(self.counts(_Y))
        weight = sums.moments.weight[:, cells]
        xp = namespace(weight)
        before = xp.asarray(self.value(_Y, _GENERIC)[cells], weight.dtype)
        after = xp.asarray(self.value(_Y, _PERSONALIZED)[cells], weight.dtype)

        def mean(by_cell: AnyArray) -> AnyArray:
            return safe_divide((weight * by_cell).sum(1), weight.sum(1), math.nan)

        values = RowValues(
            cells=cells.tolist(),
            offset=xp.broadcast_to(after - before, weight.shape),
            width=self.width,
            ends=(-self.width, self.width),
            is_discrete=True,
        )
        return Estimate(mean(before), mean(after), mean(after - before), (values,))


class Recall(MeanOfDecisions):
    """The share of events that a model flags."""

    is_ternary = True

    def value(self, y: np.ndarray, decision: np.ndarray) -> np.ndarray:
        return decision == y

    def counts(self, y: np.ndarray) -> np.ndarray:
        return y == 1


class Sensitivity(Recall):
    """Recall, under its clinical name."""


class Specificity(MeanOfDecisions):
    """The share of non-events that a model leaves unflagged."""

    is_ternary = True

    def value(self, y: np.ndarray, decision: np.ndarray) -> np.ndarray:
        return decision == y

    def counts(self, y: np.ndarray) -> np.ndarray:
        return y == 0


class SelectionRate(MeanOfDecisions):
    """The share of rows that a model flags, whatever their labels, where being flagged is what people want."""

    is_ternary = True

    def value(self, y: np.ndarray, decision: np.ndarray) -> np.ndarray:
        return decision


class NetBenefit(MeanOfDecisions):
    """True positives a row, less false positives at the odds of the threshold (Vickers and Elkin)."""

    takes_markers = False

    def __post_init__(self) -> None:
        super().__post_init__()
        is_pair = isinstance(self.threshold, tuple)
        if is_pair or not (is_traced(self.threshold) or 0 < self.threshold < 1):
            raise InputError(
                "must be one number between 0 and 1 for net benefit, where it prices a false positive",
                "threshold",
            )

    @property
    def width(self) -> AnyArray:
        return greater(1.0, self._odds)

    @property
    def _odds(self) -> AnyArray:
        return self.threshold / (1 - self.threshold)

    def value(self, y: np.ndarray, decision: np.ndarray) -> AnyArray:
        return decision * (y - (1 - y) * self._odds)


class RatioOfDecisions(DecisionMetric):
    """The mean of one or more ratios `E[u]/E[v]` between 0 and 1, where higher is better.

    It is bounded by the delta method: a row's value is the gain plus its influence, `(u − ratio·v)/E[v]`.
    """

    @abstractmethod
    def ratios(self, y: np.ndarray, decision: np.ndarray) -> list[Ratio]:
        """`u` and `v` of each, for arrays of 0 and 1."""

    def estimate(self, sums: CellSums) -> Estimate:
        xp = namespace(sums.moments.weight)
        before, influence_before, fewest_before = self._of_model(sums, _GENERIC)
        after, influence_after, fewest_after = self._of_model(sums, _PERSONALIZED)
        gain = after - before
        by_cell = xp.nan_to_num(gain[:, None] + influence_after - influence_before)
        values = influence_values(by_cell, 0.0, xp.minimum(fewest_before, fewest_after))
        return Estimate(before, after, gain, (replace(values, is_discrete=True),))

    def _of_model(self, sums: CellSums, decision: np.ndarray) -> tuple[AnyArray, AnyArray, AnyArray]:
        """Its figure, each cell's influence on that, and the rows in its smallest denominator."""
        weight = sums.moments.weight
        xp = namespace(weight)
        u, v = xp.asarray(np.transpose(self.ratios(_Y, decision), (1, 0, 2)), weight.dtype)
        # The axes are groups, ratios and cells.
        shares = safe_divide(weight, weight.sum(1, keepdims=True))[:, None]
        bottom = (shares * v).sum(2, keepdims=True)
        ratio = safe_divide((shares * u).sum(2, keepdims=True), bottom, math.nan)
        influence = safe_divide(u - ratio * v, bottom)
        rows = xp.where(v > 0, sums.moments.count[:, None], 0).sum(2)
        return ratio.mean((1, 2)), influence.mean(1), rows.min(1)


class Precision(RatioOfDecisions):
    """The share of flagged rows that are events."""

    def ratios(self, y: np.ndarray, decision: np.ndarray) -> list[Ratio]:
        return [(y * decision, decision)]


class PositivePredictiveValue(Precision):
    """Precision, under its clinical name."""


class NegativePredictiveValue(RatioOfDecisions):
    """The share of unflagged rows that are no events."""

    def ratios(self, y: np.ndarray, decision: np.ndarray) -> list[Ratio]:
        return [((1 - y) * (1 - decision), 1 - decision)]


class F1(RatioOfDecisions):
    """The harmonic mean of precision and recall."""

    def ratios(self, y: np.ndarray, decision: np.ndarray) -> list[Ratio]:
        return [(2 * y * decision, y + decision)]


class BalancedAccuracy(RatioOfDecisions):
    """The mean of recall and specificity."""

    def ratios(self, y: np.ndarray, decision: np.ndarray) -> list[Ratio]:
        return [(y * decision, y), ((1 - y) * (1 - decision), 1 - y)]
