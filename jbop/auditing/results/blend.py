"""A blend: each group's share, its stored form, and how it serves new rows."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal

import msgspec
import numpy as np

from jbop._checks import refuse_tracers
from jbop._errors import InputError
from jbop.auditing.inputs.bins import bin_labels, check_bins
from jbop.auditing.inputs.columns import (
    as_array,
    as_numbers,
    check_same_index,
    check_same_length,
    first_row,
)
from jbop.auditing.inputs.groups import group_argument
from jbop.auditing.inputs.labels import Label
from jbop.auditing.inputs.options import MISSING
from jbop.auditing.inputs.predictions import check_column_order
from jbop.auditing.inputs.scored_rows import MODELS
from jbop.auditing.json_records import Count, check_stored, check_version, from_plain, reading, to_plain
from jbop.auditing.results.audit import RowCounts
from jbop.auditing.results.blend_keys import needed_columns, row_groups
from jbop.auditing.results.result import Destination, Result
from jbop.auditing.results.settings import AuditSettings
from jbop.metrics import Reads
from jbop.metrics.costs import can_be_mixed
from jbop.stats.inference.shares import ALL_OR_NOTHING, SHARES
from jbop.stats.inference.shifts import Shift, by_row, served, shift_for

SCHEMA = 2
_Figure = Annotated[float, msgspec.Meta(ge=-1e60, le=1e60)]
_Limit = Annotated[float, msgspec.Meta(ge=0)]


@dataclass(frozen=True)
class GroupShare:
    """What one group is served.

    Attributes:
        key: The group's label in each column. None is the missing label.
        n: Rows.
        share: Of the personalized model. The generic model has the rest.
        bop: The estimated gain of this blend over the generic model; None where it is undefined.
        low: The lower bound with which this share passed its test. What is guaranteed is only that the true
            gain is above `−margin`, since the share was chosen afterwards. None for a group that gets a shared
            share untested.
        full_bop: The estimated gain of the personalized model alone; None where it is undefined.
        people: The group's part of all rows, or of all weight.
        verdict: `benefits` or, within the margin, `not_harmed`. With a share of 0 it is `unchanged`. A group
            that is too small is `untested`.
        limit: The greatest shift among its rows, or in a shared blend among all rows. A new row with a greater one
            gets the generic prediction. None if the blend has no `shift`.
        stops: In a shared blend, whether it failed the first share that any group failed.
    """

    key: dict[str, Label]
    n: Count
    share: float
    bop: _Figure | None
    low: _Figure | None
    full_bop: _Figure | None
    people: Annotated[float, msgspec.Meta(ge=0, le=1)]
    verdict: Literal["benefits", "not_harmed", "unchanged", "untested"]
    limit: _Limit | None = None
    stops: bool = False


@dataclass(frozen=True)
class SharedShare:
    """What everyone is served, in a blend that was made with `shared=True`.

    `share`, `bop`, `full_bop` and `limit` are as for a group, but of all rows. `stopped_at` is the first share that
    was not shown to be safe for every judged group, or None if all were.
    """

    share: float
    bop: _Figure
    full_bop: _Figure | None
    stopped_at: float | None
    limit: _Limit | None = None


@dataclass(frozen=True, eq=False, repr=False)
class Blend(Result):
    """Each group's share of the personalized model. Print it, or show it in a notebook.

    Attributes:
        groups: Each with its `key`, `n`, `share`, `bop`, `low`, `full_bop`, `people`, `verdict`, `limit` and `stops`.
        rows: How many were `given`, `used` and `dropped`.
        notes: The assumptions that the guarantee rests on, and anything odd about the input.
        columns: The names of the group columns.
        shared: The one `share` and `limit` of a shared blend, or None for a blend by group.
        shift: What the limits are of. `"brier"` and `"log"` are the most that a row's share could lose under any
            label, and `"difference"` is `|personalized − generic|`. None if there are no limits.
    """

    _job = "blend"

    groups: tuple[GroupShare, ...]
    rows: RowCounts
    notes: tuple[str, ...]
    options: AuditSettings
    columns: list[str]
    shift: Shift | None = None
    shared: SharedShare | None = None

    @property
    def settings(self) -> dict[str, Any]:
        """The options, and what kind of input was used."""
        return to_plain(self.options)

    @property
    def people_gaining(self) -> float:
        """The part of all people who are in a group with a shown gain. Where groups overlap, it is at least this."""
        parts = (
            math.fsum(g.people for g in groups if g.verdict == "benefits") for groups in _partitions(self)
        )
        return min(1.0, max(parts))

    @property
    def bop(self) -> float:
        """The groups' estimated gains, averaged over people. For a shared blend, the gain over all rows."""
        if self.shared is not None:
            return self.shared.bop
        return math.fsum(group.people * (group.bop or 0) for group in self.groups)

    @property
    def full_bop(self) -> float:
        """The same for the personalized model alone."""
        if self.shared is not None:
            return self.shared.full_bop or 0.0
        return math.fsum(group.people * (group.full_bop or 0) for group in self.groups)

    @property
    def gain_kept(self) -> float | None:
        """`bop / full_bop`, which can exceed 1. None if the personalized model alone gains nothing."""
        return self.bop / self.full_bop if self.full_bop > 0 else None

    def predict(self, generic: Any, personalized: Any, groups: Any = None) -> np.ndarray:
        """The predictions to serve: `(1 − share)·generic + share·personalized`.

        A row beyond its group's `limit` gets the generic prediction. Give the predictions in the form that the
        blend was made from. A missing one stays missing, unless its model has no part in that row. `groups` is as
        in `shares`; a shared blend needs none, and does not look at it.
        """
        refuse_tracers((generic, personalized, groups), "Blend.predict", "jbop.stats.safe_blend")
        return _served(self, generic, personalized, groups)

    def shares(self, groups: Any) -> np.ndarray:
        """The share of each row's group, or 0 for a group that was never seen. Only `predict` applies the limit.

        `groups` holds the blend's columns, and may hold others. Give a binned column as numbers. A missing label
        gets 0 too, unless `missing="group"` made it a group.
        """
        if self.shared is not None:
            raise InputError(
                "play no part in a shared blend; its one share is `blend.shared.share`", "groups"
            )
        return _shares_and_limits(self, groups)[0]

    def to_dict(self) -> dict[str, Any]:
        """Plain JSON data, from which a service in any language can serve it: see docs/shipping.md.

        A blend by group without limits has `schema` 1, so that a service that knows only that one can still serve it.
        """
        data = to_plain(
            {
                "schema": SCHEMA,
                "summary": self.summary,
                **_how_to_group(self),
                "shift": self.shift,
                "shared": self.shared,
                "groups": self.groups,
                "people_gaining": self.people_gaining,
                "bop": self.bop,
                "full_bop": self.full_bop,
                "gain_kept": self.gain_kept,
                "rows": self.rows,
                "notes": self.notes,
                "settings": self.options,
            }
        )
        return data if _schema_of(self) == SCHEMA else _as_first_schema(data)

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> "Blend":
        """Read back what `to_dict` gave, in this release or an earlier one."""
        check_version(data, "schema", SCHEMA, "blend", "data")
        with reading("blend", "data"):
            blend = from_plain(data | {"options": data.get("settings")}, cls)
            check_stored(blend.groups and blend.columns, "it has no groups")
            check_stored(data["schema"] == _schema_of(blend), "its schema does not match its fields")
            _check_settings(blend.options)
            _check_keys(blend)
            check_stored(data.get("bins") == to_plain(_how_to_group(blend)["bins"]), "its bins do not match")
            _check_figures(blend)
            _check_limits(blend)
            _check_shared(blend)
        return _in_order(blend)

    def to_html(
        self,
        path: Destination = None,
        *,
        title: str | None = None,
        input_hash: str | None = None,
        source: Mapping[str, str] | None = None,
    ) -> str:
        """A self-contained report, also written to `path` if one is given. It needs the `cli` extra.

        `input_hash` and the named facts in `source` are printed in it, to tie the report to its data.
        """
        return self._to_page(path, title=title, input_hash=input_hash, source=source)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Blend) and self.to_dict() == other.to_dict()


