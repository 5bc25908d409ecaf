"""Records to and from JSON data, in which a figure that is not finite is null."""

import json
import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Any, TypeVar

import msgspec

from jbop._errors import InputError

Record = TypeVar("Record")

Count = Annotated[int, msgspec.Meta(ge=0, le=2**63 - 1)]


def to_plain(record: Any) -> Any:
    """Dictionaries, lists, text and finite numbers, which share nothing with `record`."""
    return _with_nulls(msgspec.to_builtins(record))


def from_plain(data: Any, kind: type[Record]) -> Record:
    """The record, with every field's type and range checked. Call it inside `reading`."""
    return msgspec.convert(data, kind)


def parse_json(text: str | bytes, noun: str) -> Any:
    """Python's own reader would let NaN and infinities through."""

    def finite(digits: str) -> float:
        check_stored(math.isfinite(number := float(digits)), f"{digits} is not a finite number")
        return number

    with reading(noun):
        return json.loads(text, parse_float=finite, parse_constant=finite)


def check_version(data: Any, field: str, newest: int, noun: str, argument: str | None = None) -> None:
    version = data.get(field) if isinstance(data, dict) else None
    if type(version) is not int or version < 1:
        raise InputError(f"is not a saved {noun}, or is a damaged one: it has no valid {field!r}", argument)
    if version > newest:
        raise InputError(f"has {field} {version}, but this jbop reads up to {newest}; upgrade it", argument)


def check_stored(holds: Any, fault: str) -> None:
    """For what the types alone do not rule out."""
    if not holds:
        raise msgspec.ValidationError(fault)


@contextmanager
def reading(noun: str, argument: str | None = None) -> Iterator[None]:
    """Report whatever is wrong with stored data as damage."""
    try:
        yield
    except (ValueError, RecursionError) as error:
        raise InputError(f"is not a saved {noun}, or is a damaged one ({error})", argument) from error


def _with_nulls(data: Any) -> Any:
    if isinstance(data, float):
        return data if math.isfinite(data) else None
    if isinstance(data, dict):
        return {name: _with_nulls(value) for name, value in data.items()}
    return [_with_nulls(value) for value in data] if isinstance(data, list | tuple) else data
