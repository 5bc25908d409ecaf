"""The report says what the audit says, draws it to scale, and needs nothing from outside."""

import re
import sys
from dataclasses import replace
from html.parser import HTMLParser

import numpy as np
import pytest

import jbop
from jbop.auditing.views import forest

LABELS = ["<script>x</script>", "{{ 7 * 7 }}", '"$a_1$" & [red]', "=1+1"]


def make(gains, sizes=400, labels=None, **options):
    ids = np.repeat(np.arange(len(gains)), sizes)
    benefits = np.take(gains, ids) + np.random.default_rng(0).normal(0, 0.1, len(ids))
    groups = {"<i>site</i>": ids if labels is None else np.take(labels, ids)}
    return jbop.audit_losses(benefits, 0 * benefits, groups, **options)


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.elements, self.text = [], ""
        self.feed(re.sub("<style>.*</style>", "", html, flags=re.DOTALL))

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data

    def lines(self, kind):
        """The two ends, in percent, of each line of a class."""
        found = (a for tag, a in self.elements if tag == "line" and kind in a.get("class", "").split())
        return np.array([[float(a[end].rstrip("%")) for end in ("x1", "x2")] for a in found])


def test_it_holds_every_part_and_users_text_stays_text():
    audit = make([0.1, 0.0, 0.02, 0.1], labels=LABELS, epsilon=0.03)
    html = audit.to_html(input_hash="<abc123>")
    page = Page(html)
    needed = [f"{group.n_more:,}" for group in jbop.plan(audit, epsilon=0.03).groups if group.n_more]
    figures = [f"{group.high:+.4f}" for group in audit.groups]
    record = [
        "1,600 rows given, 1,600 used, 0 dropped",
        "Guarantee: asymptotic",
        jbop.__version__,
        "<abc123>",
    ]
    for text in audit.summary, *audit.notes, *LABELS, "<i>site</i>", *needed, *figures, *record:
        assert text in page.text
    assert not {tag for tag, _ in page.elements} & {"script", "link", "img", "iframe", "object"}
    assert not re.search(r"https?:|url\(|@import|src=", html)


def test_the_plot_is_to_scale_with_zero_and_the_margin():
    audit = make([0.1, -0.1, 0.0], margin=0.03)
    page = Page(audit.to_html())
    zero, margin = page.lines("zero")[0, 0], page.lines("margin")[0, 0]
    assert margin < zero
    drawn = (page.lines("range") - zero) * 0.03 / (zero - margin)
    np.testing.assert_allclose(drawn, [[g.low, g.high] for g in (*audit.groups, audit.overall)], atol=2e-4)


@pytest.mark.parametrize(
    ("gains", "margin", "headline", "need"),
    [
        ([0.1, 0.1], 0, "Every group gains", "None for these groups"),
        ([0.1, -0.1], 0, "At least one group is harmed", "None to reach a verdict"),
        ([0.1, 0.0], 0.05, "No group is harmed beyond the margin", "audit again with an epsilon"),
        ([-0.002, -0.002], 0, "Undecided", "audit again with an epsilon"),
    ],
)
def test_each_verdict(gains, margin, headline, need):
    text = Page(make(gains, margin=margin).to_html()).text
    assert f"model? – {headline}" in text
    assert need in text


def test_absent_and_hidden_figures():
    audit = make([0.1, 0.1, 0.777, 0.1], sizes=[400, 20, 7, 12])
    html = audit.hide_small_groups(10).to_html()
    page = Page(html)
    assert not re.search(r"\b(nan|inf|None)\b", html)
    assert "no bound" in page.text
    assert page.lines("unbounded").tolist() == [[0, 100]]
    assert f"{audit.groups[2].bop:.4f}" not in html
    assert len(page.lines("range")) == 3  # of two groups, and of all rows
    assert not len(Page(audit.hide_small_groups(1000).to_html()).lines("range"))


def test_a_saved_audit_gives_the_same_page():
    groups = {"a": list("xxyy"), "b": list("uvuu")}
    audit = jbop.audit([1, 0, 1, None], [1, 1, 0, 0], [1, 0, 1, 1], groups, loss="zero_one", missing="drop")
    html = audit.to_html()
    assert jbop.Audit.from_dict(audit.to_dict()).to_html() == html
    for text in "error rate, where lower", "3 used, 1 dropped", "a=y, b=v", "Guarantee: proven":
        assert text in Page(html).text


def test_of_too_many_groups_the_harmed_are_kept_and_the_page_says_so():
    audit = make([0.1, -0.1])
    many = replace(audit, groups=(audit.groups[0],) * 1000 + audit.groups[1:])
    page = Page(many.to_html())
    assert next(a["class"] for tag, a in page.elements if tag == "tr" and a) == "harmed"
    assert "shows the worst 1,000 of 1,001 groups" in page.text


