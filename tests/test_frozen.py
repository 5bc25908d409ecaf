"""The host's results stay what they were, for every measure, design and path.

tests/reference/frozen.json was computed by jbop's own commit 78af70c, so this test finds changes, not faults.
An id reads `path-measure-sample-design-variant`: `-k "duckdb and recall"` picks some.

After a deliberate change of results, run `python tests/test_frozen.py`. It names each entry that it rewrites, and
leaves the others as they are.
"""

import functools
import itertools
import json
import math
import re
from pathlib import Path

import duckdb
import jax.numpy as jnp
import numpy as np
import polars as pl
import pyarrow as pa
import pytest
from scipy import special
from sklearn.linear_model import LinearRegression
from sklearn.naive_bayes import GaussianNB

import jbop

FILE = Path(__file__).parent / "reference" / "frozen.json"

# Each tolerance is absolute up to 1, and relative beyond.
FLOAT64 = 1e-9
# The bootstrap's bounds, `least_error` and the explained models are computed in float32. It keeps 7 digits, and a
# sum or an exponential loses up to 2 of them, differently on each CPU.
FLOAT32 = 1e-4
# Both estimators have closed forms in float64, so only LAPACK's rounding differs between machines.
FITTED = 1e-7

# ---- Samples ----

GROUP_SIZES = {
    "large": (520, 380, 300),
    "small": (150, 45, 12, 3, 1),  # small groups borrow a tail, and the least have no bounds
    "rare": (400, 60, 60),  # 2% events, so that a group may have none
    "heavy": (400, 60, 25),  # a few rows hold most of the loss
    "helpful": (700, 500),  # without the third group, which is harmed
}


def softmax_of(scores):
    shares = special.softmax(scores, axis=1).round(4)
    shares[:, -1] = (1 - shares[:, :-1].sum(axis=1)).round(4)
    return shares.clip(0, 1)


@functools.cache
def sample(name):
    """Only uniform draws are used, and all is rounded, so that every NumPy and CPU makes the same rows."""
    sizes = GROUP_SIZES[name]
    n = sum(sizes)
    rng = np.random.default_rng(list(GROUP_SIZES).index(name))

    def normal(*shape):
        return special.ndtri(rng.random((n, *shape)))

    group = np.repeat(np.arange(len(sizes)), sizes)[np.argsort(rng.random(n))]
    seen, private = normal(), normal()
    # The personalized model is right about the first two groups, and wrong about the third.
    use = np.array([1.0, 0.6, -0.7, 1.0, 1.0])[group]
    offset = -5.0 if name == "rare" else -0.3
    truth = seen + 1.3 * private
    scores = [seen, seen + 1.3 * use * private]
    noise = normal()
    if name == "heavy":
        noise = noise / np.sqrt(rng.random(n))
        scores = [score + 0.3 * normal() / rng.random(n) ** 0.7 for score in scores]

    binary = [(rng.random(n) < special.expit(truth + offset)).astype(int)]
    binary += [special.expit(score + offset).round(3) for score in scores]
    numbers = [column.round(4) for column in (truth + noise, *scores)]
    slopes = np.array([-1.0, 0.0, 1.0])
    classes = [(truth[:, None] * slopes + normal(3)).argmax(axis=1)]
    classes += [softmax_of(score[:, None] * slopes) for score in scores]
    return {
        "binary": binary,
        "float32": [binary[0], *(column.astype(np.float32) for column in binary[1:])],
        "labels": [np.where(column >= 0.5, "yes", "no") for column in binary],
        "numbers": numbers,
        "numbers32": [column.astype(np.float32) for column in numbers],
        "classes": classes,
        "costs": [None, *(np.abs(numbers[0] - column).clip(0, 4).round(4) for column in numbers[1:])],
        "features": np.column_stack([seen, private * use, normal()]).round(4),
        "site": np.array(list("abcde"))[group],
        "sex": np.where(rng.random(n) < 0.5, "f", "m"),
        "age": np.floor(18 + 60 * rng.random(n)),
        "weights": np.exp(0.6 * normal()).round(3),
        "clusters": (rng.random(n) * n / 3).astype(int),  # of about three rows, and across groups
    }


