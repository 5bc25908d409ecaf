"""Choosing the rows that are worth a label, and auditing them once they have one."""

import json
import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from jbop import metrics
from jbop._checks import refuse_tracers
from jbop._errors import InputError, Option, Remedy
from jbop.auditing.inference.options import Inference, grouping_of, measured_of
from jbop.auditing.inputs.groups import GroupingOptions, check_group_sizes, named_key
from jbop.auditing.inputs.labels import Labels, encode_labels
from jbop.auditing.inputs.options import check_whole
from jbop.auditing.inputs.pool import read_pool, spreads
from jbop.auditing.inputs.scored_rows import MODELS, ScoredRows, read_models, score_rows
from jbop.auditing.inputs.subgroups import lost_keys
from jbop.auditing.jobs.conclusion import audit_of
from jbop.auditing.json_records import parse_json, to_plain
from jbop.auditing.measured import Measured
from jbop.auditing.options import CHOICE, CHOSEN_AUDIT, Options, takes
from jbop.auditing.results.atomic_write import write_whole
from jbop.auditing.results.audit import Audit
from jbop.auditing.results.choice import (
    NOUN,
    VERSION,
    ChoiceSettings,
    ChoiceState,
    GroupChoice,
    StoredPredictions,
    choice_from_dict,
)
from jbop.auditing.results.result import Result
from jbop.auditing.summaries.clusters import ClusterTotals
from jbop.auditing.summaries.summary import Groups, LabelledSummary
from jbop.auditing.summaries.terms import row_terms
from jbop.auditing.summaries.totals import pooled, stacked
from jbop.stats import Moments, Summary
from jbop.stats.priority import equal_parts, highest_priorities

_COVERED = (metrics.ZeroOne, metrics.Accuracy, metrics.NetBenefit, metrics.Brier, metrics.LogLoss)
_LEAST_LABELS = 2  # with one, the estimate's variance is infinite


