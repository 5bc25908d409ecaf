"""The figures of a blend, and their stored form."""

import math
from dataclasses import dataclass
from typing import Annotated, Any, Literal

import msgspec

from jbop.auditing.inputs.bins import bin_labels, check_bins
from jbop.auditing.inputs.labels import Label
from jbop.auditing.inputs.options import MISSING
from jbop.auditing.json_records import Count, check_stored, check_version, from_plain, reading, to_plain
from jbop.auditing.results.audit import RowCounts
from jbop.auditing.results.settings import AuditSettings
from jbop.stats.decisions.shares import ALL_OR_NOTHING, SHARES

SCHEMA = 1
_NOUN = "blend"
_Figure = Annotated[float, msgspec.Meta(ge=-1e60, le=1e60)]


@dataclass(frozen=True)
class GroupShare:
    """What one group is served.

    Attributes:
        key: The group's label in each column. None is the missing label.
        n: Rows.
        share: Of the personalized model. The generic model has the rest.
        bop: The estimated gain of this blend over the generic model.
        low: The lower bound with which this share passed its test. What is guaranteed is only that the true
            gain is above `−margin`, since the share was chosen afterwards.
        full_bop: The estimated gain of the personalized model alone; None where it is undefined.
        people: The group's part of all rows, or of all weight.
        verdict: `benefits` or, within the margin, `not_harmed`. With a share of 0 it is `unchanged`, or
            `untested` if the group is too small.
    """

    key: dict[str, Label]
    n: Count
    share: float
    bop: _Figure
    low: _Figure
    full_bop: _Figure | None
    people: Annotated[float, msgspec.Meta(ge=0, le=1)]
    verdict: Literal["benefits", "not_harmed", "unchanged", "untested"]


@dataclass(frozen=True, eq=False, repr=False)
class BlendRecord:
    """The fields of `jbop.Blend`, which describes them."""

    groups: tuple[GroupShare, ...]
    rows: RowCounts
    notes: tuple[str, ...]
    options: AuditSettings

    @property
    def settings(self) -> dict[str, Any]:
        """The options, and what kind of input was used."""
        return to_plain(self.options)

    @property
    def columns(self) -> list[str]:
        """The names of the group columns."""
        return list(self.groups[0].key)

    @property
    def people_gaining(self) -> float:
        """The part of all people who are in a group with a shown gain."""
        return min(1.0, math.fsum(group.people for group in self.groups if group.verdict == "benefits"))

    @property
    def bop(self) -> float:
        """The groups' estimated gains, averaged over people."""
        return math.fsum(group.people * group.bop for group in self.groups)

    @property
    def full_bop(self) -> float:
        """The same for the personalized model alone."""
        return math.fsum(group.people * (group.full_bop or 0) for group in self.groups)

    @property
    def gain_kept(self) -> float | None:
        """`bop / full_bop`, which can exceed 1. None if the personalized model alone gains nothing."""
        return self.bop / self.full_bop if self.full_bop > 0 else None


def blend_to_dict(blend: BlendRecord, summary: str) -> dict[str, Any]:
    figures = {name: getattr(blend, name) for name in ("people_gaining", "bop", "full_bop", "gain_kept")}
    return to_plain(
        {"schema": SCHEMA, "summary": summary, **_how_to_group(blend), "groups": blend.groups}
        | figures
        | {"rows": blend.rows, "notes": blend.notes, "settings": blend.options}
    )


def blend_from_dict(data: Any) -> BlendRecord:
    check_version(data, "schema", SCHEMA, _NOUN, "data")
    with reading(_NOUN, "data"):
        blend = from_plain(data | {"options": data.get("settings")}, BlendRecord)
        check_stored(blend.groups and blend.columns, "it has no groups")
        _check_settings(blend.options)
        _check_keys(blend)
        expected = _how_to_group(blend)
        check_stored(
            {name: data.get(name) for name in expected} == expected, "its columns or bins do not match"
        )
        _check_figures(blend)
    return blend


def _how_to_group(blend: BlendRecord) -> dict[str, Any]:
    """With the groups' keys and shares, this is all that a service needs."""
    bins = blend.options.bins or {}
    return {
        "columns": blend.columns,
        "bins": {name: {"cuts": cuts, "labels": bin_labels(cuts)} for name, cuts in bins.items()},
    }


def _check_settings(options: AuditSettings) -> None:
    options.bounded_by.check_suits(options.measured, has_design=options.has_design)
    check_bins(options.bins)
    check_stored((options.loss is None) != (options.metric is None), "it must name one loss or one metric")
    check_stored(options.missing in MISSING and options.min_rows >= 0, "its settings are impossible")


def _check_keys(blend: BlendRecord) -> None:
    columns, keys = blend.columns, [group.key for group in blend.groups]
    check_stored(all(key.keys() == set(columns) for key in keys), "its keys do not match")
    labels = [tuple(key[name] for name in columns) for key in keys]
    check_stored(len(set(labels)) == len(keys), "its keys repeat")
    check_stored(to_plain(keys) == keys, "a label is not finite")
    for name, cuts in (blend.options.bins or {}).items():
        has_ranges = name in columns and {key[name] for key in keys} <= {None, *bin_labels(cuts)}
        check_stored(has_ranges, "its keys do not match its bins")


def _check_figures(blend: BlendRecord) -> None:
    rows, groups, margin = blend.rows, blend.groups, blend.options.margin
    adds_up = sum(group.n for group in groups) == rows["used"] == rows["given"] - rows["dropped"]
    adds_up &= all(group.n for group in groups) and math.isclose(sum(group.people for group in groups), 1)
    check_stored(adds_up, "its counts do not add up")
    shares = SHARES if blend.options.measured.mixes else ALL_OR_NOTHING
    for group in groups:
        if group.verdict in ("unchanged", "untested"):
            follows = group.share == group.bop == group.low == 0
        else:
            floor = 0 if group.verdict == "benefits" else -margin
            follows = group.share in shares and group.bop > 0 and group.low > floor
            follows &= group.verdict == "benefits" or margin > 0
        check_stored(follows, "a share does not follow from its figures")
