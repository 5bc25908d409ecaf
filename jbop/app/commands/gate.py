"""Test several candidate models by several metrics, with one error rate."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from typing import Any

from jbop._errors import InputError
from jbop.app import _flags
from jbop.app._output import tell
from jbop.app._results import VERDICTS_THAT_MEET, add_output_flags, check_outputs, deliver, margin_hint
from jbop.auditing.options import GATE, Options

USAGE = """FILE --label COLUMN --generic COLUMN --candidate COLUMN ...
                 --group COLUMN --metric NAME ... [options]"""
EXAMPLES = """\
examples:
  jbop gate rows.csv --label y --generic live --candidate small=p1 --candidate large=p2 \\
      --group sex --group race --depth 1 --metric brier --metric recall --threshold 0.2 \\
      --margin recall=0.02 --require none_harmed --html gate.html

exit status:
  0 finished, 1 --require not met, 2 bad input, 70 a bug in jbop
"""
_OPTIONS = GATE - {"margin"}  # its flag here can name a metric


def add_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("files", metavar="FILE", nargs="+", help=_flags.FILES_HELP)
    add(
        "--require",
        choices=list(VERDICTS_THAT_MEET),
        help="exit with status 1 unless every candidate shows this",
    )
    add("--any", action="store_true", help="one candidate is enough for --require")
    _flags.add_min_cell(parser)
    add_output_flags(parser)
    add = parser.add_argument_group("what is compared").add_argument
    add(
        "--generic",
        action="append",
        required=True,
        metavar="COLUMN",
        help="the predictions of the model to beat",
    )
    add(
        "--candidate",
        "--personalized",
        action="append",
        required=True,
        metavar="[NAME=]COLUMN",
        help="a candidate's predictions; repeat it for each, and repeat a NAME for one probability a class",
    )
    add(
        "--metric",
        "--loss",
        action="extend",
        nargs="+",
        required=True,
        metavar="NAME",
        help=f"each loss ({_flags.flag_help('loss')}) or metric ({_flags.flag_help('metric')})",
    )
    add(
        "--margin",
        action="append",
        type=_margin,
        metavar="[METRIC=]HARM",
        help="the harm tolerated, in all metrics or in one",
    )
    _flags.add_row_columns(parser)
    _flags.add_options(parser, _OPTIONS)
    _flags.add_reading(parser)


def run(args: Namespace) -> int:
    from jbop.app._file_input import (
        describe_source,
        needs_all_rows,
        open_chunks,
        outcome_flags,
        roles_of,
        sha256,
    )
    from jbop.app.files import find_parts
    from jbop.auditing.jobs.gate import candidate_argument, gate_rows
    from jbop.auditing.measured import Measured
    from jbop.metrics.names import as_metric

    candidates: dict[str, list[str]] = {}
    for text in args.candidate:
        name, _, column = text.partition("=")
        candidates.setdefault(name, []).append(column or name)
    metrics = [Measured.of(as_metric(name, "metric")) for name in args.metric]
    _flags.check_given(args, (*outcome_flags(args, metrics), "group"))
    models = {"generic": args.generic} | {
        candidate_argument(name): columns for name, columns in candidates.items()
    }
    roles, parts = roles_of(args, models, metrics), find_parts(args.files)
    check_outputs(args, [part.path for part in parts])
    with open_chunks(parts, roles, args, _OPTIONS) as (chunks, keywords):
        options = Options(**keywords)
        rows = [chunks.whole()] if needs_all_rows(roles, metrics, args) else chunks
        result = gate_rows(
            rows,
            list(candidates),
            metrics=args.metric,
            options=options,
            margin=_margins(args),
            loss_range=options.loss_range,
        )
    result = result.hide_small_groups(args.min_cell or 0)

    def page() -> str:
        facts = {"input_hash": f"SHA-256 {sha256(parts)}", "generic_name": ", ".join(args.generic)}
        return result.to_html(title=args.title, source=describe_source(parts, roles, args), **facts)

    deliver(result, args, page)
    failed = {
        name: v
        for name, v in result.verdicts.items()
        if args.require and v not in VERDICTS_THAT_MEET[args.require]
    }
    if len(failed) < (len(candidates) if args.any else 1):
        return 0
    verdicts = ", ".join(f"{name!r} is {verdict}" for name, verdict in failed.items())
    tell(f"--require {args.require} is not met: {verdicts}{margin_hint(args)}")
    return 1


def _margin(text: str) -> tuple[str, float]:
    metric, _, value = text.rpartition("=")
    try:
        return metric, float(value)
    except ValueError:
        raise ArgumentTypeError("give a number, or a metric and a number, as in recall=0.02") from None


def _margins(args: Namespace) -> dict[str, Any]:
    margins = dict(args.margin or ())
    if len(margins) < len(args.margin or ()):
        raise InputError("is given twice for the same metric", "margin")
    titles = [args.name] if args.name else args.metric
    return dict.fromkeys(titles, margins.pop("", 0.0)) | margins
