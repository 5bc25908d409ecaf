"""How often an audit of two equal language models gives a verdict: `python -m bench.sequences [--trials 2000]`.

A token's benefit is its sequence's effect plus its own noise. Every group's true mean over tokens is 0, so any
verdict is false. The level is 5%.
"""

import argparse
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np

from jbop import stats

GROUPS, TOKENS, TRIALS_AT_ONCE = 4, 128, 100

Draw = Callable[[np.random.Generator, tuple[int, int]], tuple[np.ndarray, np.ndarray]]
"""The sequences' lengths and effects."""


def even_lengths(rng: np.random.Generator, shape: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
    return rng.integers(1, TOKENS + 1, shape), rng.normal(size=shape)


def skewed(rng: np.random.Generator, shape: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
    lengths = np.ceil(rng.lognormal(np.log(12), 1, shape)).clip(max=TOKENS)
    return lengths, rng.exponential(size=shape) - 1


def long_ones_gain(rng: np.random.Generator, shape: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
    lengths = rng.integers(1, TOKENS + 1, shape)
    length_of_a_tokens_sequence = (2 * TOKENS + 1) / 3  # on average
    return lengths, 3 * (lengths - length_of_a_tokens_sequence) / TOKENS + rng.normal(size=shape)


def rare_long_ones_gain(rng: np.random.Generator, shape: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
    is_long = rng.random(shape) < 0.02
    short_effect = -0.02 * TOKENS / (0.98 * 4)
    lengths = np.where(is_long, TOKENS, rng.integers(1, 8, shape))
    return lengths, np.where(is_long, 1, short_effect) + rng.normal(size=shape)


CASES: dict[str, Draw] = {
    "Even lengths, normal effects": even_lengths,
    "Lognormal lengths, skewed effects": skewed,
    "Long sequences gain and short ones lose": long_ones_gain,
    "2% of sequences hold 40% of the tokens, and only they gain": rare_long_ones_gain,
}


@jax.jit
@jax.vmap
def gives_a_verdict(benefits: jax.Array, mask: jax.Array) -> jax.Array:
    """With a sequence as the unit, and with the tokens flattened."""
    ids = jnp.arange(len(benefits)) % GROUPS
    zeros = jnp.zeros_like(benefits)
    by_sequence = stats.audit(benefits, zeros, ids, GROUPS, mask=mask)
    flattened = stats.audit(
        benefits.ravel(), zeros.ravel(), jnp.where(mask, ids[:, None], -1).ravel(), GROUPS
    )
    return jnp.stack([by_sequence.verdict, flattened.verdict]) != stats.VERDICTS.index("undecided")


def rates(draw: Draw, sequences: int, trials: int) -> np.ndarray:
    rng = np.random.default_rng(0)
    found = []
    for _ in range(0, trials, TRIALS_AT_ONCE):
        lengths, effects = draw(rng, (TRIALS_AT_ONCE, GROUPS * sequences))
        benefits = effects[..., None].astype(np.float32) + rng.standard_normal(
            (*effects.shape, TOKENS), np.float32
        )
        found.append(gives_a_verdict(benefits, np.arange(TOKENS) < lengths[..., None]))
    return np.concatenate(found).mean(0)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=2000)
    trials = parser.parse_args().trials
    print("| False verdicts | 40 sequences a group | 200 | 200, flattened |\n|---|--:|--:|--:|")
    for name, draw in CASES.items():
        few, many = (rates(draw, sequences, trials) for sequences in (40, 200))
        print(f"| {name} | {few[0]:.1%} | {many[0]:.1%} | {many[1]:.0%} |", flush=True)
