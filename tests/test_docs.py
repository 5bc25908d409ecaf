"""The code in the manual runs, and prints what the manual says."""

import doctest
import re
from pathlib import Path

import pytest
from matplotlib import pyplot

import jbop
from jbop.app import plots
from jbop.app.cli import main
from jbop.app.commands import COMMANDS

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def code_blocks(page):
    pattern = r"```(python|pycon)\n(.*?)```(?:\s*```text\n(.*?)```)?"
    return re.findall(pattern, page.read_text("utf-8"), re.DOTALL)


@pytest.mark.parametrize("page", [page for page in PAGES if code_blocks(page)], ids=lambda page: page.name)
def test_code_runs(page, tmp_path, monkeypatch, capsys):
    """A ```text block straight after a ```python block is its output."""
    monkeypatch.chdir(tmp_path)
    names = {}
    for language, code, output in code_blocks(page):
        if language == "python":
            exec(code, names)
            printed = capsys.readouterr().out
            assert not output or printed.split() == output.split()
        else:
            session = doctest.DocTestParser().get_doctest(code, names, page.name, None, 0)
            runner = doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE | doctest.ELLIPSIS)
            assert runner.run(session, clear_globs=False).failed == 0
            names = session.globs
    pyplot.close("all")


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.+)", page.read_text("utf-8"))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_links_lead_somewhere():
    links = [
        (page.name, page.parent / path if path else page, anchor)
        for page in PAGES
        for path, anchor in re.findall(
            r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)",
            re.sub(r"```.*?```|`.*?`", "", page.read_text("utf-8"), flags=re.S),
        )
    ]
    assert len(links) > len(PAGES)
    assert [
        (name, target.name, anchor)
        for name, target, anchor in links
        if not target.exists() or (anchor and anchor not in anchors(target))
    ] == []


def test_the_api_page_lists_every_public_name():
    listed = set(re.findall(r"`(\w+)", (ROOT / "docs/api.md").read_text("utf-8")))
    modules = [
        jbop,
        jbop.losses,
        jbop.stats,
        jbop.limits,
        jbop.limits.published,
        jbop.explain,
        jbop.fair,
        jbop.datasets,
        plots,
    ]
    assert {name for module in modules for name in module.__all__} - listed == set()


@pytest.mark.parametrize("command", COMMANDS)
def test_the_command_line_page_lists_every_flag(command, capsys):
    page = (ROOT / "docs/command-line.md").read_text("utf-8")
    main([command, "--help"])
    flags = set(re.findall(r"(?m)^  (--[\w-]+)", capsys.readouterr().out))
    assert f"`jbop {command}`" in page
    assert "--json" in flags
    assert flags - set(re.findall(r"--[\w-]+", page)) == set()