def _how_to_group(blend: Blend) -> dict[str, Any]:
    """With the groups' keys and shares, this is all that a service needs."""
    bins = blend.options.bins or {}
    return {
        "columns": blend.columns,
        "bins": {name: {"cuts": cuts, "labels": bin_labels(cuts)} for name, cuts in bins.items()},
    }


def _schema_of(blend: Blend) -> int:
    """The first that a service can serve it by."""
    if blend.options.na or blend.options.spellings:
        return SCHEMA
    return 1 if blend.shift is None and blend.shared is None else SCHEMA


def _as_first_schema(data: dict[str, Any]) -> dict[str, Any]:
    del data["shift"], data["shared"]
    for group in data["groups"]:
        del group["limit"], group["stops"]
    return data | {"schema": 1}


def _in_order(blend: Blend) -> Blend:
    """The order of an object's keys means nothing in JSON, so that of the columns comes from their list."""
    groups = (
        replace(group, key={name: group.key[name] for name in blend.columns if name in group.key})
        for group in blend.groups
    )
    return replace(blend, groups=tuple(groups))


def _partitions(blend: Blend) -> list[list[GroupShare]]:
    """The groups of each set of columns, which hold every row once."""
    by_columns: dict[frozenset[str], list[GroupShare]] = {}
    for group in blend.groups:
        by_columns.setdefault(frozenset(group.key), []).append(group)
    return list(by_columns.values())


