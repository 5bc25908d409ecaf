"""The pure functions on JAX's default device, beside their peers and the time to read their bytes.

It prints a table for docs/performance.md. The targets are for a GPU. A CPU gets smaller sizes, and no targets.
"""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import torch

import jbop
from bench.speed import anchored, localization
from bench.timing import Timing, measure
from jbop import explain, fair, stats
from jbop.datasets import MLP

PLATFORM = jax.default_backend()
# PyTorch has no TPU, where the peers are JAX's alone.
TORCH_DEVICE = {"cpu": "cpu", "gpu": "cuda"}.get(PLATFORM)
ROWS, RESAMPLED_ROWS, EXPLAINED_ROWS = (1 << 24, 10**4, 200) if PLATFORM == "cpu" else (1 << 28, 10**6, 10**4)
GROUPS, DRAWS, BATCH = 64, 1000, 4096
FEATURES, HIDDEN, STEPS = 89, (256, 128, 64), 50

KEYS = jax.random.split(jax.random.key(0), 6)


def report(work: str, ours: Timing, others: dict[str, Timing], target: float | None = None) -> None:
    """One line of the table. The target is for jbop's time over that of the fastest of the others."""
    name, fastest = min(others.items(), key=lambda item: item[1].warm)
    ratio, outcome = ours.warm / fastest.warm, ""
    if target is not None and PLATFORM == "gpu":
        outcome = f"{target:.2f}: {'met' if ratio <= target else 'MISSED'}"
    print(
        f"| {work} | {1e3 * ours.warm:,.2f} ms | {ours.compile:.1f} s | {name} | {1e3 * fastest.warm:,.2f} ms "
        f"| {ratio:.2f} | {outcome} |",
        flush=True,
    )


def measure_jitted(function: Callable[..., object], *arguments: object) -> Timing:
    return measure(partial(jax.jit(function), *arguments), repeats=9)


def measure_torch(function: Callable[..., object], *arguments: jax.Array) -> Timing:
    tensors = [torch.tensor(np.asarray(argument), device=TORCH_DEVICE) for argument in arguments]

    def work() -> None:
        function(*tensors)
        if TORCH_DEVICE == "cuda":
            torch.cuda.synchronize()

    return measure(work, repeats=9)


def random_ids(rows: int, groups: int) -> jax.Array:
    return jax.random.randint(KEYS[0], (rows,), 0, groups)


def moments_beside_peers(groups: int) -> None:
    x, ids = jax.random.normal(KEYS[1], (ROWS,)), random_ids(ROWS, groups)

    def by_segment_sum(x: jax.Array, ids: jax.Array) -> list[jax.Array]:
        return [jax.ops.segment_sum(column, ids, groups) for column in (jnp.ones_like(ids), x, x * x)]

    def by_bincount(x: torch.Tensor, ids: torch.Tensor) -> list[torch.Tensor]:
        return [torch.bincount(ids, column, groups) for column in (None, x, x * x)]

    moments = partial(stats.group_moments, num_groups=groups)
    ours, peers = measure_jitted(moments, x, ids), {"`segment_sum`": measure_jitted(by_segment_sum, x, ids)}
    if TORCH_DEVICE:
        peers["`torch.bincount`"] = measure_torch(by_bincount, x, ids)
    count, total, _ = by_segment_sum(x, ids)
    np.testing.assert_array_equal(moments(x, ids).count, count)
    np.testing.assert_allclose(moments(x, ids).mean, total / count, atol=1e-5)
    report(f"`group_moments`, {groups:,} groups", ours, peers, target=1 / 1.5)
    read = measure_jitted(lambda x, ids: (x.max(), ids.max()), x, ids)
    report("", ours, {"Reading the bytes": read}, target=7)


def more_work_beside_moments() -> None:
    generic, personalized, weights = (jax.random.uniform(key, (ROWS,)) for key in KEYS[1:4])
    benefit, ids = generic - personalized, random_ids(ROWS, GROUPS)
    moments, audit = (partial(function, num_groups=GROUPS) for function in (stats.group_moments, stats.audit))
    base = {f"`group_moments`, {GROUPS} groups": measure_jitted(moments, benefit, ids)}

    gradient = jax.grad(lambda x, ids: moments(x, ids).variance.sum())
    report("Its gradient", measure_jitted(gradient, benefit, ids), base, target=2)
    weighted = measure_jitted(lambda x, ids, w: moments(x, ids, weights=w), benefit, ids, weights)
    report("With weights", weighted, base, target=4)
    extremes = measure_jitted(partial(stats.group_extremes, num_groups=GROUPS), benefit, ids)
    report("`group_extremes`", extremes, base)
    for name, loss_range in (("with a range", (0, 1)), ("without one", None)):
        audited = measure_jitted(partial(audit, loss_range=loss_range), generic, personalized, ids)
        report(f"`stats.audit` {name}", audited, base, target=3)
    on_host = measure(partial(jbop.audit_losses, generic, personalized, ids, loss_range=(0, 1)), repeats=2)
    report("`audit_losses` of arrays on the device", on_host, base)

    crowded_ids = jnp.where(weights < 0.9, 0, random_ids(ROWS, 1 << 16))
    crowded = measure_jitted(partial(stats.group_moments, num_groups=1 << 16), benefit, crowded_ids)
    report("65,536 groups, one with 90% of the rows", crowded, base)


