"""Add a batch to a monitor, and raise an alarm once a group is shown to be harmed."""

import json
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

from jbop._errors import InputError
from jbop.app import _flags
from jbop.app._output import tell
from jbop.app._process import write_uninterrupted
from jbop.app._results import add_output_flags, check_outputs, deliver
from jbop.auditing.options import MONITOR

USAGE = """[FILE] --state PATH --label COLUMN --generic COLUMN --personalized COLUMN
                    --group COLUMN --loss LOSS --num-groups N [options]"""
EXAMPLES = """\
examples:
  jbop monitor week-12.csv --state monitor.json --batch 'week 12' --num-groups 4 \\
      --label y --generic p0 --personalized p1 --group sex --group age:50 --loss brier
  jbop monitor --state monitor.json --html monitor.html

exit status:
  0 no alarm, 1 an alarm stands, 2 bad input or a batch given twice, 70 a bug in jbop
"""
_OPTIONS = MONITOR - {"out_of_fold"}


def add_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("files", metavar="FILE", nargs="*", help="the new rows; without them, the saved state is shown")
    add(
        "--state",
        type=Path,
        required=True,
        metavar="PATH",
        help="the monitor's JSON, which the first run creates",
    )
    add("--batch", metavar="NAME", help="what to call this batch (default: its number and its file's name)")
    add_output_flags(parser)
    _flags.add_model_columns(parser)
    _flags.add_row_columns(parser)
    _flags.add_options(parser, _OPTIONS)
    _flags.add_reading(parser)


def run(args: Namespace) -> int:
    from jbop.auditing.jobs.monitor import Monitor

    if args.files:
        monitor = _updated(args)
    else:
        check_outputs(args, [args.state])
        monitor = Monitor.load(args.state)
    deliver(monitor, args, lambda: monitor.to_html(title=args.title))
    if monitor.alarms or monitor.unwatched:
        tell(monitor.summary)
    return int(bool(monitor.alarms))


def _updated(args: Namespace) -> Any:
    from filelock import FileLock

    from jbop.app._file_input import column_roles, open_chunks
    from jbop.app.files import find_parts
    from jbop.auditing.jobs.monitor import Monitor

    _flags.check_given(args, ("num_groups",))
    roles, parts = column_roles(args), find_parts(args.files)
    check_outputs(args, [part.path for part in parts], args.state)
    with open_chunks(parts, roles, args, _OPTIONS) as (chunks, keywords):
        fresh = Monitor(**keywords)
        rows = chunks.whole()
        # The operating system frees the lock however the process ends. Its file is empty and stays, so it is
        # open to every user who can reach the folder.
        with FileLock(f"{args.state.resolve()}.lock", mode=0o666):
            monitor = Monitor.load(args.state) if args.state.exists() else fresh
            for name in monitor.settings | fresh.settings:
                started, asked = monitor.settings.get(name), fresh.settings.get(name)
                if started != asked:
                    raise InputError(
                        f"{args.state} was started with {name} {started!r}, not {asked!r}; "
                        "keep the flags as they were, or start another --state on new rows"
                    )
            monitor = monitor.update(**rows, label=args.batch or None, source=Path(args.files[0]).name)
            write_uninterrupted(args.state, json.dumps(monitor.to_dict(), allow_nan=False))
    return monitor
