"""Groups that overlap: each column alone, each pair, and so on up to a depth.

One pass over the rows serves a block of several columns, whose small table then adds up to each subset of them.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import chain, combinations

import numpy as np

from jbop._errors import InputError, Option, Remedy
from jbop.auditing.inputs.checked_rows import CheckedRows
from jbop.auditing.inputs.groups import ANY, MAX_GROUPS, Grouping, Key, intersect
from jbop.auditing.inputs.labels import Labels

Subset = tuple[str, ...]

_MOST_CELLS = 1 << 10


@dataclass(frozen=True)
class Block:
    """The intersection of some columns, and the subsets of them that are to be added up from it."""

    grouping: Grouping
    subsets: list[Subset]

    def keys(self, subset: Subset, columns: tuple[str, ...]) -> list[Key]:
        """For each of the block's groups, the key of the subset's group that holds it."""
        places = [self.grouping.columns.index(name) if name in subset else None for name in columns]
        return [tuple(ANY if place is None else key[place] for place in places) for key in self.grouping.keys]


def blocks(labels: Mapping[str, Labels], depth: int, *, shares_passes: bool = True) -> Iterator[Block]:
    """Each subset of up to `depth` columns is in one block. So is the empty one, which stands for all rows."""
    names = tuple(labels)
    sizes = {name: max(2, len(column.levels)) for name, column in labels.items()}
    _check_total(labels, depth)
    waiting = dict.fromkeys(subsets_of(names, depth))
    while waiting:
        chosen = next(reversed(waiting))
        if shares_passes:
            chosen = _grown(chosen, sizes, depth, waiting)
        served = (
            [subset for subset in subsets_of(chosen, depth) if subset in waiting]
            if shares_passes
            else [chosen]
        )
        for subset in served:
            del waiting[subset]
        yield Block(intersection(labels, chosen), served)


def everyone(labels: Mapping[str, Labels]) -> Grouping:
    return Grouping(np.zeros(len(next(iter(labels.values()))), np.int32), [()], ())


def lost_keys(rows: CheckedRows) -> frozenset[Key]:
    """The groups that lost a row."""
    labels, depth, columns = rows.lost_labels, rows.options.depth, tuple(rows.group_labels)
    if labels is None:
        return frozenset()
    keys: list[Key] = []
    for subset in [columns] if depth is None else subsets_of(columns, depth)[1:]:
        keys += Block(intersection(labels, subset).tidied(), []).keys(subset, columns)
    return frozenset(key for key in keys if rows.options.missing == "group" or None not in key)


def subsets_of(names: Subset, depth: int) -> list[Subset]:
    return list(chain.from_iterable(combinations(names, size) for size in range(min(depth, len(names)) + 1)))


def intersection(labels: Mapping[str, Labels], subset: Subset) -> Grouping:
    return intersect({name: labels[name] for name in subset}) if subset else everyone(labels)


def _grown(block: Subset, sizes: Mapping[str, int], depth: int, waiting: Mapping[Subset, None]) -> Subset:
    """Add the column that serves most of the waiting subsets, for as long as the table stays small."""
    while True:
        room = _MOST_CELLS // math.prod(sizes[name] for name in block)
        larger = [
            tuple(name for name in sizes if name == new or name in block)
            for new, size in sizes.items()
            if new not in block and size <= room
        ]
        served = {
            each: sum(subset in waiting for subset in subsets_of(each, depth)) for each in (block, *larger)
        }
        best = max(served, key=served.__getitem__)
        if best == block:
            return block
        block = best


def _check_total(labels: Mapping[str, Labels], depth: int) -> None:
    """Refuse too many groups before any is summed. Rows are counted only if the labels allow that many."""

    def possible(subset: Subset) -> int:
        return math.prod(len(labels[name].levels) for name in subset)

    total = sum(math.comb(len(labels), size) for size in range(1, min(depth, len(labels)) + 1))
    subsets = subsets_of(tuple(labels), depth)[1:] if total <= MAX_GROUPS else []
    if sum(map(possible, subsets)) > MAX_GROUPS:
        head = {
            name: Labels(column.codes[: 2 * MAX_GROUPS], column.levels) for name, column in labels.items()
        }
        for subset in sorted(subsets, key=possible, reverse=True):
            if (total := total + len(intersection(head, subset).keys) - 1) > MAX_GROUPS:
                break
    if total > MAX_GROUPS:
        raise InputError(
            f"makes more than the limit of {MAX_GROUPS:,} groups",
            "groups",
            remedy=Remedy("lower {}, bin a column with {} or leave one out", Option("depth"), Option("bins")),
        )
