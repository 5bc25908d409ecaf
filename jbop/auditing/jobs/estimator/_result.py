"""An audit that keeps the folds' models and their out-of-fold predictions."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from jbop._errors import InputError, Remedy
from jbop.auditing.inference.options import Inference, measured_of
from jbop.auditing.inputs.scored_rows import MODELS
from jbop.auditing.jobs.blend import safe_blend
from jbop.auditing.jobs.estimator._models import FittedPair
from jbop.auditing.jobs.estimator._outputs import Outputs
from jbop.auditing.jobs.estimator._validation import Validation
from jbop.auditing.jobs.gate import GateRules, candidate_argument, gate_metrics
from jbop.auditing.measured import Measured
from jbop.auditing.options import BLEND, DESIGN, GATE, GROUPING, MEASURE, Options
from jbop.auditing.results.audit import Audit
from jbop.auditing.results.blend import Blend
from jbop.auditing.results.gate import Gate
from jbop.auditing.results.hiding import hidden_audit
from jbop.auditing.summaries.chunks import summarize_chunks
from jbop.auditing.summaries.summary import LabelledSummary
from jbop.metrics.names import Loss, chosen

_CANDIDATE = "personalized"


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class EstimatorAudit(Audit):
    """An `Audit` of out-of-fold predictions. Its JSON and its report hold nothing about single rows.

    Attributes:
        predictions: `y`, `generic`, `personalized`, `groups`, `out_of_fold` and whatever else describes the rows,
            as keywords of `jbop.audit`. The predictions are those that were audited, which are labels if the
            estimator's own decisions were; `gate` takes the right ones for any other measure. A dropped row has none.
        fold: `[rows]`: the fold in which each row was held out, or −1 if it was dropped.
    """

    predictions: dict[str, Any]
    fold: np.ndarray
    _asked: Options
    _threshold: Any
    """The user's, or None for the estimator's own decisions."""
    _groups_are_inputs: bool
    _validation: Validation
    _min_cells: tuple[int, ...] = ()
    """Each that it was hidden with, in turn."""

    def hide_small_groups(self, min_cell: int) -> "EstimatorAudit":
        """As for an `Audit`. Its `gate` is then hidden alike, and a `blend` with a small group is refused.

        It still holds the rows, so share its JSON or its report, and not the object.
        """
        hidden = hidden_audit(self, min_cell)
        return replace(hidden, _min_cells=(*self._min_cells, min_cell))

    def predict(self, x: Any, groups: Any = None, **options: Any) -> np.ndarray:
        """The predictions to serve: `blend(**options)` of the two models, each averaged over the folds.

        They are in the form that the measure takes: values, probabilities or scores, or the label that most folds
        give where the estimator's own decisions were audited.

        Args:
            x: A dataframe like the one that was audited.
            groups: The rows' groups, if the audit's were not given as names of columns of `x`.
            options: As for `blend`. With any, the blend is made again at each call.
        """
        blend, outputs = self._blend(options) if options else self._own_blend
        if groups is None and not self._groups_are_inputs and blend.shared is None:
            raise InputError(
                "must be given, since the audit's groups were not names of columns of x", "groups"
            )
        generic, personalized = self._validation.averaged(x, outputs)
        return blend.predict(generic, personalized, x if groups is None else groups)

    def blend(self, **options: Any) -> Blend:
        """`jbop.safe_blend` of the out-of-fold predictions, with the audit's options unless they are given here.

        Another measure keeps the audit's `threshold`, but not its `margin` or `loss_range`, which are in other units.
        Where `depth` makes the groups overlap, the blend is `shared`.
        """
        blend = (self._blend(options) if options else self._own_blend)[0]
        least = max(self._min_cells, default=0)
        if self._hides_groups or any(group.n < least for group in blend.groups):
            raise InputError(
                f"groups of under {least:,} rows are to be hidden, but a blend shows each group's size, gain and limit",
                remedy=Remedy("serve with predict(), or call blend() on the audit before it is hidden"),
            )
        return blend

    def gate(self, metrics: Sequence[Loss], **options: Any) -> Gate:
        """`jbop.gate` of the out-of-fold predictions, with the one candidate `"personalized"`.

        Each metric gets the estimator's output that it needs. The options are the audit's unless they are given here,
        but its `margin` and `loss_range` apply only to its own measure.
        """
        if unknown := options.keys() - GATE - {"groups"}:
            raise InputError("does not apply to EstimatorAudit.gate", min(unknown))
        if self._hides_groups and (regrouping := options.keys() & {"groups", *GROUPING, *DESIGN}):
            fault = (
                "must stay as it was audited, since other groups or rows could give the hidden groups away"
            )
            raise InputError(fault, min(regrouping))
        rows = {"y": self.predictions["y"], "groups": options.pop("groups", self.predictions["groups"])}
        margin = options.pop("margin", None)
        loss_range = options.pop("loss_range", None)
        has_threshold = "threshold" in options or self._threshold is not None
        # Those that suit only some metrics are given to each in turn.
        asked = replace(self._asked, threshold=Options.threshold, positive=None, epsilon=None)
        asked = replace(asked, **options)
        rows |= {"weights": asked.weights, "clusters": asked.clusters}

        measured: dict[str, Measured] = {}
        chunks: dict[Any, dict[str, Any]] = {}
        for title, each in gate_metrics(metrics, loss_range, asked).items():
            each = Measured.of(each.metric, **self._inherited(each, options))
            outputs = self._validation.outputs_for(each, has_threshold)
            measured[title] = Measured.of(each.metric, **outputs.reading(each))
            generic, personalized = self._validation.columns(outputs, each).values()
            models = {MODELS[0]: generic, candidate_argument(_CANDIDATE): personalized}
            chunks[measured[title].summary_kind] = rows | models
        if margin is None:
            margin = {title: asked.margin for title, each in measured.items() if self._is_own(each)}
        inference = Inference(asked)

        def summarize(jobs: Sequence[tuple[Measured, str]]) -> list[LabelledSummary]:
            return [
                summarize_chunks(
                    [chunks[each.summary_kind]],
                    [(each, (MODELS[0], candidate_argument(name)))],
                    inference.suitable_grouping(),
                    keeps_rows=inference.method.needs_all_rows,
                )[0][0]
                for each, name in jobs
            ]

        gate = GateRules.checked([_CANDIDATE], measured, margin, inference).decide(summarize)
        for min_cell in self._min_cells:
            gate = gate.hide_small_groups(min_cell)
        return gate

    def refit(self) -> FittedPair:
        """Both models fitted anew on all rows, whose `predict(x)` gives the generic and the personalized predictions.

        Neither the verdict nor the blend's guarantee covers this pair: a blend of it can harm a group. Serve
        `predict`, or audit the pair on new rows.
        """
        training = self._validation.training
        outputs = self._validation.outputs_for(measured_of(self._asked), self._threshold is not None)
        return FittedPair(**vars(training.fit(np.arange(len(training.y)))), _outputs=outputs)

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> Audit:
        """A plain `Audit`, since the predictions are not stored."""
        return Audit.from_dict(data)

    @property
    def _hides_groups(self) -> bool:
        return any(group.n is None for group in self.every_group)

    @cached_property
    def _own_blend(self) -> tuple[Blend, Outputs]:
        return self._blend({})

    def _blend(self, given: dict[str, Any]) -> tuple[Blend, Outputs]:
        options = self._asked.keywords(BLEND - MEASURE)
        measure = {name: given[name] for name in ("loss", "metric") if given.get(name) is not None}
        measure = measure or self._asked.keywords(["loss", "metric"])
        plain = Measured.of(chosen(measure.get("loss"), measure.get("metric")))
        if not self._is_own(plain):
            del options["margin"]
        options |= measure | self._inherited(plain, given) | given
        depth = options["depth"]
        if depth is not None and depth < len(self.columns):
            options["shared"] = given.get("shared", True)
        elif not options[
            "shared"
        ]:  # safe in each intersection, a blend is safe in the groups that they make up
            options["depth"] = None
        measured = Measured.chosen(
            **{"loss": None} | {name: options[name] for name in MEASURE & options.keys()}
        )
        outputs = self._validation.outputs_for(measured, "threshold" in given or self._threshold is not None)
        rows = {name: self.predictions[name] for name in ("y", "groups")}
        rows |= self._validation.columns(outputs, measured)
        return safe_blend(**rows | options | outputs.reading(measured)), outputs

    def _inherited(self, measured: Measured, given: dict[str, Any]) -> dict[str, Any]:
        """The audit's options that apply to a measure, and that neither it nor the caller has settled."""
        options: dict[str, Any] = {}
        if measured.reads.has_classes:
            options["positive"] = given.get("positive", self._asked.positive)
        takes_threshold = (
            measured.reads.are_decided and measured.threshold is None and "threshold" not in given
        )
        if takes_threshold and self._threshold is not None:
            options["threshold"] = self._threshold
        if self._is_own(measured) and measured.loss_range is None and "loss_range" not in given:
            options["loss_range"] = measured_of(self._asked).loss_range
        return options

    def _is_own(self, measured: Measured) -> bool:
        """Whether it is what was audited, and so has the same units. Two functions may share a name."""
        own = measured_of(self._asked)
        functions = [getattr(each.metric, "function", None) for each in (measured, own)]
        return measured.name == own.name and functions[0] == functions[1]
