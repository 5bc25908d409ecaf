"""Find each group's safe share of the personalized model, for a model to ship."""

from argparse import ArgumentParser, Namespace
from dataclasses import replace
from typing import Any

from jbop.app import _flags
from jbop.app._results import add_output_flags, check_outputs, deliver
from jbop.auditing.options import BLEND

USAGE = """FILE --label COLUMN --generic COLUMN --personalized COLUMN
                  --group COLUMN --loss LOSS [options]"""
EXAMPLES = """\
examples:
  jbop blend rows.csv --label y --generic p0 --personalized p1 --loss brier \\
      --group sex --group age:30,50 --html blend.html --json > blend.json

  Serve each row (1 - share) * generic + share * personalized, with its group's
  share from the JSON, or 0 for a group that is not there or a row beyond the
  group's limit. In Python, jbop.Blend.from_dict(data).predict does all that.

  jbop blend rows.csv --label y --generic p0 --personalized p1 --loss brier \\
      --group sex --group race --depth 1 --shared --html blend.html

  One share for everyone, which needs no group attribute when it is served.

exit status:
  0 finished, 2 bad input, 70 a bug in jbop
"""


def add_flags(parser: ArgumentParser) -> None:
    parser.add_argument("files", metavar="FILE", nargs="+", help=_flags.FILES_HELP)
    add_output_flags(parser)
    _flags.add_model_columns(parser, has_losses=False)
    _flags.add_row_columns(parser)
    _flags.add_options(parser, BLEND)
    _flags.add_reading(parser)


def run(args: Namespace) -> int:
    from jbop.app._file_input import column_roles, describe_source, open_chunks, sha256
    from jbop.app.files import find_parts
    from jbop.auditing.jobs.blend import safe_blend

    roles, parts = column_roles(args), find_parts(args.files)
    check_outputs(args, [part.path for part in parts])
    with open_chunks(parts, roles, args, BLEND) as (chunks, keywords):
        blend = safe_blend(**chunks.whole(), **keywords)
    blend = _with_reading(blend, chunks.table.marks_among_groups(), args.spellings)

    def page() -> str:
        input_hash, source = f"SHA-256 {sha256(parts)}", describe_source(parts, roles, args)
        return blend.to_html(title=args.title, input_hash=input_hash, source=source)

    deliver(blend, args, page)
    return 0


def _with_reading(blend: Any, marks: list[str], spellings: str | None) -> Any:
    """The rows that a blend serves do not pass through the reader, so it must know what that did to their labels."""
    from msgspec import structs

    merged = spellings if spellings == "merge" else None
    return replace(blend, options=structs.replace(blend.options, na=marks or None, spellings=merged))
