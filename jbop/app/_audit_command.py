"""`jbop audit`."""

import sys
from argparse import Namespace
from collections.abc import Sequence

from jbop._errors import InputError
from jbop.app._file_audit import audit_parts, column_roles
from jbop.app._output import check_writable, show
from jbop.app.files import Part, Roles, find_parts, sha256
from jbop.auditing.results.atomic_write import write_whole

_VERDICTS_THAT_MEET = {"all_benefit": {"all_benefit"}, "none_harmed": {"all_benefit", "none_harmed"}}


def audit(args: Namespace) -> int:
    roles, parts = column_roles(args), find_parts(args.files, args.format)
    if args.html:
        import jinja2  # noqa: F401 (its absence should not come to light after the work)

        from jbop.auditing.jobs.audit_result import audit_page

        check_writable(args.html)
        if args.html.exists() and any(args.html.samefile(part.path) for part in parts):
            raise InputError(f"the report would overwrite the input, {args.html}")
    result = audit_parts(parts, roles, args, args.epsilon)
    if args.html:
        page = audit_page(result, input_hash=f"SHA-256 {sha256(parts)}", source=_source(parts, roles, args))
        write_whole(args.html, page)
    show(result, args.json)
    if args.require and result.verdict not in _VERDICTS_THAT_MEET[args.require]:
        hint = " (without --margin, only all_benefit meets it)" * (
            args.require == "none_harmed" and not args.margin
        )
        print(
            f"jbop: --require {args.require} is not met: the verdict is {result.verdict}{hint}",
            file=sys.stderr,
        )
        return 1
    return 0


def _source(parts: Sequence[Part], roles: Roles, args: Namespace) -> dict[str, str]:
    """What a reader of the report needs to find the same rows again."""
    names = [part.path.name for part in parts]
    source = {
        "File": names[0] if len(parts) == 1 else f"{len(parts):,} parts, from {names[0]} to {names[-1]}",
        "Outcome column": roles.label,
        "Generic model's column": ", ".join(roles.generic),
        "Personalized model's column": ", ".join(roles.personalized),
        "Weight column": roles.weights,
        "Cluster column": roles.clusters,
        "Decimal mark": args.decimal,
        "Marks for a missing cell": args.na and ", ".join(map(repr, args.na)),
        "Labels spelled alike": {"merge": "counted as one", "keep": "kept apart"}.get(args.spellings),
    }
    return {name: value for name, value in source.items() if value}
