"""Trainers: the one Optax loop, `train`, which applies it to a network, and Levenberg–Marquardt."""

from rbfjax.training.loop import Descent, Stop, minimize
from rbfjax.training.marquardt import Damping
from rbfjax.training.result import Fit
from rbfjax.training.supervised import levenberg_marquardt
from rbfjax.training.trainer import train

__all__ = ["Damping", "Descent", "Fit", "Stop", "levenberg_marquardt", "minimize", "train"]
