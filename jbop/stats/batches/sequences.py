"""Losses of shape `[batch, tokens]`, as one row for each sequence."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from jbop._checks import as_checkable, checked_mask, require_shape
from jbop._errors import InputError
from jbop._numerics import as_float


def sequences_as_rows(
    columns: Sequence[jax.Array], group_ids: ArrayLike, weights: ArrayLike | None, mask: ArrayLike | None
) -> tuple[list[jax.Array], Any]:
    """Each float column as `[rows]`, and the rows' weights, which are 0 where the mask leaves nothing.

    A sequence's tokens share its topic and its author, so they are not independent. It becomes one row: the mean
    of its tokens, weighted by their number. A group's mean is then still its mean over tokens, but its standard
    error counts sequences. Columns that are `[rows]` already stay as they are.
    """
    shape = columns[0].shape
    if len(shape) not in (1, 2):
        raise InputError(f"must have shape [rows] or [batch, tokens], not {list(shape)}", "losses")
    if len(shape) == 2:
        require_shape(group_ids, shape[:1], "group_ids")
    if weights is not None:
        require_shape(weights, shape[:1], "weights")
    if mask is None:
        return [column if column.ndim == 1 else column.mean(1) for column in columns], weights

    mask = jnp.asarray(checked_mask(mask, shape))
    lengths = mask if mask.ndim == 1 else mask.sum(1)
    # Padding may hold NaN, so it is replaced rather than multiplied by 0.
    rows = [jnp.where(mask, column, 0) for column in columns]
    if mask.ndim == 2:
        rows = [tokens.sum(1) / jnp.maximum(lengths, 1).astype(tokens.dtype) for tokens in rows]
    lengths = lengths.astype(rows[0].dtype)
    if weights is None:
        return rows, lengths
    return rows, lengths * jnp.where(lengths > 0, as_float(weights).astype(lengths.dtype), 0)


def checked_rows(
    losses: jax.Array, group_ids: ArrayLike, weights: ArrayLike | None, mask: ArrayLike | None
) -> tuple[jax.Array, Any, Any]:
    """The losses, weights and mask, each `[rows]`. A mask stays one, since a row that it hides may have any id."""
    if losses.ndim == 2:
        (losses,), weights = sequences_as_rows([losses], group_ids, weights, mask)
        mask = None if mask is None else as_checkable(mask, "mask").any(1)
    require_shape(losses, ("rows",), "losses")
    if weights is not None:
        require_shape(weights, losses.shape, "weights")
    return losses, weights, mask
