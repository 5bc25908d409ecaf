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


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_code_runs(page, tmp_path, monkeypatch, capsys):
    """A ```text block straight after a ```python block is its output."""
    monkeypatch.chdir(tmp_path)
    names = {}
    blocks = re.findall(
        r"```(python|pycon)\n(.*?)```(?:\s*```text\n(.*?)```)?", page.read_text("utf-8"), re.DOTALL
    )
    for language, code, output in blocks:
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


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(
        r"\]\((?!https?:|#)([^)#\s]+)", re.sub(r"```.*?```", "", page.read_text("utf-8"), flags=re.S)
    )
    assert [target for target in targets if not (page.parent / target).exists()] == []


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
