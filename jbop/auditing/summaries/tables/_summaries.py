"""From a table to the summary of each metric: which bundles to ask for, and how they add up to groups."""

import math
import warnings
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations

import narwhals.stable.v2 as nw
import numpy as np

from jbop._errors import InputError, Option, Remedy
from jbop.auditing.inputs.bins import bin_labels
from jbop.auditing.inputs.groups import (
    MAX_GROUPS,
    GroupingOptions,
    Key,
    Orders,
    check_group_count,
    in_one_form,
)
from jbop.auditing.inputs.labels import Labels
from jbop.auditing.inputs.subgroups import Block, Subset, intersection, subsets_of
from jbop.auditing.measured import Measured
from jbop.auditing.summaries.clusters import ClusterTotals
from jbop.auditing.summaries.summary import Groups, LabelledSummary
from jbop.auditing.summaries.tables._columns import NamedTable
from jbop.auditing.summaries.tables._job import TableJob
from jbop.auditing.summaries.tables._query import fetch_bundles
from jbop.auditing.summaries.tables._rows import RowPlan
from jbop.auditing.summaries.totals import pooled, stacked
from jbop.stats.moments import central_sums, offset
from jbop.stats.summary import Summary

MOST_BUNDLES = 1 << 23
MOST_KEY_SETS = 500
_ALLOWED_ERROR = 1e-10
# A query's cost grows with its width times its number of groupings, so a large job is many small queries.
_CANDIDATES_TOGETHER = 3
_JOBS_TOGETHER = 24
_COLUMNS_TOGETHER = 6

Job = tuple[Measured, tuple[str, str]]


def summarize_table(
    table: NamedTable, jobs: Sequence[Job], options: GroupingOptions
) -> list[LabelledSummary]:
    """One summary for each metric with the two models that it compares.

    A few candidates and group columns take one query, and another only if a guess that it had to make proves wrong.
    """
    options.check_binned(list(table.groups))
    options.for_parts()
    for measured, _ in jobs:
        measured.check_merges()
    reading = next((measured.reading for measured, _ in jobs if measured.reading.reads.has_classes), None)
    reads_both = reading is None or reading.classes is not None or reading.positive in (None, 1)
    served = _served_subsets(tuple(table.groups), options.depth)
    # Where gaps drop rows, each candidate has rows of its own, so that its gaps cannot excuse another.
    batches = _batches(jobs, 1 if options.missing == "drop" else _CANDIDATES_TOGETHER)
    summaries = []
    for batch in batches:
        narrow = table.with_models({model for _, models in batch for model in models})
        summaries += _summaries(narrow, batch, options, served, reads_both=reads_both, is_centered=False)
    return summaries


def _batches(jobs: Sequence[Job], most_candidates: int) -> list[list[Job]]:
    batches: list[list[Job]] = [[]]
    for job in jobs:
        candidates = {models for _, models in (*batches[-1], job)}
        if len(candidates) > most_candidates or len(batches[-1]) == _JOBS_TOGETHER:
            batches.append([])
        batches[-1].append(job)
    return batches


def _together(blocks: Sequence[Subset]) -> list[list[Subset]]:
    """The blocks of each query. It takes all that lie within its columns, and grows by the fewest columns."""
    waiting = list(blocks)
    queries = []
    while waiting:
        columns = set(waiting[0])
        while outside := [set(block) - columns for block in waiting if not columns.issuperset(block)]:
            gains = Counter(map(frozenset, outside))
            added = min(gains, key=lambda each: (len(each), -gains[each]))
            if len(columns) + len(added) > _COLUMNS_TOGETHER:
                break
            columns |= added
        queries.append([block for block in waiting if columns.issuperset(block)])
        waiting = [block for block in waiting if not columns.issuperset(block)]
    return queries


