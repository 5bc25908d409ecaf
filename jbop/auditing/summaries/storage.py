"""The saved form of a partial audit: versioned JSON, in which every float survives exactly.

The newest version is written. The earlier ones lack fields that have defaults here, so one reader opens all.
"""

import json
from dataclasses import replace
from typing import Any, Literal

import msgspec
import numpy as np

from jbop._errors import InputError
from jbop.auditing.inputs.classes import ClassesSeen
from jbop.auditing.inputs.groups import ANY, GroupingOptions, key_order
from jbop.auditing.inputs.ids import plain_id
from jbop.auditing.inputs.labels import Label, Labels, label_order
from jbop.auditing.json_records import Count, check_stored, check_version, from_plain, parse_json, reading
from jbop.auditing.measured import GREATEST_COST, Measured
from jbop.auditing.summaries.clusters import ClusterTotals
from jbop.auditing.summaries.summary import Groups, LabelledSummary
from jbop.metrics import MeanLoss, Metric
from jbop.metrics.protocol import Guard
from jbop.stats.moments import Moments, central_sums
from jbop.stats.summary import FLOAT64_ROUNDING, Summary

VERSION = 3
_NOUN = "partial audit"
_SLACK = 1 + 1e-6

_StoredKey = tuple[Label | tuple[()], ...]
_Powers = tuple[float, float, float, float]


class _Stored(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True, kw_only=True):
    pass


class _StoredSettings(_Stored):
    loss: str
    loss_range: tuple[float, float] | None
    missing: str
    positive: Label
    classes: tuple[Label, ...] | None
    threshold: float | list[float] | None = None
    bins: dict[str, list[float]] = {}
    depth: int | None = None
    score_range: tuple[float, float] | None = None
    name: str | None = None


class _StoredClasses(_Stored):
    actual: list[Label]
    predicted: list[tuple[str, Label]]
    certain: list[tuple[str, Label]]
    is_binary: bool
    beyond: list[str] = []


class _StoredTotals(_Stored):
    """One entry for each cell of each group."""

    count: list[Count]
    max_weight: list[float]
    center: list[float]
    sums: list[tuple[_Powers, _Powers, _Powers]]
    generic: list[float]
    personalized: list[float]
    worst: list[float] | None = None
    best: list[float] | None = None


class _StoredClusters(_Stored):
    """`groups` are positions among the entries of the totals."""

    groups: list[Count]
    labels: list[Label]
    weight: list[float]
    benefit: list[float]


class _StoredPartial(_Stored):
    format: Literal["jbop partial audit"]
    version: int
    parts: list[str]
    chunks: Count
    settings: _StoredSettings
    columns: tuple[str, ...]
    has_weights: bool
    given: Count
    clipped: Count
    classes: _StoredClasses
    keys: list[_StoredKey]
    dropped_keys: list[_StoredKey]
    groups: _StoredTotals
    clusters: _StoredClusters | None
    orders: dict[str, list[Label]] = {}
    rounding: float | None = None


