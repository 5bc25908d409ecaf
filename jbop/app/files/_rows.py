"""A file's columns in the roles that an audit gives them."""

import bisect
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jbop._errors import InputError
from jbop.app.files._cells import (
    MISSING_LABELS,
    MISSING_NUMBERS,
    Numbers,
    count_matches,
    is_text,
    plain,
    tidy,
)
from jbop.app.files._labels import Label, Labels, binned
from jbop.app.files._parts import Part, read_batches
from jbop.app.files._table import Batch, Options, shown

_NUMBER_LIKE = r"(?i)^([+−-]?[\d.,]*\d(e[+-]?\d+)?|true|false)$"
_CODE = r"^0\d+$"  # 01 stays 01


@dataclass(frozen=True)
class Roles:
    """Which column plays which part.

    Attributes:
        loss: The name of the loss, or None if `generic` and `personalized` hold losses.
        generic: One column, or one for each class. So too `personalized`.
        groups: Each group column, with the cuts at which it is binned, if any.
    """

    loss: str | None
    label: str | None
    generic: Sequence[str]
    personalized: Sequence[str]
    groups: Mapping[str, Sequence[float]]
    weights: str | None = None
    clusters: str | None = None

    @property
    def columns(self) -> dict[str, Sequence[str]]:
        """The columns behind each argument of an audit, under the name that its errors use."""
        suffix = "" if self.loss else "_loss"
        single = {"y": self.label, "weights": self.weights, "clusters": self.clusters}
        return {
            **{argument: [name] for argument, name in single.items() if name is not None},
            f"generic{suffix}": self.generic,
            f"personalized{suffix}": self.personalized,
            **{f"groups[{name!r}]": [name] for name in self.groups},
            "groups": list(self.groups),
        }


