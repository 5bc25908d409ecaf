"""The `jbop` command. It imports JAX only once there is work to do, so that `--help` is instant."""

import os
import re
import sys
import traceback
from argparse import Namespace
from collections.abc import Sequence

from jbop._errors import INSTALL_EXTRA, InputError
from jbop.app._arguments import build_parser, flags
from jbop.app._startup import prepare_process

__all__ = ["main"]

_BAD_INPUT, _CRASHED, _INTERRUPTED, _BROKEN_PIPE = 2, 70, 130, 141
_EXTRA = ("duckdb", "pyarrow", "rich", "jinja2", "markupsafe", "matplotlib")
_KEYWORDS = (
    "alpha|margin|epsilon|loss_range|loss|missing|method|positive|classes|seed|"
    "power|sigma|disagreement|group_sizes|num_groups"
)


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command and return its exit status.

    The status is 0 for finished work, 1 when `--require` is not met, 2 for bad input and 70 for a bug.
    Without `argv`, the arguments are the program's own, and the process is tuned for a quick start.
    """
    try:
        args = build_parser().parse_args(argv)
    except SystemExit as stop:
        return int(stop.code or 0)
    try:
        if argv is None:
            prepare_process(reads_files=args.command != "demo")
        status = _run(args)
        sys.stdout.flush()
        return status
    except InputError as error:
        return _refuse(_in_terms_of_flags(error))
    except BrokenPipeError:
        # Python flushes once more on leaving, which would fail again and change the status.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _BROKEN_PIPE
    except OSError as error:
        return _refuse(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    except KeyboardInterrupt:
        return _INTERRUPTED
    except Exception as error:
        if isinstance(error, ImportError) and (error.name or "").partition(".")[0] in _EXTRA:
            return _refuse(f"this needs {error.name}. {INSTALL_EXTRA}")
        traceback.print_exc()
        print("jbop: stopped by an unexpected error, so there is no verdict", file=sys.stderr)
        return _CRASHED


def _run(args: Namespace) -> int:
    if args.command == "demo":
        from jbop.app import demo

        demo.run(as_json=args.json)
        return 0
    if args.command == "plan":
        from jbop.app._plan_command import plan

        return plan(args)
    from jbop.app._audit_command import audit

    return audit(args)


def _in_terms_of_flags(error: InputError) -> str:
    """The library advises `missing="drop"`, which here is `--missing drop`."""

    def advice(match: re.Match[str]) -> str:
        value = (match[2] or "").strip("\"'()").replace(", ", " ")
        return f"{flags([match[1]])} {value}".rstrip()

    cause = re.sub(rf"""(?<= )({_KEYWORDS})=("\w+"|'\w+'|\([^)]*\)|(?![^ ,;)]))""", advice, error.cause)
    argument = error.argument
    if argument and re.fullmatch(_KEYWORDS, argument):
        argument = flags([argument])
    return str(InputError(cause, argument, error.row))


def _refuse(message: str) -> int:
    printable = "".join(c if c.isprintable() else repr(c)[1:-1] for c in message)
    print(f"jbop: error: {printable}", file=sys.stderr)
    return _BAD_INPUT
