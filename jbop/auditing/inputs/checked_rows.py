"""One table of inputs, checked: aligned, with missing values handled and groups encoded."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from jbop._errors import InputError, Option, Remedy
from jbop.auditing.inputs.bins import bin_labels, binned, quantile_cuts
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
    GroupingOptions,
    Orders,
    encode_group_columns,
    group_argument,
    group_columns,
    intersect,
)
from jbop.auditing.inputs.ids import encode_ids
from jbop.auditing.inputs.labels import Labels, declared_order
from jbop.auditing.inputs.survival import Censoring

# Their cubes must stay inside float64.
LEAST_WEIGHT, GREATEST_WEIGHT = 1e-50, 1e50


@dataclass(frozen=True)
class CheckedRows:
    """The rows that count.

    Attributes:
        group_labels: Each group column, binned if that was asked for.
        lost_labels: The same for the rows that were dropped, if any were.
        options: With each number of ranges replaced by its cuts.
        kept: The rows' positions among those given, or None if all were kept.
        censoring: If the outcome is censored. Only the rows whose outcome is known are then kept, with new weights.
    """

    columns: dict[str, Any]
    group_labels: dict[str, Labels]
    lost_labels: dict[str, Labels] | None
    orders: Orders
    options: GroupingOptions
    weights: np.ndarray | None
    clusters: Labels | None
    given: int
    kept: np.ndarray | None
    censoring: Censoring | None = None

    def __len__(self) -> int:
        return self.given if self.kept is None else len(self.kept)

    @cached_property
    def grouping(self) -> Grouping:
        """The intersection of all group columns."""
        return intersect(self.group_labels)


def check_rows(
    originals: Mapping[str, Any],
    columns: Mapping[str, np.ndarray | Labels],
    groups: Any,
    *,
    weights: Any = None,
    clusters: Any = None,
    missing: str = "raise",
    bins: Any = None,
    depth: int | None = None,
) -> CheckedRows:
    """Line up `columns`, which were converted from the user's `originals`, with the groups and the design."""
    named = group_columns(groups)
    by_argument = {group_argument(name): column for name, column in named.items()}
    check_same_index({**originals, **by_argument, "weights": weights, "clusters": clusters})
    labels, orders, options = _encoded_groups(named, GroupingOptions.checked(missing, bins, depth))
    every: dict[str, Any] = {**columns, **{group_argument(name): column for name, column in labels.items()}}
    if weights is not None:
        every["weights"] = _checked_weights(weights)
    if clusters is not None:
        every["clusters"] = encode_ids(clusters)
    given = check_same_length(every)

    is_weightless = None if weights is None or every["weights"].all() else every["weights"] == 0
    unwanted = [
        _dropped_for_missing(column, argument, missing, is_weightless)
        for argument, column in every.items()
        if not (missing == "group" and argument in by_argument)
    ]
    unwanted.append(is_weightless)
    kept, lost = None, None
    if dropped := [flags for flags in unwanted if flags is not None]:
        is_dropped = np.logical_or.reduce(dropped)
        kept, lost = (
            np.flatnonzero(~is_dropped),
            {name: column[is_dropped] for name, column in labels.items()},
        )
        every = {argument: column[kept] for argument, column in every.items()}
    return CheckedRows(
        columns={argument: every[argument] for argument in columns},
        group_labels={name: every[group_argument(name)] for name in named},
        lost_labels=lost,
        orders=orders,
        options=options,
        weights=every.get("weights"),
        clusters=every.get("clusters"),
        given=given,
        kept=kept,
    )


def _encoded_groups(
    named: Mapping[str, Any], options: GroupingOptions
) -> tuple[dict[str, Labels], Orders, GroupingOptions]:
    options.check_binned(list(named))
    labels, bins = {}, dict(options.bins)
    orders: Orders = {}
    encoded = encode_group_columns({name: column for name, column in named.items() if name not in bins})
    for name, column in named.items():
        if (cuts := bins.get(name)) is None:
            labels[name] = encoded[name]
            if order := declared_order(column):
                orders[name] = order
        else:
            values = check_flat(as_numbers(column, group_argument(name)), group_argument(name))
            bins[name] = cuts = quantile_cuts(values, cuts) if isinstance(cuts, int) else cuts
            labels[name], orders[name] = binned(values, cuts), list(bin_labels(cuts))
    return labels, orders, replace(options, bins=bins)


@contextmanager
def rows_counted_from(start: int, kept: np.ndarray | None = None) -> Iterator[None]:
    """Make the row in an `InputError` refer to the rows as they were given."""
    try:
        yield
    except InputError as error:
        if error.row is not None:
            error.row = start + (error.row if kept is None else int(kept[error.row]))
        raise


def _dropped_for_missing(
    column: np.ndarray | Labels, argument: str, missing: str, is_weightless: np.ndarray | None
) -> np.ndarray | None:
    """A row of weight 0 is left out anyway, so it may have gaps."""
    flags = column.missing_rows() if isinstance(column, Labels) else missing_rows(column)
    if flags is None or missing == "drop":
        return flags
    if is_weightless is not None:
        flags = flags & ~is_weightless
    if not (count := int(flags.sum())):
        return None
    remedy = missing_remedy(argument)
    raise InputError(f"{count:,} missing value{'s' * (count > 1)}", argument, first_row(flags), remedy=remedy)


def missing_remedy(argument: str) -> Remedy:
    text, drop = "pass {} to leave such rows out", Option("missing", "drop")
    if argument.startswith("groups"):
        return Remedy(text + ", or {} to make them a group", drop, Option("missing", "group"))
    if argument == "y":
        censored = (
            "if follow-up ended too soon to tell, the row is censored, and dropping it biases the result"
        )
        survival = Option("horizon", spelling="jbop.Survival(time, event, horizon=)")
        return Remedy(censored + ", so use {}; otherwise " + text, survival, drop)
    return Remedy(text, drop)


def _checked_weights(weights: Any) -> np.ndarray:
    weights = check_flat(as_numbers(weights, "weights"), "weights").astype(float, copy=False)
    bad = (weights != 0) & ((weights < LEAST_WEIGHT) | (weights > GREATEST_WEIGHT))
    if bad.any():
        value = weights[first_row(bad)]
        wanted = "not be negative" if value < 0 else f"be 0 or from {LEAST_WEIGHT:g} to {GREATEST_WEIGHT:g}"
        raise InputError(f"must {wanted}, but holds {value:g}", "weights", first_row(bad))
    return weights
