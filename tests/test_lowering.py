"""Every public pure function lowers for GPUs and TPUs: here, or in a test of its own package."""

import jax
import pytest

from jbop import limits, losses, stats
from tests.lowering import CALLS, code_of, lower, never_lowered


@pytest.mark.parametrize("function", CALLS, ids=lambda function: function.__name__)
def test_it_lowers_for_cuda_and_tpu(function):
    # Enough rows for the paths that work in blocks.
    rows = [jax.ShapeDtypeStruct((1_000_001,), kind) for kind in ("float32", "int32")]
    _, called = lower(CALLS[function], *rows)
    assert code_of(function) in called


@pytest.mark.parametrize("module", [losses, stats], ids=lambda module: module.__name__)
def test_no_public_pure_function_is_missed(module):
    assert never_lowered(module) == []


def test_a_function_that_is_named_but_not_called_is_missed():
    _, called = lower(lambda x: (limits.tv_bound, limits.min_epsilon)[0](limits.Gaussian(x), x, 9), 0.1)
    missed = never_lowered(limits, called)
    assert "min_epsilon" in missed
    assert "tv_bound" not in missed
