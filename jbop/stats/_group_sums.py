"""Sums by group over one block of rows, in the way that suits the platform."""

from functools import partial

import jax
import jax.numpy as jnp

from jbop._numerics import HIGHEST

# With more groups than this, few rows contend for one address and a one-hot matrix is mostly waste.
_MOST_GROUPS_FOR_PRODUCT = 128


def group_sums(columns: list[jax.Array], group_ids: jax.Array, num_groups: int) -> jax.Array:
    """`[columns, groups]` sums of an even number of columns. Ids run to `num_groups`, which means no group."""
    on_accelerator = by_product if num_groups <= _MOST_GROUPS_FOR_PRODUCT else by_row_scatter
    return jax.lax.platform_dependent(
        columns,
        group_ids,
        cpu=partial(by_paired_scatter, num_groups=num_groups),
        default=partial(on_accelerator, num_groups=num_groups),
    )


def by_paired_scatter(columns: list[jax.Array], group_ids: jax.Array, num_groups: int) -> jax.Array:
    """On a CPU, a complex scatter adds two columns for the price of one, and the pairs run in parallel."""
    slots, size = _slots(group_ids, num_groups)
    sums = []
    for real, imaginary in zip(columns[::2], columns[1::2], strict=True):
        pair = jax.lax.complex(real, imaginary)
        runs = jnp.zeros(size, pair.dtype).at[slots].add(pair, mode="promise_in_bounds")
        total = runs.reshape(-1, num_groups + 1).sum(0)
        sums += [total.real, total.imag]
    return jnp.stack(sums)[:, :num_groups]


def by_row_scatter(columns: list[jax.Array], group_ids: jax.Array, num_groups: int) -> jax.Array:
    slots, size = _slots(group_ids, num_groups)
    runs = jax.ops.segment_sum(jnp.stack(columns, 1), slots, size)
    return runs.reshape(-1, num_groups + 1, len(columns)).sum(0).T[:, :num_groups]


def by_product(columns: list[jax.Array], group_ids: jax.Array, num_groups: int) -> jax.Array:
    """On an accelerator, scatters into a few addresses serialise, and a matrix product does not."""
    values = jnp.stack(columns)
    finite = jnp.isfinite(values)
    # 0 × NaN would spread one bad row to every group, so bad rows are counted apart.
    terms = jnp.concatenate([jnp.where(finite, values, 0), (~finite).astype(values.dtype)])
    members = jax.nn.one_hot(group_ids, num_groups, dtype=values.dtype)
    sums, bad_rows = jnp.split(jnp.matmul(terms, members, precision=HIGHEST), 2)
    return jnp.where(bad_rows > 0, jnp.nan, sums)


def _slots(group_ids: jax.Array, num_groups: int) -> tuple[jax.Array, int]:
    """Give each short run of rows its own accumulators, since a long running sum loses float32 digits."""
    run = min(max(1 << 10, 1 << (8 * num_groups - 1).bit_length()), 1 << 16)
    rows = len(group_ids)
    run_of_row = jax.lax.div(jnp.arange(rows, dtype=jnp.int32), jnp.int32(run))
    return run_of_row * (num_groups + 1) + group_ids, max(1, -(-rows // run)) * (num_groups + 1)
