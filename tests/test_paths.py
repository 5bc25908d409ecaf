"""The manual's tables of what works where say what the functions and the commands do."""

import inspect
import re
from functools import partial
from operator import attrgetter
from pathlib import Path

import jax
import numpy as np
import polars as pl
import pytest

import jbop
from jbop import metrics
from jbop.app.cli import main
from jbop.app.commands import COMMANDS
from jbop.metrics.names import BUILT_IN
from tests.test_pipeline import EVERY, refusal

PATHS = ["In memory", "Streams", "Tables", "Under `jit`", "Command line"]
PAGE = (Path(__file__).parents[1] / "docs/paths.md").read_text("utf-8")


def table(heading):
    """From each row's name to its entries, by path."""
    lines = re.search(rf"(?m)^\| {heading} \|.*\n(\|.*\n)+", PAGE)[0].splitlines()
    header, _, *rows = ([entry.strip() for entry in line[1:-1].split("|")] for line in lines)
    assert header[1:] == PATHS
    return {name: dict(zip(PATHS, entries, strict=True)) for name, *entries in rows}


def test_the_jobs_name_real_functions_and_every_command():
    entries = " ".join(entry for row in table("Job").values() for entry in row.values())
    assert set(re.findall(r"`jbop (\w+)`", entries)) == set(COMMANDS) - {"demo"}
    for name, keyword in re.findall(r"`([\w.]+)(?:\((\w+)=\))?`", entries):
        parameters = inspect.signature(attrgetter(name)(jbop)).parameters
        assert not keyword or keyword in parameters


def measure_of(metric):
    if isinstance(metric, metrics.Auc):
        return "AUC"
    if type(metric) in BUILT_IN.values():
        return "Every built-in loss and metric but AUC"
    return "Your own `MeanLoss`" if isinstance(metric, metrics.MeanLoss) else "Your own metric of decisions"


def test_the_measures_are_refused_where_the_test_of_the_pipeline_finds_so():
    measures = table("Measure")
    assert set(measures) == set(map(measure_of, EVERY))
    for metric in EVERY:
        works = [
            True,
            *(refusal(metric, path) is None for path in ("chunks", "duckdb", "jit")),
            type(metric) in BUILT_IN.values(),
        ]
        assert list(measures[measure_of(metric)].values()) == ["yes" if each else "no" for each in works]


RNG = np.random.default_rng(0)
ROWS = pl.DataFrame(
    {
        "y": RNG.integers(2, size=200),
        "a": RNG.random(200),
        "b": RNG.random(200),
        "group": np.arange(200) % 2,
        "weights": RNG.uniform(1, 2, 200),
        "clusters": np.arange(200) // 2,
        "time": RNG.uniform(1, 9, 200),
    }
)
Y, A, B, IDS = (ROWS[name].to_numpy() for name in ("y", "a", "b", "group"))

# For each row of the table, the keywords to try. A column's name stands for its values.
TRIALS = {
    "`margin`, `alpha`, `threshold`, `loss_range`, `weights`": [
        {"margin": 0.1, "alpha": 0.1, "threshold": 0.4, "loss_range": (0, 1), "weights": "weights"}
    ],
    "`clusters`, `out_of_fold`": [{"clusters": "clusters"}, {"out_of_fold": True}],
    "`depth`, `min_rows`, `missing`, `epsilon`": [
        {"depth": 1},
        {"min_rows": 5},
        {"missing": "drop"},
        {"epsilon": 0.1},
    ],
    "`bins` at given cuts": [{"bins": {"group": [0.5]}}],
    "`bins` at quantiles": [{"bins": {"group": 2}}],
    "The methods `t`, `bernstein` and `anytime`": [
        {"method": "t"},
        {"method": "bernstein"},
        {"method": "anytime", "num_groups": 2},
    ],
    "The method `bootstrap`": [{"method": "bootstrap"}],
    "[A censored outcome](censoring.md)": [{"horizon": 5}],
    "`logits`": [{"logits": True}],
}


def outcome_and_columns(options):
    """Takes from the options what the paths of arrays get as arrays."""
    columns = {
        name: ROWS[options.pop(name)].to_numpy() for name in ("weights", "clusters") if name in options
    }
    y = jbop.Survival(ROWS["time"], Y, options.pop("horizon")) if "horizon" in options else Y
    return y, columns


def in_memory(**options):
    y, columns = outcome_and_columns(options)
    jbop.audit(y, A, B, {"group": IDS}, loss="zero_one", **columns, **options)


def in_a_stream(**options):
    y, columns = outcome_and_columns(options)
    chunk = {"y": y, "generic": A, "personalized": B, "groups": {"group": IDS}} | columns
    jbop.audit_chunks([chunk], loss="zero_one", **options)


def in_a_table(**options):
    label = jbop.Survival("time", "y", options.pop("horizon")) if "horizon" in options else "y"
    jbop.audit_table(
        ROWS, label=label, generic="a", personalized="b", groups="group", loss="zero_one", **options
    )


def under_jit(**options):
    y, columns = outcome_and_columns(options)
    audit = partial(jbop.stats.audit_predictions, y, num_groups=2, loss="zero_one", **columns)
    jax.eval_shape(partial(audit, **options), A, B, IDS)


def by_command(path, **options):
    words = ["audit", path, "--generic", "a", "--personalized", "b", "--loss", "zero_one"]
    cuts = options.pop("bins", {}).get("group")
    words += ["--group", "group" if cuts is None else "group:50%" if cuts == 2 else f"group:{cuts[0]}"]
    words += ["--time", "time", "--event", "y"] if "horizon" in options else ["--label", "y"]
    for name, value in options.items():
        words += ["--" + name.replace("_", "-"), *([] if value is True else np.atleast_1d(value))]
    if main(list(map(str, words))) != 0:
        raise jbop.InputError("the command refused it")


def answer(run, options):
    try:
        run(**options)
    except jbop.InputError:
        return "no"
    except TypeError as error:
        if "unexpected keyword" not in str(error):
            raise
        return "no"
    return "yes"


@pytest.mark.parametrize("name", table("Option"))
def test_an_option_works_on_just_the_paths_that_the_table_names(name, tmp_path):
    ROWS.write_csv(tmp_path / "rows.csv")
    runs = [in_memory, in_a_stream, in_a_table, under_jit, partial(by_command, tmp_path / "rows.csv")]
    for options in TRIALS[name]:
        found = {path: answer(run, options) for path, run in zip(PATHS, runs, strict=True)}
        assert found == table("Option")[name], options
