"""From a dataframe and an estimator to a verdict, by cross-validation. Nothing here needs scikit-learn."""

from jbop.auditing.jobs.estimator._audit import audit_estimator
from jbop.auditing.jobs.estimator._result import EstimatorAudit

__all__ = ["EstimatorAudit", "audit_estimator"]
