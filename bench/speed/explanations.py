"""Integrated Gradients and the whole curve over r, against Captum on CPU PyTorch."""

from collections.abc import Callable
from functools import partial

import jax
import numpy as np
import torch
from captum.attr import IntegratedGradients

from bench.timing import compare, measure, peak_megabytes
from jbop import explain
from jbop.datasets import MLP

Network = Callable[[torch.Tensor], torch.Tensor]

FEATURES, HIDDEN, ROWS, STEPS = 89, (256, 128, 64), 10_000, 50

MEMORY = f"""
import jax, numpy as np, jbop
from jbop.datasets import MLP
model = MLP.init(jax.random.key(0), {FEATURES}, {HIDDEN})
x = np.random.default_rng(0).standard_normal((100_000, {FEATURES}), np.float32)
attributions = jbop.explain.integrated_gradients(model, x, "zero")
jax.block_until_ready(jbop.explain.cost_curves(model, x, attributions, baseline="zero", loss="squared"))
"""


@jax.jit
def with_jbop(model: MLP, x: np.ndarray) -> tuple[jax.Array, jax.Array, jax.Array]:
    attributions = explain.integrated_gradients(model, x, "zero", steps=STEPS)
    curves = explain.cost_curves(model, x, attributions, baseline="zero", loss="squared")
    return attributions, curves.sufficiency, curves.incomprehensiveness


def as_torch(model: MLP) -> torch.nn.Module:
    layers: list[torch.nn.Module] = []
    for weights, biases in model.layers:
        linear = torch.nn.Linear(*weights.shape)
        linear.load_state_dict(
            {"weight": torch.tensor(np.array(weights.T)), "bias": torch.tensor(np.array(biases))}
        )
        layers += [linear, torch.nn.ReLU(inplace=True)]
    return torch.nn.Sequential(*layers[:-1]).eval().requires_grad_(False)


def captum_attributions(network: Network, x: torch.Tensor, rows: int, points: int) -> torch.Tensor:
    """`rows` rows go to each call, which sends `points` points of their paths to the network at once."""
    attribute = partial(IntegratedGradients(network).attribute, n_steps=STEPS, internal_batch_size=points)
    return torch.cat([attribute(block).detach() for block in x.split(rows)])


@torch.inference_mode()
def torch_curves(network: Network, x: torch.Tensor, attributions: torch.Tensor, rows: int) -> torch.Tensor:
    """Captum has neither cost, so the curves are plain PyTorch, with one ranking and one full pass."""
    blocks = []
    for block, scores in zip(x.split(rows), attributions.split(rows), strict=True):
        ranks = scores.abs().argsort(descending=True, stable=True).argsort().float()
        full, points = network(block), []
        for r in range(FEATURES + 1):
            kept = block * (ranks < r)
            points.append(torch.stack([(full - network(kept)) ** 2, -((full - network(block - kept)) ** 2)]))
        blocks.append(torch.stack(points, dim=1)[..., 0])
    return torch.cat(blocks, dim=2)


def fastest(
    work: Callable[..., object], settings: list[tuple], networks: dict[str, Network]
) -> tuple[str, tuple]:
    seconds = {
        (name, setting): measure(partial(work, network, *setting), 1).warm
        for name, network in networks.items()
        for setting in settings
    }
    return min(seconds, key=seconds.__getitem__)


def main() -> None:
    model = MLP.init(jax.random.key(0), FEATURES, HIDDEN)
    x = np.random.default_rng(0).standard_normal((ROWS, FEATURES), np.float32)
    dense, tensor = as_torch(model), torch.tensor(x)
    networks = {"dense": dense, "oneDNN": lambda rows: dense(rows.to_mkldnn()).to_dense()}

    # Each half of the peer's work gets the kernels and blocks at which it is fastest on this machine.
    trial = tensor[:2000]
    path_kernels, path_blocks = fastest(
        lambda network, *blocks: captum_attributions(network, trial[:1000], *blocks),
        [(50, 2500), (1000, 2000), (1000, 5000)],
        networks,
    )
    curve_kernels, curve_blocks = fastest(
        lambda network, rows: torch_curves(network, trial, trial, rows), [(1000,), (2000,)], networks
    )
    peer_results: list[torch.Tensor] = []

    def with_captum() -> None:
        attributions = captum_attributions(networks[path_kernels], tensor, *path_blocks)
        peer_results[:] = (
            attributions,
            *torch_curves(networks[curve_kernels], tensor, attributions, *curve_blocks),
        )

    compare(
        f"Attributions and {FEATURES + 1} values of r, {ROWS:,} rows",
        measure(lambda: with_jbop(model, x), 3),
        {f"Captum ({path_kernels} {path_blocks}, {curve_kernels} {curve_blocks})": measure(with_captum, 3)},
        target=2,
    )
    # Rounding can swap two nearly tied features, or move a point across a kink, so a rare value differs.
    names = ("attributions", "sufficiency", "incomprehensiveness")
    for name, ours, theirs in zip(names, with_jbop(model, x), peer_results, strict=True):
        gaps = np.abs(np.asarray(ours) - theirs.numpy()) / np.abs(ours).max()
        print(
            f"  {name}: {np.mean(gaps < 1e-5):.3%} within 1e-5 of the largest value, worst {gaps.max():.1e}"
        )
        if np.mean(gaps < 1e-5) < 0.99:
            raise SystemExit(f"The {name} differ from the peer's.")
    print(f"100,000 rows: peak memory {peak_megabytes(MEMORY):,.0f} MB (target: under 2,000)")


if __name__ == "__main__":
    main()
