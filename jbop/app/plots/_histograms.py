"""The distribution of the individual benefit in each group."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from jbop._checks import check_count
from jbop._errors import InputError
from jbop.app.plots._panels import group_panels
from jbop.auditing.inputs.checked_rows import check_rows
from jbop.auditing.inputs.columns import as_numbers, check_flat, first_row
from jbop.auditing.inputs.options import MISSING, check_choice


def benefit_histograms(
    benefits: Any,
    groups: Any,
    *,
    bins: int = 40,
    log: bool = False,
    weights: Any = None,
    missing: str = "raise",
    axes: Sequence[Axes] | np.ndarray | None = None,
) -> np.ndarray:
    """Draw each group's individual benefits, with the Gaussian and Laplace densities that fit them.

    Both densities have the group's mean and standard deviation, as the families of `jbop.limits`
    do, so the plot shows which of those, if either, describes the data.

    Args:
        benefits: `[rows]`: the generic model's cost minus the personalized one's.
        groups, weights, missing: As in `jbop.audit`.
        bins: Their number. All groups share them, and they span every row.
        log: A logarithmic density axis, which shows the tails.
        axes: One for each group, or new ones.

    Returns:
        The `[groups]` axes, in an audit's order.
    """
    check_count(bins, "bins")
    check_choice(missing, MISSING, "missing")
    values = check_flat(as_numbers(benefits, "benefits"), "benefits").astype(float)
    if np.isinf(values).any():
        raise InputError("holds an infinite value", "benefits", first_row(np.isinf(values)))
    rows = check_rows({"benefits": benefits}, {"benefits": values}, groups, weights=weights, missing=missing)
    if not len(rows):
        raise InputError("has no rows to draw", "benefits")
    grouping = rows.grouping.tidied()
    values = rows.columns["benefits"]
    row_weights = np.ones(len(rows)) if rows.weights is None else rows.weights
    keys = [dict(zip(grouping.columns, key, strict=True)) for key in grouping.keys]
    panels = group_panels(keys, axes, "Individual BoP", "Density")
    edges = np.histogram_bin_edges(values, bins)
    densities = []
    for group, ax in enumerate(panels):
        own = values[grouping.ids == group]
        own_weights = row_weights[grouping.ids == group]
        densities.append(np.histogram(own, edges, weights=own_weights, density=True)[0])
        ax.stairs(densities[-1], edges, fill=True, color="0.75")
        ax.axvline(0, color="0.4", linewidth=0.8, linestyle=":")
        ax.text(0.03, 0.96, f"n = {len(own):,}", transform=ax.transAxes, va="top", fontsize="small")
        if np.ptp(own) > 0:
            _draw_fits(ax, own, own_weights, edges)
    if log:
        heights = np.concatenate(densities)
        for ax in panels:
            # The fits fall far below any bar, and would squeeze the bars into the top of the axis.
            ax.set(yscale="log", ylim=(heights[heights > 0].min() / 3, heights.max() * 10))
    if fitted := [ax for ax in panels if ax.get_legend_handles_labels()[0]]:
        fitted[0].legend(frameon=False, fontsize="small", loc="upper right")
    return panels


def _draw_fits(ax: Axes, values: np.ndarray, weights: np.ndarray, edges: np.ndarray) -> None:
    mean = np.average(values, weights=weights)
    sigma = np.sqrt(np.average((values - mean) ** 2, weights=weights) * len(values) / (len(values) - 1))
    # Extra points round the mean, for a group that is narrow beside the others.
    near = np.clip(mean + sigma * np.linspace(-5, 5, 101), edges[0], edges[-1])
    x = np.union1d(np.linspace(edges[0], edges[-1], 200), near)
    z = (x - mean) / sigma
    ax.plot(x, np.exp(-(z**2) / 2) / (sigma * np.sqrt(2 * np.pi)), color="C0", label="Gaussian")
    ax.plot(
        x, np.exp(-np.sqrt(2) * abs(z)) / (sigma * np.sqrt(2)), color="C1", linestyle="--", label="Laplace"
    )
