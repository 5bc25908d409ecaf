"""Train two models on bundled data; then audit, blend and serve them."""

from argparse import ArgumentParser, Namespace

USAGE = "[--json]"
EXAMPLES = None


def add_flags(parser: ArgumentParser) -> None:
    """It has only `--json`, as every command does."""


def run(args: Namespace) -> int:
    from jbop.app import demo

    demo.run(as_json=args.json)
    return 0
