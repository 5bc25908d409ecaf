"""The metric seam: how rows become sums, and how those sums become each group's gain."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Protocol

import narwhals.stable.v2 as nw
import numpy as np

from jbop._errors import InputError
from jbop._numerics import safe_divide
from jbop.auditing.inputs.groups import Grouping
from jbop.auditing.inputs.reading import DEFAULT_THRESHOLDS, Reading, Reads
from jbop.auditing.inputs.scored_rows import ScoredRows
from jbop.stats.decisions.intervals import Intervals
from jbop.stats.moments import Moments
from jbop.stats.one_sided import Sample
from jbop.stats.units import Ends

MIN_IN_DENOMINATOR = 10
"""The guarded bound of a ratio needs this many rows in each denominator."""

ByClass = Sequence[nw.Expr]
"""A table's outcome or prediction: one float, or one for each class. An outcome is 1 for its class and 0 for others."""


@dataclass(frozen=True)
class RowCosts:
    """What some rows add to their groups' sums, as arrays, or as expressions for a table's engine.

    Attributes:
        cells: Which of the metric's cells each row falls in, or all of them do.
        costs: Each model's, in float64. A row's benefit is the first minus the second. None if rows are only counted,
            and booleans for the errors of unweighted rows, which are counted too.
        extremes: The least and greatest benefit that each row could have had, if the bound leans on them.
        clipped: How many rows had a probability clipped. An expression says whether each had.
    """

    cells: np.ndarray | int = 0
    costs: tuple[Any, Any] | None = None
    extremes: Ends | None = None
    clipped: Any = 0


class CellSums(Protocol):
    """`[groups, cells]`: the benefit's moments and extremes, and each model's weighted total cost."""

    @property
    def moments(self) -> Moments: ...
    @property
    def generic(self) -> np.ndarray: ...
    @property
    def personalized(self) -> np.ndarray: ...


@dataclass(frozen=True)
class RowGain:
    """A value for each row, whose mean in a group is to be bounded. By default it is the row's benefit.

    Attributes:
        cells: The cells whose rows count.
        offset: `[groups, cells]`, of those cells. A row's value is `offset + scale · benefit`.
        width: How far from 0 a value is known to lie.
        ends: The least and greatest value that a row could have. By default, the rows' extremes.
        fewest: For a ratio, the rows in its smallest denominator.
        sample: The units, where they are not simply these values.
        guarded: The metric's own guarded bound, where it has a better one than the moments give.
        downside: The part of `width` that a value can lie below 0.
    """

    cells: Sequence[int] = (0,)
    offset: Any = None
    scale: Any = 1.0
    width: Any = math.inf
    ends: Ends | None = None
    fewest: np.ndarray | None = None
    sample: Sample | None = None
    guarded: Intervals | None = None
    downside: float = 1.0

    @classmethod
    def of_ratio(cls, offset: np.ndarray, scale: Any, fewest: np.ndarray) -> "RowGain":
        """Influences over all cells, for a benefit between −1 and 1."""
        least, greatest = (offset - scale).min(1), (offset + scale).max(1)
        return cls(
            range(offset.shape[1]), offset, scale, np.maximum(-least, greatest), (least, greatest), fewest
        )


@dataclass(frozen=True)
class Gains:
    """`[groups]`: each model's own figure and the gain, NaN where undefined, and what the gain's bounds rest on."""

    generic: np.ndarray
    personalized: np.ndarray
    bop: np.ndarray
    parts: tuple[RowGain, ...]


