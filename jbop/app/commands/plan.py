"""Say how many rows each group needs to show a gain."""

import json
from argparse import ArgumentParser, Namespace
from collections.abc import Collection
from pathlib import Path
from typing import Any

from jbop._errors import InputError
from jbop.app import _flags
from jbop.app._flags import flags, given
from jbop.app._results import add_output_flags, check_outputs, deliver
from jbop.auditing.options import AUDIT

USAGE = "[FILE] --epsilon GAIN [options]"
EXAMPLES = """\
examples:
  jbop plan rows.csv --label y --generic p0 --personalized p1 --loss log \\
      --group sex --epsilon 0.01
  jbop plan audit.json --epsilon 0.01
  jbop plan audit.json --epsilon 0 --margin 0.01
  jbop plan --disagreement 0.1 --group-sizes 2000 1500 400 --epsilon 0.02
"""
_ALWAYS = ("command", "files", "json", "csv", "epsilon", "power")
_PER_GROUP = ("sigma", "disagreement", "group_sizes")
_ASSUMPTIONS = (*_PER_GROUP, "num_groups")
_PILOT = AUDIT - {"epsilon", "names"}  # here epsilon is the gain to plan for
_SETTINGS = ("margin", "alpha", "method", "loss_range")
_COLUMNS = (
    "label",
    *_flags.FOLLOW_UP,
    "generic",
    "personalized",
    *_flags.LOSS_COLUMNS,
    *_flags.SCORE_COLUMNS,
    "group",
)
_MOST_SAVED_BYTES = 256_000_000


def add_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("files", metavar="FILE", nargs="*", help="rows to audit first, or the output of jbop audit --json")
    add("--epsilon", type=float, metavar="GAIN", required=True, help="the true gain; 0 needs --margin")
    add("--power", type=float, help="the chance of showing it (default: 0.8)")
    add_output_flags(parser, has_report=False)
    add = parser.add_argument_group("assumptions, in place of FILE").add_argument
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
        type=_flags.count,
        nargs="+",
        metavar="N",
        help="the rows at hand: one number, or one a group",
    )
    add(
        "--num-groups",
        type=_flags.count,
        metavar="N",
        help="unless another flag lists the groups; with a FILE, for --method anytime",
    )
    _flags.add_min_cell(parser)
    _flags.add_model_columns(parser)
    _flags.add_row_columns(parser)
    _flags.add_options(parser, _PILOT - {"num_groups"})
    _flags.add_reading(parser)


def run(args: Namespace) -> int:
    from jbop.auditing.planning import plan

    keywords = given(args, ("epsilon", "power"))
    pilot = None
    check_outputs(args, map(Path, args.files))
    if not args.files:
        _refuse_all_but(args, (*_ASSUMPTIONS, *_SETTINGS), "without a FILE")
        if not given(args, ("sigma", "disagreement")):
            raise InputError("a plan needs a FILE, or else --sigma or --disagreement. See jbop plan --help")
        keywords |= given(args, (*_ASSUMPTIONS, *_SETTINGS))
        keywords |= {name: values[0] for name, values in given(args, _PER_GROUP).items() if len(values) == 1}
    elif given(args, _COLUMNS) or len(args.files) > 1:
        from jbop.app._file_input import audit_files, column_roles
        from jbop.app.files import find_parts

        _refuse_all_but(args, vars(args).keys() - _PER_GROUP, "with a FILE, whose rows replace assumptions")
        roles = column_roles(args)
        pilot = audit_files(find_parts(args.files), roles, args, _PILOT)
    else:
        pilot = _saved_audit(Path(args.files[0])).hide_small_groups(args.min_cell or 0)
        _refuse_all_but(args, ("min_cell", "margin"), "with a saved audit, which has its own settings")
        keywords |= given(args, ("margin",))
    deliver(plan(pilot, **keywords), args)
    return 0


def _refuse_all_but(args: Namespace, allowed: Collection[str], when: str) -> None:
    if unused := given(args, [name for name in vars(args) if name not in (*_ALWAYS, *allowed)]):
        raise InputError(f"{flags(unused)} cannot be used {when}")


def _saved_audit(path: Path) -> Any:
    from jbop.auditing.results.audit import Audit

    cause = "is not the output of jbop audit --json"
    try:
        if not path.is_dir() and path.stat().st_size <= _MOST_SAVED_BYTES:
            return Audit.from_dict(json.loads(path.read_bytes()))
    except InputError as error:
        cause = error.cause
    except (ValueError, RecursionError):
        pass
    raise InputError(f"{path} {cause}. For a file of rows, name its columns as for jbop audit")
