"""The command as a process: its start and its end."""

import gzip
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import jbop

FLAGS = "--label y --generic p0 --personalized p1 --group g"


def python(*arguments, **environment):
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("JAX_")}
    return subprocess.run(
        [sys.executable, *arguments], capture_output=True, text=True, env=inherited | environment
    )


def test_help_and_version_import_nothing_heavy(run):
    done = python("-X", "importtime", "-m", "jbop", "audit", "--help")
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert (done.returncode, "examples:" in done.stdout, "argparse" in imported) == (0, True, True)
    assert not imported & {"jax", "numpy", "duckdb", "pyarrow"}
    assert run("--version").out == f"jbop {jbop.__version__}\n"


def test_without_the_extra_the_message_says_what_to_install():
    code = "import sys; sys.modules['pyarrow'] = None; from jbop.app.cli import main; sys.exit(main(sys.argv[1:]))"
    done = python("-c", code, "audit", "rows.csv", *FLAGS.split(), "--loss", "log")
    assert done.returncode == 2
    assert "pip install '.[cli]'" in done.stderr


def audit_one_row(folder, **environment):
    path = folder / "rows.csv.gz"
    path.write_bytes(gzip.compress("g,y,p0,p1\né,1,0,1\n".encode()))
    command = ["-m", "jbop", "audit", path, *FLAGS.split(), "--loss", "brier", "--require", "all_benefit"]
    return python(*command, **environment)


def test_the_program_leaves_no_files_and_survives_an_ascii_terminal(tmp_path):
    done = audit_one_row(tmp_path, HOME=str(tmp_path), XDG_CACHE_HOME=str(tmp_path), PYTHONIOENCODING="ascii")
    assert (done.returncode, "\\xe9" in done.stdout) == (1, True)
    assert [path.name for path in tmp_path.iterdir()] == ["rows.csv.gz"]


def test_the_manuals_settings_make_jax_keep_compiled_code(tmp_path):
    cache = tmp_path / "cache"
    audit_one_row(
        tmp_path, JAX_COMPILATION_CACHE_DIR=str(cache), JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS="0"
    )
    assert list(cache.iterdir())


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_it_quietly_and_leaves_nothing(tmp_path, number):
    os.mkfifo(rows := tmp_path / "rows")
    # A background job inherits that it should ignore SIGINT.
    code = (
        "import signal; signal.signal(2, signal.default_int_handler); from jbop.app.cli import main; main()"
    )
    arguments = ["audit", rows, *FLAGS.split(), "--loss", "log", "--html", tmp_path / "report.html"]
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    process = subprocess.Popen(
        [sys.executable, "-c", code, *arguments], stderr=subprocess.PIPE, env=environment
    )
    with rows.open("w"):  # this waits until the command reads
        process.send_signal(number)
        assert (process.communicate(timeout=60)[1], process.returncode) == (b"", 128 + number)
    assert list(tmp_path.iterdir()) == [rows]


def test_a_signal_waits_for_a_file_to_be_whole(tmp_path):
    code = f"""
import os, pathlib, signal
from jbop.app import _process
_process.prepare_process()
os.fsync = lambda _: signal.raise_signal(signal.SIGTERM)
_process.write_uninterrupted(pathlib.Path({str(tmp_path / "report.html")!r}), "whole")
"""
    assert python("-c", code).returncode == 143
    assert [path.read_text() for path in tmp_path.iterdir()] == ["whole"]


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
def test_a_full_output_is_named(tmp_path):
    (tmp_path / "rows.csv").write_text("g,y,p0,p1\na,1,0,1\n")
    command = [
        sys.executable,
        "-m",
        "jbop",
        "audit",
        tmp_path / "rows.csv",
        *FLAGS.split(),
        "--loss",
        "zero_one",
    ]
    with Path("/dev/full").open("w") as full:
        done = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True)
    assert (done.returncode, "No space left" in done.stderr, "Traceback" in done.stderr) == (2, True, False)