class LabelChoice(Result):
    """The rows of a pool that are worth a label. `choose_labels` makes one. Print it, or show it in a notebook."""

    _job = "choice"

    def __init__(self, state: ChoiceState) -> None:
        self._state = state

    @property
    def rows(self) -> np.ndarray:
        """The positions to label, among the rows given, in rising order."""
        return np.array(self._state.rows, np.intp)

    @property
    def groups(self) -> tuple[GroupChoice, ...]:
        """Each with its `key`, its `n` rows, how many of them are `informative`, and its number of `labels`."""
        return tuple(self._state.groups)

    @takes(CHOSEN_AUDIT)
    def audit(self, y: Any, *, options: Options) -> Audit:
        """The audit of the whole pool, from the labels of `rows`, in that order. It estimates only the difference.

        Give `positive` or `classes` here if the labels need them and the choice was made without.
        """
        return audit_of(self._summarize(y, options), Inference(options))

    def _summarize(self, y: Any, options: Options) -> LabelledSummary:
        state = self._state
        measured = _with_classes(state, options)
        models = {"generic": state.generic.column, "personalized": state.personalized.column}
        y = _checked_labels(y, state)
        rows = read_models(
            y, models, np.zeros(len(y), np.int8), None, None, [measured.reading], GroupingOptions()
        )
        return _summary(state, measured, score_rows(rows, MODELS, measured.reading))

    def to_dict(self) -> dict[str, Any]:
        """Plain JSON data. It holds the chosen rows' groups and predictions."""
        return to_plain(self._state)

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> "LabelChoice":
        return cls(choice_from_dict(data))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write `to_dict()` as JSON, whole or not at all."""
        write_whole(path, json.dumps(self.to_dict(), allow_nan=False))

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "LabelChoice":
        return cls.from_dict(parse_json(Path(path).read_bytes(), NOUN))

    @property
    def _figures(self) -> ChoiceState:
        return self._state

    def __eq__(self, other: object) -> bool:
        return isinstance(other, LabelChoice) and self._state == other._state


@takes(
    CHOICE,
    loss='`"zero_one"`, `"brier"` or `"log"`.',
    metric='In its place: `"accuracy"` or `"net_benefit"`.',
    seed="Of the choice. With the same pool and seed, a larger budget keeps every row of a smaller one.",
)
def choose_labels(
    generic: Any, personalized: Any, groups: Any, *, labels: int, options: Options
) -> LabelChoice:
    """Which rows of an unlabelled pool are worth a label, if `labels` can be had for all groups together?

    Where two models agree, a label says nothing about which is better. Each group gets an equal part of the budget,
    and passes on what it cannot use. The more a row's label could say, the likelier it is to be chosen.

    >>> chosen = choose_labels([1, 1, 0, 0], [1, 0, 0, 1], ["a", "a", "b", "b"], loss="zero_one", labels=10)
    >>> chosen.rows.tolist(), [group.bop for group in chosen.audit([0, 0]).groups]
    ([1, 3], [0.5, -0.5])
    """
    refuse_tracers((generic, personalized, groups), "jbop.choose_labels", "jbop.stats.audit_predictions")
    measured = measured_of(options)
    _check_covered(measured, "loss" if options.metric is None else "metric")
    budget = check_whole(labels, "labels", 1)
    pool = read_pool(generic, personalized, groups, measured.reading, grouping_of(options))
    check_group_sizes(np.array([len(pool)]), pool.given)
    grouping = pool.grouping.tidied(pool.orders)
    sizes = np.bincount(grouping.ids)
    check_group_sizes(sizes, pool.given)

    spread, greatest = spreads(measured.metric, measured.reading, pool)
    informative = np.bincount(grouping.ids[spread > 0], minlength=len(sizes))
    _check_budget(budget, informative)
    parts = equal_parts(budget, informative)
    chosen, cutoffs = highest_priorities(spread, grouping.ids, parts, options.seed)

    reading = measured.reading
    settings = ChoiceSettings(
        measure=measured.name,
        threshold=0.5 if measured.threshold is None else measured.threshold,
        positive=reading.positive,
        classes=None if reading.classes is None else list(reading.classes),
        missing=pool.options.missing,
        bins={name: np.asarray(cuts).tolist() for name, cuts in pool.options.bins.items()},
        labels=budget,
        seed=options.seed,
    )
    figures = zip(
        grouping.keys, *(each.tolist() for each in (sizes, informative, parts, cutoffs)), strict=True
    )
    state = ChoiceState(
        format="jbop choice of labels",
        version=VERSION,
        settings=settings,
        columns=list(grouping.columns),
        orders=pool.orders,
        given=pool.given,
        greatest_benefit=greatest,
        groups=[GroupChoice(named_key(grouping.columns, key), *rest) for key, *rest in figures],
        dropped_keys=sorted(map(list, lost_keys(pool)), key=repr),
        rows=(chosen if pool.kept is None else pool.kept[chosen]).tolist(),
        row_groups=grouping.ids[chosen].tolist(),
        spreads=spread[chosen].tolist(),
        generic=_stored(pool.columns["generic"][chosen]),
        personalized=_stored(pool.columns["personalized"][chosen]),
    )
    return LabelChoice(state)


def with_ids(choice: LabelChoice, column: str, ids: list[str]) -> LabelChoice:
    """With what the labeller's table calls each chosen row."""
    return LabelChoice(msgspec.structs.replace(choice._state, id_column=column, ids=ids))


def _check_covered(measured: Measured, argument: str) -> None:
    metric = measured.metric
    if type(metric) in _COVERED:
        return
    if metric.reads is metrics.Reads.COSTS:
        reason = "a choice needs to know what is measured"
    elif measured.is_own or not metric.reads.has_classes:
        reason = f"nothing says before a row has its label how much it could gain under {measured.label!r}"
    else:
        reason = f"{measured.label!r} also depends on the labels of the rows on which the models agree"
    remedy = Remedy(
        "use the {} zero_one, brier or log, or the {} accuracy or net_benefit; or label a uniform sample",
        Option("loss"),
        Option("metric"),
    )
    raise InputError(reason, argument, remedy=remedy)


def _check_budget(budget: int, informative: np.ndarray) -> None:
    if not informative.any():
        raise InputError(
            "agrees with generic on every row, so no label could tell them apart", "personalized"
        )
    least = int(np.minimum(informative, _LEAST_LABELS).sum())
    if budget < least:
        fault = (
            f"must be at least {least:,}, to give {_LEAST_LABELS} to each group in which the models differ"
        )
        raise InputError(fault, "labels")


