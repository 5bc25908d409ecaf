"""A table's columns in the roles that an audit gives them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np

from jbop._errors import InputError, Option, Remedy
from jbop.app.files import Part, ReadOptions, Table, WantedColumns, shown
from jbop.auditing.inputs.groups import group_argument
from jbop.auditing.inputs.labels import Labels
from jbop.auditing.inputs.survival import Survival


@dataclass(frozen=True)
class FollowUp:
    """The columns of a censored outcome, and its horizon."""

    time: str
    event: str
    horizon: float
    strata: Sequence[str]


@dataclass(frozen=True)
class ColumnRoles:
    """Which column plays which part.

    Attributes:
        models: For each model, under its key in a chunk: one column, or one for each class.
        groups: Each group column, with its cuts or its number of ranges, if it is binned.
        has_classes: Whether `label` holds classes.
        may_predict_classes: Whether a model's column may hold them too.
        follow_up: In place of `label`.
        keys: The columns by which rows are paired with another table's.
    """

    label: str | None
    models: Mapping[str, Sequence[str]]
    groups: Mapping[str, Sequence[float] | int]
    weights: str | None = None
    clusters: str | None = None
    has_classes: bool = False
    may_predict_classes: bool = False
    follow_up: FollowUp | None = None
    keys: Sequence[str] = ()

    def wanted(self) -> WantedColumns:
        label, weights, clusters = (
            [name] if name else [] for name in (self.label, self.weights, self.clusters)
        )
        single = [names[0] for names in self.models.values() if len(names) == 1]
        follow_up = self.follow_up
        time, event, strata = (
            ([follow_up.time], [follow_up.event], follow_up.strata) if follow_up else ([], [], [])
        )
        return WantedColumns(
            outcomes=[*label, *event, *chain(*self.models.values())],
            classes=label + single * self.may_predict_classes if self.has_classes else [],
            numbers=time + weights + [name for name, cuts in self.groups.items() if cuts],
            labels=list(dict.fromkeys([*(name for name, cuts in self.groups.items() if not cuts), *strata])),
            ids=clusters,
            keys=list(self.keys),
        )

    def chunk(self, values: dict[str, Any], labels: dict[str, Any], ids: dict[str, Any]) -> dict[str, Any]:
        """From columns by their names to columns by their roles."""
        return {
            "y": self._outcome(values, labels),
            **self.predictions(values),
            "groups": {name: (values if cuts else labels)[name] for name, cuts in self.groups.items()},
            "weights": values.get(self.weights or ""),
            "clusters": ids.get(self.clusters or ""),
        }

    def predictions(self, values: dict[str, Any]) -> dict[str, Any]:
        models = {key: [values[name] for name in names] for key, names in self.models.items()}
        return {key: each[0] if len(each) == 1 else np.column_stack(each) for key, each in models.items()}

    def with_survival(self, rows: dict[str, Any]) -> dict[str, Any]:
        """For a chunk of all rows."""
        if self.follow_up is None:
            return rows
        y = rows["y"]
        return rows | {
            "y": Survival(y["time"], y["event"], self.follow_up.horizon, strata=y["strata"] or None)
        }

    def _outcome(self, values: dict[str, Any], labels: dict[str, Any]) -> Any:
        """The columns of a censored one wait for `with_survival`."""
        if (follow_up := self.follow_up) is None:
            return values.get(self.label or "")
        strata = {name: labels[name] for name in follow_up.strata}
        return {"time": values[follow_up.time], "event": values[follow_up.event], "strata": strata}

    def columns_of(self, argument: str | None) -> Sequence[str]:
        """The columns behind an audit's argument, by the name that its errors use."""
        single = {"y": self.label, "weights": self.weights, "clusters": self.clusters}
        if follow_up := self.follow_up:
            single |= {"time": follow_up.time, "event": follow_up.event}
            single |= {f"strata[{name!r}]": name for name in follow_up.strata}
        return {
            **{role: [name] for role, name in single.items() if name is not None},
            **{model + suffix: names for model, names in self.models.items() for suffix in ("", "_loss")},
            **{group_argument(name): [name] for name in self.groups},
            "groups": list(self.groups),
        }.get(argument or "", [])


class FileChunks:
    """The rows as chunks with the keys `y`, `groups`, `weights`, `clusters` and one for each model. Read them once."""

    def __init__(self, parts: Sequence[Part], roles: ColumnRoles, options: ReadOptions) -> None:
        self.table, self._roles = Table(parts, roles.wanted(), options), roles

    def __iter__(self) -> Iterator[dict[str, Any]]:
        for values, labels, ids, _ in self.table:
            yield self._roles.chunk(values, labels, ids)

    def whole(self) -> dict[str, Any]:
        """All rows as one chunk."""
        return self._roles.with_survival(joined(list(self)))

    def locate(self, error: InputError) -> InputError:
        """An audit's complaint about an argument, restated with the file's column and line."""
        if not (names := self._roles.columns_of(error.argument)):
            return error
        place, fault, wanted = (
            f"column{'s' * (len(names) > 1)} {shown(*names)}",
            error.fault,
            self._roles.wanted(),
        )
        if error.row is not None:
            place = f"{self.table.place(error.row)}, {place}"
        remedy, options = (
            error.remedy,
            [option.name for option in error.remedy.options] if error.remedy else [],
        )
        if remedy and options == ["bins"] and len(names) == 1:
            remedy = Remedy(remedy.text, Option("bins", names[0]))
        if remedy and "missing" in options:
            fault = "at least " * (self.table.share_read < 1) + fault  # the count is one batch's
            if names[0] in wanted.labels + wanted.ids and self.table.has_usual_marks:
                hint = ". NA and the like count as missing, unless you pass --na ''"
                remedy = Remedy(remedy.text + hint, *remedy.options)
        return InputError(fault, place, remedy=remedy)


def joined(pieces: list[Any]) -> Any:
    if isinstance(pieces[0], dict):
        return {name: joined([piece[name] for piece in pieces]) for name in pieces[0]}
    if isinstance(pieces[0], Labels):
        return Labels.joined(pieces)
    return None if pieces[0] is None else np.concatenate(pieces)
