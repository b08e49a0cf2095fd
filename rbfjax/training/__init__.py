"""Trainers: the one Optax loop, and `train`, which applies it to a network."""

from rbfjax.training.fit import Fit, train
from rbfjax.training.loop import Descent, Stop, minimize

__all__ = ["Descent", "Fit", "Stop", "minimize", "train"]
