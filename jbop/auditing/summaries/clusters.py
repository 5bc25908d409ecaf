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
        radix, cells = max(1, len(levels)), int(self.cells.max(initial=0)) + 1
        slots = self.groups.astype(np.int64) * cells + self.cells
        entries, used = compact(slots * radix + self.clusters.codes, (int(slots.max(initial=0)) + 1) * radix)
        weight, benefit = np.bincount(entries, self.weight), np.bincount(entries, self.benefit)
        slots, codes = np.divmod(used, radix)
        return ClusterTotals(slots // cells, slots % cells, Labels(codes, levels), weight, benefit, len(used))

    def take(self, entries: np.ndarray) -> "ClusterTotals":
        columns: tuple[Any, ...] = (self.groups, self.cells, self.clusters, self.weight, self.benefit)
        return ClusterTotals(*(column[entries] for column in columns))

    def regrouped(self, new_group: np.ndarray) -> "ClusterTotals":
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
