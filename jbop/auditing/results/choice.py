"""A choice of rows to label, and its stored form."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

import msgspec
import numpy as np

from jbop.auditing.inputs.groups import GroupingOptions
from jbop.auditing.inputs.labels import Label
from jbop.auditing.json_records import Count, check_stored, check_version, from_plain, reading
from jbop.auditing.measured import Measured

VERSION = 1
NOUN = "choice of labels"

_Size = Annotated[float, msgspec.Meta(ge=0, le=1e60)]


@dataclass(frozen=True)
class GroupChoice:
    """One group's part of a choice.

    Attributes:
        key: The group's label in each column. None is the missing label.
        n: Its rows in the pool.
        informative: Those on which the two models differ, so that a label says something.
        labels: Those of them that were chosen.
        cutoff: A row whose spread is below this was chosen with a chance of `spread / cutoff`.
    """

    key: dict[str, Label]
    n: Count
    informative: Count
    labels: Count
    cutoff: _Size


class ChoiceSettings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """`measure` is the name of the loss or metric, and `labels` the budget."""

    measure: str
    threshold: float | list[float]
    positive: Label
    classes: list[Label] | None
    missing: str
    bins: dict[str, list[float]]
    labels: Count
    seed: Count

    @property
    def measured(self) -> Measured:
        return Measured.stored(
            self.measure, threshold=self.threshold, positive=self.positive, classes=self.classes
        )

    @property
    def grouping(self) -> GroupingOptions:
        return GroupingOptions.checked(self.missing, self.bins)


class StoredPredictions(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """One model's, for the chosen rows. A threshold is compared in their `precision`, which labels lack."""

    values: list[Label | list[float]]
    precision: Literal["float16", "float32", "float64"] | None

    @property
    def column(self) -> Any:
        return self.values if self.precision is None else np.array(self.values, self.precision)


class ChoiceState(msgspec.Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    """All that the audit will need of the pool. The lists from `rows` on have one entry for each chosen row.

    Attributes:
        greatest_benefit: That any row can have, in either direction.
        dropped_keys: The groups that lost a row to a missing value.
        row_groups: Positions in `groups`.
        spreads: How far apart a row's benefit could lie under different labels.
        ids: What the labeller's table calls the rows, in its column `id_column`.
    """

    format: Literal["jbop choice of labels"]
    version: int
    settings: ChoiceSettings
    columns: list[str]
    orders: dict[str, list[Label]]
    given: Count
    greatest_benefit: _Size
    groups: list[GroupChoice]
    dropped_keys: list[list[Label]]
    rows: list[Count]
    row_groups: list[Count]
    spreads: list[_Size]
    generic: StoredPredictions
    personalized: StoredPredictions
    id_column: str | None = None
    ids: list[str] | None = None


def choice_from_dict(data: Any) -> ChoiceState:
    check_version(data, "version", VERSION, NOUN)
    with reading(NOUN):
        state = from_plain(data, ChoiceState)
        _check_groups(state)
        _check_rows(state)
    return state


def _check_groups(state: ChoiceState) -> None:
    groups, columns = state.groups, state.columns
    state.settings.grouping.check_binned(columns)
    fits = all(group.key.keys() == set(columns) for group in groups)
    fits &= all(len(key) == len(columns) for key in state.dropped_keys)
    check_stored(groups and columns and fits, "its keys do not match its columns")
    check_stored(len({frozenset(group.key.items()) for group in groups}) == len(groups), "its keys repeat")
    adds_up = all(group.labels <= group.informative <= group.n > 0 for group in groups)
    check_stored(adds_up and sum(group.n for group in groups) <= state.given, "its counts do not add up")
    has_cutoffs = all((group.cutoff > 0) == (group.labels < group.informative) for group in groups)
    check_stored(has_cutoffs, "its cutoffs do not match its counts")
    width = state.settings.measured.metric.width
    check_stored(
        np.isinf(width) or state.greatest_benefit == width, "its greatest benefit is not its metric's"
    )


def _check_rows(state: ChoiceState) -> None:
    rows = state.rows
    by_row: list[Any] = [
        state.row_groups,
        state.spreads,
        state.generic.column,
        state.personalized.column,
        state.ids or rows,
    ]
    check_stored(all(len(each) == len(rows) for each in by_row), "its lists differ in length")
    check_stored(
        rows == sorted(set(rows)) and rows and rows[-1] < state.given,
        "its rows repeat, or are not the pool's",
    )
    check_stored(max(state.row_groups) < len(state.groups), "its rows do not match its groups")
    labels = np.bincount(state.row_groups, minlength=len(state.groups)).tolist()
    check_stored(labels == [group.labels for group in state.groups], "its rows do not match its groups")
    check_stored(min(state.spreads) > 0, "a chosen row is not informative")
