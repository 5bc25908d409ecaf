"""What an accelerator would run: its values here, and its sizes and precision in the lowered program."""

import math
import re
from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jbop
from jbop import explain
from jbop._platform import CPU, GPU
from tests.explain.models import BASELINE, X, masked_rows, score, scores

WIDTH = 211  # Of the hidden layer. No other size in a program is this.

CALLS = {
    "integrated_gradients": lambda model, x: explain.integrated_gradients(model, x, "zero"),
    "gradient_x_input": lambda model, x: explain.gradient_x_input(model, x, "zero"),
    "completeness_error": lambda model, x: explain.completeness_error(model, x, x, baseline="zero"),
    "shapley_values": lambda model, x: explain.shapley_values(jax.random.key(0), model, x, "zero"),
    "sufficiency": lambda model, x: explain.sufficiency(model, x, x, 2, baseline="zero", loss="squared"),
    "cost_curves": lambda model, x: (
        explain.cost_curves(model, x, x, baseline="zero", loss="squared").sufficiency
    ),
}


def network(row, width=WIDTH):
    return jnp.tanh(row @ jnp.ones((len(row), width))) @ jnp.ones(width)


def lowered(function, shape, platform="cuda"):
    x = jax.ShapeDtypeStruct(shape, jnp.float32)
    return jax.export.export(jax.jit(function), platforms=[platform])(x).mlir_module()


def most_evaluations(text, width=WIDTH):
    shapes = re.findall(rf"tanh .*tensor<([\dx]+)x{width}xf32>", text)
    return max(math.prod(map(int, shape.split("x"))) for shape in shapes)


def products(text):
    return re.findall(r"stablehlo\.(?:dot_general|convolution).*", text)


@pytest.mark.parametrize("name", ["integrated_gradients", "shapley_values", "cost_curves"])
@pytest.mark.parametrize(("platform", "record"), [("cuda", GPU), ("cpu", CPU)])
def test_ten_thousand_rows_fill_a_platforms_block(name, platform, record):
    text = lowered(lambda x: CALLS[name](network, x), (10_000, 89), platform)
    assert record.evaluations_at_once / 2 < most_evaluations(text) <= record.evaluations_at_once


@pytest.mark.parametrize("name", ["integrated_gradients", "shapley_values", "cost_curves"])
def test_a_large_model_of_a_few_features_gets_smaller_blocks(name):
    width = 100_003
    text = lowered(lambda x: CALLS[name](lambda row: network(row, width), x), (10_000, 6))
    assert GPU.values_at_once / 64 < width * most_evaluations(text, width) <= GPU.values_at_once / 2


def test_an_accelerator_ranks_features_without_a_loop():
    assert "while" not in lowered(lambda x: explain.top_r_mask(x, 3), (10_000, 89))


def test_constant_rows_are_not_worked_through_by_the_compiler(run_as):
    run_as(GPU)

    def compiled(function):
        return jax.jit(function).lower().compile().as_text()

    assert " sort(" in compiled(lambda: explain.top_r_mask(X, 2))
    assert " cosine(" in compiled(lambda: CALLS["gradient_x_input"](lambda row: jnp.sin(row).sum(), X))


def test_an_accelerators_blocks_give_the_same_values(run_as):
    attributions = np.round(X)  # Many ties.

    def results():
        curves = explain.cost_curves(score, X, attributions, baseline=BASELINE, loss="squared")
        return (
            explain.integrated_gradients(scores, X, BASELINE, steps=8, target=np.arange(20) % 3),
            explain.shapley_values(jax.random.key(0), score, X, BASELINE, num_orders=6),
            np.array([curves.sufficiency, -curves.incomprehensiveness]),
        )

    run_as(CPU)
    expected = results()
    # Three rows with all their points, which leaves a short last block; one row with half of its orders.
    run_as(replace(GPU, evaluations_at_once=25))
    found = results()
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-5, rtol=1e-5)
    masked = np.array([masked_rows(X, attributions, r, BASELINE) for r in range(7)]).swapaxes(0, 1)
    np.testing.assert_allclose(found[2], (score(masked, np) - score(X, np)) ** 2, atol=1e-5, rtol=1e-5)


@jax.custom_vjp
def mixed(row):
    return row @ jnp.eye(len(row))


mixed.defvjp(lambda row: (mixed(row), None), lambda _, change: (change @ jnp.eye(len(change)),))


@jax.jit
def convolutional(row):
    smoothed = jax.lax.conv(mixed(row)[None, None], jnp.ones((1, 1, 3)), (1,), "SAME")
    return network(smoothed.ravel())


@pytest.mark.parametrize("name", CALLS)
def test_every_product_of_a_model_is_at_full_precision_forward_and_backward(name):
    assert "HIGHEST" not in lowered(convolutional, (6,))
    with jax.default_matmul_precision("bfloat16"):
        found = products(lowered(lambda x: CALLS[name](convolutional, x), X.shape))
    assert len(found) >= 4
    assert [line for line in found if "HIGHEST" not in line] == []


def test_the_gradient_of_a_cost_is_at_full_precision_too():
    found = products(lowered(jax.grad(lambda x: CALLS["sufficiency"](network, x).sum()), X.shape))
    assert len(found) > 4
    assert [line for line in found if "HIGHEST" not in line] == []


@pytest.mark.parametrize("attributions", ["integrated_gradients", "gradient_x_input", "shapley"])
def test_an_audit_compiles_no_product_that_rounds(attributions, tmp_path):
    models = [jbop.JaxModel(score, X, baseline="zero", attributions=attributions) for _ in range(2)]
    jax.config.update("jax_dump_ir_to", str(tmp_path))
    try:
        jbop.audit_explanations(*models, np.arange(20) % 2, r=2, loss="squared")
    finally:
        jax.config.update("jax_dump_ir_to", "")
    found = [line for program in tmp_path.iterdir() for line in products(program.read_text())]
    assert len(found) >= 8
    assert [line for line in found if "HIGHEST" not in line] == []
