"""A metric as the host knows it: with the way in which labels are read, and a name under which it is stored."""

import math
import re
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from jbop._errors import InputError
from jbop._numerics import AnyArray
from jbop.auditing.inputs.options import check_name
from jbop.auditing.inputs.reading import Reading
from jbop.metrics import Auc, MeanLoss, MeanOfDecisions, Metric, Reads
from jbop.metrics.costs import (
    FunctionLoss,
    GivenCosts,
    GivenScores,
    declared_range,
    given_range,
    mirrored,
    takes_range,
)
from jbop.metrics.decisions import DecisionMetric
from jbop.metrics.names import BUILT_IN, SCORE, Loss, as_metric, chosen, configured, is_built_in, name_of
from jbop.metrics.protocol import CellSums, Estimate, Guard, Terms, Thresholded
from jbop.stats.units import RANGE_ROUNDING

GREATEST_COST = 1e40  # with the greatest weight, third moments stay inside float64

GIVEN = "given"
_FUNCTION = "callable "
_OWN = re.compile(
    r"own (?P<form>loss|mean|figure) (?P<label>.+) "
    r"\[(?P<reads>[A-Z]+), (?P<better>higher|lower), (?P<guard>[A-Z_]+), (?P<width>[\w.+-]+)\]",
    re.DOTALL,
)


@dataclass(frozen=True)
class Measured:
    """What is measured, and how the outcome and the predictions are read for it.

    Attributes:
        title: The user's name for given costs or scores.
    """

    metric: Metric
    reading: Reading
    title: str | None = None

    @classmethod
    def of(
        cls,
        metric: Metric,
        *,
        threshold: Any = 0.5,
        loss_range: Any = None,
        score_range: Any = None,
        name: Any = None,
        positive: Any = None,
        classes: Any = None,
    ) -> "Measured":
        metric = configured(metric, threshold=threshold, loss_range=loss_range, score_range=score_range)
        if name is not None and metric.reads is not Reads.COSTS:
            raise InputError("applies only to costs or scores that are given in place of predictions", "name")
        reading = Reading.checked(metric.reads, positive, classes)
        if isinstance(metric, Thresholded):
            # At the default, the metrics of decisions all read alike, and so share their sums.
            takes_markers = metric.takes_markers and metric.threshold != 0.5
            reading = replace(reading, thresholds=metric.thresholds, takes_markers=takes_markers)
        if metric.reads is Reads.COSTS:
            reading = replace(reading, given_range=given_range(metric))
        return cls(metric, reading, None if name is None else check_name(name, "name"))

    @classmethod
    def chosen(cls, loss: Loss | None, metric: Loss | None = None, **options: Any) -> "Measured":
        """What the user's `loss` or `metric` asks for. With neither, the costs are given."""
        return cls.of(chosen(loss, metric), **options)

    @classmethod
    def stored(cls, name: str, /, **options: Any) -> "Measured":
        """The inverse of `name`. A user's own code is not stored, so it comes back as a stand-in."""
        if name == GIVEN:
            return cls.of(GivenCosts(), **options)
        if name.startswith(_FUNCTION):
            return cls.of(StoredFunction(_is_absent, name.removeprefix(_FUNCTION)), **options)
        if own := _OWN.fullmatch(name):
            return cls.of(_stand_in(own), **options)
        if name != SCORE and name.partition("(")[0] not in BUILT_IN:
            raise InputError(f"there is no loss or metric {name!r}")
        return cls.of(as_metric(name, "metric"), **options)

    def with_code(self, loss: Loss) -> "Measured":
        """In place of a stand-in, the user's own function or object, with the options that were stored."""
        threshold = 0.5 if self.threshold is None else self.threshold
        given = as_metric(loss, "loss")
        if Measured.of(given).name != self.name:
            raise InputError(f"is not the one that this was started with, {self.label!r}", "loss")
        ranges = {"loss_range": self.loss_range, "score_range": self.score_range}
        return replace(self, metric=configured(given, threshold=threshold, **ranges))

    @property
    def is_stand_in(self) -> bool:
        return isinstance(self.metric, StoredFunction | StandIn)

    @property
    def label(self) -> str:
        """What the user calls it."""
        if isinstance(self.metric, GivenCosts):
            return SCORE if self.are_scores else GIVEN
        return (
            self.metric.label if isinstance(self.metric, StoredFunction | StandIn) else name_of(self.metric)
        )

    @property
    def name(self) -> str:
        """As results store it. That of a user's own metric also says what a result needs to know of it."""
        metric = self.metric
        if isinstance(metric, FunctionLoss):
            return _FUNCTION + self.label
        if not self.is_own:
            return self.label
        form = "loss" if isinstance(metric, MeanLoss) else "mean" if metric.is_mean else "figure"
        plain = replace(metric, loss_range=None) if isinstance(metric, MeanLoss) else metric
        better = "higher" if metric.higher_is_better else "lower"
        return f"own {form} {self.label} [{metric.reads.name}, {better}, {plain.guard.name}, {float(plain.width)!r}]"

    @property
    def is_own(self) -> bool:
        """Whether a user wrote its class."""
        return not (is_built_in(self.metric) or isinstance(self.metric, GivenCosts | FunctionLoss))

    @property
    def is_loss(self) -> bool:
        """Whether it is stored under `loss` rather than under `metric`."""
        return takes_range(self.metric) or self.needs_all_rows

    @property
    def needs_all_rows(self) -> bool:
        """Whether a row's costs depend on the other rows of its group."""
        return isinstance(self.metric, Auc)

    @property
    def counts_one_class(self) -> bool:
        """Whether it is a mean over only the events, or only the others."""
        return isinstance(self.metric, MeanOfDecisions) and not self.metric.counts(np.arange(2)).all()

    @property
    def reads(self) -> Reads:
        return self.metric.reads

    @property
    def are_scores(self) -> bool:
        """Whether each row's score is given, where higher is better."""
        return isinstance(self.metric, GivenScores)

    @property
    def loss_range(self) -> tuple[float, float] | None:
        return None if self.are_scores else declared_range(self.metric)

    @property
    def score_range(self) -> tuple[float, float] | None:
        costs = declared_range(self.metric)
        return mirrored(costs) if costs and self.are_scores else None

    @property
    def row_value(self) -> str:
        """What a row has one of, in messages and in the name of the option for its range."""
        return "score" if self.are_scores else "loss"

    def as_given(self, cost: Any) -> Any:
        """A cost with the sign that the user knows it by."""
        return 0.0 - cost if self.are_scores else cost

    @property
    def threshold(self) -> float | list[float] | None:
        """As the user would write it, or None if it is the default."""
        first, second = self.reading.thresholds
        if first != second:
            return [first, second]
        return None if first == 0.5 else first

    @property
    def cost_limits(self) -> tuple[float, float, str] | None:
        """If costs need checking: the least, the greatest, and words that complete "Costs must …"."""
        if (declared := declared_range(self.metric)) is not None:
            low, high = declared
            rounding = RANGE_ROUNDING * max(abs(low), abs(high))
            wanted = f"lie in the {self.row_value}_range {self.score_range or self.loss_range}"
            return max(low - rounding, -GREATEST_COST), min(high + rounding, GREATEST_COST), wanted
        if self.metric.guard is Guard.SEEN or self.is_own:
            return -GREATEST_COST, GREATEST_COST, f"be finite and within ±{GREATEST_COST:g}"
        return None

    @property
    def summary_kind(self) -> Any:
        """Those for which this is equal have the same sums."""
        if isinstance(self.metric, DecisionMetric):
            return DecisionMetric, self.reading
        return (id(self.metric.function), self.loss_range) if isinstance(self.metric, FunctionLoss) else self

    def check_merges(self) -> None:
        """For rows that come a part at a time."""
        if self.needs_all_rows:
            raise InputError(f"{self.label!r} needs all rows at once; use jbop.audit", "loss")


