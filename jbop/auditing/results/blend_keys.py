"""Which of a blend's groups each new row belongs to."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from jbop._errors import InputError
from jbop.auditing.inputs.bins import binned
from jbop.auditing.inputs.columns import as_frame, as_numbers, check_flat, check_same_length
from jbop.auditing.inputs.groups import group_argument, group_columns
from jbop.auditing.inputs.identity import Identity, Kind, identity, recognized
from jbop.auditing.inputs.labels import Label, Labels, compact, encode_labels, spelling
from jbop.auditing.results.settings import AuditSettings

_UNNAMED = "group"


def row_groups(keys: Sequence[dict[str, Label]], options: AuditSettings, groups: Any) -> np.ndarray:
    """Each row's position among `keys`, or −1. `options` are those that the keys were made with.

    The keys are numbered together with the rows, so that equal labels get equal numbers.
    """
    known = len(keys)
    labels = {
        name: _labels_of(column, name, {key[name] for key in keys}, options)
        for name, column in needed_columns(list(keys[0]), groups).items()
    }
    rows = check_same_length({group_argument(name): column for name, column in labels.items()})
    ids = np.zeros(known + rows, np.int64)
    size = 1
    for name, column in labels.items():
        code_of: dict[Label, int] = {}
        of_keys = [code_of.setdefault(key[name], len(code_of)) for key in keys]
        codes = np.concatenate([of_keys, column.mapped(code_of)]) + 1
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


def _labels_of(column: Any, name: str, known: Collection[Label], options: AuditSettings) -> Labels:
    """The column with the blend's own labels, read as the file that the blend was made from was."""
    argument = group_argument(name)
    marks = set(map(identity, options.na or ()))
    if (cuts := (options.bins or {}).get(name)) is not None:
        values = check_flat(as_numbers(column, argument), argument)
        return binned(_without_marks(values, marks), tuple(cuts))
    labels = encode_labels(column, argument)
    used = set(labels.used())
    renamed: dict[Label, Label] = {}
    if (new := used.difference(known)) and marks:
        marks -= set(map(identity, known))
        renamed |= {label: None for label in new if identity(label) in marks}
    if new and options.spellings == "merge":
        spelled = {spelling(label): label for label in known if isinstance(label, str)}
        renamed |= {x: spelled[spelling(x)] for x in new if isinstance(x, str) and spelling(x) in spelled}
    return labels.renamed(renamed | recognized(known, used - renamed.keys(), argument, "blend"))


def _without_marks(values: np.ndarray, marks: set[Identity]) -> np.ndarray:
    numbers = np.array([mark.value for mark in marks if mark.kind is Kind.NUMBER], float)
    if not numbers.size:
        return values
    with np.errstate(over="ignore"):  # The values may be float32, or may once have been.
        is_marked = np.isin(values, np.r_[numbers, numbers.astype(np.float32)])
    return np.where(is_marked, np.nan, values)
