"""A small multilayer perceptron, so that the demo and the notebooks have models to audit."""

from collections.abc import Sequence
from functools import partial
from itertools import pairwise
from typing import Literal

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from jbop._errors import InputError
from jbop._numerics import HIGHEST, as_float
from jbop._records import record


@record
class MLP:
    """A ReLU network with one output: a logit for a classifier, the prediction for a regressor.

    It is a pytree, so it passes through `jit` and `grad`. Called on one row `[features]` it
    returns a scalar, and on `[rows, features]` it returns `[rows]`, in the precision of its input.

    Attributes:
        layers: The `[inputs, outputs]` weights and `[outputs]` biases of each layer.
    """

    layers: tuple[tuple[jax.Array, jax.Array], ...]

    @classmethod
    def init(cls, key: jax.Array, num_features: int, hidden: Sequence[int] = ()) -> "MLP":
        """Random weights of variance `1/inputs` and zero biases. No hidden layers give a linear model.

        >>> MLP.init(jax.random.key(0), 3, hidden=(8,))(jnp.ones((5, 3))).shape
        (5,)
        """
        shapes = list(pairwise((num_features, *hidden, 1)))
        ends = np.cumsum([inputs * outputs for inputs, outputs in shapes])
        # One draw for all layers: each call to the generator is compiled separately.
        draws = jnp.split(jax.random.normal(key, (int(ends[-1]),)), ends[:-1])
        return cls(
            tuple(
                (draw.reshape(inputs, outputs) / inputs**0.5, jnp.zeros(outputs))
                for draw, (inputs, outputs) in zip(draws, shapes, strict=True)
            )
        )

    def __call__(self, x: ArrayLike) -> jax.Array:
        values = as_float(x)
        for depth, (weights, biases) in enumerate(self._as_type(values.dtype).layers):
            values = jnp.matmul(jax.nn.relu(values) if depth else values, weights, precision=HIGHEST)
            values += jnp.broadcast_to(biases, values.shape)
        return values[..., 0]

    def _as_type(self, dtype: jnp.dtype) -> "MLP":
        return jax.tree.map(lambda weights: jnp.asarray(weights, dtype), self)


def train_mlp(
    key: jax.Array,
    x: ArrayLike,
    y: ArrayLike,
    *,
    task: Literal["classification", "regression"],
    hidden: Sequence[int] = (),
    steps: int = 1000,
    batch_size: int = 256,
    learning_rate: float = 0.02,
    weight_decay: float = 0.0,
) -> MLP:
    """Fit an `MLP` by AdamW on random minibatches, with a cosine decay of the learning rate.

    Args:
        key: Decides the first weights and the minibatches.
        x: `[rows, features]`, on a scale near 1.
        y: `[rows]`: 0 or 1 for `"classification"` (log loss, and the output is a logit), or
            numbers on any scale for `"regression"` (squared loss).
        hidden: The units in each hidden layer. None give a linear model.

    >>> x = np.linspace(-1, 1, 50)[:, None]
    >>> model = train_mlp(jax.random.key(0), x, 3 * x[:, 0] + 50, task="regression")
    >>> round(float(model(jnp.array([0.5]))), 1)
    51.5
    """
    if task not in ("classification", "regression"):
        raise InputError(f"must be 'classification' or 'regression', not {task!r}", "task")
    if np.ndim(x) != 2 or np.shape(y) != np.shape(x)[:1]:
        raise InputError(f"x must be [rows, features] and y [rows], not {np.shape(x)} and {np.shape(y)}")
    return _train(key, x, y, learning_rate, weight_decay, task, tuple(hidden), steps, batch_size)


def with_groups(x: ArrayLike, group_ids: ArrayLike, num_groups: int) -> np.ndarray:
    """A personalized model's input: `x` `[rows, features]`, then one 0/1 column for each group.

    >>> with_groups([[0.5], [0.25]], [1, 0], 2).tolist()
    [[0.5, 0.0, 1.0], [0.25, 1.0, 0.0]]
    """
    one_hot = np.asarray(group_ids)[:, None] == np.arange(num_groups)
    if (outside := np.flatnonzero(~one_hot.any(axis=1))).size:
        raise InputError(f"must be whole numbers from 0 to {num_groups - 1}", "group_ids", int(outside[0]))
    return np.hstack([np.asarray(x), one_hot], dtype=np.float32)


@partial(jax.jit, static_argnames=("task", "hidden", "steps", "batch_size"))
def _train(
    key: jax.Array,
    x: jax.Array,
    y: jax.Array,
    learning_rate: ArrayLike,
    weight_decay: ArrayLike,
    task: str,
    hidden: tuple[int, ...],
    steps: int,
    batch_size: int,
) -> MLP:
    import optax  # Slow to import, and loading the data does not need it.

    x = as_float(x)
    y, learning_rate, weight_decay = (
        jnp.asarray(value, x.dtype) for value in (y, learning_rate, weight_decay)
    )
    regression = task == "regression"
    centre, scale = (y.mean(), jnp.where(y.std() > 0, y.std(), 1)) if regression else (0.0, 1.0)
    cost = optax.squared_error if regression else optax.sigmoid_binary_cross_entropy
    optimizer = optax.adamw(optax.cosine_decay_schedule(learning_rate, steps), weight_decay=weight_decay)

    def step(carry: tuple, rows: jax.Array) -> tuple[tuple, None]:
        model, state = carry
        gradient = jax.grad(lambda model: cost(model(x[rows]), (y[rows] - centre) / scale).mean())(model)
        with jax.numpy_dtype_promotion("standard"):  # Optax mixes its count of steps with floats.
            updates, state = optimizer.update(gradient, state, model)
        return (optax.apply_updates(model, updates), state), None

    weights_key, rows_key = jax.random.split(key)
    model = MLP.init(weights_key, x.shape[1], hidden)._as_type(x.dtype)
    batches = (jax.random.bits(rows_key, (steps * batch_size,), jnp.uint32) % len(x)).reshape(steps, -1)
    (model, _), _ = jax.lax.scan(step, (model, optimizer.init(model)), batches)
    *inner, (weights, biases) = model.layers
    return MLP((*inner, (weights * scale, biases * scale + centre)))
