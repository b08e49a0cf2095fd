from .threshold import fire as fire
from .threshold import perceptron_rule as perceptron_rule
