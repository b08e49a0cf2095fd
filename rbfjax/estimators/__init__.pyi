from .base import Encoder as Encoder
from .classifier import RBFClassifier as RBFClassifier
from .gaussian_process import GaussianProcess as GaussianProcess
from .grnn import GRNN as GRNN
from .pnn import PNN as PNN
from .regressor import RBFRegressor as RBFRegressor
