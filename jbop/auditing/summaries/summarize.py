"""From scored rows to their summary."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from jbop.auditing.inputs.cells import CellSampler
from jbop.auditing.inputs.checked_rows import CheckedRows
from jbop.auditing.inputs.classes import ClassesSeen
from jbop.auditing.inputs.groups import ANY, Grouping, Key
from jbop.auditing.inputs.labels import Labels
from jbop.auditing.inputs.scored_rows import ScoredRows
from jbop.auditing.inputs.subgroups import Block, blocks, everyone, lost_keys
from jbop.auditing.measured import Measured
from jbop.auditing.summaries.clusters import ClusterTotals
from jbop.auditing.summaries.reduction import start_totals
from jbop.auditing.summaries.summary import Groups, LabelledSummary
from jbop.auditing.summaries.terms import prepared, row_terms
from jbop.auditing.summaries.totals import pooled, stacked
from jbop.stats.summary import Summary

Pending = Callable[[], LabelledSummary]
"""Waits for the device. It does not keep the rows alive."""

_CACHED_ROWS = 1 << 16


def start_summaries(
    jobs: Sequence[tuple[Measured, ScoredRows]], *, keeps_rows: bool = False
) -> list[Pending]:
    """Set the device to work on each metric of the same checked rows, whose groups are encoded once.

    `keeps_rows` is for a method that resamples them.
    """
    rows = jobs[0][1].rows
    columns, lost = tuple(rows.group_labels), lost_keys(rows)
    pieces: list[list[Callable[[], list[Groups]]]] = [[] for _ in jobs]
    heads = {}
    sampler = CellSampler(rows)
    for needs_all_rows in {measured.needs_all_rows for measured, _ in jobs}:
        for block in _blocks(rows, needs_all_rows):
            new_keys = _subset_keys(block, columns)
            sampler.cover(block.grouping)
            for job, (measured, scored) in enumerate(jobs):
                if measured.needs_all_rows == needs_all_rows:
                    scored = prepared(measured.metric, scored, block.grouping)
                    wait = _start_sums(measured, scored, block.grouping, keeps_rows)
                    pieces[job].append(partial(_added_up, wait, new_keys))
                    heads[job] = partial(
                        LabelledSummary,
                        measured=measured,
                        grouping=rows.options,
                        columns=columns,
                        orders=rows.orders,
                        has_weights=rows.weights is not None,
                        classes=scored.classes,
                        given=rows.given,
                        lost_keys=lost,
                        censoring=rows.censoring,
                    )
    cells = sampler.cells()
    return [
        partial(_finished, partial(heads[job], cells=cells), waiting) for job, waiting in enumerate(pieces)
    ]


def summarize(measured: Measured, rows: ScoredRows, *, keeps_rows: bool = False) -> LabelledSummary:
    return start_summaries([(measured, rows)], keeps_rows=keeps_rows)[0]()


def with_labels(measured: Measured, totals: Summary, labels: CheckedRows) -> LabelledSummary:
    """For sums that were made elsewhere. `labels` has one row for each of their groups."""
    columns = tuple(labels.group_labels)
    given = int(totals.count.sum())
    if labels.kept is not None:
        totals = totals.take(labels.kept)
    parts: list[Groups] = []
    declared: set[Key] = set()
    for block in _blocks(labels, needs_all_rows=False):
        keys = block.grouping.keys
        new_keys = _subset_keys(block, columns)
        parts += _subsets(Groups(keys, pooled(totals, block.grouping.ids, len(keys))), new_keys)
        for subset_keys in new_keys:
            declared.update((subset_keys or keys)[group] for group in np.unique(block.grouping.ids))
    return LabelledSummary(
        measured=measured,
        grouping=labels.options,
        columns=columns,
        orders=labels.orders,
        has_weights=False,
        sums=_joined(parts),
        classes=ClassesSeen(),
        given=given,
        # The verdict then says that it does not cover those of them that have no rows.
        lost_keys=lost_keys(labels).union(declared - {(ANY,) * len(columns)}),
    )


def _subset_keys(block: Block, columns: tuple[str, ...]) -> list[list[Key] | None]:
    """For each subset of the block's columns, the key that each of its groups adds to; None if that is its own."""
    return [
        None if subset == block.grouping.columns == columns else block.keys(subset, columns)
        for subset in block.subsets
    ]


