import logging

import jax
import numpy as np

import jbop
from examples import training_loop


def test_each_objective_improves_what_it_trains_for_and_compiles_its_step_once(caplog, capsys):
    data = jbop.datasets.load_adult()
    with jax.log_compiles(), caplog.at_level(logging.WARNING, "jax"):
        found = training_loop.run(data)
    # The generic model and three personalized ones.
    assert sum(message.startswith("Compiling jit(epoch)") for message in caplog.messages) == 4

    trained, held_out = (
        {name: each.audit for name, each in found[split].items()} for split in ("training", "held-out")
    )
    mean_loss = {name: audit.overall.personalized for name, audit in trained.items()}
    worst_loss = {name: max(group.personalized for group in audit.groups) for name, audit in trained.items()}
    least_bound = {
        name: min(group.bop - 2 * group.standard_error for group in audit.groups)
        for name, audit in trained.items()
    }
    assert min(mean_loss, key=mean_loss.get) == "mean loss"
    assert min(worst_loss, key=worst_loss.get) == "egalitarian"
    assert max(least_bound, key=least_bound.get) == "no-harm penalty"

    # The summary of padded, sharded batches gives the audit of the rows.
    scanned, rows = found["held-out"]["egalitarian"]
    for ours, theirs in zip(scanned.groups, jbop.audit(*rows, loss="log").groups, strict=True):
        assert ours.key == theirs.key
        np.testing.assert_allclose([ours.low, ours.high], [theirs.low, theirs.high], atol=1e-5)

    # Nothing is promised of the held-out rows, except that they are reported.
    training_loop.report_audits(found)
    printed = [line for line in capsys.readouterr().out.splitlines() if line.startswith("held-out")]
    for line, audit in zip(printed, held_out.values(), strict=True):
        assert [group.n for group in audit.groups] == np.bincount(data.test.group_ids).tolist()
        assert f"{audit.gamma.estimate:+.4f}" in line
        assert line.endswith(audit.verdict)

    # The model that is shown to harm a group, and loses over all rows, still gives a blend that gains.
    training_loop.report_blends({"egalitarian": found["held-out"]["egalitarian"]})
    alone, blended, on_other_rows = map(float, capsys.readouterr().out.split()[-3:])
    assert alone == round(held_out["egalitarian"].overall.bop, 4) < 0 < blended
    assert alone < on_other_rows


def test_a_half_is_served_by_the_blend_that_the_other_half_chose():
    y = np.arange(400) // 2 % 2
    is_even = np.arange(400) % 2 == 0
    generic = np.full(400, 0.5)
    sure = np.linspace(0.7, 0.9, 200).repeat(
        2
    )  # alike in both halves, so that no row is beyond a blend's limit
    personalized = np.where(y == is_even, sure, 1 - sure)  # right on even rows alone
    served = training_loop.served_by_other_half((y, generic, personalized, {"group": np.zeros(400, int)}))
    assert served.tolist() == np.where(is_even, generic, personalized).tolist()