def _fetched(
    plan: RowPlan, jobs: Sequence[TableJob], blocks: Sequence[Subset], is_centered: bool
) -> list[nw.DataFrame]:
    """The bundles of each block, once no row is refused."""
    table = plan.table
    keys = list(dict.fromkeys(key for job in jobs for key in job.keys))
    most = min(MOST_BUNDLES, 2 * MAX_GROUPS * 2 ** len(keys))
    if table.clusters:
        keys.append(table.clusters.alias)
        most = MOST_BUNDLES
    fetched: dict[Subset, nw.DataFrame] = {}
    for together in [list(blocks)] if table.is_eager else _together(blocks):
        key_sets = [[*(plan.group_keys[name] for name in block), *keys] for block in together]
        room = most - sum(map(len, fetched.values()))
        with (
            np.errstate(all="ignore"),
            warnings.catch_warnings(),
        ):  # pandas computes the costs of bad rows too
            warnings.filterwarnings("ignore", "DataFrame is highly fragmented")
            found = fetch_bundles(plan, key_sets, room, is_centered=is_centered)
        fetched.update(zip(together, found, strict=True))
        if sum(map(len, found)) > room:
            _refuse_so_many(plan, fetched, most)
        _raise_first_fault(plan, found[0])
        if _row_count(found[0]) != _row_count(next(iter(fetched.values()))):
            raise InputError(
                "gave other rows to a later query than to the first; audit a copy of it", "table"
            )
    return [fetched[block] for block in blocks]


def _summaries(
    table: NamedTable,
    asked: Sequence[Job],
    options: GroupingOptions,
    served: dict[Subset, list[Subset]],
    *,
    reads_both: bool,
    is_centered: bool,
) -> list[LabelledSummary]:
    plan = RowPlan(table, options)
    jobs = [TableJob(plan, measured, models, reads_both) for measured, models in asked]
    fetched = _fetched(plan, jobs, list(served), is_centered)
    found = BundlesByGroup(plan, fetched, served)
    summaries = []
    for job in jobs:
        scored = job.scored(found.bundles, len(served))
        if not job.has_guessed_width(scored) and reads_both:
            return _summaries(table, asked, options, served, reads_both=False, is_centered=is_centered)
        sums, is_precise = found.sums(job.totals(found.bundles, scored), job.measured.metric.cells)
        if not is_precise and not is_centered:
            return _summaries(table, asked, options, served, reads_both=reads_both, is_centered=True)
        totals = replace(
            sums.totals, clipped=job.clipped(found.bundles, len(served)), rounding=scored.rounding
        )
        summaries.append(
            LabelledSummary(
                measured=job.measured,
                grouping=options,
                columns=tuple(table.groups),
                orders=_orders(plan),
                has_weights=table.weights is not None,
                sums=replace(sums, totals=totals),
                classes=scored.classes,
                given=_row_count(fetched[0]),
                lost_keys=found.lost_keys,
            )
        )
    return summaries


class BundlesByGroup:
    """The bundles of good rows, block after block. Bundle `members[i]` adds to the group `keys[groups[i]]`."""

    def __init__(
        self, plan: RowPlan, fetched: Sequence[nw.DataFrame], served: dict[Subset, list[Subset]]
    ) -> None:
        self.keys: list[Key] = []
        kept: list[nw.DataFrame] = []
        members, groups, lost = [], [], []
        for bundles, (block, subsets) in zip(fetched, served.items(), strict=True):
            good, dropped = bundles.filter(nw.col("fault") == 0), bundles.filter(nw.col("fault") != 0)
            for ids, keys in _groupings(plan, good, block, subsets):
                members.append(sum(map(len, kept)) + np.arange(len(good)))
                groups.append(len(self.keys) + ids.astype(np.intp))
                self.keys += keys
                check_group_count(len(self.keys) - (plan.options.depth is not None))
            lost += [
                key
                for _, keys in _groupings(plan, dropped, block, list(filter(None, subsets)))
                for key in keys
            ]
            kept.append(good.drop(*plan.group_keys.values(), strict=False))
        self.bundles = nw.concat(kept)
        self.members, self.groups = np.concatenate(members), np.concatenate(groups)
        self.lost_keys = frozenset(key for key in lost if plan.options.missing == "group" or None not in key)
        self.clusters = None
        if column := plan.table.clusters:
            self.clusters = column.labels(self.bundles[column.alias])
            if self.clusters.missing_rows() is not None:
                raise column.error("holds an id that is only unusual spaces; make it null")

    def sums(self, entries: list[tuple[np.ndarray, Summary]], cells: int) -> tuple[Groups, bool]:
        """Also whether rounding has left every spread and skewness intact."""
        groups, size = np.tile(self.groups, len(entries)), len(self.keys) * cells
        cell = np.concatenate([each[self.members] for each, _ in entries]).astype(np.intp)
        parts = stacked([each.take(self.members) for _, each in entries])
        totals, moments = pooled(parts, groups * cells + cell, size), parts.moments
        clusters = None
        if self.clusters is not None:
            ids, benefit = (
                self.clusters[np.tile(self.members, len(entries))],
                moments.center + offset(moments),
            )
            clusters = ClusterTotals(groups, cell, ids, moments.weight, moments.weight * benefit).summed()
        # Summed about a point R spreads from the mean, n cubes lose about ε·√n·R³ of the skewness.
        summed = np.stack([np.bincount(groups * cells + cell, x, size) for x in moments.sums[..., 2].T], 1)
        error = np.finfo(float).epsneg * np.sqrt(np.minimum(totals.moments.count, 1e8))
        needed = summed * (error[:, None] / _ALLOWED_ERROR) ** (2 / 3)
        is_precise = bool(((summed == 0) | (central_sums(totals.moments)[..., 2] >= needed)).all())
        return Groups(self.keys, totals.reshaped(len(self.keys), cells), clusters), is_precise


