"""From two models' files to one audit."""

import os
from argparse import Namespace
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from jbop._errors import InputError
from jbop.app._chunks import ColumnRoles, joined
from jbop.app._file_input import describe_source, named_metric, open_chunks, roles_of, sha256, two_models
from jbop.app._flags import LOSS_COLUMNS, SCORE_COLUMNS, check_given, flags, given
from jbop.app._output import tell
from jbop.app._pairing import Pairs, Side, in_forms_of, joined_keys, key_codes, taken
from jbop.app.files import (
    DOC_HASH,
    DOC_ID,
    FILTER,
    SHARES_CORRECT,
    TASK,
    AbsentColumnError,
    Part,
    common_metrics,
    find_parts,
    logged_samples,
    shown,
)
from jbop.auditing.inputs.labels import Labels
from jbop.auditing.inputs.scored_rows import MODELS
from jbop.auditing.jobs.audit import audit
from jbop.auditing.options import AUDIT
from jbop.auditing.results.audit import Audit

# Each of these flags names one column in both files, and so stands for two flags of `jbop audit`.
_IN_BOTH = {"score": SCORE_COLUMNS, "loss_column": LOSS_COLUMNS, "prediction": MODELS}
_MODEL_FLAGS = (*_IN_BOTH, *SCORE_COLUMNS, *LOSS_COLUMNS, *MODELS)


@dataclass(frozen=True)
class Comparison:
    """The old and the new model's files and columns, and the flags with every default filled in."""

    args: Namespace
    parts: Sequence[Sequence[Part]]
    roles: Sequence[ColumnRoles]
    has_samples: bool

    @classmethod
    def of(cls, args: Namespace) -> "Comparison":
        args = Namespace(**vars(args))
        found = [find_parts([source]) for source in (args.old, args.new)]
        samples = list(map(logged_samples, found))
        parts = [logged or every for logged, every in zip(samples, found, strict=True)]
        if any(samples):
            _fill_in_for_samples(args, [*samples[0], *samples[1]])
        elif args.filter:
            raise InputError("applies only to the samples that lm-evaluation-harness logs", "filter")
        check_given(args, ["id"])
        _fill_in_model_columns(args)
        models = two_models(args)
        _check_two_models(parts, models)
        args.names = args.names or _default_names(parts, [bool(logged) for logged in samples])
        roles = [roles_of(args, {model: models[model]}, [named_metric(args)]) for model in MODELS]
        keys = [*args.id, FILTER, DOC_HASH] if any(samples) else args.id
        return cls(
            args, parts, [replace(each, keys=list(dict.fromkeys(keys))) for each in roles], any(samples)
        )

    def audit(self) -> Audit:
        old, new, keywords = self._read()
        id_columns = list(self.args.id)
        if self.has_samples:
            old, new = (_with_filters(side, self.args.filter) for side in (old, new))
            if FILTER in old.keys and FILTER in new.keys and FILTER not in id_columns:
                id_columns.append(FILTER)
        pairs = Pairs(old, new, id_columns)
        pairs.check_paired(may_drop=self.args.missing == "drop")
        if self.has_samples and DOC_HASH in old.keys and DOC_HASH in new.keys:
            pairs.check_same_key(DOC_HASH, "So the two runs did not ask the same questions")

        rows = self._paired_rows(pairs)
        if self.has_samples and rows["clusters"] is None:
            rows["clusters"] = _repeated_questions(pairs, rows)
        try:
            result = audit(**rows, **keywords)
        except InputError as error:
            raise _located(error, pairs) from None
        return result.hide_small_groups(self.args.min_cell or 0)

    def provenance(self) -> dict[str, Any]:
        """As keywords of `to_html`."""
        names = self.args.names
        both = replace(self.roles[0], models={**self.roles[0].models, **self.roles[1].models})
        old, new = (describe_source(parts, both, self.args) for parts in self.parts)
        source = {"Old model's file": old.pop("File"), "New model's file": new["File"], **old}
        source["Id columns"] = ", ".join(self.args.id)
        if self.args.filter:
            source["Filters"] = ", ".join(self.args.filter)
        hashes = (f"{name}: SHA-256 {sha256(parts)}" for name, parts in zip(names, self.parts, strict=True))
        return {"input_hash": "; ".join(hashes), "source": source}

    def _read(self) -> tuple[Side, Side, dict[str, Any]]:
        """One file is enough for a column that describes the rows, so the new one may lack what the old one has."""
        roles, args = self.roles[0], self.args
        describing = {*roles.groups, roles.weights, roles.clusters}
        if not given(args, ("positive", "classes", "text_classes")):  # These are read by the file's outcomes.
            describing.add(roles.label)
        spare_keys = set(roles.keys) - set(args.id)
        old, old_keywords = self._read_side(0, describing | spare_keys)
        found = {*old.values, *old.labels, *old.ids}
        new, new_keywords = self._read_side(1, (describing & found) | spare_keys)
        bins = old_keywords.get("bins", {}) | new_keywords.get("bins", {})
        return old, new, old_keywords | {"bins": bins or None}

    def _read_side(self, index: int, may_lack: Collection[str | None]) -> tuple[Side, dict[str, Any]]:
        roles = self.roles[index]
        while True:
            try:
                with open_chunks(self.parts[index], roles, self.args, AUDIT) as (chunks, keywords):
                    values, labels, ids, keys = map(list, zip(*chunks.table, strict=True))
                break
            except AbsentColumnError as error:
                fewer = _without(roles, error.name, self.args.id)
                if error.name not in may_lack or fewer == roles:
                    raise
                roles = fewer
        by_name = {name: joined_keys([batch[name] for batch in keys]) for name in roles.keys}
        rows = np.arange(len(by_name[roles.keys[0]]))
        title = (self.args.old, self.args.new)[index]
        return Side(title, chunks, joined(values), joined(labels), joined(ids), by_name, rows), keywords

    def _paired_rows(self, pairs: Pairs) -> dict[str, Any]:
        old, new = pairs.sides
        shared = replace(self.roles[0], models={})
        wanted = shared.wanted()
        _check_classes_are_read_alike(shared.label, pairs.sides)
        new_labels = new.labels | {
            name: in_forms_of(old.labels[name], new.labels[name]) for name in old.labels.keys() & new.labels
        }

        def agreed(names: Sequence[str], in_old: dict[str, Any], in_new: dict[str, Any]) -> dict[str, Any]:
            return {name: pairs.shared(name, in_old.get(name), in_new.get(name)) for name in names}

        rows = shared.chunk(
            agreed([*wanted.outcomes, *wanted.numbers], old.values, new.values),
            agreed(wanted.labels, old.labels, new_labels),
            agreed(wanted.ids, old.ids, new.ids),
        )
        for side, roles, places in zip(pairs.sides, self.roles, pairs.rows, strict=True):
            (names,) = roles.models.values()
            rows |= roles.predictions({name: taken(side.values[name], places) for name in names})
        return shared.with_survival(rows)


