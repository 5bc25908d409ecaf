"""From scored rows to their summary."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial

import jax
import numpy as np

from jbop.auditing.inputs.checked_rows import CheckedRows
from jbop.auditing.inputs.groups import Grouping, Key
from jbop.auditing.inputs.labels import Labels
from jbop.auditing.inputs.scored_rows import ScoredRows
from jbop.auditing.inputs.subgroups import Block, blocks, everyone, lost_keys
from jbop.auditing.metrics.metric import Metric
from jbop.auditing.summaries.clusters import ClusterTotals
from jbop.auditing.summaries.reduction import start_totals
from jbop.auditing.summaries.summary import GroupSums, Summary

Pending = Callable[[], Summary]
"""Waits for the device. It does not keep the rows alive."""


def start_summaries(jobs: Sequence[tuple[Metric, ScoredRows]], *, keeps_rows: bool = False) -> list[Pending]:
    """Set the device to work on each metric of the same checked rows, whose groups are encoded once.

    `keeps_rows` is for a method that resamples them.
    """
    rows = jobs[0][1].rows
    columns, lost = tuple(rows.group_labels), lost_keys(rows)
    pieces: list[list[Callable[[], list[GroupSums]]]] = [[] for _ in jobs]
    heads = {}
    for needs_all_rows in {metric.needs_all_rows for metric, _ in jobs}:
        for block in _blocks(rows, needs_all_rows):
            new_keys = [
                None if s == block.grouping.columns == columns else block.keys(s, columns)
                for s in block.subsets
            ]
            for job, (metric, scored) in enumerate(jobs):
                if metric.needs_all_rows == needs_all_rows:
                    scored = metric.prepared(scored, block.grouping)
                    wait, clipped = _start_sums(metric, scored, block.grouping, keeps_rows)
                    pieces[job].append(partial(_added_up, wait, new_keys))
                    heads[job] = partial(
                        Summary,
                        metric=metric,
                        grouping=rows.options,
                        columns=columns,
                        orders=rows.orders,
                        has_weights=rows.weights is not None,
                        classes=scored.classes,
                        given=rows.given,
                        clipped=clipped,
                        rounding=scored.rounding,
                        lost_keys=lost,
                    )
    return [partial(_finished, heads[job], waiting) for job, waiting in enumerate(pieces)]


def summarize(metric: Metric, rows: ScoredRows, *, keeps_rows: bool = False) -> Summary:
    return start_summaries([(metric, rows)], keeps_rows=keeps_rows)[0]()


def _blocks(rows: CheckedRows, needs_all_rows: bool) -> Iterable[Block]:
    """Where a row's costs depend on its group, no group's sums follow from those of others."""
    if rows.options.depth is not None:
        return blocks(rows.group_labels, rows.options.depth, shares_passes=not needs_all_rows)
    whole = Block(rows.grouping, [rows.grouping.columns])
    return [whole, Block(everyone(rows.group_labels), [()])] if needs_all_rows else [whole]


def _start_sums(
    metric: Metric, rows: ScoredRows, grouping: Grouping, keeps_rows: bool
) -> tuple[Callable[[], GroupSums], int]:
    wait, clipped = start_totals(metric, rows, grouping)
    keys, clusters, single_rows = grouping.keys, None, None
    if rows.rows.clusters is not None:
        clusters = _entries(metric, rows, grouping, rows.rows.clusters).summed()
    elif keeps_rows:
        count = len(rows.rows)
        single_rows = _entries(metric, rows, grouping, Labels(np.arange(count), []))
    return lambda: GroupSums(keys, wait(), clusters, single_rows), clipped


def _entries(metric: Metric, rows: ScoredRows, grouping: Grouping, units: Labels) -> ClusterTotals:
    """One entry for each row and cell."""
    weights = np.ones(len(units)) if rows.rows.weights is None else rows.rows.weights
    if not len(units):
        return ClusterTotals(grouping.ids, grouping.ids, units, weights, weights)
    entries = [
        ClusterTotals(
            grouping.ids,
            np.broadcast_to(entry.cells, weights.shape),
            units,
            weights,
            0 * weights if entry.costs is None else weights * np.subtract(*entry.costs, dtype=float),
        )
        for entry in metric.row_costs(rows, slice(None))
    ]
    return entries[0] if len(entries) == 1 else ClusterTotals.joined(entries)


def _added_up(wait: Callable[[], GroupSums], new_keys: list[list[Key] | None]) -> list[GroupSums]:
    sums = wait()
    subsets = [sums if keys is None else sums.pooled(keys) for keys in new_keys]
    return [each.take(np.flatnonzero(each.totals.moments.count.any(1)).tolist()) for each in subsets]


def _finished(head: Callable[..., Summary], pieces: list[Callable[[], list[GroupSums]]]) -> Summary:
    parts = [part for piece in pieces for part in piece()]
    if len(parts) == 1:
        return head(sums=parts[0])
    starts = np.cumsum([0, *(len(part.keys) for part in parts)])

    def joined(tables: list[ClusterTotals | None]) -> ClusterTotals | None:
        moved = [replace(t, groups=t.groups + start) for t, start in zip(tables, starts, strict=False) if t]
        return (
            replace(ClusterTotals.joined(moved), settled=sum(len(t.groups) for t in moved)) if moved else None
        )

    sums = GroupSums(
        [key for part in parts for key in part.keys],
        jax.tree.map(lambda *leaves: np.concatenate(leaves), *(part.totals for part in parts)),
        joined([part.clusters for part in parts]),
        joined([part.single_rows for part in parts]),
    )
    return head(sums=sums)
