"""From the command line's flags to a table's chunks, and to an audit of them."""

import hashlib
from argparse import Namespace
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import fields
from itertools import chain
from typing import Any

from jbop._errors import InputError
from jbop.app._chunks import ColumnRoles, FileChunks, FollowUp
from jbop.app._flags import FOLLOW_UP, LOSS_COLUMNS, SCORE_COLUMNS, check_given, flags, given, given_options
from jbop.app._output import progress
from jbop.app.files import Part, ReadOptions, Table, shown
from jbop.auditing.inference.options import measured_of, method_of
from jbop.auditing.inputs.predictions import check_name_order
from jbop.auditing.inputs.reading import Reading
from jbop.auditing.inputs.scored_rows import MODELS
from jbop.auditing.jobs.audit import audit
from jbop.auditing.jobs.streams import audit_chunks
from jbop.auditing.measured import Measured
from jbop.auditing.options import Options
from jbop.auditing.results.audit import Audit
from jbop.metrics import Reads
from jbop.metrics.names import SCORE


def column_roles(args: Namespace) -> ColumnRoles:
    """For the commands that compare `--generic` with `--personalized`."""
    return roles_of(args, two_models(args), [named_metric(args)])


def named_metric(args: Namespace) -> Measured:
    """Without its other options, some of which cannot be read before the file is open."""
    return measured_of(Options(loss=args.loss, metric=SCORE if _has_score_columns(args) else args.metric))


def roles_of(
    args: Namespace, models: Mapping[str, Sequence[str]], metrics: Sequence[Measured]
) -> ColumnRoles:
    # A slip that compares a model with itself, or with the truth, could pass a gate.
    outcome = filter(None, (args.label, args.time, args.event))
    for names in [*outcome, *chain(*models.values())], [name for name, _ in args.group]:
        name, uses = Counter(names).most_common(1)[0]
        if uses > 1:
            raise InputError(f"the column {name!r} is given twice")
    return ColumnRoles(
        args.label,
        models,
        dict(args.group),
        args.weights,
        args.clusters,
        has_classes=any(metric.reads.has_classes for metric in metrics),
        may_predict_classes=all(metric.reads.are_decided for metric in metrics),
        follow_up=FollowUp(args.time, args.event, args.horizon, args.strata or []) if args.time else None,
    )


def two_models(args: Namespace) -> dict[str, Sequence[str]]:
    predictions = ("label", "generic", "personalized", "metric" if args.metric else "loss")
    for noun, columns in ("loss", LOSS_COLUMNS), ("score", SCORE_COLUMNS):
        if not given(args, columns):
            continue
        every = (*predictions, *FOLLOW_UP, "strata", *LOSS_COLUMNS, *SCORE_COLUMNS)
        others = [name for name in every if name not in columns]
        if clashing := given(args, others):
            raise InputError(f"{noun} columns stand in for {flags(clashing)}; give one or the other")
        check_given(args, (*columns, "group"))
        return {model: [getattr(args, name)] for model, name in zip(MODELS, columns, strict=True)}
    check_given(args, (*predictions[1:], *outcome_flags(args, [named_metric(args)]), "group"))
    return {"generic": args.generic, "personalized": args.personalized}


def outcome_flags(args: Namespace, metrics: Sequence[Measured]) -> tuple[str, ...]:
    """Those that these metrics need."""
    if censoring := given(args, (*FOLLOW_UP, "strata")):
        if args.label:
            raise InputError(
                f"a censored outcome ({flags(censoring)}) stands in for --label; give one or the other"
            )
        return FOLLOW_UP
    return () if any(metric.are_scores for metric in metrics) else ("label",)


def _has_score_columns(args: Namespace) -> bool:
    return any(vars(args).get(name) for name in SCORE_COLUMNS)


@contextmanager
def open_chunks(
    parts: Sequence[Part], roles: ColumnRoles, args: Namespace, names: Collection[str]
) -> Iterator[tuple[FileChunks, dict[str, Any]]]:
    """The chunks, and as keywords for the library, those of the options `names` that the user set.

    Inside the block, progress is shown, and the library's errors come to name the file's line and column.
    """
    options = ReadOptions(**given(args, [field.name for field in fields(ReadOptions)]))
    chunks = FileChunks(parts, roles, options)
    with closing(chunks.table) as table, progress(lambda: table.share_read):
        keywords = given_options(args, names)
        if _has_score_columns(args):
            keywords["metric"] = SCORE
        if bins := {name: cuts for name, cuts in roles.groups.items() if cuts}:
            keywords["bins"] = bins
        if args.positive is not None:
            keywords["positive"] = _class_named(table, args.positive, "positive")
        if args.classes is not None:
            keywords["classes"] = [_class_named(table, name, "classes") for name in args.classes]
        try:
            if roles.has_classes:
                several = {model: list(each) for model, each in roles.models.items() if len(each) > 1}
                reading = Reading.checked(Reads.CLASSES, keywords.get("positive"), keywords.get("classes"))
                check_name_order(several, reading)
            yield chunks, keywords
        except InputError as error:
            raise chunks.locate(error) from None


def _class_named(table: Table, text: str, argument: str) -> Any:
    try:
        return table.class_named(text)
    except InputError:
        raise InputError(f"is {shown(text)}, but the labels are numbers", argument) from None


def audit_files(parts: Sequence[Part], roles: ColumnRoles, args: Namespace, names: Collection[str]) -> Audit:
    """The audit that the flags of the options `names` ask for, with small groups already hidden."""
    with open_chunks(parts, roles, args, names) as (chunks, keywords):
        if needs_all_rows(roles, [named_metric(args)], args):
            result = audit(**chunks.whole(), **keywords)
        else:
            result = audit_chunks(chunks, **keywords)
    return result.hide_small_groups(args.min_cell or 0)


def needs_all_rows(roles: ColumnRoles, metrics: Sequence[Measured], args: Namespace) -> bool:
    has_quantiles = any(isinstance(cuts, int) for cuts in roles.groups.values())
    method = method_of(Options(**given(args, ["method"])))
    is_censored = roles.follow_up is not None
    return (
        has_quantiles
        or is_censored
        or method.needs_all_rows
        or any(metric.needs_all_rows for metric in metrics)
    )


def describe_source(parts: Sequence[Part], roles: ColumnRoles, args: Namespace) -> dict[str, str]:
    """What a reader of a report needs to find the same rows again."""
    names = [part.path.name if part.content is None else str(part) for part in parts]
    titles = dict(zip(MODELS, vars(args).get("names") or MODELS, strict=True))
    models = (f"{titles.get(key, key)}: {', '.join(columns)}" for key, columns in roles.models.items())
    source = {
        "File": names[0] if len(parts) == 1 else f"{len(parts):,} parts, from {names[0]} to {names[-1]}",
        "Sheet": args.sheet,
        "Outcome column": roles.label,
        "Time column": args.time,
        "Event column": args.event,
        "Models' columns": "; ".join(models),
        "Weight column": roles.weights,
        "Cluster column": roles.clusters,
        "Decimal mark": args.decimal,
        "Marks for a missing cell": args.na and ", ".join(map(repr, args.na)),
        "Labels spelled alike": {"merge": "counted as one", "keep": "kept apart"}.get(args.spellings),
    }
    return {name: value for name, value in source.items() if value}


def sha256(parts: Sequence[Part]) -> str:
    """The hash of the parts' bytes, one after another in the order of their paths."""
    digest = hashlib.sha256()
    for part in parts:
        with part.open() as file:
            while block := file.read(1 << 20):
                digest.update(block)
    return digest.hexdigest()
