"""`jbop demo`: train generic and personalized models on the bundled data, and audit them on held-out rows."""

import json
from typing import Literal

import jax

from jbop import datasets
from jbop.app import _demo_malfare
from jbop.auditing.jobs.audit import audit
from jbop.auditing.jobs.audit_result import Audit
from jbop.auditing.planning import plan


def run(*, as_json: bool) -> None:
    adult = _train_and_audit(datasets.load_adult(), "classification", loss="brier", epsilon=0.01)
    if not as_json:
        _show("1. Adult census rows: do sex and race help to predict a high income?", adult)
        _show("2. What would it take to decide?", plan(adult, epsilon=0.01))
    nhanes = _train_and_audit(datasets.load_nhanes(), "regression", loss="absolute", epsilon=0.5)
    if as_json:
        print(json.dumps({"adult": adult.to_dict(), "nhanes": nhanes.to_dict()}, indent=2, allow_nan=False))
        return
    _show("3. NHANES health examinations: do they help to predict HDL cholesterol (mg/dL)?", nhanes)
    _show(
        "4. One model for all of Adult's groups: how large can each one's true risk be?",
        _demo_malfare.run(),
    )
    _show("5. How does the choice of malfare move those bounds?", _demo_malfare.across_malfares())


def _train_and_audit(
    data: datasets.Dataset, task: Literal["classification", "regression"], *, loss: str, epsilon: float
) -> Audit:
    """Two linear models that differ only in that the personalized one also sees the group."""
    groups = int(data.train.group_ids.max()) + 1
    with_groups = [
        datasets.with_groups(split.x, split.group_ids, groups) for split in (data.train, data.test)
    ]
    predictions = []
    for train, test in ((data.train.x, data.test.x), with_groups):
        output = datasets.train_mlp(jax.random.key(0), train, data.train.y, task=task, steps=2000)(test)
        predictions.append(jax.nn.sigmoid(output) if task == "classification" else output)
    generic, personalized = predictions
    return audit(data.test.y, generic, personalized, data.test.groups, loss=loss, epsilon=epsilon)


def _show(title: str, result: object) -> None:
    print(f"{title}\n{'=' * len(title)}\n{result}\n", flush=True)
