"""The command line's flags and help. This module imports only the standard library."""

import argparse
import io
import math
from collections.abc import Iterable
from itertools import pairwise
from pathlib import Path
from typing import Any

from jbop import __version__

_OVERVIEW = """\
examples:
  jbop demo
  jbop audit rows.csv --label y --generic p0 --personalized p1 --group sex --loss log
  jbop plan audit.json --epsilon 0.01
"""

_AUDIT_EXAMPLES = """\
examples:
  jbop audit rows.csv --label y --generic p0 --personalized p1 --loss log \\
      --group sex --group age:30,50 --html report.html
  jbop audit 'parts/*.parquet' --generic-loss l0 --personalized-loss l1 \\
      --group site --margin 0.01 --require none_harmed --json

exit status:
  0 finished, 1 --require not met, 2 bad input, 70 a bug in jbop
"""

_PLAN_EXAMPLES = """\
examples:
  jbop plan rows.csv --label y --generic p0 --personalized p1 --loss log \\
      --group sex --epsilon 0.01
  jbop plan audit.json --epsilon 0.01
  jbop plan --disagreement 0.1 --group-sizes 2000 1500 400 --epsilon 0.02
"""


def build_parser() -> argparse.ArgumentParser:
    layout = argparse.RawDescriptionHelpFormatter
    parser = argparse.ArgumentParser(
        "jbop",
        description="Does every group gain from a personalized model?",
        epilog=_OVERVIEW,
        formatter_class=layout,
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"jbop {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, title="commands")

    def command(name: str, purpose: str, usage: str, examples: str | None = None) -> argparse.ArgumentParser:
        sub = commands.add_parser(
            name,
            help=purpose,
            description=f"{purpose[0].upper()}{purpose[1:]}.",
            usage=f"jbop {name} {usage}",
            epilog=examples,
            formatter_class=layout,
            allow_abbrev=False,
        )
        sub.add_argument("--json", action="store_true", help="print the result as JSON and nothing else")
        return sub

    command("demo", "train two models on bundled data and audit them", "[--json]")

    audit = command(
        "audit",
        "compare a generic and a personalized model in every group",
        "FILE --label COLUMN --generic COLUMN --personalized COLUMN\n"
        "                  --group COLUMN --loss LOSS [options]",
        _AUDIT_EXAMPLES,
    )
    add = audit.add_argument
    add(
        "files",
        metavar="FILE",
        nargs="+",
        help="CSV, TSV or JSON Lines (also gzipped), Parquet, or a folder or glob",
    )
    add("--html", type=Path, metavar="PATH", help="also write a self-contained report")
    add("--require", choices=("all_benefit", "none_harmed"), help="exit with status 1 unless this is shown")
    add("--epsilon", type=float, metavar="GAIN", help="the smallest gain that matters")
    _add_shared(audit)

    plan = command(
        "plan",
        "say how many rows each group needs to show a gain",
        "[FILE] --epsilon GAIN [options]",
        _PLAN_EXAMPLES,
    )
    add = plan.add_argument
    add("files", metavar="FILE", nargs="*", help="rows to audit first, or the output of jbop audit --json")
    add("--epsilon", type=float, metavar="GAIN", required=True, help="the true gain in every group")
    add("--power", type=float, help="the chance of showing it (default: 0.8)")
    add = plan.add_argument_group("assumptions, in place of FILE").add_argument
    add(
        "--sigma",
        type=float,
        nargs="+",
        metavar="SD",
        help="the spread of a row's benefit: one, or one a group",
    )
    add("--disagreement", type=float, nargs="+", metavar="RATE", help="or how often just one model is right")
    add(
        "--group-sizes",
        type=_count,
        nargs="+",
        metavar="N",
        help="the rows at hand: one number, or one a group",
    )
    add("--num-groups", type=_count, metavar="N", help="unless another flag lists the groups")
    _add_shared(plan)
    return parser


def _add_shared(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--min-cell", type=_count, metavar="N", help="hide the figures of smaller groups")

    add = parser.add_argument_group("columns").add_argument
    add("--label", metavar="COLUMN", help="the true outcome")
    for model in ("generic", "personalized"):
        add(
            f"--{model}",
            action="append",
            metavar="COLUMN",
            help=f"the {model} model's predictions; repeat it for one probability a class",
        )
    for model in ("generic", "personalized"):
        add(f"--{model}-loss", metavar="COLUMN", help=f"its loss, in place of --label, --{model} and --loss")
    add(
        "--group",
        action="append",
        type=_group,
        metavar="COLUMN[:CUTS]",
        help="a group attribute; repeat it to intersect. age:30,50 bins a number at 30 and 50",
    )
    add("--weights", "--weight", metavar="COLUMN", help="sampling weights")
    add("--clusters", "--cluster", metavar="COLUMN", help="the unit that rows share, such as a patient")

    add = parser.add_argument_group("statistics").add_argument
    add("--loss", choices=("zero_one", "log", "brier", "squared", "absolute", "auc"), help="how to score")
    add("--positive", metavar="LABEL", help="the class whose probability the predictions give")
    add("--classes", nargs="+", metavar="LABEL", help="the class of each probability, unless 0, 1, 2, ...")
    add("--alpha", type=float, help="the error rate allowed (default: 0.05)")
    add("--margin", type=float, help="a harm up to this size is tolerated (default: 0)")
    add("--loss-range", type=float, nargs=2, metavar=("LOW", "HIGH"), help="what any row's loss can be")
    add("--method", choices=("guarded", "t", "bootstrap", "bernstein"), help="intervals (default: guarded)")
    add("--seed", type=int, help="for the bootstrap (default: 0)")
    add(
        "--missing",
        choices=("raise", "drop", "group"),
        help="on a missing cell: stop (default), drop and count its row, or make a missing label a group",
    )

    add = parser.add_argument_group("reading the file").add_argument
    add("--format", choices=("csv", "jsonl", "parquet"), help="where the file's name does not say")
    add("--delimiter", type=_delimiter, metavar="CHARACTER", help="if not a comma, tab, semicolon or bar")
    add("--decimal", choices=(".", ","), metavar="MARK", help="the decimal mark, . or , where it is unclear")
    add("--encoding", type=_encoding, metavar="NAME", help="such as cp1252 or utf-16 (default: utf-8)")
    add("--na", action="append", metavar="TEXT", help="a mark for a missing cell; NA is then a label")
    add("--spellings", choices=("merge", "keep"), help="whether 'Male' and 'male' are one label or two")
    add("--text-classes", action="store_true", default=None, help="read classes as names, not numbers")


def given(args: argparse.Namespace, names: Iterable[str]) -> dict[str, Any]:
    """The flags that the user set, so that the defaults stay the library's."""
    return {name: value for name in names if (value := getattr(args, name)) is not None}


def flags(names: Iterable[str]) -> str:
    return ", ".join("--" + name.replace("_", "-") for name in names)


def _group(text: str) -> tuple[str, tuple[float, ...]]:
    name, colon, cuts = text.rpartition(":")
    if not colon or cuts.lstrip()[:1].isalpha():
        return text, ()
    try:
        edges = tuple(map(float, cuts.split(","))) if cuts else ()
    except ValueError:
        edges = (math.nan,)
    if not all(map(math.isfinite, edges)) or any(a >= b for a, b in pairwise(edges)):
        raise argparse.ArgumentTypeError(
            f"cuts must be rising numbers, as in age:30,50. For a column called {text!r}, end it with a colon"
        )
    return name, edges


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of at least 1")
    return int(text)


def _delimiter(text: str) -> str:
    character = "\t" if text in ("tab", r"\t") else text
    if len(character) != 1 or character in '"\r\n':
        raise argparse.ArgumentTypeError("give one character other than a quote, or the word tab")
    return character


def _encoding(name: str) -> str:
    try:
        io.TextIOWrapper(io.BytesIO(), name)
    except LookupError:
        raise argparse.ArgumentTypeError(f"{name!r} is not a known encoding") from None
    return name
