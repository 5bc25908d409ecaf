"""A synthetic study of localization, in which the true risks are known."""

import itertools
from collections.abc import Sequence
from dataclasses import field
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

from jbop._checks import check_count
from jbop._errors import InputError
from jbop._numerics import HIGHEST
from jbop._records import record
from jbop.fair._constraints import L2Ball
from jbop.fair._linear import LinearClass
from jbop.fair._malfare import Malfare
from jbop.fair.bounds.generalization import GeneralizationBounds, generalization_bounds
from jbop.fair.solver.grouped_rows import padded_length

SHARES = (0.7, 0.25, 0.05)
# Each group's labels follow its own logistic model of three features, uniform on [−1, 1].
TRUTH = ((2.4, -1.6, 0.8), (1.6, -2.0, 0.0), (0.8, -1.2, 2.0))
_RADIUS = 2.0
_NODES = 12


@record
class Trial:
    """One sample of the experiment.

    Attributes:
        num_rows: In all three groups.
        bounds: With the fitted model.
        true_risks: `[3]`, of the fitted model, by quadrature.
    """

    num_rows: int = field(metadata={"static": True})
    bounds: GeneralizationBounds
    true_risks: jax.Array

    @property
    def deviation(self) -> jax.Array:
        """`[3]` values of `|R − R̂|`, which the bounds bound."""
        return jnp.abs(self.true_risks - self.bounds.fit.risks)


def localization_experiment(
    key: jax.Array,
    malfare: Malfare,
    sample_sizes: Sequence[int],
    *,
    delta: float = 0.1,
    num_draws: int = 100,
    method: str = "certified",
) -> list[Trial]:
    """Fit and bound a logistic regression on a fresh synthetic sample of each size.

    Three groups hold 70%, 25% and 5% of the rows, and each follows its own logistic model of three features.
    One model with `‖θ‖₂ ≤ 2` is fitted to all. The design follows the poster of Cousins, Kumar and
    Venkatasubramanian (AISTATS 2024), which gives no parameters; these are jbop's own.

    Args:
        key: For the rows and the signs.
        malfare: Of three groups, such as `utilitarian([70, 25, 5])` or `egalitarian()`.
        sample_sizes: The numbers of rows in all, each at least 20; static under `jit`.
        delta: As in `generalization_bounds`, as are `num_draws` and `method`.

    >>> from jbop.fair import egalitarian
    >>> (trial,) = localization_experiment(jax.random.key(0), egalitarian(), [4000])
    >>> print(trial.bounds.count, trial.deviation < trial.bounds.local_bound)
    [2800 1000  200] [ True  True  True]
    """
    for size in sample_sizes:
        check_count(size, "sample_sizes")
    if not len(sample_sizes) or min(sample_sizes) < 20:
        raise InputError(
            "must be one or more sizes of at least 20, so that each group has a row", "sample_sizes"
        )
    # Every sample is padded to one length, and so shares one compilation.
    position, hypotheses = np.arange(padded_length(max(sample_sizes))), LinearClass(L2Ball(_RADIUS))
    trials = []
    for size, (rows_key, signs_key) in zip(
        sample_sizes, jax.random.split(key, (len(sample_sizes), 2)), strict=True
    ):
        group_ids = np.searchsorted(np.round(size * np.cumsum(SHARES[:-1])), position, side="right")
        x, y = _draw(rows_key, group_ids)
        bounds = generalization_bounds(
            signs_key, hypotheses, malfare, x, y, group_ids, len(SHARES),
            delta=delta, num_draws=num_draws, method=method, mask=position < size,
        )  # fmt: skip
        trials.append(Trial(int(size), bounds, _true_risks(bounds.fit.params)))
    return trials


@jax.jit
def _draw(key: jax.Array, group_ids: jax.Array) -> tuple[jax.Array, jax.Array]:
    uniform = jax.random.uniform(key, (len(group_ids), len(TRUTH[0]) + 1))
    x = 2 * uniform[:, 1:] - 1
    return x, uniform[:, 0] < jax.nn.sigmoid(jnp.sum(x * jnp.asarray(TRUTH)[group_ids], axis=1))


@jax.jit
def _true_risks(params: jax.Array) -> jax.Array:
    nodes, weights = (
        np.array(list(itertools.product(values, repeat=len(params))))
        for values in np.polynomial.legendre.leggauss(_NODES)
    )
    dot = partial(jnp.matmul, precision=HIGHEST)
    scores, chances = dot(nodes, params)[None, :], 1 / (1 + np.exp(-np.array(TRUTH) @ nodes.T))
    return dot(jax.nn.softplus(scores) - chances * scores, (weights / 2).prod(axis=1))
