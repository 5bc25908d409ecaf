"""What users are told when jbop cannot go on."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

INSTALL_EXTRA = "Install the extra jbop[cli]: pip install '.[cli]' in a clone of jbop"


@dataclass(frozen=True)
class Option:
    """A keyword argument that a remedy names, with the value to give it if there is just one.

    `spelling` is how Python writes it, if it is no plain keyword.
    """

    name: str
    value: Any = None
    spelling: str = ""

    def __str__(self) -> str:
        if self.spelling:
            return self.spelling
        if self.value is None:
            return f"{self.name}="
        return f'{self.name}="{self.value}"' if isinstance(self.value, str) else f"{self.name}={self.value!r}"


class Remedy:
    """What the user can do. Each `{}` in `text` stands for one option, which the command line spells as a flag.

    >>> Remedy("pass {} to leave such rows out", Option("missing", "drop")).spelled()
    'pass missing="drop" to leave such rows out'
    """

    def __init__(self, text: str, *options: Option) -> None:
        self.text, self.options = text, options

    def spelled(self, spell: Callable[[Option], str] = str) -> str:
        return self.text.format(*map(spell, self.options))


class InputError(ValueError):
    """Input that jbop cannot use. The message names the argument, the cause and the first bad row.

    Attributes:
        cause: What is wrong and what to do about it, without the place.
        argument: The argument at fault, if it is a single one. A group column is `groups['sex']`.
        row: The first bad row, counted from 0, if the fault lies in a row.
        fault: `cause` without the remedy.
        remedy: The options that would settle it, if there are any.
    """

    __module__ = "jbop"

    def __init__(
        self, cause: str, argument: str | None = None, row: int | None = None, *, remedy: Remedy | None = None
    ) -> None:
        self.fault, self.argument, self.row, self.remedy = cause, argument, row, remedy
        self.cause = self.spelled_cause(str)
        super().__init__(self.cause)

    def spelled_cause(self, spell: Callable[[Option], str]) -> str:
        return self.fault if self.remedy is None else f"{self.fault}; {self.remedy.spelled(spell)}"

    def __str__(self) -> str:
        place = "" if self.row is None else f" (first at row {self.row})"
        return f"{self.argument}{place}: {self.cause}" if self.argument else self.cause + place