def quantile_loss(y, prediction):
    return np.maximum(0.8 * (y - prediction), 0.2 * (prediction - y))


LOSSES = ["zero_one", "log", "brier", "squared", "absolute"]
METRICS = [
    "accuracy", "recall", "specificity", "precision", "npv", "f1", "balanced_accuracy", "net_benefit", "auc",
    "calibration",
]  # fmt: skip
# The kind of rows, and the options.
MEASURES = {
    **{name: ("binary", {"loss": name}) for name in LOSSES[:3]},
    **{name: ("numbers", {"loss": name}) for name in LOSSES[3:]},
    **{name: ("binary", {"metric": name}) for name in [*METRICS, "sensitivity", "ppv"]},
    **{f"{name}_multiclass": ("classes", {"loss": name}) for name in LOSSES[:3]},
    **{f"{name}_multiclass": ("classes", {"metric": name}) for name in ("accuracy", "recall")},
    **{f"{name}_threshold": ("binary", {"metric": name, "threshold": 0.2}) for name in METRICS[1:8:2]},
    **{f"{name}_pair": ("binary", {"metric": name, "threshold": (0.3, 0.6)}) for name in METRICS[1:8:2]},
    "zero_one_pair": ("binary", {"loss": "zero_one", "threshold": (0.3, 0.6)}),
    "zero_one_labels": ("labels", {"loss": "zero_one"}),
    "f1_labels": ("labels", {"metric": "f1", "positive": "no"}),
    "log_float32": ("float32", {"loss": "log"}),
    "recall_float32": ("float32", {"metric": "recall", "threshold": 0.3}),
    "squared_float32": ("numbers32", {"loss": "squared"}),
    "log_range": ("binary", {"loss": "log", "loss_range": (0, 35)}),
    "absolute_range": ("numbers", {"loss": "absolute", "loss_range": (0, 20)}),
    "absolute_past_range": ("numbers", {"loss": "absolute", "loss_range": (0, 1)}),
    "callable": ("numbers", {"loss": quantile_loss}),
    "callable_range": ("numbers", {"loss": quantile_loss, "loss_range": (0, 20)}),
    "costs": ("costs", {}),
    "costs_range": ("costs", {"loss_range": (0, 4)}),
}
DESIGNS = {"plain": [], "weights": ["weights"], "clusters": ["clusters"], "both": ["weights", "clusters"]}
# `by` names the group columns.
VARIANTS = {
    "default": {},
    "t": {"method": "t"},
    "bernstein": {"method": "bernstein"},
    "anytime": {"method": "anytime", "num_groups": 6},
    "bootstrap": {"method": "bootstrap", "seed": 3, "alpha": 0.2},
    "margin": {"margin": 0.3, "alpha": 0.1},
    "epsilon": {"epsilon": 0.05},
    "out_of_fold": {"out_of_fold": True},
    "min_rows": {"min_rows": 20},
    "by_sex": {"by": ["sex"]},
    "crossed": {"by": ["site", "sex"]},
    "depth1": {"by": ["site", "sex"], "depth": 1},
    "depth2": {"by": ["site", "sex"], "depth": 2, "min_rows": 20},
    "bins": {"by": ["age"], "bins": {"age": [30, 50]}},
    "quantiles": {"by": ["age"], "bins": {"age": 3}},
}


def inputs(measure, sample_name, design, variant):
    """The arguments of `jbop.audit`: the four positional ones, the weights and clusters, and the options."""
    data = sample(sample_name)
    kind, options = MEASURES[measure]
    options = options | VARIANTS[variant]
    groups = {name: data[name] for name in options.pop("by", ["site"])}
    return [*data[kind], groups], {name: data[name] for name in DESIGNS[design]}, options


# ---- What is kept of each result ----

GROUP_FIELDS = (
    "key n generic personalized bop low high p_value verdict guarantee "
    "units std standard_error skewness worst best"
)