def _check_settings(options: AuditSettings) -> None:
    options.bounded_by.check_suits(options.measured, has_design=options.has_design)
    check_bins(options.bins)
    check_stored((options.loss is None) != (options.metric is None), "it must name one loss or one metric")
    check_stored(options.missing in MISSING and options.min_rows >= 0, "its settings are impossible")


def _check_keys(blend: Blend) -> None:
    columns = blend.columns
    keys = [group.key for group in blend.groups]
    least = len(columns) if blend.options.depth is None else 1
    are_named = sorted({name for key in keys for name in key}) == sorted(columns)
    check_stored(are_named and all(len(key) >= least for key in keys), "its keys do not match its columns")
    check_stored(len({frozenset(key.items()) for key in keys}) == len(keys), "its keys repeat")
    check_stored(to_plain(keys) == keys, "a label is not finite")
    for name, cuts in (blend.options.bins or {}).items():
        has_ranges = name in columns and {key.get(name) for key in keys} <= {None, *bin_labels(cuts)}
        check_stored(has_ranges, "its keys do not match its bins")


def _check_figures(blend: Blend) -> None:
    rows = blend.rows
    for groups in _partitions(blend):
        adds_up = sum(group.n for group in groups) == rows["used"] == rows["given"] - rows["dropped"]
        adds_up &= all(group.n for group in groups) and math.isclose(sum(group.people for group in groups), 1)
        check_stored(adds_up, "its counts do not add up")
    shares = SHARES if can_be_mixed(blend.options.measured.metric) else ALL_OR_NOTHING
    follows = all(group.share in (0, *shares) and _follows(blend, group) for group in blend.groups)
    check_stored(follows, "a share does not follow from its figures")


def _follows(blend: Blend, group: GroupShare) -> bool:
    margin = blend.options.margin
    if group.share == 0:
        return group.verdict in ("unchanged", "untested") and group.bop == group.low == 0
    if group.verdict == "untested":
        return blend.shared is not None and group.n < blend.options.min_rows and group.low is None
    if group.bop is None or group.low is None or (blend.shared is None and group.bop <= 0):
        return False
    if group.verdict == "benefits":
        return group.low > 0
    return group.verdict == "not_harmed" and margin > 0 and group.low > -margin