def _blocks(rows: CheckedRows, needs_all_rows: bool) -> Iterable[Block]:
    """Where a row's costs depend on its group, no group's sums follow from those of others."""
    if rows.options.depth is not None:
        return blocks(rows.group_labels, rows.options.depth, shares_passes=not needs_all_rows)
    whole = Block(rows.grouping, [rows.grouping.columns])
    return [whole, Block(everyone(rows.group_labels), [()])] if needs_all_rows else [whole]


def _start_sums(
    measured: Measured, rows: ScoredRows, grouping: Grouping, keeps_rows: bool
) -> Callable[[], Groups]:
    wait = start_totals(measured, rows, grouping)
    keys = grouping.keys
    clusters = None
    single_rows = None
    if rows.rows.clusters is not None:
        clusters = _entries(measured, rows, grouping, rows.rows.clusters).summed()
    elif keeps_rows:
        count = len(rows.rows)
        single_rows = _entries(measured, rows, grouping, Labels(np.arange(count), []))
    return lambda: Groups(keys, wait(), clusters, single_rows)


def _entries(measured: Measured, rows: ScoredRows, grouping: Grouping, units: Labels) -> ClusterTotals:
    """One entry for each row and cell."""
    weights = np.ones(len(units)) if rows.rows.weights is None else rows.rows.weights
    if not len(units):
        return ClusterTotals(grouping.ids, grouping.ids, units, weights, weights)
    shape = measured.metric.cells_per_row, len(units)
    cells, benefits = np.zeros(shape, np.int32), np.zeros(shape)
    for start in range(0, len(units), _CACHED_ROWS):
        part = slice(start, start + _CACHED_ROWS)
        for index, entry in enumerate(row_terms(measured, rows, part)):
            if measured.metric.cells > 1:
                cells[index, part] = entry.cells
            if entry.costs is not None:
                benefits[index, part] = weights[part] * np.subtract(*entry.costs, dtype=float)
    entries = [
        ClusterTotals(grouping.ids, cell, units, weights, benefit)
        for cell, benefit in zip(cells, benefits, strict=True)
    ]
    return entries[0] if len(entries) == 1 else ClusterTotals.joined(entries)


def _added_up(wait: Callable[[], Groups], new_keys: list[list[Key] | None]) -> list[Groups]:
    return _subsets(wait(), new_keys)


def _subsets(sums: Groups, new_keys: list[list[Key] | None]) -> list[Groups]:
    """Without the groups that have no rows."""
    subsets = [sums if keys is None else sums.pooled(keys) for keys in new_keys]
    return [each.take(np.flatnonzero(each.totals.moments.count.any(1)).tolist()) for each in subsets]


def _finished(
    head: Callable[..., LabelledSummary], pieces: list[Callable[[], list[Groups]]]
) -> LabelledSummary:
    return head(sums=_joined([part for piece in pieces for part in piece()]))


def _joined(parts: list[Groups]) -> Groups:
    if len(parts) == 1:
        return parts[0]
    starts = np.cumsum([0, *(len(part.keys) for part in parts)])

    def joined(tables: list[ClusterTotals | None]) -> ClusterTotals | None:
        moved = [replace(t, groups=t.groups + start) for t, start in zip(tables, starts, strict=False) if t]
        return (
            replace(ClusterTotals.joined(moved), settled=sum(len(t.groups) for t in moved)) if moved else None
        )

    return Groups(
        [key for part in parts for key in part.keys],
        stacked([part.totals for part in parts]),
        joined([part.clusters for part in parts]),
        joined([part.single_rows for part in parts]),
    )