def fields(record, names):
    return {name: getattr(record, name) for name in names.split()}


def table_of(records, names):
    return {name: [getattr(record, name) for record in records] for name in names.split()}


def summary_of(audit):
    """It names groups in the order of their gains. Where two gains are equal, rounding picks the names."""
    gains = np.sort([group.bop for group in audit.groups])
    has_ties = (np.diff(gains) < FLOAT64).any()
    return re.sub(r"\b(site|sex)=\w", r"\1=?", audit.summary) if has_ties else audit.summary


def of_audit(audit):
    """In each list of figures, all rows come last."""
    figures = table_of([*audit.groups, audit.overall], GROUP_FIELDS)
    figures["gamma"] = [audit.gamma.estimate, audit.gamma.low, audit.gamma.high]
    figures["counts"] = [audit.rows["used"], audit.clipped, audit.unobserved_count, len(audit.too_small)]
    if audit.settings["method"] == "bootstrap" and audit.overall.worst == -1:
        # With gains of -1, 0 or 1, many resamples have a mean of exactly 0, and float32 rounding picks their side.
        del figures["p_value"]
    if audit.limits:
        figures |= {name: audit.limits[name] for name in ("threshold_test", "least_error", "family")}
    return {"overall_verdict": audit.verdict, **figures, "summary": summary_of(audit)}


def of_gate(gate):
    audits = {" ".join(pair): of_audit(audit) for pair, audit in gate.audits.items()}
    return {"verdicts": gate.verdicts, **audits, "summary": gate.summary}


def of_blend(blend):
    groups = table_of(blend.groups, "key n share bop low full_bop people verdict")
    return {"groups": groups, **fields(blend, "people_gaining bop full_bop gain_kept summary")}


def of_plan(plan):
    groups = table_of(plan.groups, "key n n_needed detectable units_needed rough")
    return groups | fields(plan, "least_error family max_attributes max_attributes_any_test summary")


# ---- Paths ----


def memory_audit(rows, design, options):
    if rows[0] is None:
        return jbop.audit_losses(*rows[1:], **design, **options)
    return jbop.audit(*rows, **design, **options)


def memory(rows, design, options):
    return of_audit(memory_audit(rows, design, options))


def split(rows, design, count):
    *columns, groups = rows
    named = dict(zip(["y", "generic", "personalized"], columns, strict=True)) | design
    return [
        {name: column[part] for name, column in named.items()}
        | {"groups": {name: column[part] for name, column in groups.items()}}
        for part in np.array_split(np.arange(len(columns[0])), count)
    ]


def chunks(rows, design, options):
    return of_audit(jbop.audit_chunks(split(rows, design, 3), **options))


def partials(rows, design, options):
    early = {"loss", "metric", "threshold", "loss_range", "positive", "depth", "bins"}
    at_start = {name: value for name, value in options.items() if name in early}
    at_end = {name: value for name, value in options.items() if name not in early}
    first, second = (jbop.partial_audit([chunk], **at_start) for chunk in split(rows, design, 2))
    return of_audit(second.merge(jbop.PartialAudit.from_json(first.to_json())).audit(**at_end))


@functools.cache
def connection():
    return duckdb.connect(config={"threads": 1})


def in_duckdb(columns):
    return connection().from_arrow(pa.table(columns))


def on_table(engine, rows, design, options):
    *columns, groups = rows
    table, names = groups | design, {name: name for name in design}
    for name, column in zip(["label", "generic", "personalized"], columns, strict=True):
        if column is not None and column.ndim == 2:
            names[name] = [f"{name}{i}" for i in range(column.shape[1])]
            table |= dict(zip(names[name], column.T.copy(), strict=True))
        elif column is not None:
            names[name] = name
            table[name] = column
    options = {name: value for name, value in options.items() if name != "seed"}
    return of_audit(jbop.audit_table(engine(table), groups=list(groups), **names, **options))


