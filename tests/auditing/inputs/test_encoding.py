"""The ways of numbering labels and clusters that only long inputs take."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jbop
from jbop.auditing.inputs.labels import Labels, compact
from jbop.auditing.summaries.clusters import ClusterTotals


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
@pytest.mark.parametrize("size", [1000, 300_001, 1 << 19, 1 << 24])
def test_codes_are_renumbered_in_order_without_gaps(size, dtype):
    drawn = np.random.default_rng(0).integers(size, size=500 if size == 1000 else 200_000)
    codes = np.concatenate([drawn, np.arange(130), [size - 1]]).astype(dtype)
    used, expected = np.unique(codes, return_inverse=True)
    found = compact(codes, size)
    assert_array_equal(found[0], expected)
    assert_array_equal(found[1], used)


@pytest.mark.parametrize("cells", [1, 8])
@pytest.mark.parametrize("clusters", [500, 20_000, 200_000])
def test_cluster_totals_match_a_groupby(clusters, cells):
    rng = np.random.default_rng(0)
    keys = {"group": 16, "cell": cells, "cluster": clusters}
    rows = pd.DataFrame({name: rng.integers(count, size=100_000, dtype="i4") for name, count in keys.items()})
    rows["weight"], rows["benefit"] = rng.random((2, len(rows)))
    group, cell, cluster, weight, benefit = (rows[name].to_numpy() for name in rows)
    found = ClusterTotals(group, cell, Labels(cluster, list(range(clusters))), weight, benefit).summed()
    columns = found.groups, found.cells, found.clusters.codes, found.weight, found.benefit
    assert_allclose(np.column_stack(columns), rows.groupby(list(keys)).sum().reset_index(), rtol=1e-13)


def test_long_text_columns_keep_their_names_and_rows_beside_other_columns():
    rng, size = np.random.default_rng(0), 1 << 17
    groups = pd.DataFrame(
        {
            "sex": rng.choice(["F", "M"], size),
            "age": rng.integers(100, size=size),
            "site": rng.choice(["north", "south", None], size),
            "smokes": rng.integers(2, size=size),
        }
    )
    costs = rng.random(size)
    audit = jbop.audit_losses(costs, np.zeros(size), groups, bins={"age": [50]}, missing="drop")
    groups["age"] = np.where(groups.age < 50, "under 50", "50 and over")
    expected = pd.Series(costs).groupby([groups[name] for name in groups]).mean().to_dict()
    assert {tuple(group.key.values()): group.bop for group in audit.groups} == pytest.approx(expected)
