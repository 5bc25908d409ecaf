"""From rows with a censored outcome to those whose outcome is known, weighted to stand in for the others."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from jbop._errors import InputError, Option, Remedy
from jbop.auditing.inputs.checked_rows import CheckedRows, check_rows
from jbop.auditing.inputs.columns import as_numbers, check_flat, first_row
from jbop.auditing.inputs.groups import ANY, Grouping, GroupingOptions, Key, group_columns, intersect
from jbop.auditing.inputs.labels import Labels, encode_labels
from jbop.auditing.inputs.subgroups import Block, blocks
from jbop.auditing.inputs.survival import Censoring, Survival, inverse_censoring_weights

_SHORTER_HORIZON = Remedy("check that it is in the unit of the times, or choose a shorter one")


def check_censored_rows(
    y: Survival,
    models: Mapping[str, Any],
    predictions: Mapping[str, np.ndarray | Labels],
    groups: Any,
    weights: Any,
    clusters: Any,
    options: GroupingOptions,
) -> CheckedRows:
    """As `check_rows`, with the column `y` of 0 and 1. `predictions` were converted from the user's `models`."""
    named = {} if y.strata is None else group_columns(y.strata, "strata")
    strata = {f"strata[{name!r}]": column for name, column in named.items()}
    originals = {"time": y.time, "event": y.event, **strata, **models}
    columns = {
        "time": _times(y.time),
        "event": _events(y.event),
        **{argument: encode_labels(column, argument) for argument, column in strata.items()},
        **predictions,
    }
    rows = check_rows(originals, columns, groups, weights=weights, clusters=clusters, **vars(options))
    time = rows.columns["time"]
    is_event = (rows.columns["event"] == 1) & (time <= y.horizon)
    labelled = replace(
        rows, columns={"y": is_event.astype(np.int8)} | {name: rows.columns[name] for name in models}
    )
    if not len(rows):
        return labelled

    is_followed = time >= y.horizon
    is_censored = ~(is_event | is_followed)
    if is_censored.any() and not is_followed.any():
        fault = f"nobody is followed to {y.horizon:g}; the longest time is {time.max():g}"
        raise InputError(fault, "horizon", remedy=_SHORTER_HORIZON)
    cells = _cells(rows, {argument: rows.columns[argument] for argument in strata}, is_censored, is_followed)
    is_stranded = _unfollowed(cells, is_censored, is_followed)[cells.ids]
    if not _overlap(rows):  # a group has no figure if any of its strata has none
        is_stranded = _any_in(rows.grouping, is_stranded)[rows.grouping.ids]

    sampling = np.ones(len(rows)) if rows.weights is None else rows.weights
    inverse = np.zeros(len(rows))
    for members in _members(cells):
        if not is_stranded[members[0]]:
            inverse[members] = inverse_censoring_weights(
                time[members], is_censored[members], sampling[members]
            )
    if not inverse.any():
        fault = (
            "leave every group with a stratum in which nobody is followed to the horizon; use fewer strata"
        )
        raise InputError(fault, "strata")

    sizes: dict[Key, int] = {}
    totals: dict[Key, float] = {}
    unfollowed: set[Key] = set()
    for grouping, keys in _every_grouping(rows):
        counts = np.bincount(grouping.ids, minlength=len(keys))
        sums = np.bincount(grouping.ids, sampling, len(keys))
        has_no_figure = _unfollowed(grouping, is_censored, is_followed) | _any_in(grouping, is_stranded)
        for group in np.flatnonzero(counts).tolist():
            sizes[keys[group]] = int(counts[group])
            totals[keys[group]] = float(sums[group])
            if has_no_figure[group]:
                unfollowed.add(keys[group])
    everyone = (ANY,) * len(rows.group_labels)
    unfollowed.discard(everyone)  # its figure is that of the groups that have one
    sizes[everyone] = len(rows)
    totals[everyone] = float(sampling.sum())
    censoring = Censoring(
        y.horizon, tuple(named), int(is_censored.sum()), sizes, totals, frozenset(unfollowed)
    )
    return _only(replace(labelled, weights=inverse, censoring=censoring), np.flatnonzero(inverse))


def _times(values: Any) -> np.ndarray:
    time = check_flat(as_numbers(values, "time"), "time")
    if (is_negative := time < 0).any():
        row = first_row(is_negative)
        raise InputError(f"must not be negative, but holds {time[row]:g}", "time", row)
    return time


def _events(values: Any) -> np.ndarray:
    event = check_flat(as_numbers(values, "event"), "event").astype(float)
    if (is_other := (event != 0) & (event != 1) & ~np.isnan(event)).any():
        row = first_row(is_other)
        fault = f"must be 1 for an event and 0 where follow-up ended without one, but holds {event[row]:g}"
        raise InputError(fault, "event", row)
    return event


def _overlap(rows: CheckedRows) -> bool:
    return rows.options.depth is not None and len(rows.group_labels) > 1


def _cells(
    rows: CheckedRows, strata: Mapping[str, Labels], is_censored: np.ndarray, is_followed: np.ndarray
) -> Grouping:
    """The sets of rows within which censoring is estimated. A row has one weight, however many groups it is in."""
    if not strata:
        if _overlap(rows):
            remedy = Remedy(
                "name the columns that it depends on with {}, or one constant column if there are none",
                Option("strata", spelling="Survival(…, strata=)"),
            )
            raise InputError(
                "lets groups overlap, so censoring cannot be estimated in each", "depth", remedy=remedy
            )
        return rows.grouping
    named = intersect(strata)
    if (is_unfollowed := _unfollowed(named, is_censored, is_followed)).any():
        labels = ", ".join(map(repr, named.keys[is_unfollowed.argmax()]))
        fault = f"nobody in the stratum {labels} is followed to the horizon; join it to another, or shorten the horizon"
        raise InputError(fault, "strata")
    return named if _overlap(rows) else intersect({**rows.group_labels, **strata})


def _any_in(grouping: Grouping, flags: np.ndarray) -> np.ndarray:
    return np.bincount(grouping.ids[flags], minlength=len(grouping.keys)) > 0


def _unfollowed(grouping: Grouping, is_censored: np.ndarray, is_followed: np.ndarray) -> np.ndarray:
    """Where every row had its event before the horizon, nothing is unknown, and nobody need be followed to it."""
    return _any_in(grouping, is_censored) & ~_any_in(grouping, is_followed)


def _members(grouping: Grouping) -> list[np.ndarray]:
    """The positions of each group that has rows."""
    order = np.argsort(grouping.ids, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(grouping.ids[order])) + 1)


def _every_grouping(rows: CheckedRows) -> Iterator[tuple[Grouping, list[Key]]]:
    """Each way in which the audit parts the rows, with the groups' keys in all columns."""
    columns = tuple(rows.group_labels)
    found: Iterable[Block] = [Block(rows.grouping, [columns])]
    if rows.options.depth is not None:
        found = blocks(rows.group_labels, rows.options.depth, shares_passes=False)
    for block in found:
        yield block.grouping, block.keys(block.grouping.columns, columns)


def _only(rows: CheckedRows, positions: np.ndarray) -> CheckedRows:
    assert rows.weights is not None
    return replace(
        rows,
        columns={argument: column[positions] for argument, column in rows.columns.items()},
        group_labels={name: column[positions] for name, column in rows.group_labels.items()},
        weights=rows.weights[positions],
        clusters=None if rows.clusters is None else rows.clusters[positions],
        kept=positions if rows.kept is None else rows.kept[positions],
    )
