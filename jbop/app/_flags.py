"""The flags that commands share. This module imports nothing heavy."""

import argparse
import io
import math
import re
from collections.abc import Collection, Iterable
from itertools import pairwise
from typing import Any

from jbop._errors import InputError, Option
from jbop.auditing.options import DECLARED, GROUPING, MEASURE, VERDICT

FILES_HELP = (
    "CSV, JSON Lines, Parquet, Feather or Excel; a folder or pattern of parts; or - for standard input"
)
LOSS_COLUMNS = ("generic_loss", "personalized_loss")
SCORE_COLUMNS = ("generic_score", "personalized_score")
FOLLOW_UP = ("time", "event", "horizon")
_SECTIONS = {"what is measured": MEASURE, "which rows and groups count": GROUPING, "the verdict": VERDICT}


def add_options(parser: argparse.ArgumentParser, names: Collection[str]) -> None:
    """A flag for each of these `Options` that has one. `given_options` reads them back."""
    sections = {title: parser.add_argument_group(title) for title in _SECTIONS}
    for name in _with_flags(names):
        section = next((sections[title] for title, members in _SECTIONS.items() if name in members), parser)
        section.add_argument(flags([name]), help=flag_help(name), **_flag_form(name))


def given_options(args: argparse.Namespace, names: Collection[str]) -> dict[str, Any]:
    return given(args, _with_flags(names))


def _with_flags(names: Collection[str]) -> list[str]:
    return [name for name, declared in DECLARED.items() if name in names and declared.flag is not None]


def _flag_form(name: str) -> dict[str, Any]:
    """The library checks the value, so that a flag takes whatever its keyword does."""
    declared = DECLARED[name]
    if declared.default is False:
        return {"action": "store_true", "default": None}
    if name == "threshold":
        return vars(declared.flag) | {"type": _threshold}
    return vars(declared.flag)


def flag_help(name: str) -> str:
    """The option's help in argparse's style: no markup, no capital and no final stop."""
    declared = DECLARED[name]
    text = re.sub('[`"]', "", declared.help).removesuffix(".").replace("%", "%%")
    text = text[0].lower() + text[1:]
    if declared.default is None or declared.default is False:
        return text
    return f"{text} (default: {declared.default})"


