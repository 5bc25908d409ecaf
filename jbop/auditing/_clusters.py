"""The total weight and benefit of each cluster within each group."""

from dataclasses import dataclass, replace

import numpy as np

from jbop._errors import InputError
from jbop.auditing.inputs.labels import Labels, compact, encode_labels


@dataclass(frozen=True)
class ClusterTotals:
    """One entry for each group and cluster label. Past the first `settled` entries, a pair may recur."""

    groups: np.ndarray
    labels: np.ndarray
    weight: np.ndarray
    benefit: np.ndarray
    settled: int

    @classmethod
    def of(
        cls, groups: np.ndarray, clusters: Labels, weight: np.ndarray, benefit: np.ndarray
    ) -> "ClusterTotals":
        """Add up rows, or entries, that share a group and a cluster. `benefit` is already weighted."""
        radix = max(1, len(clusters.levels))
        pairs = groups.astype(np.int64) * radix + clusters.codes
        entries, used = compact(pairs, (int(groups.max(initial=0)) + 1) * radix)
        labels = np.array(clusters.levels, object)[used % radix]
        return cls(
            used // radix, labels, np.bincount(entries, weight), np.bincount(entries, benefit), len(used)
        )

    def check_labels(self) -> None:
        """A cluster that is 7 in one chunk and "7" in another would count as two independent ones."""
        labels = self.labels.tolist()
        kinds = set(map(type, labels))
        if str in kinds and len(kinds) > 1:
            numbers = {str(label) for label in labels if not isinstance(label, str)}
            if twice := numbers.intersection(labels):
                raise InputError(
                    f"holds {min(twice)} both as a number and as text; give the column one type", "clusters"
                )

    def regrouped(self, new_group: np.ndarray) -> "ClusterTotals":
        return replace(self, groups=new_group[self.groups])

    def merge(self, other: "ClusterTotals") -> "ClusterTotals":
        groups, labels, weight, benefit = (
            np.concatenate([getattr(self, name), getattr(other, name)])
            for name in ("groups", "labels", "weight", "benefit")
        )
        joined = ClusterTotals(groups, labels, weight, benefit, self.settled)
        # Settling only when the table has doubled keeps a long stream from taking quadratic time.
        return joined.settle() if len(groups) > 2 * self.settled else joined

    def settle(self) -> "ClusterTotals":
        return self.of(self.groups, encode_labels(self.labels, "clusters"), self.weight, self.benefit)

    def pooled(self) -> "ClusterTotals":
        """As one group, in which a cluster that spans groups is one unit."""
        return replace(self, groups=np.zeros_like(self.groups)).settle()