@dataclass(frozen=True)
class StoredFunction(FunctionLoss):
    """A user's function, of which only the name was stored."""

    label: str


@dataclass(frozen=True)
class StandIn(Metric):
    """What a result stored of a user's own metric: enough to word it, but not to compute it."""

    label: str
    traits: tuple[Reads, bool, Guard, float] = field(repr=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "reads", self.traits[0])
        object.__setattr__(self, "higher_is_better", self.traits[1])

    @property
    def guard(self) -> Guard:
        return self.traits[2]

    @property
    def width(self) -> float:
        return self.traits[3]

    def terms(self, y: AnyArray, generic: AnyArray, personalized: AnyArray) -> list[Terms]:
        return _is_absent()

    def estimate(self, sums: CellSums) -> Estimate:
        return _is_absent()


@dataclass(frozen=True)
class _StandInFigure(StandIn, Thresholded):
    pass


class _StandInMean(_StandInFigure):
    is_mean = True


@dataclass(frozen=True)
class _StandInLoss(StandIn, MeanLoss, Thresholded):
    """The sums of a loss are enough to audit it."""

    @property
    def guard(self) -> Guard:
        return self.traits[2] if self.loss_range is None else Guard.RANGE

    @property
    def width(self) -> float:
        declared = math.inf if self.loss_range is None else self.loss_range[1] - self.loss_range[0]
        return min(self.traits[3], declared)

    def cost(self, y: AnyArray, prediction: AnyArray) -> AnyArray:
        return _is_absent()

    def estimate(self, sums: CellSums) -> Estimate:
        return MeanLoss.estimate(self, sums)


def _stand_in(own: re.Match[str]) -> Metric:
    if (
        own["reads"] not in Reads.__members__
        or own["guard"] not in Guard.__members__
        or not float(own["width"]) >= 0
    ):
        raise InputError(f"there is no loss or metric {own[0]!r}")
    kind = {"loss": _StandInLoss, "mean": _StandInMean, "figure": _StandInFigure}[own["form"]]
    return kind(
        own["label"],
        (Reads[own["reads"]], own["better"] == "higher", Guard[own["guard"]], float(own["width"])),
    )


def _is_absent(*_: Any) -> Any:
    raise InputError("a file does not hold the code of your own loss or metric; pass it again")
