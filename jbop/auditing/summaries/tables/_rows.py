"""What the engine works out for each row: its keys, its first fault and its costs."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from jbop._errors import InputError, Remedy
from jbop.auditing.inputs.bins import Cuts, widened_cuts
from jbop.auditing.inputs.checked_rows import GREATEST_WEIGHT, LEAST_WEIGHT, missing_remedy
from jbop.auditing.inputs.groups import GroupingOptions
from jbop.auditing.inputs.labels import Label
from jbop.auditing.inputs.reading import Reading
from jbop.auditing.summaries.tables._columns import NamedTable, TableColumn
from jbop.auditing.summaries.tables._engines import as_float
from jbop.losses import SUM_TOLERANCE

NOT_A_PROBABILITY = "a value outside 0 to 1"
AS_PROBABILITIES = Remedy("divide percentages by 100, and pass logits through a sigmoid or softmax")


@dataclass(frozen=True)
class RowFault:
    """A reason not to use a row. `what` completes "… has 3 rows with"; without it the row is only dropped."""

    column: TableColumn
    what: str | None
    condition: nw.Expr | None = None
    example: nw.Expr | None = None
    remedy: Remedy | None = None

    def error(self, count: int, example: Label = None) -> InputError:
        shown = f"{example:.9g}" if isinstance(example, float) else repr(example)
        such_as = "" if example is None else f", such as {shown}"
        rows = f"{count:,} row{'s' * (count > 1)}"
        return self.column.error(f"has {rows} with {self.what}{such_as}", remedy=self.remedy)


@dataclass(frozen=True)
class StandIn:
    """How bundles give predictions that are read just as their rows' would be. `key` must part the bundles."""

    key: str | None
    values: Callable[[nw.DataFrame], Any]


