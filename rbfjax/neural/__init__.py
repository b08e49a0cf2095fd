"""The networks that RBF networks are compared and combined with."""

from rbfjax.neural.bottleneck import autoassociative
from rbfjax.neural.compression import Compression
from rbfjax.neural.elimination import Deletion, Pruned, elimination_penalty, weight_elimination
from rbfjax.neural.feedforward import newff, patternnet
from rbfjax.neural.hierarchical import MovingWindow, input_compression, moving_window
from rbfjax.neural.latent import input_training, latent_rbf
from rbfjax.neural.models import Classifier, Model, Training
from rbfjax.neural.recurrent import Recurrent, narx
from rbfjax.neural.threshold import Perceptron, fire, perceptron, perceptron_rule

__all__ = [
    "Classifier",
    "Compression",
    "Deletion",
    "Model",
    "MovingWindow",
    "Perceptron",
    "Pruned",
    "Recurrent",
    "Training",
    "autoassociative",
    "elimination_penalty",
    "fire",
    "input_compression",
    "input_training",
    "latent_rbf",
    "moving_window",
    "narx",
    "newff",
    "patternnet",
    "perceptron",
    "perceptron_rule",
    "weight_elimination",
]
