"""Every option of the host functions, declared once.

The functions' keywords and their documentation, a result's stored settings and the command's flags all derive from
`Options`. To add an option, give it a field and put its name in one of the sets below the class.

The command's `--help` reads this module, so it imports neither NumPy nor JAX.
"""

# ruff: noqa: RUF009  (`_option` is a call of `dataclasses.field`)

import functools
import inspect
import textwrap
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, Any, TypeVar

from jbop._errors import InputError
from jbop._scalars import check_number, check_range
from jbop.auditing.inputs.options import (
    MAX_GROUPS,
    MISSING,
    check_choice,
    check_flag,
    check_model_names,
    check_name,
    check_whole,
)

if TYPE_CHECKING:
    from jbop.metrics import Metric

Result = TypeVar("Result")
Check = Callable[[Any, str], Any]
"""From a value and its option's name to the value in its plain form, or an `InputError`."""


@dataclass(frozen=True)
class Flag:
    """How the command line takes an option, in argparse's terms. An option whose default is False is a switch."""

    metavar: str | tuple[str, ...] | None = None
    type: Callable[[str], Any] = str
    nargs: int | str | None = None


@dataclass(frozen=True)
class Declaration:
    """What is known of an option besides its name and type.

    Attributes:
        help: For `help()` and for `--help`.
        in_python: More for `help()` alone.
        check: None if the value can be judged only by what it makes: the metric, the method or the bins.
        flag: None if the command takes it with the columns.
    """

    default: Any
    help: str
    in_python: str = ""
    check: Check | None = None
    flag: Flag | None = None


def _option(default: Any, help: str, **more: Any) -> Any:
    return field(default=default, metadata={"declaration": Declaration(default, help, **more)})


def _number(wanted: str, is_valid: Callable[[float], bool]) -> Check:
    return functools.partial(check_number, wanted=wanted, is_valid=is_valid)


def _whole(least: int, most: int = 2**53) -> Check:
    return functools.partial(check_whole, least=least, most=most)


def _one_of(choices: Collection[str]) -> Check:
    return lambda value, name: check_choice(value, choices, name)


