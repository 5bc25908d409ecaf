"""A job needs only a result and a View to be shown in every medium."""

import sys
from dataclasses import dataclass
from importlib import import_module
from types import SimpleNamespace

import pytest

import jbop
from jbop.auditing.results.result import Printable, Result
from jbop.auditing.views.page import Bullets, Grid, Heading, Page, Paragraph, bold, isolated, page_record
from jbop.auditing.views.view import Table, View


@dataclass(frozen=True, repr=False)
class Census(Result):
    _job = "census"

    sizes: dict

    def to_html(self, path=None):
        return self._to_page(path)


def table(census):
    return Table(["group", "n"], [[name, f"{n:,}"] for name, n in census.sizes.items()], text_columns=[0])


def page(census):
    first = next(iter(census.sizes))
    sections = [
        Heading(first),
        Paragraph(["First is ", bold(isolated(first)), "."]),
        Grid.of(["Group", f'"{first}'], table(census).rows),
    ]
    return Page(
        "Census", "Counted", "benefits", census.summary, [Bullets.of([first])], sections, page_record({}, {})
    )


@pytest.fixture
def census(monkeypatch):
    view = View(
        headline=lambda census: ["Two groups.", "All counted."],
        table=table,
        notes=lambda census: ["A note."],
        columns=lambda census: {"group": list(census.sizes), "n": list(census.sizes.values())},
        page=page,
    )
    monkeypatch.setitem(sys.modules, "jbop.auditing.views.census", SimpleNamespace(VIEW=view))
    return Census({"<img>": 1200, "=1+1": 7})


def test_a_new_job_is_shown_in_every_medium(census, tmp_path):
    assert census.summary == "Two groups. All counted."
    assert str(census) == (
        "Two groups.\nAll counted.\n\ngroup      n\n-----  -----\n<img>  1,200\n=1+1       7\n\nA note."
    )
    assert '<td style="text-align:left">&lt;img&gt;</td>' in census._repr_html_()
    assert census.to_frame().to_dict("list") == {"group": ["<img>", "=1+1"], "n": [1200, 7]}
    assert census.to_csv() == "group,n\r\n<img>,1200\r\n'=1+1,7\r\n"
    html = census.to_html(tmp_path / "census.html")
    assert (tmp_path / "census.html").read_text("utf-8") == html
    assert "<p>First is <b><bdi>&lt;img&gt;</bdi></b>.</p>" in html
    assert '<td data-name="&#34;&lt;img&gt;">1,200</td>' in html
    assert "<img" not in html


def test_each_public_result_names_a_view_that_exists():
    public = [getattr(jbop, name) for name in jbop.__all__]
    results = [kind for kind in public if isinstance(kind, type) and issubclass(kind, Printable)]
    assert {jbop.Audit, jbop.Monitor, jbop.Comparison, jbop.GeneralizationAudit} <= set(results)
    for kind in results:
        view = import_module(f"jbop.auditing.views.{kind._job}").VIEW
        assert isinstance(view, View)
