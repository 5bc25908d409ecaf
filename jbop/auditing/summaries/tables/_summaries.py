"""From a table to the summary of each metric: which bundles to ask for, and how they add up to groups."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations, product

import narwhals.stable.v2 as nw
import numpy as np

from jbop._errors import InputError, Option, Remedy
from jbop.auditing.inputs.bins import bin_labels
from jbop.auditing.inputs.groups import MAX_GROUPS, GroupingOptions, Key, Orders, check_group_count
from jbop.auditing.inputs.ids import encode_ids
from jbop.auditing.inputs.labels import Labels, encode_labels, plain_label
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
_CANDIDATES_TOGETHER = 3
"""Each candidate's decisions double the bundles, so further candidates get bundles of their own."""
_ALLOWED_ERROR = 1e-10


def summarize_table(
    table: NamedTable, jobs: Sequence[tuple[Measured, tuple[str, str]]], options: GroupingOptions
) -> list[LabelledSummary]:
    """One summary for each metric with the two models that it compares.

    It takes one query, and another only if a guess that the first had to make proves wrong.
    """
    options.check_binned(list(table.groups))
    options.for_parts()
    for measured, _ in jobs:
        measured.check_merges()
    reading = next((measured.reading for measured, _ in jobs if measured.reading.reads.has_classes), None)
    reads_both = reading is None or reading.classes is not None or reading.positive in (None, 1)
    return _summaries(table, jobs, options, reads_both=reads_both, is_centered=False)


def _summaries(
    table: NamedTable,
    asked: Sequence[tuple[Measured, tuple[str, str]]],
    options: GroupingOptions,
    *,
    reads_both: bool,
    is_centered: bool,
) -> list[LabelledSummary]:
    plan = RowPlan(table, options)
    jobs = [TableJob(plan, measured, models, reads_both) for measured, models in asked]
    candidates = list(dict.fromkeys(job.models for job in jobs if not job.entries))
    batch_of = [0 if job.entries else candidates.index(job.models) // _CANDIDATES_TOGETHER for job in jobs]
    batches: list[dict[str, None]] = [{} for _ in range(max(batch_of) + 1)]
    for job, batch in zip(jobs, batch_of, strict=True):
        batches[batch] |= dict.fromkeys(job.keys)
    served = _served_subsets(tuple(table.groups), options.depth, len(batches))
    cluster_keys = [table.clusters.alias] if table.clusters else []
    key_sets = [
        [*(plan.group_keys[name] for name in block), *keys, *cluster_keys]
        for keys, block in product(batches, served)
    ]
    most = min(MOST_BUNDLES, sum(2 * MAX_GROUPS * 2 ** len(keys) for keys in batches))
    most = MOST_BUNDLES if cluster_keys else most
    with np.errstate(all="ignore"), warnings.catch_warnings():  # pandas computes the costs of bad rows too
        warnings.filterwarnings("ignore", "DataFrame is highly fragmented")
        fetched = fetch_bundles(plan, key_sets, most, is_centered=is_centered)
    if sum(map(len, fetched)) > most:
        _refuse_so_many(plan, fetched, list(served) * len(batches), most)
    _raise_first_fault(plan, fetched[0])

    by_batch = [BundlesByGroup(plan, fetched[at:], served) for at in range(0, len(fetched), len(served))]
    summaries = []
    for job, batch in zip(jobs, batch_of, strict=True):
        found = by_batch[batch]
        scored = job.scored(found.bundles, len(served))
        if not job.has_guessed_width(scored) and reads_both:
            return _summaries(table, asked, options, reads_both=False, is_centered=is_centered)
        sums, is_precise = found.sums(job.totals(found.bundles, scored), job.measured.metric.cells)
        if not is_precise and not is_centered:
            return _summaries(table, asked, options, reads_both=reads_both, is_centered=True)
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
        for bundles, (block, subsets) in zip(fetched, served.items(), strict=False):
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
            self.clusters = encode_ids(self.bundles[column.alias].to_native())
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


def _served_subsets(names: Subset, depth: int | None, batches: int) -> dict[Subset, list[Subset]]:
    """The blocks of columns that the engine groups by, each with the subsets that are added up from it."""
    size = min(depth or len(names), len(names))
    if (count := math.comb(len(names), size) * batches) > MOST_KEY_SETS:
        raise InputError(
            f"one query would have to group the table in {count:,} ways, and the limit is {MOST_KEY_SETS}",
            "groups",
            remedy=Remedy("lower {}, or audit fewer columns or candidates", Option("depth")),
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
    return encode_labels(values.to_native(), plan.table.groups[name].argument)


def _orders(plan: RowPlan) -> Orders:
    orders: Orders = {}
    for name, column in plan.table.groups.items():
        if isinstance(cuts := plan.options.bins.get(name), tuple):
            orders[name] = list(bin_labels(cuts))
        elif isinstance(column.dtype, nw.Enum):
            orders[name] = list(map(plain_label, column.dtype.categories))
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


def _refuse_so_many(
    plan: RowPlan, fetched: Sequence[nw.DataFrame], blocks: Sequence[Subset], most: int
) -> None:
    groups = {
        block: len(bundles.select(plan.group_keys[name] for name in block).unique())
        for bundles, block in zip(fetched, blocks, strict=True)
    }
    check_group_count(sum(groups.values()))
    raise InputError(
        f"its groups, with the labels, predicted labels and clusters in each, make more than {most:,} combinations "
        "to fetch; use jbop.audit_chunks, or compute each model's cost as a column and audit those",
        "table",
    )
