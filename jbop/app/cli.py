"""The `jbop` command. It imports JAX only once there is work to do, so that `--help` is instant."""

import argparse
import os
import re
import sys
import traceback
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from jbop import __version__
from jbop._errors import INSTALL_EXTRA, InputError
from jbop.app._flags import as_flag, flags
from jbop.app._output import tell
from jbop.app._process import prepare_process
from jbop.app.commands import COMMANDS

__all__ = ["main"]

_BAD_INPUT = 2
_CRASHED = 70
_INTERRUPTED = 130
_BROKEN_PIPE = 141
_EXTRA = ("fastexcel", "filelock", "pyarrow", "rich", "jinja2", "markupsafe", "matplotlib")
_EXAMPLES = """\
examples:
  jbop demo
  jbop audit rows.csv --label y --generic p0 --personalized p1 --group sex --loss log
  jbop plan audit.json --epsilon 0.01
"""


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command and return its exit status.

    The status is 0 for finished work, 1 when `--require` is not met, 2 for bad input and 70 for a bug.
    Without `argv`, the arguments are the program's own, the process is tuned for a quick start, and a signal
    ends it at once.
    """
    if argv is not None:
        return _run(argv)
    prepare_process()
    status = _run(None)
    for stream in filter(None, (sys.stdout, sys.stderr)):
        try:
            stream.flush()
        except OSError:  # Python flushes once more on leaving, which would fail again and change the status
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
    return status


def _run(argv: Sequence[str] | None) -> int:
    try:
        args = _parser().parse_args(argv)
    except SystemExit as stop:
        return int(stop.code or 0)
    try:
        status = int(COMMANDS[args.command].run(args))
        print(end="", flush=True)
        return status
    except InputError as error:
        argument = flags([error.argument]) if error.argument and error.argument in args else error.argument
        return _refuse(str(InputError(error.spelled_cause(as_flag), argument, error.row)))
    except BrokenPipeError:
        return _BROKEN_PIPE
    except OSError as error:
        return _refuse(f"{error.filename or 'cannot go on'}: {error.strerror or error}")
    except KeyboardInterrupt:
        return _INTERRUPTED
    except Exception as error:
        if isinstance(error, ImportError) and (error.name or "").partition(".")[0] in _EXTRA:
            return _refuse(f"this needs {error.name}. {INSTALL_EXTRA}")
        with suppress(OSError):
            traceback.print_exc()
        tell("stopped by an unexpected error, so there is no verdict")
        return _CRASHED


def _parser() -> argparse.ArgumentParser:
    style: dict[str, Any] = {"formatter_class": argparse.RawDescriptionHelpFormatter, "allow_abbrev": False}
    description = "Does every group gain from a personalized model?"
    parser = argparse.ArgumentParser("jbop", description=description, epilog=_EXAMPLES, **style)
    parser.add_argument("--version", action="version", version=f"jbop {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, title="commands")
    for name, command in COMMANDS.items():
        usage = f"jbop {name} {command.USAGE}"
        purpose = command.__doc__
        sub = commands.add_parser(
            name, help=purpose, description=purpose, usage=usage, epilog=command.EXAMPLES, **style
        )
        sub._negative_number_matcher = re.compile(r"-\.?\d")  # or -1e3 would be taken for a flag
        sub.add_argument("--json", action="store_true", help="print the result as JSON and nothing else")
        command.add_flags(sub)
    return parser


def _refuse(message: str) -> int:
    tell(f"error: {message}")
    return _BAD_INPUT
