"""What commands do with a result: the files that they write, and the verdict that they require."""

from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from jbop._errors import InputError
from jbop.app._output import check_writable, show
from jbop.app._process import write_uninterrupted

VERDICTS_THAT_MEET = {"all_benefit": {"all_benefit"}, "none_harmed": {"all_benefit", "none_harmed"}}


def add_output_flags(parser: ArgumentParser, *, has_report: bool = True) -> None:
    parser.add_argument("--csv", type=Path, metavar="PATH", help="also write a table with one row a group")
    if has_report:
        parser.add_argument("--html", type=Path, metavar="PATH", help="also write a self-contained report")
        parser.add_argument("--title", metavar="TEXT", help="the report's heading")


def check_outputs(args: Namespace, inputs: Iterable[Path], *more: Path) -> None:
    """Refuse now what would fail after the work is done."""
    html = getattr(args, "html", None)
    inputs = list(inputs)
    outputs = [path for path in (args.csv, html, *more) if path]
    if html:
        import jinja2  # noqa: F401
    if len({path.resolve() for path in outputs}) < len(outputs):
        raise InputError("two outputs would be written to the same file")
    for path in outputs:
        check_writable(path, inputs)


def deliver(result: Any, args: Namespace, page: Callable[[], str] | None = None) -> None:
    if args.csv:
        write_uninterrupted(args.csv, result.to_csv())
    if page and args.html:
        write_uninterrupted(args.html, page())
    show(result, args.json)


def margin_hint(args: Namespace) -> str:
    if args.require == "none_harmed" and not args.margin:
        return " (without --margin, only all_benefit meets it)"
    return ""
