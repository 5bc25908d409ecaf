"""An audit's groups as a forest plot."""

import math
import textwrap
from collections import Counter
from collections.abc import Sequence

from matplotlib import pyplot
from matplotlib.axes import Axes

from jbop.auditing.results.audit import Audit, GroupResult
from jbop.auditing.views.findings import groups_to_show
from jbop.auditing.views.forest import COLOURS, VERDICTS, Scale
from jbop.auditing.views.measure import Measure
from jbop.auditing.views.text import group_name
from jbop.auditing.views.wording import confidence

_MOST_GROUPS = 250
_LABEL_WIDTH = 44
_LONGEST_LABEL = 120
_MARKERS = {"benefits": "o", "harmed": "v", "not_harmed": "s", "undecided": "o"}


def forest(audit: Audit, ax: Axes | None = None) -> Axes:
    """Draw each group's BoP with its simultaneous interval, and lines at zero and at the margin.

    An arrow marks an interval that runs off the axis, and a dotted line one with no bound. Of more than
    250 groups, the worst are drawn, and the title says so.

    Args:
        audit: The result of `jbop.audit` or its kin.
        ax: The axes to draw on, or new ones whose height suits the number of groups.
    """
    groups = groups_to_show(audit, _MOST_GROUPS)
    margin = audit.options.margin
    names = _names(groups)
    if ax is None:
        row_height = 0.08 + 0.18 * max(name.count("\n") + 1 for name in names)
        _, ax = pyplot.subplots(figsize=(8, 1.6 + row_height * len(groups)), layout="constrained")
    scale = Scale.of(groups, margin)
    ax.axvline(0, color="black", linewidth=0.8)
    if margin:
        ax.axvline(-margin, color=COLOURS["harmed"], linewidth=1, linestyle="--", label="Margin")
    for verdict in VERDICTS:
        rows = {row: g for row, g in enumerate(groups) if g.verdict == verdict and not math.isnan(g.bop)}
        if rows:
            _draw(ax, rows, verdict, scale)
    for row, group in enumerate(groups):
        if math.isnan(group.bop):
            text = f"{VERDICTS[group.verdict]}; figures hidden" if group.hidden else "Undefined"
            ax.text(
                0.02, row, text, transform=ax.get_yaxis_transform(), va="center", color=COLOURS[group.verdict]
            )
    ax.set_yticks(range(len(groups)), names, parse_math=False, usetex=False)
    ax.set(xlim=(scale.low, scale.high), ylim=(len(groups) - 0.5, -0.5))
    ax.set_xlabel(
        f"Benefit: {Measure.of(audit.options).improvement},\nwith {confidence(audit)} simultaneous intervals",
        parse_math=False,
        usetex=False,
    )
    ax.tick_params(top=len(groups) > 30, labeltop=len(groups) > 30)
    if len(groups) < len(audit.groups):
        ax.set_title(f"The worst {len(groups)} of {len(audit.groups):,} groups")
    if ax.get_legend_handles_labels()[0]:
        ax.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    return ax


def _draw(ax: Axes, rows: dict[int, GroupResult], verdict: str, scale: Scale) -> None:
    colour = COLOURS[verdict]
    groups = rows.values()
    ax.hlines(
        list(rows),
        [scale.clip(group.low) for group in groups],
        [scale.clip(group.high) for group in groups],
        colour,
        linestyle=["dotted" if group.guarantee == "none" else "solid" for group in groups],
    )
    for edge, arrow, beyond in (
        (scale.low, 4, [row for row, group in rows.items() if group.low < scale.low]),
        (scale.high, 5, [row for row, group in rows.items() if group.high > scale.high]),
    ):
        ax.plot([edge] * len(beyond), beyond, linestyle="", marker=arrow, color=colour)
    ax.plot(
        [group.bop for group in groups],
        list(rows),
        linestyle="",
        marker=_MARKERS[verdict],
        color=colour,
        markerfacecolor="white" if verdict == "undecided" else colour,
        label=VERDICTS[verdict],
    )


def _names(groups: Sequence[GroupResult]) -> list[str]:
    """A very long name loses its middle. Names that then read the same get the number of their row."""
    half = _LONGEST_LABEL // 2
    whole = (
        f"{group_name(group.key)} (hidden)" if group.hidden else group_name(group.key) for group in groups
    )
    names = [name if len(name) <= _LONGEST_LABEL else f"{name[:half]}…{name[-half:]}" for name in whole]
    counts = Counter(names)
    return [
        textwrap.fill(f"{name} (row {row})" if counts[name] > 1 else name, _LABEL_WIDTH)
        for row, name in enumerate(names, 1)
    ]