def _fill_in_for_samples(args: Namespace, samples: Sequence[Part]) -> None:
    args.id = list(dict.fromkeys([TASK, DOC_ID, *(args.id or [])]))
    args.group = args.group or [(TASK, ())]
    if not given(args, _MODEL_FLAGS):
        metrics = common_metrics(samples)
        args.score = next((name for name in SHARES_CORRECT if name in metrics), None)
        if args.score is None and metrics:
            raise InputError(f"this also needs --score or --loss-column. Every task logs {shown(*metrics)}")
        if args.score is None:
            raise InputError(
                "no metric is listed for every task. Name one with --score and --missing drop, or choose tasks "
                "that share one with a pattern, such as 'folder/*/samples_mmlu_*'"
            )
    if args.score in SHARES_CORRECT and args.score_range is None:
        args.score_range = (0, 1)


def _fill_in_model_columns(args: Namespace) -> None:
    named = given(args, _MODEL_FLAGS)
    if not named:
        raise InputError(f"this also needs one of {flags(_IN_BOTH)}. See jbop compare --help")
    for flag in named.keys() & _IN_BOTH:
        others = named if flag == "prediction" else named | given(args, ("label", "loss", "metric"))
        if len(others) > 1:
            raise InputError(
                f"{flags(others)} cannot go together; give either predictions, a loss or a score"
            )
        vars(args).update(dict.fromkeys(_IN_BOTH[flag], named[flag]))
    if args.name is None:
        args.name = args.score


def _check_two_models(parts: Sequence[Sequence[Part]], models: dict[str, Sequence[str]]) -> None:
    """A slip that compares a model with itself could meet `--require`."""
    old, new = ({part.path.resolve(): part for part in each} for each in parts)
    if (common := old.keys() & new.keys()) and models[MODELS[0]] == models[MODELS[1]]:
        raise InputError(f"{old[min(common)]} is on both sides, so a model would be compared with itself")


