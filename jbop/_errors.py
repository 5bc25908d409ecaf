"""The one exception that bad input raises."""


class InputError(ValueError):
    """Input that jbop cannot use. The message names the argument, the cause and the first bad row."""

    __module__ = "jbop"
