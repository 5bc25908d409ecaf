import jax
import jax.numpy as jnp
import pytest

from jbop._platform import CPU, GPU, TPU, by_platform


def scaled_by_block(x):
    return by_platform(lambda platform: platform.weights_per_tile + platform.rows_per_block, jnp.multiply, x)


@pytest.mark.parametrize(("name", "platform"), [("cpu", CPU), ("cuda", GPU), ("rocm", GPU), ("tpu", TPU)])
def test_each_platform_is_lowered_with_its_own_record_alone(name, platform):
    text = jax.export.export(jax.jit(scaled_by_block), platforms=[name])(1).mlir_module()
    sizes = {each: each.weights_per_tile + each.rows_per_block for each in (CPU, GPU, TPU)}
    assert [each for each, size in sizes.items() if f"dense<{size}>" in text] == [platform]


def test_plans_that_agree_leave_no_branch():
    def scaled(x):
        return by_platform(lambda platform: min(platform.rows_per_block, 10), jnp.multiply, x)

    assert [step.primitive.name for step in jax.make_jaxpr(scaled)(1).eqns] == ["mul"]


def test_any_record_can_be_run_here(run_as):
    for platform in (CPU, GPU):
        run_as(platform)
        assert jax.jit(scaled_by_block)(1) == platform.weights_per_tile + platform.rows_per_block
