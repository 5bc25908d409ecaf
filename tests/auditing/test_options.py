"""The options as keywords, as documentation, as flags and as stored settings."""

import argparse
import inspect
import pydoc

import numpy as np
import pytest
from sklearn.linear_model import Ridge

import jbop
from jbop.app.commands import COMMANDS
from jbop.auditing.inference.methods import METHODS
from jbop.auditing.options import DECLARED

# The defaults and keywords of release 0.1.0. Later releases may only add to them.
DEFAULTS = {
    "loss": None,
    "metric": None,
    "threshold": 0.5,
    "alpha": 0.05,
    "margin": 0.0,
    "epsilon": None,
    "loss_range": None,
    "weights": None,
    "clusters": None,
    "missing": "raise",
    "method": "guarded",
    "seed": 0,
    "positive": None,
    "classes": None,
    "depth": None,
    "min_rows": 0,
    "bins": None,
    "out_of_fold": False,
    "num_groups": None,
}
PREDICTIONS = "loss metric threshold positive classes"
VERDICT = "alpha margin epsilon method seed min_rows out_of_fold num_groups"
NOT_TAKEN = {
    jbop.audit: "",
    jbop.audit_losses: PREDICTIONS,
    jbop.audit_chunks: "weights clusters",
    jbop.audit_table: "seed",
    jbop.partial_audit: f"{VERDICT} weights clusters",
    jbop.partial_audit_table: VERDICT,
    jbop.PartialAudit.audit: f"{PREDICTIONS} loss_range weights clusters missing depth bins seed",
    jbop.audit_risk: f"{PREDICTIONS} margin epsilon out_of_fold",
    jbop.gate: "loss metric epsilon",
    jbop.safe_blend: "epsilon method seed num_groups",
    jbop.Monitor: "epsilon weights clusters method seed min_rows",
    jbop.audit_estimator: "classes out_of_fold num_groups",
    jbop.audit_explanations: "metric threshold positive classes out_of_fold num_groups",
}
REQUIRED = {jbop.Monitor: "num_groups", jbop.audit_explanations: "loss"}
each_function = pytest.mark.parametrize("function", NOT_TAKEN, ids=lambda function: function.__qualname__)


@each_function
def test_a_function_shows_its_released_keywords_with_their_defaults_and_help(function):
    expected = {name: value for name, value in DEFAULTS.items() if name not in NOT_TAKEN[function].split()}
    if function in REQUIRED:
        expected[REQUIRED[function]] = inspect.Parameter.empty
    if function is jbop.audit_estimator:
        expected["threshold"] = None  # the estimator's own decisions
    parameters = inspect.signature(function).parameters
    assert {name: each.default for name, each in parameters.items() if name in DEFAULTS} == expected
    assert "options" not in parameters
    described = pydoc.render_doc(function, renderer=pydoc.plaintext)
    assert [
        name for name in expected if f"  {name}: " not in described and f"`{name}`" not in described
    ] == []


@each_function
def test_a_function_refuses_by_name_what_does_not_apply_to_it(function):
    for name in NOT_TAKEN[function].split():
        with pytest.raises(
            jbop.InputError, match=f"^{name}: does not apply to jbop.{function.__qualname__}$"
        ):
            function(**{name: DEFAULTS[name]})
    with pytest.raises(TypeError, match="alpah"):
        function(alpah=0.1)


def test_the_help_names_every_method():
    assert [name for name in METHODS if f'"{name}"' not in DECLARED["method"].help] == []


def test_options_are_stored_in_their_plain_form_and_checked_again_on_reading():
    rows = [1, 0] * 10, [1, 1] * 10, [1, 0] * 10, ["a"] * 20
    audit = jbop.audit(*rows, loss="zero_one", alpha=np.float32(0.25), min_rows=np.int64(3), depth=np.int8(1))
    stored = audit.to_dict()
    assert [stored["settings"][name] for name in ("alpha", "min_rows", "depth")] == [0.25, 3, 1]
    assert "out_of_fold" not in stored["settings"]
    for name in ("alpha", "min_rows", "depth"):
        with pytest.raises(jbop.InputError, match=f"damaged.*{name}"):
            jbop.Audit.from_dict(stored | {"settings": stored["settings"] | {name: -1}})


def test_risks_can_be_looked_at_again_and_again():
    losses, groups = [1, 0, 0, 0] * 100, ["a"] * 200 + ["b"] * 200
    options = {"loss_range": (0, 1), "method": "anytime"}
    once = jbop.audit_risk(losses, groups, loss_range=(0, 1))
    always = jbop.audit_risk(losses, groups, **options, num_groups=2)
    assert always.groups[0].guarantee == "proven"
    assert (
        always.groups[0].low < once.groups[0].low < 0.25 < once.groups[0].high < always.groups[0].high < 0.5
    )
    early = jbop.audit_risk(losses, groups, **options, num_groups=3)
    assert early.worst.high == np.inf
    assert "no limit can be put on the true risk of 1 group" in early.summary
    with pytest.raises(jbop.InputError, match="quantiles"):
        jbop.audit_risk(losses, {"age": np.arange(400)}, **options, num_groups=2, bins={"age": 2})


def test_a_job_that_allows_no_looks_refuses_the_method_and_does_not_ask_for_the_groups():
    model = jbop.JaxModel(lambda row: row.sum(), np.ones((4, 2)), baseline="zero")
    refusal = "^method: 'anytime' .*; use method=\"guarded\"$"
    with pytest.raises(jbop.InputError, match=refusal):
        jbop.audit_explanations(model, model, [0, 0, 1, 1], r=1, loss="squared", method="anytime")
    with pytest.raises(jbop.InputError, match=refusal):
        jbop.audit_estimator(Ridge(), None, None, attributes="sex", method="anytime")


@pytest.mark.parametrize(
    ("command", "not_taken"),
    [
        ("audit", ""),
        ("plan", ""),
        ("gate", "epsilon"),
        ("blend", "epsilon method seed num_groups"),
        ("monitor", "epsilon min_rows out_of_fold method seed"),
    ],
)
def test_a_command_has_the_flags_that_its_manual_lists(command, not_taken):
    parser = argparse.ArgumentParser()
    COMMANDS[command].add_flags(parser)
    words = parser.format_help().replace(",", " ").split()
    absent = {name for name in DEFAULTS if "--" + name.replace("_", "-") not in words}
    assert absent == {"bins", *not_taken.split()}  # --group gives the bins
    assert not {"--weight", "--cluster", "--metrics"}.intersection(words)
