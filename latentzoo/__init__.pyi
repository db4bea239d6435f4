from .errors import DataNotice as DataNotice
from .errors import DataWarning as DataWarning
from .errors import InputError as InputError

__version__: str
from . import datasets as datasets
from .learners import LeastSquaresSVC as LeastSquaresSVC
