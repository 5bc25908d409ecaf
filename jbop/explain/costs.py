"""How much the output changes when only the top features are kept, or when they are removed."""

from collections.abc import Callable
from functools import partial
from typing import Literal, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from jbop._errors import InputError
from jbop._numerics import as_float
from jbop._records import record
from jbop.explain.baselines import Baseline, check_attributions, rows_and_baselines
from jbop.explain.blocks import map_rows_with_cases, stack_cases
from jbop.explain.evaluation import Model, as_score, output_of
from jbop.explain.ranking import FeatureIds, as_r, column_ranks, number_features
from jbop.metrics import Metric, SquaredError, ZeroOne

RowLoss: TypeAlias = Callable[[jax.Array, jax.Array], ArrayLike]
Loss: TypeAlias = Literal["squared", "zero_one"] | SquaredError | ZeroOne | RowLoss
Outputs: TypeAlias = Literal["logits", "probabilities", "labels"] | None


@record
class CostCurves:
    """Both costs of every row, at several numbers of top features.

    Attributes:
        r: `[points]`.
        sufficiency: `[points, rows]`.
        incomprehensiveness: `[points, rows]`.
    """

    r: jax.Array
    sufficiency: jax.Array
    incomprehensiveness: jax.Array


def sufficiency(
    model: Model,
    x: ArrayLike,
    attributions: ArrayLike,
    r: ArrayLike,
    *,
    baseline: Baseline,
    loss: Loss,
    outputs: Outputs = None,
    feature_ids: FeatureIds = None,
) -> jax.Array:
    """`loss(h(x), h(x with only its top r features kept))`. Lower is more faithful.

    Args:
        model: `h`, from one row to a scalar or to `[classes]`.
        x: `[rows, columns]`.
        attributions: `[rows, columns]`, ranked as in `top_r_mask`.
        r: A whole number, which may be traced. Above the number of features, it selects them all.
        baseline: What a removed feature becomes: `"zero"`, `"mean"`, a number, `[columns]` or
            `[rows, columns]`.
        loss: `"squared"` (summed over several outputs), `"zero_one"` (1 if the predicted class
            changes), their objects in `jbop.metrics`, or a function from one row's full and masked
            outputs to a scalar.
        outputs: What the model returns, needed for `"zero_one"`. A single one of `"logits"` means
            class 1 above 0, and of `"probabilities"` above ½; of several, the first largest wins.
            `"labels"` are the classes themselves.
        feature_ids: One label for each column. Columns that share a label are one feature.

    Returns:
        `[rows]`, with NaN for a row that has NaN among its attributions or outputs, and for a traced `r` below 0.

    >>> x = jnp.array([[1.0, -3.0]])
    >>> sufficiency(jnp.sum, x, x, 1, baseline="zero", loss="squared").tolist()
    [1.0]
    """
    cost = row_loss(loss, outputs)
    return _masked_losses(model, x, attributions, as_r(r, 0)[None], [True], baseline, cost, feature_ids)[0, 0]


def incomprehensiveness(
    model: Model,
    x: ArrayLike,
    attributions: ArrayLike,
    r: ArrayLike,
    *,
    baseline: Baseline,
    loss: Loss,
    outputs: Outputs = None,
    feature_ids: FeatureIds = None,
) -> jax.Array:
    """`−loss(h(x), h(x with its top r features removed))`, `[rows]`. Lower is more faithful.

    The arguments are those of `sufficiency`.

    >>> x = jnp.array([[1.0, -3.0]])
    >>> incomprehensiveness(jnp.sum, x, x, 1, baseline="zero", loss="squared").tolist()
    [-9.0]
    """
    cost = row_loss(loss, outputs)
    losses = _masked_losses(model, x, attributions, as_r(r, 0)[None], [False], baseline, cost, feature_ids)
    return -losses[0, 0]


