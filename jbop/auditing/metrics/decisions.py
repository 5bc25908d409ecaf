"""Metrics of yes-or-no decisions. A row falls in one of 8 cells, by its label and the two models' decisions."""

from abc import abstractmethod
from dataclasses import replace
from typing import Any

import numpy as np

from jbop._errors import InputError
from jbop._numerics import safe_divide
from jbop.auditing.inputs.reading import Reads
from jbop.auditing.inputs.scored_rows import ScoredRows
from jbop.auditing.metrics.metric import CellSums, Gains, Metric, RowCosts, RowGain
from jbop.stats.decisions.intervals import ASYMPTOTIC, PROVEN, table_intervals

# Cell 4·y + 2·generic + personalized holds the rows with that label and those decisions.
_Y, *_DECISIONS = np.indices((2, 2, 2)).reshape(3, -1)


class DecisionMetric(Metric):
    reads, higher_is_better, natural_width, cells = Reads.DECISIONS, True, 1.0, len(_Y)

    @property
    def summary_kind(self) -> Any:
        return DecisionMetric, self.reading

    def row_costs(self, rows: ScoredRows, part: slice) -> list[RowCosts]:
        assert rows.targets is not None
        y, generic, personalized = (
            x[part].astype(np.int8, copy=False) for x in (rows.targets[0], *rows.predictions)
        )
        return [RowCosts(4 * y + 2 * generic + personalized)]


class MeanOfDecisions(DecisionMetric):
    """The mean of a `value(y, decision)` over the rows that count. Its bound is proven."""

    is_mean = True

    @abstractmethod
    def value(self, y: np.ndarray, decision: np.ndarray) -> np.ndarray: ...

    def counts(self, y: np.ndarray) -> np.ndarray:
        return np.ones(len(y), bool)

    def gains(self, sums: CellSums, *, has_design: bool) -> Gains:
        cells = np.flatnonzero(self.counts(_Y))
        weight = sums.moments.weight[:, cells]
        before, after = (self.value(_Y, decision)[cells].astype(float) for decision in _DECISIONS)
        figures = (safe_divide(weight @ x, weight.sum(1), np.nan) for x in (before, after, after - before))
        values = np.broadcast_to(after - before, weight.shape)
        gain = RowGain(cells.tolist(), values, width=self.width, ends=(-self.width, self.width))
        generic, personalized, bop = figures
        return Gains(generic, personalized, bop, (gain if has_design else _with_table(gain, sums, PROVEN),))


class Recall(MeanOfDecisions):
    title, is_ternary, undefined_when = "recall", True, "with no events"
    meaning = "the share of events that a model flags"
    row_that_counts = "event"

    def value(self, y: np.ndarray, decision: np.ndarray) -> np.ndarray:
        return decision == y

    def counts(self, y: np.ndarray) -> np.ndarray:
        return y == 1


class Sensitivity(Recall):
    title = "sensitivity"


class Specificity(Recall):
    title, undefined_when = "specificity", "with only events"
    meaning = "the share of non-events that a model leaves unflagged"
    row_that_counts = "non-event"

    def counts(self, y: np.ndarray) -> np.ndarray:
        return y == 0


class NetBenefit(MeanOfDecisions):
    """True positives a row, less false positives at the odds of the threshold."""

    title = "net benefit"
    meaning = "the events flagged per row, less the false alarms, each priced at the odds of the threshold"

    def __post_init__(self) -> None:
        super().__post_init__()
        first, second = self.reading.thresholds
        if first != second or not 0 < first < 1:
            raise InputError(
                "must be one number between 0 and 1 for net benefit, where it prices a false positive",
                "threshold",
            )

    @property
    def width(self) -> float:
        return max(1.0, self._odds)

    @property
    def _odds(self) -> float:
        return self.reading.thresholds[0] / (1 - self.reading.thresholds[0])

    def value(self, y: np.ndarray, decision: np.ndarray) -> np.ndarray:
        return decision * (y - (1 - y) * self._odds)


class RatioOfDecisions(DecisionMetric):
    """The mean of one or more ratios `E[u]/E[v]`. A row's value is the gain plus its influence on the gain."""

    approximation = "it bounds each row's influence on a ratio, which is itself estimated"

    @abstractmethod
    def ratios(self, y: np.ndarray, decision: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
        """`u` and `v` of each."""

    def gains(self, sums: CellSums, *, has_design: bool) -> Gains:
        weight = sums.moments.weight
        shares = safe_divide(weight, weight.sum(1, keepdims=True))
        figures, influences, denominators = [], [], []
        for decision in _DECISIONS:
            u, v = np.transpose(self.ratios(_Y, decision), (1, 0, 2))
            bottom = shares @ v.T
            ratio = safe_divide(shares @ u.T, bottom, np.nan)
            figures.append(ratio.mean(1))
            influences.append(safe_divide(u - ratio[..., None] * v, bottom[..., None]).mean(1))
            denominators.append((sums.moments.count @ (v.T > 0)).min(1))
        bop = figures[1] - figures[0]
        values = np.nan_to_num(bop[:, None] + influences[1] - influences[0])
        gain = RowGain.of_ratio(values, 0.0, np.minimum(*denominators))
        return Gains(
            figures[0], figures[1], bop, (gain if has_design else _with_table(gain, sums, ASYMPTOTIC),)
        )


class Precision(RatioOfDecisions):
    title = "precision"
    meaning = "the share of flagged rows that are events"
    undefined_when, denominators = "in which a model flags no row", "rows that each model flags"

    def ratios(self, y: np.ndarray, decision: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
        return [(y * decision, decision)]


class PositivePredictiveValue(Precision):
    title = "positive predictive value"


class NegativePredictiveValue(RatioOfDecisions):
    title = "negative predictive value"
    meaning = "the share of unflagged rows that are no events"
    undefined_when, denominators = "in which a model flags every row", "rows that each model leaves unflagged"

    def ratios(self, y: np.ndarray, decision: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
        return [((1 - y) * (1 - decision), 1 - decision)]


class F1(RatioOfDecisions):
    title, undefined_when = "F1 score", "with no events in which a model flags no row"
    meaning = "an average of recall and precision that leans towards the lower"
    denominators = "rows that are events or are flagged, for each model"

    def ratios(self, y: np.ndarray, decision: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
        return [(2 * y * decision, y + decision)]


class BalancedAccuracy(RatioOfDecisions):
    title = "balanced accuracy"
    meaning = "the average of the shares of events and of non-events that a model gets right"
    undefined_when, denominators = "with rows of only one class", "rows of each class"

    def ratios(self, y: np.ndarray, decision: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
        return [(y * decision, y), ((1 - y) * (1 - decision), 1 - y)]


def _with_table(gain: RowGain, sums: CellSums, guarantee: int) -> RowGain:
    """Independent, unweighted rows take only the cells' values, so Gaffke's bound is that of the rows themselves."""
    assert gain.ends is not None
    counts = sums.moments.count[:, gain.cells].astype(float)
    return replace(
        gain, guarded=table_intervals(gain.offset, counts, gain.ends, np.full(len(counts), guarantee))
    )
