"""The sections that a report is made of, and the one template that draws them.

A section holds text and figures, never markup, so whatever a user typed stays text.
"""

import functools
import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from jbop import __version__
from jbop._errors import INSTALL_EXTRA
from jbop.auditing.views.forest import COLOURS, Scale
from jbop.auditing.views.text import check_text, plain, printable

Text: TypeAlias = "str | Span | Sequence[Text]"
"""Words, some of which may be marked. The parts of a sequence are run together."""

Section: TypeAlias = "Heading | Paragraph | SmallPrint | Bullets | Grid | Forest | Panel | Part"
"""Each kind has a macro of its name in `page.html`. A `style` is a class of `page.css`, such as a group's verdict."""

_SETTINGS = {
    "loss": "Loss",
    "name": "Name of the figure",
    "strata": "Strata of censoring",
    "method": "Interval method",
    "alpha": "Error rate allowed (alpha)",
    "epsilon": "Gain that matters (epsilon)",
    "missing": "Rule for missing values",
    "positive": "Positive class",
    "min_cell": "Least group size shown",
    "min_rows": "Least group size judged",
    "depth": "Most columns in a group",
    "bins": "Numbers cut at",
    "comparisons": "Audits that share the error rate",
    "num_groups": "Groups declared",
    "r": "Top features (r)",
}


@dataclass(frozen=True)
class Span:
    """Words inside a `tag`. As an item of `Bullets`, its tag is `li`."""

    tag: str
    text: Text
    style: str = ""
    link: str = ""


def bold(*text: Text) -> Span:
    return Span("b", text)


def italic(text: str) -> Span:
    return Span("i", text)


def isolated(name: str) -> Span:
    """A user's name for something, which may run right to left without reordering the words around it."""
    return Span("bdi", name)


def link(text: str, anchor: str) -> Span:
    return Span("a", text, link=f"#{anchor}")


def item(*text: Text, style: str = "") -> Span:
    return Span("li", text, style)


@dataclass(frozen=True)
class Heading:
    text: Text
    level: int = 2
    anchor: str = ""


@dataclass(frozen=True)
class Paragraph:
    text: Text
    style: str = ""


@dataclass(frozen=True)
class SmallPrint:
    text: Text


@dataclass(frozen=True)
class Bullets:
    items: Sequence[Span]
    style: str = ""

    @classmethod
    def of(cls, texts: Sequence[Text], style: str = "") -> "Bullets":
        return cls([item(text) for text in texts], style)


@dataclass(frozen=True)
class Cell:
    """On a phone each row becomes a card, in which a cell stands under its own `caption`."""

    text: Text
    caption: str = ""
    style: str = ""
    columns: int = 1


@dataclass(frozen=True)
class Row:
    name: str
    cells: Sequence[Cell]
    style: str = ""


@dataclass(frozen=True)
class Grid:
    """A table whose first column names the rows."""

    header: Sequence[Cell]
    rows: Sequence[Row]
    style: str = ""

    @classmethod
    def of(cls, header: Sequence[str], rows: Sequence[Sequence[str]]) -> "Grid":
        named = [Row(name, list(map(Cell, cells, header[1:]))) for name, *cells in rows]
        return cls([Cell(title) for title in header], named, "plain")


@dataclass(frozen=True)
class Mark:
    """An estimate on its line. A line that is not `bounded` is dotted."""

    estimate: float
    low: float
    high: float
    bounded: bool = True


@dataclass(frozen=True)
class Track:
    """One row of a forest plot.

    Attributes:
        style: A verdict, or `overall`. It sets the mark's shape and colour.
        spoken: What a screen reader says for the drawing.
        absent: Words in place of the mark.
        ring: A second estimate, for comparison.
        share: Drawn as a bar beside the name.
    """

    name: str
    style: str
    mark: Mark | None = None
    spoken: str = ""
    absent: str = ""
    ring: float | None = None
    share: float | None = None


@dataclass(frozen=True)
class Forest:
    """`legend` has words under each style. That of the rings is `ring`."""

    tracks: Sequence[Track]
    legend: Mapping[str, str]
    scale: Scale
    margin: float


@dataclass(frozen=True)
class TimePlot:
    """Positions are SVG percentages: `points` along the batches, and `lines` across with their names and styles."""

    title: str
    points: list[tuple[str, str]]
    lines: list[tuple[str, str, str]]


@dataclass(frozen=True)
class Panel:
    """One group's plots over time. `alarm` is the position of its alarm, and `ends` name the first and last batch."""

    name: str
    plots: Sequence[TimePlot]
    alarm: str | None
    ends: Sequence[str]


@dataclass(frozen=True)
class Part:
    """Sections on one metric, whose tables are kept whole in print."""

    sections: Sequence[Section]
    anchor: str = ""


@dataclass(frozen=True)
class Page:
    """It opens with a box of the `headline`, `summary` and `findings`, and ends with the `record`.

    The box has the colour of `tone`, which is a group's verdict.
    """

    title: str
    headline: str
    tone: str
    summary: str
    findings: Sequence[Section]
    sections: Sequence[Section]
    record: Mapping[str, str]


def render_page(page: Page) -> str:
    """One HTML page with no scripts and no outside resources."""
    title = check_text(page.title, "title")
    try:
        import jinja2
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(f"the HTML report needs jinja2. {INSTALL_EXTRA}", name="jinja2") from error
    return _template(jinja2).render(page=page, title=title, colours=COLOURS)


def page_record(
    settings: Mapping[str, Any],
    figures: Any,
    *,
    input_hash: str | None = None,
    source: Mapping[str, str] | None = None,
) -> dict[str, str]:
    """`source` holds named facts about the input. The JSON `figures` are hashed if the input was not."""
    if input_hash is None:
        digest = hashlib.sha256(json.dumps(figures, sort_keys=True).encode()).hexdigest()
        input_hash = f"{digest} (SHA-256 of this result's JSON; the rows themselves were not hashed)"
    facts = {"Version": f"jbop {__version__}", **(source or {}), "Hash of the input": input_hash}
    named = {_SETTINGS.get(name, name.replace("_", " ").capitalize()): x for name, x in settings.items()}
    return {name: _written(value) for name, value in (facts | named).items() if value is not None}


def _written(value: Any) -> str:
    if isinstance(value, Mapping):
        return "; ".join(f"{printable(name)}: {_written(each)}" for name, each in value.items())
    if isinstance(value, list | tuple):
        return ", ".join(map(_written, value))
    if isinstance(value, float):
        return plain(value, 15)
    if isinstance(value, bool):
        return "yes" if value else "no"
    return printable(str(value))


@functools.cache
def _template(jinja2: Any) -> Any:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    environment.globals["plain"] = plain
    environment.filters["kind"] = lambda section: type(section).__name__
    return environment.get_template("page.html")
