"""Compare a generic and a personalized model in every group."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from jbop.app import _flags
from jbop.app._output import check_writable, show, tell
from jbop.app._process import write_uninterrupted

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
_VERDICTS_THAT_MEET = {"all_benefit": {"all_benefit"}, "none_harmed": {"all_benefit", "none_harmed"}}


def add_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("files", metavar="FILE", nargs="+", help=_flags.FILES_HELP)
    add("--html", type=Path, metavar="PATH", help="also write a self-contained report")
    add("--require", choices=list(_VERDICTS_THAT_MEET), help="exit with status 1 unless this is shown")
    add("--epsilon", type=float, metavar="GAIN", help="the smallest gain that matters")
    _flags.add_audit_flags(parser)


def run(args: Namespace) -> int:
    from jbop.app._file_input import audit_files, column_roles, describe_source, sha256
    from jbop.app.files import find_parts

    roles, parts = column_roles(args), find_parts(args.files)
    if args.html:
        import jinja2  # noqa: F401 (its absence should not come to light after the work)

        from jbop.auditing.jobs.audit_result import audit_page

        check_writable(args.html, [part.path for part in parts])
    result = audit_files(parts, roles, args, epsilon=args.epsilon)
    if args.html:
        page = audit_page(
            result, input_hash=f"SHA-256 {sha256(parts)}", source=describe_source(parts, roles, args)
        )
        write_uninterrupted(args.html, page)
    show(result, args.json)
    if args.require and result.verdict not in _VERDICTS_THAT_MEET[args.require]:
        needs_margin = args.require == "none_harmed" and not args.margin
        hint = " (without --margin, only all_benefit meets it)" * needs_margin
        tell(f"--require {args.require} is not met: the verdict is {result.verdict}{hint}")
        return 1
    return 0
