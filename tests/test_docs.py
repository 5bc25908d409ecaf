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

# These pages print four or more digits of figures that come from float32, whose last digits differ between CPUs.
FLOAT32_PAGES = {"explanations.md", "limits.md", "malfare.md"}


def code_blocks(page):
    pattern = r"```(python|pycon)\n(.*?)```(?:\s*```text\n(.*?)```)?"
    return re.findall(pattern, page.read_text("utf-8"), re.DOTALL)


def words_and_decimals(text):
    decimal = r"[-+]?\d+\.\d+"
    return re.sub(decimal, "#", text).split(), [float(figure) for figure in re.findall(decimal, text)]


def check_output(printed, shown, page_name):
    """A last line of `...` stands for the rest of the output."""
    printed, shown = printed.split(), shown.split()
    if len(shown) > 1 and shown[-1] == "...":
        shown = shown[:-1]
        printed = printed[: len(shown)]
    if page_name in FLOAT32_PAGES:
        words, decimals = words_and_decimals(" ".join(printed))
        shown_words, shown_decimals = words_and_decimals(" ".join(shown))
        assert words == shown_words
        assert decimals == pytest.approx(shown_decimals, rel=1e-3, abs=1.5e-4)
    else:
        assert printed == shown


@pytest.mark.parametrize("page_name", ["README.md", "limits.md"])
@pytest.mark.parametrize("shown", ["", "...", "gain", "gain 0.26", "loss 0.25", "loss ..."])
def test_an_absent_or_wrong_output_fails(shown, page_name):
    check_output("gain 0.25", "gain 0.25", page_name)
    with pytest.raises(AssertionError):
        check_output("gain 0.25", shown, page_name)


@pytest.mark.parametrize("page", [page for page in PAGES if code_blocks(page)], ids=lambda page: page.name)
def test_code_runs(page, tmp_path, monkeypatch, capsys):
    """A ```text block straight after a ```python block is its output. Without one, it must print nothing."""
    monkeypatch.chdir(tmp_path)
    names = {}
    for language, code, output in code_blocks(page):
        if language == "python":
            exec(code, names)
            check_output(capsys.readouterr().out, output, page.name)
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
        jbop.metrics,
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
