"""The guarded bound's rules, written out for one group's rows, with Gaffke's bound by Monte Carlo."""

import numpy as np
import scipy.stats


def stretch(values, few):
    return 1 + min(1, few / len(values) + max(0, -scipy.stats.skew(values)))


def added_cluster(z, sizes, variance, squared_weights):
    """Its total distance from the mean, from the clusters' and their weights, and two figures of the rows."""
    heaviest = sizes.max()
    rho = np.clip((z @ z / variance - squared_weights) / (sizes @ sizes - squared_weights), 0, 1)

    def v(x):
        return rho + (1 - rho) * (squared_weights / sizes.sum()) / x

    root = min(heaviest * z / sizes * np.cbrt(sizes / heaviest))
    noise = min(heaviest * z / sizes * np.sqrt(v(heaviest) / v(sizes)))
    return min(max(root, noise), stretch(z, 5) * z.min())


def units_and_worst(b, w, unit=None, worst_row=None, is_declared=False):
    """The units' values and the added one's. `worst_row` is that of a range, and else the least seen."""
    is_clustered = unit is not None
    unit = np.unique(unit, return_inverse=True)[1] if is_clustered else np.arange(len(b))
    mean = np.average(b, weights=w)
    z = np.bincount(unit, w * (b - mean))
    sizes = np.bincount(unit, w)
    heaviest = sizes.max()
    values = mean + len(z) / w.sum() * z
    if worst_row is None:
        worst_row = b.min() if is_clustered else mean - stretch(values, 30) * (mean - b.min())
    reach = (heaviest if is_declared else w.max()) * (worst_row - mean)
    if is_clustered and not is_declared:
        reach = min(reach, added_cluster(z, sizes, np.average((b - mean) ** 2, weights=w), w @ w))
    return values, mean + len(z) / w.sum() * reach


def lower_bound(values, worst, best, level, draws=2_000_000):
    """The wider of the t bound and Gaffke's bound of the three-point table."""
    mean = values.mean()
    below = mean - worst
    above = best - mean
    m2 = values.var()
    inner = mean + ((above - below) * m2 - scipy.stats.moment(values, 3)) / (below * above - m2)
    table = np.array([worst, inner, best])
    counts = np.linalg.solve(np.vander(table, increasing=True).T, [(values**k).sum() for k in range(3)])
    means = np.random.default_rng(1).dirichlet(counts + np.eye(3)[0], draws) @ table
    t = scipy.stats.ttest_1samp(values, 0).confidence_interval(1 - 2 * level).low
    return min(np.quantile(means, level), t)
