"""One table of inputs, checked: aligned, with missing values handled and groups encoded."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from jbop._errors import InputError
from jbop.auditing.inputs.columns import (
    as_numbers,
    check_flat,
    check_same_index,
    check_same_length,
    first_row,
    missing_rows,
)
from jbop.auditing.inputs.groups import (
    Grouping,
    Key,
    encode_group_column,
    group_argument,
    group_columns,
    intersect,
)
from jbop.auditing.inputs.labels import Labels, encode_labels

# Their cubes must stay inside float64.
_LEAST_WEIGHT, _GREATEST_WEIGHT = 1e-50, 1e50


@dataclass(frozen=True)
class CheckedRows:
    """The rows that count. `kept` holds their positions among those given, or None if all were kept.

    `dropped_keys` are the groups that lost a row.
    """

    columns: dict[str, Any]
    grouping: Grouping
    weights: np.ndarray | None
    clusters: Labels | None
    given: int
    kept: np.ndarray | None
    dropped_keys: frozenset[Key] = frozenset()

    def __len__(self) -> int:
        return len(self.grouping.ids)


def check_rows(
    originals: Mapping[str, Any],
    columns: Mapping[str, np.ndarray | Labels],
    groups: Any,
    *,
    weights: Any = None,
    clusters: Any = None,
    missing: str = "raise",
) -> CheckedRows:
    """Line up `columns`, which were converted from the user's `originals`, with the groups and the design."""
    named = group_columns(groups)
    by_argument = {group_argument(name): column for name, column in named.items()}
    check_same_index({**originals, **by_argument, "weights": weights, "clusters": clusters})
    every: dict[str, Any] = dict(columns)
    every |= {group_argument(name): encode_group_column(column, name) for name, column in named.items()}
    if weights is not None:
        every["weights"] = _checked_weights(weights)
    if clusters is not None:
        every["clusters"] = encode_labels(clusters, "clusters")
    given = check_same_length(every)

    unwanted = [
        _dropped_for_missing(column, argument, missing)
        for argument, column in every.items()
        if not (missing == "group" and argument in by_argument)
    ]
    if weights is not None and not every["weights"].all():
        unwanted.append(every["weights"] == 0)
    kept, dropped_keys = None, frozenset[Key]()
    if dropped := [flags for flags in unwanted if flags is not None]:
        is_dropped = np.logical_or.reduce(dropped)
        kept, lost = np.flatnonzero(~is_dropped), np.flatnonzero(is_dropped)
        keys = intersect({name: every[group_argument(name)][lost] for name in named}).tidied().keys
        dropped_keys = frozenset(key for key in keys if missing == "group" or None not in key)
        every = {argument: column[kept] for argument, column in every.items()}
    grouping = intersect({name: every[group_argument(name)] for name in named})
    values = {argument: every[argument] for argument in columns}
    return CheckedRows(
        values, grouping, every.get("weights"), every.get("clusters"), given, kept, dropped_keys
    )


@contextmanager
def rows_counted_from(start: int, kept: np.ndarray | None = None) -> Iterator[None]:
    """Make the row in an `InputError` refer to the rows as they were given."""
    try:
        yield
    except InputError as error:
        if error.row is not None:
            error.row = start + (error.row if kept is None else int(kept[error.row]))
        raise


def _dropped_for_missing(column: np.ndarray | Labels, argument: str, missing: str) -> np.ndarray | None:
    flags = column.missing_rows() if isinstance(column, Labels) else missing_rows(column)
    if flags is None or missing == "drop":
        return flags
    count = int(flags.sum())
    remedy = 'pass missing="drop" to leave such rows out'
    if argument.startswith("groups"):
        remedy += ', or missing="group" to make them a group'
    raise InputError(f"{count:,} missing value{'s' * (count > 1)}; {remedy}", argument, first_row(flags))


def _checked_weights(weights: Any) -> np.ndarray:
    weights = check_flat(as_numbers(weights, "weights"), "weights").astype(float, copy=False)
    bad = (weights != 0) & ((weights < _LEAST_WEIGHT) | (weights > _GREATEST_WEIGHT))
    if bad.any():
        value = weights[first_row(bad)]
        wanted = "not be negative" if value < 0 else f"be 0 or from {_LEAST_WEIGHT:g} to {_GREATEST_WEIGHT:g}"
        raise InputError(f"must {wanted}, but holds {value:g}", "weights", first_row(bad))
    return weights