def _default_names(parts: Sequence[Sequence[Part]], are_samples: Sequence[bool]) -> list[str]:
    """The last step of the two paths in which they differ, as in `v1/rows.csv` and `v2/rows.csv`."""
    old, new = map(_steps_up, parts, are_samples)
    return next(([a, b] for a, b in zip(old, new, strict=False) if a != b), ["old", "new"])


def _steps_up(parts: Sequence[Part], are_samples: bool) -> list[str]:
    if parts[0].content is not None:
        return []
    paths = [Path(os.path.abspath(part.unpacked_name)) for part in parts]  # noqa: PTH100 (links keep their names)
    if are_samples:  # The harness names their folder after the model, with __ for a slash.
        steps = [
            step.replace("__", "/") for step in Path(os.path.commonpath([p.parent for p in paths])).parts
        ]
    elif len(paths) == 1 and parts[0].path.parent == parts[0].root:
        steps = list(paths[0].with_suffix("").parts)
    else:
        steps = list(Path(os.path.commonpath([path.parent for path in paths])).parts)
    return [step for step in reversed(steps[1:]) if step.strip()]


def _without(roles: ColumnRoles, name: str, id_columns: Sequence[str]) -> ColumnRoles:
    return replace(
        roles,
        label=None if roles.label == name else roles.label,
        weights=None if roles.weights == name else roles.weights,
        clusters=None if roles.clusters == name else roles.clusters,
        groups={column: cuts for column, cuts in roles.groups.items() if column != name},
        keys=[column for column in roles.keys if column != name or column in id_columns],
    )


def _check_classes_are_read_alike(label: str | None, sides: Sequence[Side]) -> None:
    """Only beside the outcome can a prediction such as `Yes` be seen to be another spelling of `yes`."""
    has_names = any(isinstance(column, Labels) for side in sides for column in side.values.values())
    for side in sides:
        if has_names and label is not None and label not in side.values:
            raise InputError(
                f"{side.title} has no column {shown(label)}, which it needs where classes are names"
            )


def _with_filters(side: Side, wanted: Sequence[str] | None) -> Side:
    """A task that has only one filter keeps it, whatever its name."""
    if not wanted or FILTER not in side.keys:
        return side
    tasks, filters = side.keys[TASK], side.keys[FILTER]
    task_codes = key_codes([tasks])
    _, first_rows = np.unique(key_codes([tasks, filters]), return_index=True)
    has_several = np.bincount(task_codes[first_rows])[task_codes] > 1
    is_kept = ~has_several | np.isin(filters.cast(pa.string()).to_numpy(), wanted)
    is_lost = ~np.isin(task_codes, task_codes[is_kept])
    if is_lost.any():
        row = int(is_lost.argmax())
        own = filters.filter(pa.array(task_codes == task_codes[row])).unique().to_pylist()
        fault = f"names no filter of the task {shown(tasks[row].as_py())}, which has {shown(*own)}"
        raise InputError(fault, "filter")
    return replace(side, rows=np.flatnonzero(is_kept))


def _repeated_questions(pairs: Pairs, rows: dict[str, Any]) -> np.ndarray | None:
    """As clusters. One answer that is scored under two filters is not two independent rows."""
    old = pairs.sides[0]
    questions = key_codes([old.keys[TASK], old.keys[DOC_ID]])
    is_used = pairs.is_paired
    for model in MODELS:
        if isinstance(values := rows[model], np.ndarray) and values.ndim == 1:
            is_used = is_used & ~np.isnan(values)
    if np.bincount(questions[pairs.rows[0][is_used]]).max(initial=0) <= 1:
        return None
    tell(
        "some questions were scored under several filters, so each question is a cluster. --filter keeps one"
    )
    return taken(questions, pairs.rows[0])


def _located(error: InputError, pairs: Pairs) -> InputError:
    """The audit's complaint, with the line of a file that holds the column and the row."""
    for side, rows in zip(pairs.sides, pairs.rows, strict=True):
        row = None if error.row is None else int(rows[error.row])
        if row is not None and row < 0:
            continue
        own = InputError(error.fault, error.argument, row, remedy=error.remedy)
        located = side.chunks.locate(own)
        if located is own:
            continue
        place = located.argument if row is not None else f"{side.title}, {located.argument}"
        return InputError(located.fault, place, remedy=located.remedy)
    return error
