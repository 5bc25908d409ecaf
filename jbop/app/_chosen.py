"""From a pool's files to the table that a labeller fills in, and from that table to its audit."""

from argparse import Namespace
from collections import Counter
from collections.abc import Sequence
from contextlib import closing
from dataclasses import fields
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from jbop._errors import InputError
from jbop.app._chunks import ColumnRoles, FileChunks
from jbop.app._file_input import open_chunks
from jbop.app._flags import flags, given, given_options
from jbop.app.files import Part, ReadOptions, shown
from jbop.auditing.inputs.labels import Label, Labels
from jbop.auditing.jobs.choice import LabelChoice, choose_labels, with_ids
from jbop.auditing.measured import Measured
from jbop.auditing.options import AUDIT, CHOICE, CHOSEN_AUDIT
from jbop.auditing.results.audit import Audit
from jbop.auditing.views.frames import as_cell, csv_of

_ROW_NUMBER = "row"
_LABEL = "label"
_OF_THE_POOL = (
    "generic",
    "personalized",
    "generic_loss",
    "personalized_loss",
    "generic_score",
    "personalized_score",
)


def choose_from_files(parts: Sequence[Part], args: Namespace) -> LabelChoice:
    models = {"generic": args.generic, "personalized": args.personalized}
    name, uses = Counter(chain(*models.values())).most_common(1)[0]
    if uses > 1:
        raise InputError(f"the column {name!r} is given twice")
    if args.id is not None and args.id.strip().casefold() == _LABEL:
        raise InputError(f"cannot be called {_LABEL!r}, which is the column that the labeller fills in", "id")
    are_decided = Measured.chosen(args.loss, args.metric).reads.are_decided
    roles = ColumnRoles(
        None, models, dict(args.group), clusters=args.id, has_classes=True, may_predict_classes=are_decided
    )

    keywords = given_options(args, CHOICE)
    # There are no labels yet to read these by.
    if args.positive is not None:
        keywords["positive"] = _class_named(args.positive, args)
    if args.classes is not None:
        keywords["classes"] = [_class_named(name, args) for name in args.classes]
    keywords["bins"] = {name: cuts for name, cuts in roles.groups.items() if cuts}

    chunks = FileChunks(
        parts, roles, ReadOptions(**given(args, [field.name for field in fields(ReadOptions)]))
    )
    with closing(chunks.table):
        try:
            pool = chunks.whole()
            choice = choose_labels(
                pool["generic"], pool["personalized"], pool["groups"], labels=args.labels, **keywords
            )
            if args.id is None:
                return with_ids(choice, _ROW_NUMBER, [str(row + 1) for row in choice.rows.tolist()])
            return with_ids(choice, args.id, _distinct_ids(pool["clusters"], choice.rows))
        except InputError as error:
            raise chunks.locate(error) from None


def table_to_label(choice: LabelChoice) -> str:
    """It shows no prediction, so that none can sway the labeller."""
    column, ids = _ids_of(choice)
    return csv_of({column: ids, _LABEL: [None] * len(ids)})


def load_choice(path: Path) -> LabelChoice:
    try:
        return LabelChoice.load(path)
    except InputError as error:
        raise InputError(error.fault, str(path)) from None


def roles_of_labels(choice: LabelChoice, args: Namespace) -> ColumnRoles:
    settled = [*_OF_THE_POOL, "group", "weights", "clusters", "time", "event", "horizon", "strata"]
    if clashing := given(args, settled) | given_options(args, AUDIT - CHOSEN_AUDIT):
        raise InputError(f"{flags(clashing)} cannot go with --chosen, which already says what is audited")
    return ColumnRoles(args.label or _LABEL, {}, {}, clusters=_ids_of(choice)[0], has_classes=True)


def audit_chosen(choice: LabelChoice, parts: Sequence[Part], roles: ColumnRoles, args: Namespace) -> Audit:
    with open_chunks(parts, roles, args, CHOSEN_AUDIT) as (chunks, keywords):
        table = chunks.whole()
        order = _rows_in_order(_ids_of(choice)[1], table["clusters"])
        try:
            result = choice.audit(table["y"][order], **keywords)
        except InputError as error:
            error.row = None if error.row is None else int(order[error.row])
            raise
    return result.hide_small_groups(args.min_cell or 0)


def _ids_of(choice: LabelChoice) -> tuple[str, list[str]]:
    """A choice that was made in Python goes by its rows' numbers too."""
    stored = choice.to_dict()
    return stored["id_column"] or _ROW_NUMBER, stored["ids"] or [str(row + 1) for row in stored["rows"]]


def _class_named(text: str, args: Namespace) -> Label:
    return int(text) if text.removeprefix("-").isdecimal() and not args.text_classes else text


def _distinct_ids(ids: Labels, rows: np.ndarray) -> list[str]:
    """A labeller finds a row by its id, so the whole pool must have only one of each."""
    if (is_missing := ids.missing_rows()) is not None:
        raise InputError(
            f"has no id in {int(is_missing.sum()):,} of its rows", "clusters", int(is_missing.argmax())
        )
    is_repeated = np.bincount(ids.codes)[ids.codes] > 1
    if is_repeated.any():
        row = int(is_repeated.argmax())
        fault = f"has {int(is_repeated.sum()):,} rows whose id repeats, such as {shown(ids.levels[ids.codes[row]])}"
        raise InputError(fault, "clusters", row)
    return [str(ids.levels[code]) for code in ids.codes[rows].tolist()]


def _rows_in_order(chosen: list[str], returned: Labels) -> np.ndarray:
    """Where in the labeller's table each chosen row is."""
    # An id that looks like a formula was written with an apostrophe, which a spreadsheet may have kept.
    place_of: dict[Any, int] = {as_cell(name): place for place, name in enumerate(chosen)}
    place_of |= {name: place for place, name in enumerate(chosen)}
    names = _distinct_ids(returned, np.arange(len(returned)))
    if unknown := [row for row, name in enumerate(names) if name not in place_of]:
        fault = f"has {len(unknown):,} that were not chosen, such as {shown(names[unknown[0]])}"
        raise InputError(fault, "clusters", unknown[0])
    order = np.full(len(chosen), -1)
    order[[place_of[name] for name in names]] = np.arange(len(names))
    if (is_absent := order < 0).any():
        raise InputError(
            f"lacks {int(is_absent.sum()):,} of the chosen rows, such as {shown(chosen[is_absent.argmax()])}. "
            "Each needs its label, since leaving some out would bias the audit",
            "clusters",
        )
    return order
