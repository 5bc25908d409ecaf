"""Compare a generic and a personalized model in every group."""

from argparse import ArgumentParser, Namespace

from jbop.app import _flags
from jbop.app._output import tell
from jbop.app._results import VERDICTS_THAT_MEET, add_output_flags, check_outputs, deliver, margin_hint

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
    add = parser.add_argument
    add("files", metavar="FILE", nargs="+", help=_flags.FILES_HELP)
    add_output_flags(parser)
    add("--names", nargs=2, metavar=("GENERIC", "PERSONALIZED"), help="what the report calls the models")
    add("--require", choices=list(VERDICTS_THAT_MEET), help="exit with status 1 unless this is shown")
    add("--epsilon", type=float, metavar="GAIN", help="the smallest gain that matters")
    _flags.add_looks(parser)
    _flags.add_audit_flags(parser)


def run(args: Namespace) -> int:
    from jbop.app._file_input import audit_files, column_roles, describe_source, sha256
    from jbop.app.files import find_parts

    roles, parts = column_roles(args), find_parts(args.files)
    check_outputs(args, [part.path for part in parts])
    result = audit_files(parts, roles, args, epsilon=args.epsilon, num_groups=args.num_groups)

    def page() -> str:
        input_hash, source = f"SHA-256 {sha256(parts)}", describe_source(parts, roles, args)
        return result.to_html(title=args.title, names=args.names, input_hash=input_hash, source=source)

    deliver(result, args, page)
    if args.require and result.verdict not in VERDICTS_THAT_MEET[args.require]:
        tell(f"--require {args.require} is not met: the verdict is {result.verdict}{margin_hint(args)}")
        return 1
    return 0
