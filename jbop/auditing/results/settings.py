"""The settings that a result records."""

import sys
from typing import Annotated, Any, Literal

import msgspec

from jbop.auditing.inference.method import Method
from jbop.auditing.inference.options import Inference
from jbop.auditing.inputs.labels import Label
from jbop.auditing.measured import GIVEN, Measured
from jbop.auditing.options import DECLARED, DESIGN, TYPES, Options
from jbop.auditing.summaries.summary import LabelledSummary

_Positive = Annotated[int, msgspec.Meta(ge=1, le=2**53)]

# Every stored result has these. Any other option is stored only if it differs from its default.
_ALWAYS_STORED = (
    "alpha",
    "margin",
    "epsilon",
    "method",
    "seed",
    "loss",
    "loss_range",
    "missing",
    "positive",
    "classes",
)
# These are stored as the summary has them, and are None where they played no part.
_AS_SUMMARIZED = {
    "loss": str | None,
    "metric": str | None,
    "loss_range": list[float] | None,
    "score_range": list[float] | None,
    "name": str | None,
    "positive": Label,
    "classes": list[Label] | None,
    "threshold": float | list[float] | None,
    "bins": dict[str, list[float]] | None,
}
_STORED = (*_ALWAYS_STORED, *(name for name in DECLARED if name not in (*_ALWAYS_STORED, *DESIGN)))


def _stored_field(name: str) -> tuple:
    kind = _AS_SUMMARIZED.get(name, TYPES[name])
    if name in _ALWAYS_STORED:
        return name, kind
    return name, kind, None if name in _AS_SUMMARIZED else DECLARED[name].default


_StoredOptions: Any = msgspec.defstruct(
    "StoredOptions",
    map(_stored_field, _STORED),
    frozen=True,
    kw_only=True,
    forbid_unknown_fields=True,
    omit_defaults=True,
)


class AuditSettings(_StoredOptions, kw_only=True):  # type: ignore[call-arg]
    """Each of the `Options` under its own name, and what kind of input was audited.

    `measure`, `r`, `attributions`, `baseline` and `refits` describe an audit of explanations, and `horizon` and
    `strata` a censored outcome. `labels` counts the rows that were chosen for a label, among the `informative` ones.
    `coded_feature` is one that equals its baseline in all rows of one group and in none of another.
    `na` and `spellings` say how the command read a blend's labels, so that they are read alike when it is served.
    """

    weighted: bool
    clustered: bool
    min_cell: _Positive | None = None
    measure: str | None = None
    r: int | None = None
    attributions: dict[str, str] | None = None
    baseline: dict[str, str] | None = None
    candidates: _Positive = 1
    comparisons: _Positive = 1
    refits: _Positive | None = None
    labels: _Positive | None = None
    informative: _Positive | None = None
    horizon: Annotated[float, msgspec.Meta(gt=0, le=sys.float_info.max)] | None = None
    strata: list[str] | None = None
    coded_feature: str | None = None
    na: list[str] | None = None
    spellings: Literal["merge"] | None = None

    @classmethod
    def of(cls, summary: LabelledSummary, inference: Inference) -> "AuditSettings":
        measured, grouping, censoring = summary.measured, summary.grouping, summary.censoring
        cuts: dict[str, Any] = grouping.bins
        summarized = {
            "loss": measured.name if measured.is_loss else None,
            "metric": None if measured.is_loss else measured.name,
            "loss_range": None if measured.loss_range is None else list(measured.loss_range),
            "score_range": None if measured.score_range is None else list(measured.score_range),
            "name": measured.title,
            "positive": measured.reading.positive,
            "classes": None if measured.reading.classes is None else list(measured.reading.classes),
            "threshold": measured.threshold,
            "missing": grouping.missing,
            "depth": grouping.depth,
            "bins": {name: list(each) for name, each in cuts.items()} or None,
        }
        return cls(
            **inference.options.keywords(_STORED) | summarized,
            weighted=summary.is_weighted,
            clustered=summary.is_clustered,
            labels=summary.chosen and summary.chosen[0],
            informative=summary.chosen and summary.chosen[1],
            candidates=inference.candidates,
            comparisons=inference.comparisons,
            horizon=censoring.horizon if censoring else None,
            strata=list(censoring.strata) if censoring and censoring.strata else None,
        )

    @property
    def has_design(self) -> bool:
        return self.weighted or self.clustered

    @property
    def measured(self) -> Measured:
        return Measured.stored(
            self.metric or self.loss or GIVEN,
            loss_range=self.loss_range,
            score_range=self.score_range,
            name=self.name,
            positive=self.positive,
            classes=self.classes,
            threshold=Options.threshold if self.threshold is None else self.threshold,
        )

    @property
    def inference(self) -> Inference:
        """The stored options pass the same checks as those of a call."""
        stored = {name: value for name in _STORED if (value := getattr(self, name)) is not None}
        return Inference(Options(**stored), self.candidates, self.comparisons)

    @property
    def bounded_by(self) -> Method:
        return self.inference.method
