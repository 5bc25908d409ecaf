"""What every metric does: it turns rows into terms, and the sums of those terms into an estimate."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any, ClassVar, Protocol

from jbop._checks import checked_number
from jbop._numerics import AnyArray, greater, safe_divide
from jbop._scalars import is_pair

Ends = tuple[AnyArray, AnyArray]
"""One figure for the lower bound and one for the upper."""


class Reads(Enum):
    """What a metric takes the predictions to be."""

    COSTS = auto()
    """Each row's cost, with no outcome."""
    NUMBERS = auto()
    """One number a row, like the outcome."""
    ANYTHING = auto()
    """Numbers or labels, as they were given."""
    PROBABILITIES = auto()
    """`[rows]` of class 1, or `[rows, classes]`. The outcome is a class number."""
    SCORES = auto()
    """Of class 1, on any scale."""
    CHANCES = auto()
    """Probabilities of class 1 alone."""
    CLASSES = auto()
    """A number for the predicted class, which equals the outcome where it is right."""
    DECISIONS = auto()
    """1 where a row is flagged, else 0."""

    @property
    def has_classes(self) -> bool:
        return self not in (Reads.COSTS, Reads.NUMBERS, Reads.ANYTHING)

    @property
    def are_decided(self) -> bool:
        """Whether only the predicted class counts, so that labels will do and a threshold applies."""
        return self in (Reads.CLASSES, Reads.DECISIONS)

    @property
    def has_one_event(self) -> bool:
        return self in (Reads.SCORES, Reads.CHANCES, Reads.DECISIONS)


class Guard(Enum):
    """What is known of the worst row, which the guarded bound adds to the sample. See also `rests_on_range`."""

    RANGE = auto()
    """A range that is known in advance."""
    EVERY_LABEL = auto()
    """The rows seen, each under every label that it could have had."""
    SEEN = auto()
    """The rows as they were seen."""


@dataclass(frozen=True)
class Terms:
    """What some rows add to their groups' sums.

    Attributes:
        cells: Which of the metric's cells each row falls in, or all of them do.
        costs: Each model's. A row's benefit is the first minus the second. None if rows are only counted.
        extremes: The least and greatest benefit that each row could have had, unless the guard is a range.
        clipped: Whether each row had a probability clipped, if any can be.
    """

    cells: AnyArray = 0
    costs: tuple[AnyArray, AnyArray] | None = None
    extremes: Ends | None = None
    clipped: AnyArray = None


class CellSums(Protocol):
    """`[groups, cells]`: the benefit's `Moments`, and each model's weighted total cost."""

    @property
    def moments(self) -> Any: ...
    @property
    def generic(self) -> AnyArray: ...
    @property
    def personalized(self) -> AnyArray: ...


@dataclass(frozen=True)
class RowValues:
    """A value for each row, whose mean in a group is to be bounded. By default it is the row's benefit.

    Attributes:
        cells: The cells whose rows count.
        offset: `[groups, cells]`, of those cells. A row's value is `offset + scale · benefit`.
        width: How far from 0 a value is known to lie.
        downside: The part of `width` that a value can lie below 0.
        ends: The least and greatest value that a row could have. By default, the rows' extremes.
        fewest: For a ratio, the rows in its smallest denominator.
        is_discrete: Whether every row's value is its cell's offset.
    """

    cells: Sequence[int] = (0,)
    offset: AnyArray = None
    scale: AnyArray = 1.0
    width: AnyArray = math.inf
    downside: AnyArray = 1.0
    ends: Ends | None = None
    fewest: AnyArray = None
    is_discrete: bool = False


@dataclass(frozen=True)
class Estimate:
    """`[groups]`: each model's own figure and the gain, NaN where undefined, and the values that bound the gain."""

    generic: AnyArray
    personalized: AnyArray
    gain: AnyArray
    parts: tuple[RowValues, ...]


class RankEstimate(Estimate):
    """Of a statistic of two samples, which are the rows of cell 0 and those of cell 1."""