def gate_arguments(rows, options):
    y, generic, personalized, groups = rows
    options = dict(options)
    metrics = [options.pop("loss", None) or options.pop("metric"), "brier"]
    return y, generic, {"full": personalized, "half": (generic + personalized) / 2}, groups, metrics, options


def gate(rows, design, options):
    *arguments, metrics, options = gate_arguments(rows, options)
    return of_gate(jbop.gate(*arguments, metrics=metrics, **design, **options))


def gate_table(rows, design, options):
    y, generic, candidates, groups, metrics, options = gate_arguments(rows, options)
    table = in_duckdb({"y": y, "generic": generic} | candidates | groups | design)
    options |= {name: name for name in design}
    return of_gate(
        jbop.gate("y", "generic", list(candidates), list(groups), table=table, metrics=metrics, **options)
    )


def blend(rows, design, options):
    return of_blend(jbop.safe_blend(*rows, **design, **options))


def monitor(rows, design, options):
    watcher = jbop.Monitor(num_groups=6, **options)
    for batch in split(rows, design, 3):
        watcher = watcher.update(**batch)
    state = watcher.to_dict()
    return {
        "keys": state["keys"],
        **{name: [batch[name] for batch in state["batches"]] for name in ("units", "bop", "log_evidence")},
        "alarms": table_of(watcher.alarms, "key batch"),
        "summary": watcher.summary,
    }


def plan(rows, design, options):
    return of_plan(jbop.plan(memory_audit(rows, design, options), epsilon=0.05))


def risk(rows, design, options):
    result = jbop.audit_risk(*rows[2:], **design, **options)
    groups = table_of([*result.groups, result.overall], "key n risk low high guarantee")
    return groups | {"worst": fields(result.worst, "estimate low high"), "summary": result.summary}


def estimator(measure, sample_name, design, variant):
    (y, *_, groups), design, options = inputs(measure, sample_name, design, variant)
    model = LinearRegression() if MEASURES[measure][0] == "numbers" else GaussianNB()
    x = pl.DataFrame(sample(sample_name)["features"], schema=["seen", "private", "noise"], orient="row")
    audit = jbop.audit_estimator(
        model, x, y, attributes=["private"], groups=groups, progress=False, **design, **options
    )
    return {"audit": of_audit(audit), "blend": of_blend(audit.blend())}


# Irrational, so that no two attributions of the rounded features tie and no score is 0.
SLOPES = np.sqrt([1.1, 2.3, 0.3]) * [1, -1, 1]


def generic_model(row):
    return jnp.tanh(row * SLOPES[::-1]).sum()


def personalized_model(row):
    return jnp.tanh(row * SLOPES).sum()


def explanations(loss, attributions, design):
    data = sample("heavy")
    x = data["features"]
    common = {"baseline": "zero", "outputs": "logits" if loss == "zero_one" else None}
    if attributions == "given":
        models = [
            jbop.PythonModel(functools.partial(np.inner, slopes), x, attributions=x * slopes, **common)
            for slopes in (SLOPES[::-1], SLOPES)
        ]
    else:
        models = [
            jbop.JaxModel(model, x, attributions=attributions, **common)
            for model in (generic_model, personalized_model)
        ]
    design = {name: data[name] for name in DESIGNS[design]}
    result = jbop.audit_explanations(*models, {"site": data["site"]}, r=1, loss=loss, **design)
    return {name: of_audit(getattr(result, name)) for name in ("sufficiency", "incomprehensiveness")}


def assumed_plan(assumptions):
    return of_plan(jbop.plan(**assumptions))


PATHS = {
    "memory": memory,
    "chunks": chunks,
    "partials": partials,
    "duckdb": functools.partial(on_table, in_duckdb),
    "polars": functools.partial(on_table, pl.LazyFrame),
    "gate": gate,
    "gate_table": gate_table,
    "blend": blend,
    "monitor": monitor,
    "plan": plan,
    "risk": risk,
}
# These paths have an entry of their own only where they differ from the other, as by refusing.
SAME_AS = {**dict.fromkeys(["chunks", "partials", "duckdb", "polars"], "memory"), "gate_table": "gate"}