@dataclass(frozen=True, eq=False, kw_only=True)
class Options:
    """The options of one call, each checked as far as it can be alone."""

    loss: "str | Metric | Callable[[Any, Any], Any] | None" = _option(
        None,
        'Lower is better: `"zero_one"`, `"log"`, `"brier"`, `"squared"`, `"absolute"`, '
        '`"pinball(0.9)"` for a quantile, or `"tweedie(1.5)"` with its power.',
        in_python="Or an object of `jbop.metrics`, or a function from `(y, predictions)` to one cost a row.",
        flag=Flag("LOSS"),
    )
    metric: "str | Metric | None" = _option(
        None,
        'In place of a loss: `"accuracy"`, `"recall"` or `"sensitivity"`, `"specificity"`, `"precision"` or '
        '`"ppv"`, `"npv"`, `"f1"`, `"balanced_accuracy"`, `"net_benefit"`, `"selection_rate"`, `"auc"` or '
        '`"calibration"`. With `"score"`, there is no outcome, and the two models\' columns hold their scores.',
        in_python="Or an object of `jbop.metrics`.",
        flag=Flag("METRIC"),
    )
    threshold: float | Sequence[float] = _option(
        0.5,
        "A score at or above it is a positive decision. A pair gives each model its own.",
        flag=Flag("SCORE[,SCORE]"),
    )
    positive: Any = _option(
        None,
        "The label whose probability the predictions give, unless the labels are 0 and 1, or -1 and 1.",
        flag=Flag("LABEL"),
    )
    classes: Collection[Any] | None = _option(
        None,
        "The label of each column of class probabilities, unless they are 0, 1, 2 and so on.",
        flag=Flag("LABEL", nargs="+"),
    )
    loss_range: Sequence[float] | None = _option(
        None,
        "The low and high ends of a range that no cost can ever leave. It makes the guarantee small-sample.",
        check=check_range,
        flag=Flag(("LOW", "HIGH"), float, nargs=2),
    )
    score_range: Sequence[float] | None = _option(
        None,
        "For given scores, the low and high ends of a range that none can ever leave. It makes the guarantee "
        "small-sample.",
        check=check_range,
        flag=Flag(("LOW", "HIGH"), float, nargs=2),
    )
    name: str | None = _option(
        None,
        'What sentences, tables and plots call the given costs or scores, such as `"NDCG"`.',
        check=check_name,
        flag=Flag("TEXT"),
    )
    weights: Any = _option(None, "`[rows]` sampling weights. A zero drops its row.")
    clusters: Any = _option(
        None, "`[rows]` labels, such as patient numbers, of rows that are not independent."
    )
    missing: str = _option(
        "raise",
        'On a missing value: `"raise"` an error, `"drop"` and count its row, or make a missing group label a '
        '`"group"`.',
        check=_one_of(MISSING),
        flag=Flag("{raise,drop,group}"),
    )
    bins: Mapping[str, int | Sequence[float]] | None = _option(
        None,
        'For a numeric group column, its cuts, as in `{"age": [30, 50]}`, or a number of equally full ranges.',
    )
    depth: int | None = _option(
        None,
        "1 takes each group column alone, 2 also every pair, and so on. Without it, all are intersected.",
        check=_whole(1),
        flag=Flag("N", int),
    )
    alpha: float = _option(
        0.05,
        "The chance of a wrong verdict that is accepted.",
        check=_number("above 0 and at most 0.5, such as 0.05", lambda x: 0 < x <= 0.5),
        flag=Flag("RATE", float),
    )
    margin: float = _option(
        0.0,
        "A harm up to this size is tolerated.",
        check=_number("0 or more", lambda x: x >= 0),
        flag=Flag("HARM", float),
    )
    epsilon: float | None = _option(
        None,
        "The least gain that matters. It adds the threshold test and the limits of any test.",
        check=_number("above 0", lambda x: x > 0),
        flag=Flag("GAIN", float),
    )
    method: str = _option(
        "guarded",
        'Of the intervals: `"guarded"`, `"t"`, `"bootstrap"`, `"bernstein"`, or `"anytime"`, with which you may '
        "audit again as rows come in, and stop as soon as the verdict is clear.",
        flag=Flag("METHOD"),
    )
    seed: int = _option(0, "The seed of the bootstrap.", check=_whole(0, 2**32 - 1), flag=Flag("N", int))
    min_rows: int = _option(
        0,
        "Groups with fewer rows are listed and left untested, so the verdict does not cover them.",
        check=_whole(0),
        flag=Flag("N", int),
    )
    out_of_fold: bool = _option(
        False,
        "Say so if the predictions come from cross-validation, with folds that keep clusters whole. "
        "The intervals are then widened for the noise that the folds share.",
        check=check_flag,
        flag=Flag(),
    )
    num_groups: int | None = _option(
        None,
        'For repeated looks, as with the method `"anytime"`: how many groups there will ever be.',
        check=_whole(1, MAX_GROUPS),
        flag=Flag("N", int),
    )
    names: Sequence[str] | None = _option(
        None,
        "What sentences, tables and the report call the two models. They then speak of replacing the first with "
        "the second.",
        check=check_model_names,
        flag=Flag(("OLD", "NEW"), nargs=2),
    )
    shared: bool = _option(
        False,
        "Give everyone one share, which must be safe for every group. Then no group attribute is needed to serve the "
        "blend, and the groups may overlap.",
        check=check_flag,
        flag=Flag(),
    )

    def __post_init__(self) -> None:
        for name, declared in DECLARED.items():
            value = getattr(self, name)
            if declared.check is not None and value is not declared.default:
                object.__setattr__(self, name, declared.check(value, name))

    def keywords(self, names: Collection[str]) -> dict[str, Any]:
        """Some of the options, to pass on to a public function."""
        return {name: getattr(self, name) for name in DECLARED if name in names}