class DistanceEstimate(Estimate):
    """Of `|a| − |b|`. Its two parts are `a − b` and `a + b`."""


@dataclass(frozen=True)
class Requirement:
    """Where it `holds` for each row. `wanted` completes "… must be"."""

    is_of_outcome: bool
    holds: AnyArray
    wanted: str


@dataclass(frozen=True)
class Metric(ABC):
    """What is measured. Its methods take NumPy arrays on the host and JAX arrays under `jit`."""

    reads: ClassVar[Reads]
    higher_is_better: ClassVar[bool] = False
    cells: ClassVar[int] = 1
    """How many sets of sums a group keeps."""
    cells_per_row: ClassVar[int] = 1
    is_mean: ClassVar[bool] = False
    """Whether the gain is the mean of a value that each row has by itself."""
    is_ternary: ClassVar[bool] = False
    """Whether that value is always −1, 0 or 1."""

    def __post_init__(self) -> None:  # noqa: B027
        """Check the parameters."""

    @abstractmethod
    def terms(self, y: AnyArray, generic: AnyArray, personalized: AnyArray) -> Sequence[Terms]:
        """`cells_per_row` entries for these rows."""

    @abstractmethod
    def estimate(self, sums: CellSums) -> Estimate:
        """Each group's figures."""

    @property
    def width(self) -> AnyArray:
        """How far from 0 the gain can lie; ∞ if that is not known."""
        return math.inf

    @property
    def guard(self) -> Guard:
        return Guard.RANGE

    @property
    def rests_on_range(self) -> bool:
        """Whether the added row comes from a range that is known in advance, and not from the rows."""
        return self.guard is Guard.RANGE

    def requirements(self, y: AnyArray, prediction: AnyArray) -> list[Requirement]:
        """What it asks of the rows, beyond what `reads` does."""
        return []


@dataclass(frozen=True)
class Thresholded(Metric):
    """A metric of predicted classes. A score at or above `threshold` is a positive decision.

    A pair gives each model its own.
    """

    threshold: Any = field(default=0.5, kw_only=True)

    takes_markers: ClassVar[bool] = True
    """Whether the threshold only cuts the scores, so that they need not be probabilities. See `greatest_score`."""

    def __post_init__(self) -> None:
        super().__post_init__()
        first, second = (
            checked_number(each, "threshold", "or a pair of them, one for each model")
            for each in self.thresholds
        )
        is_one = first is second or (isinstance(first, float) and first == second)
        object.__setattr__(self, "threshold", first if is_one else (first, second))

    @property
    def thresholds(self) -> tuple[Any, Any]:
        return tuple(self.threshold) if is_pair(self.threshold) else (self.threshold, self.threshold)


def greatest_score(threshold: AnyArray) -> AnyArray:
    """How high a score may be that is cut at a threshold between 0 and 1, other than the default.

    Scores above 1 are a marker on its own scale, or percentages by mistake. If none reaches 100 times the
    threshold, percentages would flag nobody, so they are a marker.
    """
    return greater(1.0, 100.0 * threshold)


def mean_costs(sums: CellSums, cell: int = 0) -> tuple[AnyArray, AnyArray]:
    """Each model's mean cost in one cell; NaN where it has no rows."""
    weight = sums.moments.weight[:, cell]
    generic = safe_divide(sums.generic[:, cell], weight, math.nan)
    personalized = safe_divide(sums.personalized[:, cell], weight, math.nan)
    return generic, personalized


def influence_values(offset: AnyArray, scale: AnyArray, fewest: AnyArray) -> RowValues:
    """Each row's influence on a ratio, over all cells, for a benefit between −1 and 1."""
    least = (offset - scale).min(1)
    greatest = (offset + scale).max(1)
    return RowValues(
        cells=range(offset.shape[1]),
        offset=offset,
        scale=scale,
        width=greater(-least, greatest),
        ends=(least, greatest),
        fewest=fewest,
    )
