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
