"""The networks that RBF networks are compared and combined with."""

from rbfjax.neural.autoassociative import autoassociative
from rbfjax.neural.compression import Compression
from rbfjax.neural.feedforward import newff, patternnet
from rbfjax.neural.input_compression import input_compression
from rbfjax.neural.input_training import input_training
from rbfjax.neural.latent_rbf import latent_rbf
from rbfjax.neural.models import Classifier, Model, Training
from rbfjax.neural.moving_window import MovingWindow, moving_window
from rbfjax.neural.narx import Recurrent, narx
from rbfjax.neural.perceptron import Perceptron, fire, perceptron, perceptron_rule
from rbfjax.neural.weight_elimination import Deletion, Pruned, elimination_penalty, weight_elimination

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
