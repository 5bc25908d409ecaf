"""Where a host audit runs. The CPU's four virtual devices stand in for accelerators."""

import multiprocessing
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jbop
from jbop.auditing.devices import audit_device
from jbop.auditing.jobs import audit as audit_job
from jbop.auditing.summaries import reduction, resident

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


@pytest.fixture
def as_on_a_gpu(monkeypatch):
    """Any JAX array counts as a GPU's. Returns a list with an entry for each time that rows were read on the host."""
    read, read_models = [], audit_job.read_models

    def spy(*arguments):
        read.append(arguments)
        return read_models(*arguments)

    monkeypatch.setattr(resident, "is_on_gpu", lambda column: isinstance(column, jax.Array))
    monkeypatch.setattr(audit_job, "read_models", spy)
    return read


def single_precision_rows():
    rng = np.random.default_rng(1)
    y, generic, personalized = rng.integers(2, size=600), *rng.random((2, 600), np.float32)
    generic[0] = 0.7
    site = rng.choice([-3, 0, 4], 600).astype(np.int8)
    return y, generic, personalized, {"site": site, "smokes": (rng.random(600) < 0.5) & (site != 4)}


def assert_same_audit(found, expected):
    assert (found.summary, found.notes, found.rows) == (expected.summary, expected.notes, expected.rows)
    assert (found.unobserved, found.settings) == (expected.unobserved, expected.settings)
    assert repr([group.key for group in found.groups]) == repr([group.key for group in expected.groups])
    for name in ("n", "generic", "bop", "low", "high"):
        figures = (
            [getattr(group, name) for group in (*each.groups, each.overall)] for each in (found, expected)
        )
        np.testing.assert_allclose(*figures, rtol=1e-9)


@pytest.mark.parametrize(
    "options",
    [{"loss": "log", "depth": 2}, {"metric": "f1", "threshold": 0.7}, {"loss": "log", "weights": True}],
)
def test_rows_on_a_gpu_are_summed_there_in_float64(as_on_a_gpu, options):
    rows = single_precision_rows()
    if options.get("weights"):  # one group is left with no weight at all
        options = options | {"weights": np.where(rows[3]["site"] == 4, 0, rows[1] + 1)}
    on_device = jax.tree.map(lambda x: jnp.asarray(x) if isinstance(x, np.ndarray) else x, (rows, options))
    found = jbop.audit(*on_device[0], **on_device[1])
    assert not as_on_a_gpu
    assert_same_audit(found, jbop.audit(*rows, **options))


def test_text_labels_beside_rows_on_a_gpu_and_rows_that_need_the_host(as_on_a_gpu):
    _, generic, personalized, groups = single_precision_rows()
    names = np.where(groups["smokes"], "yes", "no")
    found = jbop.audit_losses(jnp.asarray(generic), jnp.asarray(personalized), names)
    assert not as_on_a_gpu
    assert_same_audit(found, jbop.audit_losses(generic, personalized, names))

    spoilt = jnp.asarray(generic).at[5].set(jnp.nan), jnp.asarray(personalized), names
    with pytest.raises(jbop.InputError, match=r"first at row 5\): 1 missing value"):
        jbop.audit_losses(*spoilt)
    assert jbop.audit_losses(*spoilt, missing="drop").rows["dropped"] == 1


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_fork_after_an_audit_is_told_the_remedy_and_does_not_hang():
    rows = [1.0] * 40, [0.0, 0.5] * 20, [0, 1] * 20
    jbop.audit_losses(*rows)
    with multiprocessing.get_context("fork").Pool(1) as pool, pytest.raises(RuntimeError, match="spawn"):
        pool.apply_async(jbop.audit_losses, rows).get(timeout=60)
