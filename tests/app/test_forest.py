import io

import numpy as np
from matplotlib import pyplot
from matplotlib.figure import Figure

import jbop
from jbop.app.plots import forest


def test_intervals_guides_and_labels():
    labels = [r"$\undefined$", "<b>x</b>", "_few", "tiny", "wee"]
    ids = np.repeat(np.arange(5), [400, 400, 20, 3, 3])
    benefits = np.take([0.1, -0.1, 0, 5, 5], ids) + np.random.default_rng(0).normal(0, 0.1, len(ids))
    audit = jbop.audit_losses(benefits, 0 * benefits, np.take(labels, ids), margin=0.02).hide_small_groups(5)
    ax = Figure().subplots()
    assert forest(audit, ax) is ax
    ax.figure.savefig(io.BytesIO())  # as mathematics, the first label could not be drawn

    assert [label.get_text() for label in ax.get_yticklabels()] == [
        *labels[:3],
        "tiny (hidden)",
        "wee (hidden)",
    ]
    drawn = {line[0, 1]: tuple(line[:, 0]) for lines in ax.collections for line in lines.get_segments()}
    assert drawn == {row: (g.low, g.high) for row, g in enumerate(audit.groups[:2])} | {2: ax.get_xlim()}
    assert [line.get_xdata()[0] for line in ax.lines[:2]] == [0, -0.02]
    assert ax.get_xlim()[1] < 1  # the hidden estimate does not show in the scale


def test_new_axes_are_made_if_none_are_given():
    ax = forest(jbop.audit_losses([1, 1], [1, 1], ["a", "b"]))
    pyplot.close(ax.figure)
    assert ax.get_xlim()[0] < 0 < ax.get_xlim()[1]


def test_long_labels_stay_distinct_and_a_small_groups_interval_whole():
    stem = "a very long name " * 6
    labels = [stem + "north", stem + "south", f"{stem}x{stem}", f"{stem}y{stem}"]
    ids = np.repeat(np.arange(4), [3000, 3000, 3000, 30])
    benefits = np.random.default_rng(0).normal(0, 0.1, len(ids))
    audit = jbop.audit_losses(benefits, 0 * benefits, np.take(labels, ids))
    ax = forest(audit, Figure().subplots())
    texts = [label.get_text() for label in ax.get_yticklabels()]
    assert len(set(texts)) == 4
    assert [text[-5:] for text in texts[:2]] == ["north", "south"]
    assert ax.get_xlim()[0] < audit.groups[3].low < audit.groups[3].high < ax.get_xlim()[1]


def test_a_hidden_group_shows_its_verdict():
    audit = jbop.audit([1] * 90, [1] * 90, [1] * 70 + [0] * 20, ["a"] * 70 + ["b"] * 20, loss="zero_one")
    ax = forest(audit.hide_small_groups(30), Figure().subplots())
    assert [(text.get_text(), text.get_position()[1]) for text in ax.texts] == [
        ("Undecided; figures hidden", 0),
        ("Harmed; figures hidden", 1),
    ]
