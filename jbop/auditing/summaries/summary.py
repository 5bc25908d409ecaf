"""A `stats.Summary` with the labels of its groups, and all else that an audit on the host says of its rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from jbop._errors import InputError
from jbop.auditing.inputs.cells import Cells, joined_cells
from jbop.auditing.inputs.classes import ClassesSeen
from jbop.auditing.inputs.groups import (
    ANY,
    GroupingOptions,
    Key,
    Orders,
    check_group_count,
    group_argument,
    key_order,
)
from jbop.auditing.inputs.identity import retyped
from jbop.auditing.inputs.survival import Censoring
from jbop.auditing.measured import Measured
from jbop.auditing.summaries.clusters import ClusterTotals
from jbop.auditing.summaries.totals import placed, pooled
from jbop.stats.summary import Summary


@dataclass(frozen=True)
class Groups:
    """The sums of the groups with these keys.

    Attributes:
        clusters: If the rows have clusters.
        single_rows: Otherwise each row as a cluster, if the method needs them.
    """

    keys: list[Key]
    totals: Summary
    clusters: ClusterTotals | None = None
    single_rows: ClusterTotals | None = None

    def pooled(self, new_keys: Sequence[Key]) -> "Groups":
        """With the groups that share a new key added up. A cluster that spans them is one unit."""
        position_of: dict[Key, int] = {}
        new_group = np.array([position_of.setdefault(key, len(position_of)) for key in new_keys], np.intp)
        return Groups(
            list(position_of),
            pooled(self.totals, new_group, len(position_of)),
            self.clusters and self.clusters.regrouped(new_group).summed(),
            self.single_rows and self.single_rows.regrouped(new_group),
        )

    def take(self, groups: Sequence[int]) -> "Groups":
        new_group = np.full(len(self.keys), -1)
        new_group[list(groups)] = np.arange(len(groups))

        def kept(units: ClusterTotals) -> ClusterTotals:
            units = units.regrouped(new_group)
            return units if units.groups.min(initial=0) >= 0 else units.take(units.groups >= 0)

        return Groups(
            [self.keys[group] for group in groups],
            self.totals.take(np.array(groups, np.intp)),
            self.clusters and kept(self.clusters),
            self.single_rows and kept(self.single_rows),
        )

    def emptied(self, keys: frozenset[Key]) -> "Groups":
        """In which the groups with these keys are present and have no rows, so that they have no figure."""
        kept = self.take([group for group, key in enumerate(self.keys) if key not in keys])
        totals = placed(kept.totals, slice(len(kept.keys)), len(kept.keys) + len(keys))
        return replace(kept, keys=[*kept.keys, *keys], totals=totals)

    def merge(self, other: "Groups") -> "Groups":
        position_of = {key: position for position, key in enumerate(self.keys)}
        positions = np.array([position_of.setdefault(key, len(position_of)) for key in other.keys], np.intp)
        groups = len(position_of)
        check_group_count(groups)
        return Groups(
            list(position_of),
            placed(self.totals, slice(len(self.keys)), groups).plus(placed(other.totals, positions, groups)),
            self.clusters and other.clusters and self.clusters.merge(other.clusters.regrouped(positions)),
        )


@dataclass(frozen=True)
class LabelledSummary:
    """Some rows, as one metric sees them.

    Attributes:
        sums: Of each group that has rows. Where groups overlap, one more entry is for all rows.
        lost_keys: The groups that lost a row.
        censoring: If the outcome is censored. The sums are then those of the rows whose outcome is known.
        cells: Where groups overlap and the rows were at hand, a sample of their cells. It is not stored.
        chosen: If only some rows were chosen for a label: how many, and how many were informative.
    """

    measured: Measured
    grouping: GroupingOptions
    columns: tuple[str, ...]
    orders: Orders
    has_weights: bool
    sums: Groups
    classes: ClassesSeen
    given: int
    lost_keys: frozenset[Key]
    censoring: Censoring | None = None
    cells: Cells | None = None
    chosen: tuple[int, int] | None = None

    @cached_property
    def is_weighted(self) -> bool:
        """Constant weights are the same as none, unless they are estimates that stand in for censored rows."""
        if self.censoring is not None and self.censoring.censored:
            return True
        return self.has_weights and bool(self.sums.totals.is_weighted)

    @property
    def clipped(self) -> int:
        return int(self.sums.totals.clipped)

    @property
    def is_clustered(self) -> bool:
        return self.sums.clusters is not None

    @property
    def has_design(self) -> bool:
        return self.is_clustered or self.is_weighted

    def sizes(self, groups: Groups) -> np.ndarray:
        """The rows of each, with any that are censored."""
        if self.censoring is None:
            return groups.totals.count
        return np.array([self.censoring.rows[key] for key in groups.keys])

    def weights(self, groups: Groups) -> np.ndarray:
        """The total sampling weight of each."""
        if self.censoring is None:
            return groups.totals.moments.weight.sum(1)
        return np.array([self.censoring.weight[key] for key in groups.keys])

    def measuring(self, measured: Measured) -> "LabelledSummary":
        """For another metric that has the same sums."""
        totals = replace(self.sums.totals, metric=measured.metric)
        return replace(self, measured=measured, sums=replace(self.sums, totals=totals))

    def groups_and_overall(self) -> tuple[Groups, Groups]:
        """The groups in their order, and all rows as one group."""
        sums, everyone = self.sums, (ANY,) * len(self.columns)
        if self.censoring is not None:
            sums = sums.emptied(self.censoring.unfollowed)
        if sums.clusters is not None:
            sums = replace(sums, clusters=sums.clusters.settle())
            sums.clusters.check_labels()  # type: ignore[union-attr]
        place = key_order(self.columns, self.orders)
        order = sorted(range(len(sums.keys)), key=lambda group: place(sums.keys[group]))
        if order and sums.keys[order[0]] == everyone:
            return sums.take(order[1:]), sums.take(order[:1])
        groups = sums.take(order)
        return groups, groups.pooled([everyone] * len(order))

    def merge(self, other: "LabelledSummary") -> "LabelledSummary":
        ours, theirs = self._settings(), other._settings()
        for name, value in ours.items():
            if value != theirs[name]:
                raise InputError(
                    f"cannot merge parts with different settings: {name} is {value!r} in one and "
                    f"{theirs[name]!r} in the other"
                )
        places = [other.columns.index(column) for column in self.columns]
        # Parts may come from different containers, files or releases, which store one label differently.
        renamed = {
            name: retyped(self._labels_in(name), other._labels_in(name), group_argument(name))
            for name in self.columns
        }

        def aligned(keys: Any) -> list[Key]:
            if other.columns == self.columns and not any(renamed.values()):
                return list(keys)
            columns = list(zip(places, renamed.values(), strict=True))
            return [tuple(new_labels.get(key[i], key[i]) for i, new_labels in columns) for key in keys]

        orders = {name: list(order) for name, order in self.orders.items()}
        for name, order in other.orders.items():
            new_labels = renamed.get(name, {})
            arriving = (new_labels.get(label, label) for label in order)
            orders[name] = list(dict.fromkeys([*orders.get(name, []), *arriving]))

        classes = self.classes | other.classes
        classes.check_binary(self.measured.reading.positive)
        cells = other.cells and {name: column.renamed(renamed[name]) for name, column in other.cells.items()}
        sums = self.sums.merge(replace(other.sums, keys=aligned(other.sums.keys)))
        return replace(
            self,
            orders=orders,
            sums=sums,
            cells=joined_cells(self.cells, cells, has_new_groups=len(sums.keys) > len(self.sums.keys)),
            classes=classes,
            given=self.given + other.given,
            lost_keys=self.lost_keys.union(aligned(other.lost_keys)),
        )

    def _labels_in(self, column: str) -> set[Any]:
        place = self.columns.index(column)
        return {key[place] for key in (*self.sums.keys, *self.lost_keys)} - {ANY}

    def _settings(self) -> dict[str, Any]:
        measured = self.measured
        return {
            "loss": measured.name,
            "loss_range": measured.loss_range,
            "score_range": measured.score_range,
            "name": measured.title,
            "positive": measured.reading.positive,
            "classes": measured.reading.classes,
            "threshold": measured.reading.thresholds,
            **vars(self.grouping),
            "group columns": sorted(self.columns),
            "weights": self.has_weights,
            "clusters": self.is_clustered,
        }
