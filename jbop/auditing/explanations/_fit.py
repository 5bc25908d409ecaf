"""One trained model on the audited rows: its attributions, its costs, and how far rounding could move them."""

from bisect import bisect_left
from dataclasses import replace
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

from jbop._errors import InputError
from jbop._numerics import safe_divide
from jbop.auditing.explanations._model import ExplainedModel, ModelInput, check_finite
from jbop.auditing.inputs.checked_rows import CheckedRows
from jbop.auditing.inputs.subgroups import intersection, subsets_of
from jbop.explain.costs import Loss, Outputs, row_loss
from jbop.explain.ranking import rank_rows
from jbop.stats.units import rounding_of

# A model is taken to lose at most four digits when large terms cancel.
_MOST_CANCELLATION = 1e4


class ExplainedFit:
    """A model that has been run on the rows that count, and explained.

    Attributes:
        attributions: `[rows, *a row's shape]`.
        rounding: The relative precision of the outputs.
        ignored: The name of a column that moves the output, yet has no attribution in any row; or None.
        coded: The name of a column that cannot be removed for one group and always can for another; or None.
    """

    def __init__(
        self,
        model: ExplainedModel,
        data: ModelInput,
        rows: CheckedRows,
        loss: Loss,
        compares_classes: bool,
        seed: int,
    ) -> None:
        if rows.kept is not None:
            data = replace(data, **{field: array[rows.kept] for field, array in data.by_row.items()})
        x = data.x
        baseline = data.layout.mean(x, rows.weights) if data.baseline is None else data.baseline
        baselines = np.broadcast_to(baseline.astype(x.dtype), x.shape)
        self._predict = model._predictor(data.layout, x, baselines)
        self._compare = partial(_row_losses, loss, model.outputs)
        self._differs = x != baselines

        outputs = self._predict(np.ones(x.shape, bool))
        self.full = outputs.astype(float)
        model._check_outputs(self.full, compares_classes)
        self.rounding = rounding_of(np.dtype(float)) if compares_classes else _precision(x, outputs)
        self._compares_classes, self._inner_size = compares_classes, _inner_size(x, self.full)

        if data.attributions is None:
            attributions = check_finite(
                model._attribute(data, baselines, self.full, seed), "among the row's attributions"
            )
        else:
            attributions = _of_predicted_class(data.attributions, self.full)
        self.attributions = attributions.reshape(len(x), *data.layout.shape[1:])
        with jax.enable_x64(True):
            self._ranks = np.asarray(rank_rows(attributions, data.features))
        # Shapley values come from removing features, so they overlook none but by chance.
        is_sampled = isinstance(model.attributions, str) and model.attributions == "shapley"
        column = None if is_sampled else self._ignored_column(attributions, data.features)
        self.ignored = None if column is None else data.layout.column_name(column)
        column = _coded_column(self._differs, data.features, rows)
        self.coded = None if column is None else data.layout.column_name(column)

    def costs(self, r: int) -> np.ndarray:
        """`[2, 2, rows]`: for sufficiency and then incomprehensiveness, the cost and its possible rounding error."""
        (kept, kept_error), (removed, removed_error) = map(self._losses, (self._ranks < r, self._ranks >= r))
        return np.array([(kept, kept_error), (-removed, removed_error)])

    def _masked(self, kept: np.ndarray) -> np.ndarray:
        # With nothing changed the outputs are equal, however the two calls were rounded.
        changed = (~kept & self._differs).any(axis=1)
        masked = (
            np.where(changed, self._predict(kept).astype(float).T, self.full.T).T
            if changed.any()
            else self.full
        )
        return check_finite(masked, "once some features are at the baseline")

    def _losses(self, kept: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        full, masked = self.full, self._masked(kept)
        with jax.enable_x64(True):
            losses = check_finite(np.asarray(self._compare(full, masked)), "as a cost")
            if self._compares_classes:  # A class is the model's decision, however narrowly it was taken.
                return losses, np.zeros_like(losses)
            # A cost is a difference of outputs, so its error follows their size and not its own.
            first, second = (
                np.clip((masked - full) / 2, -error, error) for error in map(self._error, (full, masked))
            )
            return losses, np.nan_to_num(
                abs(np.asarray(self._compare(full + first, masked - second)) - losses)
            )

    def _error(self, outputs: np.ndarray) -> np.ndarray:
        inner = np.minimum(self._inner_size, _MOST_CANCELLATION * abs(outputs))
        return self.rounding * abs(outputs) + min(self.rounding, rounding_of(np.dtype(np.float32))) * inner

    def _ignored_column(self, attributions: np.ndarray, features: np.ndarray) -> int | None:
        uncredited = np.setdiff1d(features, features[attributions.any(axis=0)])
        rows = np.arange(len(self.full))
        explained = rows, self.full.reshape(len(rows), -1).argmax(1)

        def moves_output(count: int) -> bool:
            kept = np.broadcast_to(~np.isin(features, uncredited[:count]), attributions.shape)
            changes = abs(self._masked(kept) - self.full).reshape(len(rows), -1)[explained]
            return bool(changes.max() > 1e-4 * abs(self.full).max())

        if not moves_output(len(uncredited)):
            return None
        count = bisect_left(range(len(uncredited)), True, key=moves_output)
        return int(np.argmax(features == uncredited[count - 1]))


@partial(jax.jit, static_argnums=(0, 1))
def _row_losses(loss: Loss, outputs: Outputs, full: jax.Array, masked: jax.Array) -> jax.Array:
    return jnp.asarray(jax.vmap(row_loss(loss, outputs))(full, masked))


def _coded_column(differs: np.ndarray, features: np.ndarray, rows: CheckedRows) -> int | None:
    """The first column of a feature that is at its baseline in all rows of one group, and in none of another."""
    order = np.argsort(features, kind="stable")
    starts = np.flatnonzero(np.diff(features[order], prepend=-1))
    can_remove = np.logical_or.reduceat(differs[:, order], starts, axis=1)
    in_none = np.zeros(len(starts), bool)
    in_all = np.zeros(len(starts), bool)
    names = tuple(rows.group_labels)
    for subset in [names] if rows.options.depth is None else subsets_of(names, rows.options.depth)[1:]:
        ids = intersection(rows.group_labels, subset).ids
        by_group = np.argsort(ids, kind="stable")
        firsts = np.unique(ids[by_group], return_index=True)[1]
        in_none |= ~np.logical_or.reduceat(can_remove[by_group], firsts).all(0)
        in_all |= np.logical_and.reduceat(can_remove[by_group], firsts).any(0)
    coded = order[starts[in_none & in_all]]
    return int(coded.min()) if len(coded) else None


def _precision(x: np.ndarray, outputs: np.ndarray) -> float:
    """The coarsest that the model is seen to work in. Outputs that all fit float32 were most likely made in it."""
    if jnp.issubdtype(outputs.dtype, jnp.floating) and outputs.itemsize < 4:
        return float(jnp.finfo(outputs.dtype).eps)
    with np.errstate(over="ignore"):
        fits_float32 = (outputs.astype(np.float32) == outputs).all()
    return rounding_of(np.dtype(np.float32) if fits_float32 else x.dtype)


def _inner_size(x: np.ndarray, full: np.ndarray) -> np.ndarray:
    """Of the terms that add up to an output. A column far from 0, such as a year, makes them larger than their sum."""
    known = np.ma.masked_invalid(x)
    distance = safe_divide(np.ma.filled(abs(known.mean(0)), 0), np.ma.filled(known.std(0), 0))
    return np.asarray(min(1 + distance.max(), _MOST_CANCELLATION) * full.std(axis=0))


def _of_predicted_class(attributions: np.ndarray, full: np.ndarray) -> np.ndarray:
    classes, scores = attributions.shape[2], full[0].size
    if classes == 1 or (classes, scores) == (
        2,
        1,
    ):  # Two classes have the same attributions, but for the sign.
        return attributions[..., -1]
    if classes != scores:
        raise InputError(
            f"has values for {classes} classes, but the model returns {scores} a row; pick one class for each row",
            "attributions",
        )
    return attributions[np.arange(len(full)), :, full.argmax(1)]
