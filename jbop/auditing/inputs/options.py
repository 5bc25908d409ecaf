"""Checks of single options, made before any row is read."""

import math
import numbers
from collections.abc import Callable, Collection
from typing import Any

from jbop._errors import InputError

MISSING = ("raise", "drop", "group")
MAX_GROUPS = 1 << 17


def check_choice(value: Any, choices: Collection[str], argument: str) -> str:
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"must be one of {', '.join(map(repr, choices))}, not {value!r}", argument)
    return value


def check_number(value: Any, argument: str, wanted: str, is_valid: Callable[[float], bool]) -> float:
    is_scalar = (
        hasattr(value, "__float__") and not isinstance(value, bool | str) and not getattr(value, "ndim", 0)
    )
    if not is_scalar or not math.isfinite(value) or not is_valid(float(value)):
        raise InputError(f"must be a finite number {wanted}, not {value!r}", argument)
    return float(value)


def check_whole(value: Any, argument: str, least: int, most: int = 2**53) -> int:
    if not isinstance(value, numbers.Integral) or isinstance(value, bool) or not least <= int(value) <= most:
        wanted = f"of at least {least}" if most == 2**53 else f"from {least} to {most:,}"
        raise InputError(f"must be a whole number {wanted}, not {value!r}", argument)
    return int(value)


def check_flag(value: Any, argument: str) -> bool:
    if value not in (True, False):
        raise InputError(f"must be True or False, not {value!r}", argument)
    return bool(value)


def is_pair(value: Any) -> bool:
    is_sequence = isinstance(value, list | tuple) or getattr(value, "ndim", 0) == 1
    return is_sequence and len(value) == 2


def check_range(value: Any, argument: str = "loss_range") -> tuple[float, float] | None:
    if value is None:
        return None
    if not is_pair(value):
        raise InputError(f"must be a pair (low, high), not {value!r}", argument)
    low, high = value
    low = check_number(low, argument, "at its low end", lambda _: True)
    return low, check_number(high, argument, f"above {low:g} at its high end", lambda x: x > low)