def bootstrap_beside_peers(groups: int) -> None:
    x, ids = jax.random.normal(KEYS[1], (RESAMPLED_ROWS,)), random_ids(RESAMPLED_ROWS, groups)
    tile = RESAMPLED_ROWS // 10

    def by_torch(x: torch.Tensor, ids: torch.Tensor) -> torch.Tensor:
        sums, rates = 0, torch.ones((), device=x.device).expand(tile, DRAWS)
        for values, own in zip(x.split(tile), ids.split(tile), strict=True):
            members = (own == torch.arange(groups, device=x.device)[:, None]).float()
            sums = sums + torch.cat([members, members * values]) @ torch.poisson(rates)
        return sums[groups:] / sums[:groups]

    def by_jax(x: jax.Array, ids: jax.Array) -> jax.Array:
        def of_tile(part: tuple[jax.Array, ...]) -> jax.Array:
            key, values, own = part
            members = jax.nn.one_hot(own, groups, axis=0)
            counts = jax.random.poisson(key, 1, (tile, DRAWS)).astype(float)
            return jnp.matmul(jnp.concatenate([members, members * values]), counts, precision="highest")

        tiles = jax.random.split(KEYS[4], 10), x.reshape(10, tile), ids.reshape(10, tile)
        sums = jax.lax.map(of_tile, tiles).sum(0)
        return sums[groups:] / sums[:groups]

    ours = measure_jitted(lambda x, ids: stats.bootstrap_means(KEYS[4], x, ids, groups, DRAWS), x, ids)
    if TORCH_DEVICE:
        peers = {"`torch.poisson` and a product": measure_torch(by_torch, x, ids)}
    else:
        peers = {"`jax.random.poisson` and a product": measure_jitted(by_jax, x, ids)}
    report(f"`bootstrap_means`, {groups} groups", ours, peers, target=1 / 5)


def plain_attributions(model: MLP, x: jax.Array) -> jax.Array:
    nodes, weights = np.polynomial.legendre.leggauss(STEPS)

    def at(step: jax.Array) -> jax.Array:
        return step[1] * jax.vmap(jax.grad(model))(step[0] * x)

    return x * jax.lax.map(at, jnp.stack([(nodes + 1) / 2, weights / 2], 1)).sum(0)


def plain_curves(model: MLP, x: jax.Array, attributions: jax.Array) -> tuple[jax.Array, jax.Array]:
    ranks, full = abs(attributions).argsort(descending=True).argsort(), model(x)

    def at(r: jax.Array) -> tuple[jax.Array, jax.Array]:
        kept = x * (ranks < r)
        return (full - model(kept)) ** 2, -((full - model(x - kept)) ** 2)

    return jax.lax.map(at, jnp.arange(FEATURES + 1))


def explanations_beside_peers() -> None:
    model, x = MLP.init(KEYS[5], FEATURES, HIDDEN), jax.random.normal(KEYS[1], (EXPLAINED_ROWS, FEATURES))
    attribute = partial(explain.integrated_gradients, baseline="zero", steps=STEPS)
    curves = partial(explain.cost_curves, baseline="zero", loss="squared")
    ours, attributions = measure_jitted(attribute, model, x), attribute(model, x)
    our_curves = measure_jitted(curves, model, x, attributions)
    # jbop does not let the model's products round, so neither does its peer.
    with jax.default_matmul_precision("highest"):
        peer = measure_jitted(plain_attributions, model, x)
        peer_curves = measure_jitted(plain_curves, model, x, attributions)
    report("`integrated_gradients`", ours, {"`lax.map` over the steps": peer}, target=1)
    report("`cost_curves`", our_curves, {"`lax.map` over `r`": peer_curves}, target=1)


def objectives_beside_a_mean() -> None:
    generic, losses = (jax.random.uniform(key, (BATCH,)) for key in KEYS[1:3])
    ids, malfare = random_ids(BATCH, 8), fair.egalitarian()
    objectives = {
        "malfare_objective": lambda x, ids: fair.malfare_objective(malfare, x, ids, 8),
        "no_harm_penalty": lambda x, ids: stats.no_harm_penalty(generic, x, ids, 8, standard_errors=1.0),
    }
    base = {"That of a plain mean": measure_jitted(jax.grad(jnp.mean), losses)}
    for name, objective in objectives.items():
        report(f"The gradient of `{name}`", measure_jitted(jax.grad(objective), losses, ids), base)


if __name__ == "__main__":
    print(
        f"On {jax.devices()[0].device_kind}, with JAX {jax.__version__}: {ROWS:,} rows; {RESAMPLED_ROWS:,} for "
        f"{DRAWS:,} bootstrap draws; {EXPLAINED_ROWS:,} of {FEATURES} features explained; {BATCH:,} in a batch.\n"
    )
    print("| Work | jbop | Compile | Beside | Its time | Times as long | At most |")
    print("|---|--:|--:|---|--:|--:|---|")
    for num_groups in (4, 64, 1024, 65_536):
        moments_beside_peers(num_groups)
    more_work_beside_moments()
    for num_groups in (4, 256):
        bootstrap_beside_peers(num_groups)
    explanations_beside_peers()
    objectives_beside_a_mean()
    print("\nLocalized, then anchored bounds: how many times as fast as peers that run on the host.\n")
    localization.race(localization.BALLS[0], 10**4 if PLATFORM == "cpu" else 10**5, peer_draws=10)
    anchored.race(0.0)
