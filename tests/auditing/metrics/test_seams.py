"""A new metric is one small class and one entry in a table."""

import numpy as np
import pytest
from sklearn.metrics import mean_pinball_loss

import jbop
from jbop.auditing.inputs.reading import Reads
from jbop.auditing.metrics import METRICS
from jbop.auditing.metrics.losses import MeanLoss


class Pinball(MeanLoss):
    title, reads = "pinball loss", Reads.NUMBERS

    @staticmethod
    def cost(y, prediction):
        return np.maximum(0.9 * (y - prediction), 0.1 * (prediction - y))


def test_a_toy_metric_works_everywhere_without_an_edit_to_the_package(monkeypatch):
    monkeypatch.setitem(METRICS, "pinball", Pinball)
    y, groups = np.random.default_rng(0).normal(size=4000), np.arange(4000) % 2
    rows = y, 0 * y, 0 * y + 1.28, groups

    audit = jbop.audit(*rows, loss="pinball")
    assert audit.groups[1].personalized == pytest.approx(mean_pinball_loss(y[1::2], rows[2][1::2], alpha=0.9))
    assert audit.verdict == "all_benefit"
    assert "pinball loss" in audit.summary
    assert "pinball loss" in audit.to_html()
    assert jbop.Audit.from_dict(audit.to_dict()) == audit
    stored = jbop.PartialAudit.from_json(jbop.partial_audit([rows], loss="pinball").to_json())
    assert stored.audit().gamma.low == pytest.approx(audit.gamma.low)
    assert jbop.plan(audit, epsilon=0.05).groups[0].n_needed > 30
