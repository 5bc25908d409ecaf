"""The total weight and benefit of each cluster within each group and cell."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from jbop._errors import InputError
from jbop.auditing.inputs.labels import Labels, compact, encode_labels


@dataclass(frozen=True)
class ClusterTotals:
    """Entries with a group, a cell and a cluster. `benefit` is weighted.

    Past the first `settled` entries the same three may recur, and a cluster may have several codes.
    """

    groups: np.ndarray
    cells: np.ndarray
    clusters: Labels
    weight: np.ndarray
    benefit: np.ndarray
    settled: int = 0

    @classmethod
    def joined(cls, parts: Sequence["ClusterTotals"]) -> "ClusterTotals":
        """Parts of the same rows share their list of labels, and keep it."""
        groups, cells, weight, benefit = (
            np.concatenate([getattr(part, name) for part in parts])
            for name in ("groups", "cells", "weight", "benefit")
        )
        levels, codes = parts[0].clusters.levels, [parts[0].clusters.codes]
        for clusters in (part.clusters for part in parts[1:]):
            is_shared = clusters.levels is parts[0].clusters.levels
            codes.append(clusters.codes + np.int64(0 if is_shared else len(levels)))
            levels = levels if is_shared else levels + clusters.levels
        return cls(groups, cells, Labels(np.concatenate(codes), levels), weight, benefit, parts[0].settled)

    def merge(self, other: "ClusterTotals") -> "ClusterTotals":
        joined = self.joined([self, other])
        # Settling only when the table has doubled keeps a long stream from taking quadratic time.
        return joined.settle() if len(joined.groups) > 2 * self.settled else joined

    def settle(self) -> "ClusterTotals":
        """One code for each cluster, and one entry for each group, cell and cluster."""
        if self.settled == len(self.groups):
            return self
        distinct = encode_labels(np.array(self.clusters.levels, object), "clusters")
        return replace(self, clusters=Labels(distinct.codes[self.clusters.codes], distinct.levels)).summed()

    def summed(self) -> "ClusterTotals":
        """`settle`, where each cluster is known to have one code."""
        levels = self.clusters.levels
        radix = max(1, len(levels))
        groups, cells = (int(column.max(initial=0)) + 1 for column in (self.groups, self.cells))
        keys = np.multiply(self.groups, cells, dtype=np.int64)
        keys += self.cells
        keys *= radix
        keys += self.clusters.codes
        used, weight, benefit = _totals_by_key(keys, groups * cells * radix, self.weight, self.benefit)
        # In place, since with millions of entries fresh memory costs more than the arithmetic.
        codes = used % radix
        slots = np.floor_divide(used, radix, out=used)
        of_group, of_cell = (slots, np.zeros(len(slots), int)) if cells == 1 else np.divmod(slots, cells)
        return ClusterTotals(of_group, of_cell, Labels(codes, levels), weight, benefit, len(codes))

    def take(self, entries: np.ndarray) -> "ClusterTotals":
        columns: tuple[Any, ...] = (self.groups, self.cells, self.clusters, self.weight, self.benefit)
        return ClusterTotals(*(column[entries] for column in columns))

    def regrouped(self, new_group: np.ndarray) -> "ClusterTotals":
        if np.array_equal(new_group, np.arange(len(new_group))):
            return self
        return replace(self, groups=new_group[self.groups])

    def check_labels(self) -> None:
        """A cluster that is 7 in one chunk and "7" in another would count as two independent ones."""
        kinds = set(map(type, self.clusters.levels))
        if str in kinds and len(kinds) > 1:
            labels = self.clusters.used()
            numbers = {str(label) for label in labels if not isinstance(label, str)}
            if twice := numbers.intersection(labels):
                raise InputError(
                    f"holds {min(twice)} both as a number and as text; give the column one type", "clusters"
                )


def _totals_by_key(keys: np.ndarray, size: int, *columns: np.ndarray) -> list[np.ndarray]:
    """The keys that occur, in order, and each column's total for them. Keys lie in `[0, size)`."""
    if size <= len(keys):  # Totals with gaps are then cheaper than new numbers for the keys.
        occurs = np.zeros(size, bool)
        occurs[keys] = True
        used = np.flatnonzero(occurs)
        return [used, *(np.bincount(keys, column)[used] for column in columns)]
    entries, used = compact(keys, size)
    return [used, *(np.bincount(entries, column) for column in columns)]
