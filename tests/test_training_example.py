import logging

import jax
import numpy as np

import jbop
from examples import training_loop


def test_each_objective_improves_what_it_trains_for_and_compiles_its_step_once(caplog, capsys):
    data = jbop.datasets.load_adult()
    with jax.log_compiles(), caplog.at_level(logging.WARNING, "jax"):
        audits = training_loop.compare(data)
    # The generic model and three personalized ones.
    assert sum(message.startswith("Compiling jit(step)") for message in caplog.messages) == 4

    trained = audits["training"]
    mean_loss = {name: audit.overall.personalized for name, audit in trained.items()}
    worst_loss = {name: max(group.personalized for group in audit.groups) for name, audit in trained.items()}
    least_bound = {
        name: min(group.bop - 2 * group.standard_error for group in audit.groups)
        for name, audit in trained.items()
    }
    assert min(mean_loss, key=mean_loss.get) == "mean loss"
    assert min(worst_loss, key=worst_loss.get) == "egalitarian"
    assert max(least_bound, key=least_bound.get) == "no-harm penalty"

    # Nothing is promised of the held-out rows, except that they are reported.
    training_loop.report(audits)
    printed = [line for line in capsys.readouterr().out.splitlines() if line.startswith("held-out")]
    for line, audit in zip(printed, audits["held-out"].values(), strict=True):
        assert [group.n for group in audit.groups] == np.bincount(data.test.group_ids).tolist()
        assert f"{audit.gamma.estimate:+.4f}" in line
        assert line.endswith(audit.verdict)
