import jax.numpy as jnp
import numpy as np
import pytest

import jbop
from jbop import explain
from jbop.metrics import Brier, SquaredError, ZeroOne

SEX = np.arange(80) % 2
AGE = np.random.default_rng(0).normal(size=80)


def audited(attribute, baseline, groups=SEX, loss="squared", **options):
    def model(x):
        return jbop.PythonModel(
            lambda rows: rows.sum(1), x, baseline=baseline, outputs="logits", attributions=x
        )

    generic, personalized = model(AGE[:, None]), model(np.c_[AGE, 3.0 * attribute])
    return jbop.audit_explanations(generic, personalized, groups, r=1, loss=loss, **options)


@pytest.mark.parametrize("attribute", [SEX, 1 - SEX], ids=["is_male", "is_female"])
def test_a_verdict_that_depends_on_the_coding_says_so(attribute):
    found = audited(attribute, "zero").incomprehensiveness
    assert "depends on the coding of x[:, 1]" in found.summary
    assert jbop.Audit.from_dict(found.to_dict()).summary == found.summary
    assert "coding" in audited(attribute, "zero", {"sex": SEX, "old": AGE > 0}, depth=1).summary
    assert "coding" not in audited(attribute, "mean").summary
    assert "coding" not in audited(attribute, "zero", AGE > 0).summary


@pytest.mark.parametrize(("name", "metric"), [("squared", SquaredError()), ("zero_one", ZeroOne())])
def test_a_metrics_object_stands_for_its_name(name, metric):
    assert audited(SEX, "mean", loss=metric).to_dict() == audited(SEX, "mean", loss=name).to_dict()
    x = jnp.array([[1.0, -3.0]])
    costs = explain.incomprehensiveness(jnp.sum, x, x, 1, baseline="zero", loss=metric, outputs="logits")
    assert costs.tolist() == [-9 if name == "squared" else -1]


@pytest.mark.parametrize("metric", [Brier(), ZeroOne(threshold=0.2)])
def test_another_metric_is_refused(metric):
    with pytest.raises(jbop.InputError, match=r"^loss"):
        audited(SEX, "mean", loss=metric)
