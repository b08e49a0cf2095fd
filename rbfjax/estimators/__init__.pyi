from .classifier import RBFClassifier as RBFClassifier
from .encoding import Encoder as Encoder
from .grnn import GRNN as GRNN
from .pnn import PNN as PNN
from .regressor import RBFRegressor as RBFRegressor
