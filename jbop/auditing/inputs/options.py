"""Checks of single options, made before any row is read."""

import numbers
from collections.abc import Collection
from typing import Any

from jbop._errors import InputError

MISSING = ("raise", "drop", "group")
MAX_GROUPS = 1 << 17
_LONGEST_NAME = 200


def check_choice(value: Any, choices: Collection[str], argument: str) -> str:
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"must be one of {', '.join(map(repr, choices))}, not {value!r}", argument)
    return value


def check_whole(value: Any, argument: str, least: int, most: int = 2**53) -> int:
    if not isinstance(value, numbers.Integral) or isinstance(value, bool) or not least <= int(value) <= most:
        wanted = f"of at least {least}" if most == 2**53 else f"from {least} to {most:,}"
        raise InputError(f"must be a whole number {wanted}, not {value!r}", argument)
    return int(value)


def check_name(value: Any, argument: str) -> str:
    if not isinstance(value, str) or not value.strip() or len(value) > _LONGEST_NAME:
        raise InputError(
            f"must be some text of up to {_LONGEST_NAME} characters, not {value!r:.80}", argument
        )
    return str(value)


def check_model_names(value: Any, argument: str) -> list[str]:
    if not isinstance(value, tuple | list) or len(value) != 2:
        raise InputError(f'must be a pair, as in ("champion", "challenger"), not {value!r}', argument)
    for name in value:
        if not isinstance(name, str) or not name.strip():
            raise InputError(f"must be some text, not {name!r}", argument)
    return list(map(str, value))


def check_flag(value: Any, argument: str) -> bool:
    if value not in (True, False):
        raise InputError(f"must be True or False, not {value!r}", argument)
    return bool(value)
