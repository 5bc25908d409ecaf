"""What the engine works out for each row: its keys, its first fault and its costs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from jbop._errors import InputError, Remedy
from jbop.auditing.inputs.bins import Cuts
from jbop.auditing.inputs.checked_rows import GREATEST_WEIGHT, LEAST_WEIGHT, missing_remedy
from jbop.auditing.inputs.groups import GroupingOptions
from jbop.auditing.inputs.labels import Label
from jbop.auditing.inputs.reading import Reading
from jbop.auditing.summaries.tables._columns import NamedTable, TableColumn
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
            self.weight = self.add(w, "max")
            is_bad = ~weights.is_missing & (w != 0) & ~w.is_between(LEAST_WEIGHT, GREATEST_WEIGHT)
            what = f"a weight that is neither 0 nor from {LEAST_WEIGHT:g} to {GREATEST_WEIGHT:g}"
            self.refuse(RowFault(weights, what, is_bad, w))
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

    def rows(self) -> nw.LazyFrame:
        """With `fault`, which counts from 1 and is 0 in a good row, and an `example` of the bad value."""
        frame = self.table.frame
        for stage in filter(None, self.stages):
            frame = frame.with_columns(**stage)
        numbered = list(enumerate(self.faults, 1))
        codes = (nw.when(fault.condition).then(code) for code, fault in numbered)  # type: ignore[arg-type]
        examples = [
            nw.when(nw.col("fault") == code).then(fault.example)
            for code, fault in numbered
            if fault.example is not None
        ]
        frame = frame.with_columns(fault=nw.coalesce(*codes, nw.lit(0)))
        return frame.with_columns(example=nw.coalesce(*examples, nw.lit(0.0)))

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
        takes_greatest = len(columns) > 1 and not reading.needs_one_column(threshold)
        if (model, takes_greatest) not in self._stand_ins:
            if len(columns) > 1:
                self.check_probabilities(columns)
            self._stand_ins[model, takes_greatest] = (
                self._greatest_class(columns) if takes_greatest else self._side(columns, threshold, reading)
            )
        return self._stand_ins[model, takes_greatest]

    def _greatest_class(self, columns: Sequence[TableColumn]) -> StandIn:
        greatest = nw.col(self.add(nw.max_horizontal(column.numbers for column in columns), stage=0))
        key = self.add(
            nw.coalesce(nw.when(each.numbers == greatest).then(k) for k, each in enumerate(columns))
        )
        return StandIn(key, lambda bundles: np.eye(len(columns))[bundles[key].to_numpy().astype(int)])

    def _side(self, columns: Sequence[TableColumn], threshold: float, reading: Reading) -> StandIn:
        at = positive_column(reading, len(columns))
        column, may_be_labels = columns[at], len(columns) == 1 and not reading.are_scores(threshold)
        if len(columns) == 1 and (not column.holds_numbers or (may_be_labels and not column.holds_fractions)):
            return StandIn(column.alias, lambda bundles: bundles[column.alias].to_native())
        score, precision = column.numbers, common_precision(columns)
        reaches = score >= float(precision.type(threshold))
        # Whether whole numbers are labels shows only in the whole column, so each has its own bundle.
        side = sum((flag.cast(nw.Float64) for flag in (score >= 0, reaches, score > 1)), nw.lit(0.5))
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
            is_missing = column.is_missing
            if column is table.clusters and not column.holds_numbers:  # as in `plain_id`
                is_missing = is_missing | column.expr.cast(nw.String).str.strip_chars().is_in(["", "."])
            if missing == "drop":
                self.refuse(RowFault(column, None, is_missing))
            elif missing == "raise" or column not in table.groups.values():
                remedy = missing_remedy(column.argument)
                self.refuse(RowFault(column, "a missing value (null or NaN)", is_missing, remedy=remedy))
        if table.weights:
            self.faults.append(RowFault(table.weights, None, table.weights.numbers == 0))


def common_precision(columns: Sequence[TableColumn]) -> np.dtype:
    return np.result_type(*(column.precision for column in columns))


def positive_column(reading: Reading, width: int) -> int:
    """Where the positive class is, if the stand-ins turn out to be acceptable."""
    classes = reading.classes or ()
    return classes.index(event(reading)) if event(reading) in classes[:width] and width > 1 else width - 1


def event(reading: Reading) -> Label:
    return 1 if reading.positive is None else reading.positive


def _bin_number(column: TableColumn, cuts: Cuts) -> nw.Expr:
    """As in `binned`, one more than the last range for a missing value."""
    edges = np.asarray(cuts, column.precision).tolist()
    below = (nw.when(column.numbers < edge).then(number) for number, edge in enumerate(edges))
    return nw.coalesce(nw.when(column.is_missing).then(len(cuts) + 1), *below, nw.lit(len(cuts)))