@dataclass
class RowPlan:
    """The columns to be added to a table, stage by stage. A later stage may use those of an earlier one.

    Attributes:
        faults: By rank, in which the reasons to drop a row come before the faults of the rows that are kept.
        aggregates: For each column that is to come back, whether its "sum", "min" or "max" does.
        benefits: The columns whose moments are to come back.
    """

    table: NamedTable
    options: GroupingOptions
    stages: tuple[dict[str, nw.Expr], ...] = field(default_factory=lambda: ({}, {}, {}))
    faults: list[RowFault] = field(default_factory=list)
    aggregates: dict[str, str] = field(default_factory=dict)
    benefits: list[str] = field(default_factory=list)
    group_keys: dict[str, str] = field(default_factory=dict)
    label_key: str | None = None
    weight: str | None = None
    _stand_ins: dict[Any, StandIn] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for name, column in self.table.groups.items():
            cuts: Any = self.options.bins.get(name)
            self.group_keys[name] = column.alias if cuts is None else self.add(_bin_number(column, cuts))
        if weights := self.table.weights:
            w = weights.numbers
            is_allowed = w.is_between(LEAST_WEIGHT, GREATEST_WEIGHT)
            # The powers of a bad weight are never used, but an engine may raise in computing them.
            self.weight = self.add(nw.when(is_allowed).then(w).otherwise(0.0), "max")
            what = f"a weight that is neither 0 nor from {LEAST_WEIGHT:g} to {GREATEST_WEIGHT:g}"
            self.refuse(RowFault(weights, what, ~weights.is_missing & (w != 0) & ~is_allowed, w))
            self.faults.append(RowFault(weights, None, w == 0))
        self._handle_missing()

    def add(self, expr: nw.Expr, aggregate: str | None = None, stage: int = 1) -> str:
        """The name of a new column."""
        name = f"v{sum(map(len, self.stages))}"
        self.stages[stage][name] = expr
        if aggregate is not None:
            self.aggregates[name] = aggregate
        return name

    def refuse(self, fault: RowFault) -> None:
        if not any(each.column == fault.column and each.what == fault.what for each in self.faults):
            self.faults.append(fault)

    def rows(self, keys: Collection[str]) -> nw.LazyFrame:
        """The keys and what is aggregated, a `fault` that counts from 1 and is 0 in a good row, and its `example`.

        A group column that is no key here is read only if it can drop a row. Its own query refuses its faults.
        """
        unused = {name: key for name, key in self.group_keys.items() if key not in keys}
        unread = {self.table.groups[name].alias for name in unused}
        numbered = [
            (code, fault)
            for code, fault in enumerate(self.faults, 1)
            if fault.what is None or fault.column.alias not in unread
        ]
        unread -= {fault.column.alias for _, fault in numbered}
        read = [column for column in self.table.columns() if column.alias not in unread]
        frame = self.table.frame.select(alias for column in read for alias in column.aliases)
        for stage in self.stages:
            if needed := {name: expr for name, expr in stage.items() if name not in unused.values()}:
                frame = frame.with_columns(**needed)
        codes = (nw.when(fault.condition).then(code) for code, fault in numbered)  # type: ignore[arg-type]
        frame = frame.with_columns(fault=nw.coalesce(*codes, nw.lit(0)))
        examples = [
            nw.when(nw.col("fault") == code).then(fault.example)
            for code, fault in numbered
            if fault.example is not None
        ]
        # A literal 0.0 would be a decimal in SQL.
        otherwise = nw.col("fault").cast(nw.Float64)
        example = nw.coalesce(*examples, otherwise) if examples else otherwise
        return frame.select("fault", *keys, *self.aggregates, example=example)

    def part_by_label(self) -> None:
        """A regression's outcome would make a bundle of each row, so all its fractions make one."""
        label = self.table.label
        assert label is not None
        if self.label_key is None and label.holds_fractions:
            self.label_key = self.add(nw.when(label.is_whole).then(label.numbers))
            remedy = Remedy("for a regression use the squared or absolute loss")
            self.refuse(
                RowFault(label, "a fraction in place of a class", ~label.is_whole, label.numbers, remedy)
            )
        self.label_key = self.label_key or label.alias

    def check_probabilities(self, columns: Sequence[TableColumn]) -> None:
        for column in columns:
            p = column.numbers
            self.refuse(RowFault(column, NOT_A_PROBABILITY, (p < 0) | (p > 1), p, AS_PROBABILITIES))
        if len(columns) > 1:
            total = nw.sum_horizontal(column.numbers for column in columns)
            what = f"a sum other than 1 over it and {', '.join(repr(each.name) for each in columns[1:])}"
            self.refuse(RowFault(columns[0], what, (total - 1).abs() > SUM_TOLERANCE, total))

    def decisions(self, model: str, threshold: float, reading: Reading) -> StandIn:
        """For a metric that reads only the predicted class. Metrics that read it alike share a key."""
        columns = self.table.models[model]
        takes_greatest = len(columns) > 2 and not reading.needs_one_column(threshold)
        way = model, takes_greatest, threshold
        if way not in self._stand_ins:
            if len(columns) > 1:
                self.check_probabilities(columns)
            self._stand_ins[way] = (
                self._greatest_class(columns) if takes_greatest else self._side(columns, threshold, reading)
            )
        return self._stand_ins[way]

    def _greatest_class(self, columns: Sequence[TableColumn]) -> StandIn:
        greatest = nw.col(self.add(nw.max_horizontal(column.numbers for column in columns), stage=0))
        key = self.add(
            nw.coalesce(nw.when(each.numbers == greatest).then(k) for k, each in enumerate(columns))
        )
        return StandIn(key, lambda bundles: np.eye(len(columns))[bundles[key].to_numpy().astype(int)])

    def _side(self, columns: Sequence[TableColumn], threshold: float, reading: Reading) -> StandIn:
        at = reading.event_column(len(columns))
        column, may_be_labels = columns[at], len(columns) == 1 and not reading.are_scores(threshold)
        if len(columns) == 1 and (not column.holds_numbers or (may_be_labels and not column.holds_fractions)):
            return StandIn(column.alias, lambda bundles: column.restored(bundles[column.alias]))
        score, precision = column.numbers, common_precision(columns)
        reaches = score >= float(precision.type(threshold))
        # Whether whole numbers are labels shows only in the whole column, so each has its own bundle.
        side = as_float(score >= 0) + as_float(reaches) + as_float(score > 1) + 0.5
        key = self.add(nw.when(column.is_whole).then(score).otherwise(side) if may_be_labels else side)
        greatest = self.add(score, "max")

        def values(bundles: nw.DataFrame) -> np.ndarray:
            scores = bundles[greatest].to_numpy().astype(precision)
            others = (1 - scores) / max(1, len(columns) - 1)
            return np.column_stack([scores if k == at else others for k in range(len(columns))])

        return StandIn(key, values)

    def _handle_missing(self) -> None:
        table, missing = self.table, self.options.missing
        for column in table.columns():
            is_missing = column.is_missing_id if column is table.clusters else column.is_missing
            if missing == "drop":
                self.faults.append(RowFault(column, None, is_missing))
            elif missing == "raise" or column not in table.groups.values():
                remedy = missing_remedy(column.argument)
                self.refuse(RowFault(column, "a missing value (null or NaN)", is_missing, remedy=remedy))


def common_precision(columns: Sequence[TableColumn]) -> np.dtype:
    return np.result_type(*(column.precision for column in columns))


def event(reading: Reading) -> Label:
    return 1 if reading.positive is None else reading.positive


def _bin_number(column: TableColumn, cuts: Cuts) -> nw.Expr:
    """As in `binned`, one more than the last range for a missing value."""
    edges = np.asarray(cuts, column.precision).tolist()
    below = (nw.when(column.numbers < edge).then(number) for number, edge in enumerate(edges))
    widened = widened_cuts(cuts) if column.precision == np.float64 else {}
    at_cuts = (nw.when(column.numbers == value).then(position + 1) for value, position in widened.items())
    return nw.coalesce(nw.when(column.is_missing).then(len(cuts) + 1), *at_cuts, *below, nw.lit(len(cuts)))
