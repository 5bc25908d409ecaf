"""`jbop demo`: train generic and personalized models on the bundled data; then audit, blend and serve them."""

import json
from typing import Any, Literal

import jax
import numpy as np

from jbop import datasets
from jbop.app import _demo_malfare
from jbop.auditing.jobs.audit import audit
from jbop.auditing.jobs.blend import safe_blend
from jbop.auditing.planning import plan
from jbop.auditing.results.blend import Blend
from jbop.auditing.views.text import text_table, wrapped


def run(*, as_json: bool) -> None:
    rows = _held_out_predictions(datasets.load_adult(), "classification")
    adult = audit(**rows, loss="brier", epsilon=0.01)
    if not as_json:
        _show("1. Audit. Adult census rows: do sex and race help to predict a high income?", adult)
        blend = safe_blend(**rows, loss="brier")
        _show("2. Blend. What can be shipped from these rows?", blend)
        _show("3. Serve. What does each person get?", _served(blend, rows))
        _show("4. What would it take to decide for every group?", plan(adult, epsilon=0.01))
    nhanes = audit(
        **_held_out_predictions(datasets.load_nhanes(), "regression"), loss="absolute", epsilon=0.5
    )
    if as_json:
        print(json.dumps({"adult": adult.to_dict(), "nhanes": nhanes.to_dict()}, indent=2, allow_nan=False))
        return
    _show("5. NHANES health examinations: do sex and race help to predict HDL cholesterol (mg/dL)?", nhanes)
    _show(
        "6. One model for all of Adult's groups: how large can each one's true risk be?",
        _demo_malfare.run(),
    )
    _show("7. How does the choice of malfare move those bounds?", _demo_malfare.across_malfares())


def _held_out_predictions(
    data: datasets.Dataset, task: Literal["classification", "regression"]
) -> dict[str, Any]:
    """Of two linear models that differ only in that the personalized one also sees the group."""
    groups = int(data.train.group_ids.max()) + 1
    with_groups = [
        datasets.with_groups(split.x, split.group_ids, groups) for split in (data.train, data.test)
    ]
    rows: dict[str, Any] = {"y": data.test.y, "groups": data.test.groups}
    for model, (train, test) in {"generic": (data.train.x, data.test.x), "personalized": with_groups}.items():
        output = datasets.train_mlp(jax.random.key(0), train, data.train.y, task=task, steps=2000)(test)
        rows[model] = np.asarray(jax.nn.sigmoid(output) if task == "classification" else output)
    return rows


def _served(blend: Blend, rows: dict[str, Any]) -> str:
    """The first person with each share."""
    shares, people = np.unique(blend.shares(rows["groups"]), return_index=True)
    groups = {name: column[people] for name, column in rows["groups"].items()}
    generic, personalized = rows["generic"][people], rows["personalized"][people]
    served = blend.predict(generic, personalized, groups)
    table = [
        [sex, race, f"{share:.0%}", *(f"{chance:.3f}" for chance in chances)]
        for sex, race, share, *chances in zip(
            *groups.values(), shares, generic, personalized, served, strict=True
        )
    ]
    lead = (
        "blend.predict(generic, personalized, groups) mixes each person's two predictions by their group's share. "
        "A service in any language can do the same from blend.to_dict(). Here is one person with each share."
    )
    header = [*groups, "share", "generic", "personalized", "served"]
    return f"{wrapped(lead)}\n\n{text_table(header, table, text_columns=[0, 1])}"


def _show(title: str, result: object) -> None:
    print(f"{title}\n{'=' * len(title)}\n{result}\n", flush=True)
