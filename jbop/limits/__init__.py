"""What no test can do: differentiable bounds on the error of any test of the least group benefit.

Error means type I plus type II error, so 1 is a coin flip. The two worlds to tell apart are "every
group's mean benefit is 0" and "one group loses epsilon".
"""

from jbop.limits import published
from jbop.limits._achievable import achievable_error
from jbop.limits._chi_square import error_bound, tv_bound
from jbop.limits._exact import exact_error_bound
from jbop.limits._families import Family, Gamma, Gaussian, Laplace, Ternary
from jbop.limits._inverses import max_attributes, min_epsilon, min_samples
from jbop.limits._tilted import Empirical, FromLogMGF

__all__ = [
    "Empirical",
    "Family",
    "FromLogMGF",
    "Gamma",
    "Gaussian",
    "Laplace",
    "Ternary",
    "achievable_error",
    "error_bound",
    "exact_error_bound",
    "max_attributes",
    "min_epsilon",
    "min_samples",
    "published",
    "tv_bound",
]