def dumps(summary: LabelledSummary, parts: frozenset[str], chunks: int) -> str:
    measured, grouping, seen = summary.measured, summary.grouping, summary.classes
    totals = summary.sums.totals.reshaped(-1)
    clusters = summary.sums.clusters and summary.sums.clusters.settle()
    if measured.is_own and not isinstance(measured.metric, MeanLoss):
        raise InputError(
            f"a file cannot hold the code that turns these sums into {measured.label}; merge in memory",
            "metric",
        )
    arrays = {name: getattr(totals.moments, name) for name in ("count", "max_weight", "center", "sums")}
    arrays |= {"generic": totals.generic, "personalized": totals.personalized}
    if measured.metric.guard is not Guard.RANGE:
        arrays |= {"worst": totals.worst, "best": totals.best}
    settings = _StoredSettings(
        measured.name,
        measured.loss_range,
        grouping.missing,
        measured.reading.positive,
        measured.reading.classes,
        measured.threshold,
        {name: np.asarray(cuts).tolist() for name, cuts in grouping.bins.items()},
        grouping.depth,
        measured.score_range,
        measured.title,
    )
    rounding = None if totals.rounding == FLOAT64_ROUNDING else totals.rounding
    by_model = key_order(("model", "label"), {})
    stored = _StoredPartial(
        format="jbop partial audit",
        version=VERSION,
        parts=sorted(parts),
        chunks=chunks,
        settings=settings,
        columns=summary.columns,
        has_weights=summary.has_weights,
        given=summary.given,
        clipped=summary.clipped,
        classes=_StoredClasses(
            sorted(seen.actual, key=label_order),
            sorted(seen.predicted, key=by_model),
            sorted(seen.certain, key=by_model),
            seen.is_binary,
            sorted(seen.beyond),
        ),
        keys=summary.sums.keys,
        dropped_keys=sorted(summary.lost_keys, key=key_order(summary.columns, {})),
        groups=_StoredTotals(**{name: array.tolist() for name, array in arrays.items()}),
        clusters=None
        if clusters is None
        else _StoredClusters(
            (clusters.groups * measured.metric.cells + clusters.cells).tolist(),
            np.array(clusters.clusters.levels, object)[clusters.clusters.codes].tolist(),
            clusters.weight.tolist(),
            clusters.benefit.tolist(),
        ),
        orders=summary.orders,
        rounding=rounding,
    )
    return json.dumps(msgspec.to_builtins(stored), allow_nan=False)


def loads(text: str | bytes) -> tuple[LabelledSummary, frozenset[str], int]:
    data = parse_json(text, _NOUN)
    check_version(data, "version", VERSION, _NOUN)
    with reading(_NOUN):
        stored = from_plain(data, _StoredPartial)
        check_stored(stored.parts and stored.chunks, "it covers no part or no chunk")
        return _summary(stored), frozenset(stored.parts), stored.chunks


def _summary(stored: _StoredPartial) -> LabelledSummary:
    settings, seen, columns = stored.settings, stored.classes, stored.columns
    measured = Measured.stored(
        settings.loss,
        loss_range=settings.loss_range,
        score_range=settings.score_range,
        name=settings.name,
        positive=settings.positive,
        classes=settings.classes,
        threshold=0.5 if settings.threshold is None else settings.threshold,
    )
    check_stored(not measured.needs_all_rows, f"{measured.label!r} cannot be merged")
    check_stored(columns and len(set(columns)) == len(columns), "its columns repeat")
    check_stored(len(set(stored.keys)) == len(stored.keys), "its keys repeat")
    for key in (*stored.keys, *stored.dropped_keys):
        used = [label for label in key if label != ANY]
        fits = len(used) == len(key) if settings.depth is None else len(used) <= settings.depth
        check_stored(len(key) == len(columns) and fits, "its keys do not match its columns")
    rounding = FLOAT64_ROUNDING if stored.rounding is None else stored.rounding
    check_stored(0 < rounding < 1e-2, "its rounding is impossible")
    totals = _totals(stored.groups, measured.metric, len(stored.keys), stored.has_weights)
    totals = replace(totals, clipped=stored.clipped, rounding=rounding)
    summary = LabelledSummary(
        measured=measured,
        grouping=GroupingOptions.checked(settings.missing, settings.bins, settings.depth),
        columns=columns,
        orders=stored.orders,
        has_weights=stored.has_weights,
        sums=Groups(
            stored.keys, totals, None if stored.clusters is None else _clusters(stored.clusters, totals)
        ),
        classes=ClassesSeen(
            frozenset(seen.actual),
            frozenset(seen.predicted),
            seen.is_binary,
            frozenset(seen.certain),
            frozenset(seen.beyond),
        ),
        given=stored.given,
        lost_keys=frozenset(stored.dropped_keys),
    )
    rows = dict(zip(stored.keys, totals.count.tolist(), strict=True))
    used_rows = rows.get((ANY,) * len(columns), 0) if settings.depth else sum(rows.values())
    is_possible = all(0 < count <= used_rows for count in rows.values())
    check_stored(is_possible and stored.clipped <= used_rows <= stored.given, "its counts do not add up")
    return summary


