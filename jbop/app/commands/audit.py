"""Compare a generic and a personalized model in every group."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from jbop.app import _flags
from jbop.app._output import tell
from jbop.app._results import VERDICTS_THAT_MEET, add_output_flags, check_outputs, deliver, margin_hint
from jbop.auditing.options import AUDIT

USAGE = """FILE --label COLUMN --generic COLUMN --personalized COLUMN
                  --group COLUMN --loss LOSS [options]"""
EXAMPLES = """\
examples:
  jbop audit rows.csv --label y --generic p0 --personalized p1 --loss log \\
      --group sex --group age:30,50 --html report.html
  jbop audit 'parts/*.parquet' --generic-loss l0 --personalized-loss l1 \\
      --group site --margin 0.01 --require none_harmed --json

exit status:
  0 finished, 1 --require not met, 2 bad input, 70 a bug in jbop
"""


def add_flags(parser: ArgumentParser) -> None:
    parser.add_argument("files", metavar="FILE", nargs="+", help=_flags.FILES_HELP)
    parser.add_argument(
        "--chosen",
        type=Path,
        metavar="PATH",
        help="what jbop choose saved; FILE then holds those rows' labels",
    )
    add_result_flags(parser)
    _flags.add_model_columns(parser)
    _flags.add_row_columns(parser)
    _flags.add_options(parser, AUDIT)
    _flags.add_reading(parser)


def add_result_flags(parser: ArgumentParser) -> None:
    """For any command whose result is an audit."""
    add_output_flags(parser)
    add = parser.add_argument
    add("--require", choices=list(VERDICTS_THAT_MEET), help="exit with status 1 unless this is shown")
    _flags.add_min_cell(parser)


def run(args: Namespace) -> int:
    from jbop.app._chosen import audit_chosen, load_choice, roles_of_labels
    from jbop.app._file_input import audit_files, column_roles, describe_source, sha256
    from jbop.app.files import find_parts

    if args.chosen is None:
        roles = column_roles(args)
        parts = find_parts(args.files)
        check_outputs(args, [part.path for part in parts])
        result = audit_files(parts, roles, args, AUDIT)
    else:
        choice = load_choice(args.chosen)
        roles = roles_of_labels(choice, args)
        parts = find_parts(args.files)
        check_outputs(args, [args.chosen, *(part.path for part in parts)])
        result = audit_chosen(choice, parts, roles, args)

    def page() -> str:
        input_hash, source = f"SHA-256 {sha256(parts)}", describe_source(parts, roles, args)
        return result.to_html(title=args.title, input_hash=input_hash, source=source)

    deliver(result, args, page)
    return exit_status(result.verdict, args)


def exit_status(verdict: str, args: Namespace) -> int:
    if args.require and verdict not in VERDICTS_THAT_MEET[args.require]:
        tell(f"--require {args.require} is not met: the verdict is {verdict}{margin_hint(args)}")
        return 1
    return 0
