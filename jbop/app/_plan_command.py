"""`jbop plan`, from a file of rows, from a saved audit or from assumptions."""

import json
from argparse import Namespace
from collections.abc import Collection
from pathlib import Path

import jbop
from jbop._errors import InputError
from jbop.app._arguments import flags, given
from jbop.app._output import show
from jbop.auditing.jobs.audit_result import Audit

_ALWAYS = ("command", "files", "json", "epsilon", "power")
_PER_GROUP = ("sigma", "disagreement", "group_sizes")
_ASSUMPTIONS = (*_PER_GROUP, "num_groups")
_SETTINGS = ("alpha", "method", "loss_range")
_COLUMNS = ("label", "generic", "personalized", "generic_loss", "personalized_loss", "group")
_MOST_SAVED_BYTES = 256_000_000


def plan(args: Namespace) -> int:
    keywords, pilot = given(args, ("epsilon", "power")), None
    if not args.files:
        _refuse_all_but(args, (*_ASSUMPTIONS, *_SETTINGS), "without a FILE")
        if not given(args, ("sigma", "disagreement")):
            raise InputError("a plan needs a FILE, or else --sigma or --disagreement. See jbop plan --help")
        keywords |= given(args, (*_ASSUMPTIONS, *_SETTINGS))
        keywords |= {name: values[0] for name, values in given(args, _PER_GROUP).items() if len(values) == 1}
    elif given(args, _COLUMNS) or len(args.files) > 1:
        from jbop.app._file_audit import audit_parts, column_roles
        from jbop.app.files import find_parts

        _refuse_all_but(args, vars(args).keys() - _ASSUMPTIONS, "with a FILE, whose rows replace assumptions")
        roles = column_roles(args)
        pilot = audit_parts(find_parts(args.files, args.format), roles, args)
    else:
        pilot = _saved_audit(Path(args.files[0])).hide_small_groups(args.min_cell or 0)
        _refuse_all_but(args, ("min_cell",), "with a saved audit, which has its own settings")
    show(jbop.plan(pilot, **keywords), args.json)
    return 0


def _refuse_all_but(args: Namespace, allowed: Collection[str], when: str) -> None:
    if unused := given(args, [name for name in vars(args) if name not in (*_ALWAYS, *allowed)]):
        raise InputError(f"{flags(unused)} cannot be used {when}")


def _saved_audit(path: Path) -> Audit:
    cause = "is not the output of jbop audit --json"
    try:
        if not path.is_dir() and path.stat().st_size <= _MOST_SAVED_BYTES:
            return Audit.from_dict(json.loads(path.read_bytes()))
    except InputError as error:
        cause = error.cause
    except (ValueError, RecursionError):
        pass
    raise InputError(f"{path} {cause}. For a file of rows, name its columns as for jbop audit")
