"""Audits whose rows are not one fresh sample: many looks, and out-of-fold predictions."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import norm

import jbop
from tests.auditing.tables import assert_same, classifiers

Y, GENERIC, PERSONALIZED, GROUPS = classifiers(6000)
ROWS = Y, GENERIC, PERSONALIZED, GROUPS["sex"]


def anytime(**options):
    return jbop.audit(*ROWS, **{"loss": "brier", "method": "anytime", "num_groups": 2} | options)


def test_the_anytime_method_gives_the_pure_bounds_at_the_declared_level(x64):
    moments = jbop.stats.group_moments((GENERIC - Y) ** 2 - (PERSONALIZED - Y) ** 2, ROWS[3] == "M", 2)
    for declared in (2, 5):
        audit = anytime(num_groups=declared)
        expected = jbop.stats.anytime_bounds(moments, 0.025 / declared, worst=-1, best=1)
        assert_allclose(
            [[g.low for g in audit.groups], [g.high for g in audit.groups]],
            jax.tree.leaves(expected),
            atol=1e-8,
        )
        assert [(group.verdict, group.guarantee) for group in audit.groups] == [("benefits", "proven")] * 2
        assert audit.verdict == ("all_benefit" if declared == 2 else "undecided")
        assert_same(
            jbop.partial_audit([ROWS], loss="brier").audit(method="anytime", num_groups=declared), audit
        )
        assert jbop.Audit.from_dict(audit.to_dict()) == audit


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"num_groups": None}, "in advance; declare"),
        ({"num_groups": 1}, "2 groups, but 1"),
        ({"method": "guarded"}, "counted from the rows"),
        ({"loss": "log"}, "loss_range="),
        ({"loss": None, "metric": "precision"}, "which 'precision' is not"),
        ({"weights": 1 + Y}, "weights or clusters"),
        ({"clusters": np.arange(6000) // 2}, "weights or clusters"),
        ({"out_of_fold": True}, "independent rows"),
        ({"min_rows": 5}, "one look to the next"),
        ({"bins": {"group": 4}}, "list the cuts"),
    ],
)
def test_what_the_anytime_proof_excludes_is_refused(options, message):
    with pytest.raises(jbop.InputError, match=message):
        anytime(**options)


def test_out_of_fold_bounds_add_the_noise_of_fitting_and_stretch_by_the_root_of_two():
    plain, wide = (jbop.audit(*ROWS, loss="log", out_of_fold=flag) for flag in (False, True))
    levels = 0.025 / 2, 0.025 / 2, 0.025
    for before, after, level in zip(
        [*plain.groups, plain.overall], [*wide.groups, wide.overall], levels, strict=True
    ):
        fitting = norm.isf(level) * 0.5 / before.n
        assert_allclose(
            [after.bop - after.low, after.high - after.bop],
            2**0.5 * np.hypot([before.bop - before.low, before.high - before.bop], fitting),
        )
    at_the_edge = jbop.audit(*ROWS, loss="log", out_of_fold=True, alpha=wide.groups[0].p_value)
    assert at_the_edge.groups[0].low == pytest.approx(0, abs=1e-6)
