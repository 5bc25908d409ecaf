"""Cells: the combinations of one label from every column. Those that have rows show how overlapping groups relate.

The groups alone do not say that each city lies in one state, and so that a state less its other cities is that city.
There can be as many cells as rows, so only a sample is kept, in which every group has one.
"""

from collections.abc import Mapping
from typing import TypeAlias

import numpy as np

from jbop.auditing.inputs.checked_rows import CheckedRows
from jbop.auditing.inputs.groups import Grouping
from jbop.auditing.inputs.labels import Labels

Cells: TypeAlias = dict[str, Labels]
"""Each cell's label in each column."""

_SAMPLED_ROWS = 8192


class CellSampler:
    """Rows at even steps, and one more for each group that those miss."""

    def __init__(self, rows: CheckedRows) -> None:
        self._labels = rows.group_labels
        self._is_needed = rows.options.depth is not None and rows.options.depth < len(self._labels)
        self._step = len(rows) // _SAMPLED_ROWS + 1
        self._taken = [np.arange(0, len(rows), self._step)]

    def cover(self, grouping: Grouping) -> None:
        if not self._is_needed or self._step == 1:
            return
        is_missed = np.ones(len(grouping.keys), bool)
        is_missed[grouping.ids[:: self._step]] = False
        if is_missed.any():
            rows = np.flatnonzero(is_missed.take(grouping.ids))
            self._taken.append(rows[np.unique(grouping.ids[rows], return_index=True)[1]])

    def cells(self) -> Cells | None:
        """None where the finest groups are themselves the cells."""
        if not self._is_needed:
            return None
        rows = np.concatenate(self._taken)
        return _distinct({name: column[rows] for name, column in self._labels.items()})


def joined_cells(first: Cells | None, second: Cells | None, *, has_new_groups: bool) -> Cells | None:
    """A sample that is full grows only to cover new groups."""
    if first is None or second is None:
        return None
    if not has_new_groups and len(next(iter(first.values()))) >= _SAMPLED_ROWS:
        return first
    return _distinct({name: Labels.joined([column, second[name]]) for name, column in first.items()})


def _distinct(cells: Mapping[str, Labels]) -> Cells:
    ids: np.ndarray = np.zeros(1, np.int64)
    for column in cells.values():
        _, first, ids = np.unique(
            ids * len(column.levels) + column.codes, return_index=True, return_inverse=True
        )
    return {name: column[np.sort(first)] for name, column in cells.items()}
