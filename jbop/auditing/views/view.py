"""What a job says of its result, and one renderer for each medium."""

import html
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from jbop.auditing.views.frames import Columns, csv_of, frame_of
from jbop.auditing.views.page import Page, render_page
from jbop.auditing.views.text import text_table, wrapped

Shown = TypeVar("Shown")


@dataclass(frozen=True)
class Table:
    """Cells for a reader. Those in `text_columns` are aligned on the left, and the numbers on the right."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    text_columns: Sequence[int]


def _absent(result: Any, **options: Any) -> Any:
    raise NotImplementedError(f"a {type(result).__name__} has no such form")


@dataclass(frozen=True)
class View(Generic[Shown]):
    """Functions of a result. Each medium calls only those that it shows, so printing never plans a page.

    Attributes:
        headline: The finding, as paragraphs. Joined, they are the result's `summary`.
        table: The figures, rounded and cut to a length that can be read.
        notes: The paragraphs under the table.
        columns: All the figures, for a frame or a CSV file.
        page: The report's sections. It also takes the keywords of the result's `to_html`.
        paragraph_break: What parts the headline's paragraphs in a terminal.
    """

    headline: Callable[[Shown], list[str]]
    table: Callable[[Shown], Table]
    notes: Callable[[Shown], list[str]]
    columns: Callable[[Shown], Columns] = _absent
    page: Callable[..., Page] = _absent
    paragraph_break: str = "\n"

    def as_text(self, result: Shown) -> str:
        headline = self.paragraph_break.join(map(wrapped, self.headline(result)))
        table = self.table(result)
        if not table.rows:
            return headline
        figures = text_table(table.header, table.rows, text_columns=table.text_columns)
        notes = "\n".join(map(wrapped, self.notes(result)))
        return "\n\n".join([headline, figures, notes] if headline else [figures, notes])

    def as_notebook(self, result: Shown) -> str:
        table = self.table(result)
        header = _html_row(table.header, "th", table.text_columns)
        rows = "".join(_html_row(row, "td", table.text_columns) for row in table.rows)
        # The classes keep a notebook from typesetting a label such as $a_1$.
        return (
            f'<div class="tex2jax_ignore mathjax_ignore">{_html_paragraphs(self.headline(result))}'
            f"<table><thead>{header}</thead><tbody>{rows}</tbody></table>"
            f"{_html_paragraphs(self.notes(result))}</div>"
        )

    def as_frame(self, result: Shown, backend: str) -> Any:
        return frame_of(self.columns(result), backend)

    def as_csv(self, result: Shown) -> str:
        return csv_of(self.columns(result))

    def as_page(self, result: Shown, **options: Any) -> str:
        return render_page(self.page(result, **options))


def _html_paragraphs(texts: Sequence[str]) -> str:
    return "".join(f"<p>{html.escape(text)}</p>" for text in texts)


def _html_row(cells: Sequence[str], tag: str, text_columns: Sequence[int]) -> str:
    row = ""
    for column, cell in enumerate(cells):
        side = "left" if column in text_columns else "right"
        row += f'<{tag} style="text-align:{side}">{html.escape(cell)}</{tag}>'
    return f"<tr>{row}</tr>"
