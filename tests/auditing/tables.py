"""Tables and comparisons that the audit's tests share."""

import numpy as np
import pytest

import jbop

SMALL = {
    "y": [1, 0, 1, 0],
    "generic": [1, 1, 0, 0],
    "personalized": [1, 0, 1, 1],
    "groups": ["a", "a", "b", "b"],
}


def small_audit(**changes):
    """The benefits are [0, 1, 1, −1]."""
    return jbop.audit(**(SMALL | {"loss": "zero_one"} | changes))


def bops(audit):
    return [group.bop for group in audit.groups]


def classifiers(rows, seed=0):
    rng = np.random.default_rng(seed)
    sex, band = rng.choice(["F", "M"], rows), rng.integers(3, size=rows)
    common = rng.normal(size=rows)
    generic, personalized = 1 / (1 + np.exp([-common, -common - (sex == "F") + 0.5]))
    return (
        (rng.uniform(size=rows) < personalized).astype(int),
        generic,
        personalized,
        {"sex": sex, "band": band},
    )


def assert_same(actual, expected):
    """Equal audits, up to float64 rounding."""
    if isinstance(expected, jbop.Audit):
        assert_same(actual.to_dict(), expected.to_dict())
    elif isinstance(expected, dict):
        assert actual.keys() == expected.keys()
        assert_same([actual[name] for name in expected], list(expected.values()))
    elif isinstance(expected, list):
        for pair in zip(actual, expected, strict=True):
            assert_same(*pair)
    else:
        assert actual == (
            pytest.approx(expected, rel=1e-8, abs=1e-12) if isinstance(expected, float) else expected
        )
