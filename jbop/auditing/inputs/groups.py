"""Group columns, and the groups that their intersection makes."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import narwhals.stable.v2 as nw
import numpy as np

from jbop._errors import InputError
from jbop.auditing.inputs.columns import as_frame
from jbop.auditing.inputs.labels import Label, Labels, compact, encode_labels, label_order, spelling

Key: TypeAlias = tuple[Label, ...]

MAX_GROUPS = 1 << 17
MAX_GROUP_COLUMNS = 64
MAX_UNOBSERVED_LISTED = 10_000
_MOST_LONE_ROWS = 999
_MOST_WITH_GAPS = 64
_BINNING = "if a column is continuous or an identifier, bin it into a few ranges or leave it out"


@dataclass(frozen=True)
class Grouping:
    """Row i is in the group `keys[ids[i]]`, which has one label for each of `columns`."""

    ids: np.ndarray
    keys: list[Key]
    columns: tuple[str, ...]

    def tidied(self) -> "Grouping":
        """Without the keys that no row has, and with the rest sorted."""
        used = np.flatnonzero(np.bincount(self.ids)).tolist()
        order = sorted(used, key=lambda group: key_order(self.keys[group]))
        new_ids = np.zeros(len(self.keys), np.int32)
        new_ids[order] = np.arange(len(order))
        return Grouping(new_ids.take(self.ids), [self.keys[group] for group in order], self.columns)


def group_columns(groups: Any) -> dict[str, Any]:
    """The user's columns by name, from one column, a mapping of columns or a dataframe."""
    table = as_frame(groups, "groups")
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
        raise InputError("two columns have the same name", "groups")
    if not 1 <= len(columns) <= MAX_GROUP_COLUMNS:
        raise InputError(f"must have 1 to {MAX_GROUP_COLUMNS} columns, but has {len(columns):,}", "groups")
    return columns


def group_argument(name: str) -> str:
    return f"groups[{name!r}]"


def encode_group_column(column: Any, name: str) -> Labels:
    argument = group_argument(name)
    if hasattr(column, "shape") and column.shape and column.shape[0] > 16 * MAX_GROUPS:
        # Refuse a continuous column on sight of its head, before all of it is sorted.
        head = getattr(column, "iloc", column)[: 2 * MAX_GROUPS]
        check_group_count(len(encode_labels(head, argument).used()), argument)
    return encode_labels(column, argument)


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
        raise InputError(f"makes more than the limit of {MAX_GROUPS:,} groups; {_BINNING}", argument)


def check_group_sizes(counts: np.ndarray, given: int) -> None:
    if not counts.sum():
        raise InputError(f"all {given:,} rows were dropped" if given else "there are no rows to audit")
    lone = int((counts == 1).sum())
    if lone > _MOST_LONE_ROWS and lone > len(counts) / 2:
        raise InputError(f"{lone:,} of the {len(counts):,} groups have a single row; {_BINNING}", "groups")


def key_order(key: Key) -> list[tuple[int, Any]]:
    return [label_order(label) for label in key]


def unobserved(keys: Sequence[Key], lost: Sequence[Key]) -> tuple[list[Key], int]:
    """The first combinations of labels that each occur but never together, and how many there are in all.

    `lost` are groups whose rows were all dropped: their labels occur too.
    """
    levels = [sorted(set(column), key=label_order) for column in zip(*keys, *lost, strict=True)]
    count, seen = math.prod(map(len, levels)) - len(keys), set(keys)
    absent = (key for key in itertools.product(*levels) if key not in seen)
    return list(itertools.islice(absent, min(count, MAX_UNOBSERVED_LISTED))), count


def lookalikes(keys: Sequence[Key]) -> tuple[Label, Label] | None:
    """Two labels of one column that differ only in case, spacing or type."""
    for column in zip(*keys, strict=True):
        first_of: dict[str, Label] = {}
        for label in dict.fromkeys(column):
            first = first_of.setdefault(spelling(label), label)
            if first != label:
                return first, label
    return None