def _stored(predictions: np.ndarray | Labels) -> StoredPredictions:
    if isinstance(predictions, Labels):
        return StoredPredictions([predictions.levels[code] for code in predictions.codes.tolist()], None)
    precision: Any = predictions.dtype.name if predictions.dtype.kind == "f" else None
    return StoredPredictions(predictions.tolist(), precision)


def _with_classes(state: ChoiceState, options: Options) -> Measured:
    """What the classes are called does not change which rows are informative, unless it picks one of two columns."""
    measured = state.settings.measured
    reading = measured.reading
    asked = Measured.of(measured.metric, positive=options.positive, classes=options.classes).reading
    picks_column = any(
        np.ndim(model.column) == 2 and reading.needs_one_column(threshold)
        for model, threshold in zip((state.generic, state.personalized), reading.thresholds, strict=True)
    )
    for name in ("positive", "classes"):
        own, given = getattr(reading, name), getattr(asked, name)
        if given is not None and given != own:
            if own is not None or picks_column:
                raise InputError(f"was {own!r} when the rows were chosen, and cannot change", name)
            reading = replace(reading, **{name: given})
    return replace(measured, reading=reading)


def _checked_labels(y: Any, state: ChoiceState) -> Labels:
    labels = encode_labels(y, "y")
    if len(labels) != len(state.rows):
        raise InputError(
            f"must hold a label for each of the {len(state.rows):,} chosen rows, not {len(labels):,}", "y"
        )
    if (is_missing := labels.missing_rows()) is not None:
        raise InputError(
            f"has no label for {int(is_missing.sum()):,} of the chosen rows. Rows that are hard to label are not like "
            "the others, so leaving them out would bias the audit",
            "y",
            int(is_missing.argmax()),
        )
    return labels


def _summary(state: ChoiceState, measured: Measured, scored: ScoredRows) -> LabelledSummary:
    """A labelled row's value is its benefit over its chance of being chosen. Every other row's is 0."""
    ids = np.array(state.row_groups, np.intp)
    cutoffs = np.array([group.cutoff for group in state.groups])
    unlabelled = np.array([group.n - group.labels for group in state.groups])
    benefits, clipped = _benefits(measured, scored)
    ends = np.maximum(cutoffs, state.greatest_benefit)
    values = (benefits * np.maximum(1, cutoffs[ids] / state.spreads)).clip(-ends[ids], ends[ids])

    everyone = np.arange(len(ends))
    entries = stacked(
        [_equal_rows(measured, values, np.ones_like(ids)), _equal_rows(measured, 0 * ends, unlabelled)]
    )
    totals = pooled(entries, np.concatenate([ids, everyone]), len(ends))
    totals = replace(totals, worst=-ends, best=ends, clipped=clipped, rounding=scored.rounding).reshaped(
        -1, 1
    )
    labelled = ClusterTotals(ids, 0 * ids, Labels(np.arange(len(ids)), []), np.ones(len(ids)), values)
    keys = [tuple(group.key[name] for name in state.columns) for group in state.groups]
    return LabelledSummary(
        measured=measured,
        grouping=state.settings.grouping,
        columns=tuple(state.columns),
        orders=state.orders,
        has_weights=False,
        sums=Groups(keys, totals, single_rows=labelled),
        classes=scored.classes,
        given=state.given,
        lost_keys=frozenset(map(tuple, state.dropped_keys)),
        chosen=(len(ids), sum(group.informative for group in state.groups)),
    )


def _benefits(measured: Measured, scored: ScoredRows) -> tuple[np.ndarray, int]:
    """Also the number of rows in which a probability was clipped."""
    metric = measured.metric
    if isinstance(metric, metrics.MeanOfDecisions):
        assert scored.targets is not None
        before, after = (metric.value(scored.targets, decisions) for decisions in scored.predictions)
        return after - before, 0
    (terms,) = row_terms(measured, scored, slice(None))
    assert terms.costs is not None
    clipped = 0 if terms.clipped is None else int(terms.clipped.sum())
    return np.subtract(*terms.costs, dtype=float), clipped


def _equal_rows(measured: Measured, values: np.ndarray, counts: np.ndarray) -> Summary:
    """One entry for each value, which so many rows have."""
    empty = Summary.empty(measured.metric, len(values))
    sums = empty.moments.sums.copy()
    sums[:, :, 0] = counts[:, None]
    return replace(empty, moments=Moments(counts, np.ones(len(values)), values, sums))
