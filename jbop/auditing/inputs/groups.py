"""Group columns, and the groups that their intersection makes."""

import itertools
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeAlias

import narwhals.stable.v2 as nw
import numpy as np

from jbop._errors import InputError, Option, Remedy
from jbop.auditing.inputs.bins import Cuts, check_bins
from jbop.auditing.inputs.columns import as_frame
from jbop.auditing.inputs.identity import one_form
from jbop.auditing.inputs.labels import (
    THREADS,
    Label,
    Labels,
    compact,
    encode_labels,
    is_long_text,
    label_order,
    spelling,
)
from jbop.auditing.inputs.options import MAX_GROUPS, MISSING, check_choice, check_whole

ANY = ()
"""In a key, it stands in the place of a column that does not define the group."""
Key: TypeAlias = tuple[Any, ...]
"""A `Label` or `ANY` for each group column."""
Orders: TypeAlias = dict[str, list[Label]]
"""The labels of each column that has an order of its own, in that order."""

MAX_GROUP_COLUMNS = 64
MAX_UNOBSERVED_LISTED = 10_000
_MOST_LONE_ROWS = 999
_MOST_WITH_GAPS = 64
_BINNING = Remedy(
    "if a column is continuous or an identifier, bin it with {} or leave it out", Option("bins")
)


@dataclass(frozen=True)
class GroupingOptions:
    """How the group columns become groups."""

    missing: str = "raise"
    bins: dict[str, int | Cuts] = field(default_factory=dict)
    depth: int | None = None

    @classmethod
    def checked(cls, missing: Any, bins: Any = None, depth: Any = None) -> "GroupingOptions":
        return cls(
            check_choice(missing, MISSING, "missing"),
            check_bins(bins),
            None if depth is None else check_whole(depth, "depth", 1),
        )

    def check_binned(self, columns: list[str]) -> None:
        if unknown := self.bins.keys() - set(columns):
            raise InputError(f"names {min(unknown)!r}, but the group columns are {columns}", "bins")

    def for_parts(self) -> "GroupingOptions":
        """These options, if they suit rows that come a part at a time."""
        for name, cuts in self.bins.items():
            if isinstance(cuts, int):
                raise InputError(
                    f"cutting {name!r} at its quantiles needs all rows at once; list the cuts", "bins"
                )
        return self


@dataclass(frozen=True)
class Grouping:
    """Row i is in the group `keys[ids[i]]`, which has one label for each of `columns`."""

    ids: np.ndarray
    keys: list[Key]
    columns: tuple[str, ...]

    def tidied(self, orders: Orders | None = None) -> "Grouping":
        """Without the keys that no row has, and with the rest sorted."""
        used = np.flatnonzero(np.bincount(self.ids)).tolist()
        place = key_order(self.columns, orders or {})
        order = sorted(used, key=lambda group: place(self.keys[group]))
        new_ids = np.zeros(len(self.keys), np.int32)
        new_ids[order] = np.arange(len(order))
        return Grouping(new_ids.take(self.ids), [self.keys[group] for group in order], self.columns)


def group_columns(groups: Any, argument: str = "groups") -> dict[str, Any]:
    """The user's columns by name, from one column, a mapping of columns or a dataframe."""
    table = as_frame(groups, argument)
    if isinstance(groups, Mapping):
        named = list(groups.items())
    elif table is not None:
        named = [(name, table.get_column(name).to_native()) for name in table.columns]
    elif nw.dependencies.is_pandas_like_index(groups) and groups.nlevels > 1:
        named = [(name or i, groups.get_level_values(i)) for i, name in enumerate(groups.names)]
    elif hasattr(groups, "column_names"):
        named = list(zip(groups.column_names, groups.columns, strict=True))
    else:
        name = getattr(groups, "name", None)
        named = [("group" if name in (None, "") else name, groups)]
    columns = {str(name): column for name, column in named}
    if len(columns) < len(named):
        raise InputError("two columns have the same name", argument)
    if not 1 <= len(columns) <= MAX_GROUP_COLUMNS:
        raise InputError(f"must have 1 to {MAX_GROUP_COLUMNS} columns, but has {len(columns):,}", argument)
    return columns


def group_argument(name: str) -> str:
    return f"groups[{name!r}]"