def _totals(stored: _StoredTotals, metric: Metric, groups: int, has_weights: bool) -> Summary:
    size = groups * metric.cells
    count = np.array(stored.count, np.int64).reshape(size)
    moments = Moments(
        count, _array(stored.max_weight, size), _array(stored.center, size), _array(stored.sums, size, 3, 4)
    )
    extremes = np.full(size, np.inf), np.full(size, -np.inf)
    if metric.guard is not Guard.RANGE:
        extremes = _array(stored.worst, size), _array(stored.best, size)
    totals = Summary(
        metric, moments, _array(stored.generic, size), _array(stored.personalized, size), *extremes
    )
    with np.errstate(all="ignore"):
        _check_totals(totals.take(count > 0), metric, has_weights)
    check_stored(not moments.sums[count == 0].any(), "a cell without rows has sums")
    return totals.reshaped(groups, metric.cells)


def _check_totals(totals: Summary, metric: Metric, has_weights: bool) -> None:
    """The figures overdetermine each other, so most damage shows as a contradiction."""
    moments = totals.moments
    rows, heaviest, weight, mean = moments.count, moments.max_weight, moments.weight, moments.mean
    for power in (1, 2, 3):
        total, one = moments.sums[:, power - 1, 0], heaviest**power
        holds = (
            (one > 0) & (total * _SLACK >= (one if has_weights else rows)) & (total <= rows * one * _SLACK)
        )
        check_stored(
            holds.all() and (has_weights or (heaviest == 1).all()), "its weights do not match its counts"
        )
    scale = (abs(totals.generic) + abs(totals.personalized)) / weight
    limit = min(2 * GREATEST_COST, metric.cells_per_row * metric.width)
    worst, best = (-limit, limit) if metric.guard is Guard.RANGE else (totals.worst, totals.best)
    span = np.maximum(abs(worst), abs(best))
    slack = 1e-6 * (scale + (span if limit < GREATEST_COST or metric.guard is not Guard.RANGE else 0))
    check_stored((scale <= 2 * GREATEST_COST).all() and np.all(span <= limit + slack), "a cost is impossible")
    check_stored(
        (abs((totals.generic - totals.personalized) / weight - mean) <= slack).all(), "its totals disagree"
    )
    check_stored(((mean >= worst - slack) & (mean <= best + slack)).all(), "a mean lies outside its extremes")
    check_stored((abs(moments.center) <= span + slack).all(), "a center lies outside its extremes")
    reach = (np.maximum(best - mean, mean - worst) + slack)[:, None]
    sums, weights = central_sums(moments), moments.sums[..., 0]
    is_possible = all((abs(sums[..., power]) <= weights * reach**power).all() for power in (1, 2, 3))
    check_stored(
        is_possible and (sums[..., 2] >= -weights * slack[:, None] * reach).all(), "its spread is impossible"
    )


def _clusters(stored: _StoredClusters, totals: Summary) -> ClusterTotals:
    size, moments = len(stored.labels), totals.reshaped(-1).moments
    slots = np.array(stored.groups, np.int64).reshape(size)
    weight, benefit = _array(stored.weight, size), _array(stored.benefit, size)
    check_stored(
        set(stored.groups) == set(np.flatnonzero(moments.count).tolist()),
        "its clusters do not match its groups",
    )

    def summed(values: np.ndarray) -> np.ndarray:
        return np.bincount(slots, values, len(moments.count))

    expected = np.nan_to_num(moments.mean) * moments.weight
    scale = summed(abs(benefit)) + (abs(totals.generic) + abs(totals.personalized)).ravel()
    adds_up = (
        np.allclose(summed(weight), moments.weight, 1e-6, 0)
        and (abs(summed(benefit) - expected) <= 1e-6 * scale).all()
    )
    ids = list(map(plain_id, stored.labels))  # Earlier versions kept some forms of one id apart.
    check_stored(
        adds_up and (weight > 0).all() and None not in ids,
        "its clusters do not add up to its groups",
    )
    groups, cells = np.divmod(slots, totals.worst.shape[1])
    return ClusterTotals(groups, cells, Labels(np.arange(size), ids), weight, benefit).settle()


def _array(values: Any, *shape: int) -> np.ndarray:
    array = np.array(values, float).reshape(shape)
    check_stored(np.isfinite(array).all(), "it holds a figure that is not finite")
    return array
