"""Checks of plain numbers. The command's `--help` reads this module, so it imports neither NumPy nor JAX."""

import math
from collections.abc import Callable
from typing import Any

from jbop._errors import InputError


def check_number(
    value: Any, argument: str, wanted: str, is_valid: Callable[[float], bool] = math.isfinite
) -> float:
    """`wanted` completes "must be a finite number …"."""
    is_scalar = (
        hasattr(value, "__float__") and not isinstance(value, bool | str) and not getattr(value, "ndim", 0)
    )
    if not is_scalar or not math.isfinite(value) or not is_valid(float(value)):
        raise InputError(f"must be a finite number {wanted}, not {value!r}", argument)
    return float(value)


def is_pair(value: Any) -> bool:
    is_sequence = isinstance(value, list | tuple) or getattr(value, "ndim", 0) == 1
    return is_sequence and len(value) == 2


def check_range(value: Any, argument: str = "loss_range") -> tuple[float, float] | None:
    if value is None:
        return None
    if not is_pair(value):
        raise InputError(f"must be a pair (low, high), not {value!r}", argument)
    low, high = value
    low = check_number(low, argument, "at its low end")
    return low, check_number(high, argument, f"above {low:g} at its high end", lambda x: x > low)
