"""The monitor that users get."""

import copy
import json
import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from jbop._checks import refuse_tracers
from jbop._errors import InputError, Option, Remedy
from jbop.auditing.inference.options import Inference, metric_of
from jbop.auditing.inputs.groups import check_group_sizes
from jbop.auditing.inputs.scored_rows import MODELS, read_models, score_rows
from jbop.auditing.jobs.monitor._fingerprint import fingerprint
from jbop.auditing.jobs.monitor._watching import check_new, with_batch
from jbop.auditing.json_records import parse_json
from jbop.auditing.metrics import METRICS, Loss
from jbop.auditing.metrics.losses import FunctionLoss
from jbop.auditing.metrics.metric import Metric
from jbop.auditing.options import DECLARED, MONITOR, Options, takes
from jbop.auditing.results.atomic_write import write_whole
from jbop.auditing.results.monitor import (
    Alarm,
    MonitorSettings,
    MonitorState,
    monitor_from_dict,
    monitor_to_dict,
)
from jbop.auditing.results.result import Destination, Result
from jbop.auditing.summaries.summarize import summarize


class Monitor(Result):
    """Watches a deployed model, and raises an alarm once it is shown to harm a group.

    If no group loses more than `margin` in any batch, the chance of ever raising an alarm is at most `alpha`. That
    needs independent, unweighted rows, each in one batch only, and a loss with a known range.

    >>> monitor = Monitor(loss="zero_one", num_groups=2)
    >>> monitor = monitor.update([1] * 40, [1] * 40, [1, 0] * 20, ["a", "b"] * 20, label="week 1")
    >>> monitor.alarms
    (Alarm(key={'group': 'b'}, label='week 1', batch=1),)
    """

    _job = "monitor"

    @takes(
        MONITOR,
        loss='`"zero_one"` or `"brier"`, or any other loss with a `loss_range`. With neither this nor `metric`, the '
        "batches hold costs, and their `y` is None.",
        metric='In its place: `"accuracy"`, `"recall"`, `"specificity"` or `"net_benefit"`.',
        alpha="The accepted chance of ever raising a false alarm.",
        bins='For a numeric group column, its cuts, as in `{"age": [30, 50]}`.',
        out_of_fold="Predictions from cross-validation are not independent, so True is refused.",
    )
    def __init__(self, *, num_groups: int, options: Options) -> None:
        """A monitor that has seen no rows. `num_groups` is how many groups there will ever be."""
        measured = metric_of(options)
        _check_watchable(measured, options)
        inference = Inference(replace(options, method="anytime", num_groups=num_groups))
        grouping = inference.suitable_grouping()
        reading = measured.reading
        settings = MonitorSettings(
            measure=measured.name,
            num_groups=inference.groups_allowed_for(0),
            alpha=inference.alpha,
            margin=inference.margin,
            threshold=DECLARED["threshold"].default if measured.threshold is None else measured.threshold,
            loss_range=None if measured.loss_range is None else list(measured.loss_range),
            missing=grouping.missing,
            positive=reading.positive,
            classes=None if reading.classes is None else list(reading.classes),
            depth=grouping.depth,
            bins={name: np.asarray(cuts).tolist() for name, cuts in grouping.bins.items()},
        )
        self._state = MonitorState.fresh(settings)
        self._metric = measured

    def update(
        self,
        y: Any,
        generic: Any,
        personalized: Any,
        groups: Any,
        *,
        label: Any = None,
        weights: Any = None,
        clusters: Any = None,
    ) -> "Monitor":
        """A new monitor that has also seen this batch. This one stays as it is.

        `label` names the batch, by default by its number. A batch whose rows or label came before is refused, and so
        are `weights` and `clusters`.
        """
        refuse_tracers((y, generic, personalized, groups), "a monitor", "jbop.stats.anytime_bounds")
        for argument, column in (("weights", weights), ("clusters", clusters)):
            if column is not None:
                raise InputError(
                    "cannot be monitored: the alarm is proven only for independent, unweighted rows", argument
                )
        state, metric = self._state, self._metric
        if isinstance(metric, FunctionLoss) and metric.function is None:
            raise InputError(
                "a saved monitor does not hold its loss function",
                remedy=Remedy("load it with {}", Option("loss")),
            )
        models = dict(zip(MODELS, (generic, personalized), strict=True))
        rows = read_models(y, models, groups, None, None, [metric.reading], state.settings.grouping)
        check_group_sizes(np.array([len(rows)]), rows.given)
        names = f"batch {len(state.batches) + 1}" if label is None else str(label), fingerprint(rows)
        check_new(state, *names)
        updated = copy.copy(self)
        updated._state = with_batch(
            state, summarize(metric, score_rows(rows, MODELS, metric.reading)), *names
        )
        return updated

    @property
    def alarms(self) -> tuple[Alarm, ...]:
        """Each harmed group's `key`, with the `label` and number (`batch`) of the batch that showed it. They stay."""
        return self._state.alarms

    @property
    def settings(self) -> dict[str, Any]:
        return msgspec.to_builtins(self._state.settings)

    def to_dict(self) -> dict[str, Any]:
        """The whole state, as plain JSON data."""
        return monitor_to_dict(self._state)

    @classmethod
    def from_dict(cls, data: dict[str, Any], *, loss: Loss | None = None) -> "Monitor":
        """Read back what `to_dict` gave. If the loss is your own function, give it again as `loss`."""
        monitor = object.__new__(cls)
        monitor._state = monitor_from_dict(data)
        monitor._metric = monitor._state.settings.measured(loss if callable(loss) else None)
        if loss is not None and metric_of(Options(loss=loss)).name != monitor._metric.name:
            raise InputError(
                f"is not the one that this monitor was started with, {monitor._metric.name!r}", "loss"
            )
        return monitor

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write `to_dict()` as JSON, whole or not at all."""
        write_whole(path, json.dumps(self.to_dict(), allow_nan=False))

    @classmethod
    def load(cls, path: str | os.PathLike[str], *, loss: Loss | None = None) -> "Monitor":
        return cls.from_dict(parse_json(Path(path).read_bytes(), "monitor"), loss=loss)

    def to_html(self, path: Destination = None, *, title: str | None = None) -> str:
        """A report that plots each group's gain and evidence over time. It needs the `cli` extra."""
        return self._to_page(path, title=title)

    @property
    def _figures(self) -> MonitorState:
        return self._state

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Monitor) and self._state == other._state


def _check_watchable(metric: Metric, options: Options) -> None:
    if not metric.is_mean:
        others = ", ".join(name for name, kind in METRICS.items() if kind.is_mean and not kind.is_loss)
        raise InputError(
            f"{metric.title} cannot be monitored, since no row has one by itself; use a loss, or {others}",
            "metric",
        )
    if np.isinf(metric.width):
        remedy = Remedy(
            "declare its least and greatest value with {}, and cap it if it has none", Option("loss_range")
        )
        raise InputError("a monitor needs a loss with a known range", "loss", remedy=remedy)
    if options.out_of_fold:
        raise InputError(
            "a monitor needs independent rows, which out-of-fold predictions are not", "out_of_fold"
        )
