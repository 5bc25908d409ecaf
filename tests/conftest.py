import os
from contextlib import ExitStack

import jax
import jaxlib
import pytest

from jbop import _platform
from tests.tracing import traced_anew

# Four virtual devices for the sharding tests, and no silent broadcasting in any test.
jax.config.update("jax_num_cpu_devices", 4)
jax.config.update("jax_numpy_rank_promotion", "raise")


def pytest_addoption(parser):
    parser.addoption(
        "--quick-compile", action="store_true", help="compile in a third of the time, to slower code"
    )


def pytest_configure(config):
    if config.getoption("quick_compile"):
        jax.config.update("jax_disable_most_optimizations", True)
        if jaxlib.__version__.startswith("0.10."):  # a version that lacks the flag would abort
            os.environ["XLA_FLAGS"] = os.environ.get("XLA_FLAGS", "") + " --xla_cpu_use_fusion_emitters=false"


@pytest.fixture
def four_devices():
    if jax.device_count() < 4:
        pytest.skip("this accelerator has fewer than four devices")


@pytest.fixture
def x64():
    with jax.enable_x64(True):
        yield


@pytest.fixture
def run_as(monkeypatch):
    """`run_as(GPU)` makes every platform take that record's branch for the rest of the test.

    `dataclasses.replace` gives a record with blocks that a few rows fill.
    """

    def run_as(platform):
        for name in _platform.PLATFORMS:
            monkeypatch.setitem(_platform.PLATFORMS, name, platform)
        contexts.enter_context(traced_anew())

    with ExitStack() as contexts:
        yield run_as
