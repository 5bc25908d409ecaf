"""Models that JAX can trace."""

from dataclasses import dataclass
from typing import Any

import jax
import numpy as np

from jbop import explain
from jbop._errors import InputError
from jbop.auditing.explanations._model import Explained, ExplainedModel, check_finite
from jbop.explain.costs import Loss
from jbop.explain.evaluation import map_rows, output_of


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class JaxModel(ExplainedModel):
    """A model written in JAX, with its input, for `audit_explanations`.

    Attributes:
        model: Maps one row `[columns]` to a scalar, or to `[classes]` scores.
        x: `[rows, columns]` numbers. A personalized model's includes the group attributes.
        baseline: What a removed feature becomes: `"zero"`, `"mean"` (over the audited rows, with
            their weights), a number, `[columns]` or `[rows, columns]`.
        outputs: For the `"zero_one"` loss: `"logits"`, `"probabilities"` or `"labels"`.
        attributions: `"integrated_gradients"`, `"gradient_x_input"`, `"shapley"`, or
            `[rows, columns]` computed elsewhere. Of several scores, the predicted class's is explained.
        feature_ids: One label for each column. Columns that share a label are one feature.
        num_orders: Random orders a row for Shapley values.
        steps: Points on the path for Integrated Gradients.
    """

    attributions: Any = "integrated_gradients"
    steps: int = 50

    _METHODS = ("integrated_gradients", "gradient_x_input", "shapley")

    def _explain(
        self, x: np.ndarray, baselines: np.ndarray, given: np.ndarray | None, loss: Loss, seed: int
    ) -> Explained:
        try:
            full = np.asarray(map_rows(lambda row: output_of(self.model, row), x))
        except jax.errors.JAXTypeError as error:
            raise InputError(
                "cannot be traced by JAX; wrap it in jbop.PythonModel instead", "model"
            ) from error
        self._check_outputs(full, loss)
        attributions = self._attribute(x, baselines, full, seed) if given is None else given

        @jax.jit
        def costs(x: jax.Array, baselines: jax.Array, attributions: jax.Array, r: jax.Array) -> tuple:
            options: dict[str, Any] = {"loss": loss, "outputs": self.outputs, "feature_ids": self.feature_ids}
            curves = explain.cost_curves(self.model, x, attributions, r, baseline=baselines, **options)
            return curves.sufficiency, curves.incomprehensiveness

        inputs = jax.device_put((x, baselines, attributions))
        return Explained(attributions, lambda r: np.array(costs(*inputs, r), float), full[0].size)

    def _attribute(self, x: np.ndarray, baselines: np.ndarray, full: np.ndarray, seed: int) -> np.ndarray:
        if self.attributions == "shapley":
            # Class numbers have no order, so what is explained is whether the row keeps its class.
            classes = np.unique(full) if self.outputs == "labels" else None
            model = self.model if classes is None else lambda row: output_of(self.model, row) == classes
            values = explain.shapley_values(
                jax.random.key(seed),
                model,
                x,
                baselines,
                num_orders=self.num_orders,
                feature_ids=self.feature_ids,
            )
        elif self.attributions == "integrated_gradients":
            values = explain.integrated_gradients(self.model, x, baselines, steps=self.steps)
        else:
            values = explain.gradient_x_input(self.model, x, baselines)
        attributions = check_finite(np.asarray(values), "among the row's attributions")
        if self.attributions != "shapley" and not attributions.any() and (full != full[:1]).any():
            raise InputError("the model has no gradient to rank features by; use 'shapley'", "attributions")
        return attributions
