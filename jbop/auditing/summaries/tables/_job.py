"""One metric of two models: what it asks of the engine, and what each bundle then adds to its sums."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from jbop._errors import InputError, Option, Remedy
from jbop.auditing.inputs.groups import GroupingOptions
from jbop.auditing.inputs.predictions import check_name_order
from jbop.auditing.inputs.scored_rows import ScoredRows, read_models, score_rows
from jbop.auditing.measured import GREATEST_COST, Measured
from jbop.auditing.summaries.tables._columns import TableColumn
from jbop.auditing.summaries.tables._engines import flushed, operand
from jbop.auditing.summaries.tables._expressions import table_terms
from jbop.auditing.summaries.tables._query import power_name
from jbop.auditing.summaries.tables._rows import (
    AS_PROBABILITIES,
    NOT_A_PROBABILITY,
    RowFault,
    RowPlan,
    StandIn,
    common_precision,
    event,
)
from jbop.auditing.summaries.terms import row_terms
from jbop.metrics import Reads
from jbop.metrics.protocol import Terms
from jbop.stats.moments import Moments
from jbop.stats.summary import Summary


@dataclass(frozen=True)
class CostColumns:
    """The names under which the sums of one `Terms` come back."""

    cell: Any
    benefit: str
    greatest_benefit: str
    totals: list[str]
    extremes: list[str]
    clipped: str | None


class TableJob:
    """`reads_both` says whether both of two columns of class probabilities count, or only the second."""

    def __init__(self, plan: RowPlan, measured: Measured, models: tuple[str, str], reads_both: bool) -> None:
        self.plan, self.measured, self.models = plan, measured, models
        self.entries: list[CostColumns] = []
        self.target: str | None = None
        reading, columns = measured.reading, [plan.table.models[model] for model in models]
        self._check_columns()
        if reading.reads.has_classes:
            plan.part_by_label()
        if reading.reads.are_decided:
            self.stand_ins = [
                plan.decisions(*each, reading) for each in zip(models, reading.thresholds, strict=True)
            ]
            return
        self.stand_ins = [_even_odds(len(each), common_precision(each)) for each in columns]
        if reading.reads.has_classes:
            for each in columns:
                plan.check_probabilities(each)
        if reading.reads.has_one_event or (len(columns[0]) == 2 and not reads_both):
            columns = [[each[reading.event_column(len(each))]] for each in columns]
        self.width = len(columns[0])
        y = self._outcome()
        for model in models:
            self._refuse_unmet(y, plan.table.models[model][0])
        costs = table_terms(measured, y, *(list(map(self._operand, each)) for each in columns))
        self.entries = [self._planned(entry) for entry in costs]

    @property
    def keys(self) -> list[str]:
        keys = [self.plan.label_key, *(stand_in.key for stand_in in self.stand_ins)]
        return [key for key in keys if key is not None]

    def scored(self, bundles: nw.DataFrame, copies: int) -> ScoredRows:
        """One stand-in row for each bundle, read as rows in memory are. Each row is in `copies` bundles."""
        reading, count = self.measured.reading, len(bundles)
        y: Any = None if self.plan.table.label is None else np.zeros(count)
        if (label := self.plan.table.label) and reading.reads.has_classes:
            y = label.labels(bundles[str(self.plan.label_key)])
        models = {
            model: each.values(bundles) for model, each in zip(self.models, self.stand_ins, strict=True)
        }
        rows = read_models(y, models, np.zeros(count, np.int8), None, None, [reading], GroupingOptions())
        try:
            return score_rows(rows, self.models, reading)
        except InputError as error:
            if error.row is None:
                raise
            raise self._counted(error, rows.columns, _floats(bundles, "rows"), copies) from None

    def has_guessed_width(self, scored: ScoredRows) -> bool:
        """Beside the labels ±1 only the second of two columns counts, and the query could not know the labels."""
        return (
            self.target is None
            or (scored.predictions[0].ndim == 2) == (self.width > 1)
            or not len(scored.rows)
        )

    def totals(self, bundles: nw.DataFrame, scored: ScoredRows) -> list[tuple[np.ndarray, Summary]]:
        """For each cell that a row goes into: each bundle's cell and totals."""
        empty = self._weights(bundles)
        if self.measured.reading.reads.are_decided:
            entries = row_terms(self.measured, scored, slice(None)) if len(bundles) else [Terms()]
            filled = [(entry.cells, _with_equal_costs(empty, entry)) for entry in entries]
        else:
            has_targets = self.target is not None and scored.targets is not None
            if has_targets and (scored.targets != bundles[str(self.target)].to_numpy()).any():
                raise InputError(
                    "has labels that its engine tells apart otherwise than Python; cast it to text", "y"
                )
            filled = [(entry.cell, self._with_sums(empty, bundles, entry)) for entry in self.entries]
        return [(np.broadcast_to(cells, len(bundles)), totals) for cells, totals in filled]

    def clipped(self, bundles: nw.DataFrame, copies: int) -> int:
        return (
            sum(int(_floats(bundles, entry.clipped).sum()) for entry in self.entries if entry.clipped)
            // copies
        )

    def _check_columns(self) -> None:
        table, reads = self.plan.table, self.measured.reading.reads
        if (table.label is None) != (reads is Reads.COSTS):
            remedy = Remedy(
                "name what is measured with {} or {}, or give costs with no label",
                Option("loss"),
                Option("metric"),
            )
            fault = "must be None exactly when costs are given in place of predictions"
            raise InputError(fault, "label", remedy=remedy)
        names = {model: [column.name for column in table.models[model]] for model in self.models}
        several = {model: each for model, each in names.items() if len(each) > 1}
        if several and not reads.has_classes:
            raise InputError(f"must be one column for {self.measured.label!r}", next(iter(several)))
        check_name_order(several, self.measured.reading)
        first, second = map(len, names.values())
        if reads is Reads.PROBABILITIES and first != second:
            raise InputError(
                f"has {second} column{'s' * (second > 1)}, but {self.models[0]} has {first}", self.models[1]
            )

    def _operand(self, column: TableColumn) -> nw.Expr:
        return operand(self.plan.table.frame, column.numbers)

    def _outcome(self) -> list[nw.Expr]:
        label, reading = self.plan.table.label, self.measured.reading
        if label is None or not reading.reads.has_classes:
            return [self._operand(label)] if label and reading.reads is Reads.NUMBERS else []
        if self.width == 1:
            y = [label.indicator(event(reading))]
        elif reading.classes is not None and len(reading.classes) == self.width:
            y = [label.indicator(each) for each in reading.classes]
        else:
            y = [label.indicator(k) for k in range(self.width)]
        y = [nw.col(self.plan.add(each, stage=0)) for each in y]
        number = y[0] if self.width == 1 else nw.sum_horizontal(k * each for k, each in enumerate(y))
        self.target = self.plan.add(number, "max")
        return y

    def _refuse_unmet(self, y: list[nw.Expr], prediction: TableColumn) -> None:
        label = self.plan.table.label
        for needed in self.measured.metric.requirements(y[0], prediction.numbers) if y else []:
            column = label if label and needed.is_of_outcome else prediction
            remedy = Remedy(f"it must be {needed.wanted}")
            self.plan.refuse(RowFault(column, "an impossible value", ~needed.holds, column.numbers, remedy))

    def _planned(self, entry: Terms) -> CostColumns:
        plan = self.plan
        assert entry.costs is not None
        costs = [nw.col(plan.add(cost)) for cost in entry.costs]
        if limits := self.measured.cost_limits:
            low, high, wanted = limits
            what = f"an impossible {self.measured.row_value}"
            remedy = Remedy(f"{'scores' if self.measured.are_scores else 'costs'} must {wanted}")
            for model, cost in zip(self.models, costs, strict=True):
                shown = self.measured.as_given(cost)
                plan.refuse(
                    RowFault(plan.table.models[model][0], what, ~cost.is_between(low, high), shown, remedy)
                )
        # Only a row that is refused costs more, and an engine may raise in computing its powers.
        costs = [cost.clip(-GREATEST_COST, GREATEST_COST) for cost in costs]
        least, greatest = (plan.add(costs[0] - costs[1], kind, stage=2) for kind in ("min", "max"))
        plan.benefits.append(least)
        weighted = costs if plan.weight is None else [nw.col(plan.weight) * flushed(cost) for cost in costs]
        return CostColumns(
            entry.cells,
            least,
            greatest,
            [plan.add(cost, "sum", stage=2) for cost in weighted],
            [plan.add(end, kind) for end, kind in zip(entry.extremes or (), ("min", "max"), strict=False)],
            plan.add(entry.clipped.cast(nw.Int32), "sum") if isinstance(entry.clipped, nw.Expr) else None,
        )

    @property
    def _weight_powers(self) -> Sequence[int]:
        return (1, 2, 3) if self.plan.weight else (0, 0, 0)

    def _weights(self, bundles: nw.DataFrame) -> Summary:
        """The totals of rows that cost nothing."""
        empty, count = (
            Summary.empty(self.measured.metric, len(bundles)),
            _floats(bundles, "rows").astype(np.int64),
        )
        for at, i in enumerate(self._weight_powers):
            empty.moments.sums[:, at, 0] = _floats(bundles, power_name("", i, 0))
        heaviest = _floats(bundles, self.plan.weight) if self.plan.weight else np.ones(len(count))
        return replace(empty, moments=replace(empty.moments, count=count, max_weight=heaviest))

    def _with_sums(self, empty: Summary, bundles: nw.DataFrame, entry: CostColumns) -> Summary:
        least, center = _floats(bundles, entry.benefit), f"{entry.benefit}_center"
        # Equal benefits are their own center, so that their spread is exactly 0.
        varies, sums = least != _floats(bundles, entry.greatest_benefit), empty.moments.sums.copy()
        for at, i in enumerate(self._weight_powers):
            for j in (1, 2, 3):
                sums[:, at, j] = varies * _floats(bundles, power_name(entry.benefit, i, j))
        centers = np.where(varies, _floats(bundles, center) if center in bundles.columns else 0, least)
        generic, personalized = (_floats(bundles, name) for name in entry.totals)
        worst, best = [_floats(bundles, name) for name in entry.extremes] or (empty.worst, empty.best)
        moments = Moments(empty.moments.count, empty.moments.max_weight, centers, sums)
        return Summary(empty.metric, moments, generic, personalized, worst, best)

    def _counted(
        self, error: InputError, columns: dict[str, Any], sizes: np.ndarray, copies: int
    ) -> InputError:
        """The two faults of single rows that show only once the labels are known."""
        table = self.plan.table
        if error.argument != "y":
            scores = columns[str(error.argument)]
            is_bad = (scores < 0) | (scores > 1)
            remedy = AS_PROBABILITIES
            if error.remedy:
                remedy = Remedy(f"{remedy.text}; {error.remedy.text}", *error.remedy.options)
            fault = RowFault(table.models[str(error.argument)][0], NOT_A_PROBABILITY, remedy=remedy)
            return fault.error(int(sizes[is_bad].sum()) // copies, float(scores[error.row]))
        assert table.label is not None
        y, width = columns["y"], max(len(table.models[model]) for model in self.models)
        is_bad = y.mapped(dict.fromkeys(self.measured.reading.classes or range(width), 0)) < 0
        fault = RowFault(table.label, "a label that has no column of probabilities", remedy=error.remedy)
        return fault.error(int(sizes[is_bad].sum()) // copies, y.levels[y.codes[error.row]])


def _even_odds(width: int, precision: np.dtype) -> StandIn:
    """Where the engine computes the costs, only the predictions' shape and type are left to read."""
    return StandIn(None, lambda bundles: np.full((len(bundles), width), 1 / width, precision))


def _with_equal_costs(empty: Summary, entry: Terms) -> Summary:
    if entry.costs is None:
        return empty
    (generic, personalized), weight = np.array(entry.costs, float), empty.moments.weight
    moments = replace(empty.moments, center=generic - personalized)
    return Summary(
        empty.metric,
        moments,
        weight * generic,
        weight * personalized,
        *entry.extremes or (empty.worst, empty.best),
    )


def _floats(bundles: nw.DataFrame, name: str) -> np.ndarray:
    return bundles[name].cast(nw.Float64).to_numpy()
