import jax
import numpy as np
import pytest
from matplotlib.figure import Figure

import jbop
from jbop import fair
from jbop.app import plots


def test_each_group_has_its_three_bounds_and_its_label_as_typed():
    x = np.random.default_rng(0).uniform(-1, 1, (1000, 3))
    groups = np.repeat(["$a_1$", r"$\oops{$", "tiny"], [800, 198, 2])
    audit = jbop.audit_generalization(x, x[:, 0] > 0, groups, hypotheses=fair.LinearClass(fair.L2Ball(2)))
    ax = Figure().subplots()
    assert plots.global_against_local(audit, ax=ax) is ax
    ax.figure.draw_without_rendering()
    for bars, name in zip(ax.containers, ("global_bound", "local_bound"), strict=True):
        assert [bar.get_width() for bar in bars] == [getattr(group, name) for group in audit.groups]
    widths = [segment[1, 0] for segment in ax.collections[0].get_segments()]
    assert widths == [group.risk_bound - group.risk for group in audit.groups]
    labels = ax.get_yticklabels()
    assert [label.get_text() for label in labels] == [
        "$\\oops{$ (n = 198)",
        "$a_1$ (n = 800)",
        "tiny (n = 2)",
    ]
    assert not any(label.get_parse_math() for label in labels)
    np.testing.assert_allclose(ax.lines[0].get_xdata(), 2 * 3**0.5, rtol=1e-6)


def test_each_group_has_a_path_through_the_malfares():
    x, groups = (
        np.random.default_rng(0).uniform(-1, 1, (1000, 3)),
        np.repeat(["a", r"$\oops{$", "c"], [800, 150, 50]),
    )
    hypotheses = fair.LinearClass(fair.L2Ball(2))
    audits = [
        jbop.audit_generalization(
            x, x[:, 0] > 0, groups, hypotheses=hypotheses, malfare=malfare, local_bounds=False
        )
        for malfare in ("utilitarian", "egalitarian")
    ]
    ax = plots.anchored_against_gradient(audits, ax=Figure().subplots())
    ax.figure.draw_without_rendering()
    smallest = [audit.groups[2] for audit in audits]
    assert ax.lines[2].get_xydata().tolist() == [[g.gradient, g.risk_bound - g.risk] for g in smallest]
    assert not plots.global_against_local(audits[0], ax=Figure().subplots()).containers
    with pytest.raises(jbop.InputError, match="audits"):
        plots.anchored_against_gradient([])


def test_trials_of_one_size_are_averaged():
    trials = fair.localization_experiment(jax.random.key(0), fair.egalitarian(), [2000, 200, 2000])
    ax = plots.bounds_against_sample_size(trials, ax=Figure().subplots())
    assert len(ax.lines) == 9
    sizes, local = ax.lines[7].get_data()
    large, small, other = (trial.bounds.local_bound[2] for trial in trials)
    assert list(sizes) == [200, 2000]
    np.testing.assert_allclose(local, [small, (large + other) / 2], rtol=1e-6)
    with pytest.raises(jbop.InputError, match="trials"):
        plots.bounds_against_sample_size([])
