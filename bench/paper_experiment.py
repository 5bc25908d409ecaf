"""The personalization paper's experiment: two MLPs, sex × race, classification and regression.

    python -m bench.paper_experiment [--hsls FILE] [--seeds 5]

It prints the held-out table for the first seed, and then how the result moves with the seed.
"""

import argparse
from pathlib import Path

import jax
import numpy as np
import pandas as pd

import jbop
from jbop.datasets import Dataset, Split, load_nhanes, train_mlp, with_groups

HIDDEN = (256, 128, 64)
# A short run with weight decay: on some 2,000 rows, a long one learns the noise.
TRAINING = {"hidden": HIDDEN, "steps": 150, "learning_rate": 0.002, "weight_decay": 0.1}
# The outcome, and the other maths scores and their median splits, which would give it away.
HSLS_SCORES = ["X2TXMSCR", "X1TXMSCR", "grade9thbin", "grade12thbin"]


def load_hsls(path: Path) -> Dataset:
    """The later maths score from the questionnaires. Every second row is held out, as for NHANES."""
    table = pd.read_csv(path)
    groups = {"sex": table["sex_code"].to_numpy(), "race": table["race"].to_numpy(str)}
    features = table.drop(columns=["sex_code", "race", *HSLS_SCORES])
    x = ((features - features[::2].mean()) / features[::2].std(ddof=0)).to_numpy(np.float32)
    y = table[HSLS_SCORES[0]].to_numpy(np.float32)
    train, test = (
        Split(x[start::2], y[start::2], {n: g[start::2] for n, g in groups.items()}) for start in (0, 1)
    )
    return Dataset(train, test, tuple(features))


def paper_groups(split: Split) -> dict[str, np.ndarray]:
    is_white = np.isin(split.groups["race"], ["White", "Non-Hispanic White"])
    return {"sex": split.groups["sex"], "race": np.where(is_white, "White", "Not white")}


def personalized_input(split: Split) -> np.ndarray:
    x = split.x
    for column in paper_groups(split).values():
        x = with_groups(x, np.unique(column, return_inverse=True)[1], 2)
    return x


def run(data: Dataset, task: str, r: int, seed: int, on_training_rows: bool) -> jbop.Comparison:
    audited = data.train if on_training_rows else data.test
    if task == "classification":
        train_y, y = (split.y > np.median(data.train.y) for split in (data.train, audited))
    else:
        train_y, y = ((split.y - data.train.y.mean()) / data.train.y.std() for split in (data.train, audited))
    loss, outputs = ("zero_one", "logits") if task == "classification" else ("squared", None)
    names = [*data.feature_names, "sex", "sex", "race", "race"]
    models, predictions = [], []
    for inputs in (lambda split: split.x, personalized_input):
        model = train_mlp(jax.random.key(seed), inputs(data.train), train_y, task=task, **TRAINING)
        x = inputs(audited)
        models.append(
            jbop.JaxModel(model, x, baseline="zero", outputs=outputs, feature_ids=names[: x.shape[1]])
        )
        predictions.append(model(x) > 0 if outputs else model(x))
    groups = paper_groups(audited)
    explanations = jbop.audit_explanations(*models, groups, r=r, loss=loss)
    return explanations.compare(jbop.audit(y, *predictions, groups, loss=loss))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--hsls", type=Path, metavar="FILE", help="an HSLS:09 extract, as CSV")
    parser.add_argument("--seeds", type=int, default=5, help="pairs of networks to train (default: 5)")
    parser.add_argument(
        "--training-rows",
        action="store_true",
        help="audit them as the paper's Tables 2 and 3 do; the intervals then mean nothing",
    )
    options = parser.parse_args()
    datasets = {"NHANES": load_nhanes()} | ({"HSLS": load_hsls(options.hsls)} if options.hsls else {})
    for name, data in datasets.items():
        r = round(0.3 * len(data.feature_names))
        for task in ("classification", "regression"):
            tables = [run(data, task, r, seed, options.training_rows) for seed in range(options.seeds)]
            print(f"\n== {name}, {task}, top {r} of {len(data.feature_names)} features\n{tables[0]}\n")
            for metric in tables[0].audits:
                audits = [table.audits[metric] for table in tables]
                totals = " ".join(f"{audit.overall.bop:+.3f}" for audit in audits)
                print(f"{metric} by seed: total BoP {totals}; {' '.join(audit.verdict for audit in audits)}")
            overall = tables[0].audits["Prediction"].overall
            print(
                f"Prediction cost: generic {overall.generic:.3f}, personalized {overall.personalized:.3f}",
                flush=True,
            )


if __name__ == "__main__":
    main()
