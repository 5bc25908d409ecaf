import numpy as np
from numpy.testing import assert_allclose
from sklearn.metrics import roc_auc_score

import jbop
from tests.auditing.tables import classifiers


def test_aucs_and_delongs_variance_with_ties():
    y, generic, personalized, groups = classifiers(500)
    scores = np.round(10 * generic) - 7, np.round(personalized, 1)  # any scale will do
    audit = jbop.audit(y, *scores, groups["sex"], loss="auc")
    for group, rows in zip(
        [*audit.groups, audit.overall], [groups["sex"] == "F", groups["sex"] == "M", y >= 0], strict=True
    ):
        assert_allclose(
            [group.generic, group.personalized], [roc_auc_score(y[rows], s[rows]) for s in scores]
        )
        before, after = (np.sign(s[rows & (y == 1), None] - s[rows & (y == 0)]) / 2 for s in scores)
        gain = after - before
        variance = sum(gain.mean(axis).var(ddof=1) / gain.shape[1 - axis] for axis in (0, 1))
        assert_allclose([group.bop, group.standard_error**2], [gain.mean(), variance])
        assert group.low < group.bop - 1.96 * group.standard_error


def test_a_group_with_one_class_or_few_events_blocks_the_verdict():
    y = np.r_[np.arange(400) % 2, np.zeros(100), np.arange(100) < 3]
    generic = np.random.default_rng(0).normal(size=600)
    audit = jbop.audit(
        y, generic, generic + 3 * y, np.repeat(["ample", "one class", "rare"], [400, 100, 100]), loss="auc"
    )
    ample, one_class, rare = audit.to_dict()["groups"]
    assert (audit.verdict, ample["verdict"]) == ("undecided", "benefits")
    assert (one_class["bop"], one_class["low"], rare["low"]) == (None, None, None)
    assert rare["bop"] > 0
    assert "of each class" in " ".join(audit.notes)