def test_of_two_groups_neither_interval_is_cut_off():
    audit = make([0.1, 0.05], sizes=[5000, 30])
    page = Page(audit.to_html())
    assert 0 < page.lines("range").min() < page.lines("range").max() < 100
    assert not any(a.get("class") == "arrow" for _, a in page.elements)


def test_a_title_and_names_stay_text_and_the_first_box_names_the_harmed_group():
    audit = make([0.1, -0.1], labels=["north", "south"])
    html = audit.to_html(title="<script>Q3</script>", names=("<img>old", "{{ new }}"))
    assert not {tag for tag, _ in Page(html).elements} & {"script", "img"}
    opening = Page(html[: html.index("</section>")]).text
    for text in "<script>Q3</script>", "replacing <img>old with {{ new }} harms 1 of 2", "=south: Harmed":
        assert text in opening
    assert "north" not in opening
    assert not re.search("(?i)generic|personalized", Page(html).text)


@pytest.mark.parametrize("options", [{"names": "ab"}, {"names": ["a"]}, {"names": ("a", 1)}, {"title": " "}])
def test_bad_titles_and_names_are_refused(options):
    with pytest.raises(jbop.InputError, match=next(iter(options))):
        make([0.1]).to_html(**options)


def test_a_gate_is_one_page_with_every_audit_in_it(tmp_path):
    y, groups = np.arange(400) % 2, np.repeat(LABELS[:2], 200)
    candidates = {"<img>bad": np.where(groups == LABELS[0], 1 - y, y), "good": y}
    gate = jbop.gate(
        y,
        np.arange(400) // 2 % 2,
        candidates,
        groups,
        metrics=["accuracy", "recall"],
        margin={"recall": 0.02},
    )
    html = gate.to_html(
        tmp_path / "gate.html", title="<script>", generic_name="<img>old", input_hash="abc123"
    )
    assert (tmp_path / "gate.html").read_text("utf-8") == html
    page, opening = Page(html), Page(html[: html.index("</section>")]).text
    assert not {tag for tag, _ in page.elements} & {"script", "img"}
    for text in "Candidate good passes", "<img>bad fails", f"On recall, it harms 1 of 2 groups ({LABELS[0]})":
        assert text in opening
    assert len(page.lines("range")) == 4 * 3
    figures = [f"{g.low:+.4f}".replace("-", "−") for audit in gate.audits.values() for g in audit.groups]
    for text in *figures, "abc123", "accuracy: 0; recall: 0.02", "<img>old":
        assert text in page.text
    links = {a["href"][1:] for tag, a in page.elements if tag == "a"}
    assert links == {a["id"] for _, a in page.elements if "id" in a}
    assert jbop.Gate.from_dict(gate.to_dict()).to_html() == gate.to_html()


def test_an_audit_of_explanations_is_one_page_and_one_frame():
    x = np.random.default_rng(0).normal(size=(200, 3)) * [1, 1, 3]
    sides = [
        jbop.PythonModel(lambda rows: rows.sum(1), each, baseline=0, attributions=each)
        for each in (x[:, :2], x)
    ]
    result = jbop.audit_explanations(*sides, np.repeat(LABELS[::3], 100), r=1, loss="squared")
    html = result.to_html(names=("<img>old", "<img>new"))
    page, opening = Page(html), Page(html[: html.index("</section>")]).text
    assert not {tag for tag, _ in page.elements} & {"script", "img"}
    assert "Sufficiency: at least one group is harmed. Incomprehensiveness: every group gains." in opening
    assert "replacing <img>old with <img>new harms" in opening
    assert "describes these two fits" in opening
    assert "dashed" not in page.text
    assert len(page.lines("range")) == 2 * 3
    groups = [*result.sufficiency.groups, *result.incomprehensiveness.groups]
    assert all(f"{group.low:+.4f}".replace("-", "−") in page.text for group in groups)
    assert result.to_frame()[["metric", "bop"]].values.tolist() == [
        [metric, group.bop]
        for metric, group in zip(np.repeat(["sufficiency", "incomprehensiveness"], 2), groups, strict=True)
    ]
    assert "'=1+1" in result.to_csv()


def test_ticks_are_few_and_include_zero():
    rng = np.random.default_rng(0)
    for low, high in 10 ** rng.uniform(-9, 9, (200, 2)):
        ticks = forest.Scale(-low, high).ticks()
        assert 0 in ticks
        assert 2 <= len(ticks) <= 5
        assert -low <= ticks[0] < ticks[-1] <= high


def test_without_jinja2_the_message_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "jinja2", None)
    with pytest.raises(ImportError, match=r"pip install '\.\[cli\]'"):
        make([0.1]).to_html()
