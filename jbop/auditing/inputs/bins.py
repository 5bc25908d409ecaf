"""Numbers cut into ranges. A value at a cut belongs to the range above it."""

import math
import numbers
from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np

from jbop._errors import InputError
from jbop._scalars import check_number
from jbop.auditing.inputs.identity import shortest_in_float32
from jbop.auditing.inputs.labels import Labels
from jbop.auditing.inputs.options import check_whole

Cuts: TypeAlias = tuple[float, ...]
Bins: TypeAlias = Mapping[str, int | Sequence[float]]
"""For each column its cuts, or the number of ranges that are to hold equal shares of the rows."""

_MOST_QUANTILES = 1000


def check_bins(bins: Any) -> dict[str, int | Cuts]:
    if bins is not None and not isinstance(bins, Mapping):
        raise InputError(
            f'must map a group column to its cuts, as in {{"age": [30, 50]}}, not {bins!r}', "bins"
        )
    return {str(name): _checked(cuts, f"bins[{name!r}]") for name, cuts in (bins or {}).items()}


def _checked(cuts: Any, argument: str) -> int | Cuts:
    if isinstance(cuts, numbers.Integral):
        return check_whole(cuts, argument, 2, _MOST_QUANTILES)
    if isinstance(cuts, str) or not isinstance(cuts, Iterable):
        raise InputError(f"must be a list of cuts or a number of ranges, not {cuts!r}", argument)
    checked = tuple(check_number(cut, argument, "at each cut", lambda _: True) for cut in cuts)
    if not checked or any(a >= b for a, b in pairwise(checked)):
        raise InputError(f"must list one or more cuts in rising order, not {list(checked)}", argument)
    return checked


def bin_labels(cuts: Sequence[float]) -> list[str]:
    ends = [np.format_float_positional(cut, trim="-") for cut in cuts]
    return [f"under {ends[0]}", *(f"{a} to under {b}" for a, b in pairwise(ends)), f"{ends[-1]} and over"]


def binned(values: np.ndarray, cuts: Cuts) -> Labels:
    # In float32, 0.7 lies below the float64 cut 0.7, so the cuts take the column's precision.
    edges = np.asarray(cuts, values.dtype if values.dtype.kind == "f" else float)
    if len(edges) <= 16:  # much faster than a search
        codes = sum((values >= edge for edge in edges), np.zeros(len(values), np.int8)).astype(np.int32)
    else:
        codes = np.searchsorted(edges, values, side="right").astype(np.int32)
    if values.dtype == np.float64 and (widened := widened_cuts(cuts)):
        codes += np.isin(values, list(widened))
    if (is_missing := np.isnan(values)).any():
        return Labels(np.where(is_missing, np.int32(len(cuts) + 1), codes), [*bin_labels(cuts), None])
    return Labels(codes, list(bin_labels(cuts)))


def widened_cuts(cuts: Sequence[float]) -> dict[float, int]:
    """The float64 values that lie below a cut only because they were float32 once, each with its cut's position.

    They count as at the cut, so that a row keeps its range after `.tolist()`, or with the ten decimals of pandas' JSON.
    """
    widened: dict[float, int] = {}
    for position, cut in enumerate(cuts):
        single = float(np.float32(cut)) if abs(cut) < 2**23 else cut
        if shortest_in_float32(single) != single:
            floor = cuts[position - 1] if position else -math.inf
            widened |= {
                value: position
                for value in (single, round(single, 10))
                if max(floor, cut - abs(cut) / 1e6) <= value < cut
            }
    return widened


def quantile_cuts(values: np.ndarray, ranges: int) -> Cuts:
    """Equal values stay together, so there may be fewer ranges. The least value never fills all of them."""
    ordered = np.sort(values[np.isfinite(values)])
    if not len(ordered):
        return (0.0,)
    # Rounded up in whole numbers, since in floats 0.55 × 100 is just above 55.
    places = (np.arange(1, ranges) * (len(ordered) - 1) + ranges - 1) // ranges
    places = np.minimum(np.maximum(places, ordered.searchsorted(ordered[0], "right")), len(ordered) - 1)
    firsts = np.unique(ordered.searchsorted(ordered[places]))
    return tuple(_shortest_between(ordered[max(0, first - 1)], ordered[first]) for first in firsts)


def _shortest_between(below: np.number, cut: np.number) -> float:
    """The cut with the fewest decimals that parts the same rows."""
    shortened = (math.floor(float(cut) * 10**decimals) / 10**decimals for decimals in range(12))
    parting = (short for short in shortened if below < short <= cut and below not in widened_cuts([short]))
    return next(parting, float(cut))