@dataclass(frozen=True)
class Metric(ABC):
    """What is measured, with the options that its figures depend on. `METRICS` lists the kinds by name."""

    name: str
    reading: Reading
    loss_range: tuple[float, float] | None = None
    share: float | None = field(default=None, kw_only=True)
    """If the second model is a blend under test, the personalized model's share in it."""

    title: ClassVar[str]
    """What a model's own figure is called in a sentence."""
    meaning: ClassVar[str] = ""
    """Completes "<title> is …", for a reader who is no statistician."""
    caveat: ClassVar[str] = ""
    """A sentence on what the figure can hide."""
    row_that_counts: ClassVar[str] = ""
    """What such a row is called, if the figure is a mean over only some rows."""
    reads: ClassVar[Reads]
    higher_is_better: ClassVar[bool] = False
    is_loss: ClassVar[bool] = False
    """Whether it is asked for, and stored, under `loss` rather than under `metric`."""
    takes_range: ClassVar[bool] = False
    natural_width: ClassVar[float] = math.inf
    """How far from 0 a gain can lie, whatever the options."""
    cells: ClassVar[int] = 1
    cells_per_row: ClassVar[int] = 1
    has_extremes: ClassVar[bool] = False
    """Whether rows come with their extremes, unless a range is declared."""
    guards_every_label: ClassVar[bool] = True
    """Whether the added row covers outcomes that were not seen, rather than being the worst row seen."""
    is_mean: ClassVar[bool] = False
    """Whether the gain is the mean of a value that each row has by itself."""
    is_ternary: ClassVar[bool] = False
    """Whether that value is always −1, 0 or 1."""
    needs_all_rows: ClassVar[bool] = False
    """Whether a row's costs depend on the other rows of its group."""
    mixes: ClassVar[bool] = False
    """Whether a blend may take a part of each model's prediction, rather than one of them whole."""
    benefit_cap: ClassVar[float] = math.inf
    """A blend is tested with each row's benefit capped at its share of this."""
    undefined_when: ClassVar[str] = ""
    """Completes "It is undefined in a group …"."""
    denominators: ClassVar[str] = ""
    """Completes "It takes 10 …", if the gain is a ratio."""
    approximation: ClassVar[str] = ""
    """Completes "The guarantee is asymptotic: …", if the gain is a ratio."""

    def __post_init__(self) -> None:
        if self.loss_range is not None and not self.takes_range:
            raise InputError(f"does not apply to {self.title}, which has no per-row loss", "loss_range")

    @property
    def width(self) -> float:
        """How far from 0 the gain can lie; ∞ if that is not known."""
        declared = math.inf if self.loss_range is None else self.loss_range[1] - self.loss_range[0]
        return min(self.natural_width, declared)

    @property
    def rests_on_range(self) -> bool:
        """Whether the added row comes from the known range, rather than from the rows seen."""
        return self.loss_range is not None or not self.has_extremes

    @property
    def leans_on_worst_seen(self) -> bool:
        return not (self.rests_on_range or self.guards_every_label)

    @property
    def cost_limits(self) -> tuple[float, float, str] | None:
        """If costs need checking: the least, the greatest, and words that complete "Costs must …"."""
        return None

    @property
    def summary_kind(self) -> Any:
        """Metrics for which this is equal have the same sums."""
        return self

    @property
    def threshold(self) -> float | list[float] | None:
        """As the user would write it, or None if it is the default."""
        first, second = self.reading.thresholds
        return (
            None if (first, second) == DEFAULT_THRESHOLDS else first if first == second else [first, second]
        )

    def check_merges(self) -> None:
        """For rows that come a part at a time."""
        if self.needs_all_rows:
            raise InputError(
                f"{self.name!r} needs all rows at once; use jbop.audit", "loss" if self.is_loss else "metric"
            )

    def prepared(self, rows: ScoredRows, grouping: Grouping) -> ScoredRows:
        """The rows after any work that cannot be done a part at a time."""
        return rows

    @abstractmethod
    def row_costs(self, rows: ScoredRows, part: slice) -> Sequence[RowCosts]:
        """`cells_per_row` entries. Parts are small, so that intermediate arrays stay in the cache."""

    def table_costs(self, y: ByClass, generic: ByClass, personalized: ByClass) -> Sequence[RowCosts]:
        """`row_costs` as expressions. A metric that reads only the predicted classes needs none."""
        raise InputError(
            f"{self.name!r} is computed in Python, which a table's engine cannot run; use jbop.audit_chunks, or "
            "compute each model's cost as a column and audit those with no label and no loss",
            "loss" if self.is_loss else "metric",
        )

    @abstractmethod
    def gains(self, sums: CellSums, *, has_design: bool) -> Gains:
        """`has_design` says that there are clusters or unequal weights."""

    def combine(self, parts: Sequence[Intervals]) -> Intervals:
        """The gain's intervals, from those of its parts."""
        return parts[0]


def mean_costs(sums: CellSums, cell: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Each model's mean cost in one cell; NaN where it has no rows."""
    weight = sums.moments.weight[:, cell]
    return safe_divide(sums.generic[:, cell], weight, np.nan), safe_divide(
        sums.personalized[:, cell], weight, np.nan
    )
