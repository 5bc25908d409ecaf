"""The settings that a result records."""

from typing import Annotated, Any

import msgspec

from jbop.auditing.inference.method import Method
from jbop.auditing.inference.options import Inference
from jbop.auditing.inputs.labels import Label
from jbop.auditing.metrics import GIVEN, metric_named
from jbop.auditing.metrics.metric import Metric
from jbop.auditing.summaries.summary import Summary

_Positive = Annotated[int, msgspec.Meta(ge=1, le=2**53)]


class AuditSettings(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """The options, and what kind of input was audited. A field is stored only if it differs from its default.

    `measure`, `r`, `attributions`, `baseline` and `refits` describe an audit of explanations.
    """

    alpha: float
    margin: float
    epsilon: float | None
    method: str
    seed: int
    loss: str | None
    loss_range: list[float] | None
    missing: str
    positive: Label
    classes: list[Label] | None
    weighted: bool
    clustered: bool
    min_cell: _Positive | None = None
    measure: str | None = None
    r: int | None = None
    attributions: dict[str, str] | None = None
    baseline: dict[str, str] | None = None
    # From here on, the fields came with schema 2.
    metric: str | None = None
    threshold: float | list[float] | None = None
    depth: _Positive | None = None
    bins: dict[str, list[float]] | None = None
    min_rows: int = 0
    out_of_fold: bool = False
    num_groups: _Positive | None = None
    candidates: _Positive = 1
    comparisons: _Positive = 1
    refits: _Positive | None = None

    @classmethod
    def of(cls, summary: Summary, inference: Inference) -> "AuditSettings":
        metric, grouping = summary.metric, summary.grouping
        cuts: dict[str, Any] = grouping.bins
        return cls(
            alpha=inference.alpha,
            margin=inference.margin,
            epsilon=inference.epsilon,
            method=inference.method.name,
            seed=inference.method.seed,
            loss=metric.name if metric.is_loss else None,
            loss_range=None if metric.loss_range is None else list(metric.loss_range),
            missing=grouping.missing,
            positive=metric.reading.positive,
            classes=None if metric.reading.classes is None else list(metric.reading.classes),
            weighted=summary.is_weighted,
            clustered=summary.is_clustered,
            metric=None if metric.is_loss else metric.name,
            threshold=metric.threshold,
            depth=grouping.depth,
            bins={name: list(each) for name, each in cuts.items()} or None,
            min_rows=inference.min_rows,
            out_of_fold=inference.out_of_fold,
            num_groups=inference.num_groups,
            candidates=inference.candidates,
            comparisons=inference.comparisons,
        )

    @property
    def needs_schema_2(self) -> bool:
        later = self.__struct_fields__[self.__struct_fields__.index("metric") :]
        return not msgspec.to_builtins(self).keys().isdisjoint(later)

    @property
    def has_design(self) -> bool:
        return self.weighted or self.clustered

    @property
    def measured(self) -> Metric:
        return metric_named(
            self.metric or self.loss or GIVEN,
            loss_range=self.loss_range,
            positive=self.positive,
            classes=self.classes,
            threshold=0.5 if self.threshold is None else self.threshold,
        )

    @property
    def bounded_by(self) -> Method:
        return Inference.checked(
            self.alpha, self.margin, self.epsilon, self.method, self.seed, num_groups=self.num_groups
        ).method
