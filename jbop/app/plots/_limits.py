"""The bounds on any test's error, as curves."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import pyplot
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from jbop import limits
from jbop._errors import InputError
from jbop.limits import published


def error_against_epsilon(
    family: limits.Family,
    epsilons: ArrayLike,
    group_sizes: ArrayLike,
    num_groups: int | None = None,
    *,
    ax: Axes | None = None,
) -> Axes:
    """Draw every bound that applies to `family` against the gain ε to detect.

    Args:
        family: The distribution of one row's benefit. `Gaussian` adds the exact and achievable errors.
        epsilons: `[points]`, within the family's domain.
        group_sizes: `[groups]`, or a scalar with `num_groups`. Equal groups add the published bound.
        num_groups: The number of equal groups.
        ax: The axes to draw on, or new ones.
    """
    gains = np.asarray(epsilons, float)
    if gains.ndim != 1 or len(gains) < 2:
        raise InputError(f"must be a list of at least two values, but has shape {gains.shape}", "epsilons")
    gains = np.sort(gains)
    ax = _draw(family, gains, [(gain, group_sizes, num_groups) for gain in gains], ax)
    ax.set_xlabel("Gain to detect, ε")
    return ax


def error_against_attributes(
    family: limits.Family, epsilon: float, n: float, *, ax: Axes | None = None
) -> Axes:
    """Draw every bound that applies to `family` as `k` binary attributes split `n` rows into `2^k` groups.

    The curves run from no attribute to one row a group. The family's parameters must be scalars.
    """
    if not 2 <= n < math.inf:
        raise InputError(f"must be finite and at least 2, not {n}", "n")
    attributes = np.linspace(0, math.log2(n), 241)
    ax = _draw(family, attributes, [(epsilon, n / 2**k, 2**k) for k in attributes], ax)
    ax.set_xlabel("Binary attributes, k")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    return ax


def _draw(
    family: limits.Family, x: np.ndarray, cases: Sequence[tuple[Any, Any, Any]], ax: Axes | None
) -> Axes:
    bounds = [("χ² lower bound", limits.error_bound, "C0", "-")]
    if isinstance(family, limits.Gaussian):
        bounds += [
            ("Exact lower bound", limits.exact_error_bound, "C1", "-"),
            ("Achievable", limits.achievable_error, "C2", "-."),
        ]
    # One concrete call a point, so that a value outside the domain is an error and not a gap.
    curves = [(name, [bound(family, *case) for case in cases], *style) for name, bound, *style in bounds]
    ax = pyplot.subplots(layout="constrained")[1] if ax is None else ax
    for name, values, color, style in curves + _published(family, cases):
        # A published bound falls to −∞; stop it just under the axis.
        ax.plot(x, np.maximum(np.array(values), -1), color=color, linestyle=style, label=name)
    ax.axhline(0.5, color="0.8", linewidth=0.8, zorder=0)
    ax.set(xlim=(x[0], x[-1]), ylim=(-0.02, 1.02), ylabel="Type I + type II error")
    ax.legend(frameon=False)
    return ax


def _published(family: limits.Family, cases: Sequence[tuple[Any, Any, Any]]) -> list[Any]:
    """The paper's curve, if it has one for this family and the groups are alike."""
    epsilons, sizes, counts = zip(*cases, strict=True)
    if np.ptp(sizes[0]) > 0 or any(np.ndim(parameter) for parameter in vars(family).values()):
        return []
    epsilon = np.array(epsilons)
    m = np.array([np.max(size) for size in sizes])
    d = np.array([count or np.size(sizes[0]) for count in counts])
    if isinstance(family, limits.Gaussian):
        name = "Theorem 5"
        values = published.gaussian(epsilon, family.sigma, m, d)
    elif isinstance(family, limits.Laplace):
        name = "Theorem 6"
        values = published.laplace(epsilon, family.sigma, m)
    elif isinstance(family, limits.Ternary) and epsilon.max() <= 0.5:
        name = "Theorem 4, q = 1"
        values = published.categorical(epsilon, m, d)
    else:
        return []
    return [(f"Published ({name})", values, "0.35", "--")]
