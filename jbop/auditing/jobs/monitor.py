"""Watching a deployed model, batch after batch."""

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
from jbop.auditing.inference.options import Inference, measured_of
from jbop.auditing.inputs.checked_rows import CheckedRows
from jbop.auditing.inputs.fingerprints import Fingerprint
from jbop.auditing.inputs.groups import (
    ANY,
    check_group_sizes,
    group_argument,
    in_order,
    key_order,
    lookalikes,
    named_key,
)
from jbop.auditing.inputs.identity import recognized
from jbop.auditing.inputs.labels import Label
from jbop.auditing.inputs.scored_rows import MODELS, read_models, score_rows
from jbop.auditing.inputs.survival import refuse_survival
from jbop.auditing.jobs.conclusion import checked_groups
from jbop.auditing.json_records import parse_json
from jbop.auditing.measured import Measured
from jbop.auditing.options import DECLARED, MONITOR, Options, takes
from jbop.auditing.results.atomic_write import write_whole
from jbop.auditing.results.monitor import (
    Alarm,
    MonitorSettings,
    MonitorState,
    WatchedBatch,
    monitor_from_dict,
    monitor_to_dict,
)
from jbop.auditing.results.result import Destination, Result
from jbop.auditing.summaries.summarize import summarize
from jbop.auditing.summaries.summary import LabelledSummary
from jbop.auditing.views.metric_words import words_of
from jbop.metrics.names import METRICS, Loss
from jbop.stats.anytime import STAKES, alarm_step, log_evidence
from jbop.stats.gaffke import three_point_table
from jbop.stats.inference.evidence import Design, gather_evidence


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
        metric='In its place: `"accuracy"`, `"recall"`, `"specificity"`, `"net_benefit"` or `"selection_rate"`. With '
        '`"score"` and a `score_range`, the batches hold scores, and their `y` is None.',
        alpha="The accepted chance of ever raising a false alarm.",
        bins='For a numeric group column, its cuts, as in `{"age": [30, 50]}`.',
        out_of_fold="Predictions from cross-validation are not independent, so True is refused.",
    )
    def __init__(self, *, num_groups: int, options: Options) -> None:
        """A monitor that has seen no rows. `num_groups` is how many groups there will ever be."""
        measured = measured_of(options)
        _check_watchable(measured, options)
        inference = Inference(replace(options, method="anytime", num_groups=num_groups))
        inference.check_margin(measured)
        grouping = inference.suitable_grouping()
        reading = measured.reading
        settings = MonitorSettings(
            measure=measured.name,
            num_groups=inference.groups_allowed_for(0),
            alpha=inference.alpha,
            margin=inference.margin,
            threshold=DECLARED["threshold"].default if measured.threshold is None else measured.threshold,
            loss_range=None if measured.loss_range is None else list(measured.loss_range),
            score_range=None if measured.score_range is None else list(measured.score_range),
            name=measured.title,
            missing=grouping.missing,
            positive=reading.positive,
            classes=None if reading.classes is None else list(reading.classes),
            depth=grouping.depth,
            bins={name: np.asarray(cuts).tolist() for name, cuts in grouping.bins.items()},
        )
        self._state = MonitorState.fresh(settings)
        self._measured = measured

    def update(
        self,
        y: Any,
        generic: Any,
        personalized: Any,
        groups: Any,
        *,
        label: Any = None,
        source: str | None = None,
        weights: Any = None,
        clusters: Any = None,
    ) -> "Monitor":
        """A new monitor that has also seen this batch. This one stays as it is.

        `label` names the batch, by default by its number and its `source`, such as a file's name. A batch whose rows
        or label came before is refused, and so are `weights` and `clusters`. But with under 32 kinds of rows, two
        batches can be equal by chance, so there a new `label` admits the same rows again.
        """
        refuse_tracers((y, generic, personalized, groups), "a monitor", "jbop.stats.anytime_bounds")
        refuse_survival(y, "a monitor")
        for argument, column in (("weights", weights), ("clusters", clusters)):
            if column is not None:
                raise InputError(
                    "cannot be monitored: the alarm is proven only for independent, unweighted rows", argument
                )
        state, measured = self._state, self._measured
        if measured.is_stand_in:
            raise InputError(
                "a saved monitor does not hold its loss function",
                remedy=Remedy("load it with {}", Option("loss")),
            )
        state.settings.inference.check_margin(measured)
        models = dict(zip(MODELS, (generic, personalized), strict=True))
        rows = read_models(y, models, groups, None, None, [measured.reading], state.settings.grouping)
        check_group_sizes(np.array([len(rows)]), rows.given)
        rows = _with_known_labels(state, rows)
        fingerprint = Fingerprint.of(rows)
        unnamed = f"batch {len(state.batches) + 1}" + (f" ({source})" if source else "")
        name = unnamed if label is None else str(label)
        _check_new(state, name, label is not None, fingerprint)
        summary = summarize(measured, score_rows(rows, MODELS, measured.reading, state.classes))
        # A batch may lack a class, so its labels are judged together with all that came before.
        summary = replace(summary, classes=state.classes | summary.classes)
        updated = copy.copy(self)
        updated._state = _with_batch(state, summary, name, fingerprint)
        return updated

    @property
    def alarms(self) -> tuple[Alarm, ...]:
        """Each harmed group's `key`, with the `label` and number (`batch`) of the batch that showed it. They stay."""
        return self._state.alarms

    @property
    def unwatched(self) -> list[dict[str, Label]]:
        """The keys of the groups whose rows were all dropped from the last batch, which says nothing about them."""
        batches = self._state.batches
        return [dict(key) for key in batches[-1].unwatched] if batches else []

    @property
    def settings(self) -> dict[str, Any]:
        return msgspec.to_builtins(self._state.settings)

    def to_dict(self) -> dict[str, Any]:
        """The whole state, as plain JSON data."""
        return monitor_to_dict(self._state)

    @classmethod
    def from_dict(cls, data: dict[str, Any], *, loss: Loss | None = None) -> "Monitor":
        """Read back what `to_dict` gave. If the loss or metric is your own, give it again as `loss`."""
        monitor = object.__new__(cls)
        monitor._state = monitor_from_dict(data)
        stored = monitor._state.settings.measured
        monitor._measured = stored if loss is None else stored.with_code(loss)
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


