import io

import numpy as np
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure
from scipy import stats

import jbop
from jbop.app.plots import benefit_histograms, explanation_curves
from tests.auditing.explanations.test_explanations import GROUPS, linear_pair

LABELS = np.where(GROUPS["sex"] == "F", r"$\a_1$", "_x")  # As mathematics, the first cannot be drawn.


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


def labelled_lines(ax):
    return {label: line for line, label in zip(*ax.get_legend_handles_labels(), strict=True)}


def test_curves_show_each_groups_costs_and_bands_under_its_label_as_typed():
    result = jbop.audit_explanations(*linear_pair(), LABELS, r=2, loss="squared", curves=[1, 2, 6])
    curves = result.curves["sufficiency"]
    axes = explanation_curves(result, "sufficiency")
    axes[0].figure.savefig(io.BytesIO())
    assert [ax.get_title() for ax in axes] == [r"$\a_1$", "_x"]
    for name, band in (("Generic", curves.generic), ("Personalized", curves.personalized)):
        np.testing.assert_array_equal(
            labelled_lines(axes[1])[name].get_xydata().T, [[1, 2, 6], band.estimate[:, 1]]
        )

    own = Figure().subplots(1, 2)
    assert list(explanation_curves(result, "sufficiency", bop=True, axes=own)) == list(own)
    corners = own[0].collections[0].get_paths()[0].vertices
    assert set(corners[:, 1]) == {*curves.bop.low[:2, 0], *curves.bop.high[:2, 0]}  # r = 6 has no bound.
    with pytest.raises(jbop.InputError, match="one for each of the 2 groups"):
        explanation_curves(result, "sufficiency", axes=own[0])
    with pytest.raises(jbop.InputError, match="has no curves"):
        explanation_curves(
            jbop.audit_explanations(*linear_pair(), LABELS, r=2, loss="squared"), "sufficiency"
        )


@pytest.mark.parametrize("log", [False, True])
def test_histograms_have_unit_area_and_the_fitted_densities(log):
    benefits = np.random.default_rng(0).normal(1, 3, len(LABELS))
    axes = benefit_histograms(benefits, LABELS, log=log)
    axes[0].figure.savefig(io.BytesIO())
    for ax in axes:
        own = benefits[ax.get_title() == LABELS]
        heights, edges, _ = ax.patches[0].get_data()
        np.testing.assert_allclose(heights * np.diff(edges) * len(own), np.histogram(own, edges)[0])
        mean, sigma = own.mean(), own.std(ddof=1)
        for name, fit in (
            ("Gaussian", stats.norm(mean, sigma)),
            ("Laplace", stats.laplace(mean, sigma / 2**0.5)),
        ):
            x, density = labelled_lines(ax)[name].get_data()
            np.testing.assert_allclose(density, fit.pdf(x))


def test_histograms_take_weights_and_give_a_constant_group_no_fit():
    benefits, groups = [1, 1, 0, 4, np.nan], list("aabbb")
    constant, weighted = benefit_histograms(benefits, groups, bins=2, weights=[1, 1, 3, 1, 1], missing="drop")
    assert not labelled_lines(constant)
    np.testing.assert_allclose(weighted.patches[0].get_data().values, [0.375, 0.125])
    x, density = labelled_lines(weighted)["Laplace"].get_data()
    assert x[density.argmax()] == pytest.approx(1)
    with pytest.raises(jbop.InputError, match="1 missing value"):
        benefit_histograms(benefits, groups)
    with pytest.raises(jbop.InputError, match="65 groups do not fit"):
        benefit_histograms(range(65), range(65))
