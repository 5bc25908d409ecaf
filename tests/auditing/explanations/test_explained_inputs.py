"""Dataframes in their own types, images, and attributions from elsewhere."""

from types import SimpleNamespace

import jax.numpy as jnp
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from lightgbm import LGBMRegressor
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from jbop import InputError, JaxModel, PythonModel, audit_explanations
from tests.auditing.explanations.test_explanations import GROUPS, ROWS, WEIGHTS, X, linear, linear_pair

CITY = np.array(["Oslo", "Oslo", "Rome", "Lima"])[np.arange(ROWS) % 4]
EFFECT = pd.Series(CITY).map({"Oslo": 0.0, "Rome": 3.0, "Lima": -2.0}).to_numpy()
TABLE = pd.DataFrame(
    {
        "size": X[:, 0].astype(np.float32),
        "text": CITY,
        "level": pd.Categorical(CITY, ["Rome", "Oslo", "Bern", "Lima"], ordered=True),
        "count": (np.arange(ROWS) % 7).astype(np.uint8),
        "gaps": pd.array([1, None, 3] * (ROWS // 3), "Int64"),
        "flag": X[:, 1] > 0,
        "hash": 2**60 + np.arange(ROWS) % 2,
    },
    index=np.arange(ROWS)[::-1],
)


def attributions(model):
    return audit_explanations(model, model, GROUPS, r=1, loss="squared").attributions["generic"]


@pytest.mark.parametrize(
    "table",
    [TABLE, pl.from_pandas(TABLE), pa.Table.from_pandas(TABLE, preserve_index=False)],
)
def test_a_model_gets_the_frames_own_types_and_values(table):
    seen = []

    def predict(rows):
        seen.append(rows)
        return np.asarray(rows["size"])

    attributions(PythonModel(predict, table, baseline=table[:1], takes_nan=True, num_orders=2))
    if table is TABLE:
        pd.testing.assert_frame_equal(seen[0], TABLE.reset_index(drop=True))
        assert all(rows.dtypes.equals(TABLE.dtypes) for rows in seen)
    else:
        assert pl.DataFrame(seen[0]).rows() == pl.DataFrame(table).rows()
        assert all(rows.schema == table.schema for rows in seen)


@pytest.mark.parametrize("form", [pd.DataFrame, pl.from_pandas, np.asarray])
def test_a_pipeline_on_text_has_its_known_shapley_values(form):
    table = form(TABLE[["text", "count"]])
    encoder = make_column_transformer((OneHotEncoder(), [0]), remainder="passthrough")
    fitted = make_pipeline(encoder, LinearRegression()).fit(table, EFFECT + 2.0 * TABLE["count"])
    # The commonest city is the baseline, and the counts' mean is not cut to a whole number.
    expected = np.column_stack([EFFECT, 2 * (TABLE["count"] - TABLE["count"].mean())])
    found = attributions(PythonModel(fitted.predict, table, baseline="mean", num_orders=2))
    np.testing.assert_allclose(found, expected, atol=1e-6)


def test_lightgbm_takes_its_categories():
    table = TABLE[["level", "flag"]]
    fitted = LGBMRegressor(n_estimators=20, learning_rate=0.7, n_jobs=1, verbose=-1).fit(table, EFFECT)
    found = attributions(PythonModel(fitted.predict, table, baseline=["Rome", False], num_orders=2))
    np.testing.assert_allclose(found[:, 0], EFFECT - 3, atol=1e-3)
    with pytest.raises(InputError, match="'Paris' is not a value that column 'level' can hold"):
        attributions(PythonModel(fitted.predict, table, baseline=["Paris", False]))


def test_a_shap_explanation_gives_the_values_of_each_rows_predicted_class():
    table = pd.DataFrame(X, columns=list("abcdef"))
    values = X[:, :, None] * np.array([[[1.0, 2.0, 3.0]]])

    def model(names):
        explanation = SimpleNamespace(values=values, base_values=np.zeros((ROWS, 3)), feature_names=names)
        return PythonModel(lambda rows: rows.to_numpy()[:, :3], table, baseline=0, attributions=explanation)

    np.testing.assert_allclose(
        attributions(model(list("abcdef"))), X * (1 + X[:, :3].argmax(1, keepdims=True))
    )
    with pytest.raises(InputError, match="columns of x in another order"):
        attributions(model(list("bacdef")))


def test_images_are_audited_as_their_flat_pixels_are():
    images, kernel = X.reshape(ROWS, 3, 1, 2), WEIGHTS.reshape(3, 1, 2)
    options = {
        "baseline": [0.5, -1.0],
        "feature_ids": [["top"], ["middle"], ["top"]],
    }  # The channels come last.
    flat = PythonModel(linear, X, baseline=[0.5, -1.0] * 3, feature_ids=list("aabbaa"), num_orders=2)
    expected = audit_explanations(linear_pair()[0], flat, GROUPS, r=1, loss="squared").benefits["sufficiency"]
    for model in (
        JaxModel(lambda image: jnp.sum(image * kernel), images, **options),
        PythonModel(lambda batch: np.tensordot(batch, kernel, 3), images, num_orders=2, **options),
    ):
        result = audit_explanations(linear_pair()[0], model, GROUPS, r=1, loss="squared")
        np.testing.assert_allclose(result.benefits["sufficiency"], expected, atol=1e-4)
        assert result.attributions["personalized"].shape == images.shape