def _check_watchable(measured: Measured, options: Options) -> None:
    if not measured.metric.is_mean:
        others = ", ".join(name for name, kind in METRICS.items() if kind.is_mean)
        raise InputError(
            f"{words_of(measured).title} cannot be monitored, since no row has one by itself; use a loss, or {others}",
            "metric",
        )
    if np.isinf(measured.metric.width):
        noun = measured.row_value
        remedy = Remedy(
            "declare its least and greatest value with {}, and cap it if it has none", Option(f"{noun}_range")
        )
        argument = "loss" if measured.is_loss else "metric"
        raise InputError(f"a monitor needs a {noun} with a known range", argument, remedy=remedy)
    if options.out_of_fold:
        raise InputError(
            "a monitor needs independent rows, which out-of-fold predictions are not", "out_of_fold"
        )


def _with_known_labels(state: MonitorState, rows: CheckedRows) -> CheckedRows:
    """A group that went on under another form of its label would lose its evidence."""
    if state.columns and set(state.columns) != set(rows.group_labels):
        raise InputError(
            f"has the columns {list(rows.group_labels)}, but the earlier batches had {state.columns}",
            "groups",
        )
    kept = dict(rows.group_labels)
    lost = dict(rows.lost_labels or {})
    for name in state.columns:
        if name in rows.options.bins:
            continue
        known = {key[name] for key in state.keys if name in key}
        arriving = set(kept[name].used())
        if lost:
            arriving |= set(lost[name].used()) - {None}
        renamed = recognized(known, arriving, group_argument(name), "monitor")
        kept[name] = kept[name].renamed(renamed)
        if lost:
            lost[name] = lost[name].renamed(renamed)
    return replace(rows, group_labels=kept, lost_labels=lost or None)