# ---- Cases ----

CASES = {}
MAIN = [*LOSSES, *METRICS]
ONE_OF_A_KIND = ["zero_one", "log", "squared", "recall", "f1", "auc", "calibration"]


def run(path, *choices):
    return PATHS[path](*inputs(*choices))


def add(paths, measures, samples="large", designs="plain", variants="default"):
    """Every combination. All but the measures are given as words."""
    for choices in itertools.product(measures, samples.split(), designs.split(), variants.split()):
        for path in paths.split():
            has_no_stream = choices[0].startswith("costs") and path in ("chunks", "partials")
            if not has_no_stream:
                CASES["-".join([path, *choices])] = functools.partial(run, path, *choices)


EVERY_PATH = "memory chunks partials duckdb polars"
add(EVERY_PATH, MEASURES)
add("memory chunks", MAIN, designs="weights clusters")
add(EVERY_PATH, MAIN, designs="both")
add("memory chunks polars", [*MAIN, "log_multiclass", "costs", "costs_range"], "small")
add("memory partials", ONE_OF_A_KIND, "small", "weights clusters both")
add("memory chunks duckdb", [*LOSSES[:3], *METRICS], "rare")
add("memory partials", ["log", "brier", "recall_threshold", "auc"], "rare", "weights clusters")
add(
    "memory chunks polars", ["log", "squared", "absolute", "callable"], "heavy", "plain weights clusters both"
)
add("memory polars", MAIN, "helpful")
add("memory", ["brier", "recall", "auc"], "helpful", "both", "default margin")
add("memory chunks", MAIN, variants="t bernstein")
add("memory partials", [*ONE_OF_A_KIND, "brier", "net_benefit", "log_range"], variants="anytime out_of_fold")
add("memory", ["zero_one", "squared", "f1"], "small", "plain both", "t bernstein anytime out_of_fold")
add("memory", ONE_OF_A_KIND, variants="bootstrap")
add("memory", ["squared"], designs="weights clusters both", variants="bootstrap")
add("chunks duckdb", ["squared"], variants="bootstrap quantiles")
add("memory chunks", ["zero_one", "log", "f1"], variants="margin by_sex depth1 bins quantiles")
add("memory duckdb", ["brier", "recall"], "small", "plain both", "min_rows crossed depth2 bins")
add("memory", ["auc"], variants="depth1")
add("memory", ["zero_one", "squared", "f1"], "small", variants="epsilon")

add("gate gate_table", ["log", "recall_threshold", "auc"])
add("gate gate_table", ["f1"], designs="both", variants="by_sex")
add("gate", ["zero_one"], variants="margin anytime")
add("gate gate_table", ["log"], "rare helpful")

add("blend", [*MAIN, "log_multiclass", "log_float32", "log_range", "recall_pair", "callable"], "large small")
add("blend", ["zero_one", "log", "brier", "squared", "recall", "auc"], designs="weights clusters both")
add("blend", ["log", "brier", "squared", "absolute"], "rare heavy", variants="default margin")
add("blend", ["brier", "f1"], variants="margin out_of_fold bins crossed")
add("blend", ["brier"], "small", variants="min_rows")

add("monitor", [*MAIN, "log_range", "callable_range", "brier_multiclass", "recall_pair"])
add("monitor", ["brier", "recall"], "small rare")
add("monitor", ["brier"], variants="margin depth1 bins quantiles out_of_fold")

add("plan", MAIN)
add("plan", ["zero_one", "squared"], designs="weights clusters both")
add("plan", ["log", "squared"], "small rare heavy")
add("plan", ["brier"], variants="t bernstein anytime bootstrap margin out_of_fold depth1")

add("risk", ["costs", "costs_range"], "large small heavy", "plain both")
add("risk", ["costs_range"], designs="weights clusters")
add("risk", ["costs_range"], variants="t bernstein bootstrap depth1 bins")
add("risk", ["costs"], "small", variants="min_rows bernstein")