def _check_shared(blend: Blend) -> None:
    shared, options = blend.shared, blend.options
    is_stopped = any(group.stops for group in blend.groups)
    if shared is None:
        check_stored(not (options.shared or options.depth or is_stopped), "it has no shared share")
        return
    is_everyones = all((group.share, group.limit) == (shared.share, shared.limit) for group in blend.groups)
    check_stored(options.shared and is_everyones, "its groups do not have its shared share")
    follows = (shared.bop > 0) == (shared.share > 0) and is_stopped == (shared.stopped_at is not None)
    check_stored(follows, "a share does not follow from its figures")


def _check_limits(blend: Blend) -> None:
    has_limits = blend.shift is not None
    metric = blend.options.measured.metric
    fits = not has_limits or (can_be_mixed(metric) and blend.shift == shift_for(metric, SHARES))
    check_stored(fits, "its shift is not that of its loss")
    limits = [group.limit for group in blend.groups]
    check_stored(
        all((limit is not None) == has_limits for limit in limits), "its limits do not match its shift"
    )
    check_stored(to_plain(limits) == limits, "a limit is not finite")


def _shares_and_limits(blend: Blend, groups: Any) -> tuple[np.ndarray, np.ndarray]:
    """For each row. The last entry of each table is for a group that was never seen."""
    positions = row_groups([group.key for group in blend.groups], blend.options, groups)
    shares = np.array([*(group.share for group in blend.groups), 0.0])
    limits = np.array([*(group.limit or 0.0 for group in blend.groups), 0.0])
    return shares[positions], limits[positions]


def _served(blend: Blend, generic: Any, personalized: Any, groups: Any) -> np.ndarray:
    measured = blend.options.measured
    if blend.shared is None and groups is None:
        raise InputError(f"must be given, since this blend by group needs {blend.columns}", "groups")
    columns = {} if blend.shared else needed_columns(blend.columns, groups)
    models = dict(zip(MODELS, (generic, personalized), strict=True))
    check_same_index(models | {group_argument(name): column for name, column in columns.items()})
    if measured.reads.has_classes:
        check_column_order(models, measured.reading)
    is_mixture = blend.shift is not None or any(0 < group.share < 1 for group in blend.groups)
    may_be_labels = (measured.reads.are_decided or measured.reads is Reads.ANYTHING) and not is_mixture
    arrays = {name: (as_array if may_be_labels else as_numbers)(x, name) for name, x in models.items()}
    generic, personalized = arrays.values()
    if blend.shared is None:
        shares, limits = _shares_and_limits(blend, columns)
        check_same_length(arrays | {"groups": shares})
    else:
        check_same_length(arrays)
        shares, limits = np.array([blend.shared.share]), np.array([blend.shared.limit or 0.0])
    if generic.shape != personalized.shape:
        raise InputError(f"has shape {personalized.shape}, but generic has {generic.shape}", MODELS[1])
    if measured.reads in (Reads.PROBABILITIES, Reads.CHANCES):
        if generic.ndim > 2:
            raise InputError(f"must be [rows] or [rows, classes], but has shape {generic.shape}", MODELS[0])
        for name, values in arrays.items():
            if (is_outside := (values < 0) | (values > 1)).any():
                raise InputError("must be probabilities from 0 to 1", name, first_row(is_outside))

    if may_be_labels:
        return np.where(by_row(shares, generic) == 1, personalized, generic)
    generic, personalized = (values.astype(float, copy=False) for values in (generic, personalized))
    with np.errstate(invalid="ignore"):  # an infinite prediction of the model that is not served
        return served(blend.shift, generic, personalized, shares, limits)
