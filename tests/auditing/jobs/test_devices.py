"""Where a host audit runs. The CPU's four virtual devices stand in for accelerators."""

from types import SimpleNamespace

import jax
import numpy as np
import pytest

import jbop
from jbop.auditing.devices import audit_device
from jbop.auditing.summaries import reduction

RNG = np.random.default_rng(0)
COSTS = (*RNG.random((2, 200)), RNG.integers(2, size=200))


@pytest.fixture
def devices_used(monkeypatch):
    used, add_tile = set(), reduction._add_tile

    def spy(*arguments):
        totals = add_tile(*arguments)
        used.update(totals.worst.devices())
        return totals

    monkeypatch.setattr(reduction, "_add_tile", spy)
    return used


def test_it_runs_on_the_cpu_unless_the_caller_chooses_a_device(devices_used):
    cpu, chosen = jax.devices("cpu")[0], jax.devices()[-1]
    by_default = jbop.audit_losses(*COSTS)
    assert devices_used == {cpu}
    with jax.default_device(chosen):
        elsewhere = jbop.audit_losses(*COSTS)
    assert devices_used == {cpu, chosen}
    assert elsewhere.gamma.low == pytest.approx(by_default.gamma.low, rel=1e-9)


@pytest.mark.parametrize("tpu", ["tpu", SimpleNamespace(platform="tpu")])
def test_a_tpu_is_declined_aloud(tpu):
    with pytest.warns(UserWarning, match="needs float64"):
        assert audit_device(tpu).platform == "cpu"


@pytest.mark.parametrize("method", ["guarded", "bootstrap"])
def test_the_transfer_guard_does_not_matter(method):
    def work():
        audit = jbop.audit_losses(*COSTS, method=method, epsilon=0.05)
        return str(audit), str(jbop.plan(audit, epsilon=0.05))

    expected = work()
    with jax.transfer_guard("disallow"):
        assert work() == expected


def test_under_jit_it_names_the_pure_function():
    with pytest.raises(jbop.InputError, match=r"jbop\.stats\.audit"):
        jax.jit(jbop.audit_losses)(*COSTS)
