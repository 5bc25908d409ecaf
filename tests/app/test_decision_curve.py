import io

import numpy as np
import pytest
from matplotlib.figure import Figure

import jbop
from jbop.app.plots import decision_curve


def rows(dtype=float):
    rng = np.random.default_rng(0)
    generic, personalized = rng.integers(0, 11, (2, 300)) / 10  # many lie exactly at a threshold
    y = rng.random(300) < personalized
    return y, generic.astype(dtype), personalized.astype(dtype), rng.choice(["a", "b"], 300)


@pytest.mark.parametrize("weights", [None, np.arange(1.0, 301.0)])
def test_curves_equal_the_definition_of_vickers_and_elkin(weights):
    y, generic, personalized, groups = rows()
    axes = decision_curve(y, generic, personalized, groups, weights=weights, axes=Figure().subplots(2))
    for ax, group in zip(axes, "ab", strict=True):
        share = (groups == group) * (1.0 if weights is None else weights)
        share /= share.sum()
        for line, risk in zip(ax.lines, (generic, personalized, y * 0 + 2, y * 0 - 1), strict=True):
            assert line.get_xdata().tolist() == [t / 100 for t in range(100)]
            expected = [
                share[(risk >= t) & y].sum() - share[(risk >= t) & ~y].sum() * t / (1 - t)
                for t in line.get_xdata()
            ]
            np.testing.assert_allclose(line.get_ydata(), expected, atol=1e-12)


def test_it_agrees_with_the_audit_in_float32_and_names_stay_text():
    names = ("_old", r"$\undefined$")
    axes = decision_curve(*rows(np.float32), thresholds=[0.7, 0.2], names=names, axes=Figure().subplots(2))
    axes[0].figure.savefig(io.BytesIO())
    assert [text.get_text() for text in axes[0].get_legend().get_texts()] == [
        *names,
        "Treat all",
        "Treat none",
    ]
    audit = jbop.audit(*rows(np.float32), metric="net_benefit", threshold=0.7)
    drawn = [[line.get_ydata()[1] for line in ax.lines[:2]] for ax in axes]
    np.testing.assert_allclose(drawn, [(group.generic, group.personalized) for group in audit.groups])


@pytest.mark.parametrize("thresholds", [[0.2, 1], [-0.1, 0.2], [0.2], [0.1, np.nan], []])
def test_bad_thresholds_are_refused(thresholds):
    with pytest.raises(jbop.InputError, match="thresholds"):
        decision_curve(*rows(), thresholds=thresholds)


def test_scores_that_are_no_probabilities_are_refused():
    y, generic, personalized, groups = rows()
    with pytest.raises(jbop.InputError, match="personalized"):
        decision_curve(y, generic, 3 * personalized, groups)
