from . import app as app
from . import datasets as datasets
from . import explain as explain
from . import fair as fair
from . import limits as limits
from . import losses as losses
from . import stats as stats
from ._errors import InputError as InputError
from .auditing.explanations import Comparison as Comparison
from .auditing.explanations import ExplanationAudit as ExplanationAudit
from .auditing.explanations import JaxModel as JaxModel
from .auditing.explanations import PythonModel as PythonModel
from .auditing.explanations import audit_explanations as audit_explanations
from .auditing.generalization import GeneralizationAudit as GeneralizationAudit
from .auditing.generalization import audit_generalization as audit_generalization
from .auditing.jobs.audit import audit as audit
from .auditing.jobs.audit import audit_losses as audit_losses
from .auditing.jobs.audit_result import Audit as Audit
from .auditing.jobs.gate import gate as gate
from .auditing.jobs.gate_result import Gate as Gate
from .auditing.jobs.processes import merge_across_processes as merge_across_processes
from .auditing.jobs.streams import PartialAudit as PartialAudit
from .auditing.jobs.streams import audit_chunks as audit_chunks
from .auditing.jobs.streams import partial_audit as partial_audit
from .auditing.planning import Plan as Plan
from .auditing.planning import plan as plan

__version__: str
