"""Which of a blend's groups each new row belongs to."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from jbop._errors import InputError
from jbop.auditing.inputs.bins import binned
from jbop.auditing.inputs.columns import as_frame, as_numbers, check_flat, check_same_length
from jbop.auditing.inputs.groups import group_argument, group_columns
from jbop.auditing.inputs.labels import Label, Labels, compact, encode_labels, spelling
from jbop.auditing.results.settings import AuditSettings

_UNNAMED = "group"


def row_groups(keys: Sequence[dict[str, Label]], options: AuditSettings, groups: Any) -> np.ndarray:
    """Each row's position among `keys`, or −1. `options` are those that the keys were made with.

    The keys are numbered together with the rows, so that equal labels get equal numbers.
    """
    bins = options.bins or {}
    known = len(keys)
    labels = {
        name: _labels_of(column, group_argument(name), bins.get(name))
        for name, column in needed_columns(list(keys[0]), groups).items()
    }
    rows = check_same_length({group_argument(name): column for name, column in labels.items()})
    ids = np.zeros(known + rows, np.int64)
    size = 1
    for name, column in labels.items():
        code_of: dict[Label, int] = {}
        of_keys = [code_of.setdefault(key[name], len(code_of)) for key in keys]
        codes = np.concatenate([of_keys, _matched(column, code_of, name)]) + 1
        radix = len(code_of) + 1
        ids, used = compact(ids.astype(np.int64) * radix + codes, size * radix)
        size = len(used)
    positions = np.full(size, -1)
    positions[ids[:known]] = np.arange(known)
    return positions[ids[known:]]


def needed_columns(wanted: list[str], groups: Any) -> dict[str, Any]:
    """A table may have other columns too. One column needs no name."""
    if (frame := as_frame(groups, "groups")) is not None:
        names = {str(name): name for name in frame.columns}
        given = {name: frame.get_column(names[name]).to_native() for name in wanted if name in names}
    elif isinstance(groups, Mapping):
        names = {str(name): name for name in groups}
        given = {name: groups[names[name]] for name in wanted if name in names}
    else:
        given = group_columns(groups)
        names = dict(zip(given, given, strict=True))
    if given.keys() >= set(wanted):
        return {name: given[name] for name in wanted}
    if len(wanted) == len(names) == 1 and _UNNAMED in (*wanted, *names):
        return dict(zip(wanted, group_columns(groups).values(), strict=True))
    absent = next(name for name in wanted if name not in given)
    raise InputError(f"has no column {absent!r}; this blend needs {wanted}", "groups")


def _labels_of(column: Any, argument: str, cuts: list[float] | None) -> Labels:
    if cuts is None:
        return encode_labels(column, argument)
    return binned(check_flat(as_numbers(column, argument), argument), tuple(cuts))


def _matched(column: Labels, code_of: dict[Label, int], name: str) -> np.ndarray:
    """Each row's code, or −1. A blend made from a text file has `"1"` where a dataframe has 1, and these match."""
    alike: dict[str, list[Label]] = {}
    if unknown := [label for label in column.used() if label is not None and label not in code_of]:
        for label in code_of.keys() - {None}:
            alike.setdefault(spelling(label), []).append(label)
    retyped = {}
    for label in unknown:
        twins = alike.get(spelling(label), [])
        if len(twins) == 1 and isinstance(label, str) != isinstance(twins[0], str):
            retyped[label] = code_of[twins[0]]
        elif twins:
            _warn(name, f"{label!r} is not the blend's {twins[0]!r}, so it gets the generic model")
    # Codes in place of names, or 1 for "01", would otherwise switch the whole blend off without a word.
    has_only_text = all(isinstance(label, str | None) for label in code_of)
    if unknown and has_only_text and not retyped and not any(isinstance(x, str) for x in column.used()):
        _warn(
            name,
            f"has numbers such as {unknown[0]!r} where the blend has text, so they get the generic model",
        )
    return column.mapped(code_of | retyped)


def _warn(column: str, fault: str) -> None:
    warnings.warn(f"{group_argument(column)}: {fault}", stacklevel=2)
