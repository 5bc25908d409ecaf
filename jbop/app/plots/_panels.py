"""A grid with one panel for each group."""

import math
import textwrap
from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib import pyplot
from matplotlib.axes import Axes

from jbop._errors import InputError
from jbop.auditing.inputs.labels import Label
from jbop.auditing.views.text import group_name

_MOST_PANELS = 64
_PANELS_ACROSS = 4
_TITLE_WIDTH = 30


def group_panels(
    keys: Sequence[Mapping[str, Label]], axes: Sequence[Axes] | np.ndarray | None, xlabel: str, ylabel: str
) -> np.ndarray:
    """`[groups]` axes, each titled with its group as typed. New ones share their scales."""
    count = len(keys)
    if axes is None:
        if count > _MOST_PANELS:
            raise InputError(
                f"{count:,} groups do not fit the {_MOST_PANELS} panels of a figure; pass your own", "axes"
            )
        down = math.ceil(count / _PANELS_ACROSS)
        across = math.ceil(count / down)
        figure = pyplot.figure(figsize=(0.8 + 2.7 * across, 0.5 + 2.3 * down), layout="constrained")
        grid = figure.subplots(down, across, sharex=True, sharey=True, squeeze=False).ravel()
        for spare in grid[count:]:
            spare.remove()
        panels = grid[:count]
        for ax in panels[-across:]:
            ax.tick_params(labelbottom=True)
        figure.supxlabel(xlabel, fontsize="medium")
        figure.supylabel(ylabel, fontsize="medium")
    else:
        panels = np.array(axes, object).ravel()
        if len(panels) != count:
            raise InputError(
                f"must have one for each of the {count:,} groups, but has {len(panels):,}", "axes"
            )
        for ax in panels:
            ax.set(xlabel=xlabel, ylabel=ylabel)
    for ax, key in zip(panels, keys, strict=True):
        lines = (textwrap.fill(line, _TITLE_WIDTH) for line in group_name(key, "\n").split("\n"))
        ax.set_title("\n".join(lines), fontsize="medium", parse_math=False, usetex=False)
    return panels
