"""One module for each command, named after it.

Each has `USAGE`, `EXAMPLES`, `add_flags(parser)` and `run(args)`, which returns the exit status, and its
docstring is its line in the help. It imports JAX and Arrow only inside `run`, so that `--help` is instant.
"""

from jbop.app.commands import audit, blend, choose, compare, demo, gate, monitor, plan

COMMANDS = {
    "demo": demo,
    "audit": audit,
    "compare": compare,
    "blend": blend,
    "gate": gate,
    "plan": plan,
    "monitor": monitor,
    "choose": choose,
}