class Rows:
    """The rows of a table as chunks of arrays, to be iterated once.

    The first batch is read at once, so that a wrong column name is reported before any long work.
    It settles the decimal mark and which columns hold names of classes.
    """

    def __init__(self, parts: Sequence[Part], roles: Roles, options: Options, max_labels: int) -> None:
        self.share_read = 0.0
        self._roles, self._options = roles, options
        self._starts: list[int] = []
        self._places: list[Callable[[int], str]] = []
        names = list(dict.fromkeys(chain(*roles.columns.values())))
        batches = read_batches(parts, names, roles.groups, options)
        self.close = batches.close
        first = next(batches, None)
        if first is None:
            raise InputError(f"{parts[0].path} has a header but no rows")
        self._batches = chain([first], batches)
        self._class_columns = self._find_class_columns(first)
        self._marks_missing_labels = options.na is None and not first.has_nulls
        self._classes = Labels(options.spellings, max_labels)
        self._groups = {name: Labels(options.spellings, max_labels) for name in roles.groups}
        numeric = [roles.label, *roles.generic, *roles.personalized, roles.weights]
        numeric += [name for name, cuts in roles.groups.items() if cuts]
        sample = [plain(first.columns[name]) for name in numeric if name and name not in self._class_columns]
        missing = [*MISSING_NUMBERS, *(options.na or ())]
        self._numbers = Numbers(
            options.decimal,
            missing,
            list(filter(is_text, sample)),
            doubts_points=first.suggests_decimal_commas,
        )

    def class_named(self, text: str, argument: str) -> Label | None:
        """The class that a user means by `text`, read as the label column's cells are."""
        cell = pa.array([text])
        if self._class_columns:
            return self._classes.read(cell, argument, ())[0].as_py()
        if not count_matches(cell, _NUMBER_LIKE):
            raise InputError(f"is {shown(text)}, but the labels are numbers", argument)
        number = float(self._numbers.read(cell, argument)[0])
        return int(number) if number.is_integer() else number

    def __iter__(self) -> Iterator[dict[str, Any]]:
        """Yield `y`, `generic`, `personalized`, `groups`, `weights` and `clusters`, None if absent."""
        start = 0
        for batch in self._batches:
            self._starts.append(start)
            self._places.append(batch.place)
            start += len(batch)
            try:
                chunk = self._chunk(batch)
            except InputError as error:
                raise self._explained(error, batch) from None
            self.share_read = batch.share_read
            yield chunk

    def whole(self) -> dict[str, Any]:
        """All rows as one chunk."""
        chunks = list(self)
        groups = {name: _joined([chunk["groups"][name] for chunk in chunks]) for name in self._roles.groups}
        others = {name: _joined([chunk[name] for chunk in chunks]) for name in chunks[0] if name != "groups"}
        return others | {"groups": groups}

    def locate(self, error: InputError) -> InputError:
        """An audit's complaint about an argument, restated with the file's column and line."""
        names = self._roles.columns.get(error.argument or "")
        if names is None:
            return error
        place = f"column{'s' * (len(names) > 1)} {', '.join(map(shown, names))}"
        if error.row is not None:
            index = bisect.bisect_right(self._starts, error.row) - 1
            place = f"{self._places[index](error.row - self._starts[index])}, {place}"
        cause = error.cause
        if re.match(r"[\d,]+ missing value", cause):  # the count is one batch's
            cause = "at least " * (self.share_read < 1) + cause
            if self._roles.groups.get(names[0]) == () and self._marks_missing_labels:
                cause += ". NA and the like count as missing, unless you pass --na ''"
        cause = cause.replace("give them as text", "pass --text-classes")
        if "bin it" in cause:
            cause += f". Flags such as --group {names[0] if len(names) == 1 else 'age'}:30,50 make bins"
        return InputError(cause, place)

    def _explained(self, error: InputError, batch: Batch) -> InputError:
        name, cause = error.argument or "", error.cause
        if error.row is None:
            advice = f". If it is a number, bin it, as in --group {name}:30,50" * (name in self._groups)
            return InputError(cause + advice, f"column {shown(name)}")
        if name == self._roles.label and cause.endswith("not a number") and self._is_classification:
            cause += ". If it is the name of a class, pass --text-classes"
        return InputError(cause, f"{batch.place(error.row)}, column {shown(name)}")

    def _chunk(self, batch: Batch) -> dict[str, Any]:
        roles = self._roles
        missing = MISSING_LABELS if self._marks_missing_labels else self._options.na or ()
        numbers = partial(self._read_numbers, batch)

        def values(names: Sequence[str]) -> Any:
            if names[0] in self._class_columns:
                return self._classes.read(batch.columns[names[0]], names[0], missing)
            return numbers(names[0]) if len(names) == 1 else np.column_stack(list(map(numbers, names)))

        def group(name: str, cuts: Sequence[float]) -> pa.Array:
            if cuts:
                return binned(numbers(name), cuts)
            return self._groups[name].read(batch.columns[name], name, missing)

        def clusters(name: str) -> pa.Array:
            # As text, so that a cluster stays one where parts store its number in different types.
            cells = plain(batch.columns[name])
            return tidy(cells.cast(pa.string()), missing if is_text(cells) else [*missing, "nan"])

        return {
            "y": None if roles.label is None else values([roles.label]),
            "generic": values(roles.generic),
            "personalized": values(roles.personalized),
            "groups": {name: group(name, cuts) for name, cuts in roles.groups.items()},
            "weights": None if roles.weights is None else numbers(roles.weights),
            "clusters": None if roles.clusters is None else clusters(roles.clusters),
        }

    def _read_numbers(self, batch: Batch, name: str) -> np.ndarray:
        return self._numbers.read(batch.columns[name], name)

    @property
    def _is_classification(self) -> bool:
        return self._roles.loss in ("zero_one", "log", "brier", "auc")

    def _find_class_columns(self, first: Batch) -> set[str]:
        """The columns that hold names of classes. A few words among numbers are bad cells, not names."""
        roles = self._roles

        def written(name: str) -> pa.Array:
            cells = plain(first.columns[name])
            return tidy(cells, MISSING_LABELS).drop_null() if is_text(cells) else pa.array([], pa.string())

        def is_mostly_words(cells: pa.Array) -> bool:
            return 2 * count_matches(cells, _NUMBER_LIKE) < len(cells)

        if roles.label is None or not self._is_classification:
            return set()
        labels = written(roles.label)
        has_codes = count_matches(labels, _CODE)
        if not (len(labels) and (self._options.text_classes or has_codes or is_mostly_words(labels))):
            return set()
        found = {roles.label}
        if roles.loss == "zero_one" and len(roles.generic) == 1:
            for name in (*roles.generic, *roles.personalized):
                cells = written(name)
                is_mostly_labels = 2 * pc.is_in(cells, labels).true_count >= len(cells) > 0
                if is_mostly_labels or is_mostly_words(cells) or count_matches(cells, _CODE):
                    found.add(name)
        return found


def _joined(pieces: list[Any]) -> Any:
    if not isinstance(pieces[0], pa.Array):
        return None if pieces[0] is None else np.concatenate(pieces)
    tables = [pa.table({"cells": plain(piece)}) for piece in pieces]
    return pa.concat_tables(tables, promote_options="permissive")["cells"]
