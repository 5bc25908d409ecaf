import json
import signal
import subprocess
from pathlib import Path

import jax
import numpy as np
import pytest

import jbop
from examples import two_processes
from tests.auditing.process_worker import GROUPS, SPLIT, table

ROOT = Path(__file__).parents[2]


def run(*arguments):
    """The exit status, output and errors of each of two processes."""
    if not two_processes.gloo_stays_on_loopback():
        pytest.skip("the host's name does not resolve to loopback, so gloo would listen on the network")
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    processes = two_processes.launch(*arguments, cwd=ROOT, encoding="utf-8", **pipes)
    try:
        outputs = [process.communicate(timeout=120) for process in processes]
    finally:
        for process in processes:
            process.kill()
    return [(process.returncode, *output) for process, output in zip(processes, outputs, strict=True)]


@pytest.fixture(scope="module")
def outcomes():
    """For each process, what each of the worker's cases gave. One job runs them all, to start only once."""
    finished = run("-m", "tests.auditing.process_worker")
    assert [status for status, _, _ in finished] == [0, -signal.SIGKILL], finished
    lines = [[line for line in output.splitlines() if line.startswith("{")] for _, output, _ in finished]
    return [{name: value for line in own for name, value in json.loads(line).items()} for own in lines]


@pytest.mark.parametrize(("case", "rows"), [("uneven", None), ("none", SPLIT), ("empty chunk", SPLIT)])
def test_both_processes_get_the_audit_of_all_rows(outcomes, case, rows):
    generic, personalized, ids = (column[:rows] for column in table())
    expected = jbop.audit_losses(generic, personalized, np.array(list("zéa"))[ids]).to_dict()
    first, second = (own[case] for own in outcomes)
    assert first == second
    assert (first["rows"], first["summary"]) == (expected["rows"], expected["summary"])
    for ours, theirs in zip(first["groups"], expected["groups"], strict=True):
        assert ours == {
            k: pytest.approx(x, rel=1e-10) if isinstance(x, float) else x for k, x in theirs.items()
        }


@pytest.mark.parametrize(
    ("case", "first", "second"),
    [
        ("nobody", "InputError: no process has rows", "InputError: no process has rows"),
        ("bad input", "InputError: process 1 had bad input: generic", "InputError: generic"),
        ("wrong type", "InputError: process 1 had bad input: partial", "InputError: partial: must be"),
        ("exception", "RuntimeError: process 1 failed: ZeroDivisionError", "ZeroDivisionError"),
        ("settings", *["InputError: cannot merge parts with different settings: missing"] * 2),
        ("own rows as the table", *["InputError: values: differs between processes"] * 2),
    ],
)
def test_a_fault_in_one_process_stops_both(outcomes, case, first, second):
    assert outcomes[0][case].startswith(first)
    assert outcomes[1][case].startswith(second)


def test_the_survivor_of_a_killed_process_gets_an_error_and_no_audit(outcomes):
    assert outcomes[0]["killed"].startswith("RuntimeError: another process died")
    assert "killed" not in outcomes[1]


@pytest.mark.parametrize("case", ["global arrays", "whole table"])
def test_moments_on_a_mesh_across_the_processes(outcomes, case):
    values, _, ids = table()
    groups = [values[ids == group] for group in range(GROUPS)]
    assert outcomes[0][case] == outcomes[1][case]
    expected = np.transpose([(len(x), x.mean(), x.var(ddof=1)) for x in groups])
    np.testing.assert_allclose(outcomes[0][case], expected, rtol=1e-5)


def test_the_bootstrap_across_the_processes_draws_what_one_device_does(outcomes):
    values, _, ids = table()
    expected = jbop.stats.bootstrap_means(jax.random.key(0), values, ids, GROUPS, 8)
    np.testing.assert_allclose([own["bootstrap"] for own in outcomes], [expected] * 2, rtol=1e-5)


def test_the_example_prints_the_audit_of_the_whole_table():
    finished = run(two_processes.__file__)
    assert [status for status, _, _ in finished] == [0, 0], finished
    rows = jbop.datasets.load_adult_predictions()
    groups = {name: rows[name] for name in ("sex", "race")}
    assert (
        str(jbop.audit(rows["y"], rows["generic"], rows["personalized"], groups, loss="log"))
        in finished[0][1]
    )


def test_the_example_refuses_to_listen_beyond_loopback(monkeypatch):
    monkeypatch.setattr("socket.getaddrinfo", lambda *_: [(2, 1, 6, "", ("192.0.2.1", 0))])
    monkeypatch.setattr("sys.argv", ["two_processes.py"])
    monkeypatch.setattr(two_processes, "launch", lambda *_: pytest.fail("it started the processes"))
    with pytest.raises(SystemExit, match="--beyond-loopback"):
        two_processes.main()


def test_a_process_that_joined_no_job_is_refused():
    with pytest.raises(RuntimeError, match=r"jax\.distributed\.initialize first"):
        jbop.merge_across_processes(None)
