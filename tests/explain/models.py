"""Small models with float64 NumPy twins, and brute-force answers for them."""

import itertools
import math

import jax.numpy as jnp
import numpy as np

_rng = np.random.default_rng(0)
X = _rng.normal(size=(20, 6)).astype(np.float32)
BASELINE = _rng.normal(size=6).astype(np.float32) / 2
_FIRST, _SECOND = _rng.normal(size=(6, 8)) / 2, _rng.normal(size=(8, 3))


def scores(row, xp=jnp):
    return xp.tanh(row @ xp.asarray(_FIRST, row.dtype)) @ xp.asarray(_SECOND, row.dtype)


def score(row, xp=jnp):
    return scores(row, xp)[..., 0]


def exact_shapley(function, row, baseline, features):
    """The sum over all subsets; `features` lists each feature's columns."""

    def value(subset):
        point = np.array(baseline, float)
        for feature in subset:
            point[features[feature]] = row[features[feature]]
        return function(point)

    count = len(features)
    return np.array(
        [
            sum(
                (value((*subset, feature)) - value(subset)) / (count * math.comb(count - 1, size))
                for size in range(count)
                for subset in itertools.combinations(set(range(count)) - {feature}, size)
            )
            for feature in range(count)
        ]
    )


def masked_rows(x, attributions, r, baseline, features=None):
    """Each row with only its top r features, and without them."""
    features = features or [[column] for column in range(x.shape[1])]
    kept, removed = np.broadcast_to(baseline, x.shape).astype(float), x.astype(float)
    for i, row in enumerate(attributions):
        for columns in sorted(features, key=lambda columns, row=row: -abs(row[columns].sum()))[:r]:
            kept[i, columns], removed[i, columns] = removed[i, columns], kept[i, columns]
    return kept, removed