for name, assumptions in {
    "disagreement": {"epsilon": 0.05, "disagreement": 0.2, "num_groups": 4},
    "sigma": {"epsilon": 0.5, "sigma": [1.0, 2.0], "group_sizes": [40, 200], "alpha": 0.01},
    "margin": {"epsilon": 0, "margin": 0.02, "disagreement": 0.1, "num_groups": 2, "power": 0.9},
}.items():
    CASES[f"plan-assumed-{name}"] = functools.partial(assumed_plan, assumptions)

for choices in [
    ("squared", "large", "plain", "default"),
    ("squared", "large", "both", "default"),
    ("log", "large", "plain", "default"),
    ("auc", "large", "clusters", "default"),
]:
    CASES["-".join(["estimator", *choices])] = functools.partial(estimator, *choices)

for choices in [
    ("squared", "integrated_gradients", "plain"),
    ("squared", "given", "both"),
    ("zero_one", "gradient_x_input", "plain"),
]:
    CASES["-".join(["explanations", *choices])] = functools.partial(explanations, *choices)

# ---- Comparing ----


def tolerance_of(place):
    """A place reads `case.field[position]`."""
    case = place.partition(".")[0]
    is_resampled = case.endswith("bootstrap") and re.search(r"\.(low|high|gamma)\b", place)
    if is_resampled or case.startswith("explanations") or place.endswith(".least_error"):
        return FLOAT32
    return FITTED if case.startswith("estimator") else FLOAT64


def plain(value):
    """As JSON. Eleven digits are a twentieth of the least tolerance, and a figure that is not finite is text."""
    if isinstance(value, dict):
        return {name: plain(item) for name, item in value.items()}
    if isinstance(value, list):
        return [plain(item) for item in value]
    if isinstance(value, float):
        return float(f"{value:.11g}") if math.isfinite(value) else str(value)
    return value


def result_of(case):
    try:
        return plain(CASES[case]())
    except jbop.InputError as error:
        return {"refused": error.argument}


def differences(found, frozen, place):
    if isinstance(found, dict) and isinstance(frozen, dict) and found.keys() == frozen.keys():
        for name in frozen:
            yield from differences(found[name], frozen[name], f"{place}.{name}")
    elif isinstance(found, list) and isinstance(frozen, list) and len(found) == len(frozen):
        for i in range(len(frozen)):
            yield from differences(found[i], frozen[i], f"{place}[{i}]")
    elif isinstance(found, float) and isinstance(frozen, float):
        tolerance = tolerance_of(place)
        if not math.isclose(found, frozen, rel_tol=tolerance, abs_tol=tolerance):
            yield f"{place} is {found!r}, and was {frozen!r}"
    elif found != frozen:
        yield f"{place} is {found!r}, and was {frozen!r}"


def twin_of(case):
    path, _, choices = case.partition("-")
    return f"{SAME_AS.get(path, path)}-{choices}"


@functools.cache
def entries():
    return json.loads(FILE.read_text("utf-8"))


@pytest.mark.parametrize("case", CASES)
def test_result(case):
    frozen = entries().get(case) or entries()[twin_of(case)]
    changes = list(differences(result_of(case), frozen, case))
    assert not changes, "\n".join(changes)


def test_every_entry_has_its_case():
    assert entries().keys() <= CASES.keys()


def rewrite():
    old, new = entries() if FILE.exists() else {}, {}

    def is_same(case, found, frozen):
        return not any(differences(found, frozen, case))

    for case in sorted(CASES, key=lambda case: twin_of(case) != case):
        found = result_of(case)
        if is_same(case, found, new.get(twin_of(case))):
            continue
        if is_same(case, found, old.get(case)):
            new[case] = old[case]
        else:
            new[case] = found
            print(case, "is refused" if "refused" in found else "is rewritten")
    lines = [f'"{case}":{json.dumps(new[case], separators=(",", ":"))}' for case in sorted(new)]
    FILE.write_text("{\n" + ",\n".join(lines) + "\n}\n", "utf-8")


if __name__ == "__main__":
    rewrite()
