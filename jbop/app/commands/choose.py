"""Choose the rows of an unlabelled pool that are worth a label."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from jbop.app import _flags
from jbop.app._results import add_output_flags, check_outputs, deliver
from jbop.auditing.options import CHOICE

USAGE = """FILE --generic COLUMN --personalized COLUMN --group COLUMN --loss LOSS
                   --labels N --save PATH --out PATH [options]"""
EXAMPLES = """\
examples:
  jbop choose pool.csv --generic p0 --personalized p1 --group sex --loss zero_one \\
      --labels 1000 --id patient --save choice.json --out to_label.csv
  jbop audit labelled.csv --chosen choice.json --label label
"""


def add_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("files", metavar="FILE", nargs="+", help=_flags.FILES_HELP)
    add(
        "--labels", type=_flags.count, metavar="N", help="how many labels can be had, for all groups together"
    )
    add("--save", type=Path, metavar="PATH", help="where to keep the choice, for jbop audit --chosen")
    add("--out", type=Path, metavar="PATH", help="where to write the rows to label, as CSV")
    add("--id", metavar="COLUMN", help="what names a row for the labeller (default: its number, from 1)")
    add_output_flags(parser, has_report=False)
    _flags.add_model_columns(parser, has_losses=False)
    _flags.add_groups(parser)
    _flags.add_options(parser, CHOICE)
    _flags.add_reading(parser)


def run(args: Namespace) -> int:
    from jbop.app._chosen import choose_from_files, table_to_label
    from jbop.app._process import write_uninterrupted
    from jbop.app.files import find_parts

    measure = "metric" if args.metric else "loss"
    _flags.check_given(args, ("generic", "personalized", "group", measure, "labels", "save", "out"))
    parts = find_parts(args.files)
    check_outputs(args, [part.path for part in parts], args.save, args.out)
    choice = choose_from_files(parts, args)
    choice.save(args.save)
    write_uninterrupted(args.out, table_to_label(choice))
    deliver(choice, args)
    return 0
