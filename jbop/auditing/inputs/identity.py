"""When two labels are one. Containers and files store one value in many forms, such as 1, `"01"` and True."""

import re
import unicodedata
from collections.abc import Callable, Collection, Hashable, Iterable
from contextlib import suppress
from datetime import UTC, datetime
from decimal import Decimal
from enum import Enum, auto
from typing import NamedTuple, TypeVar

import numpy as np

from jbop._errors import InputError
from jbop.auditing.inputs.labels import Label, label_order, spelling
from jbop.auditing.inputs.marks import MISSING_LABELS, MISSING_NUMBERS

EXACT_IN_A_FLOAT = 2**53

# A comma before three digits may part thousands, so such text is no number.
_NUMBER = re.compile(r"[+-]?(\d+(\.\d*|,(?!\d{3}$)\d+)?|\.\d+)([eE][+-]?\d{1,3})?", re.ASCII)
_TIME = re.compile(r"(?P<month>\d{4}-\d\d)(-\d\d([T ][\d:]+(\.\d{1,6}(?P<nanoseconds>\d*))?[ Z\d:+-]*)?)?")
_DURATION = re.compile(r"(?:(-?\d+) days?,? ?\+?)?(?:(\d+):(\d\d):(\d\d(?:\.\d+)?))?", re.ASCII)
_BOOLEANS = {"false": 0, "true": 1}
_READ_AS_MISSING = (*MISSING_LABELS, "None")

_Key = TypeVar("_Key", bound=Hashable)


class Kind(Enum):
    MISSING = auto()
    NUMBER = auto()
    TEXT = auto()
    TIME = auto()
    ZONED_TIME = auto()
    DURATION = auto()


_TEMPORAL = {Kind.TIME, Kind.ZONED_TIME, Kind.DURATION}


class Identity(NamedTuple):
    kind: Kind
    value: Hashable


def identity(label: Label) -> Identity:
    """What is left of a label in any container or file.

    >>> len({identity(label) for label in (1, 1.0, True, "01", " 1.0", "TRUE")})
    1
    >>> identity("2024-01-02") == identity("2024-01-02T00:00:00.000000000")
    True
    """
    if label is None:
        return Identity(Kind.MISSING, None)
    if not isinstance(label, str):
        return Identity(Kind.NUMBER, shortest_in_float32(label) if isinstance(label, float) else int(label))
    text = trimmed(label)
    if text.lower() in _BOOLEANS:
        return Identity(Kind.NUMBER, _BOOLEANS[text.lower()])
    if _NUMBER.fullmatch(text):
        number = Decimal(text.replace(",", "."))
        is_whole = number == int(number)
        return Identity(Kind.NUMBER, int(number) if is_whole else shortest_in_float32(float(number)))
    return _time(text) or _duration(text) or Identity(Kind.TEXT, text)


def trimmed(text: str) -> str:
    """Padding and the Unicode form of an accent make no new label."""
    return unicodedata.normalize("NFC", text.strip())


def shortest_in_float32(number: float) -> float:
    """The decimal that a float32 stands for, since `.tolist()` turns its 0.7 into 0.699999988079071."""
    if not abs(number) < 2**23 or number.is_integer():
        return number
    single = np.float32(number)
    return float(str(single)) if float(single) == number else number


def resemblance(label: Label) -> float | str:
    """Coarser than `identity`: without case, spacing, and the digits that some formats round away."""
    kind, value = identity(label)
    if kind is Kind.TEXT:
        kind, value = identity(spelling(label))
    if isinstance(value, int | float):
        return value if isinstance(value, int) else round(value, 6) or value
    if kind in (Kind.TIME, Kind.ZONED_TIME) and isinstance(value, tuple):
        return value[0].isoformat(timespec="seconds")
    return spelling(label)


def one_form(labels: Collection[Label]) -> dict[Label, Label]:
    """For the times and floats of one column that are there in several forms, the shortest form."""
    fractions = [label for label in labels if isinstance(label, float) and not label.is_integer()]
    times = [label for label in labels if identity(label).kind in _TEMPORAL] if _has_times(labels) else []
    renamed: dict[Label, Label] = {}
    for forms in _grouped([*fractions, *times], identity).values():
        if len(forms) > 1:
            renamed |= dict.fromkeys(forms, min(forms, key=lambda form: (len(str(form)), str(form))))
    return renamed


def retyped(known: Collection[Label], arriving: Collection[Label], argument: str) -> dict[Label, Label]:
    """For parts of one table: each arriving label that is a known one in another type, with that one.

    Labels that one part holds side by side stay apart.
    """
    every = [*known, *arriving]
    types = set(map(type, every)) - {type(None)}
    if types == {int} or (types == {str} and not _has_times(every)):
        return {}  # Nearly always so, and a stream asks at every chunk.
    new = [label for label in arriving if label not in known]
    forms = _grouped((label for label in known if label not in arriving) if new else (), identity)
    renamed = {}
    for found, labels in _grouped(new if forms else (), identity).items():
        twins = forms.get(found, [])
        if any(_differ_in_type_only(label, twin) for label in labels for twin in twins):
            if len(labels) + len(twins) > 2:
                raise InputError(
                    f"holds {_shown(twins)} in one part and {_shown(labels)} in another; give the column one type",
                    argument,
                )
            renamed[labels[0]] = twins[0]
    return renamed


