"""Pair two models' files by id, and compare the models in every group."""

from argparse import ArgumentParser, Namespace

from jbop.app import _flags
from jbop.app._results import check_outputs, deliver
from jbop.app.commands.audit import add_result_flags, exit_status
from jbop.auditing.options import AUDIT

USAGE = "OLD NEW --id COLUMN --score COLUMN --group COLUMN [options]"
EXAMPLES = """\
examples:
  jbop compare v1.csv v2.csv --id question --score correct --score-range 0 1 \\
      --group subject --margin 0.02 --require none_harmed
  jbop compare v1.parquet v2.parquet --id patient --id visit --prediction risk \\
      --label y --loss log --group sex --clusters patient
  jbop compare runs/old runs/new --score acc    # from lm_eval --log_samples

exit status:
  0 finished, 1 --require not met, 2 bad input, 70 a bug in jbop
"""


def add_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("old", metavar="OLD", help=f"{_flags.FILES_HELP}; or lm-evaluation-harness's logged samples")
    add("new", metavar="NEW", help="the same, of the model that would replace it")
    add("--id", action="append", metavar="COLUMN", help="what names a row in both; repeat it for more")
    add(
        "--filter",
        action="append",
        metavar="NAME",
        help="the filter to keep, where the harness scored a task under several; repeat it for more",
    )
    add_result_flags(parser)
    add = parser.add_argument_group("the models' column, if it has one name in both files").add_argument
    add("--score", metavar="COLUMN", help="a score, where higher is better")
    add("--loss-column", metavar="COLUMN", help="or a loss, where lower is better")
    add(
        "--prediction",
        action="append",
        metavar="COLUMN",
        help="or predictions, with --label and --loss; repeat it for one probability a class",
    )
    _flags.add_model_columns(parser)
    _flags.add_row_columns(parser)
    _flags.add_options(parser, AUDIT)
    _flags.add_reading(parser)


def run(args: Namespace) -> int:
    from jbop.app._compare import Comparison

    comparison = Comparison.of(args)
    check_outputs(args, [part.path for parts in comparison.parts for part in parts])
    result = comparison.audit()
    deliver(result, args, lambda: result.to_html(title=args.title, **comparison.provenance()))
    return exit_status(result.verdict, args)