def encode_group_columns(columns: Mapping[str, Any]) -> dict[str, Labels]:
    """Long text columns run side by side, which spares joining the pieces of each."""
    long_texts = sum(map(is_long_text, columns.values()))
    if long_texts < 2:
        return {name: encode_group_column(column, name) for name, column in columns.items()}
    encode = partial(encode_group_column, threads=max(1, THREADS // long_texts))
    # With threads to spare, no core stands idle while the last column is encoded.
    with ThreadPoolExecutor(2 * THREADS) as pool:
        return dict(zip(columns, pool.map(encode, columns.values(), columns), strict=True))


def encode_group_column(column: Any, name: str, *, threads: int = THREADS) -> Labels:
    argument = group_argument(name)
    if hasattr(column, "shape") and column.shape and column.shape[0] > 16 * MAX_GROUPS:
        # Refuse a continuous column on sight of its head, before all of it is sorted.
        head = getattr(column, "iloc", column)[: 2 * MAX_GROUPS]
        check_group_count(len(encode_labels(head, argument).used()), argument)
    return in_one_form(encode_labels(column, argument, threads=threads))


def in_one_form(labels: Labels) -> Labels:
    return labels.renamed(one_form(labels.levels))


def intersect(columns: Mapping[str, Labels]) -> Grouping:
    """The groups of all columns together. A few keys may have no rows, since finding out takes a pass."""
    keys: list[Key] = [()]
    ids = np.zeros(0, np.int32)
    for position, labels in enumerate(columns.values()):
        radix, size = len(labels.levels), len(keys) * len(labels.levels)
        if position == 0:
            ids = labels.codes
        else:
            ids = np.multiply(ids, radix, dtype=np.int32 if size < 2**31 else np.int64, casting="unsafe")
            ids += labels.codes
        used = np.arange(size) if size <= _MOST_WITH_GAPS else None
        if used is None:
            ids, used = compact(ids, size)
        check_group_count(len(used))
        keys = [(*keys[code // radix], labels.levels[code % radix]) for code in used.tolist()]
    return Grouping(ids, keys, tuple(columns))


def check_group_count(groups: int, argument: str = "groups") -> None:
    if groups > MAX_GROUPS:
        raise InputError(f"makes more than the limit of {MAX_GROUPS:,} groups", argument, remedy=_BINNING)


def check_group_sizes(counts: np.ndarray, given: int) -> None:
    if not counts.sum():
        raise InputError(f"all {given:,} rows were dropped" if given else "there are no rows to audit")
    lone = int((counts == 1).sum())
    if lone > _MOST_LONE_ROWS and lone > len(counts) / 2:
        raise InputError(
            f"{lone:,} of the {len(counts):,} groups have a single row", "groups", remedy=_BINNING
        )


def key_order(columns: Sequence[str], orders: Orders) -> Callable[[Key], Any]:
    """A sort key: groups of fewer columns first, then by their columns, then by their labels."""
    ranks = [{label: (-1, rank) for rank, label in enumerate(orders.get(name, ()))} for name in columns]

    def place(key: Key) -> Any:
        unused = [label == ANY for label in key]
        labels = (rank.get(x) or label_order(x) for x, rank in zip(key, ranks, strict=True) if x != ANY)
        return (-sum(unused), *unused, *labels)

    return place


def named_key(columns: Sequence[str], key: Key) -> dict[str, Label]:
    return {name: label for name, label in zip(columns, key, strict=True) if label != ANY}


def in_order(key: Mapping[str, Label], columns: Sequence[str]) -> dict[str, Label]:
    """The order of an object's keys means nothing in JSON, so that of a stored key comes from the list of columns."""
    return {name: key[name] for name in columns if name in key}


def columns_of(keys: Iterable[Mapping[str, Label]]) -> list[str]:
    return list(dict.fromkeys(name for key in keys for name in key))


def unobserved(
    keys: Sequence[Key], lost: Sequence[Key], columns: Sequence[str], orders: Orders
) -> tuple[list[Key], int]:
    """The first combinations of labels that each occur but never together, and how many there are in all.

    `keys` are sorted. `lost` are groups whose rows were all dropped: their labels occur too.
    """
    levels = []
    for name, labels in zip(columns, zip(*keys, *lost, strict=True), strict=True):
        place = key_order([name], orders)
        levels.append([label for (label,) in sorted({(x,) for x in labels if x != ANY}, key=place)])
    shapes = dict.fromkeys(tuple(label == ANY for label in key) for key in keys)
    grids = [
        [[ANY] if unused else labels for unused, labels in zip(shape, levels, strict=True)]
        for shape in shapes
    ]
    count, seen = sum(math.prod(map(len, grid)) for grid in grids) - len(keys), set(keys)
    absent = (key for grid in grids for key in itertools.product(*grid) if key not in seen)
    return list(itertools.islice(absent, min(count, MAX_UNOBSERVED_LISTED))), count


def lookalikes(keys: Sequence[Key]) -> tuple[Label, Label] | None:
    """Two labels of one column that differ only in case, spacing or type."""
    for column in zip(*keys, strict=True):
        first_of: dict[str, Label] = {}
        for label in dict.fromkeys(label for label in column if label != ANY):
            first = first_of.setdefault(spelling(label), label)
            if first != label:
                return first, label
    return None
