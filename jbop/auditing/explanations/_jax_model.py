"""Models that JAX can trace."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jbop import explain
from jbop._checks import refuse_tracers
from jbop._errors import InputError, Option, Remedy
from jbop.auditing.explanations._layout import InputLayout
from jbop.auditing.explanations._model import ExplainedModel, ModelInput, Predict
from jbop.explain.blocks import map_rows
from jbop.explain.evaluation import output_of

HOST_AND_PURE = "jbop.audit_explanations", "jbop.explain.cost_curves and jbop.stats.audit"
USE_SHAPLEY = Remedy("use {}, which needs no gradient", Option("attributions", "shapley"))

# A row's Integrated Gradients may miss this share of its largest attribution or of its change in output.
_TOLERANCE = 0.1
# Past the kinks of a ReLU network a few rows always miss more. This share of them may, if more steps mend it.
_MOST_COARSE_ROWS = 0.05
_ROWS_RECHECKED, _FINE_STEPS = 32, 1000


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class JaxModel(ExplainedModel):
    """A model written in JAX, with its input, for `audit_explanations`.

    Attributes:
        model: Maps one row to a scalar, or to `[classes]` scores.
        x: `[rows, ...]` numbers; a row may have any shape. A personalized model's includes the group attributes.
        baseline: What a removed feature becomes: `"zero"`, `"mean"` (over the audited rows, with
            their weights), a number, one row, or one for each row.
        outputs: For the `"zero_one"` loss: `"logits"`, `"probabilities"` or `"labels"`.
        attributions: `"integrated_gradients"`, `"gradient_x_input"`, `"shapley"`, a `shap.Explanation`, or an
            array of the shape of `x`. Of several scores, the predicted class's is explained.
        feature_ids: One label for each value of a row. Values that share a label are one feature.
        num_orders: Random orders a row for Shapley values.
        steps: Points on the path for Integrated Gradients.
    """

    attributions: Any = "integrated_gradients"
    steps: int = 50

    _METHODS = ("integrated_gradients", "gradient_x_input", "shapley")

    def _predictor(self, layout: InputLayout, x: np.ndarray, baselines: np.ndarray) -> Predict:
        model, inputs = self._of_flat_rows(layout), jax.device_put((x, baselines))
        try:
            own_type = jax.eval_shape(model, inputs[0][0]).dtype
        except (jax.errors.JAXTypeError, jax.errors.JAXIndexError) as error:
            raise InputError(
                "cannot be traced by JAX; wrap it in jbop.PythonModel instead", "model"
            ) from error

        @jax.jit
        def outputs(x: jax.Array, baselines: jax.Array, kept: jax.Array) -> jax.Array:
            def output(is_kept: jax.Array, row: jax.Array, baseline: jax.Array) -> jax.Array:
                return output_of(model, jnp.where(is_kept, row, baseline))

            return map_rows(output, kept, x, baselines).astype(own_type)

        def predict(kept: np.ndarray) -> np.ndarray:
            values = outputs(*inputs, kept)
            refuse_tracers([values], *HOST_AND_PURE)  # The model's parameters may be traced.
            return np.asarray(values)

        return predict

    def _attribute(self, data: ModelInput, baselines: np.ndarray, full: np.ndarray, seed: int) -> np.ndarray:
        model = self._of_flat_rows(data.layout)
        if self.attributions == "gradient_x_input":
            return np.asarray(explain.gradient_x_input(model, data.x, baselines))
        if self.attributions == "integrated_gradients":
            return self._complete_gradients(model, data.x, baselines, full)
        # Class numbers have no order, so what is explained is whether the row keeps its class.
        classes = np.unique(full) if self.outputs == "labels" else None
        scores = model if classes is None else lambda row: output_of(model, row) == classes
        options: dict[str, Any] = {"num_orders": self.num_orders, "feature_ids": data.features}
        return np.asarray(explain.shapley_values(jax.random.key(seed), scores, data.x, baselines, **options))

    def _of_flat_rows(self, layout: InputLayout) -> Callable[[jax.Array], jax.Array]:
        return lambda row: jnp.asarray(self.model(row.reshape(layout.shape[1:])))

    def _complete_gradients(
        self, model: Callable[[jax.Array], jax.Array], x: np.ndarray, baselines: np.ndarray, full: np.ndarray
    ) -> np.ndarray:
        """Integrated Gradients that add up to the change in the output. A gradient cannot see a jump."""
        values = np.asarray(explain.integrated_gradients(model, x, baselines, steps=self.steps))
        sums = values.sum(axis=1, dtype=float)
        changes = sums - np.asarray(explain.completeness_error(model, x, values, baseline=baselines))
        size = np.maximum(abs(values).max(axis=1), abs(changes))
        allowed = _TOLERANCE * (size + size.mean() / 10) + 1e-5 * abs(full).max()
        misses = abs(sums - changes) > allowed
        if not misses.any():
            return values
        worst = np.argsort(allowed - abs(sums - changes))[:_ROWS_RECHECKED]
        finer = explain.integrated_gradients(
            model, x[worst], baselines[worst], steps=max(_FINE_STEPS, self.steps)
        )
        jumps = worst[abs(np.asarray(finer).sum(axis=1) - changes[worst]) > allowed[worst]]
        if not len(jumps) and misses.mean() <= _MOST_COARSE_ROWS:
            return values
        row = int(jumps.min() if len(jumps) else misses.argmax())
        fault = (
            f"Integrated Gradients add up to {sums[row]:.3g}, but the output changes by {changes[row]:.3g}"
        )
        if len(jumps):
            raise InputError(
                f"{fault}, so the model jumps, as at a table lookup or a threshold",
                "attributions",
                row,
                remedy=USE_SHAPLEY,
            )
        raise InputError(
            f"{fault}, so the path has too few points",
            "steps",
            row,
            remedy=Remedy("pass {}", Option("steps", _FINE_STEPS)),
        )
