from .errors import DataNotice as DataNotice
from .errors import DataWarning as DataWarning
from .errors import InputError as InputError

__version__: str
from . import datasets as datasets
from .learners import LeastSquaresSVC as LeastSquaresSVC
from . import kernels as kernels
from .som.selector import SOMSelector as SOMSelector
from .files import read_labelled as read_labelled
from .files import read_table as read_table
from .files import write_table as write_table
from .errors import SingularFitError as SingularFitError
from .inference.diagnostics import Diagnosis as Diagnosis
from .storage.netcdf import load as load
from . import metrics as metrics
from .estimators.calibrators.classifier import CalibratedClassifier as CalibratedClassifier
from .estimators.calibrators.loglinear import LogLinearCalibrator as LogLinearCalibrator
from .models.calibration.loglinear import LogLinearPrior as LogLinearPrior
from .estimators.localized import LocalizedLDA as LocalizedLDA
from .models.localized.prior import LocalPrior as LocalPrior
from .estimators.explaining import Estimate as Estimate
from .estimators.latent import LatentClassifier as LatentClassifier
from .models.latent.prior import LatentPrior as LatentPrior
