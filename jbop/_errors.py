"""What users are told when jbop cannot go on."""

INSTALL_EXTRA = "Install the extra jbop[cli]: pip install '.[cli]' in a clone of jbop"


class InputError(ValueError):
    """Input that jbop cannot use. The message names the argument, the cause and the first bad row.

    Attributes:
        cause: What is wrong, without the place.
        argument: The argument at fault, if it is a single one. A group column is `groups['sex']`.
        row: The first bad row, counted from 0, if the fault lies in a row.
    """

    __module__ = "jbop"

    def __init__(self, cause: str, argument: str | None = None, row: int | None = None) -> None:
        super().__init__(cause)
        self.cause, self.argument, self.row = cause, argument, row

    def __str__(self) -> str:
        place = "" if self.row is None else f" (first at row {self.row})"
        return f"{self.argument}{place}: {self.cause}" if self.argument else self.cause + place