def cost_curves(
    model: Model,
    x: ArrayLike,
    attributions: ArrayLike,
    r: ArrayLike | None = None,
    *,
    baseline: Baseline,
    loss: Loss,
    outputs: Outputs = None,
    feature_ids: FeatureIds = None,
) -> CostCurves:
    """Both costs at each of the `[points]` values of `r`: by default, from none to all features.

    It equals `vmap` of `sufficiency` and `incomprehensiveness` over `r`, and takes their
    arguments, but the model's working memory is bounded, however many points there are.

    >>> x = jnp.array([[1.0, -3.0]])
    >>> cost_curves(jnp.sum, x, x, baseline="zero", loss="squared").sufficiency.tolist()
    [[4.0], [1.0], [0.0]]
    """
    x, baseline = rows_and_baselines(x, baseline)
    r = as_r(np.arange(number_features(feature_ids, x.shape[1]).max() + 2) if r is None else r, 1)
    cost = row_loss(loss, outputs)
    kept, removed = _masked_losses(model, x, attributions, r, [True, False], baseline, cost, feature_ids)
    return CostCurves(r, kept, -removed)


def row_loss(loss: Loss, outputs: Outputs) -> RowLoss:
    """The function that compares one row's full and masked outputs."""
    if outputs not in (None, "logits", "probabilities", "labels"):
        raise InputError(f"must be 'logits', 'probabilities' or 'labels', not {outputs!r}", "outputs")
    if isinstance(loss, Metric):
        loss = _name_of(loss)
    if callable(loss):
        return partial(_own_loss, loss)
    if loss == "squared":
        return lambda full, masked: jnp.sum((full - masked) ** 2)
    if loss != "zero_one":
        raise InputError(f"must be 'squared', 'zero_one' or a function, not {loss!r}", "loss")
    if outputs is None:
        raise InputError(
            "the 'zero_one' loss must be told if the model returns 'logits', 'probabilities' or 'labels'",
            "outputs",
        )
    return partial(_class_changes, outputs)


def _name_of(loss: Metric) -> Literal["squared", "zero_one"]:
    if type(loss) is SquaredError:
        return "squared"
    if type(loss) is not ZeroOne:
        raise InputError(
            f"must be SquaredError() or ZeroOne(), or a function, not {type(loss).__name__}", "loss"
        )
    if loss.threshold != 0.5:
        raise InputError("compares the model's own classes, so it takes no threshold", "loss")
    return "zero_one"


def _own_loss(loss: RowLoss, full: jax.Array, masked: jax.Array) -> jax.Array:
    value = as_score(loss(full, masked), full.dtype)
    if value.size != 1:
        raise InputError(f"must return one number for a row, not shape {value.shape}", "loss")
    return value.reshape(())


def _class_changes(outputs: str, full: jax.Array, masked: jax.Array) -> jax.Array:
    def predicted(output: jax.Array) -> jax.Array:
        if outputs == "labels":
            return output
        return jnp.argmax(output) if output.ndim else output > (0 if outputs == "logits" else 0.5)

    changed = jnp.any(predicted(full) != predicted(masked)).astype(full.dtype)
    return jnp.where(jnp.any(jnp.isnan(full) | jnp.isnan(masked)), jnp.nan, changed)


def _masked_losses(
    model: Model,
    x: ArrayLike,
    attributions: ArrayLike,
    r: jax.Array,
    keep_top: list[bool],
    baseline: Baseline,
    cost: RowLoss,
    feature_ids: FeatureIds,
) -> jax.Array:
    """`[len(keep_top), len(r), rows]` losses, with the top features kept (True) or removed (False)."""
    x, baselines = rows_and_baselines(x, baseline)
    attributions = as_float(attributions)
    check_attributions(attributions.shape, x.shape)
    features = number_features(feature_ids, x.shape[1])
    cases = jnp.repeat(jnp.array(keep_top), len(r)), jnp.tile(r, len(keep_top))

    def losses(at_once: int, row: jax.Array, start: jax.Array, attributions: jax.Array) -> jax.Array:
        full, ranks = output_of(model, row), column_ranks(attributions, features)

        def loss(case: tuple[jax.Array, jax.Array]) -> ArrayLike:
            keep, size = case
            kept = (ranks < size) == keep
            # With nothing changed the outputs are equal, however the two calls were rounded.
            unchanged = jnp.all(kept | (row == start))
            masked = jnp.where(unchanged, full, output_of(model, jnp.where(kept, row, start)))
            return jnp.where(size < 0, jnp.nan, cost(full, masked))

        return jnp.where(jnp.isnan(attributions).any(), jnp.nan, stack_cases(loss, cases, at_once))

    by_row = map_rows_with_cases(losses, x, baselines, attributions, cases=len(keep_top) * len(r))
    return by_row.T.reshape(len(keep_top), len(r), len(x))