DECLARED: dict[str, Declaration] = {each.name: each.metadata["declaration"] for each in fields(Options)}
TYPES: dict[str, Any] = {each.name: each.type for each in fields(Options)}

# What each option is for.
PREDICTIONS = frozenset({"loss", "metric", "threshold", "positive", "classes"})
GIVEN_VALUES = frozenset({"score_range", "name"})
MEASURE = PREDICTIONS | GIVEN_VALUES | {"loss_range"}
DESIGN = frozenset({"weights", "clusters"})
GROUPING = frozenset({"missing", "bins", "depth"})
VERDICT = frozenset(
    {"alpha", "margin", "epsilon", "method", "seed", "min_rows", "out_of_fold", "num_groups", "names"}
)

# What each job takes, where a function and a command share it.
AUDIT = MEASURE | DESIGN | GROUPING | VERDICT
BLEND = (AUDIT | {"shared"}) - {"epsilon", "method", "seed", "num_groups", "names"} - GIVEN_VALUES
GATE = AUDIT - {"loss", "metric", "epsilon", "names"}
MONITOR = MEASURE | GROUPING | {"alpha", "margin", "out_of_fold", "num_groups"}
CHOICE = PREDICTIONS | {"missing", "bins", "seed"}
CHOSEN_AUDIT = frozenset({"positive", "classes", "alpha", "margin", "min_rows", "names"})


def takes(names: Collection[str], **helps: str) -> Callable[[Callable[..., Result]], Callable[..., Result]]:
    """Give a function these options as keywords, in its signature and its docstring too.

    It receives them as one record, in its keyword `options`. A keyword that it declares itself stays its own, for an
    option that it needs in another form. `helps` replace the usual words for some options.
    """

    def decorate(function: Callable[..., Result]) -> Callable[..., Result]:
        signature = inspect.signature(function)
        own = {name: each for name, each in signature.parameters.items() if name != "options"}
        taken = [name for name in DECLARED if name in names and name not in own]
        title = "jbop." + function.__qualname__.removesuffix(".__init__")

        @functools.wraps(function)
        def with_options(*arguments: Any, **keywords: Any) -> Result:
            given = {name: keywords.pop(name) for name in taken if name in keywords}
            for name in keywords:
                if name in DECLARED and name not in own:
                    raise InputError(f"does not apply to {title}", name)
            return function(*arguments, **keywords, options=Options(**given))

        public = signature.replace(parameters=[*own.values(), *map(_parameter, taken)])
        with_options.__signature__ = public  # type: ignore[attr-defined]
        with_options.__annotations__ = {
            name: kind for name, kind in function.__annotations__.items() if name != "options"
        } | {name: TYPES[name] for name in taken}
        with_options.__doc__ = _documented(function.__doc__ or "", taken, helps)
        return with_options

    return decorate


def _parameter(name: str) -> inspect.Parameter:
    kind = inspect.Parameter.KEYWORD_ONLY
    return inspect.Parameter(name, kind, default=DECLARED[name].default, annotation=TYPES[name])


def _documented(docstring: str, names: Sequence[str], helps: Mapping[str, str]) -> str:
    """The docstring with a section on the options, which comes before its example."""
    entry = textwrap.TextWrapper(110, " " * 4, " " * 8, break_on_hyphens=False)
    lines = ["Options:"]
    for name in names:
        text = helps.get(name, f"{DECLARED[name].help} {DECLARED[name].in_python}")
        lines += entry.wrap(f"{name}: {text}")
    description, prompt, example = inspect.cleandoc(docstring).partition("\n\n>>> ")
    return description + "\n\n" + "\n".join(lines) + prompt + example