def _check_new(state: MonitorState, label: str, is_named: bool, fingerprint: Fingerprint) -> None:
    """Rows that count twice raise false alarms.

    Honest batches with few kinds of rows can be equal, so among those only a name tells a new one from a retry.
    """
    may_recur = fingerprint.has_few_kinds and is_named
    for number, batch in enumerate(state.batches, 1):
        has_same_rows = batch.holds(fingerprint)
        if batch.label != label and (may_recur or not has_same_rows):
            continue
        known = f"batch {number} ({batch.label!r})"
        if any(alarm.batch == number for alarm in state.alarms):
            known += ", which raised an alarm"
        if not has_same_rows:
            raise InputError(f"the name is that of {known}; if these rows are new, give them another")
        fault = f"these rows are those of {known}, and must not count twice; nothing was changed"
        if fingerprint.has_few_kinds:
            fault += ". If they are new and only happen to be equal, give the batch a name of its own"
        raise InputError(fault)


def _with_batch(
    state: MonitorState, summary: LabelledSummary, label: str, fingerprint: Fingerprint
) -> MonitorState:
    number = len(state.batches) + 1
    sums, overall = checked_groups(summary)
    columns = state.columns or list(summary.columns)
    keys, places = _with_keys(state, columns, [named_key(summary.columns, key) for key in sums.keys])
    lost = sorted(summary.lost_keys.difference(sums.keys), key=key_order(summary.columns, summary.orders))
    (gain,) = sums.totals.figures.parts
    sample = gather_evidence(sums.totals, gain, Design(), np.zeros(len(places))).units.sample
    values, counts = np.zeros((2, len(keys), 3))
    units, bop = np.zeros((2, len(keys)))
    values[places], counts[places] = three_point_table(sample, -gain.width, gain.width)
    units[places], bop[places] = sample.size, sample.mean

    # A new group starts as if it had been there all along, with no rows.
    idle = np.full(len(STAKES), -np.inf)
    for earlier in range(1, number if len(keys) > len(state.keys) else 0):
        idle = alarm_step(idle, earlier, np.zeros(1), np.zeros(1), 0.0, 1.0)
    log_wealth = np.array(state.log_wealth + [idle.tolist()] * (len(keys) - len(state.keys)))
    log_wealth = alarm_step(log_wealth, number, values, counts, state.settings.margin, gain.width)

    rows = int(overall.totals.count[0])
    batch = WatchedBatch(
        label,
        fingerprint.exact,
        rows,
        summary.given - rows,
        units.astype(int).tolist(),
        [mean if count else None for mean, count in zip(bop.tolist(), units, strict=True)],
        log_evidence(log_wealth).tolist(),
        fingerprint.sketch,
        [in_order(named_key(summary.columns, key), columns) for key in lost],
    )
    return msgspec.structs.replace(
        state,
        columns=columns,
        classes=summary.classes,
        keys=keys,
        log_wealth=log_wealth.tolist(),
        batches=[*state.batches, batch],
    )


def _with_keys(
    state: MonitorState, columns: list[str], arriving: list[dict[str, Label]]
) -> tuple[list[dict[str, Label]], list[int]]:
    """The groups seen so far, and the place among them of each that arrives."""

    def ordered(key: dict[str, Label]) -> tuple:
        return tuple(key.get(name, ANY) for name in columns)

    place_of = {ordered(key): place for place, key in enumerate(state.keys)}
    places = [place_of.setdefault(ordered(key), len(place_of)) for key in arriving]
    if pair := lookalikes(list(place_of)):
        raise InputError(
            f"has the labels {pair[0]!r} and {pair[1]!r}, which look alike; spell them one way", "groups"
        )
    state.settings.inference.groups_allowed_for(len(place_of))
    return [named_key(columns, key) for key in place_of], places
