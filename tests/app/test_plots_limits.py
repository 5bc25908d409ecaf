import numpy as np
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure

from jbop import InputError, limits
from jbop.app.plots import error_against_attributes, error_against_epsilon


def curves(ax):
    return {line.get_label(): line.get_xydata() for line in ax.lines if not line.get_label().startswith("_")}


def test_gaussian_curves_pass_through_known_values():
    ax = Figure().subplots()
    assert error_against_epsilon(limits.Gaussian(1.0), [0.1, 0.0, 5.0], 100, 4, ax=ax) is ax
    assert {name: points[1, 1] for name, points in curves(ax).items()} == pytest.approx(
        {
            "Published (Theorem 5)": 1 - np.exp(0.5) / 4,
            "χ² lower bound": 1 - np.sqrt(np.expm1(1) / 4) / 2,
            "Exact lower bound": 0.7742,
            "Achievable": 0.9242,
        },
        abs=1e-4,
    )
    assert all(np.isfinite(points).all() for points in curves(ax).values())


def test_the_published_curve_needs_equal_groups():
    def names(sizes):
        return list(
            curves(error_against_epsilon(limits.Ternary(0.2), [0, 0.1], sizes, ax=Figure().subplots()))
        )

    assert names([40, 300]) == ["χ² lower bound"]
    assert "Theorem 4" in names([40, 40])[1]


def test_attributes_cross_one_half_where_corollary_5_does():
    ax = error_against_attributes(limits.Gaussian(0.1), 0.01, 8e9)
    pyplot.close(ax.figure)
    k, error = curves(ax)["Published (Theorem 5)"].T
    assert k[error < 0.5].max() < 22.303 < k[error > 0.5].min()


def test_bad_input():
    with pytest.raises(InputError, match="disagreement rate"):
        error_against_epsilon(limits.Ternary(0.2), [0.1, 0.3], [40, 300])
    with pytest.raises(InputError, match="epsilons"):
        error_against_epsilon(limits.Ternary(0.2), 0.1, [40, 300])
    with pytest.raises(InputError, match="n: must be"):
        error_against_attributes(limits.Gaussian(1.0), 0.1, 0)
