"""A column means the same in every container."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import jbop
from jbop.auditing.inputs.columns import as_array, as_numbers
from jbop.auditing.inputs.ids import encode_ids
from jbop.auditing.inputs.labels import declared_order, encode_labels


def decoded(labels):
    return [labels.levels[code] for code in labels.codes]


def arrow_dictionary(cells):
    return pa.chunked_array([pa.array(part).dictionary_encode() for part in (cells[:2], cells[2:])])


CELLS = ["b", None, "a", "b"]
CONTAINERS = {
    "list": list,
    "pandas": pd.Series,
    "pandas category": lambda cells: pd.Series(cells, dtype="category"),
    "pandas over Arrow": lambda cells: pd.Series(pd.arrays.ArrowExtensionArray(arrow_dictionary(cells))),
    "Polars": pl.Series,
    "Polars categorical": lambda cells: pl.Series(cells, dtype=pl.Categorical),
    "Polars enum": lambda cells: pl.Series(cells, dtype=pl.Enum(["z", "b", "a"])),
    "Arrow": pa.array,
    "Arrow dictionary": arrow_dictionary,
    "Arrow dictionary with a null level": lambda cells: pa.array(cells).dictionary_encode("encode"),
}


@pytest.mark.parametrize("container", CONTAINERS.values(), ids=CONTAINERS)
def test_a_null_stays_missing(container):
    column = container(CELLS)
    assert decoded(encode_labels(column, "y")) == CELLS
    assert decoded(encode_labels(as_array(column, "y"), "y")) == CELLS
    with pytest.raises(jbop.InputError, match="1 missing value"):
        jbop.audit([1, 0, 1, 0], [1, 1, 0, 0], [1, 0, 1, 1], column, loss="zero_one")


def test_a_null_among_dictionary_encoded_numbers_stays_missing():
    column = arrow_dictionary([1, None, 0, 1])
    np.testing.assert_array_equal(as_numbers(column, "y"), [1, np.nan, 0, 1])
    np.testing.assert_array_equal(
        as_numbers(pa.table([column] * 2, ["a", "b"]), "y")[:, 1], [1, np.nan, 0, 1]
    )


def test_only_an_ordered_category_declares_an_order():
    assert declared_order(pd.Series(pd.Categorical(CELLS, ["b", "a"], ordered=True))) == ["b", "a"]
    assert declared_order(CONTAINERS["Polars enum"](CELLS)) == ["z", "b", "a"]
    unordered = "pandas category", "Polars categorical", "Arrow dictionary"
    assert [declared_order(CONTAINERS[name](CELLS)) for name in unordered] == [None] * 3


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_torch_tensors_that_need_gradients(dtype):
    torch = pytest.importorskip("torch")
    tensor = torch.tensor([0.25, 0.5], dtype=getattr(torch, dtype), requires_grad=True)
    assert as_numbers(tensor, "generic").tolist() == [0.25, 0.5]


def test_an_id_is_one_however_it_is_written():
    ids = ["7", " 7.0", "007", "1e+05", "100000", ".", ""]
    assert decoded(encode_ids(ids)) == ["7", "7", "007", "100000", "100000", None, None]
    with pytest.raises(jbop.InputError, match="lost digits"):
        encode_ids(np.array([2**60, 2**60 + 1], float))


@pytest.mark.parametrize(("labels", "mark"), [(["EU", "NA"], "NA"), (["1", "."], "."), (["a", "."], None)])
def test_a_label_that_a_file_would_call_missing_is_pointed_out(labels, mark):
    notes = jbop.audit([1, 0, 1, 0], [1, 1, 0, 0], [1, 0, 1, 1], labels * 2, loss="zero_one").notes
    found = [note for note in notes if "looks like a missing value" in note]
    assert [repr(mark) in note for note in found] == [True] * bool(mark)


@pytest.mark.parametrize("container", [list, pl.Series, pa.array, lambda cells: pd.array(cells, "Int64")])
def test_long_class_numbers_stay_apart_beside_a_gap(container):
    a, b = 10**17, 10**17 + 1
    y, generic, personalized = map(container, ([a, b, a, b], [b, a, a, None], [a, b, a, None]))
    audit = jbop.audit(y, generic, personalized, ["g"] * 4, loss="zero_one", missing="drop")
    assert audit.groups[0].bop == pytest.approx(2 / 3)