def add_min_cell(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--min-cell", type=count, metavar="N", help="hide the figures of smaller groups")


def add_model_columns(parser: argparse.ArgumentParser, *, has_losses: bool = True) -> None:
    add = parser.add_argument_group("models' columns").add_argument
    for model in ("generic", "personalized"):
        add(
            f"--{model}",
            action="append",
            metavar="COLUMN",
            help=f"the {model} model's predictions; repeat it for one probability a class",
        )
    if not has_losses:
        parser.set_defaults(**dict.fromkeys((*LOSS_COLUMNS, *SCORE_COLUMNS)))
        return
    for model in ("generic", "personalized"):
        add(f"--{model}-loss", metavar="COLUMN", help=f"its loss, in place of --label, --{model} and --loss")
    for model in ("generic", "personalized"):
        add(f"--{model}-score", metavar="COLUMN", help="or its score, where higher is better; see --name")


def add_row_columns(parser: argparse.ArgumentParser) -> None:
    columns = parser.add_argument_group("other columns")
    add = columns.add_argument
    add("--label", metavar="COLUMN", help="the true outcome")
    add(
        "--time",
        metavar="COLUMN",
        help="in its place, for a censored one: the time to the event or to censoring",
    )
    add("--event", metavar="COLUMN", help="1 where that time is an event's, and 0 where follow-up ended")
    add("--horizon", type=float, metavar="TIME", help="the outcome is then an event by this time")
    add(
        "--strata",
        action="append",
        metavar="COLUMN",
        help="a column that censoring depends on; repeat it for more",
    )
    add_groups(columns)
    add("--weights", metavar="COLUMN", help="sampling weights")
    add("--clusters", metavar="COLUMN", help="the unit that rows share, such as a patient")


def add_groups(parser: Any) -> None:
    parser.add_argument(
        "--group",
        action="append",
        type=_group,
        metavar="COLUMN[:CUTS]",
        help="a group attribute; repeat it to intersect. "
        "age:30,50 bins a number at 30 and 50, and age:25%% at its quartiles",
    )


def add_reading(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("reading the file").add_argument
    add("--format", choices=("csv", "jsonl", "parquet"), help="where the file itself does not show it")
    add(
        "--delimiter",
        type=_delimiter,
        metavar="CHARACTER",
        help="if not a comma, tab, semicolon, bar or space",
    )
    add("--sheet", metavar="NAME", help="if several sheets of a workbook hold the columns")
    add("--decimal", choices=(".", ","), metavar="MARK", help="the decimal mark, . or , where it is unclear")
    add("--encoding", type=_encoding, metavar="NAME", help="such as cp1252 (default: utf-8)")
    add("--na", action="append", metavar="TEXT", help="a mark for a missing cell; NA is then a label")
    add("--spellings", choices=("merge", "keep"), help="whether 'Male' and 'male' are one label or two")
    add("--text-classes", action="store_true", default=None, help="read classes as names, not numbers")


def given(args: argparse.Namespace, names: Iterable[str]) -> dict[str, Any]:
    """The flags that the user set, so that the defaults stay the library's."""
    return {name: value for name in names if (value := getattr(args, name)) is not None}


def check_given(args: argparse.Namespace, names: Iterable[str]) -> None:
    if absent := [name for name in names if getattr(args, name) is None]:
        raise InputError(f"this also needs {flags(absent)}. See jbop {args.command} --help")


def flags(names: Iterable[str]) -> str:
    return ", ".join("--" + name.replace("_", "-") for name in names)


def as_flag(option: Option) -> str:
    """A remedy's `missing="drop"` is `--missing drop` here."""
    if option.name == "horizon":
        return "--time, --event and --horizon"
    if option.name == "bins":
        return f"--group {option.value or 'COLUMN'}:30,50"
    values = option.value if isinstance(option.value, list | tuple) else [option.value]
    return " ".join([flags([option.name]), *(str(v) for v in values if v is not None and v is not True)])


def _group(text: str) -> tuple[str, tuple[float, ...] | int]:
    name, colon, cuts = text.rpartition(":")
    if not colon or cuts.lstrip()[:1].isalpha():
        return text, ()
    if re.fullmatch(r"\d\d?%", cuts) and 1 <= int(cuts[:-1]) <= 50:
        return name, round(100 / int(cuts[:-1]))
    try:
        edges = tuple(map(float, cuts.split(","))) if cuts else ()
    except ValueError:
        edges = (math.nan,)
    if not all(map(math.isfinite, edges)) or any(a >= b for a, b in pairwise(edges)):
        raise argparse.ArgumentTypeError(
            f"cuts must be rising numbers, as in age:30,50. For a column called {text!r}, end it with a colon"
        )
    return name, edges


def _threshold(text: str) -> float | list[float]:
    try:
        first, *rest = map(float, text.split(","))
    except ValueError:
        raise argparse.ArgumentTypeError(
            "give a number such as 0.2, or one for each model, as in 0.2,0.3"
        ) from None
    if rest and "." not in text:
        raise argparse.ArgumentTypeError(
            f"{text} could be one number or two; write each with a decimal point"
        )
    return [first, *rest] if rest else first


def count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of at least 1")
    return int(text)


def _delimiter(text: str) -> str:
    character = "\t" if text in ("tab", r"\t") else text
    if len(character) != 1 or character in '"\r\n':
        raise argparse.ArgumentTypeError("give one character other than a quote, or the word tab")
    return character


def _encoding(name: str) -> str:
    try:
        io.TextIOWrapper(io.BytesIO(), name)
    except LookupError:
        raise argparse.ArgumentTypeError(f"{name!r} is not a known encoding") from None
    return name
