"""A loss given as a function."""

import numpy as np
import pytest

import jbop

GROUPS = ["a"] * 100


@pytest.mark.parametrize("name", ["log", "brier"])
def test_a_function_of_jbop_losses_has_the_guard_of_its_name(name):
    rows = np.zeros(100), np.linspace(0.01, 0.02, 100), np.full(100, 0.001), GROUPS
    function = getattr(jbop.losses, name)
    assert jbop.audit(*rows, loss=lambda y, p: function(y, p)).verdict == "all_benefit"
    assert jbop.audit(*rows, loss=function) == jbop.audit(*rows, loss=name)
    assert jbop.audit(*rows, loss=function).verdict == "undecided"


def test_a_users_function_gets_numbers_that_do_not_wrap_round():
    y, generic, personalized = (np.full(100, value, np.uint8) for value in (10, 12, 200))
    overall = jbop.audit(y, generic, personalized, GROUPS, loss=lambda y, p: (y - p) ** 2).overall
    assert (overall.generic, overall.personalized) == (2**2, 190**2)
