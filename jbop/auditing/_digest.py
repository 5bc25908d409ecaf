"""Everything that an audit needs of some rows, in a form that merges."""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace

import numpy as np

from jbop._errors import InputError
from jbop.auditing._clusters import ClusterTotals
from jbop.auditing._costs import Outcomes
from jbop.auditing._settings import Scoring
from jbop.auditing._tally import Tally, start_tally
from jbop.auditing.inputs.classes import ClassesSeen
from jbop.auditing.inputs.groups import Key, check_group_count, key_order


@dataclass(frozen=True)
class Digest:
    """`tally` has one entry, with at least one row, for each of `keys`."""

    scoring: Scoring
    columns: tuple[str, ...]
    has_weights: bool
    keys: list[Key]
    tally: Tally
    clusters: ClusterTotals | None
    classes: ClassesSeen
    given: int
    clipped: int
    dropped_keys: frozenset[Key] = frozenset()

    def merge(self, other: "Digest") -> "Digest":
        self._check_compatible(other)
        order = [other.columns.index(column) for column in self.columns]
        other_keys = (
            other.keys if other.columns == self.columns else [tuple(k[i] for i in order) for k in other.keys]
        )
        position_of = {key: position for position, key in enumerate(self.keys)}
        positions = np.array([position_of.setdefault(key, len(position_of)) for key in other_keys], np.intp)
        groups = len(position_of)
        check_group_count(groups)
        classes = self.classes | other.classes
        classes.check_binary(self.scoring.positive)
        return replace(
            self,
            keys=list(position_of),
            tally=self.tally.placed(slice(len(self.keys)), groups).merge(
                other.tally.placed(positions, groups)
            ),
            clusters=self.clusters
            and other.clusters
            and self.clusters.merge(other.clusters.regrouped(positions)),
            classes=classes,
            given=self.given + other.given,
            clipped=self.clipped + other.clipped,
            dropped_keys=self.dropped_keys | {tuple(key[i] for i in order) for key in other.dropped_keys},
        )

    def sorted(self) -> "Digest":
        return self._with_groups(sorted(range(len(self.keys)), key=lambda group: key_order(self.keys[group])))

    def _with_groups(self, groups: list[int]) -> "Digest":
        new_group = np.zeros(len(self.keys), np.intp)
        new_group[groups] = np.arange(len(groups))
        return replace(
            self,
            keys=[self.keys[group] for group in groups],
            tally=self.tally.take(np.array(groups, np.intp)),
            clusters=self.clusters and self.clusters.regrouped(new_group),
        )

    def _check_compatible(self, other: "Digest") -> None:
        ours, theirs = (
            {f.name: getattr(digest.scoring, f.name) for f in fields(Scoring) if f.compare}
            | {"group columns": sorted(digest.columns)}
            | {"weights": digest.has_weights, "clusters": digest.clusters is not None}
            for digest in (self, other)
        )
        for name, value in ours.items():
            if value != theirs[name]:
                raise InputError(
                    f"cannot merge parts with different settings: {name} is {value!r} in one and "
                    f"{theirs[name]!r} in the other"
                )


def start_digest(outcomes: Outcomes) -> Callable[[], Digest]:
    """Set the device to work on these rows, and return a function that waits for their digest."""
    rows, clusters = outcomes.rows, None
    wait_for_tally, clipped = start_tally(outcomes)
    if rows.clusters is not None:
        weights = np.ones(len(rows)) if rows.weights is None else rows.weights
        clusters = ClusterTotals.of(rows.grouping.ids, rows.clusters, weights, weights * outcomes.benefits())
    # The closure must not keep the rows alive.
    head = (outcomes.scoring, rows.grouping.columns, rows.weights is not None, rows.grouping.keys)
    tail = (clusters, outcomes.classes, rows.given, clipped)
    dropped_keys = rows.dropped_keys

    def finish() -> Digest:
        digest = Digest(*head, wait_for_tally(), *tail, dropped_keys=dropped_keys)
        return digest._with_groups(np.flatnonzero(digest.tally.moments.count).tolist())

    return finish
