"""How often an audit of explanations takes the noise of training for an effect: `python -m bench.validity.refits`.

Each fit is a small network with random hidden weights and a last layer fitted to the same training rows. Without an
effect both models have the same features and training, so every group's true BoP is 0 and any verdict but `undecided`
is false. With one, the personalized model also sees a group attribute that moves the outcome more than any
feature does, so every group's incomprehensiveness truly falls.
"""

from collections import Counter

import numpy as np

import jbop

FEATURES, HIDDEN, TRAINING_ROWS, GROUPS = 5, 12, 300, 4
ALPHA = 0.05


def draw_rows(rng: np.random.Generator, rows: int) -> np.ndarray:
    """The last column is a group attribute, ±1."""
    return np.column_stack([rng.normal(size=(rows, FEATURES)), rng.choice([-1.0, 1.0], rows)])


def fit(rng: np.random.Generator, train: np.ndarray, y: np.ndarray, x: np.ndarray) -> jbop.PythonModel:
    """The attributions are gradient × input, worked out by hand."""
    weights, biases = rng.normal(0, 0.3, (x.shape[1], HIDDEN)), rng.normal(0, 0.5, HIDDEN)
    hidden = np.tanh(train @ weights + biases)
    last = np.linalg.solve(hidden.T @ hidden + 3 * np.eye(HIDDEN), hidden.T @ y)
    gradients = (last / np.cosh(x @ weights + biases) ** 2) @ weights.T
    return jbop.PythonModel(
        lambda rows: np.tanh(rows @ weights + biases) @ last,
        x,
        baseline="zero",
        outputs="logits",
        attributions=gradients * x,
    )


def verdicts(
    runs: int, refits: int, loss: str, rows: int, *, has_effect: bool, seed: int = 0
) -> dict[str, Counter]:
    """Each metric's count of each verdict, over `runs` fresh draws of the rows and the fits."""
    rng = np.random.default_rng(seed)
    counts: dict[str, Counter] = {"sufficiency": Counter(), "incomprehensiveness": Counter()}
    for _ in range(runs):
        train, x = draw_rows(rng, TRAINING_ROWS), draw_rows(rng, rows)
        y = train @ [1, 0.8, 0.6, 0.4, 0.2, 2.0 * has_effect] + rng.normal(size=TRAINING_ROWS)
        sides = [
            [fit(rng, train[:, :columns], y, x[:, :columns]) for _ in range(refits)]
            for columns in (FEATURES, FEATURES + has_effect)
        ]
        generic, personalized = (side if refits > 1 else side[0] for side in sides)
        groups = {"attribute": x[:, -1], "last feature": x[:, FEATURES - 1] > 0}
        result = jbop.audit_explanations(generic, personalized, groups, r=2, loss=loss, alpha=ALPHA)
        for metric, count in counts.items():
            count[getattr(result, metric).verdict] += 1
    return counts


def main() -> None:
    print(
        f"Share of runs with a verdict, for {GROUPS} groups. With refits and no effect it must be at most {ALPHA}."
    )
    print(f"{'effect':>7}{'loss':>10}{'refits':>7}{'runs':>6}{'sufficiency':>13}{'incomprehensiveness':>21}")
    cases = [
        (False, "squared", 1, 100),
        (False, "squared", 3, 200),
        (False, "squared", 10, 100),
        (False, "zero_one", 1, 100),
        (False, "zero_one", 3, 100),
        (True, "squared", 3, 40),
        (True, "squared", 5, 40),
    ]
    for seed, (has_effect, loss, refits, runs) in enumerate(cases):
        counts = verdicts(runs, refits, loss, 4000, has_effect=has_effect, seed=seed)
        first, second = (1 - count["undecided"] / runs for count in counts.values())
        flag = " (FALLS SHORT)" * (refits > 1 and not has_effect and max(first, second) > ALPHA)
        print(
            f"{('no', 'yes')[has_effect]:>7}{loss:>10}{refits:>7}{runs:>6}{first:>13.3f}{second:>21.3f}{flag}",
            flush=True,
        )


if __name__ == "__main__":
    main()