def _served_subsets(names: Subset, depth: int | None) -> dict[Subset, list[Subset]]:
    """The blocks of columns that the engine groups by, each with the subsets that are added up from it."""
    size = min(depth or len(names), len(names))
    if (count := math.comb(len(names), size)) > MOST_KEY_SETS:
        raise InputError(
            f"the engine would have to group the table in {count:,} ways, and the limit is {MOST_KEY_SETS}",
            "groups",
            remedy=Remedy("lower {}, or audit fewer columns", Option("depth")),
        )
    if depth is None:
        return {names: [names]}
    if sum(math.comb(len(names), each) for each in range(size + 1)) > MAX_GROUPS:
        check_group_count(MAX_GROUPS + 1)
    block_of = {subset: block for block in combinations(names, size) for subset in subsets_of(block, size)}
    served: dict[Subset, list[Subset]] = {}
    for subset, block in block_of.items():
        served.setdefault(block, []).append(subset)
    return served


def _groupings(
    plan: RowPlan, bundles: nw.DataFrame, block: Subset, subsets: Sequence[Subset]
) -> list[tuple[np.ndarray, list[Key]]]:
    """For each subset of the block's columns, each bundle's group and the groups' keys."""
    labels, found = {name: _labels(plan, bundles, name) for name in block}, []
    for subset in subsets:
        grouping = intersection(labels, subset).tidied()
        found.append((grouping.ids, Block(grouping, []).keys(subset, tuple(plan.group_keys))))
    return found


def _labels(plan: RowPlan, bundles: nw.DataFrame, name: str) -> Labels:
    values, cuts = bundles[plan.group_keys[name]], plan.options.bins.get(name)
    if isinstance(cuts, tuple):
        return Labels(values.to_numpy().astype(np.int32), [*bin_labels(cuts), None])
    return in_one_form(plan.table.groups[name].labels(values))


def _orders(plan: RowPlan) -> Orders:
    orders: Orders = {}
    for name, column in plan.table.groups.items():
        if isinstance(cuts := plan.options.bins.get(name), tuple):
            orders[name] = list(bin_labels(cuts))
        elif column.order:
            orders[name] = column.order
    return orders


def _row_count(bundles: nw.DataFrame) -> int:
    return int(bundles["rows"].cast(nw.Int64).to_numpy().sum())


def _raise_first_fault(plan: RowPlan, bundles: nw.DataFrame) -> None:
    """A row is counted under its first fault, so the count of the first fault that occurs is complete."""
    for code in np.unique(bundles["fault"].to_numpy()).astype(int).tolist():
        if code and (fault := plan.faults[code - 1]).what is not None:
            bad = bundles.filter(nw.col("fault") == code)
            example = None if fault.example is None else float(np.fmin.reduce(bad["example"].to_numpy()))
            raise fault.error(_row_count(bad), example)


def _refuse_so_many(plan: RowPlan, fetched: dict[Subset, nw.DataFrame], most: int) -> None:
    groups = [
        bundles.select(plan.group_keys[name] for name in block).unique() for block, bundles in fetched.items()
    ]
    check_group_count(sum(map(len, groups)))
    raise InputError(
        f"its groups, with the labels, predicted labels and clusters in each, make more than {most:,} combinations "
        "to fetch; use jbop.audit_chunks, or compute each model's cost as a column and audit those",
        "table",
    )
