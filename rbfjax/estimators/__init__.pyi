from .classifier import RBFClassifier as RBFClassifier
from .encoding import Encoder as Encoder
from .regressor import RBFRegressor as RBFRegressor