def recognized(
    known: Collection[Label], arriving: Collection[Label], argument: str, owner: str
) -> dict[Label, Label]:
    """Each arriving label that is another form of one that a blend or monitor knows, with that one.

    The others are known as they are, or are new. Where that is in doubt, it raises, since a row that passed for new
    would leave its group without a word.
    """
    renamed: dict[Label, Label] = {}
    if None in arriving and None not in known and "" in known:
        renamed[None] = ""  # In a CSV file they are one.
    _check_nothing_lost(known, set(arriving) - renamed.keys(), argument, owner)
    new = [label for label in arriving if label not in known and label is not None]
    if not new:
        return renamed
    labels = [label for label in known if label is not None]
    forms = _grouped(labels, identity)
    lookalikes = _grouped(labels, resemblance)
    kinds = {found.kind for found in forms}
    has_only_booleans = all(isinstance(label, bool) for label in labels)
    for label in new:
        found = identity(label)
        twins = forms.get(found, [])
        doubts = twins or lookalikes.get(resemblance(label), [])
        if len(twins) == 1 and (_differ_in_type_only(label, twins[0]) or _is_same_text(label, twins[0])):
            renamed[label] = twins[0]
        elif found.kind is Kind.NUMBER and doubts and all(_are_two_codes(label, x, arriving) for x in doubts):
            continue
        elif doubts:
            fault = f"has {label!r} where the {owner} has {_shown(doubts)}; write it as the {owner} does"
            raise InputError(fault, argument)
        elif None in known and found.value == "":
            renamed[label] = None
        elif None in known and found.value in MISSING_NUMBERS:
            fault = f"has {label!r}, and the {owner} has a group of missing labels; if it is missing, make it None"
            raise InputError(fault, argument)
        elif labels and _is_coded_otherwise(label, kinds, has_only_booleans):
            example = min(labels, key=label_order)
            fault = f"has {label!r} where the {owner} has labels such as {example!r}; give them in that form"
            raise InputError(fault, argument)
    return renamed


def _has_times(labels: Iterable[Label]) -> bool:
    """A quick look. Of two forms of one time, at least one has a clock."""
    return any(isinstance(label, str) and ":" in label for label in labels)


def _time(text: str) -> Identity | None:
    if not (match := _TIME.fullmatch(text)):
        return None
    with suppress(ValueError, OverflowError):
        moment = datetime.fromisoformat(f"{text}-01" if text == match["month"] else text)
        nanoseconds = (match["nanoseconds"] or "").rstrip("0")
        if moment.tzinfo is None:
            return Identity(Kind.TIME, (moment, nanoseconds))
        return Identity(Kind.ZONED_TIME, (moment.astimezone(UTC), nanoseconds))
    return None


def _duration(text: str) -> Identity | None:
    """Also a time of day."""
    if not text or not (match := _DURATION.fullmatch(text)):
        return None
    days, hours, minutes, seconds = (Decimal(part or 0) for part in match.groups())
    return Identity(Kind.DURATION, ((days * 24 + hours) * 60 + minutes) * 60 + seconds)


def _differ_in_type_only(label: Label, twin: Label) -> bool:
    """Of two labels with one identity. Times are stored as text, whatever their type was."""
    return not (isinstance(label, str) and isinstance(twin, str)) or identity(label).kind in _TEMPORAL


def _is_same_text(label: Label, twin: Label) -> bool:
    """Of two texts with one identity. As codes, `"01"` and `"1"` may be two labels."""
    return trimmed(str(label)).lower() == trimmed(str(twin)).lower()


def _are_two_codes(label: Label, other: Label, column: Collection[Label]) -> bool:
    """Whether one column holds both, so that no reader has turned one into the other."""
    return other in column and isinstance(label, str) == isinstance(other, str)


def _is_coded_otherwise(label: Label, kinds: set[Kind], has_only_booleans: bool) -> bool:
    """Such as a category's code in place of its name, or a date as a count of seconds."""
    kind, value = identity(label)
    if has_only_booleans:
        return value not in (0, 1, *MISSING_NUMBERS)
    if kind in kinds:
        return False
    if kind in _TEMPORAL or not isinstance(label, str):
        return True
    return kinds <= _TEMPORAL and any(map(str.isdigit, label))


def _check_nothing_lost(
    known: Collection[Label], arriving: Collection[Label], argument: str, owner: str
) -> None:
    """Some conversions turn several labels into one, which may well be known."""
    if None in arriving:
        for mark in _READ_AS_MISSING:
            if mark in known and mark not in arriving:
                raise InputError(
                    f"has a missing label, which may be the {owner}'s {mark!r} as pandas reads it; read it with "
                    f"keep_default_na=False, or if labels can be missing, make the {owner} with another name for "
                    f"{mark!r}",
                    argument,
                )
    for rounded, exact in ((arriving, known), (known, arriving)):
        floats = {label for label in rounded if isinstance(label, float) and abs(label) >= EXACT_IN_A_FLOAT}
        for label in exact if floats else ():
            value = identity(label).value
            if isinstance(value, int) and not isinstance(label, float) and float(Decimal(value)) in floats:
                raise InputError(
                    f"the label {label!r} loses digits as a float; give it as text or a whole number throughout",
                    argument,
                )


def _grouped(labels: Iterable[Label], key: Callable[[Label], _Key]) -> dict[_Key, list[Label]]:
    groups: dict[_Key, list[Label]] = {}
    for label in labels:
        groups.setdefault(key(label), []).append(label)
    return groups


def _shown(labels: list[Label]) -> str:
    return " and ".join(map(repr, sorted(labels, key=label_order)[:2]))
